"""Sums over rows -> the cost J and its gradient. The only place that adds 1/m and the penalty to them."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from nnspec.ir.network import roll

Shapes = Sequence[tuple[int, int]]


class RowSums(Protocol):
    """The compiled backpropagation, or anything that adds up several of them."""

    def sums(self, theta: np.ndarray) -> tuple[float, np.ndarray]: ...

    def loss(self, theta: np.ndarray) -> float: ...


class Objective:
    """J of unrolled weights. Frozen weights count in J and have a zero gradient."""

    def __init__(
        self,
        source: RowSums,
        rows: int,
        shapes: Shapes,
        penalty: float = 0.0,
        frozen_layers: Sequence[int] = (),
        frozen_biases: bool = False,
    ) -> None:
        self.source, self.rows, self.penalty = source, rows, penalty
        self.layer_sizes = [units * columns for units, columns in shapes]
        self.penalised = np.ones(sum(self.layer_sizes))  # 0 on the biases
        for part in roll(self.penalised, shapes):
            part[:, 0] = 0
        self.free = self.penalised.copy() if frozen_biases else np.ones_like(self.penalised)
        for layer in frozen_layers:
            roll(self.free, shapes)[layer - 1][:] = 0
        self._gradient_scale = self.free / rows

    def cost(self, theta: np.ndarray) -> float:
        return (self.source.loss(theta) + self._penalty_sum(theta)) / self.rows

    def cost_and_gradient(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        return self.of_sums(theta, *self.source.sums(theta))

    def of_sums(self, theta: np.ndarray, loss: float, gradient: np.ndarray) -> tuple[float, np.ndarray]:
        """The same, from what the source has already given for this theta."""
        if self.penalty:
            gradient = gradient + self.penalty * self.penalised * theta
        return (loss + self._penalty_sum(theta)) / self.rows, gradient * self._gradient_scale

    def _penalty_sum(self, theta: np.ndarray) -> float:
        # Summed by NumPy, because BLAS's dot product changes bits with its thread count.
        return self.penalty / 2 * float((theta * theta * self.penalised).sum()) if self.penalty else 0.0
