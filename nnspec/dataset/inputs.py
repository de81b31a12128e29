"""Candidate inputs + the training rows -> the inputs, each a quantity or categories, and those left out."""

import re
from dataclasses import replace

import numpy as np

from nnspec.diagnostics import error
from nnspec.ir.columns import Column
from nnspec.ir.sources import Rows
from nnspec.ir.spec import Spec
from nnspec.ir.spelling import write_name
from nnspec.tables.cells import absent_rows, cells_of, plain_matrix, with_format, word_counts
from nnspec.tables.spelling import listing
from nnspec.tables.table import Numbers, Table, Words

_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?id|id[\W_].*|index|idx|no\.?|nr|row(names?|id)?|unnamed.*|#)|.*[a-z]I[dD]"
)
_COUNTER_NAME = re.compile(r"(.*[\W_])?(index|key|no\.?|nr|num|number|serial)|row.?n.*", re.I)
# A column so named may count 1, 2, 3 and still be what the outputs depend on.
_AXIS_NAME = re.compile(
    r"[a-z]?\d*|(.*[\W_])?(time|step|second|minute|hour|day|week|month|quarter|year|age|period)s?([\W_].*)?",
    re.I,
)
_EMPTY = "empty"


def typed_inputs(
    spec: Spec, table: Table, columns: tuple[Column, ...]
) -> tuple[tuple[Column, ...], list[str]]:
    """The inputs with their kinds, and notes on what was left out."""
    matrix = plain_matrix(table, columns)
    if matrix is not None and not table.named and not np.isnan(matrix[0]).any():
        return tuple(map(as_quantity, columns)), []
    by_default = not spec.columns.inputs and not isinstance(spec.sources.data, Rows)
    reasons = dict.fromkeys(_empty_columns(table, columns), _EMPTY)
    if reasons and not by_default:
        cause = f"input {write_name(next(iter(reasons)))} is empty in every training row"
        raise error(cause, spec.place("inputs", "data"), "take it out of the inputs")
    if by_default and spec.network.inputs != len(columns):
        reasons = _unfit_columns(table, columns, len(columns) - len(reasons) == 1) | reasons
    elif by_default:  # `layers` counts every column, so numbers stay
        text = tuple(column for column in columns if isinstance(table.columns[str(column.name)], Words))
        reasons = _unfit_columns(table, text, len(columns) == 1) | reasons
    notes = [
        f"left out {listing([write_name(name) for name in reasons if reasons[name] == reason])}: {reason}"
        for reason in dict.fromkeys(reasons.values())
    ]
    inputs = tuple(
        with_format(table, _with_kind(table, each)) for each in columns if each.name not in reasons
    )
    if not inputs:
        cause = f"no column is left to be an input ({'; '.join(notes)})"
        raise error(cause, spec.place("data"), "name the columns to use with `inputs`")
    return inputs, notes


def _empty_columns(table: Table, columns: tuple[Column, ...]) -> list[str]:
    empty = []
    for column in columns:
        cells = cells_of(table, column)
        starts_empty = cells.codes[0] < 0 if isinstance(cells, Words) else cells.values[0] != cells.values[0]
        if starts_empty and column.fill is None and absent_rows(cells).all():
            empty.append(str(column.name))
    return empty


def _unfit_columns(table: Table, columns: tuple[Column, ...], alone: bool) -> dict[str, str]:
    """The columns that could only help to memorise rows -> why. A `column` line with a kind keeps one."""
    reasons = {}
    for column in columns:
        name = str(column.name)
        cells = table.columns[name]
        if column.kind:
            continue
        if isinstance(cells, Words):
            if cells.dates:
                reasons[name] = "dates"
            elif _is_mostly_unique(cells, alone) and is_text(cells_of(table, column)):
                reasons[name] = "mostly unique text"
        elif table.named and not alone and _is_row_id(table, name, cells.values):
            reasons[name] = "row ids"
    return reasons


def _is_mostly_unique(words: Words, alone: bool) -> bool:
    counts = word_counts(words)
    distinct, present = np.count_nonzero(counts), counts.sum()
    return bool(distinct > max(present / 2, 12) or (not alone and distinct == present >= 6))


def _is_row_id(table: Table, name: str, values: np.ndarray) -> bool:
    is_first = name == next(iter(table.columns))
    is_nameless = is_first and name == "x1" and "x2" not in table.columns  # as pandas writes its index
    is_named_so = is_nameless or _ID_NAME.fullmatch(name)
    may_count_rows = len(values) >= 20 and (
        not _AXIS_NAME.fullmatch(name) if is_first else _COUNTER_NAME.fullmatch(name)
    )
    if not (is_named_so or may_count_rows) or len(values) < 3 or values.dtype.kind == "b":
        return False
    values = values[np.isfinite(values)]
    if not len(values) or (values != np.floor(values)).any():
        return False
    ordered = np.sort(values)
    distinct = 1 + np.count_nonzero(ordered[1:] != ordered[:-1])
    if is_named_so:
        return bool(distinct >= 0.9 * len(values))
    return bool(distinct == len(values) and float(ordered[-1]) - float(ordered[0]) < 2 * len(values))


def is_text(cells: Numbers | Words) -> bool:
    """False for numbers, even with stray words among them."""
    if isinstance(cells, Numbers):
        return False
    counts = word_counts(cells)
    is_number = ~np.isnan(cells.numbers)
    numbers, words = counts[is_number], counts[~is_number]
    if not numbers.any():
        return True
    share = words.sum() / counts.sum()
    if np.count_nonzero(numbers) <= 10 and words.max(initial=0) >= 3 and share >= 0.1:
        return True  # a scale such as 1, 2, 3, "more"
    is_few = np.count_nonzero(words) <= min(5, int(np.count_nonzero(numbers)))
    return not (share <= 0.1 or is_few)


def _with_kind(table: Table, column: Column) -> Column:
    if column.kind is None and is_text(cells_of(table, column)):
        return replace(column, kind="categories")
    return as_quantity(column)


def as_quantity(column: Column) -> Column:
    return column if column.kind else replace(column, kind="quantity")
