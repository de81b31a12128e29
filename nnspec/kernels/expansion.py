"""Rows of features -> the input units that they stand for."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

# "value": the unit itself. "one_hot": the index of the one unit that is 1, or -1 where none is.
# "ramps": a position p from 0 to the width, where unit k is clip(p - k, 0, 1).
CellKind = Literal["value", "one_hot", "ramps"]


@dataclass(frozen=True)
class Expansion:
    """Each feature's kind and number of units. The units follow one another in the features' order.

    A feature is one encoded number, which may stand for all the units of a one-hot or a binned column.
    A ramp is the unit of one bin: it rises from 0 to 1 across that bin.
    """

    kinds: tuple[CellKind, ...]
    widths: tuple[int, ...]

    def units(self, features: np.ndarray) -> np.ndarray:
        units = np.empty((len(features), sum(self.widths)), features.dtype)
        start = 0
        for index, (kind, width) in enumerate(zip(self.kinds, self.widths, strict=True)):
            feature = features[:, index, None]
            steps = np.arange(width, dtype=features.dtype)
            if kind == "one_hot":
                feature = feature == steps
            elif kind == "ramps":
                feature = np.clip(feature - steps, 0, 1)
            units[:, start : start + width] = feature
            start += width
        return units
