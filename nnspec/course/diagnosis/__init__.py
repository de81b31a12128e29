"""Someone's own gradient -> the mistakes that explain it."""
