"""Rows -> which of them are copies of each other, and not alike by chance."""

import math
from collections.abc import Sequence

import numpy as np

from nnspec.dataset.evidence import label_codes
from nnspec.dataset.ids import is_counter, is_row_id
from nnspec.dataset.names import hint_of
from nnspec.ir.columns import Column
from nnspec.tables.table import Numbers, Selection, Table, Words

_FEW_PATTERNS = 16
_MOST_COLUMNS = 40  # enough to show that a pattern is unlikely
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def find_copies(table: Table, inputs: Sequence[Column], outputs: Sequence[Column]) -> np.ndarray | None:
    """For each row, the first row that has the same inputs. None where there are no copies.

    Rows of a few common values meet by chance, as new rows will meet them, so those are not copies.
    """
    names = [str(column.name) for column in inputs]
    if table.named:
        names = [name for name in names if not _tells_rows_apart(table, name)]
    # In steps of the golden ratio, since an image's first columns are all blank.
    order = np.argsort((np.arange(len(names)) + 1) * 0.618 % 1).tolist()
    columns = [table.columns[names[index]] for index in order]
    if len(columns) == 1 and isinstance(columns[0], Words):
        return None
    rows, patterns = _repeats(columns, table.rows)
    if not len(rows):
        return None
    _, firsts, patterns = np.unique(patterns, return_index=True, return_inverse=True)
    distinct = table.rows - len(rows) + len(firsts)
    if distinct <= _FEW_PATTERNS and table.rows >= 4 * distinct:
        return None

    targets = [table.columns[str(column.name)] for column in outputs]
    marks = _hashed(targets, rows, np.zeros(len(rows), np.uint64))
    is_disputed = np.bincount(patterns, marks != marks[firsts][patterns]) > 0
    has_labels = any(isinstance(cells, Words) for cells in columns)
    chance, by_chance = _chance(columns[:_MOST_COLUMNS], rows[firsts])
    sizes = np.bincount(patterns)
    # Labels recur together by nature, as a postal code does with its town.
    if not _exceed(sizes, by_chance) or (has_labels and is_disputed.mean() > 0.2):
        # Where inputs meet anyway, only a rare target shows a copy.
        whole_rows = marks * _MIXER + patterns.astype(np.uint64)
        _, firsts, finer, copies = np.unique(
            whole_rows, return_index=True, return_inverse=True, return_counts=True
        )
        chance, alike = _chance(targets, rows[firsts])
        is_rare = (sizes[patterns[firsts]] * chance < 0.1) & (copies > 1)
        if not _exceed(copies, alike * _pairs(sizes) / _pairs(np.array([table.rows]))):
            return None
        is_copy, patterns = is_rare[finer], finer
    else:
        if not has_labels:
            chance *= np.where(is_disputed, 1, _chance(targets, rows[firsts])[0])
        is_copy = (table.rows * chance < 0.5)[patterns]
    if not is_copy.any():
        return None
    originals = np.arange(table.rows)
    originals[rows[is_copy]] = rows[firsts][patterns[is_copy]]
    return originals


def _pairs(sizes: np.ndarray) -> float:
    return float(sizes @ (sizes - 1)) / 2


def _exceed(sizes: np.ndarray, pairs_by_chance: float) -> bool:
    """Whether sets of like rows of these sizes are clearly more than chance gives."""
    return _pairs(sizes) > 1.5 * pairs_by_chance + 3 * math.sqrt(pairs_by_chance)


def _tells_rows_apart(table: Table, name: str) -> bool:
    """A copy may have been given an id of its own."""
    cells = table.columns[name]
    if isinstance(cells, Words):
        return (
            not cells.dates
            and len(cells.words) >= table.rows > 12
            and np.bincount(cells.codes + 1).max() == 1
        )
    is_first = name == next(iter(table.columns)) and hint_of(name) != "time"
    return is_row_id(table, name) or (is_first and is_counter(table, name))


def _repeats(columns: Sequence[Numbers | Words], count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows that are not unique, and a hash of each. A row is let go once some columns show it unique."""
    rows, hashes = np.arange(count if columns else 0), np.zeros(count if columns else 0, np.uint64)
    start = 0
    while start < len(columns) and len(rows):
        hashes = _hashed(columns[start : 2 * start + 1], rows if len(rows) < count else slice(None), hashes)
        ordered = np.sort(hashes)
        repeated = ordered[1:][ordered[1:] == ordered[:-1]]
        if not len(repeated):
            return rows[:0], hashes[:0]
        kept = repeated.take(repeated.searchsorted(hashes), mode="clip") == hashes
        rows, hashes, start = rows[kept], hashes[kept], 2 * start + 1
    return rows, hashes


def _hashed(columns: Sequence[Numbers | Words], rows: Selection, hashes: np.ndarray) -> np.ndarray:
    for cells in columns:
        values = (cells.codes if isinstance(cells, Words) else cells.values)[rows].astype(np.float64) + 0.0
        hashes = hashes ^ np.where(values == values, values, np.inf).view(np.uint64)
        hashes = (hashes ^ (hashes >> np.uint64(32))) * _MIXER
        hashes = (hashes ^ (hashes >> np.uint64(29))) * _MIXER
    return hashes


def _chance(columns: Sequence[Numbers | Words], rows: np.ndarray) -> tuple[np.ndarray, float]:
    """If the columns were drawn apart: each of these rows' chance, and how many pairs would be alike."""
    chance, alike, count = np.ones(len(rows)), 1.0, 0
    for cells in columns:
        codes = label_codes(cells) + 1
        counts, count = np.bincount(codes), len(codes)
        chance *= counts[codes[rows]] / count
        alike *= float(counts @ (counts - 1)) / (count * (count - 1))
        if chance.max() * count**2 < 0.01:
            break
    return chance, alike * count * (count - 1) / 2
