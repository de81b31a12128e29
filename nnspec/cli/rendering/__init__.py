"""Results -> the text that commands print."""
