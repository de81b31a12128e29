"""One file for each encoding that a `column` line may name, which holds it as ENCODING."""

from nnspec.features.encodings import bins, calendar, floor, indicator, log, text

# `ir/column_checks.py` says which columns each is for.
ENCODINGS = {
    "bins": bins.ENCODING,
    "calendar": calendar.ENCODING,
    "floor": floor.ENCODING,
    "indicator": indicator.ENCODING,
    "log": log.ENCODING,
    "text": text.ENCODING,
}
