"""Other programs' networks -> a model."""
