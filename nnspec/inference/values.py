"""A table's columns as the user knows them, before any encoding; and samples of its rows."""

import numpy as np

from nnspec.ir.columns import Column
from nnspec.support.wording import amount
from nnspec.tables.cells.values import codes_of, numbers_of
from nnspec.tables.table import Table


def column_values(table: Table, column: Column) -> np.ndarray:
    """A quantity's numbers, or indices into the categories. NaN is a missing cell or an unknown label."""
    if column.categories is None:
        return numbers_of(table, column).astype(np.float64, copy=False)
    codes, _ = codes_of(table, column, column.categories)
    return np.where(codes < 0, np.nan, codes)


def spell_value(column: Column, value: float) -> str:
    """One of `column_values`, for reading rather than for reading back."""
    if column.categories is not None:
        return column.categories[int(value)]
    if column.format.dates and abs(value) < 1e6:
        return str(np.datetime64(round(value * 1440), "m")).removesuffix("T00:00").replace("T", " ")
    is_year = not column.format.unit and 1000 <= value < 3000 and value % 1 == 0
    return f"{value:.0f}" if is_year else amount(value, column.format.unit)


def sampled_rows(rows: int, most: int) -> np.ndarray:
    """In order, and the same on every run."""
    if rows <= most:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def sample(table: Table, most: int) -> Table:
    return table if table.rows <= most else table.take(sampled_rows(table.rows, most))
