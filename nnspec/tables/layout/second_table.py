"""A whole table goes in; it is refused if another table's header stands among its rows."""

from itertools import pairwise

import numpy as np

from nnspec.support.diagnostics import SpecError, error
from nnspec.tables.cells.columns import holds_numbers, values_in
from nnspec.tables.cells.text import MISSING_AMONG_NUMBERS
from nnspec.tables.table import Numbers, Table, Words

_JUDGED_COLUMNS = 50


def refuse_second_table(table: Table) -> None:
    _refuse_header_of_words(table)
    _refuse_header_of_years(table)


def _refuse_header_of_words(table: Table) -> None:
    """A row of words that stand nowhere else, in columns of numbers or of a few labels."""
    columns = list(table.columns.values())[:_JUDGED_COLUMNS]
    odd: dict[int, list[tuple[str, bool]]] = {}
    for column in columns:
        if isinstance(column, Words) and (
            (is_numeric := holds_numbers(column)) or 4 * len(column.words) < table.rows
        ):
            once = column.counts() == 1
            once &= np.isnan(column.numbers)
            for row in (
                np.flatnonzero(np.append(once, False)[column.codes])[:200].tolist() if once.any() else ()
            ):
                if (word := column.words[column.codes[row]]) not in MISSING_AMONG_NUMBERS:
                    odd.setdefault(row, []).append((word, is_numeric))
    for row, words in sorted(odd.items()):
        cells = [column.take(slice(row, row + 1)) for column in columns]
        if not 0 < row < table.rows - 1 or any(np.isfinite(values_in(cell)[0]) for cell in cells):
            continue
        over_numbers = len({word for word, is_numeric in words if is_numeric})
        filled = sum(not cell.missing()[0] for cell in cells)
        is_apart = table.place(row).line > table.place(row - 1).line + 1 and filled > 1
        if over_numbers > 1 or (is_apart and (over_numbers or len(words) == filled)):
            raise _second_table(table, row, [word for word, _ in words])


def _refuse_header_of_years(table: Table) -> None:
    """After a blank line, the one row whose last numbers are years in a row."""
    last = [column.values for column in list(table.columns.values())[-3:] if isinstance(column, Numbers)]
    if len(last) < 2:
        return
    rows = np.flatnonzero((last[-1] > 1900) & (last[-1] < 2100))
    for earlier, later in pairwise(last):
        rows = rows[(later[rows] % 1 == 0) & (later[rows] == earlier[rows] + 1)]
    for row in rows.tolist() if len(rows) <= 3 else ():
        if 0 < row < table.rows - 1 and table.place(row).line > table.place(row - 1).line + 1:
            raise _second_table(table, row, [f"{values[row]:g}" for values in last])


def _second_table(table: Table, row: int, words: list[str]) -> SpecError:
    names = ", ".join(f'"{word[:40]}"' for word in words[:3])
    return error(
        f"a second table seems to start here: the row holds names such as {names}, not data",
        table.place(row),
        "give each table a file or sheet of its own, or delete this row if the table goes on",
    )
