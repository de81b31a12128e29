"""A model + rows -> scores, truth tables and verdicts on expectations."""
