"""A data set -> its held-out shares and folds, and the parts joined again."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from nnspec.dataset.dataset import Dataset
from nnspec.diagnostics import error, plural
from nnspec.features.primitives import BINARY, ONE_HOT
from nnspec.ir.columns import Column
from nnspec.ir.sources import Share
from nnspec.tables.cells import labels_of, tally
from nnspec.tables.readers import joining
from nnspec.tables.table import Numbers, Table, Words


def hold_out(dataset: Dataset, share: Share) -> Dataset:
    """With this share of the training rows as the validation rows."""
    assert dataset.train is not None
    share = Share(share.fraction, share.last or dataset.is_ordered)
    train, validate = divide(dataset, dataset.train, share, "validate", _class_columns(dataset))
    return replace(dataset, train=train, validate=validate)


def folds(dataset: Dataset, count: int) -> list[Dataset]:
    """After `test last`, each fold validates on a later stretch and trains on all the rows before it."""
    spec, table = dataset.spec, dataset.train
    assert table is not None
    if table.rows < count + dataset.is_ordered:
        cause = f"{plural(table.rows, 'training row')} cannot make {count:,} folds"
        raise error(cause, spec.place("validate"), "use fewer folds")
    if dataset.is_ordered:
        ends = [table.rows * (number + 1) // (count + 1) for number in range(count + 1)]
        parts = [(table.take(slice(start)), table.take(slice(start, end))) for start, end in pairwise(ends)]
    else:
        numbers = fold_numbers(_strata(table, _class_columns(dataset)), count, _random(dataset, "validate"))
        parts = [_partition(table, numbers == number) for number in range(count)]
    return [replace(dataset, train=train, validate=validate) for train, validate in parts]


def rejoin(dataset: Dataset) -> Dataset:
    """With the validation rows back among the training rows."""
    if dataset.train is None or dataset.validate is None:
        return dataset
    return replace(dataset, train=join(dataset.train, dataset.validate), validate=None)


def divide(
    dataset: Dataset, table: Table, share: Share, keyword: str, classes: Sequence[Column]
) -> tuple[Table, Table]:
    """The rows that stay, and the share that `test` or `validate` takes."""
    if share.last and table.rows > 1:
        cut = table.rows - share_size(table.rows, share.fraction)
        return table.take(slice(cut)), table.take(slice(cut, None))
    held = held_rows(_strata(table, classes), share.fraction, _random(dataset, keyword))
    if not held.any():
        cause = f"no row of the {table.rows:,} can be spared, since training needs one of every class"
        raise error(cause, dataset.spec.place(keyword), f"add rows, or remove `{keyword}`")
    return _partition(table, held)


def _partition(table: Table, held: np.ndarray) -> tuple[Table, Table]:
    return table.take(np.flatnonzero(~held)), table.take(np.flatnonzero(held))


def _random(dataset: Dataset, keyword: str) -> np.random.Generator:
    seed = dataset.spec.recipe.seed if dataset.seed is None else dataset.seed
    return np.random.default_rng([abs(seed), *keyword.encode()])


def _class_columns(dataset: Dataset) -> list[Column]:
    return [column for column in dataset.schema.outputs if column.categories]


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


def share_size(rows: int, fraction: float) -> int:
    return min(max(int(rows * fraction + 0.5), 1), rows - 1)


def held_rows(strata: np.ndarray, fraction: float, random: np.random.Generator) -> np.ndarray:
    """A mask of about this share of each stratum. Each keeps a row, and gives one if there is room."""
    sizes = np.bincount(strata)
    wanted = share_size(len(strata), fraction)
    most = np.maximum(sizes - 1, 0)
    least = np.minimum(most, int(np.count_nonzero(most) <= 2 * wanted))
    ideal = sizes * fraction
    given = np.clip(ideal.astype(np.intp), least, most)
    while (short := wanted - given.sum()) != 0:
        step = np.sign(short)
        able = np.flatnonzero(given < most if short > 0 else given > least)
        if not len(able):
            break
        given[able[np.argsort(step * (given - ideal)[able], kind="stable")[: abs(short)]]] += step
    order = _shuffled_within(strata, random)
    held = np.empty(len(strata), bool)
    held[order] = np.arange(len(strata)) < np.repeat(sizes.cumsum() - sizes + given, sizes)
    return held


def fold_numbers(strata: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Each row's fold, dealt like cards from each stratum in turn."""
    numbers = np.empty(len(strata), np.intp)
    numbers[_shuffled_within(strata, random)] = np.arange(len(strata)) % count
    return numbers


def _shuffled_within(strata: np.ndarray, random: np.random.Generator) -> np.ndarray:
    order = random.permutation(len(strata))
    return order[np.argsort(strata[order], kind="stable")]


def join(first: Table, second: Table) -> Table:
    """The rows of both, in the columns that both have. Parts of one source return to its order."""
    names = [name for name in first.columns if name in second.columns]
    columns: dict[str, Numbers | Words] = {}
    matrix = None
    if first.matrix is not None and second.matrix is not None:
        shared = list(first.columns)[: first.matrix.shape[1]]
        if shared == list(second.columns)[: second.matrix.shape[1]]:
            matrix = np.concatenate([first.matrix, second.matrix])
            columns = dict(zip(shared, map(Numbers, matrix.T), strict=True))
    rest = joining.join(
        replace(table, columns={name: table.columns[name] for name in names if name not in columns})
        for table in (first, second)
    )
    columns |= rest.columns
    if first.origin != second.origin or first.source_rows is None or second.source_rows is None:
        return replace(rest, columns=columns, matrix=matrix)
    source_rows = np.concatenate([first.source_rows, second.source_rows])
    joined = replace(first, columns=columns, rows=rest.rows, matrix=matrix, source_rows=source_rows)
    return joined.take(np.argsort(source_rows, kind="stable"))
