"""A pipeline -> the way from tables to the network's numbers, and from its outputs back.

A feature is one encoded number, which may stand for all the units of a one-hot or binned column.
`outputs` are the last layer's h. `values` are the same with each quantity in the data's units.
"""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from nnspec.features.counts import CellCounts
from nnspec.features.input_encoder import Flag, InputEncoder
from nnspec.features.pipeline import lower
from nnspec.features.primitives import BINARY, Argmax, OutputPrimitive, Quantity, Threshold
from nnspec.features.targets import read_targets, with_targets
from nnspec.features.transforms import apply_formula, transformed
from nnspec.ir.columns import Pipeline
from nnspec.ir.network import Layer, Precision
from nnspec.kernels.examples import Examples, Expansion
from nnspec.kernels.rescale import Rescale
from nnspec.support.diagnostics import SpecError
from nnspec.tables.cells.labels import typed_labels
from nnspec.tables.cells.values import changes_numbers
from nnspec.tables.matching import align, made_up
from nnspec.tables.table import Table


class Encoder:
    """Holds nothing that a call changes, so threads may share one."""

    def __init__(self, pipeline: Pipeline, last: Layer) -> None:
        """`last` is the network's last layer."""
        self.pipeline, self._units = pipeline, len(pipeline.law.outputs) if pipeline.law else last.size or 0
        self.lowered = lower(pipeline, last)
        self._inputs = InputEncoder(self.lowered)

    @property
    def expansion(self) -> Expansion | None:
        """From `features` to the input units. None where they are the same."""
        return self._inputs.expansion

    @cached_property
    def rescale(self) -> Rescale | None:
        """For a plain matrix of the inputs. None where one needs more than that, so use `features`."""
        header, names = self.pipeline.header, self.pipeline.input_names
        is_reordered = header and made_up(header) and tuple(filter(set(names).__contains__, header)) != names
        if not self._inputs.is_plain or is_reordered or any(map(changes_numbers, self.pipeline.inputs)):
            return None
        return self._inputs.rescale

    def features(self, table: Table, precision: Precision, counts: CellCounts | None = None) -> np.ndarray:
        """The input primitives, then a law's columns. It may be the table's own, so do not write to it."""
        return self._inputs.encode(self._aligned(table, False, counts), precision, counts)

    def units(self, table: Table, precision: Precision, counts: CellCounts | None = None) -> np.ndarray:
        """A number for each input unit."""
        features = self.features(table, precision, counts)[:, : len(self.lowered.inputs)]
        return self.expansion.units(features) if self.expansion else features

    def numbers(self, table: Table, indices: list[int]) -> tuple[dict[int, np.ndarray], np.ndarray]:
        """These inputs' filled cells; and a mask of rows x inputs, of those that were missing."""
        return self._inputs.numbers(self._aligned(table, False, None), indices)

    def flags(self, table: Table) -> list[Flag]:
        return self._inputs.flags(align(table, self.pipeline, with_outputs=False)) if table.rows else []

    def labelled(self, table: Table, counts: CellCounts | None = None) -> Table:
        """The rows that have targets, under the pipeline's names."""
        return with_targets(self._aligned(table, True, counts), self.pipeline.outputs)

    def _aligned(self, table: Table, with_outputs: bool, counts: CellCounts | None) -> Table:
        aligned = align(table, self.pipeline, with_outputs)
        if counts is not None:
            counts.add_others(aligned.findings[len(table.findings) :])
        return aligned

    def examples(
        self,
        labelled: Table,
        precision: Precision,
        counts: CellCounts | None = None,
        weights: np.ndarray | None = None,
    ) -> Examples:
        """Of rows as `labelled` gives them, or as a data set holds them."""
        features, count = self._inputs.encode(labelled, precision, counts), len(self.lowered.inputs)
        return Examples(
            np.ascontiguousarray(features[:, :count]) if self.pipeline.law else features,
            self._target_units(labelled, precision),
            None if weights is None else weights.astype(precision),
            expansion=self.expansion,
            given=np.asfortranarray(features[:, count:]) if self.pipeline.law else None,
        )

    def raw_examples(self, inputs: np.ndarray, y: Table, precision: Precision) -> Examples | None:
        """With no copy of a plain matrix, or None where the rows need the care that `examples` takes."""
        names = self.pipeline.output_names
        is_in_order = len(y.columns) == len(names) and (not y.named or tuple(y.columns) == names)
        if self.rescale and is_in_order and y.rows == len(inputs):
            table = replace(y, columns=dict(zip(names, y.columns.values(), strict=True)))
            with suppress(SpecError):
                if with_targets(table, self.pipeline.outputs) is table:
                    return Examples(inputs, self._target_units(table, precision), rescale=self.rescale)
        return None

    def _target_units(self, table: Table, precision: Precision) -> np.ndarray:
        primitives, columns = self.lowered.outputs, self.pipeline.outputs
        targets = read_targets(table, columns)
        if len(primitives) == 1 and isinstance(primitives[0], Argmax):
            return targets[0]
        units = np.zeros((table.rows, self._units), precision)
        for each, column, values in zip(primitives, columns, targets, strict=True):
            if isinstance(each, Quantity):
                units[:, each.unit] = (transformed(table, column, values) - each.center) / each.scale
            elif isinstance(each, Threshold):
                units[:, each.unit] = np.array(each.levels)[values]
            else:
                units[np.arange(len(values)), each.unit + values] = 1
        return units

    def values(self, outputs: np.ndarray) -> np.ndarray:
        """In float64. The units of classes stay as they are."""
        values = outputs.astype(np.float64)
        for each in self.lowered.outputs:
            if isinstance(each, Quantity):
                values[:, each.unit] = _quantity(each, outputs)
        return values

    def columns(self, outputs: np.ndarray) -> list[tuple[str, tuple[str, ...] | None, np.ndarray]]:
        """Each output column's name, its labels if it has any, and its quantities or indices into those."""
        columns: list[tuple[str, tuple[str, ...] | None, np.ndarray]] = []
        for each in self.lowered.outputs:
            if isinstance(each, Quantity):
                columns.append((each.name, None, _quantity(each, outputs)))
            elif isinstance(each, Argmax) and each.spread:
                chosen = predicted(each, outputs)
                columns += [
                    (name, BINARY, (chosen == n).view(np.uint8)) for n, name in enumerate(each.labels)
                ]
            else:
                columns.append((each.name, each.labels, predicted(each, outputs)))
        return columns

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
        every = [each.labels for each in self.lowered.outputs if not isinstance(each, Quantity)]
        return {labels: typed_labels(labels) for labels in (BINARY, *every)}

    def class_scores(self, outputs: np.ndarray) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
        """Each class output's labels, and a row of probabilities that add up to 1 for each row."""
        return {
            each.name: (each.labels, probabilities(each, outputs))
            for each in self.lowered.outputs
            if not isinstance(each, Quantity)
        }


def _quantity(primitive: Quantity, outputs: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):  # the caller refuses infinity, with its row's place
        values = outputs[:, primitive.unit].astype(np.float64) * primitive.scale + primitive.center
    return np.array(apply_formula(primitive.formula, [values])) if primitive.formula else values


def predicted(primitive: OutputPrimitive, values: np.ndarray) -> np.ndarray:
    """Quantities, or indices into the labels."""
    if isinstance(primitive, Quantity):
        return values[:, primitive.unit]
    if isinstance(primitive, Threshold):
        return (values[:, primitive.unit] >= np.float64(primitive.threshold)).view(np.uint8)
    if primitive.favoured is None:
        return values[:, primitive.units].argmax(axis=1)
    chances = probabilities(primitive, values)
    chances[:, primitive.favoured] = np.where(chances[:, primitive.favoured] >= primitive.above, 2, -1)
    return chances.argmax(axis=1)


def probabilities(primitive: Threshold | Argmax, values: np.ndarray) -> np.ndarray:
    if isinstance(primitive, Threshold):
        off, on = primitive.levels
        second = np.clip((values[:, primitive.unit].astype(np.float64) - off) / (on - off), 0, 1)
        return np.column_stack([1 - second, second])
    chances = np.maximum(values[:, primitive.units], np.finfo(np.float64).tiny, dtype=np.float64)
    chances /= chances.sum(axis=1, keepdims=True)
    return chances
