"""A table's output columns -> their true values."""

from collections.abc import Sequence

import numpy as np

from nnspec.features.primitives import ONE_HOT
from nnspec.features.transforms import transformed
from nnspec.ir.columns import Column
from nnspec.ir.spelling import name_listing, write_name
from nnspec.maths.activations import Activation
from nnspec.maths.losses import Loss
from nnspec.support.diagnostics import Span, error
from nnspec.tables.cells.labels import spell
from nnspec.tables.cells.values import cells_of, labels_of, numbers_of, refuse_infinite
from nnspec.tables.table import Table


def with_targets(table: Table, outputs: Sequence[Column]) -> Table:
    """The rows that have every output. It is the same table if all do."""
    absent = lack_targets(table, outputs)
    return table.take(np.flatnonzero(~absent)) if absent.any() else table


def lack_targets(table: Table, outputs: Sequence[Column]) -> np.ndarray:
    """A mask of the rows. A table in which none has every output is refused."""
    if not table.rows:
        raise error("there are no rows", Span(table.origin))
    absent = cells_of(table, outputs[0]).missing()
    for column in outputs[1:]:
        absent = absent | cells_of(table, column).missing()
    if absent.all():
        names = name_listing(column.name for column in outputs)
        fix = "training and scoring need the true outputs; `nnspec predict` takes rows without them"
        raise error(f"no row has a value for {names}", Span(table.origin), fix)
    return absent


def read_targets(table: Table, outputs: Sequence[Column]) -> list[np.ndarray]:
    """For each output primitive, the rows' quantities in float64 or their labels' indices."""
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
        names = name_listing(column.name for column in outputs)
        cause = f"{names} mark one class, so one must be 1 and the others 0"
        raise error(cause, table.place(int(wrong.argmax())), "correct this row")
    return values.argmax(axis=0).astype(np.int32)


def refuse_outside_loss(table: Table, column: Column, loss: Loss) -> None:
    """For the losses of counts and amounts."""
    least, name = (loss.rules.targets or (-np.inf,))[0], write_name(column.name)
    values = numbers_of(table, column).astype(np.float64, copy=False)
    if (outside := values < least).any():
        row = int(outside.argmax())
        needed = "more than 0" if least else "0 or more"
        cause = f"{name} is {spell(values[row])}, but `loss {loss.name}` needs {needed}"
        other = "loss tweedie 1.5" if values[row] == 0 else "loss squared"
        raise error(cause, table.place(row), f"correct the row, or use `{other}`")


def refuse_out_of_reach(table: Table, column: Column, activation: Activation, place: Span | None) -> None:
    """A fitted quantity must be one that the last layer can give."""
    if activation.bounds is None or column.categories:
        return
    low, high = activation.bounds
    values = numbers_of(table, column)
    targets = (transformed(table, column, values) - (column.center or 0)) / (column.scale or 1)
    outside = (targets < low) | (targets > high)
    if outside.any():
        row, name = int(outside.argmax()), write_name(column.name)
        reach = f"{low:g} and above" if high == np.inf else f"{low:g} to {high:g}"
        cause = (
            f"{name} is {spell(values[row])} at {table.place(row)}, but {activation.name} gives only {reach}"
        )
        fix = f"end the network with `linear` to fit a quantity, or write `column {name} categories`"
        raise error(cause, place, fix)
