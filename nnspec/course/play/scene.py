"""A data set and a network's present weights -> the figures, pictures and worked rows that the page shows."""

import base64
import math
from dataclasses import replace
from typing import Any

import numpy as np

from nnspec.course.trace.example import WorkedExample
from nnspec.course.trace.step import WorkedStep
from nnspec.course.trace.tracing import PAGE_NOTATION, in_float64
from nnspec.dataset import Dataset, row_weights
from nnspec.features.encoder import Encoder, probabilities
from nnspec.features.primitives import Argmax, Quantity
from nnspec.inference.cost import cost
from nnspec.inference.gate_names import name_gates
from nnspec.inference.predictor import Predictor
from nnspec.inference.scores import score, score_weights
from nnspec.inference.truth_table import boolean_rows, truth_table, unit_names
from nnspec.inference.values import sample
from nnspec.ir.columns import Column
from nnspec.ir.model import Member, ModelIR
from nnspec.ir.network import Network, unroll
from nnspec.ir.spec import ExpectGradients
from nnspec.ir.writer import expect_statement
from nnspec.kernels.backprop import Backprop, Objective
from nnspec.kernels.examples import Examples
from nnspec.kernels.forward import Blend, Forward, layer_values
from nnspec.maths.activations import Activation
from nnspec.report.document import Block, Prose, shortened
from nnspec.report.html import fragment
from nnspec.results.driver import evaluate
from nnspec.results.expectations import verdicts
from nnspec.results.gradient_check import check_model
from nnspec.tables.cells.values import codes_of, numbers_of
from nnspec.tables.table import Numbers, Table, Words
from nnspec.train.run import Run

_SCORED_ROWS = 2000  # of each set, in every frame
_MOST_BOOLEAN_INPUTS = 8
_MOST_LISTED_INPUTS, _MOST_LISTED_COLUMNS = 3, 6  # of a truth table
MOST_UNITS = 10  # of a layer, that are drawn
_MOST_POINTS = 600
_LEAST_SIDE, _UNIT_SIDE, _SURFACE_SIDE, _LINE_POINTS = 16, 64, 144, 160
_SURFACE_WORK, _INPUT_WORK = 2e7, 50  # multiply-adds: for the whole surface, and to encode one input
_UNIT_PIXELS = 36_000  # of all the units' pictures together


class Scene:
    def __init__(self, dataset: Dataset, start: ModelIR, axes: list[str]) -> None:
        self.dataset, self.start, self.network = dataset, start, start.members[0].network
        self.encoder = Encoder(start.pipeline, start.last_layer)
        self._held = "validate" if dataset.validate and not dataset.test else "test"
        tables = {"train": dataset.train, "held": dataset.test or dataset.validate}
        samples = {name: sample(table, _SCORED_ROWS) for name, table in tables.items() if table}
        self._scored = {name: (table, self._encoded(table)) for name, table in samples.items()}
        self._worked = dataset.train or dataset.test
        if self._worked is None and len(start.pipeline.inputs) <= _MOST_BOOLEAN_INPUTS:
            is_numeric = not any(column.categories for column in start.pipeline.inputs)
            self._worked = boolean_rows(start.pipeline.input_names) if is_numeric else None
        self.look_along(axes)

    def look_along(self, axes: list[str]) -> None:
        held = self.dataset.test or self.dataset.validate
        self._plane = Plane(self.encoder, self.network, self.dataset.train, held, axes)

    def _encoded(self, table: Table) -> Examples:
        return self.encoder.examples(table, self.start.precision, weights=row_weights(self.dataset, table))

    def examples(self) -> Examples:
        """All the training rows."""
        assert self.dataset.train
        return self._encoded(self.dataset.train)

    def model(self, network: Network) -> ModelIR:
        return replace(self.start, members=(Member(network),))

    def layout(self) -> dict[str, Any]:
        """What stays the same while the weights move."""
        network = self.network
        names = [self.encoder.lowered.input_units, *unit_names(self.start, self.dataset.spec)]
        if len(self.start.pipeline.outputs) == 1:  # its name stands over the surface
            names[-1] = [name.removeprefix(f"{self.start.pipeline.outputs[0].name}=") for name in names[-1]]
        return {
            "sizes": network.sizes,
            "names": [[shortened(name, 20) for name in layer[:MOST_UNITS]] for layer in names],
            "activations": [each.name for each in network.activations],
            "biases": network.biases,
            "plane": self._plane.layout,
            "held": self._held,
            "rows": self._worked.rows if self._worked else 0,
            "trainable": self.dataset.train is not None,
        }

    def frame(self, network: Network) -> dict[str, Any]:
        weights = [theta[:MOST_UNITS, : MOST_UNITS + 1].tolist() for theta in network.thetas]
        return {"weights": weights, **self._plane.pictures(network), "scores": self._scores(network)}

    def _scores(self, network: Network) -> dict[str, Any]:
        """Both costs leave the penalty out, so that they compare."""
        model, scores = self.model(network), {}
        blend = Blend(model.members, expansion=self.encoder.expansion)
        for name, (table, examples) in self._scored.items():
            values = self.encoder.values(blend.outputs(examples.inputs))
            found = score(self.encoder.lowered, table, values, score_weights(self.dataset, table))
            figures = {"cost": cost(model, examples, False), "accuracy": found.accuracy, "r2": found.r2}
            scores[name] = {key: _finite(value) for key, value in figures.items()}
        return scores

    def findings(self, network: Network) -> dict[str, Any]:
        """The gates' names and the verdicts, which wait for a pause."""
        dataset, model = self.dataset, self.model(network)
        table = truth_table(Predictor(model), dataset.train or dataset.test) if self._worked else None
        is_small = table is not None and len(table.names) <= _MOST_BOOLEAN_INPUTS
        found: dict[str, Any] = {
            "gates": name_gates(table, model, dataset.spec) if table and is_small else []
        }
        if table and dataset.train is None and len(table.names) <= _MOST_LISTED_INPUTS:
            header = [*table.names, *unit_names(model, dataset.spec)[-1]][:_MOST_LISTED_COLUMNS]
            rows = np.column_stack([table.inputs, table.outputs])[:, : len(header)]
            found["truth"] = {"header": header, "rows": [list(map(_finite, row)) for row in rows]}
        found["verdicts"] = []
        if expectations := dataset.spec.expectations:
            result = evaluate(dataset, Run(model, dataset, dataset.spec.recipe, 0, ""))
            if any(isinstance(each, ExpectGradients) for each in expectations):
                result = replace(result, gradient_check=check_model(model, dataset))
            found["verdicts"] = [
                {
                    "line": each.expectation.span.line if each.expectation.span else 0,
                    "statement": expect_statement(each.expectation),
                    "ok": bool(each.ok),
                    "found": each.found,
                }
                for each in verdicts(result, expectations, lenient=True)
            ]
        return found

    def walk(self, network: Network, row: int) -> dict[str, Any] | None:
        """One row's way forward and back. Each stage names the layer whose numbers it finds."""
        table = self._worked
        if table is None:
            return None
        row, network, last = min(max(row, 1), table.rows), in_float64(network), len(network.layers)
        is_labelled = bool(self.dataset.train or self.dataset.test)
        if is_labelled:
            examples = self.encoder.examples(table, "float64", weights=row_weights(self.dataset, table))
        else:
            examples = Examples(
                self.encoder.units(table, "float64"), np.zeros((table.rows, network.sizes[-1]))
            )
        example = WorkedExample(
            network, examples.take(slice(row - 1, row)).expanded(), PAGE_NOTATION, MOST_UNITS
        )
        stages = [
            _stage(f"Forward to layer {layer + 1}", "forward", layer, *example.forward_layer(layer))
            for layer in range(1, last + 1)
        ]
        if is_labelled:
            penalty = 0.0 if network.penalty == "auto" else network.penalty or 0.0
            objective = Objective(Backprop(network, examples), table.rows, network.shapes, penalty)
            weight = None if examples.weights is None else float(examples.weights[row - 1])
            step = WorkedStep(example, objective, weight, *objective.source.sums(unroll(example.thetas)))
            stages.append(_stage("Cost", "cost", last, *example.losses(), *step.mean_cost()))
            stages += [
                _stage(f"Back to layer {layer + 1}", "backward", layer, *example.backward_layer(layer))
                for layer in range(last, 0, -1)
            ]
            stages.append(_stage("Gradient", "gradient", 0, *list(step.gradients())[1:]))
        else:
            said = Prose("With no target y there is no cost and no gradient. Add `data` to go backward.")
            stages.append(_stage("Cost", "cost", last, said))
        a, delta = (
            [list(map(_finite, layer[:MOST_UNITS])) for layer in own] for own in (example.a, example.delta)
        )
        y = list(map(_finite, example.y[:MOST_UNITS])) if is_labelled else []
        return {"row": row, "stages": stages, "a": a, "delta": delta, "y": y}


def _stage(title: str, kind: str, layer: int, *blocks: Block) -> dict[str, Any]:
    html = fragment(blocks).replace(" = ", " =\u00a0")  # a result stays on its sign's line
    return {"title": title, "kind": kind, "layer": layer, "html": html}


def _finite(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


class Plane:
    """Pictures of what each unit gives as one or two numeric inputs vary.

    Each other input stays at its median, or its commonest category.
    """

    def __init__(
        self, encoder: Encoder, network: Network, train: Table | None, test: Table | None, axes: list[str]
    ) -> None:
        self._encoder, self._output = encoder, encoder.lowered.outputs[0]
        columns, rows = encoder.pipeline.inputs, train or test
        self._rows = sample(rows, _MOST_POINTS) if rows else None
        numeric = {str(each.name): each for each in columns if not (each.categories or each.format.dates)}
        names = axes if axes and set(axes) <= set(numeric) else _most_varied(numeric, self._rows)
        self._axes = [numeric[name] for name in dict.fromkeys(names[:2])]
        self._ranges = [self._range(column, [train, test]) for column in self._axes]
        work = network.weight_count + _INPUT_WORK * len(columns)
        fine = int(np.clip((_SURFACE_WORK / work) ** 0.5, _LEAST_SIDE, _SURFACE_SIDE))
        drawn = sum(min(size, MOST_UNITS) for size in network.sizes)
        coarse = int(np.clip((_UNIT_PIXELS / drawn) ** 0.5, _LEAST_SIDE, _UNIT_SIDE))
        sides = (min(coarse, fine), fine) if len(self._axes) == 2 else (_UNIT_SIDE, _LINE_POINTS)
        typical = {str(column.name): self._typical(column) for column in columns if column not in self._axes}
        self._coarse, self._fine = (self._grid(side, typical, network) for side in sides)
        points = [self._points(table, network) for table in (train, test)]
        values = [point[2] for own in points for point in own]
        self._span = _padded(min(values), max(values), 0.1) if len(set(values)) > 1 else None
        self.layout = {
            "axes": [
                {"name": str(c.name), "range": own} for c, own in zip(self._axes, self._ranges, strict=True)
            ],
            "choices": list(numeric)[:1000],
            "held": len(columns) - len(self._axes),
            "output": shortened(self._output.name),
            "classes": [shortened(label, 16) for label in getattr(self._output, "labels", ())],
            "train": points[0],
            "test": points[1],
            "corners": self._rows is None and len(columns) == len(self._axes) == 2,  # the truth table's rows
            "inputs": [_picture(values, None) for values in self._coarse.T[:MOST_UNITS]],
        }

    def _range(self, column: Column, tables: list[Table | None]) -> tuple[float, float]:
        values = np.concatenate([[], *(numbers_of(table, column) for table in tables if table)])
        values = values[np.isfinite(values)]
        low, high = (values.min(), values.max()) if len(values) else column.range or (0, 1)
        if low == high and not column.clause("log"):
            low, high = low - (abs(low) + 1) / 2, high + (abs(high) + 1) / 2
        wider = _padded(float(low), float(high), 0.25 if len(values) < 10 else 0.06)
        return (float(low), wider[1]) if column.clause("log") else wider

    def _typical(self, column: Column) -> Numbers | Words:
        """One cell."""
        if self._rows is None:
            if column.categories:
                return Words(np.zeros(1, np.int32), column.categories[:1], np.full(1, np.nan))
            return Numbers(np.full(1, np.nan if column.fill is not None else 0.0))
        rows = self._rows
        if column.categories:
            codes = codes_of(rows, column, column.categories)[0]
            kinds, counts = np.unique(codes, return_counts=True)
            row = np.argmax(codes == kinds[counts.argmax()])
        else:
            values = numbers_of(rows, column)
            row = np.argsort(values)[np.isfinite(values).sum() // 2]
        return rows.columns[str(column.name)].take(np.array([row]))

    def _grid(self, side: int, typical: dict[str, Numbers | Words], network: Network) -> np.ndarray:
        """The input units at the middle of each pixel, from the top left."""
        middles = (np.arange(side) + 0.5) / side
        shares = zip(self._ranges, (middles, middles[::-1]), strict=False)
        mesh = np.meshgrid(*(low + share * (high - low) for (low, high), share in shares))
        count = side ** len(mesh)
        columns = {name: cell.take(np.zeros(count, np.intp)) for name, cell in typical.items()}
        columns |= {str(each.name): Numbers(own.ravel()) for each, own in zip(self._axes, mesh, strict=True)}
        ordered = {name: columns[name] for name in self._encoder.pipeline.input_names}
        return self._encoder.units(Table(ordered, count, "grid"), network.precision or "float64")

    def _points(self, table: Table | None, network: Network) -> list[list[float]]:
        """Each one's two coordinates, its class or quantity, and its row."""
        if table is None or not self._axes:
            return []
        numbers = np.unique(np.linspace(0, table.rows - 1, _MOST_POINTS).astype(np.intp))
        rows = table.take(numbers)
        targets = self._encoder.examples(rows, "float64").dense_targets(network.sizes[-1])
        if isinstance(self._output, Quantity):
            values = self._encoder.values(targets)[:, self._output.unit]
        else:
            values = probabilities(self._output, targets).argmax(axis=1)
        places = [numbers_of(rows, column) for column in self._axes]
        points = np.column_stack([places[0], places[1] if len(places) == 2 else values, values, numbers + 1])
        return points[np.isfinite(points).all(axis=1)].tolist()

    def pictures(self, network: Network) -> dict[str, Any]:
        layers = layer_values(network, network.thetas, self._coarse)
        units = [
            [_picture(values, activation) for values in layer.T[:MOST_UNITS]]
            for layer, activation in zip(layers, network.activations, strict=True)
        ]
        return {
            "units": units,
            "surface": self._surface(Forward(network, network.thetas).outputs(self._fine)),
        }

    def _surface(self, outputs: np.ndarray) -> dict[str, Any]:
        """A quantity within its span; or the predicted class, and how far it leads the next."""
        output = self._output
        if isinstance(output, Quantity):
            values = np.nan_to_num(self._encoder.values(outputs)[:, output.unit])
            low, high = self._span or _padded(float(values.min()), float(values.max()), 0.1)
            return {"values": _bytes((values - low) / (high - low)), "span": (low, high)}
        chances = probabilities(output, outputs)
        if not isinstance(output, Argmax) or chances.shape[1] == 2:
            return {"values": _bytes(chances[:, 1]), "span": (0, 1)}
        second, first = np.sort(chances)[:, -2:].T
        return {"values": _bytes(first - second), "classes": _bytes(chances.argmax(axis=1) % 256 / 255)}


def _most_varied(numeric: dict[str, Column], table: Table | None) -> list[str]:
    """The first columns that vary as much as most do, since the corners of a picture never do."""
    if table is None or len(numeric) <= 2:
        return list(numeric)
    rows = sample(table, 200)
    kinds = {name: len(np.unique(numbers_of(rows, column))) for name, column in numeric.items()}
    return sorted(numeric, key=lambda name: kinds[name] < np.median(list(kinds.values())))


def _padded(low: float, high: float, share: float) -> tuple[float, float]:
    margin = (high - low or abs(low) or 1) * share
    return low - margin, high + margin


def _picture(values: np.ndarray, activation: Activation | None) -> str:
    """Between the activation's limits where it has two, and else about 0."""
    bounds = activation.bounds if activation else None
    if bounds and np.isfinite(bounds).all():
        return _bytes((values - bounds[0]) / (bounds[1] - bounds[0]))
    return _bytes(0.5 + values / (2 * (np.abs(values).max() or 1)))


def _bytes(shares: np.ndarray) -> str:
    levels = np.rint(255 * np.clip(np.nan_to_num(shares, nan=0.5), 0, 1)).astype(np.uint8)
    return base64.b64encode(levels.tobytes()).decode()
