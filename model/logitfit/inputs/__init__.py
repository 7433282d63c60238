"""From a table or a matrix to checked inputs, labels and weights."""
