"""The candidates of a spec with `try(...)` -> a score for each on the same held-out rows."""
