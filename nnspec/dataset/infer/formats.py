"""A column's training cells -> its cell format: decimal mark, grouping and unit, or the order of dates."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress

import numpy as np

from nnspec.dataset.infer.dates import date_findings, with_date_format
from nnspec.dataset.infer.evidence import hint_of, is_whole
from nnspec.ir.columns import UNKNOWN_FORMAT, Column
from nnspec.ir.spelling import name_listing, quoted, write_name, write_text
from nnspec.support.diagnostics import error
from nnspec.support.findings import Finding
from nnspec.tables.cells.dates import is_date
from nnspec.tables.cells.format import MARKS, expected_unit, first_row, used_words
from nnspec.tables.cells.text import Numeral, marks_shown, numeral
from nnspec.tables.cells.values import as_written, cells_of, distinct_values, numbers_of
from nnspec.tables.table import CURRENCIES, STORED, Clues, Numbers, Table, Words, holds_numbers, values_in

_FEW_DATES = 40  # among more distinct words, none is common enough to show that the others are no dates
_PACKED_DATE = r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
_FEW_PACKED_DATES = 5  # so few numbers may look like 20240131 by chance, unless the name speaks of time
_LIST = r"(?:0|[1-9]\d?)(?:,[1-9]\d?)*"
_FEW_LISTS = 3  # so many pairs, with so many rows for each, show a pattern


def with_format(table: Table, column: Column) -> Column:
    """The column with the cell format that these training cells show. What it states is kept."""
    cells = table.columns[str(column.name)]
    if column.kind == "categories":
        return column  # labels are text
    if _is_stated_as_dates(column) or (isinstance(cells, Words) and cells.dates):
        return with_date_format(table, column, cells_of(table, column))
    if cells.clues is STORED:
        return column if column.format.unit is not None else column.with_options(unit="")
    if "," in cells.clues.shown and not (cells.clues.certain or column.format.decimal or column.range):
        _refuse_lists(table, column)
    if _are_plain(cells.clues, column):
        return _settled(column, cells.clues)
    column = _with_number_format(table, column, as_written(cells_of(table, column)))
    numbers_of(table, column)  # refuses the cells that contradict it
    return column


def _are_plain(clues: Clues, column: Column) -> bool:
    """Whether the reader met one mark and one unit, and the column states no others."""
    marks = clues.shown | clues.assumed | set(column.format.decimal or "")
    return (
        len(marks) < 2
        and len(clues.distinct_units) < 2
        and not clues.unclear
        and not column.format.aliases
        and (column.format.unit is None or clues.distinct_units <= {column.format.unit})
        and (column.format.grouping is None or clues.groupings <= {column.format.grouping})
    )


def _settled(column: Column, clues: Clues) -> Column:
    return column.with_options(
        decimal=column.format.decimal or min(clues.shown, default=None),
        grouping=min(clues.groupings, default=None)
        if column.format.grouping is None
        else column.format.grouping,
        unit=max(clues.units, default="") if column.format.unit is None else column.format.unit,
    )


def _with_number_format(table: Table, column: Column, cells: Words) -> Column:
    """From the cells one by one, where the reader's account of them is not enough."""
    clues, name = table.columns[str(column.name)].clues, write_name(column.name)
    expected = expected_unit(clues, column)
    numerals = {
        index: found for index in used_words(cells) if (found := numeral(cells.words[index], expected))
    }
    shown = clues.shown if clues.certain else marks_shown(numerals.values()) or clues.shown
    is_text = cells.clues.shown or not cells.clues.certain
    if is_text and column.range is None:  # a trained model reads the other mark too, where it is clear
        _refuse_contradictions(table, column, cells, numerals)
    aliased = {target for _, target in column.format.aliases}
    units: dict[str, int] = {}
    for index, found in numerals.items():
        if (found.unit or found.point) and cells.words[index] not in aliased:
            units.setdefault(found.unit, index)
    if CURRENCIES & units.keys():
        units.pop("", None)
    if column.format.unit is None and len(units) > 1:
        first, second = (cells.words[index] for index in list(units.values())[:2])
        raise error(
            f"{name} mixes units: this row has {quoted(second)}, and another has {quoted(first)}",
            table.place(first_row(cells, list(units.values())[1])),
            f"write the column in one unit; if these are labels, write `column {name} categories`",
        )
    shown = shown if len(shown) == 1 else frozenset()
    groupings = clues.groupings - shown - set(column.format.decimal or "")
    return _settled(column, clues._replace(shown=shown, units=frozenset(units), groupings=groupings))


def _refuse_contradictions(table: Table, column: Column, cells: Words, numerals: dict[int, Numeral]) -> None:
    name = write_name(column.name)
    for index, found in numerals.items():
        for clause, stated, shown in (
            ("decimal", column.format.decimal, found.mark),
            ("grouping", column.format.grouping, found.grouping),
        ):
            if stated is not None and shown and shown != stated:
                cell = quoted(cells.words[index])
                raise error(
                    f"`column {name}` says {clause} {quoted(stated)}, but this row has {cell}",
                    table.place(first_row(cells, index)),
                    f"correct the cell, or take `{clause}` out of that line",
                )


def _is_stated_as_dates(column: Column) -> bool:
    return bool(column.format.dates or column.clause("calendar"))


def holds_dates(table: Table, column: Column) -> bool:
    """By their spelling, or as numbers such as 20240131."""
    cells = table.columns[str(column.name)]
    if _is_stated_as_dates(column):
        return True
    if isinstance(cells, Words):
        return cells.dates and not _has_common_other_word(cells_of(table, column))
    if not table.named or not 19e6 < np.fmax.reduce(cells.values[:100]) < 21e6 or not is_whole(cells.values):
        return False
    values = distinct_values(cells.values)
    too_few = 0 if hint_of(column.name) == "time" else _FEW_PACKED_DATES
    return len(values) > too_few and all(re.fullmatch(_PACKED_DATE, f"{value:.0f}") for value in values)


def _has_common_other_word(cells: Numbers | Words) -> bool:
    """As 2012-13 shows that 2010-11 and 2011-12 are seasons. A rare word is a faulty date."""
    if isinstance(cells, Numbers) or len(cells.words) > _FEW_DATES:
        return False
    common = cells.counts() >= max(3, len(cells.codes) / (2 * _FEW_DATES))
    return not all(map(is_date, compress(cells.words, common.tolist())))


def _refuse_lists(table: Table, column: Column) -> None:
    """A cell such as 1,2 may list two answers, unless the file's other numbers have commas too."""
    cells = as_written(cells_of(table, column))
    items = _listed_items(cells)
    if not items:
        return
    marks = {_own_mark(other) for name, other in table.columns.items() if name != column.name}
    lists = [each for each in items.values() if len(each) > 1]
    # Without points beside them, it takes a longer list, or pairs that all rise and share their numbers.
    firsts, seconds = {each[0] for each in items.values()}, {each[1] for each in lists}
    is_plain = max(map(len, lists)) > 2 or (
        _FEW_LISTS <= len(lists) <= table.rows / _FEW_LISTS
        and all(each[0] < each[1] for each in lists)
        and len(seconds - firsts) <= 1 < len(seconds)
    )
    if "," not in marks and ("." in marks or is_plain):
        index, name = next(index for index, each in items.items() if len(each) > 1), write_name(column.name)
        raise error(
            f"{quoted(cells.words[index])} in {name} may be a list, or a number with a decimal comma",
            table.place(first_row(cells, index)),
            f'write `column {name} categories` if these are lists, or `column {name} decimal ","` if numbers',
        )


def _listed_items(cells: Words) -> dict[int, list[int]]:
    """Each word's items; or nothing where a cell such as 2,0 or 3,3 or 1,05 can only be a number."""
    items = {}
    for index in used_words(cells):
        word = cells.words[index]
        if re.fullmatch(_LIST, word):
            items[index] = list(map(int, word.split(",")))
            if len(set(items[index])) < len(items[index]):
                return {}
        elif not math.isnan(cells.numbers[index]):
            return {}
    return items if any(len(each) > 1 for each in items.values()) else {}


def _own_mark(cells: Numbers | Words) -> str | None:
    """The decimal mark of a column of text with fractions, unless it may hold lists itself."""
    if cells.clues is STORED or not holds_numbers(cells) or is_whole(values_in(cells)):
        return None
    if "," not in cells.clues.shown:
        return "."
    return None if _listed_items(as_written(cells)) else ","


def format_findings(
    table: Table, columns: Sequence[Column], stated: Mapping[str, Column]
) -> Iterator[Finding]:
    """On what `with_format` learned for these columns, where other cells could have been read otherwise."""
    by_mark: dict[str, list[str]] = {}
    for column in columns:
        name = str(column.name)
        cells, line = table.columns[name], stated.get(name)
        if column.format.dates and isinstance(cells, Words):
            yield from date_findings(column, cells, line.format if line else UNKNOWN_FORMAT)
        elif (
            column.kind == "quantity"
            and not (line and line.format.decimal)
            and _has_guessed_mark(column, cells)
        ):
            by_mark.setdefault(column.format.decimal or ".", []).append(name)
    for mark, names in by_mark.items():
        clues = [table.columns[name].clues for name in names]
        shown = sum(mark in each.shown and not each.borrowed for each in clues)
        other = "." if mark == "," else ","
        yield Finding(
            "decimal_mark",
            f"{name_listing(names)}: read with a decimal {MARKS[mark]}",
            "; ".join(f"column {write_name(name)} decimal {write_text(mark)}" for name in names),
            tuple(names),
            {"mark": mark, "columns_that_show_it": shown},
            option=("decimal", other if shown < len(names) else mark),  # cells that show a mark keep it
            quiet=True,
        )


def _has_guessed_mark(column: Column, cells: Numbers | Words) -> bool:
    """Plain numbers that show their decimal point are no guess, and nor are whole ones with no mark."""
    if cells.clues.certain or column.format.dates:
        return False
    if column.format.grouping in MARKS:
        return True
    return (column.format.decimal != "." or cells.clues.borrowed) and not is_whole(values_in(cells))
