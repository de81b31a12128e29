"""Candidates' last z on held-out rows -> which to keep and with what weight, and a score that did not choose.

Every choice is made twice: on all the rows for the model, and for each part of the rows on the other parts.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nnspec.ir.network import Network
from nnspec.kernels.examples import Examples

LAST_LAYERS = {("linear", "squared"), ("sigmoid", "cross_entropy"), ("softmax", "cross_entropy")}
_EVEN_PULL = 10.0  # towards equal weights that add up to 1, beside the rows' summed log loss
_SURENESS = (1.0, 0.5, 0.7, 1.4)
_LEAST_WEIGHT = 0.08  # below this share, a candidate is not worth its size


@dataclass(frozen=True, eq=False)
class Targets:
    """Rows' targets under one of LAST_LAYERS."""

    activation: str
    y: np.ndarray  # rows x output units
    weights: np.ndarray  # they average 1

    @staticmethod
    def of(network: Network, examples: Examples) -> Targets:
        last = network.layers[-1]
        assert last.activation and last.size
        weights = np.ones(len(examples)) if examples.weights is None else examples.weights.astype(float)
        return Targets(
            last.activation.name, examples.dense_targets(last.size), weights / (weights.mean() or 1)
        )

    def take(self, rows: np.ndarray) -> Targets:
        return Targets(self.activation, self.y[rows], self.weights[rows])

    def outputs(self, z: np.ndarray) -> np.ndarray:
        if self.activation == "softmax":
            powers = np.exp(z - z.max(axis=-1, keepdims=True))
            return powers / powers.sum(axis=-1, keepdims=True)
        return (1 + np.tanh(z / 2)) / 2 if self.activation == "sigmoid" else z

    def losses(self, z: np.ndarray) -> np.ndarray:
        """Each row's, times its weight."""
        z = z.astype(float, copy=False)
        if self.activation == "softmax":
            z = z - z.max(axis=1, keepdims=True)
            return self.weights * (np.log(np.exp(z).sum(axis=1)) - (z * self.y).sum(axis=1))
        each = np.logaddexp(0, z) - self.y * z if self.activation == "sigmoid" else (z - self.y) ** 2 / 2
        return self.weights * each.sum(axis=1)

    def loss(self, z: np.ndarray) -> float:
        mean = float(self.losses(z).mean())
        return mean if math.isfinite(mean) else math.inf

    def calibrations(self, z: np.ndarray) -> list[np.ndarray]:
        """z made less and more sure. The blend sets that, so it should not count against a run."""
        if self.activation == "linear":
            return [z]
        return [self.constant + scale * (z - self.constant) for scale in _SURENESS]

    @cached_property
    def constant(self) -> np.ndarray:
        """The best z for a network that sees no inputs."""
        mean = (self.y * self.weights[:, None]).sum(axis=0) / (self.weights.sum() or 1)
        if self.activation == "linear":
            return mean
        mean = np.clip(mean, 1e-4, 1 - 1e-4)
        return np.log(mean / (1 - mean) if self.activation == "sigmoid" else mean)

    def unexplained(self, z: np.ndarray) -> float:
        """The loss as a share of a constant's."""
        return self.loss(z) / max(self.loss(np.broadcast_to(self.constant, z.shape)), 1e-12)

    def is_met_by(self, z: np.ndarray) -> bool:
        """Whether every class is right, or every quantity to within rounding."""
        if self.activation == "linear":
            return self.unexplained(z) < 1e-9
        if self.activation == "softmax":
            return bool((z.argmax(axis=1) == self.y.argmax(axis=1)).all())
        return bool(((z > 0) == self.y).all())

    def lead(self, z: np.ndarray, rival: np.ndarray) -> float:
        """By how many standard errors z has the lower loss."""
        gaps = self.losses(rival) - self.losses(z)
        return float(gaps.mean() * math.sqrt(len(gaps)) / (gaps.std() + 1e-300))


def best_of(
    options: Sequence[np.ndarray], targets: Targets, parts: np.ndarray, calibrated: bool = False
) -> tuple[int, np.ndarray]:
    """The option with the least loss, and each part's z under the one that the other parts prefer."""
    versions = (targets.calibrations(z) if calibrated else [z] for z in options)
    sums = np.array([[np.bincount(parts, targets.losses(z)) for z in own] for own in versions])
    sums = np.nan_to_num(sums, nan=1e300, posinf=1e300)
    totals, z = sums.sum(axis=2), np.empty(options[0].shape)
    for part in range(sums.shape[2]):
        z[parts == part] = options[(totals - sums[:, :, part]).min(axis=1).argmin()][parts == part]
    return int(totals.min(axis=1).argmin()), z


def blend(candidates: np.ndarray, targets: Targets, parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A weight for each candidate's distance from a constant z, and each part's z under the others' weights.

    The weights need not add up to 1, which calibrates the blend.
    """
    z = np.empty(candidates.shape[1:])
    for part in np.unique(parts):
        own = parts == part
        others = own if own.all() else ~own
        rest = targets.take(others)
        z[own] = rest.constant + np.einsum(
            "c,crk->rk", _weights(candidates[:, others], rest), candidates[:, own] - rest.constant
        )
    return _weights(candidates, targets), z


def _weights(candidates: np.ndarray, targets: Targets) -> np.ndarray:
    constant = targets.constant
    distances = candidates - constant
    weights = _newton(distances, constant, targets)
    parts = weights * distances.std(axis=1).mean(axis=1)  # a candidate that hardly varies adds little
    kept = (parts >= _LEAST_WEIGHT * parts.sum()) & (weights > 0)
    if not kept.any():
        return np.eye(len(weights))[np.argmin([targets.loss(constant + each) for each in distances])] / 100
    if weights[~kept].any():
        weights[~kept], weights[kept] = 0, _newton(distances[kept], constant, targets)
    return weights


def _newton(distances: np.ndarray, constant: np.ndarray, targets: Targets) -> np.ndarray:
    """None is negative."""
    count, rows = distances.shape[:2]
    pull = _EVEN_PULL
    if targets.activation == "linear":  # a squared error is a likelihood only in units of its variance
        pull *= 2 * min(targets.loss(constant + each) for each in distances) + 1e-300
    even = np.full(count, 1 / count)

    def z_of(weights: np.ndarray) -> np.ndarray:
        return constant + np.einsum("c,crk->rk", weights, distances)

    def cost(weights: np.ndarray) -> float:
        return rows * targets.loss(z_of(weights)) + pull * ((weights - even) ** 2).sum()

    weights, least = even, cost(even)
    for _ in range(1 if targets.activation == "linear" else 8):
        h = targets.outputs(z_of(weights))
        slopes = np.einsum("crk,rk->c", distances, (h - targets.y) * targets.weights[:, None])
        bent = distances if targets.activation == "linear" else distances * h
        if targets.activation != "linear":
            bent -= h * (bent.sum(axis=2, keepdims=True) if targets.activation == "softmax" else bent)
        curvature = np.einsum("crk,drk->cd", bent * targets.weights[:, None], distances) + 2 * pull * np.eye(
            count
        )
        step = (
            _least_above_zero(curvature, curvature @ weights - slopes - 2 * pull * (weights - even)) - weights
        )
        tried = ((cost(weights + step / 2**n), weights + step / 2**n) for n in range(5))
        lower, better = next((each for each in tried if each[0] < least), (least, weights))
        weights, least, gain = better, lower, least - lower
        if gain < 1e-5 * least:
            break
    return weights


def _least_above_zero(curvature: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Solves the equations, holding the most negative unknown at 0 until none is negative."""
    free, solution = np.ones(len(right), bool), np.zeros(len(right))
    while free.any():
        solution[free] = np.linalg.lstsq(curvature[np.ix_(free, free)], right[free])[0]
        if solution.min() >= 0:
            break
        free[solution.argmin()], solution[:] = False, 0
    return solution
