"""One reader each for numbers, dates and levels. Only training guesses what a column holds."""
