"""Rows + a law with no network -> the sums that fit its parameters.

NumPy takes the rows in chunks that stay in the cache. So a curve is fitted with no wait for the compiler.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from nnspec.ir.network import Network
from nnspec.kernels.backprop import Backprop, RowSums
from nnspec.kernels.examples import Examples
from nnspec.kernels.rescale import row_chunks
from nnspec.kernels.threads import parallel_map, single_threaded_blas
from nnspec.maths.laws import Law
from nnspec.maths.losses import SQUARED, Loss, losses_at, slope_and_curvature

_CHUNK = 2**15


class CurveTotals(NamedTuple):
    loss: float
    gradient: np.ndarray
    curvature: np.ndarray  # J'J, with each row weighed by its loss's curvature

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.loss + self.gradient.sum() + self.curvature.sum()))


def row_sums(network: Network, examples: Examples, smoothing: float = 0.0, is_brief: bool = True) -> RowSums:
    """For a few passes, a curve is not worth compiling."""
    if is_brief and network.law and network.loss and network.is_curve:
        return CurveSums(network.law, network.loss, examples)
    return Backprop(network, examples, smoothing)


class CurveSums:
    """Also a `RowSums`, whose theta starts with the parameters."""

    def __init__(self, law: Law, loss: Loss, examples: Examples) -> None:
        self.law, self._loss, self._count = law, loss, len(law.units)
        self._chunks = [examples.take(rows) for rows in row_chunks(len(examples), _CHUNK)]

    def at(self, z: np.ndarray) -> CurveTotals:
        with single_threaded_blas():
            parts = parallel_map(partial(self._of_chunk, z), self._chunks)
        return CurveTotals(*(np.sum(each, axis=0) for each in zip(*parts, strict=True)))

    @np.errstate(all="ignore")
    def _of_chunk(self, z: np.ndarray, rows: Examples) -> CurveTotals:
        assert rows.given is not None
        h, slopes = self.law.with_slopes(z[None], rows.given)
        weights = 1.0 if rows.weights is None else rows.weights[:, None]
        jacobian = slopes.T.reshape(self._count, -1)
        if self._loss == SQUARED and rows.weights is None:
            errors = (h - rows.targets).T.ravel()
            return CurveTotals(float(errors @ errors) / 2, jacobian @ errors, jacobian @ jacobian.T)
        first, second = (
            (each * weights).T.ravel() for each in slope_and_curvature(self._loss, h, rows.targets)
        )
        # A row that no parameter moves may have a steep loss.
        first = np.where(jacobian.any(axis=0), first, 0)
        loss = float((losses_at(self._loss, h, rows.targets) * weights).sum())
        return CurveTotals(loss, jacobian @ first, jacobian * second @ jacobian.T)

    def sums(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient, _ = self.at(theta[: self._count])
        return loss, np.pad(gradient, (0, len(theta) - self._count))

    def loss(self, theta: np.ndarray) -> float:
        return self.at(theta[: self._count]).loss
