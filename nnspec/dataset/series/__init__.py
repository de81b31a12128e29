"""Rows in time: each row and its series' past -> an example, for `window` and `forecast`."""
