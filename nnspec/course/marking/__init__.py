"""A key + a student's answer -> marks."""
