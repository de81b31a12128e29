"""The integer functions of a fixed-point header, each as C and as NumPy that gives the very same bits.

NumPy's side works in int64, and the bounds that keep C's within int32 are stated beside each function.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

LARGEST = 2**30 - 1  # two such numbers can be added or subtracted
WHOLE = 2**15  # a fraction of 1
_MOST_POINTS = 20_000

Function = Callable[[np.ndarray], np.ndarray]

CLAMP = """\
static inline int32_t ${p}_clamp(int32_t x, int32_t low, int32_t high)
{
    return x < low ? low : x > high ? high : x;
}
"""

FRACTION = """\
/* part / whole, in 32768ths. */
static inline int32_t ${p}_fraction(uint32_t part, uint32_t whole)
{
    for (; whole >> 17; whole >>= 2) part >>= 2;
    return (int32_t)((part << 15) / whole);
}
"""


def bins(x: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each x's bin, and its fraction of the way across it. Edges are at most LARGEST."""
    first = np.clip(np.searchsorted(edges, x, "right") - 1, 0, len(edges) - 2)
    part, whole = x - edges[first], edges[first + 1] - edges[first]
    while (whole >= 2**17).any():
        shift = np.where(whole >= 2**17, 2, 0)
        part, whole = part >> shift, whole >> shift
    across = (part << 15) // np.maximum(whole, 1)
    below = x <= edges[0]
    return np.where(below, 0, first), np.where(below, 0, np.where(x >= edges[-1], WHOLE, across))


CURVE = """\
/* Straight lines between points, and level beyond them. `points` holds every x, and then every y. */
static inline int32_t ${p}_curve(int32_t x, const int32_t *points, size_t count)
{
    int32_t across;
    const int32_t *y = points + count + ${p}_bin(x, points, count - 1, &across);
    const int32_t start = ${P}_READ(y[0]), rise = ${P}_READ(y[1]) - start;
    return start + ((rise >> 15) * across + (((rise & 0x7FFF) * across + 0x4000) >> 15));
}
"""


class PiecewiseLinear(NamedTuple):
    """Straight lines between points, whose coordinates are at most LARGEST."""

    xs: np.ndarray
    ys: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        first, across = bins(x, self.xs)
        return self.ys[first] + (((self.ys[first + 1] - self.ys[first]) * across + WHOLE // 2) >> 15)


def fit_curve(
    function: Function,
    low: int,
    high: int,
    tolerance: Callable[[np.ndarray, np.ndarray], np.ndarray | float],
    hints: Iterable[int] = (),
) -> PiecewiseLinear:
    """Few points that follow the function within the tolerance at each x and y. It may bend and jump."""
    high = max(high, low + 1)

    def measured(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        y = np.clip(np.nan_to_num(function(x)), -LARGEST, LARGEST)
        return y, np.broadcast_to(np.maximum(tolerance(x, y), 0.5), y.shape)

    kept = np.clip(np.array(list(hints), np.int64), low, high)
    xs = np.union1d(np.linspace(low, high, 129).round().astype(np.int64), kept)
    while len(xs) < _MOST_POINTS:
        middles = (xs[:-1] + xs[1:]) // 2
        y, slack = measured(middles)
        is_off = np.abs(y - np.interp(middles, xs, measured(xs)[0])) > slack / 8
        if not is_off.any():
            break
        xs = np.union1d(xs, middles[is_off])
    ys, slacks = measured(xs)
    chosen = _fewest(xs.tolist(), ys.tolist(), slacks.tolist(), set(kept.tolist()))
    return PiecewiseLinear(xs[chosen], np.rint(ys[chosen]).astype(np.int64))


def _fewest(xs: list[int], ys: list[float], slacks: list[float], kept: set[int]) -> list[int]:
    """Each line goes on for as long as some slope passes near enough to every point that it has left out."""
    chosen = [0]
    least = -np.inf
    most = np.inf
    for n in range(1, len(xs)):
        slope = (ys[n] - ys[chosen[-1]]) / (xs[n] - xs[chosen[-1]])
        if chosen[-1] < n - 1 and (not least <= slope <= most or xs[n - 1] in kept):
            chosen.append(n - 1)
            least = -np.inf
            most = np.inf
        run, rise = xs[n] - xs[chosen[-1]], ys[n] - ys[chosen[-1]]
        least = max(least, (rise - slacks[n]) / run)
        most = min(most, (rise + slacks[n]) / run)
    return [*chosen, len(xs) - 1]


LOOK_UP = """\
/* Straight lines between entries that lie 2^shift apart, for x from 0 to 65535. */
static inline int16_t ${p}_look_up(uint16_t x, const int16_t *table, int shift)
{
    const int16_t *entry = table + (x >> shift), start = (int16_t)${P}_READ(entry[0]);
    const int32_t rise = (int32_t)${P}_READ(entry[1]) - start;
    return (int16_t)(start + ((rise * (int32_t)(x & ((1u << shift) - 1)) + (1 << (shift - 1))) >> shift));
}
"""


class LookupTable(NamedTuple):
    """Straight lines between evenly spaced entries, which are at most 2^14."""

    entries: np.ndarray
    shift: int

    def __call__(self, x: np.ndarray) -> np.ndarray:
        start = self.entries[x >> self.shift]
        across = x & ((1 << self.shift) - 1)
        rise = self.entries[(x >> self.shift) + 1] - start
        return start + ((rise * across + (1 << (self.shift - 1))) >> self.shift)


def fit_table(function: Function, tolerance: float) -> LookupTable | None:
    """The shortest that is within the tolerance, or None if 1,025 entries are too few."""
    x = np.arange(0, 2**16 + 1, 16)
    wanted = function(x)
    for shift in range(15, 5, -1):
        stride = 1 << (shift - 4)
        entries = wanted[::stride]
        # Lines between exact entries all err to one side of a bend, so each entry gives way by half of that.
        gaps = wanted[stride // 2 :: stride] - (entries[:-1] + entries[1:]) / 2
        entries = np.clip(entries + np.pad((gaps[:-1] + gaps[1:]) / 4, 1), wanted.min(), wanted.max())
        if np.abs(np.interp(x, x[::stride], entries) - wanted).max() <= max(tolerance, 0.5):
            return LookupTable(np.rint(entries).astype(np.int64), shift)
    return None
