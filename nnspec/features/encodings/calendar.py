"""`column sold calendar`. The column's own unit is the trend, in days since 1970; this adds its cycles."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from nnspec.features.counts import CellCounts
from nnspec.features.encoding import Chunk, Encoding, Settings
from nnspec.features.primitives import Scaled
from nnspec.ir.columns import CYCLES, Column
from nnspec.maths.formula import Term, formula_of
from nnspec.support.diagnostics import error
from nnspec.tables.cells.moments import zone_days
from nnspec.tables.cells.values import distinct_values, numbers_of

_Seen = tuple[np.ndarray, set[int]]  # the days that occur, in order, and the hours of the day

# Rows show a cycle where a share of their steps are shorter than so many days. Monthly ones show no week.
_LONGEST_STEP, _SHORT_STEPS = {"weekday": 5, "year": 300}, 0.05
_SHORTEST_SPAN = {"weekday": 13, "year": 364}


class _Calendar(Encoding):
    help = "A date or time as its trend and its cycles: the hour, the weekday and the time of year."

    def summarise(self, chunk: Chunk, columns: Sequence[Column]) -> list[_Seen]:
        summary = []
        for column in columns:
            days = numbers_of(chunk.table, column)
            hours = np.floor((days[np.isfinite(days)] + np.float64(zone_days(column.format))) * 24 + 1e-6)
            hours = distinct_values(hours)
            summary.append((distinct_values(hours // 24), set((hours % 24).astype(int).tolist())))
        return summary

    def merge(self, first: list[_Seen], second: list[_Seen]) -> list[_Seen]:
        return [(np.union1d(a[0], b[0]), a[1] | b[1]) for a, b in zip(first, second, strict=True)]

    def finish(
        self, summary: list[_Seen], columns: Sequence[Column], settings: Settings, counts: CellCounts
    ) -> list[Column]:
        learned = []
        for column, (days, hours) in zip(columns, summary, strict=True):
            clause = column.clause("calendar")
            if clause and clause.learned is None:
                cycles = tuple(cycle for cycle in CYCLES if _is_shown(cycle, days, hours))
                column = column.with_clause(replace(clause, learned=cycles))
            learned.append(column)
        return learned

    def lower(self, column: Column, index: int) -> list[Scaled]:
        clause = column.clause("calendar")
        if clause is None or clause.learned is None:
            cause = "there are no training rows to learn the cycles of `calendar` from"
            raise error(cause, fix="add `data`, or list them")
        units = []
        for cycle in clause.learned:
            days, pairs = CYCLES[str(cycle)]
            for harmonic in range(1, pairs + 1):
                for wave in ("sin", "cos"):
                    formula = formula_of(partial(_wave, wave, 2 * math.pi * harmonic / days), "x0")
                    units.append(Scaled(f"{column.name} {cycle} {wave}{harmonic}", (index,), formula))
        return units


def _is_shown(cycle: str, days: np.ndarray, hours: set[int]) -> bool:
    """A cycle that the rows do not go round would mimic the trend, and one that they step over is noise."""
    if cycle == "hour":  # a daily reading may stray into the next hour
        return any(1 < abs(a - b) < 23 for a in hours for b in hours)
    if len(days) < 2 or days[-1] - days[0] < _SHORTEST_SPAN[cycle]:
        return False
    return bool(np.mean(np.diff(days) < _LONGEST_STEP[cycle]) >= _SHORT_STEPS)


def _wave(wave: str, frequency: float, days: Term) -> Term:
    return (days * frequency).apply(wave)


ENCODING = _Calendar()
