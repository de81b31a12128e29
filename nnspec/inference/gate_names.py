"""A truth table -> what each unit, and the whole network, computes: "a1 = x1 AND x2".

A Boolean function is held as one integer with a bit per row, so a step over 65,536 rows is one operation.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from nnspec.features.pipeline import lower_outputs
from nnspec.features.primitives import Threshold
from nnspec.inference.truth_table import TruthTable, unit_names
from nnspec.ir.model import ModelIR
from nnspec.ir.spec import SpecIR
from nnspec.ir.spelling import write_name
from nnspec.maths.activations import Activation
from nnspec.support.wording import plural

_CLEAN = 0.1  # how far a gate may stray from off and on, as a share of the gap between them
_MOST_HIDDEN, _MOST_OUTPUTS = 16, 64  # units that are named in one layer
_MOST_TERMS = 8  # of a sum of products
_MOST_LITERALS = 24
_OPPOSITE = {"AND": "OR", "OR": "AND"}
_NEGATED = {"AND": "NAND", "OR": "NOR", "XOR": "XNOR"}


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


class Expression(NamedTuple):
    """A variable's name where there are no operands, and otherwise AND, OR or XOR."""

    name: str
    operands: tuple[Expression, ...] = ()
    negated: bool = False

    def __invert__(self) -> Expression:
        if self.name in _OPPOSITE and self.operands:
            return Expression(_OPPOSITE[self.name], tuple(~each for each in self.operands))
        return self._replace(negated=not self.negated)

    @property
    def literals(self) -> int:
        return sum(each.literals for each in self.operands) or 1


class _NoShortFormula(Exception):
    pass


def name_gates(truth_table: TruthTable, model: ModelIR, spec: SpecIR | None = None) -> list[str]:
    """A line for each unit, layer by layer. Wide layers are cut short."""
    lines = []
    layers = zip(gates_of(truth_table, model, spec), map(len, unit_names(model)), strict=True)
    for number, (gates, size) in enumerate(layers, 2):
        lines += [gate.line for gate in gates]
        if size > len(gates):
            lines.append(f"... and {plural(size - len(gates), 'more unit')} in layer {number}")
    return lines


def gates_of(table: TruthTable, model: ModelIR, spec: SpecIR | None = None) -> list[list[Gate]]:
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


def _output_units(names: list[str], values: np.ndarray, model: ModelIR) -> Iterator[_Unit]:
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
    expression = finder.find(bits) or _from_earlier(bits, earlier)
    formula = spelled(expression) if expression else None
    if clean:
        rows = f"is on in {int(bits.sum()):,} of the {len(bits):,} rows, and has no short formula"
        return Gate(unit.name, formula, True, f"{name} = {formula}" if formula else f"{name} {rows}")
    worst = values[np.abs(values - np.where(bits, on, off)).argmax()]
    nearest = f"; rounded, it is {formula}" if formula else ""
    return Gate(unit.name, formula, False, f"{name} is not a clean gate: one row gives {worst:.2g}{nearest}")


def _from_earlier(bits: np.ndarray, earlier: list[_Unit]) -> Expression | None:
    """As an AND or an OR of units in the layer before, for a function with no short formula in the inputs."""
    for target in (bits, ~bits):
        terms, remaining = [], np.ones_like(bits)
        for unit in earlier:
            for negated, signal in ((False, unit.bits), (True, ~unit.bits)):
                if not (target & ~signal).any() and (remaining & ~signal).any():
                    terms.append(Expression(unit.name, negated=negated))
                    remaining &= signal
        if np.array_equal(remaining, target):
            return joined("AND", terms) if target is bits else ~joined("AND", terms)
    return None


def joined(operator: str, operands: Sequence[Expression]) -> Expression:
    if len(operands) == 1:
        return operands[0]
    if operator == "XOR":
        odd = sum(each.negated for each in operands) % 2 == 1
        return Expression(operator, tuple(each._replace(negated=False) for each in operands), odd)
    parts = (each.operands if each.operands and each.name == operator else (each,) for each in operands)
    return Expression(operator, tuple(part for group in parts for part in group))


def spelled(expression: Expression) -> str:
    name, operands, negated = expression
    if not operands:
        return f"NOT {name}" if negated else name
    if name in _OPPOSITE and all(each.negated and not each.operands for each in operands):
        name, operands, negated = _OPPOSITE[name], tuple(~each for each in operands), True
    parts = [f"({spelled(each)})" if each.operands else spelled(each) for each in operands]
    if negated and len(parts) > 2:
        return f"NOT ({f' {name} '.join(parts)})"
    return f" {_NEGATED[name] if negated else name} ".join(parts)


def packed(bits: np.ndarray) -> int:
    return int.from_bytes(np.packbits(bits, bitorder="little").tobytes(), "little")


class FormulaFinder:
    """For functions of these inputs, whose rows count up in binary."""

    def __init__(self, names: Sequence[str], inputs: np.ndarray) -> None:
        self._names = names
        self._ones = [packed(column) for column in inputs.astype(bool).T]
        self._true = (1 << len(inputs)) - 1
        self._zeros = [self._true ^ ones for ones in self._ones]

    def find(self, bits: np.ndarray) -> Expression | None:
        """`bits` are not all the same."""
        try:
            expression = self._split(packed(bits), range(len(self._names)))
        except _NoShortFormula:
            return None
        return expression if expression.literals <= _MOST_LITERALS else None

    def _cases(self, f: int, variable: int) -> tuple[int, int]:
        """f with the variable set to 0, and to 1."""
        distance = 1 << len(self._names) - 1 - variable
        low, high = f & self._zeros[variable], f & self._ones[variable]
        return low | low << distance, high | high >> distance

    def _split(self, f: int, among: Sequence[int]) -> Expression:
        """As an AND, OR or XOR of parts that share no variable or, failing that, as a sum of products."""
        used = [variable for variable in among if len(set(self._cases(f, variable))) == 2]
        if len(used) == 1:
            return Expression(self._names[used[0]], negated=f != self._ones[used[0]])
        for target in (f, self._true ^ f):
            groups = self._groups(target, used, lambda a, b, c, d: a & d != b & c)
            parts = [self._without(target, used, group, lambda low, high: low | high) for group in groups]
            if len(groups) > 1 and reduce(int.__and__, parts) == target:
                expression = joined("AND", list(map(self._split, parts, groups)))
                return expression if target == f else ~expression
        groups = self._groups(f, used, lambda a, b, c, d: a ^ b != c ^ d)
        if len(groups) > 1:
            parts = [self._without(f, used, group, lambda low, high: low) for group in groups]
            expression = joined("XOR", list(map(self._split, parts, groups)))
            return expression if reduce(int.__xor__, parts) == f else ~expression
        if sums := list(self._sums_of_products(f, used)):
            return min(sums, key=lambda expression: expression.literals)
        raise _NoShortFormula

    def _groups(self, f: int, used: list[int], entangled: Callable[..., bool]) -> list[list[int]]:
        """`entangled` judges a pair of variables by the four cases of f."""
        groups, left = [], list(used)
        while left:
            group = [left.pop(0)]
            for member in group:  # which grows as it is read
                low, high = self._cases(f, member)
                group += [one for one in left if entangled(*self._cases(low, one), *self._cases(high, one))]
                left = [one for one in left if one not in group]
            groups.append(sorted(group))
        return groups

    def _without(self, f: int, used: list[int], kept: list[int], merge: Callable[[int, int], int]) -> int:
        for variable in used:
            if variable not in kept:
                f = merge(*self._cases(f, variable))
        return f

    def _sums_of_products(self, f: int, used: list[int]) -> Iterator[Expression]:
        for target in (f, self._true ^ f):
            terms: list[Expression] = []
            try:
                self._cover(target, target, used, (), terms)
            except _NoShortFormula:
                continue
            expression = joined("OR", terms)
            yield expression if target == f else ~expression

    def _cover(
        self, must: int, may: int, used: list[int], term: tuple[Expression, ...], terms: list[Expression]
    ) -> int:
        """Minato and Morreale's irredundant cover. It adds to `terms`, and gives the rows that they cover."""
        if not must:
            return 0
        if may == self._true:
            terms.append(joined("AND", term))
            if len(terms) > _MOST_TERMS:
                raise _NoShortFormula
            return may
        variable, *rest = used
        (must_low, must_high), (may_low, may_high) = self._cases(must, variable), self._cases(may, variable)
        literal = Expression(self._names[variable])
        high = self._cover(must_high & ~may_low, may_high, rest, (*term, literal), terms)
        low = self._cover(must_low & ~may_high, may_low, rest, (*term, ~literal), terms)
        both = self._cover(must_low & ~low | must_high & ~high, may_low & may_high, rest, term, terms)
        return high & self._ones[variable] | low & self._zeros[variable] | both
