"""`column age bins 16`: a piecewise-linear encoding over quantiles."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nnspec.features.counts import CellCounts
from nnspec.features.encoding import Chunk, Encoding, Settings
from nnspec.features.primitives import Ramps
from nnspec.features.summaries import Survey
from nnspec.ir.columns import Column
from nnspec.support.diagnostics import error

_SAMPLE = 8192


class _Bins(Encoding):
    help = "Adds an input unit for each of this many quantile bins, which rises from 0 to 1 across its bin."

    def summarise(self, chunk: Chunk, columns: Sequence[Column]) -> Survey:
        return Survey.of(chunk, columns, _SAMPLE)

    def merge(self, first: Survey, second: Survey) -> Survey:
        return first.merge(second)

    def finish(
        self, summary: Survey, columns: Sequence[Column], settings: Settings, counts: CellCounts
    ) -> list[Column]:
        learned = []
        for column, sample, low, high in zip(
            columns, summary.sample, summary.lowest, summary.highest, strict=True
        ):
            clause = column.clause("bins")
            if clause and clause.learned is None:
                edges = _edges(np.sort(sample[~np.isnan(sample)]), low, high, int(clause.settings[0]))
                column = column.with_clause(replace(clause, learned=edges))
            learned.append(column)
        return learned

    def lower(self, column: Column, index: int) -> list[Ramps]:
        clause = column.clause("bins")
        if clause is None or clause.learned is None:
            raise error(
                "there are no training rows to learn the edges of `bins` from", fix="add `data`, or list them"
            )
        edges = tuple(map(float, clause.learned))
        return [Ramps(str(column.name), (index,), edges)] if len(edges) > 1 else []


def _edges(ordered: np.ndarray, low: float, high: float, count: int) -> tuple[float, ...]:
    """Values of the column itself, which are written briefly. Where they are tied there are fewer bins."""
    if not len(ordered):
        return (0.0,)
    inner = ordered[np.arange(1, count) * len(ordered) // count]
    return tuple(np.unique([low, *inner, high]).tolist())


ENCODING = _Bins()
