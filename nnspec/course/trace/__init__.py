"""One example, worked through in the course's notation."""
