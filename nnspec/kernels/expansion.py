"""Rows that hold one cell for a whole column of categories or bins -> the input units that it stands for."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

# "value": the unit itself. "one_hot": the index of the one unit that is 1, or -1 where none is.
# "ramps": a position p from 0 to the width, where unit k is clip(p - k, 0, 1).
CellKind = Literal["value", "one_hot", "ramps"]


@dataclass(frozen=True)
class Expansion:
    """Each cell's kind and number of units. The units follow one another in the cells' order."""

    kinds: tuple[CellKind, ...]
    widths: tuple[int, ...]

    def units(self, cells: np.ndarray) -> np.ndarray:
        units = np.empty((len(cells), sum(self.widths)), cells.dtype)
        start = 0
        for index, (kind, width) in enumerate(zip(self.kinds, self.widths, strict=True)):
            cell, steps = cells[:, index, None], np.arange(width, dtype=cells.dtype)
            if kind == "one_hot":
                cell = cell == steps
            elif kind == "ramps":
                cell = np.clip(cell - steps, 0, 1)
            units[:, start : start + width] = cell
            start += width
        return units
