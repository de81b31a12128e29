"""A worked example and all the rows -> one step of descent, written out weight by weight or as matrices."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nnspec.course.trace.example import WorkedExample, equal, output_delta_is_gap
from nnspec.ir.network import Network, roll, unroll
from nnspec.ir.recipe import Training
from nnspec.kernels.backprop import Objective, signals
from nnspec.kernels.examples import Examples
from nnspec.maths.activations import SOFTMAX
from nnspec.report.document import Block, Equations, Heading, Maths, Prose, TextTable
from nnspec.report.notation import Notation

_WHOLE_MATRIX, _ABRIDGED_MATRIX = 6, 4  # rows or columns


class Move(NamedTuple):
    """One step of gradient descent, on unrolled weights."""

    training: Training  # gd, with its defaults
    rate: float
    velocity: np.ndarray  # as the step before left it
    after: np.ndarray
    cost: float  # after


class WorkedStep:
    def __init__(
        self,
        example: WorkedExample,
        objective: Objective,
        weight: float | None,
        loss_sum: float,
        sums: np.ndarray,
    ) -> None:
        """`weight` is the example's own, where rows are weighed. The sums are over all the rows."""
        self.example, self.objective, self.notation = example, objective, example.notation
        self.theta, self.shapes = unroll(example.thetas), example.network.shapes
        self.weight, self.rows = weight, objective.rows
        self.loss_sum = loss_sum
        unfrozen = Objective(objective.source, self.rows, self.shapes, objective.penalty)
        self.cost, gradient = unfrozen.of_sums(self.theta, loss_sum, sums)
        self.squares = float((self.theta**2 * objective.penalised).sum())
        self.sums, self.gradient = roll(sums, self.shapes), roll(gradient, self.shapes)

    def blocks(self, move: Move) -> Iterator[Block]:
        yield from self.example.forward()
        yield Heading("Cost")
        yield from self.example.losses()
        yield from self.mean_cost()
        yield from self.example.backward()
        yield from self.gradients()
        yield from self._updates(move)

    def _mean(self, factors: list[float], total: float) -> str:
        """The example's own share and the other rows', over m."""
        n = self.notation
        if self.weight is not None:
            factors = [self.weight, *factors]
        if self.rows == 1:
            return n.times(*factors)
        return n.fraction.format(f"({n.times(*factors)} + {n.operand(total - np.prod(factors))})", self.rows)

    def _mean_rule(self, *factors: str) -> str:
        n = self.notation
        share = n.times(*factors) if self.weight is None else n.times("w", *factors)
        return share if self.rows == 1 else n.fraction.format(f"({share} + {n.words.format('others')})", "m")

    def mean_cost(self) -> Iterator[Block]:
        n, penalty = self.notation, self.objective.penalty
        rule, worked = self._mean_rule(n.symbol("loss")), self._mean([self.example.loss], self.loss_sum)
        said = "There is one row, so its loss is the mean."
        if self.rows > 1:
            said = (
                f"The cost J is the mean loss of all m = {self.rows:,} rows: this one's, and the others' sum."
            )
        if self.weight is not None:
            said += " Each row counts with its weight w."
        parts = None
        if penalty:
            said += " The penalty adds the squares of all weights but the biases."
            penalty_rule, penalty_worked = self.penalty_terms()
            rule, worked = f"{rule} + {penalty_rule}", f"{worked} + {penalty_worked}"
            parts = (
                f"{n.number(self.loss_sum / self.rows)} + {n.number(penalty * self.squares / 2 / self.rows)}"
            )
        yield Prose(said)
        yield Equations([equal("J", rule, worked, parts, n.number(self.cost))])

    def penalty_terms(self) -> tuple[str, str]:
        """In symbols, and in numbers."""
        n = self.notation
        total = n.total.format("l,i,j") + n.power.format(f"({n.symbol('Theta', 'l', 'i', 'j')})", 2)
        return (
            n.times(n.ratio.format(n.symbol("lambda"), "2m"), total),
            n.times(n.ratio.format(n.number(self.objective.penalty), 2 * self.rows), self.squares),
        )

    def _shown(self) -> Iterator[tuple[int, list[tuple[int, int]]]]:
        """Each Theta's index, last first, with the rows and columns of its shown weights."""
        example = self.example
        for layer in reversed(range(len(self.shapes))):
            yield layer, [(i, j) for i in example.shown[layer + 1] for j in example.columns(layer)]

    def gradients(self) -> Iterator[Block]:
        n, s, penalty = self.notation, self.notation.symbol, self.objective.penalty
        has_biases = self.example.network.biases
        yield Heading("Gradient")
        said = (
            "D is the slope of J along each weight. A row's share is the delta that the weight leads to, "
            "times the a that it comes from"
        )
        said += "; for a bias, that a is 1." if has_biases else "."
        if self.rows > 1:
            said += " The other rows' shares are found in the same way, and summed."
        if penalty and has_biases:
            said += " Biases (j = 0) take no penalty."
        yield Prose(said)
        rule = self._mean_rule(s("delta", "l+1", "i"), s("a", "l", "j"))
        if penalty:
            rule += " + " + n.times(n.ratio.format(s("lambda"), "m"), s("Theta", "l", "i", "j"))
        yield Equations([equal(s("D", "l", "i", "j"), rule)])
        for layer, places in self._shown():
            yield Equations([self._derivative(layer, *place) for place in places])

    def _derivative(self, layer: int, i: int, j: int) -> str:
        n, example, penalty = self.notation, self.example, self.objective.penalty
        factors = [example.delta[layer + 1][i], example.a[layer][j - 1] if j else 1.0]
        worked = self._mean(factors, self.sums[layer][i, j])
        if penalty and j:
            worked += " + " + n.times(
                n.ratio.format(n.number(penalty), self.rows), example.thetas[layer][i, j]
            )
        return equal(n.symbol("D", layer + 1, i + 1, j), worked, n.number(self.gradient[layer][i, j]))

    def update_opening(self, move: Move) -> Iterator[Block]:
        said = f"Each weight moves against its gradient, at the rate {move.rate:g}."
        if move.training.momentum:
            said += " Momentum adds a share of v, the last step's D and momentum term together."
        if move.training.decay:
            said += " Decay shrinks all weights but the biases."
        yield Heading("Update")
        yield Prose(said)

    def update_rule(self, move: Move, *place: int | str) -> str:
        n, s = self.notation, self.notation.symbol
        weight, terms = s("Theta", *place), [s("D", *place)]
        terms += [n.times(s("mu"), s("v", *place))] if move.training.momentum else []
        terms += [n.times(n.words.format("decay"), weight)] if move.training.decay else []
        return f"{weight} := {weight} - {n.times(s('alpha'), _grouped(terms))}"

    def _updates(self, move: Move) -> Iterator[Block]:
        n, s = self.notation, self.notation.symbol
        momentum, decay = move.training.momentum, move.training.decay
        yield from self.update_opening(move)
        yield Equations([self.update_rule(move, "l", "i", "j")])
        velocity, after, free = (
            roll(each, self.shapes) for each in (move.velocity, move.after, self.objective.free)
        )
        for layer, places in self._shown():
            lines = []
            for i, j in places:
                symbol, before = s("Theta", layer + 1, i + 1, j), self.example.thetas[layer][i, j]
                terms = [n.operand(self.gradient[layer][i, j])]
                terms += [n.times(momentum, velocity[layer][i, j])] if momentum else []
                terms += [n.times(decay, before)] if decay and j else []
                moved = f":= {n.number(before)} - {n.times(move.rate, _grouped(terms))}"
                ending = n.number(after[layer][i, j])
                frozen = f"{symbol} = {ending}{n.words.format(' (frozen)')}"
                lines.append(f"{symbol} {moved} = {ending}" if free[layer][i, j] else frozen)
            yield Equations(lines)
        yield from self.update_ending(move)

    def update_ending(self, move: Move) -> Iterator[Block]:
        change = "falls to" if move.cost < self.cost else "rises to"
        if move.cost == self.cost:
            change = "stays at"
        yield Prose(f"With the new weights, the cost {change}:")
        yield Equations([equal("J", self.notation.number(move.cost))])


def _grouped(terms: list[str]) -> str:
    return terms[0] if len(terms) == 1 else f"({' + '.join(terms)})"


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
        self._first = 0 if network.biases else 1  # of a Theta's columns

    def blocks(self, step: WorkedStep, move: Move) -> Iterator[Block]:
        yield from self.forward()
        yield from self._cost(step)
        yield from self._backward()
        yield from self._gradients(step)
        yield from self._updates(step, move)

    def forward(self) -> Iterator[Block]:
        n, s, last = self._n, self._n.symbol, len(self._network.layers)
        yield Heading("Forward pass")
        ones = " A column of 1s stands before each A, for the biases." if self._network.biases else ""
        yield Prose(
            f"Each matrix has a row per example and a column per unit.{ones} The sign ' marks a transpose."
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
        term = n.times("w", n.symbol("loss")) if self._is_weighed else n.symbol("loss")
        rule = n.fraction.format(n.total.format("r") + term, "m")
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
        said = f"The product sums over the rows, of which there are m = {self._m:,}."
        if self._is_weighed:
            said += " Each row of delta is first multiplied by that row's weight w."
        if step.objective.penalty and self._network.biases:
            said += " The bias column takes no penalty."
        yield Prose(said)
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
        yield self._table(name, "row ", self._rows, self._m, values, first)

    def _of_weights(self, name: str, rule: str, theta: np.ndarray) -> Iterator[Block]:
        values, rows = theta[:, self._first :], _shown(len(theta))
        yield Equations([rule + self._size(*values.shape)])
        yield self._table(name, "i = ", rows, len(theta), values[rows], self._first)

    def _size(self, rows: int, columns: int) -> str:
        return self._n.words.format(f"  ({rows} x {columns})")

    def _table(
        self, name: str, label: str, rows: Sequence[int], height: int, values: np.ndarray, first: int
    ) -> TextTable:
        columns = _shown(values.shape[1])
        rest = ["..."] if len(columns) < values.shape[1] else []
        table = [[Maths(name), *(f"j = {column + first}" for column in columns), *rest]]
        for row, following, cells in zip(rows, [*rows[1:], height], values, strict=True):
            table.append(
                [f"{label}{row + 1}", *(Maths(self._n.number(each)) for each in cells[columns]), *rest]
            )
            if following > row + 1:
                table.append(["..."] * len(table[0]))
        return TextTable(table)


def _shown(count: int) -> list[int]:
    return list(range(count if count <= _WHOLE_MATRIX else _ABRIDGED_MATRIX))
