"""A settled spec with its rows, and the ways to divide them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from nnspec.dataset.splits import fold_numbers, held_rows, join, share_size
from nnspec.diagnostics import error, plural
from nnspec.features.primitives import BINARY, ONE_HOT, by_role
from nnspec.ir.columns import Column
from nnspec.ir.sources import Share
from nnspec.ir.spec import Spec
from nnspec.tables.cells import labels_of, tally
from nnspec.tables.table import Table


@dataclass(frozen=True)
class Dataset:
    """Roles, kinds, labels, the last layer and the loss are settled. The tables use the spec's names."""

    spec: Spec
    train: Table | None
    validate: Table | None = None
    test: Table | None = None
    notes: tuple[str, ...] = ()
    open_layers: bool = False  # the spec has no `layers`, so hidden ones are still to be chosen
    divider: Spec | None = None  # another whose seed draws the validation rows, so that both get the same


def hold_out(dataset: Dataset, share: Share) -> Dataset:
    """With this share of the training rows as the validation rows."""
    spec = dataset.divider or dataset.spec
    assert dataset.train is not None
    share = Share(share.fraction, share.last or _is_ordered(spec))
    train, validate = divide(spec, dataset.train, share, "validate", _class_columns(spec))
    return replace(dataset, train=train, validate=validate)


def folds(dataset: Dataset, count: int) -> list[Dataset]:
    """After `test last`, each fold validates on a later stretch and trains on all the rows before it."""
    spec, table = dataset.divider or dataset.spec, dataset.train
    assert table is not None
    if table.rows < count + _is_ordered(spec):
        cause = f"{plural(table.rows, 'training row')} cannot make {count:,} folds"
        raise error(cause, spec.place("validate"), "use fewer folds")
    if _is_ordered(spec):
        ends = [table.rows * (number + 1) // (count + 1) for number in range(count + 1)]
        parts = [(table.take(slice(start)), table.take(slice(start, end))) for start, end in pairwise(ends)]
    else:
        numbers = fold_numbers(_strata(table, _class_columns(spec)), count, _random(spec, "validate"))
        parts = [_partition(table, numbers == number) for number in range(count)]
    return [replace(dataset, train=train, validate=validate) for train, validate in parts]


def rejoin(dataset: Dataset) -> Dataset:
    """With the validation rows back among the training rows."""
    if dataset.train is None or dataset.validate is None:
        return dataset
    return replace(dataset, train=join(dataset.train, dataset.validate), validate=None)


def divide(
    spec: Spec, table: Table, share: Share, keyword: str, classes: Sequence[Column]
) -> tuple[Table, Table]:
    """The rows that stay, and the share that `test` or `validate` takes."""
    if share.last and table.rows > 1:
        cut = table.rows - share_size(table.rows, share.fraction)
        return table.take(slice(cut)), table.take(slice(cut, None))
    held = held_rows(_strata(table, classes), share.fraction, _random(spec, keyword))
    if not held.any():
        cause = f"no row of the {table.rows:,} can be spared, since training needs one of every class"
        raise error(cause, spec.place(keyword), f"add rows, or remove `{keyword}`")
    return _partition(table, held)


def _partition(table: Table, held: np.ndarray) -> tuple[Table, Table]:
    return table.take(np.flatnonzero(~held)), table.take(np.flatnonzero(held))


def _is_ordered(spec: Spec) -> bool:
    return isinstance(spec.sources.test, Share) and spec.sources.test.last


def _random(spec: Spec, keyword: str) -> np.random.Generator:
    return np.random.default_rng([abs(spec.recipe.seed), *keyword.encode()])


def _class_columns(spec: Spec) -> list[Column]:
    return [column for column in by_role(spec.columns)[1] if column.categories]


def _strata(table: Table, classes: Sequence[Column]) -> np.ndarray:
    """A number for each combination of labels, taking in outputs for as long as the groups stay large."""
    strata = np.zeros(table.rows, np.intp)
    for index, column in enumerate(classes):
        labels = BINARY if column.categories == ONE_HOT else column.categories or tuple(tally(table, column))
        codes = labels_of(table, column, labels)
        if index == 0:
            strata = codes.astype(np.intp)
            continue
        groups, finer = np.unique(strata * (codes.max() + 1) + codes, return_inverse=True)
        if len(groups) > table.rows / 4:
            break
        strata = finer
    return strata
