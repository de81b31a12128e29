"""Columns + rows -> the column that puts the rows in time order, and each row's time."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from nnspec.dataset.infer.evidence import is_whole
from nnspec.dataset.infer.kinds import is_text
from nnspec.dataset.infer.names import hint_of, words_of
from nnspec.ir.columns import Column
from nnspec.ir.spelling import write_name
from nnspec.support.diagnostics import Span, SpecError, error
from nnspec.tables.cells.dates import is_date
from nnspec.tables.cells.values import cells_of, distinct_values, numbers_of, with_format
from nnspec.tables.table import Numbers, Table, Words

_NOT_OF_THE_ROW = {"birth", "birthday", "birthdate", "born", "dob", "expiry", "expires", "expiration"}
_COUNTED_UPWARD = (["date"], ["timestamp"], ["year"])  # `days` or `time` may count down to something
_FEW_DATES = 40
_MOST_SEARCHED = 20
_CYCLES = ((0, 23), (1, 24), (0, 59), (1, 12), (0, 6), (1, 7))  # hours, minutes, months and weekdays
_PACKED_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")


def holds_dates(table: Table, column: Column) -> bool:
    """By their spelling, or as numbers such as 20240131."""
    cells = table.columns[str(column.name)]
    if column.dates or (column.encodings and column.clause("calendar")):
        return True
    if isinstance(cells, Words):
        return cells.dates and not _has_common_other_word(cells_of(table, column))
    if not table.named or not 19e6 < np.fmax.reduce(cells.values[:100]) < 21e6 or not is_whole(cells.values):
        return False
    values = distinct_values(cells.values)
    return len(values) > (0 if hint_of(column.name) == "time" else 5) and all(
        _PACKED_DATE.fullmatch(f"{value:.0f}") for value in values
    )


def _has_common_other_word(cells: Numbers | Words) -> bool:
    """As 2012-13 shows that 2010-11 and 2011-12 are seasons. A rare word is a faulty date."""
    if isinstance(cells, Numbers) or len(cells.words) > _FEW_DATES:
        return False
    common = cells.counts() >= max(3, len(cells.codes) / (2 * _FEW_DATES))
    return not all(map(is_date, compress(cells.words, common.tolist())))


def as_order(table: Table, column: Column, place: Span | None) -> Column:
    """The column of `order by`, with the format that reads it as numbers."""
    if holds_dates(table, column):
        is_packed = isinstance(table.columns[str(column.name)], Numbers)
        column = replace(column, dates=column.dates or ("ymd" if is_packed else None))
    elif is_text(cells_of(table, column)):
        cause = f"`order by` needs dates or numbers, but {write_name(column.name)} holds text"
        raise error(cause, place, "name another column, or sort the file and write `test last`")
    return with_format(table, replace(column, kind="quantity"))


def times_of(table: Table, order: Column | None) -> np.ndarray:
    """NaN where a row has none. With no column, the rows are in order as they stand."""
    if order is None:
        return np.arange(table.rows, dtype=np.float64)
    return numbers_of(table, order).astype(np.float64)


def time_columns(table: Table, columns: Sequence[Column]) -> list[tuple[float, Column]]:
    """The columns that could say when each row came about, the most orderly first.

    Each comes with the share of its steps from row to row that keep to one direction.
    """
    found = []
    for column in columns:
        is_dated = holds_dates(table, column)
        if not (is_dated or (table.named and hint_of(column.name) == "time")):
            continue
        try:
            order = as_order(table, column, None)
            times = times_of(table, order)
        except SpecError:  # where it is an input, this is reported with its kind
            continue
        known = times[np.isfinite(times)]
        if len(known) < 0.9 * table.rows or len(distinct_values(known)) < 3:
            continue
        rising, falling = np.count_nonzero(known[1:] > known[:-1]), np.count_nonzero(known[1:] < known[:-1])
        is_event = not falling or _NOT_OF_THE_ROW.isdisjoint(words_of(column.name))
        is_newest_first = not rising and words_of(column.name)[-1:] in _COUNTED_UPWARD
        if is_event and (
            is_dated
            or is_newest_first
            or _restarts_for_each_series(table, times if rising >= falling else -times)
        ):
            found.append((max(rising, falling) / (rising + falling), order))
    return sorted(found, key=lambda each: -each[0])


def _restarts_for_each_series(table: Table, times: np.ndarray, any_name: bool = False) -> bool:
    """As weeks 1 to 52 do for each store. Months that restart for each year are in order already."""
    restarts = times[1:] < times[:-1]
    if not 0 < np.count_nonzero(restarts) <= table.rows / 3:
        return False
    for name, cells in table.columns.items():
        hint = hint_of(name)
        is_label = not cells.dates if isinstance(cells, Words) else hint or any_name
        if hint != "time" and is_label:
            values = cells.codes if isinstance(cells, Words) else cells.values
            changes = values[1:] != values[:-1]
            if (
                changes[restarts].all()
                and np.count_nonzero(changes) < len(distinct_values(values)) <= table.rows / 3
            ):
                return True
    return False


def _refuse_series(table: Table, columns: Sequence[Column], place: Span | None) -> None:
    """A column of any name that rises and starts again may be the time, or a sweep, or a row's place."""
    for column in columns[:_MOST_SEARCHED] if table.named else ():
        cells = table.columns[str(column.name)]
        if isinstance(cells, Words) or np.mean(cells.values[1:] > cells.values[:-1]) < 0.66:
            continue
        is_cycle = (cells.values.min(), cells.values.max()) in _CYCLES
        if _restarts_for_each_series(table, cells.values, any_name=not is_cycle):
            name = write_name(column.name)
            cause = f"`last` holds out the latest rows, but {name} starts again several times in the file"
            raise error(cause, place, f"write `order by {name}` if it is the time, or else `order by none`")


def order_for_last(table: Table, columns: Sequence[Column], place: Span | None) -> Column | None:
    """`last` means the latest rows, which in a file sorted by store or newest first are not its last."""
    found = time_columns(table, columns)
    if not found:
        if table.rows > 2:
            _refuse_series(table, columns, place)
        return None
    orderliness, column = found[0]
    if orderliness < 0.66:
        name = write_name(column.name)
        cause = f"`last` holds out the latest rows, but the rows are not in the order of {name}"
        raise error(cause, place, f"write `order by {name}`, or `order by none` to keep the file's order")
    return column
