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
from nnspec.tables.cells.values import numbers_of

_Seen = tuple[float, float, set[int]]  # the first and last day, and the hours of the week that occur


class _Calendar(Encoding):
    help = "A date or time as its trend and its cycles: the hour, the weekday and the time of year."

    def summarise(self, chunk: Chunk, columns: Sequence[Column]) -> list[_Seen]:
        summary = []
        for column in columns:
            days = numbers_of(chunk.table, column)
            days = days[np.isfinite(days)].astype(np.float64)
            hours = np.flatnonzero(np.bincount((np.floor(days * 24 + 1e-6) % 168).astype(np.intp)))
            summary.append((days.min(initial=np.inf), days.max(initial=-np.inf), set(hours.tolist())))
        return summary

    def merge(self, first: list[_Seen], second: list[_Seen]) -> list[_Seen]:
        return [(min(a[0], b[0]), max(a[1], b[1]), a[2] | b[2]) for a, b in zip(first, second, strict=True)]

    def finish(
        self, summary: list[_Seen], columns: Sequence[Column], settings: Settings, counts: CellCounts
    ) -> list[Column]:
        learned = []
        for column, (first, last, hours) in zip(columns, summary, strict=True):
            clause = column.clause("calendar")
            if clause and clause.learned is None:
                # A cycle that the rows do not go round would only mimic the trend, and mislead beyond them.
                shown = {
                    "hour": len({hour % 24 for hour in hours}) > 1,
                    "weekday": len({hour // 24 for hour in hours}) > 1 and last - first >= 13,
                    "year": last - first >= 364,
                }
                cycles = tuple(cycle for cycle in shown if shown[cycle])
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


def _wave(wave: str, frequency: float, days: Term) -> Term:
    return (days * frequency).apply(wave)


ENCODING = _Calendar()
