"""What is minimised for each estimator."""
