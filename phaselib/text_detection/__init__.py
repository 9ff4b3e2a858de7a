"""Detection of the text that recorders and editors burn into frames."""
