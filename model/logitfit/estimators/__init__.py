"""What is minimised for each estimator, and the checks that an estimate exists."""
