"""A network and all its rows -> one step in the vectorised form, with a matrix for each stage."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from nnspec.course.trace.worked_example import equal, output_delta_is_gap
from nnspec.course.trace.worked_step import Move, WorkedStep
from nnspec.ir.network import Network, roll, unroll
from nnspec.kernels.backprop import signals
from nnspec.kernels.examples import Examples
from nnspec.maths.activations import SOFTMAX
from nnspec.report.document import Block, Equations, Heading, Maths, Prose, TextTable
from nnspec.report.notation import Notation

_WHOLE, _ABRIDGED = 6, 4  # rows or columns of a matrix


class WorkedMatrices:
    """As the course's vectorised exercises have it: a row per example, and a column per unit."""

    def __init__(self, network: Network, examples: Examples, index: int, notation: Notation) -> None:
        """`index` is the row that is always shown."""
        self._network, self._n = network, notation
        self._rows = sorted({*_shown(len(examples)), index})
        self._m, self._is_weighed = len(examples), examples.weights is not None
        shown = replace(examples.take(np.array(self._rows)).expanded(), weights=None)
        found = signals(network, unroll(network.thetas), shown)
        self._z, self._a, self._delta = ([shown.inputs, *each] for each in (found.z, found.a, found.delta))
        self._y, self._losses = shown.dense_targets(self._network.sizes[-1]), found.losses
        self._first = int(not self._network.biases)  # of a Theta's columns

    def blocks(self, step: WorkedStep, move: Move) -> Iterator[Block]:
        yield from self.forward()
        yield from self._cost(step)
        yield from self._backward()
        yield from self._gradients(step)
        yield from self._updates(step, move)

    def forward(self) -> Iterator[Block]:
        n, s, last = self._n, self._n.symbol, len(self._network.layers)
        yield Heading("Forward pass")
        yield Prose(
            "Each matrix has a row per example and a column per unit."
            + " A column of 1s stands before each A, for the biases." * self._network.biases
            + " The sign ' marks a transpose."
        )
        for layer, activation in enumerate(self._network.activations, 1):
            source = "X" if layer == 1 else f"g({s('Z', layer)})"
            values = np.insert(self._a[layer - 1], 0, 1, axis=1)[:, self._first :]
            rule = source if self._first else f"[1{n.words.format(' ')}{source}]"
            yield from self._of_examples(s("A", layer), rule, values, self._first)
            yield Prose(f"Layer {layer + 1} uses {activation.name}.")
            rule = n.times(s("A", layer), n.transposed(s("Theta", layer)))
            yield from self._of_examples(s("Z", layer + 1), rule, self._z[layer])
        yield from self._of_examples("H", f"g({s('Z', last + 1)})", self._a[last])

    def _cost(self, step: WorkedStep) -> Iterator[Block]:
        n = self._n
        yield Heading("Cost")
        yield from self._of_examples("Y", None, self._y)
        yield from self._of_examples(n.symbol("loss"), None, self._losses[:, None])
        rule = n.fraction.format(
            n.total.format("r") + n.times(*["w"] * self._is_weighed, n.symbol("loss")), "m"
        )
        worked = n.fraction.format(n.number(step.loss_sum), self._m)
        if step.objective.penalty:
            penalty_rule, penalty = step.penalty_terms()
            rule, worked = f"{rule} + {penalty_rule}", f"{worked} + {penalty}"
        yield Equations([equal("J", rule, worked, n.number(step.cost))])

    def _backward(self) -> Iterator[Block]:
        n, s, network = self._n, self._n.symbol, self._network
        last, times = len(network.layers), n.letters.get(".*", ".*")
        yield Heading("Backward pass")
        if output_delta_is_gap(network):
            rule = "H - Y"
        elif network.activations[-1] == SOFTMAX:
            yield Prose("E is the slope of the loss along H. The sum runs along each row.")
            rule = f"H {times} (E - {n.total.format('k')}H {times} E)"
        else:
            is_squared = network.loss is not None and network.loss.name == "squared"
            if not is_squared:
                yield Prose("E is the slope of the loss along H.")
            rule = f"{'(H - Y)' if is_squared else 'E'} {times} g'({s('Z', last + 1)})"
        yield from self._of_examples(s("delta", last + 1), rule, self._delta[last])
        if last > 1 and network.biases:
            yield Prose("W is Theta without its bias column, since no delta goes back to the 1s.")
        for layer in reversed(range(1, last)):
            back = n.times(s("delta", layer + 2), s("W" if network.biases else "Theta", layer + 1))
            rule = f"({back}) {times} g'({s('Z', layer + 1)})"
            yield from self._of_examples(s("delta", layer + 1), rule, self._delta[layer])

    def _gradients(self, step: WorkedStep) -> Iterator[Block]:
        n, s = self._n, self._n.symbol
        yield Heading("Gradient")
        yield Prose(
            f"The product sums over the rows, of which there are m = {self._m:,}."
            + " Each row of delta is first multiplied by that row's weight w." * self._is_weighed
            + " The bias column takes no penalty." * bool(step.objective.penalty and not self._first)
        )
        for layer in reversed(range(1, len(step.shapes) + 1)):
            rule = n.fraction.format(n.times(n.transposed(s("delta", layer + 1)), s("A", layer)), "m")
            if step.objective.penalty:
                weights = s("Theta", layer) if self._first else f"[0{n.words.format(' ')}{s('W', layer)}]"
                rule += " + " + n.times(n.ratio.format(s("lambda"), "m"), weights)
            yield from self._of_weights(s("D", layer), f"{s('D', layer)} = {rule}", step.gradient[layer - 1])

    def _updates(self, step: WorkedStep, move: Move) -> Iterator[Block]:
        s = self._n.symbol
        yield from step.update_opening(move)
        if not all(free[:, self._first :].all() for free in roll(step.objective.free, step.shapes)):
            yield Prose("Frozen weights stay as they are.")
        for layer, after in enumerate(roll(move.after, step.shapes), 1):
            yield from self._of_weights(s("Theta", layer), step.update_rule(move, layer), after)
        yield from step.update_ending(move)

    def _of_examples(
        self, name: str, rule: str | None, values: np.ndarray, first: int = 1
    ) -> Iterator[Block]:
        """`values` has the shown rows alone."""
        yield Equations([equal(name, rule) + self._size(self._m, values.shape[1])])
        yield self._grid(name, "row ", self._rows, self._m, values, first)

    def _of_weights(self, name: str, rule: str, theta: np.ndarray) -> Iterator[Block]:
        values, rows = theta[:, self._first :], _shown(len(theta))
        yield Equations([rule + self._size(*values.shape)])
        yield self._grid(name, "i = ", rows, len(theta), values[rows], self._first)

    def _size(self, rows: int, columns: int) -> str:
        return self._n.words.format(f"  ({rows} x {columns})")

    def _grid(
        self, name: str, label: str, rows: Sequence[int], height: int, values: np.ndarray, first: int
    ) -> TextTable:
        columns = _shown(values.shape[1])
        rest = ["..."] * (len(columns) < values.shape[1])
        grid = [[Maths(name), *(f"j = {column + first}" for column in columns), *rest]]
        for row, following, cells in zip(rows, [*rows[1:], height], values, strict=True):
            grid.append(
                [f"{label}{row + 1}", *(Maths(self._n.number(each)) for each in cells[columns]), *rest]
            )
            if following > row + 1:
                grid.append(["..."] * len(grid[0]))
        return TextTable(grid)


def _shown(count: int) -> list[int]:
    return list(range(count if count <= _WHOLE else _ABRIDGED))
