"""Columns + rows -> the ids that number the rows."""

import re

import numpy as np

from nnspec.dataset.infer.evidence import (
    hint_of,
    is_whole,
    label_codes,
)
from nnspec.tables.cells.values import distinct_values
from nnspec.tables.table import Table, Words, code_counts

_ALSO_MEASUREMENTS = ("no", "num", "number", "index")  # NO is a gas
_AXIS = r"[a-z]?\d*|(.*[\W_])?(second|minute|hour|age)s?([\W_].*)?"  # names of quantities that rise evenly
_DISTINCT_SHARE = 0.9  # of an id's cells, which leaves room for some copied rows
_FEWEST_COUNTED = 20  # in fewer rows, a measurement may count upward by chance


def is_row_id(table: Table, name: str) -> bool:
    """Distinct whole numbers under a name that says so."""
    is_nameless = name == "x1" == next(iter(table.columns)) and "x2" not in table.columns  # pandas's index
    if not table.named or not (is_nameless or hint_of(name) in ("row", "id", "subject")):
        return False
    cells = table.columns[name]
    if isinstance(cells, Words) or table.rows < 3 or not is_whole(cells.values):
        return False
    is_rising = (cells.values[1:] >= cells.values[:-1]).all()
    if name.lower() in _ALSO_MEASUREMENTS and not (
        is_rising or table.rows < _FEWEST_COUNTED or is_counter(table, name)
    ):
        return False
    counts = code_counts(label_codes(cells))
    return bool(np.count_nonzero(counts) >= _DISTINCT_SHARE * counts.sum() > 0)


def is_counter(table: Table, name: str) -> bool:
    """Whether this column has a whole number of its own for every row, with few gaps."""
    cells = table.columns[name]
    if isinstance(cells, Words) or table.rows < _FEWEST_COUNTED or not is_whole(cells.values):
        return False
    values = distinct_values(cells.values)
    return len(values) == table.rows and float(values[-1]) - float(values[0]) < 2 * table.rows


def first_counts_rows(table: Table) -> bool:
    """Whether the first column is a counter, under a name that makes it no time or axis."""
    name = next(iter(table.columns))
    is_axis = hint_of(name) == "time" or re.fullmatch(_AXIS, name, re.I)
    return table.named and not is_axis and is_counter(table, name)
