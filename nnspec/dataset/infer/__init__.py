"""A table's columns -> guesses at their kinds, their roles, and how their rows belong together."""
