"""A column's cell format: learned from the training cells, and then the only guide to reading new ones."""

import math
import re
from dataclasses import replace
from functools import lru_cache

import numpy as np

from nnspec.ir.columns import Column
from nnspec.ir.spelling import quoted, write_name
from nnspec.support.diagnostics import SpecError, error
from nnspec.tables.cells.columns import units_of
from nnspec.tables.cells.dates import days_of, is_date, orders_of
from nnspec.tables.cells.spelling import spell
from nnspec.tables.cells.text import CURRENCIES, DURATION, Figure, figure, marks_shown, unit_named
from nnspec.tables.table import STORED, Notation, Numbers, Table, Words

_MARKS = {".": "point", ",": "comma"}
_MOST_DAYS = 1e6
_DECADES = 10_000  # in days


def first_row(cells: Words, index: int) -> int:
    return int(np.argmax(cells.codes == index))


def _used(cells: Words) -> list[int]:
    return np.flatnonzero(cells.counts()).tolist()


def is_plain(notation: Notation, column: Column) -> bool:
    """Whether the reader met one mark and one unit, and the column states no others."""
    marks = notation.shown | notation.assumed | set(column.decimal or "")
    return (
        len(marks) < 2
        and len(units_of(notation)) < 2
        and not notation.unclear
        and not column.aliases
        and (column.unit is None or units_of(notation) <= {column.unit})
        and (column.grouping is None or notation.groupings <= {column.grouping})
    )


def with_notation(column: Column, notation: Notation) -> Column:
    return replace(
        column,
        decimal=column.decimal or min(notation.shown, default=None),
        grouping=min(notation.groupings, default=None) if column.grouping is None else column.grouping,
        unit=max(notation.units, default="") if column.unit is None else column.unit,
    )


def with_number_format(table: Table, column: Column, cells: Words) -> Column:
    """From the cells one by one, where the reader's account of them is not enough."""
    notation, name = table.columns[str(column.name)].notation, write_name(column.name)
    expected = _expected_unit(notation, column)
    figures = {index: found for index in _used(cells) if (found := figure(cells.words[index], expected))}
    shown = notation.shown if notation.certain else marks_shown(figures.values()) or notation.shown
    if column.range is None:  # a trained model reads the other mark too, where that leaves no doubt
        _refuse_contradictions(table, column, cells, figures)
    aliased = {target for _, target in column.aliases}
    units: dict[str, int] = {}
    for index, found in figures.items():
        if (found.unit or found.point) and cells.words[index] not in aliased:
            units.setdefault(found.unit, index)
    if CURRENCIES & units.keys():
        units.pop("", None)
    if column.unit is None and len(units) > 1:
        first, second = (cells.words[index] for index in list(units.values())[:2])
        raise error(
            f"{name} mixes units: this row has {quoted(second)}, and another has {quoted(first)}",
            table.place(first_row(cells, list(units.values())[1])),
            f"write the column in one unit; if these are labels, write `column {name} categories`",
        )
    shown = shown if len(shown) == 1 else frozenset()
    groupings = notation.groupings - shown - set(column.decimal or "")
    return with_notation(column, replace(notation, shown=shown, units=frozenset(units), groupings=groupings))


def _refuse_contradictions(table: Table, column: Column, cells: Words, figures: dict[int, Figure]) -> None:
    name, is_text = write_name(column.name), cells.notation.shown or not cells.notation.certain
    for index, found in figures.items() if is_text else ():
        for clause, stated, shown in (
            ("decimal", column.decimal, found.mark),
            ("grouping", column.grouping, found.grouping),
        ):
            if stated is not None and shown and shown != stated:
                cell = quoted(cells.words[index])
                raise error(
                    f"`column {name}` says {clause} {quoted(stated)}, but this row has {cell}",
                    table.place(first_row(cells, index)),
                    f"correct the cell, or take `{clause}` out of that line",
                )


def _is_unknown(column: Column) -> bool:
    """As before training, and in a model of format 1. The file's own habits then decide."""
    return column.unit is None and column.decimal is None


def agrees(notation: Notation, column: Column) -> bool:
    """Whether the reader's values are those that the column's format gives."""
    if notation is STORED:
        return True
    if _is_unknown(column):
        return not notation.unclear and len(notation.assumed) < 2 and len(units_of(notation)) < 2
    if column.unit is not None and not notation.units <= {"", column.unit}:
        return False
    if notation.certain or not notation.assumed:
        return True
    return notation.shown | notation.assumed == {column.decimal or "."} and not (
        notation.unclear and column.decimal is None
    )


def _expected_unit(notation: Notation, column: Column) -> str:
    return column.unit or (DURATION if DURATION in notation.units else max(notation.units, default=""))


def _decimal(notation: Notation, column: Column) -> str | None:
    if notation.certain or (_is_unknown(column) and len(notation.shown) == 1):
        return min(notation.shown, default=None)
    return column.decimal


def reread(cells: Words, column: Column, which: np.ndarray | None = None) -> Words:
    """With the values that the column's format gives to these words, or to all."""
    numbers, decimal = cells.numbers.copy(), _decimal(cells.notation, column)
    for index in _used(cells):
        if which is None or which[index]:
            found = figure(cells.words[index], _expected_unit(cells.notation, column))
            numbers[index] = found.value(decimal) if found else math.nan
    return replace(cells, numbers=np.where(np.isfinite(numbers), numbers, np.nan))


def refuse_other_formats(table: Table, column: Column, cells: Words, which: np.ndarray) -> None:
    """Refuses a cell in another unit, and one such as 1,250 where the file casts doubt on the mark."""
    notation, unit = cells.notation, column.unit
    decimal = _decimal(notation, column)
    in_doubt = not notation.certain and bool(
        notation.shown - {decimal or "."} or (notation.unclear and not notation.shown and decimal is None)
    )
    for index in np.flatnonzero(which).tolist():
        word = cells.words[index]
        if (found := figure(word, _expected_unit(notation, column))) is None:
            continue
        if in_doubt and found.is_unclear:
            raise _unclear(table, column, first_row(cells, index), word)
        # Stored durations have no text to carry their unit.
        own = found.unit or (DURATION if notation.units == {DURATION} else "")
        unit = own if unit is None and own else unit
        if own and not _is_unit_of(own, unit or "", str(column.name)):
            raise _other_unit(table, column, first_row(cells, index), word, own, unit)


def _other_unit(table: Table, column: Column, row: int, word: str, own: str, unit: str | None) -> SpecError:
    name, in_name = write_name(column.name), re.search(r"[(\[](.+)[)\]]$", str(column.name))
    unit = unit or (in_name[1] if in_name else None)
    cause, fix = f"{name} is in {unit}", f"convert the cell to {unit}"
    if not unit:
        cause = f"{name} had no unit in training"
        fix = f"if that was {own} too, leave it out or write `column {name} unit {quoted(own)}` in the model"
    return error(f"{cause}, but {quoted(word)} is in {own}", table.place(row), fix)


def _is_unit_of(found: str, unit: str, name: str) -> bool:
    """A column with none may have it in its name, as `mass (kg)` does."""
    if unit:
        return unit_named(found) == unit_named(unit) or {found, unit} == {DURATION, "s"}
    return found != "%" and found in map(unit_named, re.split(r"[ _()\[\],]+", name)[1:])


def _unclear(table: Table, column: Column, row: int, word: str) -> SpecError:
    mark = "," if "," in word else "."
    other = "." if mark == "," else ","
    cause = f"the {_MARKS[mark]} in {quoted(word)} may mark decimals or thousands"
    if column.decimal:
        cause += (
            f": {write_name(column.name)} has a decimal {_MARKS[column.decimal]}, but other cells here do not"
        )
    fix = f'write decimal "{mark}" after the file\'s name if it marks decimals, or decimal "{other}" '
    return error(cause, table.place(row), fix + "if thousands (on the command line, --decimal)")


def largest_share(column: Column) -> float | None:
    """In a column of percentages, a larger bare number is refused."""
    if column.unit != "%" or column.kind == "categories" or column.range is None:
        return None
    return max(1.0, 5 * max(map(abs, column.range)))


def checked_shares(table: Table, column: Column, values: np.ndarray) -> np.ndarray:
    """Where 12% was read as 0.12, a bare 12 has most likely lost its sign."""
    if limit := largest_share(column):
        cells = table.columns[str(column.name)]
        for row in np.flatnonzero(np.abs(values) > limit).tolist():
            words = cells if isinstance(cells, Words) else cells.written() if cells.written else None
            if words is None or "%" not in words.words[words.codes[row]]:
                value = spell(values[row])
                raise error(
                    f"{write_name(column.name)} is in %, but {value} has no unit",
                    table.place(row),
                    f"write {value}% or {values[row] / 100:g}",
                )
            cells = words
    return values


def with_date_order(table: Table, column: Column, cells: Numbers | Words) -> Column:
    if column.dates:
        return column
    # Held-out rows may be the only ones to show the order, and their words are still here.
    orders = orders_of(cells.words) if isinstance(cells, Words) else ["ymd"]
    if len(orders) > 1:
        assert isinstance(cells, Words)
        for index in _used(cells):
            if is_date(cells.words[index]) and math.isnan(days_of(cells.words[index])):
                raise _unclear_order(table, column, first_row(cells, index), cells.words[index])
    return replace(column, dates=orders[0] if len(orders) == 1 else "ymd")


def days(table: Table, column: Column, cells: Numbers | Words) -> np.ndarray:
    """Days since 1970. Stored numbers are that already, unless they are written like 20240131."""
    if isinstance(cells, Numbers):
        values = cells.values.astype(np.float64)
        for value in np.unique(values[np.abs(values) > _MOST_DAYS]):
            rows = cells.values == value
            values[rows] = days_of(spell(value))
            if np.isnan(values[rows]).any():
                raise _no_date(table, column, int(rows.argmax()), spell(value))
        if column.range:  # a year, or Excel's count from 1900, is decades off as a count from 1970
            is_far = (values < column.range[0] - _DECADES) | (values > column.range[1] + _DECADES)
            for row in np.flatnonzero(is_far & (values == cells.values))[:1].tolist():
                raise _no_date(table, column, row, spell(cells.values[row]))
        return values
    values = _days_of_each(cells.words, column.dates)
    if len(unread := np.flatnonzero(np.isnan(values[cells.codes]) & (cells.codes >= 0))):
        row = int(unread[0])
        word = cells.words[cells.codes[row]]
        raise (_unclear_order if is_date(word) and column.dates == "ymd" else _no_date)(
            table, column, row, word
        )
    return values[cells.codes]


@lru_cache(maxsize=8)  # every split and encoding reads the same words again
def _days_of_each(words: tuple[str, ...], order: str | None) -> np.ndarray:
    """With NaN after them, for a missing cell."""
    return np.array([*(days_of(word, order) for word in words), np.nan])


def _unclear_order(table: Table, column: Column, row: int, word: str) -> SpecError:
    name, where = write_name(column.name), " in the model" if column.range else ""
    return error(
        f"the date {quoted(word)} in {name} may have its day or its month first",
        table.place(row),
        f'write `column {name} dates "dmy"`{where} if the day is first, or `dates "mdy"` if the month is',
    )


def _no_date(table: Table, column: Column, row: int, word: str) -> SpecError:
    order = f" in the order {quoted(column.dates)}" if column.dates and is_date(word) else ""
    return error(
        f"column {write_name(column.name)} holds dates{order}, but this row has {quoted(word)}",
        table.place(row),
        f"write it like 2024-01-31, or add `missing {quoted(word)}` after the file's path"
        + ("" if column.range else f", or write `ignore {write_name(column.name)}`"),
    )
