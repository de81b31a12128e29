"""The training rows' outputs -> the clauses that a bare `train` adds: `floor 0`, and perhaps `log`."""

from dataclasses import replace

import numpy as np

from nnspec.dataset import Dataset
from nnspec.ir.columns import Column, EncodingClause
from nnspec.tables.cells.values import numbers_of

FLOOR, LOG = EncodingClause("floor", (0.0,)), EncodingClause("log")
_SKEWED = 0.7


def with_floors(dataset: Dataset) -> Dataset:
    """A quantity that was never negative is never predicted to be."""
    table = dataset.train
    if table is None or dataset.spec.trained:
        return dataset
    outputs = [
        column.with_clause(FLOOR) if _is_open(column) and numbers_of(table, column).min() >= 0 else column
        for column in dataset.schema.outputs
    ]
    return _with_outputs(dataset, outputs)


def with_log(dataset: Dataset) -> Dataset | None:
    """With `log` in place of the floor, for a single positive output with a long tail."""
    [column, *others] = dataset.schema.outputs
    is_stated = column.center is not None or column.scale is not None
    if others or column.encodings != (FLOOR,) or is_stated or _is_described(dataset, column):
        return None
    tables = (table for table in (dataset.train, dataset.validate) if table)
    values = np.concatenate([numbers_of(table, column) for table in tables], dtype=float)
    if not 0 < values.min() < values.max() or _skew(values / values.max()) < max(
        _SKEWED, abs(_skew(np.log(values)))
    ):
        return None
    return _with_outputs(dataset, [replace(column, encodings=(LOG,))])


def _is_open(column: Column) -> bool:
    return column.categories is None and not column.encodings


def _is_described(dataset: Dataset, column: Column) -> bool:
    """Whether the spec wrote this floor itself."""
    return any(each.encodings and each.name == column.name for each in dataset.spec.columns.described)


def _skew(values: np.ndarray) -> float:
    return float(np.mean(((values - values.mean()) / (values.std() + 1e-300)) ** 3))


def _with_outputs(dataset: Dataset, outputs: list[Column]) -> Dataset:
    return replace(dataset, schema=replace(dataset.schema, outputs=tuple(outputs)))
