"""A cell's text -> the number, date or label that it spells."""
