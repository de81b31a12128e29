"""A network and its rows -> the right gradient, and the gradients that well-known mistakes would give."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from nnspec.ir.network import Network, roll, unroll
from nnspec.kernels.backprop import Backprop, signals
from nnspec.kernels.examples import Examples
from nnspec.kernels.objective import Objective
from nnspec.maths.activations import SIGMOID
from nnspec.maths.derivative import derivative
from nnspec.maths.losses import CROSS_ENTROPY
from nnspec.maths.numeric import evaluate


class Mistake(NamedTuple):
    name: str
    advice: str


BIAS_REGULARISED = Mistake("bias regularised", "add (lambda/m) Theta to every column but the first")
PENALTY_LEFT_OUT = Mistake("penalty left out", "add (lambda/m) Theta to every column but the first")
MEAN_MISSING = Mistake("1/m missing", "divide the sum over the rows by their number, m")
WRONG_SIGN = Mistake("wrong sign", "the output's delta starts from h - y, and the gradient points uphill")
ROW_MAJOR = Mistake("row-major unrolling", "unroll column by column: Theta(:), or ravel(order='F') in NumPy")
SLOPE_OMITTED = Mistake("slope omitted", "multiply each delta by g'(z), the slope of its activation")
SLOPE_OF_A = Mistake(
    "slope taken of a in place of z", "use g'(z): a is g(z) already, so g'(a) applies g twice"
)
EXTRA_SLOPE = Mistake("extra slope at the output", "with cross-entropy the delta is h - y, with no g'(z)")
LABELS_SHIFTED = Mistake("labels shifted by one", "the lowest label belongs to the first output unit")
BIASES_MISSING = Mistake(
    "biases left at zero", "put a 1 before each layer's a, so that column 0 sums the deltas"
)
ALL_ZEROS = Mistake("all zeros", "the gradient was never filled in, or was saved before it was")


class Gradients:
    """All are unrolled and in float64. `right` is `data` + `penalty`."""

    def __init__(self, network: Network, examples: Examples) -> None:
        assert network.penalty != "auto"
        self._network = replace(network, precision="float64").with_thetas(network.thetas)
        examples = examples.expanded()
        self._examples = replace(examples, inputs=np.asarray(examples.inputs, np.float64))
        self.theta, self.strength, self.rows = unroll(network.thetas), network.penalty or 0.0, len(examples)
        objective = self._objective(self._examples)
        self._penalised = objective.penalised
        self.data = objective.cost_and_gradient(self.theta)[1]
        self.unit_penalty = self.theta * self._penalised / self.rows
        self.penalty = self.strength * self.unit_penalty
        self.right = self.data + self.penalty
        self._signals = signals(self._network, self.theta, replace(self._examples, weights=None))
        self._y = examples.dense_targets(network.sizes[-1])

    def _objective(self, examples: Examples) -> Objective:
        return Objective(Backprop(self._network, examples), self.rows, self._network.shapes)

    def sizes(self) -> np.ndarray:
        """For each weight, the largest sum of absolute terms in its layer. Rounding errors grow with that."""
        inputs = [self._examples.inputs, *self._signals.a]
        terms = self._mean(list(map(np.abs, self._signals.delta)), list(map(np.abs, inputs)))
        layers = roll(terms + np.abs(self.penalty), self._network.shapes)
        return np.concatenate([np.full(layer.size, layer.max()) for layer in layers])

    def mistaken(self) -> Iterator[tuple[Mistake, np.ndarray]]:
        """A mistake comes once for each way of making it."""
        data, penalty, right = self.data, self.penalty, self.right
        yield BIAS_REGULARISED, data + self.strength / self.rows * self.theta
        yield PENALTY_LEFT_OUT, data
        yield MEAN_MISSING, right * self.rows
        yield MEAN_MISSING, data * self.rows + penalty
        yield WRONG_SIGN, -right
        yield WRONG_SIGN, penalty - data
        yield ROW_MAJOR, np.concatenate([layer.ravel() for layer in roll(right, self._network.shapes)])
        yield BIASES_MISSING, right * self._penalised
        yield ALL_ZEROS, np.zeros_like(right)
        for targets in self._shifted_targets():
            objective = self._objective(replace(self._examples, targets=targets))
            yield LABELS_SHIFTED, objective.cost_and_gradient(self.theta)[1] + penalty
        for mistake, gradient in self._wrong_slopes():
            yield mistake, gradient + penalty

    def _shifted_targets(self) -> Iterator[np.ndarray]:
        """The label that falls off one end comes round to the other, or is lost."""
        if self._y.shape[1] > 1 and np.isin(self._y, (0, 1)).all():
            for shift, wraps in product((1, -1), (True, False)):
                targets = np.roll(self._y, shift, axis=1).astype(np.float64)
                targets[:, min(shift, 0)] *= wraps
                yield targets

    def _wrong_slopes(self) -> Iterator[tuple[Mistake, np.ndarray]]:
        network, found = self._network, self._signals
        assert network.loss
        formulas = [each.formula and derivative(each.formula, "z") for each in network.activations]
        of_z, of_a = (
            [evaluate(formula, z=at) for formula, at in zip(formulas, values, strict=True) if formula]
            for values in (found.z, found.a)
        )
        delta, ones = found.delta[-1], [np.ones(())] * len(formulas)
        if network.loss == CROSS_ENTROPY and network.activations[-1] == SIGMOID:
            yield EXTRA_SLOPE, self._sent_back(delta * of_z[-1], of_z)
        for mistake, slopes in ((SLOPE_OMITTED, ones), (SLOPE_OF_A, of_a)):
            yield mistake, self._sent_back(delta, slopes)
            if network.loss != CROSS_ENTROPY and formulas[-1]:  # the output's delta has a slope of its own
                wrong = (
                    evaluate(derivative(network.loss.formula(), "h"), h=found.a[-1], y=self._y) * slopes[-1]
                )
                yield mistake, self._sent_back(wrong, slopes)
                yield mistake, self._sent_back(wrong, of_z)

    def _sent_back(self, delta: np.ndarray, slopes: list[np.ndarray]) -> np.ndarray:
        """The gradient from an output delta and hidden slopes of which one is wrong: no kernel gives that."""
        deltas, thetas = [delta], self._network.thetas
        for layer in reversed(range(1, len(thetas))):
            deltas.insert(0, deltas[0] @ thetas[layer][:, 1:] * slopes[layer - 1])
        return self._mean(deltas, [self._examples.inputs, *self._signals.a])

    def _mean(self, deltas: list[np.ndarray], inputs: list[np.ndarray]) -> np.ndarray:
        if (weights := self._examples.weights) is not None:
            deltas = [delta * weights[:, None] for delta in deltas]
        pairs = zip(deltas, inputs, strict=False)
        return unroll([np.column_stack([delta.sum(axis=0), delta.T @ a]) for delta, a in pairs]) / self.rows
