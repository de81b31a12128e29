"""A model + rows -> predictions, scores, intervals, importance, drift and truth tables."""
