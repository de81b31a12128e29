"""What encodings keep of a chunk of rows, and the fills and scalings that are learned from it.

Merged over shards, each summary is that of all the rows together.
"""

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

TAIL = 0.025  # this share of rows at each end does not count towards the spread
WIDEST_SPREAD = 4  # in distances between the quartiles
FAR = 8  # in spreads from the centre
CLIP = 4.0
SHARING_COLUMNS = 32
_LEVELS = (np.arange(64) + 0.5) / 64
# Dividing by an exact power of ten, unlike multiplying by its reciprocal, gives the shortest decimal.
_POWERS = np.array([float(f"1e{exponent}") for exponent in range(-305, 306)])
_ABOVE_ONE = np.maximum(_POWERS, 1)
Scaling = tuple[float | None, float | None, float | None]  # centre, scale and clip
RAW: Scaling = (None, None, None)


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


class _Shape(NamedTuple):
    """Of each column: its median, and evenly spaced quantiles with the tails drawn in."""

    median: np.ndarray
    quantiles: np.ndarray

    @property
    def tails(self) -> tuple[np.ndarray, np.ndarray]:
        return self.quantiles[:, 0], self.quantiles[:, -1]

    @property
    def quartiles(self) -> tuple[np.ndarray, np.ndarray]:
        return self.quantiles[:, len(_LEVELS) // 4], self.quantiles[:, -1 - len(_LEVELS) // 4]


def with_scaling(column: Column, scaling: Scaling, fill: float, seen: tuple[float, float]) -> Column:
    """What the `column` line states is kept, and the rest is learned."""
    center, scale, clip = scaling
    is_stated = column.center is not None and column.scale is not None
    return Column(  # `replace` takes twice as long, which shows on a wide array
        column.name,
        "quantity",
        center=center if column.center is None else column.center,
        scale=column.scale or scale,
        clip=column.clip or (None if is_stated else clip),
        fill=fill if column.fill is None and not (column.part or column.formula) else column.fill,
        range=column.range or seen,
        encodings=column.encodings,
        format=column.format,
        part=column.part,
        rising=column.rising,
        formula=column.formula,
        trend=column.trend,
    )


def learn_scaling(
    lowest: np.ndarray, highest: np.ndarray, sample: np.ndarray, scaled: bool, may_clip: bool
) -> tuple[list[float], list[Scaling]]:
    """Each column's median and scaling. `sample` is columns x cells, with at least one number in each."""
    ordered = np.sort(sample)
    shape = _shape(ordered)
    median, spans = shape.median, highest - lowest
    medians = median.tolist()
    if not scaled:
        return medians, [RAW] * len(medians)
    shared = _shared_scaling(lowest, highest, shape) if len(medians) >= SHARING_COLUMNS else None
    if shared and shared[0].all():
        return medians, [shared[1]] * len(medians)
    # The floor keeps the farthest value finite in the network.
    spreads = np.maximum(_spreads(ordered, shape, spans), spans * (1e-140 if may_clip else 1e-25) + 1e-300)
    if not spans.all():
        spreads = np.where(spans > 0, spreads, np.maximum(np.abs(median), 1))
    centers, scales = rounded(np.array([median, spreads]), spreads)
    is_far = np.maximum(highest - median, median - lowest) > FAR * spreads
    clips = [CLIP if far and may_clip else None for far in is_far.tolist()]
    scalings: list[Scaling] = list(zip(centers.tolist(), scales.tolist(), clips, strict=True))
    for index in (spans <= 2).nonzero()[0].tolist():
        low, high = float(lowest[index]), float(highest[index])
        if low in (-1, 0, 1) and high in (0, 1) and {low, high} >= set(shape.quantiles[index].tolist()):
            scalings[index] = RAW
        elif low == high:
            scalings[index] = low, float(scales[index]), None
    if shared:
        scalings = [
            shared[1] if shares else own for shares, own in zip(shared[0].tolist(), scalings, strict=True)
        ]
    return medians, scalings


def rounded(values: np.ndarray, sizes: np.ndarray | float, digits: int = 3) -> np.ndarray:
    """To the place of each size's last digit, so that the values are written briefly."""
    place = np.maximum(_POWERS.searchsorted(sizes, "right") - digits, 0)
    up, down = _ABOVE_ONE[::-1][place], _ABOVE_ONE[place]
    return np.rint(values * up / down) * down / up + 0.0


def _shape(ordered: np.ndarray) -> _Shape:
    if not np.isnan(ordered[:, -1]).any():  # NaN sorts last
        values = ordered.take(_quantile_ranks(ordered.shape[1]), axis=1)
    else:
        counts = np.count_nonzero(~np.isnan(ordered), axis=1).tolist()
        values = np.take_along_axis(ordered, np.array([_quantile_ranks(count) for count in counts]), axis=1)
    values = values.astype(np.float64, copy=False)
    below, above = values[:, 0], values[:, 1]
    middle = (below + above) / 2
    return _Shape(np.where(below == above, below, rounded(middle, np.abs(middle), 15)), values[:, 2:])


@lru_cache(maxsize=512)
def _quantile_ranks(count: int) -> np.ndarray:
    """Of the two middle values, then of the quantiles."""
    tail = max(int(count * TAIL), 1 if count >= 8 else 0)
    quantiles = np.clip((_LEVELS * count).astype(np.intp), tail, count - 1 - tail)
    return np.concatenate([[(count - 1) // 2, count // 2], quantiles])


def _spreads(ordered: np.ndarray, shape: _Shape, spans: np.ndarray) -> np.ndarray:
    """The root mean square distance from the median, with the tails drawn in."""
    (low_tail, high_tail), (low_quartile, high_quartile) = shape.tails, shape.quartiles
    # In units of the inner range, so that squares neither overflow nor vanish.
    inner = np.maximum(high_tail - low_tail, 1e-300)
    distances = (shape.quantiles - shape.median[:, None]) / inner[:, None]
    spreads = inner * np.sqrt(np.vecdot(distances, distances) / len(_LEVELS))
    spreads = np.minimum(spreads, WIDEST_SPREAD * (high_quartile - low_quartile))
    if spreads.all():
        return spreads
    # A column that is mostly one value is scaled by the middle distance of its other values.
    flat = np.flatnonzero(spreads == 0)
    distances = np.abs(ordered[flat] - shape.median[flat, None])
    distances[distances == 0] = np.nan
    typical = _shape(np.sort(distances)).median
    spreads[flat] = np.where(typical > 0, typical, spans[flat])
    return spreads


def _shared_scaling(
    lowest: np.ndarray, highest: np.ndarray, shape: _Shape
) -> tuple[np.ndarray, Scaling] | None:
    """Which columns share one bounded range, as pixels do, and the one scaling that they take."""
    (low_tail, high_tail), (low_quartile, high_quartile) = shape.tails, shape.quartiles
    varied = highest > lowest
    if np.count_nonzero(varied) < SHARING_COLUMNS:
        return None
    floor, ceiling = float(np.median(lowest[varied])), float(np.median(highest[varied]))
    span = ceiling - floor
    inside = (lowest >= floor - span / 4) & (highest <= ceiling + span / 4)
    # Bounded values pile up at one end and often reach the other, unlike a bell curve or a long tail.
    reaches_both = (low_tail <= floor + span / 5) & (high_tail >= ceiling - span / 5)
    piles_up = (low_quartile <= floor + span / 7) | (high_quartile >= ceiling - span / 7)
    if np.count_nonzero(inside & reaches_both & piles_up) < np.count_nonzero(varied) / 4:
        return None
    # A narrow column belongs only if it is mostly background. Otherwise it measures something else.
    is_flag = (lowest == 0) & (highest == 1) & (low_tail < high_tail)
    sharing = inside & ((highest - lowest >= span / 2) | ((low_quartile == high_quartile) & ~is_flag))
    center, scale = rounded(np.array([np.median(shape.median[sharing]), span]), span).tolist()
    is_near_unit = 2 / 3 <= span <= 3 / 2 and center == 0
    return sharing, (center or None, 1.0 if is_near_unit else scale, None)
