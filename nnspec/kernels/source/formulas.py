"""The routines that are built from formulas: an activation with its derivative and dropout, and a loss.

Each goes through its numbers in bundles, and then through the rest in single vectors.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from nnspec.kernels.host import Host
from nnspec.kernels.source.building import subroutine
from nnspec.kernels.source.memory import instruction, pointer
from nnspec.kernels.source.vector_maths import INDEX, PRIMITIVES, Lanes, broadcast, constants
from nnspec.kernels.source.vectors import Vectors, bundles_of, vectors_of
from nnspec.maths.activations import Activation
from nnspec.maths.derivative import derivative
from nnspec.maths.formula import Formula, Formulas
from nnspec.maths.losses import CROSS_ENTROPY, Loss, loss_and_delta


def _exponentiator(vectors: Vectors) -> Callable[..., Any]:
    load, store, splat = vectors.load, vectors.store, vectors.splat
    exp, larger = vectors.primitive("exp"), vectors.primitive("max", 2)

    @subroutine
    def exponentiate(z: int, powers: int, units: int, stride: int) -> Any:
        """Write exp(z - top) for one group of rows. Returns top, the largest z, and the powers' sum."""
        top = load(z)
        for unit in range(1, units):
            top = larger(top, load(z + unit * stride))
        total = splat(0)
        for unit in range(units):
            power = exp(load(z + unit * stride) - top)
            store(powers + unit * stride, power)
            total += power
        return top, total

    return exponentiate


def _softmax_span(vectors: Vectors) -> Callable[..., int]:
    load, store, splat, size = vectors.load, vectors.store, vectors.splat, vectors.size
    exponentiate = _exponentiator(vectors)

    @subroutine
    def softmax_span(z: int, a: int, at: int, end: int, units: int, stride: int) -> int:
        """Softmax, from byte `at` for as long as a whole vector fits. Returns where it got to."""
        while at + size <= end:
            share = splat(1) / exponentiate(z + at, a + at, units, stride)[1]
            for place in range(a + at, a + at + units * stride, stride):
                store(place, load(place) * share)
            at += size
        return at

    return softmax_span


def _applier(vectors: Vectors, formula: Formula, with_derivative: bool, drops: bool) -> Callable[..., int]:
    load, store, splat, size, item = vectors.load, vectors.store, vectors.splat, vectors.size, vectors.item
    g, g_prime = vectors.formula(formula, "z"), vectors.formula(derivative(formula, "z"), "z")
    uniform = _uniform_source(vectors)
    pick = vectors.primitive("pick", 3)

    @subroutine
    def apply(
        z: int, a: int, derivatives: int, at: int, end: int, dropout: float, key: int, first: int
    ) -> int:
        """From byte `at` for as long as a whole vector fits. Returns where it got to."""
        threshold, mask = splat(dropout), splat(1)
        boost = splat(1 / (1 - dropout))  # so that prediction needs no correction
        while at + size <= end:
            value = load(z + at)
            if drops:
                mask = pick(threshold - uniform(key, first + at // item), splat(0), boost)
            store(a + at, g(value) * mask)
            if with_derivative:
                store(derivatives + at, g_prime(value) * mask)
            at += size
        return at

    return apply


def activate(
    host: Host, precision: str, formula: Formula | None, with_derivative: bool, drops: bool = False
) -> Callable[..., int]:
    """a = g(z), over `lines` lines of `count` vectors. Softmax needs a line for each unit.

    `with_derivative` also writes g'(z), which may take z's place.
    With `drops`, a share of the units is silenced. `first` counts those that `key` has already drawn for.
    """
    vectors = vectors_of(host, precision)
    size = vectors.size

    if formula is None:
        softmax_span, of_bundles = (_softmax_span(each) for each in (vectors, bundles_of(host, precision)))

        def softmax(
            z: int,
            a: int,
            derivatives: int,
            lines: int,
            stride: int,
            count: int,
            dropout: float,
            key: int,
            first: int,
        ) -> int:
            end = count * size
            softmax_span(z, a, of_bundles(z, a, 0, end, lines, stride), end, lines, stride)
            return 0

        return softmax

    apply, apply_to_bundles = (
        _applier(each, formula, with_derivative, drops) for each in (vectors, bundles_of(host, precision))
    )

    def routine(
        z: int,
        a: int,
        derivatives: int,
        lines: int,
        stride: int,
        count: int,
        dropout: float,
        key: int,
        first: int,
    ) -> int:
        for line in range(lines):
            end = line * stride + count * size
            at = apply_to_bundles(z, a, derivatives, line * stride, end, dropout, key, first)
            apply(z, a, derivatives, at, end, dropout, key, first)
        return 0

    return routine


def _uniform_source(vectors: Vectors) -> Any:
    @instruction(vectors.type, types.int64, types.int64)
    def uniform(builder: Any, key: Any, first: Any) -> Any:
        """Numbers in [0, 1) that depend on the key and their index alone, so any thread can draw them."""

        def same(value: Any) -> Any:
            number = INDEX(value) if isinstance(value, int) else builder.trunc(value, INDEX)
            return broadcast(builder, number, vectors.lanes)

        bits = builder.add(same(first), constants(INDEX, range(vectors.lanes)))
        for salt, shift, factor in (
            (key, 16, 0x21F0AAAD),
            (builder.lshr(key, ir.IntType(64)(32)), 15, 0x735A2D97),
        ):
            bits = builder.add(bits, same(salt))
            bits = builder.mul(builder.xor(bits, builder.lshr(bits, same(shift))), same(factor))
        whole = builder.sitofp(builder.lshr(bits, same(8)), vectors.llvm_type)
        return builder.fmul(whole, constants(vectors.llvm_type.element, [2.0**-24] * vectors.lanes))

    return uniform


def _unit_by_unit(vectors: Vectors, activation: Activation, loss: Loss) -> Callable[..., Any]:
    load, store, splat = vectors.load, vectors.store, vectors.splat
    pick = vectors.primitive("pick", 3)
    loss_of, delta_of = (vectors.formula(formula, "z", "y") for formula in loss_and_delta(activation, loss))

    @subroutine
    def group_loss(z: int, y: int, weight: Any, units: int, stride: int) -> Any:
        total = splat(0)
        for unit in range(units):
            value, wanted = load(z + unit * stride), load(y + unit * stride)
            total += loss_of(value, wanted)
            store(z + unit * stride, pick(weight, weight * delta_of(value, wanted), splat(0)))
        return total

    return group_loss


def _softmax_cross_entropy(vectors: Vectors) -> Callable[..., Any]:
    load, store, splat = vectors.load, vectors.store, vectors.splat
    pick = vectors.primitive("pick", 3)
    exp, log, larger = vectors.primitive("exp"), vectors.primitive("log"), vectors.primitive("max", 2)

    @subroutine
    def group_loss(z: int, y: int, weight: Any, units: int, stride: int) -> Any:
        # -sum(y log h) = sum(y (top - z)) + sum(y) log(sum(exp(z - top))), which is finite for any z.
        top = load(z)
        for unit in range(1, units):
            top = larger(top, load(z + unit * stride))
        powers, mass, shortfall = splat(0), splat(0), splat(0)
        for unit in range(units):
            below = load(z + unit * stride) - top
            wanted = load(y + unit * stride)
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

    return group_loss


def _softmax_with(vectors: Vectors, loss: Loss) -> Callable[..., Any]:
    load, store, splat = vectors.load, vectors.store, vectors.splat
    pick = vectors.primitive("pick", 3)
    exponentiate = _exponentiator(vectors)
    loss_of = vectors.formula(loss.formula(), "h", "y")
    loss_derivative = vectors.formula(derivative(loss.formula(), "h"), "h", "y")

    @subroutine
    def group_loss(z: int, y: int, weight: Any, units: int, stride: int) -> Any:
        # delta = h .* (by_h - h' by_h), where by_h is the loss's derivative by h
        share = splat(1) / exponentiate(z, z, units, stride)[1]
        total, mean_by_h = splat(0), splat(0)
        for unit in range(units):
            h = load(z + unit * stride) * share
            wanted = load(y + unit * stride)
            by_h = loss_derivative(h, wanted)
            store(y + unit * stride, by_h)
            total += loss_of(h, wanted)
            mean_by_h += h * by_h
        for unit in range(units):
            delta = load(z + unit * stride) * share * (load(y + unit * stride) - mean_by_h)
            store(z + unit * stride, pick(weight, weight * delta, splat(0)))
        return total

    return group_loss


def _through_law(vectors: Vectors, row_loss: Formula, units: int) -> Callable[..., Any]:
    """Its variables z0 and t0 are the first lines of z and of the targets, and so on."""
    formulas = Formulas([row_loss, *(derivative(row_loss, f"z{unit}") for unit in range(units))])
    kind = vectors.llvm_type

    @instruction(vectors.type, types.int64, types.int64, vectors.type, types.int64, types.int64)
    def group_loss(builder: Any, z: Any, y: Any, weight: Any, _: Any, stride: Any) -> Any:
        def place(name: str) -> Any:
            offset = builder.mul(stride, stride.type(int(name[1:])))
            return pointer(builder, builder.add(z if name[0] == "z" else y, offset), kind)

        weight = Lanes(builder, weight)
        values = {name: Lanes(builder, builder.load(place(name), align=1)) for name in row_loss.variables}
        loss, *deltas = formulas.fold(PRIMITIVES | {"number": weight.like}, values)
        for unit, delta in enumerate(deltas):
            builder.store(weight.where(">", 0, weight * delta, 0).value, place(f"z{unit}"), align=1)
        return loss.value

    return group_loss


def _span_losses(vectors: Vectors, group_loss: Callable[..., Any]) -> Callable[..., int]:
    load, store, splat, size = vectors.load, vectors.store, vectors.splat, vectors.size
    pick = vectors.primitive("pick", 3)

    @subroutine
    def span_losses(places: Any, at: int, end: int, units: int, stride: int, per_row: float) -> int:
        """From byte `at` for as long as a whole vector fits. Returns where it got to."""
        z, y, weights, losses = places
        while at + size <= end:
            weight = load(weights + at)
            total = group_loss(z + at, y + at, weight * splat(per_row), units, stride)
            store(losses + at, pick(weight, weight * total, splat(0)))  # spare lanes may hold anything
            at += size
        return at

    return span_losses


def losses(host: Host, precision: str, activation: Activation, loss: Loss) -> Callable[..., int]:
    """The last layer's z and its targets y -> each row's loss, with delta in z's place.

    Both have a line for each unit and rows in the lanes. The targets' lines are used up.
    """
    if activation.formula is not None:
        return _losses(host, precision, lambda vectors: _unit_by_unit(vectors, activation, loss))
    if loss == CROSS_ENTROPY:
        return _losses(host, precision, _softmax_cross_entropy)
    return _losses(host, precision, lambda vectors: _softmax_with(vectors, loss))


def law_losses(host: Host, precision: str, row_loss: Formula, units: int) -> Callable[..., int]:
    """As `losses`, where a law gives h. The targets' lines stay as they are."""
    return _losses(host, precision, lambda vectors: _through_law(vectors, row_loss, units))


def _losses(
    host: Host, precision: str, group_loss: Callable[[Vectors], Callable[..., Any]]
) -> Callable[..., int]:
    size = vectors_of(host, precision).size
    of_vectors, of_bundles = (
        _span_losses(each, group_loss(each))
        for each in (vectors_of(host, precision), bundles_of(host, precision))
    )

    def routine(
        z: int, y: int, weights: int, losses: int, units: int, stride: int, groups: int, per_row: float
    ) -> int:
        """Every delta is multiplied by `per_row`, so that gradients add up to a mean."""
        places = z, y, weights, losses
        end = groups * size
        at = of_bundles(places, 0, end, units, stride, per_row)
        of_vectors(places, at, end, units, stride, per_row)
        return 0

    return routine
