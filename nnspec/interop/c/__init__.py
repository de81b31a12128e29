"""A model -> one C99 header."""
