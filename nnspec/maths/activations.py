"""The built-in activations. A user's own is the same record with another formula."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from nnspec.maths.formula import Formula, Term, evaluate, formula_of


@dataclass(frozen=True)
class Activation:
    name: str
    formula: Formula | None  # in the variable z; None for softmax, which needs the whole layer
    bounds: tuple[float, float] | None = None  # of its values, where they are known
    # The z that gives these values. A loss's link needs it, to start from the best constant.
    inverse: Callable[[np.ndarray], np.ndarray] | None = field(default=None, compare=False, repr=False)

    @property
    def built_in(self) -> bool:
        return ACTIVATIONS.get(self.name) == self

    @property
    def never_falls(self) -> bool:
        """As far as some thousands of points show."""
        sizes = np.geomspace(1e-4, 1e12, 8000)
        values = self.of(np.array([*-sizes[::-1], 0, *sizes]))
        return self.formula is not None and bool((values[1:] >= values[:-1] - 1e-15).all())

    def of(self, z: np.ndarray) -> np.ndarray:
        """Its values in float64, for z with the units along its last axis."""
        if self.formula is not None:
            return evaluate(self.formula, z=z)
        powers = np.exp(z - z.max(axis=-1, keepdims=True), dtype=float)
        return powers / powers.sum(axis=-1, keepdims=True)


LEAK = 0.01


def _define(
    name: str,
    build: Callable[[Term], Term],
    bounds: tuple[float, float] | None = None,
    inverse: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Activation:
    return Activation(name, formula_of(build, "z"), bounds, inverse)


def _log(probabilities: np.ndarray) -> np.ndarray:
    """Finite, even for a class that never occurs."""
    return np.log(np.clip(probabilities, 1e-4, 1 - 1e-4))


def _logit(probabilities: np.ndarray) -> np.ndarray:
    return _log(probabilities) - _log(1 - probabilities)


SIGMOID = _define("sigmoid", lambda z: z.apply("sigmoid"), (0, 1), _logit)
TANH = _define("tanh", lambda z: z.apply("tanh"), (-1, 1))
RELU = _define("relu", lambda z: z.apply("max", 0), (0, float("inf")))
LINEAR = _define("linear", lambda z: z, inverse=np.asarray)
EXP = _define("exp", lambda z: z.apply("exp"), (0, float("inf")), lambda h: np.log(np.maximum(h, 1e-9)))
SOFTPLUS = _define("softplus", lambda z: z.apply("softplus"), (0, float("inf")))
STEP = _define("step", lambda z: z.apply("step"), (0, 1))
SOFTMAX = Activation("softmax", None, (0, 1), _log)

ACTIVATIONS = {
    activation.name: activation
    for activation in (
        SIGMOID,
        TANH,
        RELU,
        _define("leaky_relu", lambda z: z.apply("max", z * LEAK)),
        SOFTPLUS,
        EXP,
        _define("silu", lambda z: z * z.apply("sigmoid")),
        LINEAR,
        STEP,
        SOFTMAX,
    )
}
