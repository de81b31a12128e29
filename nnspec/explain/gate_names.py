"""A truth table -> what each unit, and the whole network, computes: "a1 = x1 AND x2"."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nnspec.diagnostics import plural
from nnspec.evaluate.truth_table import TruthTable, unit_names
from nnspec.explain.boolean_formulas import FormulaFinder, Node, joined, spelled
from nnspec.features.pipeline import lower_outputs
from nnspec.features.primitives import Threshold
from nnspec.ir.model import Model
from nnspec.ir.spec import Spec
from nnspec.ir.spelling import write_name
from nnspec.maths.activations import Activation

_CLEAN = 0.1  # how far a gate may stray from off and on, as a share of the gap between them
_MOST_HIDDEN, _MOST_OUTPUTS = 16, 64  # units that are named in one layer


class Gate(NamedTuple):
    name: str
    formula: str | None  # of the unit's rounded values, where they have a short one
    clean: bool
    line: str


class _Unit(NamedTuple):
    name: str
    values: np.ndarray
    bits: np.ndarray
    levels: tuple[float, float]  # off and on


def name_gates(truth_table: TruthTable, model: Model, spec: Spec | None = None) -> list[str]:
    """A line for each unit, layer by layer. Wide layers are cut short."""
    lines = []
    layers = zip(gates_of(truth_table, model, spec), map(len, unit_names(model)), strict=True)
    for number, (gates, size) in enumerate(layers, 2):
        lines += [gate.line for gate in gates]
        if size > len(gates):
            lines.append(f"... and {plural(size - len(gates), 'more unit')} in layer {number}")
    return lines


def gates_of(table: TruthTable, model: Model, spec: Spec | None = None) -> list[list[Gate]]:
    """The first units of each layer after the inputs."""
    *hidden_names, output_names = unit_names(model, spec)
    network = model.members[0].network
    layers = [
        list(_hidden_units(names[:_MOST_HIDDEN], values, activation))
        for names, values, activation in zip(hidden_names, table.hidden, network.activations, strict=False)
    ]
    layers.append(list(_output_units(output_names[:_MOST_OUTPUTS], table.outputs, model)))
    finder = FormulaFinder([write_name(name) for name in table.names], table.inputs)
    return [
        [_gate(unit, finder, earlier) for unit in units]
        for units, earlier in zip(layers, [[], *layers], strict=False)
    ]


def _hidden_units(names: list[str], values: np.ndarray, activation: Activation) -> Iterator[_Unit]:
    levels = (-1.0, 1.0) if activation.bounds == (-1, 1) else (0.0, 1.0)
    for name, column in zip(names, np.ascontiguousarray(values[:, : len(names)].T), strict=True):
        yield _Unit(name, column, column >= sum(levels) / 2, levels)


def _output_units(names: list[str], values: np.ndarray, model: Model) -> Iterator[_Unit]:
    steps = lower_outputs(model.pipeline, model.last_layer)
    thresholds = {step.unit: step for step in steps if isinstance(step, Threshold)}
    for unit, name in enumerate(names):
        step = thresholds.get(unit)
        levels = step.levels if step else (0.0, 1.0)
        label = f"={step.labels[1]}" if step and step.labels[1] != "1" else ""
        yield _Unit(name + label, values[:, unit], values[:, unit] >= sum(levels) / 2, levels)


def _gate(unit: _Unit, finder: FormulaFinder, earlier: list[_Unit]) -> Gate:
    values, bits, (off, on) = unit.values, unit.bits, unit.levels
    name = f"[{unit.name}]" if "=" in unit.name else unit.name
    stray = np.abs(values - np.where(bits, on, off)).max() / (on - off)
    clean, constant = bool(stray <= _CLEAN), bits.all() or not bits.any()
    if constant and clean:
        return Gate(unit.name, None, True, f"{name} is always {on if bits[0] else off:g}")
    if constant or not (clean or off - 0.5 < values.min() <= values.max() < on + 0.5):
        low, high = f"{values.min():.2g}", f"{values.max():.2g}"
        spread = f"it is {low} on every row" if low == high else f"its values run from {low} to {high}"
        return Gate(unit.name, None, False, f"{name} is not a clean gate: {spread}")
    node = finder.find(bits) or _from_earlier(bits, earlier)
    formula = node and spelled(node)
    if clean:
        rows = f"is on in {int(bits.sum()):,} of the {len(bits):,} rows, and has no short formula"
        return Gate(unit.name, formula, True, f"{name} = {formula}" if formula else f"{name} {rows}")
    worst = values[np.abs(values - np.where(bits, on, off)).argmax()]
    nearest = f"; rounded, it is {formula}" if formula else ""
    return Gate(unit.name, formula, False, f"{name} is not a clean gate: one row gives {worst:.2g}{nearest}")


def _from_earlier(bits: np.ndarray, earlier: list[_Unit]) -> Node | None:
    """As an AND or an OR of units in the layer before, for a function with no short formula in the inputs."""
    for target in (bits, ~bits):
        terms, remaining = [], np.ones_like(bits)
        for unit in earlier:
            for negated, signal in enumerate((unit.bits, ~unit.bits)):
                if not (target & ~signal).any() and (remaining & ~signal).any():
                    terms.append(Node(unit.name, negated=bool(negated)))
                    remaining &= signal
        if np.array_equal(remaining, target):
            return joined("AND", terms) if target is bits else ~joined("AND", terms)
    return None
