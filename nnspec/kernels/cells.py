"""An expansion -> where each cell's weights lie in the first layer.

The plain values come first, then the categories, then the ramps. A cell's ramps are stored as two runs that
lead away from its pivot, each row holding the sum of its run's weights up to it. What the ramps below the
pivot add to z when they are all 1 is moved into the biases.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from nnspec.kernels.expansion import Expansion
from nnspec.kernels.tables import ONE_HOT, RAMPS, VALUE, Cell

_PANEL_ROWS = 100  # a strip of a gradient that is scattered into stays in the first cache
_KINDS = {"value": VALUE, "one_hot": ONE_HOT, "ramps": RAMPS}


class Cells:
    def __init__(self, expansion: Expansion, pivots: Sequence[int] | None = None) -> None:
        kinds, widths = [_KINDS[kind] for kind in expansion.kinds], expansion.widths
        if any(width < 1 or (kind == VALUE and width > 1) for kind, width in zip(kinds, widths, strict=True)):
            raise ValueError("a value stands for one unit, and any other cell for at least one")
        pivots = (
            [0] * len(kinds)
            if pivots is None
            else [int(pivot) * (kind == RAMPS) for pivot, kind in zip(pivots, kinds, strict=True)]
        )
        if not all(0 <= pivot <= width for pivot, width in zip(pivots, widths, strict=True)):
            raise ValueError("a pivot must lie within its cell's ramps")
        self.columns = columns = sorted(range(len(kinds)), key=kinds.__getitem__)
        *firsts, self.units = accumulate((widths[column] for column in columns), initial=0)
        cells = [
            Cell(kinds[column], column, first, widths[column], pivots[column])
            for column, first in zip(columns, firsts, strict=True)
        ]
        self.table, self.values = (Cell * len(cells))(*cells), kinds.count(VALUE)
        if self.units > 2**24:
            raise ValueError("cells can stand for no more units than float32 can count")
        self.shapes = np.array([(cell.first, cell.pivot, cell.width) for cell in cells])
        self.first_ramps = len(cells) - kinds.count(RAMPS)
        self.entries = len(cells) + kinds.count(RAMPS)
        # Rows are counted from the biases' here.
        self.runs: list[tuple[int, int]] = []  # of running sums: the first row, and how many
        self.lowest: list[int] = []  # the rows that hold the sum of all the ramps below a pivot
        places = [0]
        for cell in sorted(cells, key=lambda cell: cell.column):
            first, middle = 1 + cell.first, 1 + cell.first + cell.pivot
            places += [*range(middle - 1, first - 1, -1), *range(middle, first + cell.width)]
            if cell.kind == RAMPS:
                self.runs += [
                    run for run in ((first, cell.pivot), (middle, cell.width - cell.pivot)) if run[1]
                ]
                self.lowest += [middle - 1] if cell.pivot else []
        self.places = np.array(places)  # of each row of Theta1 transposed
        is_sum = np.zeros(len(places), bool)
        for first, count in self.runs:
            is_sum[first + 1 : first + count] = True
        self.sums = np.flatnonzero(
            is_sum[self.places]
        )  # the rows of Theta1 transposed that are stored as sums
        self.panels: list[list[int]] = []  # first row, rows, first cell, cells
        bounds, entry = [], self.values
        for number, cell in enumerate(cells[self.values :], self.values):
            if not self.panels or self.panels[-1][1] + cell.width > _PANEL_ROWS:
                self.panels.append([cell.first, 0, number, 0])
                bounds.append(entry)
            self.panels[-1][1] += cell.width
            self.panels[-1][3] += 1
            entry += 2 if cell.kind == RAMPS else 1
        self.bounds = np.array([*bounds, entry], np.int32)
