"""The losses, each with its rules; and a last layer's loss and delta, for the kernels and for NumPy."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from nnspec.maths.activations import EXP, LINEAR, SIGMOID, SOFTMAX, SOFTPLUS, Activation
from nnspec.maths.derivative import derivative, kinks
from nnspec.maths.formula import Formula, Tape, Term, evaluate, formula_of


@dataclass(frozen=True)
class Loss:
    """A `loss` statement."""

    name: str  # a key of LOSSES, or a user's own
    setting: float | None = None  # the number after the name
    own: Formula | None = None  # a user's, in the variables h and y

    @property
    def rules(self) -> LossRules:
        return _rules_of(self.own) if self.own else LOSSES[self.name]

    def formula(self) -> Formula:
        """One output's loss, in the variables h and y."""
        return _formula(self)


@cache
def _formula(loss: Loss) -> Formula:
    setting = loss.setting or loss.rules.default_setting
    return formula_of(lambda h, y: loss.rules.formula(h, y, setting), "h", "y")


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
    is_smooth: bool = True  # it has a second derivative
    deviance: float | None = None  # the scores include the mean loss times this


def _huber(h: Term, y: Term, threshold: float) -> Term:
    distance = (h - y).apply("abs")
    squared_part = distance.apply("min", threshold)
    return squared_part * (distance - squared_part * 0.5)


def _poisson(h: Term, y: Term, _: None) -> Term:
    return h - y + y.apply("pick", y * (y.apply("log") - h.apply("log")), 0)


def _gamma(h: Term, y: Term, _: None) -> Term:
    return h.apply("log") - y.apply("log") + y * h.apply("pow", -1) - 1


def _tweedie(h: Term, y: Term, power: float) -> Term:
    one, two = 1 - power, 2 - power
    where_positive = y.apply("pow", two) / (one * two) - y * h.apply("pow", one) / one
    return h.apply("pow", two) / two + y.apply("pick", where_positive, 0)


def _half_deviance(formula: Callable[..., Term], least: float, setting: float | None = None) -> LossRules:
    """Scaling the targets scales these losses, and so leaves their best model as it is."""
    return LossRules(formula, setting, EXP, (EXP, SOFTPLUS), (least, math.inf), power=0.5, deviance=2)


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
    "poisson": _half_deviance(_poisson, 0),
    "gamma": _half_deviance(_gamma, math.ulp(0)),
    "tweedie": _half_deviance(_tweedie, 0, 1.5),
    "quantile": LossRules(
        lambda h, y, level: ((y - h) * level).apply("max", (h - y) * (1 - level)),
        best_constant=_by_bisection,
        is_smooth=False,
        deviance=1,
    ),
}
CROSS_ENTROPY = Loss("cross_entropy")
SQUARED = Loss("squared")


@cache
def _rules_of(own: Formula) -> LossRules:
    """Its link keeps h where the formula has a value."""
    below, above = np.isfinite(evaluate(own, h=[-3.0, 3.0], y=0.5))
    return LossRules(
        lambda h, y, _: own.fold(h.tape.table(), h=h, y=y),
        link=LINEAR if below else EXP if above else SIGMOID,
        scales_targets=False,
        best_constant=_by_bisection,
        power=0.5,
        is_smooth=not kinks(own),
        deviance=1,
    )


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
    composed = loss_term(loss, h, y).formula()
    return composed, derivative(composed, "z")


def loss_term(loss: Loss, h: Term, y: Term) -> Term:
    """Where h is an exp or a sigmoid, the loss is written on its operand, so that h is never rounded."""
    tape, table = h.tape, h.tape.table()
    operation, operands, _ = tape.steps[h.index]
    if operation == "sigmoid" and loss == CROSS_ENTROPY:
        z = Term(tape, operands[0])
        return z.apply("softplus") - y * z
    if operation == "exp":
        z = Term(tape, operands[0])
        table["log"] = lambda x: z if x == h else x.apply("log")
        table["pow"] = lambda x, power: (z * power).apply("exp") if x == h else x.apply("pow", power)
    return loss.formula().fold(table, h=h, y=y)


@cache
def _curvature(loss: Loss) -> Formula:
    """The second derivative as it is on average, where y is h. That is never negative (Fisher scoring)."""
    if loss == CROSS_ENTROPY:
        return formula_of(lambda h: (h * (1 - h)).apply("pow", -1), "h")
    tape, second = Tape(), _derivatives(loss)[1]
    usual = tape.copy(second.with_values({"y": "h"}))
    return (usual.apply("pick", usual, tape.copy(second).apply("abs")) if loss.own else usual).formula()


def slope_and_curvature(loss: Loss, h: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Along h. A loss with a kink gets its mean curvature over a stretch as wide as a usual error."""
    first, h = _derivatives(loss)[0], _inside(loss, h)
    if loss.rules.is_smooth:
        curvature = evaluate(_curvature(loss), h=h, y=y)
    else:
        width = np.abs(h - y).mean() / 2 + 1e-12
        curvature = (evaluate(first, h=h + width, y=y) - evaluate(first, h=h - width, y=y)) / (2 * width)
    if loss != SQUARED:  # as where h is 0, since there was no exposure
        curvature = np.where(np.isfinite(curvature), np.abs(curvature), 0)
    return evaluate(first, h=h, y=y), curvature


def losses_at(loss: Loss, h: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each output's own. Where a law gives a probability of exactly 0 or 1, a right row costs nothing."""
    return evaluate(loss.formula(), h=_inside(loss, h), y=y)


def _inside(loss: Loss, h: np.ndarray) -> np.ndarray:
    return np.where(h == 1, 1 - 1e-16, np.where(h == 0, 1e-100, h)) if loss == CROSS_ENTROPY else h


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
    first, curvature = slope_and_curvature(loss, h, y)
    return through_activation(first), through_activation(curvature * through_activation(directions))
