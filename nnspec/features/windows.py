"""A log's signals -> the features of the window that ends at each row, in time that grows with the rows alone.

`interop/c/window.py` has the same features for a device.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations, pairwise
from typing import Literal, NamedTuple

import numpy as np

from nnspec.ir.columns import WINDOW_PARTS, Column

Kind = Literal["mean", "change", "spread", "lowest", "highest", "band", "together"]

_MOST_SAMPLES = 32  # a longer window gives the means of so many stretches
_MOST_PAIRED = 8  # signals
_QUIET = 1e-3  # of a signal's range; a smaller spread goes together with nothing


class Feature(NamedTuple):
    """A mean is of `rows` rows, the last of which is `back` rows ago. A band compares such means."""

    part: str
    kind: Kind
    signal: int
    rows: int
    back: int = 0  # for "together", the other signal


def window_features(signals: Sequence[str], size: int) -> dict[str, Feature]:
    """All that a network may take, by name. Models hold these names, so their meanings must never change."""
    found: dict[str, Feature] = {}
    for signal, name in enumerate(signals):
        found |= {f"{name} {word}": feature for word, feature in _of_signal(signal, size)}
    for (signal, name), (other, partner) in combinations(enumerate(signals[:_MOST_PAIRED]), 2):
        found[f"{name} with {partner}"] = Feature("statistics", "together", signal, size, other)
    return dict(sorted(found.items(), key=lambda item: WINDOW_PARTS.index(item[1].part)))


def _of_signal(signal: int, size: int) -> Iterator[tuple[str, Feature]]:
    kinds: tuple[Kind, ...] = ("mean", "spread", "lowest", "highest")
    for kind in kinds:
        yield kind, Feature("statistics", kind, signal, size)
    yield "change", Feature("statistics", "change", signal, size // 2)
    yield "now", Feature("statistics", "mean", signal, 1)
    for octave in range(size.bit_length() - 1):
        yield f"band {2 ** (octave + 1)}", Feature("bands", "band", signal, 2**octave)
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
        products = rolling(np.add, signals[signal] * signals[other], size)[ends] / size
        return products - means(signal, size)[ends] * means(other, size)[ends]

    def spread(signal: int) -> np.ndarray:
        return np.sqrt(np.maximum(covariance(signal, signal), 0))

    found = np.empty((len(features), len(ends)))
    for line, (_, kind, signal, rows, back) in zip(found, features, strict=True):
        if kind == "mean":
            line[:] = means(signal, rows)[ends - back] + centers[signal]
        elif kind == "change":
            line[:] = means(signal, rows)[ends] - means(signal, rows)[ends - rows]
        elif kind == "spread":
            line[:] = spread(signal)
        elif kind == "band":  # a Haar filter, which passes waves of about twice its rows
            waves = np.abs(means(signal, rows) - np.roll(means(signal, rows), rows))
            line[:] = rolling(np.add, waves, size - 2 * rows + 1)[ends] / (size - 2 * rows + 1)
        elif kind == "together":
            first, second = (spread(each) + quiet_spread(columns[each]) for each in (signal, back))
            line[:] = covariance(signal, back) / (first * second)
        else:
            extreme = np.minimum if kind == "lowest" else np.maximum
            line[:] = rolling(extreme, signals[signal], size)[ends] + centers[signal]
    return found
