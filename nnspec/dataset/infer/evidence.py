"""Columns -> a few statistics on how they relate, for the defaults that one column's cells leave open."""

from collections.abc import Sequence

import numpy as np

from nnspec.ir.columns import Column
from nnspec.tables.cells.values import are_inexact, cells_of
from nnspec.tables.table import Numbers, Table, Words

SIGNIFICANT = 4.0  # standard errors; chance gives as much about once in 16,000 tries
_MOST_COLUMNS = 16
_MOST_LABELS = 12


def label_codes(cells: Numbers | Words) -> np.ndarray:
    """A small number for each distinct value (for numbers, in their order), and -1 for a missing cell."""
    if isinstance(cells, Words):
        return cells.codes
    distinct, codes = np.unique(cells.values, return_inverse=True)
    if cells.written and are_inexact(distinct[np.isfinite(distinct)]):
        codes = cells.written().codes
    return np.where(cells.missing(), -1, codes)


def is_whole(values: np.ndarray) -> bool:
    """Missing cells aside."""
    if values.dtype.kind != "f":
        return values.dtype.kind != "b"
    return not (values[0] > np.floor(values[0]) or (values > np.floor(values)).any())


def ranks_of(values: np.ndarray) -> np.ndarray:
    """Equal values share their mean rank, and missing ones come last."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[codes]


def measures(table: Table, columns: Sequence[Column]) -> list[np.ndarray]:
    """Some of the columns as numbers that outliers cannot sway: ranks, or a flag for each common label."""
    measured = []
    for column in columns[:: -(-len(columns) // _MOST_COLUMNS) or 1]:
        cells = cells_of(table, column)
        if isinstance(cells, Words):
            commonest = np.argsort(-cells.counts(), kind="stable")[:_MOST_LABELS]
            measured.append((cells.codes == commonest[:, None]).astype(np.float64))
        else:
            measured.append(ranks_of(cells.values)[None])
    return measured


def explained(codes: np.ndarray, measure: np.ndarray) -> float:
    """The share of a measure's variance that lies between labels, beyond what chance puts there."""
    counts = np.bincount(codes + 1)
    rows = (codes >= 0) & (counts[codes + 1] > 1)
    labels = np.count_nonzero(counts[1:] > 1)
    if labels < 2:
        return 0.0
    codes, measure = codes[rows], measure[:, rows]
    measure = measure - measure.mean(axis=1, keepdims=True)
    total, sizes = np.square(measure).sum(), np.maximum(np.bincount(codes), 1)
    between = sum((np.bincount(codes, values) ** 2 / sizes).sum() for values in measure)
    return float(1 - (1 - between / total) * (len(codes) - 1) / (len(codes) - labels)) if total else 0.0


def difference(first: np.ndarray, second: np.ndarray, measured: Sequence[np.ndarray]) -> float:
    """How far two sets of rows lie apart, in standard errors, by the measure that parts them most."""
    largest = 0.0
    for measure in measured:
        ones, others = measure[:, first], measure[:, second]
        if ones.size and others.size:
            spread = np.hstack([ones, others]).std(axis=1)
            error = spread * np.sqrt(1 / ones.shape[1] + 1 / others.shape[1])
            gaps = np.abs(ones.mean(axis=1) - others.mean(axis=1))
            largest = max(largest, float((gaps / np.maximum(error, 1e-9)).max()))
    return largest
