"""A sample of numeric columns -> each one's fill and, under `scale auto`, its centre, scale and clip."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from nnspec.ir.columns import Column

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
        fill=fill if column.fill is None else column.fill,
        range=column.range or seen,
        encodings=column.encodings,
        format=column.format,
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
        values = ordered.take(_ranks(ordered.shape[1]), axis=1)
    else:
        counts = np.count_nonzero(~np.isnan(ordered), axis=1).tolist()
        values = np.take_along_axis(ordered, np.array([_ranks(count) for count in counts]), axis=1)
    values = values.astype(np.float64, copy=False)
    below, above = values[:, 0], values[:, 1]
    middle = (below + above) / 2
    return _Shape(np.where(below == above, below, rounded(middle, np.abs(middle), 15)), values[:, 2:])


@lru_cache(maxsize=512)
def _ranks(count: int) -> np.ndarray:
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
