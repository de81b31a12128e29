"""A file's batches go in; they come out without a closing row of totals and the notes below it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from nnspec.tables.readers.columns import settle
from nnspec.tables.table import Numbers, Table, Words

_MOST_ROWS_BELOW = 6
_FEWEST_ROWS_ABOVE = 2
_FEWEST_ROWS_ABOVE_UNLABELLED = 10


def _spellings(words: str) -> frozenset[str]:
    cases = (str, str.capitalize, str.title, str.upper)
    return frozenset(case(word) + end for word in words.split(",") for case in cases for end in ("", ":"))


_TOTALS = _spellings("total,totals,grand total,sum,summe,gesamt,totale,合计,合計,总计,итого")
_SUMMARIES = _spellings("average,avg,mean,median,min,minimum,max,maximum,count,mittelwert,moyenne,平均")


def without_totals(batches: Iterable[Table]) -> Iterator[Table]:
    """The verdict does not depend on where the batches were cut."""
    batches = iter(batches)
    rows, sums = 0, np.zeros(1)  # of the batches so far
    for batch in batches:
        if batch.line_of is None or not batch.rows:  # only text files and sheets have totals
            yield batch
        elif (labelled := _rows_with(batch, _TOTALS)).any():
            row = int(labelled.argmax())
            is_sum = rows + row >= _FEWEST_ROWS_ABOVE and _has_a_sum(batch, row, sums)
            yield from _cut_if_closing(batch, row, batches, _MOST_ROWS_BELOW) if is_sum else [batch]
            break  # a label that recurs is a category
        else:
            with np.errstate(all="ignore"):
                rows, sums = rows + batch.rows, sums + _sums(batch, slice(None))
            if rows > _FEWEST_ROWS_ABOVE_UNLABELLED and _ends_in_sums(batch, sums):
                yield from _cut_if_closing(batch, batch.rows - 1, batches, 0)
                break
            yield batch
    yield from batches


def _rows_with(batch: Table, labels: frozenset[str]) -> np.ndarray:
    marked = np.zeros(batch.rows, bool)
    for column in batch.columns.values():
        if isinstance(column, Words) and (found := labels.intersection(column.words)):
            marked |= np.isin(column.codes, [column.words.index(label) for label in found])
    return marked


def _numbers(column: Numbers | Words, rows: slice) -> np.ndarray:
    if isinstance(column, Numbers):
        return column.values[rows]
    return np.append(column.numbers, np.nan)[column.codes[rows]]


def _sums(batch: Table, rows: slice) -> np.ndarray:
    sums = np.zeros(len(batch.columns))
    with np.errstate(all="ignore"):
        for position, column in enumerate(batch.columns.values()):
            if isinstance(column, Numbers) or not np.isnan(column.numbers).all():
                values = _numbers(column, rows)
                sums[position] = total if (total := values.sum()) == total else np.nansum(values)
    return sums


def _row(batch: Table, row: int) -> np.ndarray:
    return np.array([_numbers(column, slice(row, row + 1))[0] for column in batch.columns.values()])


def _has_a_sum(batch: Table, row: int, earlier: np.ndarray) -> bool:
    """Whether one of the row's numbers is the sum of those above it, as near as rounding allows."""
    with np.errstate(all="ignore"):
        return bool((np.abs((earlier + _sums(batch, slice(row))) / _row(batch, row) - 1) <= 1e-3).any())


def _ends_in_sums(batch: Table, sums: np.ndarray) -> bool:
    """As AutoSum leaves a sheet. With no label to go by, every number must add up exactly."""
    last = _row(batch, batch.rows - 1)
    given = np.isfinite(last)
    with np.errstate(all="ignore"):
        return len(last[given].nonzero()[0]) >= 2 and np.allclose(sums[given] / 2, last[given], 1e-12, 0)


def _cut_if_closing(batch: Table, row: int, later: Iterator[Table], most_below: int) -> list[Table]:
    """The batch and those read after it; without the rows from `row` on, unless data follows."""
    read, below = [batch], batch.rows - row - 1
    while below <= most_below and (following := next(later, None)) is not None:
        read.append(following)
        below += following.rows
    if below > most_below or _has_data(batch, row + 1) or any(_has_data(each, 0) for each in read[1:]):
        return read
    note = f"the row of totals on line {batch.place(row).line}{' and those below it' * bool(below)} dropped"
    return [
        replace(_first_rows(batch, row), notes=(*batch.notes, note)),
        *(_first_rows(b, 0) for b in read[1:]),
    ]


def _has_data(batch: Table, start: int) -> bool:
    numbers = [_numbers(column, slice(start, None)) for column in batch.columns.values()]
    return bool((~np.isnan(numbers).all(axis=0) & ~_rows_with(batch, _SUMMARIES)[start:]).any())


def _first_rows(batch: Table, rows: int) -> Table:
    columns = {name: column.take(slice(rows)) for name, column in batch.columns.items()}
    for name, column in columns.items():
        # Words are in order of first use, so those of the rows that go are the last.
        if isinstance(column, Words) and (used := column.codes.max(initial=-1) + 1) < len(column.words):
            columns[name] = settle(replace(column, words=column.words[:used], numbers=column.numbers[:used]))
    return replace(batch, columns=columns, rows=rows)
