"""A result -> one document, which the terminal, the HTML page and notebooks each render."""
