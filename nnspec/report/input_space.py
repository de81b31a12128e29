"""A network with one or two numeric inputs -> a plot of what it gives everywhere, under the data."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np

from nnspec.features.primitives import Argmax, Quantity, Threshold
from nnspec.inference.values import sample
from nnspec.ir.columns import Column
from nnspec.report.canvas import MOST_POINTS, Plot, described, matplotlib, new_axes, saved
from nnspec.report.diagram import INK, NEGATIVE, POSITIVE
from nnspec.report.documents import shortened
from nnspec.results.result import Result
from nnspec.tables.cells.values import numbers_of
from nnspec.tables.table import Numbers, Table, Words

_GRID = 200  # points along each input
_MOST_OUTPUTS = 2
_COLOURS = [
    NEGATIVE,
    POSITIVE,
    "#2e9e5b",
    "#8e5bb5",
    "#c9a100",
    "#17a2b8",
    "#d6569b",
    "#7a5546",
    "#6b7280",
    "#8a9a1b",
]
_MARKERS = "osD^vP<X>"


def input_space(result: Result) -> Iterator[Plot]:
    inputs = result.model.pipeline.inputs
    if len(inputs) > 2 or any(column.categories for column in inputs):
        return
    if result.dataset.train and result.dataset.train.rows == 1:  # one row spans no space
        return
    space = _Space(result)
    if not np.isfinite(space.outputs).all():
        return
    for step in space.encoder.lowered.outputs[:_MOST_OUTPUTS]:
        if len(inputs) == 2:
            yield space.surface(step) if isinstance(step, Quantity) else space.boundary(step)
        elif not isinstance(step, Argmax):
            yield space.curve(step)


class _Space:
    """`outputs` are the network's on a grid. `known` are the targets of the dots, which lie at `points`."""

    def __init__(self, result: Result) -> None:
        self.predictor, self.encoder = result.predictor, result.predictor.encoder
        columns, units = result.model.pipeline.inputs, result.model.members[0].network.sizes[-1]
        self.names = [str(column.name) for column in columns]
        self.points, self.known, self.dots = np.empty((0, len(columns))), np.empty((0, units)), ""
        if table := result.dataset.train or result.dataset.test:
            rows = self.encoder.labelled(sample(table, MOST_POINTS))
            self.points = np.column_stack([numbers_of(rows, column) for column in columns]).astype(np.float64)
            self.known = self.encoder.examples(rows, "float64").dense_targets(units)
            self.dots = f" Dots are {described('training' if result.dataset.train else 'test', table)}."
        elif result.truth_table:
            self.points = result.truth_table.inputs.astype(np.float64)
            self.known, self.dots = self._outputs_at(self.points), " Dots are the rows of the truth table."
        self.mesh = np.meshgrid(*map(_line, columns, self.points.T))
        self.outputs = self._outputs_at(np.column_stack([each.ravel() for each in self.mesh]))

    def _outputs_at(self, points: np.ndarray) -> np.ndarray:
        columns: dict[str, Numbers | Words] = dict(zip(self.names, map(Numbers, points.T), strict=True))
        return self.predictor.outputs(Table(columns, len(points), "grid", matrix=points))

    def _quantities(self, unit: int) -> tuple[np.ndarray, np.ndarray]:
        """On the grid, and at the dots."""
        grid, known = (self.encoder.values(each)[:, unit] for each in (self.outputs, self.known))
        return grid.reshape(self.mesh[0].shape), known

    def curve(self, step: Quantity | Threshold) -> Plot:
        axes, (fitted, known) = new_axes(self.names[0], step.name), self._quantities(step.unit)
        axes.scatter(self.points[:, 0], known, 24, POSITIVE, alpha=0.6, linewidths=0)
        axes.plot(self.mesh[0], fitted, color=NEGATIVE, linewidth=2)
        return Plot("Fitted curve", "The line is the network's output." + self.dots, saved(axes.figure))

    def surface(self, step: Quantity) -> Plot:
        axes, (fitted, known) = new_axes(*self.names), self._quantities(step.unit)
        filled = axes.contourf(*self.mesh, fitted, 14)
        axes.figure.colorbar(filled, label=shortened(step.name))
        axes.scatter(
            *self.points.T, 20, known, norm=filled.norm, edgecolors="white", linewidths=0.5, rasterized=True
        )
        return Plot("Fitted surface", "Colour is the network's output." + self.dots, saved(axes.figure))

    def boundary(self, step: Threshold | Argmax) -> Plot:
        axes, count = new_axes(*self.names), len(step.labels)
        chances, known = (
            self.encoder.class_scores(each)[step.name][1] for each in (self.outputs, self.known)
        )
        colours = matplotlib("colors").to_rgba_array(_COLOURS)[np.arange(count) % len(_COLOURS)]
        self._regions(axes, chances.reshape(_GRID, _GRID, count), colours)
        size, classes = 110 if len(known) < 20 else 20, known.argmax(axis=1)
        style = {"edgecolors": "white", "linewidths": 0.4, "rasterized": len(known) > 1000}
        dots = [
            axes.scatter(*self.points[classes == index].T, size, color=colour, marker=marker, **style)
            for index, (colour, marker) in enumerate(zip(colours, cycle(_MARKERS), strict=False))
        ]
        if count <= len(_COLOURS):
            texts = [f" {shortened(label, 14)}" for label in step.labels]  # one that starts with _ is dropped
            layout = {
                "loc": "outside upper center",
                "ncols": min(count, 4),
                "handletextpad": 0,
                "columnspacing": 0.6,
            }
            axes.figure.legend(dots, texts, title=shortened(step.name), **layout)
        caption = "Colour is the predicted class, and is paler where the network is less sure."
        return Plot("Decision boundary", caption + self.dots, saved(axes.figure))

    def _regions(self, axes: Any, chances: np.ndarray, colours: np.ndarray) -> None:
        ranked, winners, (x, y) = np.sort(chances), chances.argmax(axis=2), self.mesh
        image = colours[winners]
        image[..., 3] = 0.04 + 0.24 * (ranked[..., -1] - ranked[..., -2])
        extent = (x.min(), x.max(), y.min(), y.max())
        axes.imshow(image, extent=extent, origin="lower", aspect="auto", interpolation="none")
        for index in np.unique(winners)[1:]:
            rival = np.where(winners == index, ranked[..., -2], ranked[..., -1])
            axes.contour(x, y, chances[..., index] - rival, [0], colors=INK, linewidths=1.3)


def _line(column: Column, values: np.ndarray) -> np.ndarray:
    values = values[np.isfinite(values)]
    low, high = (values.min(), values.max()) if len(values) else column.range or (0, 1)
    margin = (high - low or abs(low) or 1) * (0.25 if len(values) < 10 else 0.05)
    return np.linspace(low - margin, high + margin, _GRID)
