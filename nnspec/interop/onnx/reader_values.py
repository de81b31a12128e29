"""What a value in an ONNX graph is, as a function of the input: dense layers, built up operator by operator.

No record here ever changes, so a value that feeds two operators means the same to both.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from nnspec.maths.activations import ACTIVATIONS, SOFTMAX, Activation
from nnspec.maths.formula import Formula, Tape, Term

_BUILT_IN = {activation.formula: activation for activation in ACTIVATIONS.values()}


class Unfit(Exception):
    """Why an operator cannot be taken as it is used."""


def demand(condition: object, reason: str) -> None:
    if not condition:
        raise Unfit(reason)


@dataclass(frozen=True, eq=False)
class Flow:
    """(a - center) * factor + shift, where a is the input or else the last layer's activation."""

    row: tuple[int, ...]  # the shape of one example
    batched: bool = True  # an axis of examples comes first
    thetas: tuple[np.ndarray, ...] = ()
    hidden: tuple[Formula, ...] = ()  # the activation of each layer but the last
    term: Term | None = None  # the last layer's, in z; None before any layer, and for softmax
    center: np.ndarray | float = 0.0
    factor: np.ndarray | float = 1.0
    shift: np.ndarray | float = 0.0
    input_scaling: tuple[np.ndarray, np.ndarray] | None = None  # centres and scales

    @property
    def width(self) -> int:
        return math.prod(self.row)

    @property
    def rank(self) -> int:
        return len(self.shape(1))

    def shape(self, rows: int) -> tuple[int, ...]:
        return (rows, *self.row) if self.batched else self.row

    @property
    def is_scaled(self) -> bool:
        return bool(np.any(self.center) or np.any(self.shift) or np.any(self.factor != 1))

    @property
    def is_z(self) -> bool:
        return self.term is not None and self.term.index == 0 and not self.is_scaled

    def each(self, values: np.ndarray | float) -> np.ndarray:
        return np.broadcast_to(values, self.width)

    def per_unit(self, constant: np.ndarray) -> np.ndarray:
        """A constant that is broadcast against this value, as an entry for each unit."""
        demand(constant.dtype.kind == "f", "its constant is not made of real numbers")
        shape = self.shape(1)
        fits = all(
            ours in (1, theirs) for ours, theirs in zip(constant.shape[::-1], shape[::-1], strict=False)
        )
        demand(fits and constant.ndim <= len(shape), "its constant does not have one entry for each unit")
        return np.broadcast_to(constant, shape).astype(np.float64).ravel()

    def along_units(self, axis: int) -> None:
        demand(self.row[-1:] == (self.width,), "its input is not one flat row for each example")
        demand(axis in (-1, self.rank - 1), "it does not work along the units")

    def shares_layer(self, other: Flow) -> bool:
        return bool(self.thetas and other.thetas) and self.thetas[-1] is other.thetas[-1]

    def plus(self, values: np.ndarray) -> Flow:
        if self.is_z:
            theta = self.thetas[-1].copy()
            theta[:, 0] += values
            return replace(self, thetas=(*self.thetas[:-1], theta))
        if np.all(self.factor == 1):  # kept apart from the weights, where a large centre would lose digits
            return replace(self, center=self.center - values)
        return replace(self, shift=self.shift + values)

    def times(self, values: np.ndarray) -> Flow:
        if self.is_z:
            return replace(self, thetas=(*self.thetas[:-1], self.thetas[-1] * values[:, None]))
        return replace(self, factor=self.factor * values, shift=self.shift * values)

    def dense(self, weights: np.ndarray) -> Flow:
        """`weights` has a row for each input."""
        self.along_units(-1)
        demand(
            weights.dtype.kind == "f" and weights.ndim == 2, "its weights are not a matrix of real numbers"
        )
        demand(len(weights) == self.width and weights.size, "its weights do not fit the layer before it")
        weights = weights.astype(np.float64)
        center = self.each(self.center)
        factor = self.each(self.factor)
        shift = self.each(self.shift)
        hidden = self.hidden
        scaling = self.input_scaling
        if self.thetas:
            demand(self.term, "softmax can only be the last layer")
            assert self.term is not None
            hidden = *hidden, self.term.formula()
            shift = shift - center * factor
        else:
            scaling = center, 1 / np.abs(np.where(factor, factor, 1))
            factor = np.sign(factor)
        theta = np.column_stack([shift @ weights, weights.T * factor])
        row = *self.row[:-1], len(theta)
        z = Tape().variable("z")
        return Flow(row, self.batched, (*self.thetas, theta), hidden, z, input_scaling=scaling)

    def layers(self) -> list[tuple[np.ndarray, Activation]]:
        formulas = (*self.hidden, self.term.formula() if self.term else None)
        own = list(dict.fromkeys(formula for formula in formulas if formula not in _BUILT_IN))
        activations = [_BUILT_IN.get(f) or Activation(f"g{own.index(f) + 1}", f) for f in formulas]
        return list(zip(self.thetas, activations, strict=True))

    @property
    def activation(self) -> Activation:
        return self.layers()[-1][1] if self.term else SOFTMAX


@dataclass(frozen=True, eq=False)
class Condition:
    """Where the flow is above 0."""

    flow: Flow


@dataclass(frozen=True, eq=False)
class Pair:
    """The two classes' probabilities, 1 - h and h, of one sigmoid unit."""

    flow: Flow


@dataclass(frozen=True, eq=False)
class FinalValue:
    """The flow's values in another arrangement, or the label that they choose. No layer can follow."""

    flow: Flow
    labels: tuple[object, ...] | None = None
    is_choice: bool = False


Value = np.ndarray | Flow | Condition | Pair | FinalValue
