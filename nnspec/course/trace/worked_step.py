"""A worked example and all the training rows -> the cost, the gradient and the update, written out."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nnspec.course.trace.worked_example import WorkedExample, equal
from nnspec.ir.network import roll, unroll
from nnspec.ir.recipe import Training
from nnspec.kernels.objective import Objective
from nnspec.report.document import Block, Equations, Heading, Prose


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
        self.weight, self.rows = [] if weight is None else [weight], objective.rows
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
        n, factors = self.notation, [*self.weight, *factors]
        if self.rows == 1:
            return n.times(*factors)
        return n.fraction.format(f"({n.times(*factors)} + {n.operand(total - np.prod(factors))})", self.rows)

    def _mean_rule(self, *factors: str) -> str:
        n = self.notation
        share = n.times(*["w"] * len(self.weight), *factors)
        return share if self.rows == 1 else n.fraction.format(f"({share} + {n.words.format('others')})", "m")

    def mean_cost(self) -> Iterator[Block]:
        n, penalty = self.notation, self.objective.penalty
        rule, worked = self._mean_rule(n.symbol("loss")), self._mean([self.example.loss], self.loss_sum)
        said = "There is one row, so its loss is the mean."
        if self.rows > 1:
            said = (
                f"The cost J is the mean loss of all m = {self.rows:,} rows: this one's, and the others' sum."
            )
        if self.weight:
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
        yield Prose(
            "D is the slope of J along each weight. A row's share is the delta that the weight leads to, "
            f"times the a that it comes from{'; for a bias, that a is 1' * has_biases}."
            + " The other rows' shares are found in the same way, and summed." * (self.rows > 1)
            + " Biases (j = 0) take no penalty." * bool(penalty and has_biases)
        )
        rule = self._mean_rule(s("delta", "l+1", "i"), s("a", "l", "j"))
        if penalty:
            rule += " + " + n.times(n.ratio.format(s("lambda"), "m"), s("Theta", "l", "i", "j"))
        yield Equations([equal(s("D", "l", "i", "j"), rule)])
        for layer, places in self._shown():
            yield Equations([self._slope(layer, *place) for place in places])

    def _slope(self, layer: int, i: int, j: int) -> str:
        n, example, penalty = self.notation, self.example, self.objective.penalty
        factors = [example.delta[layer + 1][i], example.a[layer][j - 1] if j else 1.0]
        worked = self._mean(factors, self.sums[layer][i, j])
        if penalty and j:
            worked += " + " + n.times(
                n.ratio.format(n.number(penalty), self.rows), example.thetas[layer][i, j]
            )
        return equal(n.symbol("D", layer + 1, i + 1, j), worked, n.number(self.gradient[layer][i, j]))

    def update_opening(self, move: Move) -> Iterator[Block]:
        momentum, decay = move.training.momentum, move.training.decay
        yield Heading("Update")
        yield Prose(
            f"Each weight moves against its gradient, at the rate {move.rate:g}."
            + " Momentum adds a share of v, the last step's D and momentum term together." * bool(momentum)
            + " Decay shrinks all weights but the biases." * bool(decay)
        )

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
        change = "falls to" if move.cost < self.cost else "stays at" if move.cost == self.cost else "rises to"
        yield Prose(f"With the new weights, the cost {change}:")
        yield Equations([equal("J", self.notation.number(move.cost))])


def _grouped(terms: list[str]) -> str:
    return terms[0] if len(terms) == 1 else f"({' + '.join(terms)})"
