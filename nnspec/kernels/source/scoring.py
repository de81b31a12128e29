"""The last layer's z and its targets -> each row's loss, with delta in z's place.

Both have a line for each unit and rows in the lanes. The targets' lines are used up.
"""

from collections.abc import Callable
from typing import Any

from nnspec.kernels.host import Host
from nnspec.kernels.source.activating import softmax_parts
from nnspec.kernels.source.building import subroutine
from nnspec.kernels.source.vectors import Vectors, bundles_of, vectors_of
from nnspec.maths.activations import Activation
from nnspec.maths.derivative import derivative
from nnspec.maths.losses import CROSS_ENTROPY, Loss, loss_and_delta


def _unit_by_unit(vectors: Vectors, activation: Activation, loss: Loss) -> Callable[..., Any]:
    load, store, splat, pick = vectors.load, vectors.store, vectors.splat, vectors.primitive("pick", 3)
    loss_of, delta_of = (vectors.formula(formula, "z", "y") for formula in loss_and_delta(activation, loss))

    @subroutine
    def score_group(z: int, y: int, weight: Any, units: int, stride: int) -> Any:
        total = splat(0)
        for unit in range(units):
            value, wanted = load(z + unit * stride), load(y + unit * stride)
            total += loss_of(value, wanted)
            store(z + unit * stride, pick(weight, weight * delta_of(value, wanted), splat(0)))
        return total

    return score_group


def _softmax_cross_entropy(vectors: Vectors) -> Callable[..., Any]:
    load, store, splat, pick = vectors.load, vectors.store, vectors.splat, vectors.primitive("pick", 3)
    exp, log, larger = vectors.primitive("exp"), vectors.primitive("log"), vectors.primitive("max", 2)

    @subroutine
    def score_group(z: int, y: int, weight: Any, units: int, stride: int) -> Any:
        # -sum(y log h) = sum(y (top - z)) + sum(y) log(sum(exp(z - top))), which is finite for any z.
        top = load(z)
        for unit in range(1, units):
            top = larger(top, load(z + unit * stride))
        powers, mass, shortfall = splat(0), splat(0), splat(0)
        for unit in range(units):
            below, wanted = load(z + unit * stride) - top, load(y + unit * stride)
            power = exp(below)
            store(z + unit * stride, power)
            powers += power
            mass += wanted
            shortfall -= wanted * below
        share = mass / powers
        for unit in range(units):
            delta = load(z + unit * stride) * share - load(y + unit * stride)
            store(z + unit * stride, pick(weight, weight * delta, splat(0)))
        return shortfall + mass * log(powers)

    return score_group


def _softmax_with(vectors: Vectors, loss: Loss) -> Callable[..., Any]:
    load, store, splat, pick = vectors.load, vectors.store, vectors.splat, vectors.primitive("pick", 3)
    exponentiate = softmax_parts(vectors)
    loss_of = vectors.formula(loss.formula(), "h", "y")
    slope_of = vectors.formula(derivative(loss.formula(), "h"), "h", "y")

    @subroutine
    def score_group(z: int, y: int, weight: Any, units: int, stride: int) -> Any:
        # delta = h .* (slope - h' slope)
        share = splat(1) / exponentiate(z, z, units, stride)[1]
        total, mean_slope = splat(0), splat(0)
        for unit in range(units):
            h, wanted = load(z + unit * stride) * share, load(y + unit * stride)
            slope = slope_of(h, wanted)
            store(y + unit * stride, slope)
            total += loss_of(h, wanted)
            mean_slope += h * slope
        for unit in range(units):
            delta = load(z + unit * stride) * share * (load(y + unit * stride) - mean_slope)
            store(z + unit * stride, pick(weight, weight * delta, splat(0)))
        return total

    return score_group


def _scorer(vectors: Vectors, activation: Activation, loss: Loss) -> Callable[..., int]:
    load, store, splat, size = vectors.load, vectors.store, vectors.splat, vectors.size
    pick = vectors.primitive("pick", 3)
    if activation.formula is not None:
        score_group = _unit_by_unit(vectors, activation, loss)
    else:
        score_group = (
            _softmax_cross_entropy(vectors) if loss == CROSS_ENTROPY else _softmax_with(vectors, loss)
        )

    @subroutine
    def score_span(places: Any, at: int, end: int, units: int, stride: int, per_row: float) -> int:
        """From byte `at` for as long as a whole vector fits. Returns where it got to."""
        z, y, weights, losses = places
        while at + size <= end:
            weight = load(weights + at)
            total = score_group(z + at, y + at, weight * splat(per_row), units, stride)
            store(losses + at, pick(weight, weight * total, splat(0)))  # spare lanes may hold anything
            at += size
        return at

    return score_span


def score(host: Host, precision: str, activation: Activation, loss: Loss) -> Callable[..., int]:
    size = vectors_of(host, precision).size
    score_vectors, score_bundles = (
        _scorer(each(host, precision), activation, loss) for each in (vectors_of, bundles_of)
    )

    def routine(
        z: int, y: int, weights: int, losses: int, units: int, stride: int, groups: int, per_row: float
    ) -> int:
        """Every delta is multiplied by `per_row`, so that gradients add up to a mean."""
        places, end = (z, y, weights, losses), groups * size
        score_vectors(
            places, score_bundles(places, 0, end, units, stride, per_row), end, units, stride, per_row
        )
        return 0

    return routine
