"""A spec -> the candidates that it allows, and the choice among them on held-out rows."""
