"""A log's signals -> the features of the window that ends at each row, at a cost that ignores its length.

`interop/c/window.py` has the same features for a device.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import combinations, pairwise
from typing import Literal, NamedTuple

import numpy as np

from nnspec.ir.columns import WINDOW_PARTS, Column

Kind = Literal["mean", "change", "spread", "lowest", "highest", "band", "share", "jolt", "together", "lead"]
RATIOS = ("share", "jolt", "together", "lead")  # which have no unit

_MOST_SAMPLES = 32  # a longer window gives the means of so many stretches
_MOST_PAIRED = 8  # signals
_QUIET = 1e-3  # of a signal's range; added to the spread in a ratio, so that a still signal gives 0


class Feature(NamedTuple):
    """A mean is of `rows` rows, the last of which is `back` rows ago. Others compare rows so far apart."""

    part: str
    kind: Kind
    signal: int
    rows: int
    back: int = 0  # for "together" and "lead", the other signal


def window_features(signals: Sequence[str], size: int) -> dict[str, Feature]:
    """All that a network may take, by name. Models hold these names, so their meanings must never change."""
    found: dict[str, Feature] = {}
    for signal, name in enumerate(signals):
        found |= {f"{name} {word}": feature for word, feature in _of_signal(signal, size)}
    for (signal, name), (other, partner) in combinations(enumerate(signals[:_MOST_PAIRED]), 2):
        found[f"{name} with {partner}"] = Feature("statistics", "together", signal, 0, other)
        found[f"{name} after {partner}"] = Feature("bands", "lead", signal, max(size // 10, 1), other)
    return dict(sorted(found.items(), key=lambda item: WINDOW_PARTS.index(item[1].part)))


def _of_signal(signal: int, size: int) -> Iterator[tuple[str, Feature]]:
    kinds: tuple[Kind, ...] = ("mean", "spread", "lowest", "highest")
    for kind in kinds:
        yield kind, Feature("statistics", kind, signal, size)
    yield "change", Feature("statistics", "change", signal, size // 2)
    yield "now", Feature("statistics", "mean", signal, 1)
    yield "jolt", Feature("statistics", "jolt", signal, max(size // 20, 1))
    for octave in range(size.bit_length() - 1):
        yield f"band {2 ** (octave + 1)}", Feature("bands", "band", signal, 2**octave)
        yield f"share {2 ** (octave + 1)}", Feature("bands", "share", signal, 2**octave)
    count = min(size, _MOST_SAMPLES)
    for back, end in pairwise(size * place // count for place in range(count + 1)):
        yield f"{back} ago", Feature("samples", "mean", signal, end - back, back)


def quiet_spread(column: Column) -> float:
    low, high = column.range or (0, 0)
    return _QUIET * (high - low or 1)


def rolling(function: np.ufunc, values: np.ndarray, size: int) -> np.ndarray:
    """Over the `size` values that end at each place. Before the first whole window it means nothing.

    It joins the end of one block to the start of the next (van Herk), so no value outside a window rounds it.
    """
    if size == 1:
        return values
    blocks = np.pad(values, (size, -len(values) % size)).reshape(-1, size)
    found, ends = function.accumulate(blocks[1:], axis=1), function.accumulate(blocks[:-1, :0:-1], axis=1)
    function(found[:, :-1], ends[:, ::-1], out=found[:, :-1])
    return found.ravel()[: len(values)]


@np.errstate(all="ignore")
def feature_values(
    features: Sequence[Feature], columns: Sequence[Column], signals: np.ndarray, size: int, ends: np.ndarray
) -> np.ndarray:
    """Features x ends. `signals` has a line for each column, with no missing value."""
    centers = [float(column.fill or 0) for column in columns]
    signals = signals - np.array(centers)[:, None]

    @cache
    def means(signal: int, rows: int) -> np.ndarray:
        return rolling(np.add, signals[signal], rows) / rows

    @cache
    def covariance(signal: int, other: int) -> np.ndarray:
        products = mean_of(signals[signal] * signals[other], size)
        return products - means(signal, size)[ends] * means(other, size)[ends]

    def spread(signal: int) -> np.ndarray:
        return np.sqrt(np.maximum(covariance(signal, signal), 0))

    def divisor(signal: int) -> np.ndarray:
        return spread(signal) + quiet_spread(columns[signal])

    def mean_of(values: np.ndarray, rows: int) -> np.ndarray:
        return rolling(np.add, values, rows)[ends] / rows

    @cache
    def band(signal: int, rows: int) -> np.ndarray:
        """A Haar filter, which passes waves of about twice its rows."""
        return mean_of(np.abs(means(signal, rows) - np.roll(means(signal, rows), rows)), size - 2 * rows + 1)

    def jolt(signal: int, rows: int) -> np.ndarray:
        """Above 0 where it rises faster than it falls."""
        steps = signals[signal] - np.roll(signals[signal], rows)
        squares = mean_of(steps * steps, size - rows) + quiet_spread(columns[signal]) ** 2
        return mean_of(steps * np.abs(steps), size - rows) / squares

    def lagged(signal: int, other: int, rows: int) -> np.ndarray:
        """The covariance with the other's values so many rows before."""
        own, theirs = means(signal, size)[ends], means(other, size)[ends]
        products = mean_of(signals[signal] * np.roll(signals[other], rows), size - rows)
        late, early = means(signal, size - rows)[ends], means(other, size - rows)[ends - rows]
        return products - own * early - theirs * late + own * theirs

    kinds: dict[Kind, Callable[[int, int, int], np.ndarray]] = {
        "mean": lambda signal, rows, back: means(signal, rows)[ends - back] + centers[signal],
        "change": lambda signal, rows, _: means(signal, rows)[ends] - means(signal, rows)[ends - rows],
        "spread": lambda signal, *_: spread(signal),
        "lowest": lambda signal, *_: rolling(np.minimum, signals[signal], size)[ends] + centers[signal],
        "highest": lambda signal, *_: rolling(np.maximum, signals[signal], size)[ends] + centers[signal],
        "band": lambda signal, rows, _: band(signal, rows),
        "share": lambda signal, rows, _: band(signal, rows) / divisor(signal),
        "jolt": lambda signal, rows, _: jolt(signal, rows),
        "together": lambda a, _, b: covariance(a, b) / (divisor(a) * divisor(b)),
        "lead": lambda a, rows, b: (lagged(a, b, rows) - lagged(b, a, rows)) / (2 * divisor(a) * divisor(b)),
    }
    return np.array([kinds[kind](signal, rows, back) for _, kind, signal, rows, back in features])
