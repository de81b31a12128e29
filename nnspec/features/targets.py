"""A table's output columns -> true values, and the weight of each row."""

from collections.abc import Sequence

import numpy as np

from nnspec.diagnostics import Span, error
from nnspec.features.primitives import ONE_HOT
from nnspec.ir.columns import Column
from nnspec.ir.spec import Spec
from nnspec.ir.spelling import write_name
from nnspec.tables.cells import absent_rows, cells_of, labels_of, numbers_of, refuse_infinite
from nnspec.tables.matching import find_columns
from nnspec.tables.spelling import listing
from nnspec.tables.table import Table


def with_targets(table: Table, outputs: Sequence[Column]) -> np.ndarray | None:
    """The rows that have every output, or None if all do."""
    if not table.rows:
        raise error("there are no rows", Span(table.origin))
    absent = absent_rows(cells_of(table, outputs[0]))
    for column in outputs[1:]:
        absent = absent | absent_rows(cells_of(table, column))
    if not absent.any():
        return None
    if absent.all():
        names = listing([write_name(column.name) for column in outputs])
        fix = "training and scoring need the true outputs; `nnspec predict` takes rows without them"
        raise error(f"no row has a value for {names}", Span(table.origin), fix)
    return np.flatnonzero(~absent)


def read_targets(table: Table, outputs: Sequence[Column]) -> list[np.ndarray]:
    """For each output step, the rows' quantities in float64 or their labels' indices."""
    if outputs[0].categories == ONE_HOT:
        return [_hot_columns(table, outputs)]
    return [
        labels_of(table, column, column.categories) if column.categories else _quantities(table, column)
        for column in outputs
    ]


def _quantities(table: Table, column: Column) -> np.ndarray:
    values = numbers_of(table, column).astype(np.float64, copy=False)
    refuse_infinite(table, column, values)
    return values


def _hot_columns(table: Table, outputs: Sequence[Column]) -> np.ndarray:
    values = np.array([numbers_of(table, column) for column in outputs])
    wrong = ((values == 1).sum(axis=0) != 1) | ((values != 0).sum(axis=0) != 1)
    if wrong.any():
        names = listing([write_name(column.name) for column in outputs])
        cause = f"{names} mark one class, so one must be 1 and the others 0"
        raise error(cause, table.place(int(wrong.argmax())), "correct this row")
    return values.argmax(axis=0).astype(np.int32)


def row_weights(spec: Spec, table: Table, targets: list[np.ndarray]) -> np.ndarray | None:
    """What `weigh` asks for, scaled to average 1."""
    weigh = spec.sources.weigh
    if weigh is None:
        return None
    if weigh.column is None:
        classes = [values for values in targets if values.dtype.kind == "i"]
        if not classes:
            cause = "`weigh classes` needs classes, but the output is a quantity"
            raise error(cause, spec.place("weigh"), "remove it, or use `weigh by` with a column")
        weights = np.mean([1 / np.bincount(codes)[codes] for codes in classes], axis=0)
    else:
        weights = _weight_column(table, str(weigh.column), spec.place("weigh"))
    return weights / weights.mean()


def _weight_column(table: Table, name: str, place: Span | None) -> np.ndarray:
    found = find_columns([name], table)
    if not found:
        raise error(f"{table.origin} has no column {write_name(name)} to weigh by", place)
    weights = _quantities(table, Column(found[name]))
    wrong = ~(weights >= 0)
    if wrong.any():
        cause = f"the weight {write_name(name)} is missing or negative"
        raise error(cause, table.place(int(wrong.argmax())), "give every row a weight of 0 or more")
    if not weights.any():
        raise error(f"the weight {write_name(name)} is 0 in every row", place)
    return weights / weights.max()
