"""Gates and Boolean formulas -> their truth tables, and layers of sigmoid units that compute them."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

NEGATED = {"NAND": "AND", "NOR": "OR", "XNOR": "XOR"}
OPERATORS = ("NOT", *NEGATED, *NEGATED.values())
# Each input is off by up to sigmoid(-GAIN / 2), and a gate adds these errors up. Past this many inputs
# the weights are doubled, which squares the error.
_PLAIN_FAN_IN = 100
GATES = ("AND", "OR", "NAND", "NOR", "NOT")  # NOT takes one input, the others any number
GAIN = 20.0  # the weight of one input; z is then at least half of it away from 0


class Operator(NamedTuple):
    name: str  # one of OPERATORS
    operands: int


Boolean = Sequence[str | Operator]  # variables and operators in postfix order, so that nothing recurses


def variables_of(formula: Boolean) -> tuple[str, ...]:
    """In order of first use."""
    return tuple(dict.fromkeys(item for item in formula if isinstance(item, str)))


def input_rows(count: int) -> np.ndarray:
    """Every row of `count` bits, counting up in binary with the first column highest."""
    return (np.arange(2**count)[:, None] >> np.arange(count)[::-1] & 1).astype(bool)


def truth_values(formula: Boolean, variables: Sequence[str]) -> np.ndarray:
    """The formula's value on each of `input_rows`."""
    columns = dict(zip(variables, map(np.packbits, input_rows(len(variables)).T), strict=True))
    combine = {"AND": np.bitwise_and, "OR": np.bitwise_or, "XOR": np.bitwise_xor}
    stack: list[np.ndarray] = []
    for item in formula:
        if isinstance(item, str):
            stack.append(columns[item])
            continue
        value = stack.pop()
        for _ in range(item.operands - 1):
            value = combine[NEGATED.get(item.name, item.name)](value, stack.pop())
        stack.append(value if item.name in combine else ~value)
    return np.unpackbits(stack[0], count=2 ** len(variables)).astype(bool)


class _Signal(NamedTuple):
    """An input or a gate. Negation costs no unit: whatever reads the signal flips a weight."""

    node: int
    negated: bool = False

    def __invert__(self) -> "_Signal":
        return _Signal(self.node, not self.negated)


_Gate = tuple[str, tuple[_Signal, ...]]  # AND or OR, and what it reads


class Circuit:
    """Named outputs as shared AND and OR gates. An output's formula may use earlier outputs."""

    def __init__(self, inputs: Sequence[str], outputs: Mapping[str, Boolean]) -> None:
        self._nodes: dict[_Gate, int] = {}
        self._depths = [0] * len(inputs)
        signals = {name: _Signal(node) for node, name in enumerate(inputs)}
        for name, formula in outputs.items():
            signals[name] = self._build(formula, signals)
        self._outputs = [signals[name] for name in outputs]
        self._gates = {node: gate for gate, node in self._nodes.items()}
        self._depth = max(1, *(self._depths[signal.node] for signal in self._outputs))
        self._layers_of = self._place()

    @property
    def sizes(self) -> list[int]:
        """Of each layer, inputs first. Known before any weights are allocated."""
        changes = [0] * (self._depth + 1)
        for layers in self._layers_of:
            changes[layers.start] += 1
            changes[layers.stop] -= 1
        return [*accumulate(changes[:-1]), len(self._outputs)]

    def thetas(self) -> list[np.ndarray]:
        layers: list[list[_Signal]] = [[] for _ in range(self._depth)]
        for node, held_in in enumerate(self._layers_of):
            for layer in held_in:
                layers[layer].append(_Signal(node))
        layers.append(self._outputs)
        fan_in = max((len(signals) for _, signals in self._nodes), default=1)
        gain = 1 if fan_in <= _PLAIN_FAN_IN else 2
        return [gain * self._theta(layer, layers) + 0.0 for layer in range(1, len(layers))]

    def _theta(self, layer: int, layers: list[list[_Signal]]) -> np.ndarray:
        columns = {signal.node: column for column, signal in enumerate(layers[layer - 1], 1)}
        theta = np.zeros((len(layers[layer]), len(columns) + 1))
        for row, unit in zip(theta, layers[layer], strict=True):
            carried = self._depths[unit.node] < layer
            name, signals = ("OR", (_Signal(unit.node),)) if carried else self._gates[unit.node]
            row[0] = gate_weights(name, len(signals))[0] + GAIN * sum(each.negated for each in signals)
            for signal in signals:
                row[columns[signal.node]] += -GAIN if signal.negated else GAIN
            if unit.negated:
                row *= -1
        return theta

    def _place(self) -> list[range]:
        """The layers before the last that hold each node: from its own up to its last reader's."""
        last_read = [max(depth, 1) for depth in self._depths]
        for signal in self._outputs:
            last_read[signal.node] = self._depth
        for node, (_, signals) in self._gates.items():
            for signal in signals:
                last_read[signal.node] = max(last_read[signal.node], self._depths[node])
        return list(map(range, self._depths, last_read))

    def _build(self, formula: Boolean, signals: Mapping[str, _Signal]) -> _Signal:
        stack: list[_Signal] = []
        for item in formula:
            if isinstance(item, str):
                stack.append(signals[item])
            else:
                stack[-item.operands :] = [self._apply(item.name, stack[-item.operands :])]
        return stack[0]

    def _apply(self, name: str, signals: list[_Signal]) -> _Signal:
        if name == "NOT":
            return ~signals[0]
        if name in NEGATED:
            return ~self._apply(NEGATED[name], signals)
        if name != "XOR":
            return self._gate(name, signals)
        while len(signals) > 1:  # in pairs, so that a long chain needs few layers
            pairs = zip(signals[::2], signals[1::2], strict=False)
            signals = [~self._same(a, b) for a, b in pairs] + signals[len(signals) // 2 * 2 :]
        return signals[0]

    def _same(self, a: _Signal, b: _Signal) -> _Signal:
        return self._gate("OR", [self._gate("AND", [a, b]), self._gate("AND", [~a, ~b])])

    def _gate(self, name: str, operands: Iterable[_Signal]) -> _Signal:
        signals = tuple(sorted(set(operands)))
        if len(signals) == 1:
            return signals[0]
        if (name, signals) not in self._nodes:
            self._nodes[name, signals] = len(self._depths)
            self._depths.append(1 + max(self._depths[signal.node] for signal in signals))
        return _Signal(self._nodes[name, signals])


def gate_weights(name: str, inputs: int) -> np.ndarray:
    """AND with two inputs is [-30 20 20]."""
    needed = inputs if name in ("AND", "NAND") else 1
    weights = np.full(inputs + 1, GAIN)
    weights[0] = GAIN * (0.5 - needed)
    return weights if name in ("AND", "OR") else -weights
