"""A file's rows -> guesses at which are titles, names, units, data and totals."""
