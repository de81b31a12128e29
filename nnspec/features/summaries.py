"""What encodings keep of a chunk of rows. Merged over shards, each is that of all the rows together."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from nnspec.features.encoding import Chunk
from nnspec.ir.columns import Column
from nnspec.kernels.rescale import column_ranges, reading_precision
from nnspec.tables.cells.values import LARGEST, numbers_of, plain_matrix, refuse_infinite


class Moments(NamedTuple):
    rows: int
    low: float
    high: float
    mean: float
    deviation: float  # the root mean square distance from the mean
    whole: bool

    @staticmethod
    def of(values: np.ndarray) -> Moments:
        values = values.astype(np.float64, copy=False)
        if not len(values):
            return Moments(0, math.inf, -math.inf, 0.0, 0.0, True)
        low, high, mean = float(values.min()), float(values.max()), float(values.mean())
        reach = max(high - mean, mean - low) or 1.0  # the unit, so that squares neither overflow nor vanish
        deviation = reach * float(np.sqrt(np.square((values - mean) / reach).mean()))
        return Moments(len(values), low, high, mean, deviation, bool((values == np.floor(values)).all()))

    def merge(self, other: Moments) -> Moments:
        rows = self.rows + other.rows
        parts = [(part, part.rows / (rows or 1)) for part in (self, other)]
        mean = sum(part.mean * share for part, share in parts)
        spreads = (math.hypot(part.deviation, part.mean - mean) * share**0.5 for part, share in parts)
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Moments(rows, low, high, mean, math.hypot(*spreads), self.whole and other.whole)

    @property
    def standard(self) -> tuple[float, float]:
        """The mean and the sample standard deviation, or 1 where there is no spread."""
        is_spread = self.low < self.high
        return self.mean, self.deviation * math.sqrt(self.rows / (self.rows - 1)) if is_spread else 1.0


def merge_each(first: Sequence[Moments], second: Sequence[Moments]) -> list[Moments]:
    return list(map(Moments.merge, first, second))


class Survey(NamedTuple):
    """Of several quantities: each one's exact range and count of missing cells, and a sample of its numbers.

    Every row has a rank that follows from its place among all the rows, and a column's sample is its cells of
    lowest rank. So the sample is the same however the rows are cut into shards.
    """

    lowest: np.ndarray  # NaN where a column has no number
    highest: np.ndarray
    missing: np.ndarray
    sample: np.ndarray  # columns x cells; NaN pads a column that has too few
    ranks: np.ndarray  # of those cells
    size: int  # the most cells in a column's sample

    @staticmethod
    def of(chunk: Chunk, columns: Sequence[Column], size: int) -> Survey:
        table = chunk.table
        if chunk.total <= 2 * size:
            size = chunk.total
        rows, ranks = _lowest_ranked(chunk.start, table.rows, size)
        matrix = plain_matrix(table, columns)
        if matrix is not None:
            lowest, highest, missing = column_ranges(matrix)
            sample = np.array(matrix[rows].T, reading_precision(matrix.dtype), order="C")
        else:
            each = [_survey_column(numbers_of(table, column), rows) for column in columns]
            lowest, highest, missing, sample = (
                np.array(part, np.float64) for part in zip(*each, strict=True)
            )
        all_ranks = np.broadcast_to(ranks, sample.shape)
        unusual = np.flatnonzero((missing > 0) | ~(np.maximum(-lowest, highest) < LARGEST)).tolist()
        if unusual:
            all_ranks, every_rank = all_ranks.copy(), _ranks(chunk.start, table.rows)
        for index in unusual:
            values = numbers_of(table, columns[index])
            refuse_infinite(table, columns[index], values)
            present_ranks = np.where(np.isnan(values), np.inf, every_rank)
            kept = np.argpartition(present_ranks, len(ranks) - 1)[: len(ranks)]
            sample[index], all_ranks[index] = values[kept], present_ranks[kept]
        return Survey(lowest, highest, missing, sample, all_ranks, size)

    def merge(self, other: Survey) -> Survey:
        sample, ranks = np.hstack([self.sample, other.sample]), np.hstack([self.ranks, other.ranks])
        kept = np.argsort(ranks, axis=1)[:, : self.size]
        return Survey(
            np.fmin(self.lowest, other.lowest),
            np.fmax(self.highest, other.highest),
            self.missing + other.missing,
            np.take_along_axis(sample, kept, axis=1),
            np.take_along_axis(ranks, kept, axis=1),
            self.size,
        )


def _survey_column(values: np.ndarray, rows: np.ndarray | slice) -> tuple[np.ndarray | np.number, ...]:
    return np.fmin.reduce(values), np.fmax.reduce(values), np.count_nonzero(np.isnan(values)), values[rows]


def _ranks(start: int, rows: int) -> np.ndarray:
    """Multiples of the golden ratio, so that a sample falls in step with no period in the rows."""
    multiples = np.arange(start, start + rows) * ((math.sqrt(5) - 1) / 2)
    return multiples - np.floor(multiples)


@lru_cache(maxsize=16)
def _lowest_ranked(start: int, rows: int, size: int) -> tuple[np.ndarray | slice, np.ndarray]:
    ranks = _ranks(start, rows)
    if rows <= size:
        return slice(None), ranks
    kept = np.sort(np.argpartition(ranks, size - 1)[:size])
    return kept, ranks[kept]
