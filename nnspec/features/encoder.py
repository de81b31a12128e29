"""A bound spec -> the way from tables to the network's numbers, and from its outputs back."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from nnspec.dataset.output_kinds import settle_outputs
from nnspec.diagnostics import SpecError
from nnspec.evaluate.scores import Scores, overall, score_classes, score_quantity
from nnspec.features.findings import Findings
from nnspec.features.input_encoder import InputEncoder
from nnspec.features.primitives import BINARY, Argmax, OutputStep, Quantity, Threshold, by_role, lower
from nnspec.features.targets import read_targets, row_weights, with_targets
from nnspec.ir.columns import Column
from nnspec.ir.network import Precision
from nnspec.ir.spec import Spec
from nnspec.kernels.examples import Examples
from nnspec.kernels.rescale import Rescale
from nnspec.tables.cells import changes_numbers
from nnspec.tables.matching import align, made_up
from nnspec.tables.spelling import key_of, typed_labels
from nnspec.tables.table import Table


class Encoder:
    """Holds nothing that a call changes, so threads may share one. `outputs` are the last layer's values."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.steps = lower(spec.columns, spec.network)
        self._input_columns, self._output_columns = by_role(spec.columns)
        self._inputs = InputEncoder(self._input_columns, self.steps.inputs)

    @cached_property
    def rescale(self) -> Rescale | None:
        """For a plain matrix of the inputs. None where one needs more than that, so use `inputs`."""
        columns = self.spec.columns
        header, inputs = columns.header or (), set(columns.inputs)
        is_reordered = (
            header and made_up(header) and tuple(filter(inputs.__contains__, header)) != columns.inputs
        )
        if not self._inputs.is_numeric or is_reordered or any(map(changes_numbers, self._input_columns)):
            return None
        return self._inputs.rescale

    def inputs(self, table: Table, precision: Precision, findings: Findings | None = None) -> np.ndarray:
        """A row for every row of the table. It may be the table's own matrix, so do not write to it."""
        return self._inputs.encode(align(table, self.spec.columns, with_outputs=False), precision, findings)

    def examples(
        self, table: Table, precision: Precision, findings: Findings | None = None, weighed: bool = False
    ) -> Examples:
        """Of the rows that have targets."""
        if other := self._suited_to(table):
            return other.examples(table, precision, findings, weighed)
        table, _ = self._labelled(table)
        targets = read_targets(table, self._output_columns)
        weights = row_weights(self.spec, table, targets) if weighed else None
        return Examples(
            self._inputs.encode(table, precision, findings),
            self._target_units(targets, precision),
            None if weights is None else weights.astype(precision),
        )

    def raw_examples(self, inputs: np.ndarray, y: Table, precision: Precision) -> Examples | None:
        """With no copy of a plain matrix, or None where the rows need the care that `examples` takes."""
        names = tuple(map(str, self.spec.columns.outputs))
        is_in_order = len(y.columns) == len(names) and (not y.named or tuple(y.columns) == names)
        if self.rescale and is_in_order and y.rows == len(inputs):
            table = replace(y, columns=dict(zip(names, y.columns.values(), strict=True)))
            with suppress(SpecError):
                if with_targets(table, self._output_columns) is None:
                    targets = self._target_units(read_targets(table, self._output_columns), precision)
                    return Examples(inputs, targets, rescale=self.rescale)
        return None

    def _suited_to(self, table: Table) -> "Encoder | None":
        """The outputs of a network that never saw rows are only defaults, so given targets replace them."""
        columns = self.spec.columns
        is_guessed = all(column.fill is None for column in self._output_columns) and made_up(columns.outputs)
        if (
            not is_guessed
            or not table.outputs
            or any(column.center or column.scale for column in self._output_columns)
        ):
            return None
        with suppress(SpecError):
            read_targets(self._labelled(table)[0], self._output_columns)
            return None
        marked = tuple(map(Column, list(table.columns)[-table.outputs :]))
        kept = with_targets(table, marked)
        outputs, _ = settle_outputs(self.spec, table if kept is None else table.take(kept), marked)
        if tuple(outputs) == self._output_columns:
            return None
        names = tuple(column.name for column in outputs)
        columns = replace(columns, outputs=names, described=(*self._input_columns, *outputs), header=None)
        return Encoder(replace(self.spec, columns=columns))

    def _labelled(self, table: Table) -> tuple[Table, np.ndarray | None]:
        table = align(table, self.spec.columns, with_outputs=True)
        kept = with_targets(table, self._output_columns)
        return table if kept is None else table.take(kept), kept

    def _target_units(self, targets: list[np.ndarray], precision: Precision) -> np.ndarray:
        steps = self.steps.outputs
        if len(steps) == 1 and isinstance(steps[0], Argmax):
            return targets[0]
        units = np.zeros((len(targets[0]), self.spec.network.sizes[-1]), precision)
        for step, values in zip(steps, targets, strict=True):
            if isinstance(step, Quantity):
                units[:, step.unit] = (values - step.center) / step.scale
            elif isinstance(step, Threshold):
                units[:, step.unit] = np.array(step.levels)[values]
            else:
                units[np.arange(len(values)), step.unit + values] = 1
        return units

    def quantities(self, outputs: np.ndarray) -> np.ndarray:
        """In the data's units, in float64. The units of classes stay as they are."""
        values = outputs.astype(np.float64)
        for step in self.steps.outputs:
            if isinstance(step, Quantity):
                values[:, step.unit] = _predict(step, outputs)
        return values

    def decode(self, outputs: np.ndarray) -> dict[str, np.ndarray]:
        """Each output column's quantities, or its labels as text."""
        return {
            name: values if labels is None else np.array(labels)[values]
            for name, labels, values in self.columns(outputs)
        }

    def predictions(self, outputs: np.ndarray) -> np.ndarray:
        """A column per output, or a vector for one. Labels are numbers or booleans where all plainly are."""
        columns = [
            values if labels is None else self._typed[labels][values]
            for _, labels, values in self.columns(outputs)
        ]
        if len(columns) == 1:
            return columns[0]
        is_mixed = len({column.dtype.kind == "U" for column in columns}) > 1
        return np.column_stack([column.astype(object) for column in columns] if is_mixed else columns)

    @cached_property
    def _typed(self) -> dict[tuple[str, ...], np.ndarray]:
        each = [step.labels for step in self.steps.outputs if not isinstance(step, Quantity)]
        return {labels: typed_labels(labels) for labels in (BINARY, *each)}

    def columns(self, outputs: np.ndarray) -> list[tuple[str, tuple[str, ...] | None, np.ndarray]]:
        """Each output column's name, its labels if it has any, and its quantities or indices into those."""
        columns: list[tuple[str, tuple[str, ...] | None, np.ndarray]] = []
        for step in self.steps.outputs:
            values = _predict(step, outputs)
            if isinstance(step, Argmax) and step.spread:
                columns += [
                    (name, BINARY, (values == n).view(np.uint8)) for n, name in enumerate(step.labels)
                ]
            else:
                columns.append((step.name, None if isinstance(step, Quantity) else step.labels, values))
        return columns

    def class_scores(self, outputs: np.ndarray) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
        """Each class output's labels, and a row of probabilities that add up to 1 for each row."""
        return {
            step.name: (step.labels, _probabilities(step, outputs))
            for step in self.steps.outputs
            if not isinstance(step, Quantity)
        }

    def score(self, table: Table, outputs: np.ndarray) -> Scores:
        """`outputs` has a row for each of the table's, or for each that has targets. Only those count."""
        if other := self._suited_to(table):
            return other.score(table, outputs)
        table, kept = self._labelled(table)
        if kept is not None and len(outputs) != len(kept):
            outputs = outputs[kept]
        scores = {}
        targets = read_targets(table, self._output_columns)
        for step, column, truth in zip(self.steps.outputs, self._output_columns, targets, strict=False):
            predicted = _predict(step, outputs)
            if isinstance(step, Quantity):
                scores[step.name] = score_quantity(
                    truth, predicted, None if column.fill is None else float(column.fill)
                )
            else:
                guess = self._commonest(step, column.fill)
                scores[step.name] = score_classes(
                    truth, predicted, _probabilities(step, outputs), step.labels, guess
                )
        return overall(scores)

    def _commonest(self, step: Threshold | Argmax, fill: float | str | None) -> int | None:
        if isinstance(step, Argmax) and step.spread:
            matches = [column.fill is not None for column in self._output_columns]
        else:
            matches = [fill is not None and key_of(label) == key_of(str(fill)) for label in step.labels]
        return matches.index(True) if any(matches) else None


def _predict(step: OutputStep, outputs: np.ndarray) -> np.ndarray:
    """Quantities in the data's units, or indices into the step's labels."""
    if isinstance(step, Quantity):
        return outputs[:, step.unit].astype(np.float64) * step.scale + step.center
    if isinstance(step, Threshold):
        return (outputs[:, step.unit] >= step.threshold).view(np.uint8)
    return outputs[:, step.units].argmax(axis=1)


def _probabilities(step: Threshold | Argmax, outputs: np.ndarray) -> np.ndarray:
    if isinstance(step, Threshold):
        off, on = step.levels
        second = np.clip((outputs[:, step.unit].astype(np.float64) - off) / (on - off), 0, 1)
        return np.column_stack([1 - second, second])
    values = np.maximum(outputs[:, step.units], np.finfo(np.float64).tiny, dtype=np.float64)
    values /= values.sum(axis=1, keepdims=True)
    return values
