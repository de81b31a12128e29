"""The losses, each with its rules; and a last layer's loss and delta, for the kernels and for NumPy."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from nnspec.maths.activations import LINEAR, SIGMOID, SOFTMAX, Activation
from nnspec.maths.derivative import derivative
from nnspec.maths.formula import Formula, Tape, Term, evaluate, formula_of


@dataclass(frozen=True)
class Loss:
    """A `loss` statement."""

    name: str  # a key of LOSSES
    setting: float | None = None  # the number after the name

    @property
    def rules(self) -> LossRules:
        return LOSSES[self.name]

    def formula(self) -> Formula:
        """One output's loss, in the variables h and y."""
        setting = self.setting or self.rules.default_setting
        return formula_of(lambda h, y: self.rules.formula(h, y, setting), "h", "y")


def _mean(loss: Loss, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (y * weights[:, None]).sum(axis=0) / (weights.sum() or 1)


def _by_bisection(loss: Loss, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Where the rows' derivatives cancel. For the absolute loss, that is the median."""
    low, high = y.min(axis=0), y.max(axis=0)
    for _ in range(30):
        middle = (low + high) / 2
        rises = _mean(loss, evaluate(_derivatives(loss)[0], h=middle, y=y), weights) > 0
        low, high = np.where(rises, low, middle), np.where(rises, middle, high)
    return (low + high) / 2


@dataclass(frozen=True)
class LossRules:
    """All that the other stages ask of a loss. The defaults suit a distance between h and y."""

    formula: Callable[..., Term]  # of h, y and the setting
    default_setting: float | None = None
    link: Activation = LINEAR  # the last layer's for a quantity, unless the spec names another
    activations: tuple[Activation, ...] | None = None  # the only ones that it can follow
    targets: tuple[float, float] | None = None  # the lowest and highest that it allows
    scales_targets: bool = True
    # From the loss, the targets and the rows' weights: the best h for a model that sees no inputs.
    best_constant: Callable[[Loss, np.ndarray, np.ndarray], np.ndarray] = _mean
    measure: str = "error"  # what a message calls its mean
    power: float = 1.0  # the measure is the mean loss to this power, times a constant
    is_smooth: bool = True  # it has a second derivative, which `lm` needs


def _huber(h: Term, y: Term, threshold: float) -> Term:
    distance = (h - y).apply("abs")
    squared_part = distance.apply("min", threshold)
    return squared_part * (distance - squared_part * 0.5)


LOSSES = {
    "cross_entropy": LossRules(
        lambda h, y, _: -(y * h.apply("log") + (1 - y) * (1 - h).apply("log")),
        link=SIGMOID,
        activations=(SIGMOID, SOFTMAX),
        targets=(0, 1),
        scales_targets=False,
        measure="log loss",
    ),
    "squared": LossRules(lambda h, y, _: (h - y) * (h - y) * 0.5, power=0.5),
    "absolute": LossRules(lambda h, y, _: (h - y).apply("abs"), best_constant=_by_bisection, is_smooth=False),
    "huber": LossRules(_huber, default_setting=1.0, best_constant=_by_bisection, power=0.5, is_smooth=False),
}
CROSS_ENTROPY = Loss("cross_entropy")
SQUARED = Loss("squared")


@cache
def _derivatives(loss: Loss) -> tuple[Formula, Formula]:
    """The first and the second, along h."""
    first = derivative(loss.formula(), "h")
    return first, derivative(first, "h")


@cache
def loss_and_delta(activation: Activation, loss: Loss) -> tuple[Formula, Formula]:
    """One output's loss and its derivative along z, in the variables z and y. Not for softmax."""
    assert activation.formula is not None
    tape = Tape()
    z, y = tape.variable("z"), tape.variable("y")
    h = activation.formula.fold(tape.table(), z=z)
    if loss == CROSS_ENTROPY and h == z.apply("sigmoid"):
        # Written on z, so that it stays finite where h rounds to 0 or 1.
        value = z.apply("max", 0) - y * z + (-z.apply("abs")).apply("softplus")
        return value.formula(), (h - y).formula()
    composed = loss.formula().fold(tape.table(), h=h, y=y).formula()
    return composed, derivative(composed, "z")


def row_losses(activation: Activation, loss: Loss, z: np.ndarray, y: np.ndarray) -> np.ndarray:
    """From the formulas that the kernels compile. z and y are rows x output units; z may stack several."""
    if activation != SOFTMAX:
        return evaluate(loss_and_delta(activation, loss)[0], z=z, y=y).sum(axis=-1)
    if loss != CROSS_ENTROPY:
        return evaluate(loss.formula(), h=activation.of(z), y=y).sum(axis=-1)
    z = np.subtract(z, z.max(axis=-1, keepdims=True), dtype=float)
    given = np.einsum("...k,...k->...", z, y)
    return np.log(np.exp(z, out=z).sum(axis=-1)) - given


def deltas_and_curvature(
    activation: Activation, loss: Loss, z: np.ndarray, y: np.ndarray, directions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The loss's derivatives along z, and its Gauss-Newton curvature times each direction of z."""
    h = activation.of(z)
    slopes = None if activation.formula is None else evaluate(derivative(activation.formula, "z"), z=z)

    def through_activation(change: np.ndarray) -> np.ndarray:
        if slopes is None:  # softmax
            return h * (change - (h * change).sum(axis=-1, keepdims=True))
        return slopes * change

    if loss == CROSS_ENTROPY:  # its own curvature cancels one factor of the activation's derivative
        return h - y, through_activation(directions)
    first, second = _derivatives(loss)
    if loss.rules.is_smooth:
        curvature = evaluate(second, h=h, y=y)
    else:  # the mean curvature over a stretch as wide as a usual error
        width = np.abs(h - y).mean() / 2 + 1e-12
        curvature = (evaluate(first, h=h + width, y=y) - evaluate(first, h=h - width, y=y)) / (2 * width)
    deltas = through_activation(evaluate(first, h=h, y=y))
    return deltas, through_activation(curvature * through_activation(directions))
