"""A dataset -> its rows with bins added, divided into folds, and as each style sees them."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from nnspec.dataset import Dataset, folds, hold_out
from nnspec.features.primitives import Ramps, Scaled
from nnspec.ir.columns import Column, EncodingClause
from nnspec.ir.network import Precision
from nnspec.ir.sources import Folds, Share
from nnspec.kernels.examples import Examples
from nnspec.kernels.expansion import Expansion
from nnspec.train.blending import Targets
from nnspec.train.run import HeldOut
from nnspec.train.splits import LARGE_ROWS, Split, held_out_of, places_in

_MOST_BINS, _ALL_BINS, _LEAST_BINS = 128, 768, 4  # for one column, for all, and to be worth having
_ROWS_PER_BIN = 8
_ENOUGH_HELD, _MOST_HELD = 3000, 20_000
_PARTS = 5
_ORDERED_FOLDS = 3  # earlier ones train on under half of the rows, which says little about the last fit
_FLOAT64_CELLS = 2_000_000


def bins_for(given: Split, total: int = _ALL_BINS, most: int = _MOST_BINS) -> dict[str, int]:
    """For each quantity with more than two values and no bins of its own."""
    cells = given.encoder.cells(given.table.take(slice(None, None, max(given.rows // 2000, 1))), "float32")
    values = (np.diff(np.sort(cells, axis=0), axis=0) > 0).sum(axis=0) + 1
    counts: dict[str, int] = {}
    order = given.dataset.order
    for primitive, count in zip(given.encoder.lowered.inputs, values.tolist(), strict=True):
        column = given.pipeline.inputs[primitive.columns[0]]
        # Bins level off after the last row, and in order every new row comes after it.
        is_time = given.dataset.is_ordered and (
            column.clause("calendar") or (order and column.name == order.name)
        )
        if isinstance(primitive, Scaled) and count > 2 and not column.clause("bins") and not is_time:
            counts.setdefault(str(column.name), count)
    # Columns with few values leave their room to the others.
    sizes, distinct = (
        range(min(most, given.rows // _ROWS_PER_BIN), _LEAST_BINS - 1, -1),
        np.array(list(counts.values())),
    )
    bins = next((size for size in sizes if np.minimum(distinct - 1, size).sum() <= total), 0)
    return dict.fromkeys(counts, bins) if bins and len(counts) * _LEAST_BINS <= total else {}


def with_bins(dataset: Dataset, bins: dict[str, int]) -> Dataset:
    def binned(column: Column) -> Column:
        count = bins.get(str(column.name))
        return column.with_clause(EncodingClause("bins", (count,))) if count else column

    return replace(dataset, schema=replace(dataset.schema, inputs=tuple(map(binned, dataset.schema.inputs))))


@dataclass(frozen=True, eq=False)
class Folding:
    """Which rows predict which. They are numbered through the training rows, then any of `validate`."""

    datasets: list[Dataset]
    sides: list[tuple[np.ndarray, np.ndarray]]
    refits: bool  # whether the model is then fitted to all the training rows

    @staticmethod
    def of(given: Split) -> Folding:
        dataset, rows, stated = given.dataset, given.rows, given.dataset.validation
        if dataset.validate is not None:
            return Folding([dataset], [(np.arange(rows), rows + np.arange(dataset.validate.rows))], False)
        if isinstance(stated, Folds):
            parts = folds(dataset, stated.count)
        elif rows < _PARTS * _ENOUGH_HELD:  # the last folds, which in order are the latest
            count = min(
                math.ceil(_PARTS * _ENOUGH_HELD / rows), _ORDERED_FOLDS if dataset.is_ordered else _PARTS
            )
            parts = folds(dataset, min(_PARTS, rows - 1))[-count:]
        else:
            parts = [hold_out(dataset, Share(min(max(_ENOUGH_HELD, rows / 20), _MOST_HELD) / rows))]
        sides = [
            (places_in(given.table, part.train), places_in(given.table, part.validate))
            for part in parts
            if part.train and part.validate
        ]
        return Folding(parts, sides, rows < LARGE_ROWS or dataset.is_ordered or len(parts) > 1)

    @property
    def held(self) -> np.ndarray:
        return np.concatenate([held for _, held in self.sides])

    @property
    def parts(self) -> np.ndarray:
        """Of the held-out rows: their folds, or stretches where there are few folds."""
        sizes = [len(held) for _, held in self.sides]
        if len(sizes) >= _PARTS:
            return np.repeat(np.arange(len(sizes)), sizes)
        return np.arange(sum(sizes)) % _PARTS


@dataclass(frozen=True, eq=False)
class View:
    """The rows with the added bins merged or left out. That is linear, so it folds into Theta1."""

    examples: Examples
    owners: np.ndarray  # each cell's column
    sources: np.ndarray  # for each of the pipeline's units, the view's unit that it is a part of
    factors: np.ndarray  # and how much of it; 0 where it is left out

    def widened(self, theta: np.ndarray) -> np.ndarray:
        """Theta1 for all the pipeline's units."""
        return np.column_stack([theta[:, 0], theta[:, 1:][:, self.sources] * self.factors])


class Rows:
    """One pipeline serves every fold. It is learned without the outputs, but for their scale."""

    def __init__(self, dataset: Dataset, bins: dict[str, int], folding: Folding) -> None:
        self.plain, self.bins, self.folding = dataset, bins, folding
        self.split = Split(with_bins(dataset, bins))
        self._views: dict[tuple[int, Precision], View] = {}
        self._sides: dict[View, list[tuple[Examples, Examples]]] = {}
        self.parts = folding.parts
        self.is_logged = any(column.clause("log") for column in dataset.schema.outputs)
        # A close fit needs float64, but on a large table that would double the memory.
        is_small = self.split.rows * len(self.split.encoder.lowered.inputs) < _FLOAT64_CELLS
        self.unbinned = self.view(0, "float64" if is_small else "float32")
        self.network = replace(self.split.network, inputs=int(self.unbinned.sources.max()) + 1)
        self.targets = Targets.of(self.network, self.unbinned.examples.take(folding.held))

    def view(self, bins: int, precision: Precision = "float32") -> View:
        key = min(bins, max(self.bins.values(), default=0)), precision
        if key not in self._views:
            self._views[key] = self._view(*key)
        return self._views[key]

    def sides(self, view: View) -> list[tuple[Examples, Examples]]:
        """Each fold's training and held-out rows."""
        if view not in self._sides:
            take = view.examples.take
            self._sides[view] = [(take(kept), take(held)) for kept, held in self.folding.sides]
        return self._sides[view]

    def held_out(self, z: np.ndarray) -> HeldOut:
        """From the held-out rows' last z."""
        parts = [part.validate for part in self.folding.datasets if part.validate]
        values = self.split.encoder.values(self.targets.outputs(z))
        ends = np.cumsum([part.rows for part in parts])
        return held_out_of(self.split.table, parts, np.split(values, ends[:-1]))

    def _view(self, bins: int, precision: Precision) -> View:
        examples, primitives = self._all(precision), self.split.encoder.lowered.inputs
        kept: list[int] = []
        widths: list[int] = []
        sources, factors, merged = [], [], {}
        for place, primitive in enumerate(primitives):
            width = primitive.width
            count = (
                min(bins, width) if isinstance(primitive, Ramps) and primitive.name in self.bins else width
            )
            knots = np.arange(count + 1) * width // max(count, 1)
            sizes = np.diff(knots)
            sources.append(
                np.repeat(sum(widths) + np.arange(count), sizes) if count else np.zeros(width, int)
            )
            factors.append(np.repeat(1 / sizes, sizes) if count else np.zeros(width))
            if 0 < count < width:
                merged[len(kept)] = knots
            if count:
                kept.append(place)
                widths.append(count)
        inputs = examples.inputs
        if merged or len(kept) < len(primitives):
            inputs = inputs.take(kept, axis=1)
        for place, knots in merged.items():
            inputs[:, place] = np.interp(inputs[:, place], knots, np.arange(len(knots)))
        kinds = tuple(examples.expansion.kinds[place] for place in kept) if examples.expansion else ()
        expansion = Expansion(kinds, tuple(widths)) if set(kinds) - {"value"} else None
        owners = np.array([primitives[place].columns[0] for place in kept])
        examples = replace(examples, inputs=inputs, expansion=expansion)
        return View(examples, owners, np.concatenate(sources), np.concatenate(factors))

    def _all(self, precision: Precision) -> Examples:
        first, second = self.split.examples(precision)
        if second is None:
            return first
        weights = [np.ones(len(each)) if each.weights is None else each.weights for each in (first, second)]
        return Examples(
            np.concatenate([first.inputs, second.inputs]),
            np.concatenate([first.targets, second.targets]),
            None if first.weights is None else np.concatenate(weights).astype(precision),
            expansion=first.expansion,
        )
