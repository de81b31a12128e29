"""A column's training cells -> its cell format: decimal mark, grouping and unit, or the order of dates."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress

import numpy as np

from nnspec.dataset.infer.evidence import hint_of, is_whole
from nnspec.ir.columns import Column
from nnspec.ir.spelling import name_listing, quoted, write_name, write_text
from nnspec.support.diagnostics import error
from nnspec.support.findings import Finding
from nnspec.tables.cells.dates import day_of, days_of, is_date, open_date
from nnspec.tables.cells.format import MARKS, expected_unit, first_row, unclear_order, used_words
from nnspec.tables.cells.text import Numeral, marks_shown, numeral
from nnspec.tables.cells.values import as_written, cells_of, distinct_values, numbers_of
from nnspec.tables.table import CURRENCIES, STORED, Clues, Numbers, Table, Words, values_in

_FEW_DATES = 40  # among more distinct words, none is common enough to show that the others are no dates
_PACKED_DATE = r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
_FEW_PACKED_DATES = 5  # so few numbers may look like 20240131 by chance, unless the name speaks of time
_YEAR_FIRST_SPAN = 3  # a day that is taken for a year spreads the dates over so many times as long


def with_format(table: Table, column: Column) -> Column:
    """The column with the cell format that these training cells show. What it states is kept."""
    cells = table.columns[str(column.name)]
    if column.kind == "categories":
        return column  # labels are text
    if _is_stated_as_dates(column) or (isinstance(cells, Words) and cells.dates):
        return _with_date_order(table, column, cells_of(table, column))
    if cells.clues is STORED:
        return column if column.format.unit is not None else column.with_options(unit="")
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


def _with_date_order(table: Table, column: Column, cells: Numbers | Words) -> Column:
    if column.format.dates:
        return column
    if isinstance(cells, Numbers):
        return column.with_options(dates="ymd")
    # Held-out rows may be the only ones to show the order, and their words are still here.
    orders = _likeliest_orders(cells.words)
    if len(orders) > 1:
        for index in used_words(cells):
            if is_date(cells.words[index]) and math.isnan(days_of(cells.words[index])):
                raise unclear_order(table, column, first_row(cells, index), cells.words[index])
    return column.with_options(dates=orders[0] if len(orders) == 1 else "ymd")


def _open_dates(words: Sequence[str]) -> set[str]:
    return set(filter(None, map(open_date, words)))


def _days_by_order(dates: set[str]) -> dict[str, list[float]]:
    """Of the dates that each order can read."""
    read = {order: [day_of(date, order) for date in dates] for order in ("dmy", "mdy", "ymd")}
    return {order: [day for day in days if not math.isnan(day)] for order, days in read.items()}


def _likeliest_orders(words: Sequence[str]) -> list[str]:
    """The orders of day, month and year that suit the most words. Two, if the words could be either."""
    dates = _open_dates(words)
    if not dates:
        return ["ymd"]
    valid = _days_by_order(dates)
    most = max(map(len, valid.values()))
    orders = [order for order, days in valid.items() if len(days) == most]
    if "ymd" in orders and len(orders) > 1 and most:
        # With two digits for the year, 24-01-31 fits either end.
        spans = {order: max(valid[order]) - min(valid[order]) for order in orders}
        if _YEAR_FIRST_SPAN * spans["ymd"] < min(spans[order] for order in orders[:-1]):
            return ["ymd"]
    orders = [order for order in orders if order != "ymd"] or orders
    return orders[:1] if all("." in date for date in dates) else orders  # no country writes 1.31.2024


def format_findings(
    table: Table, columns: Sequence[Column], stated: Mapping[str, Column]
) -> Iterator[Finding]:
    """On what `with_format` learned for these columns, where other cells could have been read otherwise."""
    by_mark: dict[str, list[str]] = {}
    for column in columns:
        name = str(column.name)
        cells, line = table.columns[name], stated.get(name)
        if column.format.dates and isinstance(cells, Words) and not (line and line.format.dates):
            yield from _date_order(column, cells)
        elif (
            column.kind == "quantity"
            and not (line and line.format.decimal)
            and _has_guessed_mark(column, cells)
        ):
            by_mark.setdefault(column.format.decimal or ".", []).append(name)
    for mark, names in by_mark.items():
        clues = [table.columns[name].clues for name in names]
        shown = sum(mark in each.shown and not each.borrowed for each in clues)
        yield Finding(
            "decimal_mark",
            f"{name_listing(names)}: read with a decimal {MARKS[mark]}",
            "; ".join(f"column {write_name(name)} decimal {write_text(mark)}" for name in names),
            tuple(names),
            {"mark": mark, "columns_that_show_it": shown},
            option=("decimal", "." if mark == "," else ","),
            quiet=True,
        )


def _has_guessed_mark(column: Column, cells: Numbers | Words) -> bool:
    """Plain numbers that show their decimal point are no guess, and nor are whole ones with no mark."""
    if cells.clues.certain or column.format.dates:
        return False
    if column.format.grouping in MARKS:
        return True
    return (column.format.decimal != "." or cells.clues.borrowed) and not is_whole(values_in(cells))


def _date_order(column: Column, cells: Words) -> Iterator[Finding]:
    """Its statement gives another order only if that reads as many of the dates."""
    dates, chosen = _open_dates(cells.words), str(column.format.dates)
    if not dates:
        return
    counts = {order: len(days) for order, days in _days_by_order(dates).items()}
    rival = next((order for order in counts if order != chosen and counts[order] >= counts[chosen]), chosen)
    name = write_name(column.name)
    yield Finding(
        "date_order",
        f"{name}: dates read in the order {quoted(chosen)}",
        f"column {name} dates {quoted(rival)}",
        (str(column.name),),
        {"order": chosen, "dates": len(dates), "read_by": counts},
        quiet=True,
    )
