"""A truth table -> what each unit, and the whole network, computes: "a1 = x1 AND x2"."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nnspec.diagnostics import plural
from nnspec.evaluate.truth_table import TruthTable
from nnspec.explain.boolean_formulas import FormulaFinder, Node, joined, spelled
from nnspec.features.primitives import Threshold, lower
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


def name_gates(truth_table: TruthTable, spec: Spec) -> list[str]:
    """A line for each unit, layer by layer. Wide layers are cut short. `spec` is bound."""
    lines = []
    layers = zip(gates_of(truth_table, spec), spec.network.sizes[1:], strict=True)
    for number, (gates, size) in enumerate(layers, 2):
        lines += [gate.line for gate in gates]
        if size > len(gates):
            lines.append(f"... and {plural(size - len(gates), 'more unit')} in layer {number}")
    return lines


def unit_names(spec: Spec) -> list[list[str]]:
    """For each layer after the inputs: a1, a2, ... or, with several hidden layers, a2_1, a2_2, ..."""
    steps, (*hidden, _) = lower(spec.columns, spec.network), spec.network.sizes[1:]
    taken = [*steps.input_units, *steps.output_units]
    stem = "a"
    while any(re.fullmatch(rf"{stem}[\d_]+", name) for name in taken):
        stem = "u" if stem == "a" else stem + "u"
    names = [
        [f"{stem}{unit}" if len(hidden) == 1 else f"{stem}{layer}_{unit}" for unit in range(1, size + 1)]
        for layer, size in enumerate(hidden, 2)
    ]
    outputs = steps.output_units
    is_named = "logic" in spec.places or "outputs" in spec.places or "h" in taken
    numbered = [str(unit) if len(outputs) > 1 else "" for unit in range(1, len(outputs) + 1)]
    if not is_named and [name.replace("=", "") for name in outputs] == ["y" + each for each in numbered]:
        outputs = ["h" + each for each in numbered]  # y is the label, and h what the network makes of it
    return [*names, outputs]


def gates_of(table: TruthTable, spec: Spec) -> list[list[Gate]]:
    """The first units of each layer after the inputs."""
    *hidden_names, output_names = unit_names(spec)
    network = spec.network
    layers = [
        list(_hidden_units(names[:_MOST_HIDDEN], values, activation))
        for names, values, activation in zip(hidden_names, table.hidden, network.activations, strict=False)
    ]
    layers.append(list(_output_units(output_names[:_MOST_OUTPUTS], table.outputs, spec)))
    finder = FormulaFinder([write_name(name) for name in table.names], table.inputs)
    return [
        [_gate(unit, finder, earlier) for unit in units]
        for units, earlier in zip(layers, [[], *layers], strict=False)
    ]


def _hidden_units(names: list[str], values: np.ndarray, activation: Activation) -> Iterator[_Unit]:
    levels = (-1.0, 1.0) if activation.bounds == (-1, 1) else (0.0, 1.0)
    for name, column in zip(names, np.ascontiguousarray(values[:, : len(names)].T), strict=True):
        yield _Unit(name, column, column >= sum(levels) / 2, levels)


def _output_units(names: list[str], values: np.ndarray, spec: Spec) -> Iterator[_Unit]:
    steps = lower(spec.columns, spec.network).outputs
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
