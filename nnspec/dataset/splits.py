"""Each row's class + a seed -> the rows that are held out; and two tables -> one."""

from dataclasses import replace

import numpy as np

from nnspec.tables.readers import joining
from nnspec.tables.table import Numbers, Table, Words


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
