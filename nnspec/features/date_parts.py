"""Inputs that repeat a part of a date, such as its month: which they are, and what fills their blanks.

A network may give a date and its parts large weights that cancel, so the median is no fill for one of them.
Such columns have no `fill` of their own, and an export therefore refuses their missing cells.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from nnspec.ir.columns import DATE_PARTS, Column
from nnspec.ir.spelling import name_listing, write_name, write_number
from nnspec.support.diagnostics import error
from nnspec.support.findings import Finding
from nnspec.tables.cells.moments import first_days, months_of, zone_days
from nnspec.tables.cells.values import numbers_of
from nnspec.tables.table import Table

Repeat = tuple[str, str, str]  # a column, the part that it repeats, and the column of dates

_GLANCED_ROWS = 16  # which spare most columns a look at the rest
_FEWEST_ROWS = 8  # in fewer, a column may match by chance
_WHOLE_DATE = ("year", "month", "day")


def part_of(part: str, days: np.ndarray, dates: Column) -> np.ndarray:
    hours = np.floor((np.clip(days, -1e7, 1e7) + np.float64(zone_days(dates.format))) * 24 + 1e-6)
    days = hours // 24
    weekday = (days + 3) % 7
    if part in ("hour", "weekday", "isoweekday"):
        return hours % 24 if part == "hour" else weekday + (part == "isoweekday")
    if part == "week":  # an ISO week belongs to the year of its Thursday
        days = days - weekday + 3
    months = months_of(days)
    if part in ("week", "yearday"):
        return (days - first_days(months - months % 12)) // (7 if part == "week" else 1) + 1
    if part == "day":
        return days - first_days(months) + 1
    return 1970.0 + months // 12 if part == "year" else months % 12 // (3 if part == "quarter" else 1) + 1.0


def repeats_in(table: Table, columns: Sequence[Column]) -> set[Repeat]:
    """Those that hold in every row that has both cells."""
    found = set()
    for dates in (column for column in columns if column.format.dates):
        days = numbers_of(table, dates)
        dated = np.flatnonzero(np.isfinite(days))
        first = dated[:_GLANCED_ROWS]
        glances = {part: part_of(part, days[first], dates) for part in DATE_PARTS}
        for column in columns:
            if column.format.dates or column.part or column.fill is not None:
                continue
            values = numbers_of(table, column)
            for part, glance in glances.items():
                if _agree(values[first], glance) and _agree(values[dated], part_of(part, days[dated], dates)):
                    found.add((str(column.name), part, str(dates.name)))
    return found


def _agree(values: np.ndarray, parts: np.ndarray) -> bool:
    return bool(((values == parts) | np.isnan(values)).all())


def with_parts(
    stated: Sequence[Column], learned: list[Column], repeats: set[Repeat], blank: Mapping[str, int], rows: int
) -> tuple[list[Column], list[Finding]]:
    """`blank` counts each column's missing cells. A date that had some in training keeps its fill."""
    columns = {str(column.name): column for column in learned}
    _refuse_unknown_dates(stated)
    medians: dict[str, dict[str, float]] = {}
    for name, part, dates in sorted(repeats, key=lambda each: (DATE_PARTS.index(each[1]), each)):
        column = columns[name]
        varies = column.range is not None and column.range[0] < column.range[1]
        if varies and not column.part and rows - blank.get(name, 0) - blank.get(dates, 0) >= _FEWEST_ROWS:
            medians.setdefault(dates, {})[name] = float(column.fill or 0)
            columns[name] = replace(column, part=(part, dates), fill=None)
    for column in stated:
        name = str(column.name)
        is_open = name in medians and name not in blank and column.fill is None
        if is_open and _whole_date(name, list(columns.values())):
            columns[name] = replace(columns[name], fill=None)
    return list(columns.values()), list(_findings(medians, columns, rows))


def _refuse_unknown_dates(stated: Sequence[Column]) -> None:
    dated = {column.name for column in stated if column.format.dates}
    for column in stated:
        if column.part and column.range is None and (column.part[1] not in dated or column.name in dated):
            name, dates = write_name(column.name), write_name(column.part[1])
            cause = f"{name} cannot be filled from {dates}"
            raise error(cause, fix="fill an input of numbers, and name an input of dates after `of`")


def _findings(
    medians: dict[str, dict[str, float]], columns: dict[str, Column], rows: int
) -> Iterator[Finding]:
    for dates, fills in medians.items():
        note = f"{name_listing(fills)}: parts of {write_name(dates)}, from which a missing cell is filled"
        statement = "; ".join(f"column {write_name(n)} fill {write_number(fills[n])}" for n in fills)
        evidence = {"parts": {name: columns[name].part for name in fills}, "rows": rows}
        yield Finding("date_parts", note, statement, tuple(fills), evidence, quiet=True)


def _whole_date(dates: str, columns: Sequence[Column]) -> list[Column]:
    """The columns of its year, month and day, if there are all three."""
    parts = {column.part[0]: column for column in columns if column.part and column.part[1] == dates}
    return [parts[part] for part in _WHOLE_DATE] if parts.keys() >= set(_WHOLE_DATE) else []


def fills_of(table: Table, column: Column, columns: Sequence[Column]) -> np.ndarray | None:
    """What each row's other cells say of this one, if it is a part of a date or a date with its parts."""
    if column.part is None:
        parts = _whole_date(str(column.name), columns) if column.format.dates else []
        return _days(table, column, parts) if parts else None
    part, name = column.part
    dates = next((each for each in columns if each.name == name and each.format.dates), None)
    if dates is None:  # a budget left the date out
        return np.full(table.rows, sum(column.range) / 2) if column.range else None
    days = numbers_of(table, dates)
    fills = fills_of(table, dates, columns) if dates.fill is None else float(dates.fill)
    return part_of(part, np.where(np.isnan(days), 0 if fills is None else fills, days), dates)


def _days(table: Table, dates: Column, parts: list[Column]) -> np.ndarray:
    """A part that is missing too is that of the middle of the training dates."""
    middle = np.array([sum(dates.range or (0, 0)) / 2])
    year, month, day = (
        np.where(np.isfinite(values := numbers_of(table, column)), values, part_of(part, middle, dates))
        for part, column in zip(_WHOLE_DATE, parts, strict=True)
    )
    months = np.clip(12.0 * (year - 1970) + month - 1, -1e6, 1e6).astype(np.int64)
    return first_days(months) + day - 1 - zone_days(dates.format)
