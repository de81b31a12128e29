"""Routines that add up rows and gradients, and move the weights."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from nnspec.kernels.host import Host
from nnspec.kernels.source.building import subroutine
from nnspec.kernels.source.lanes import Lanes, joined, split
from nnspec.kernels.source.memory import call_llvm
from nnspec.kernels.source.passes import plan_at
from nnspec.kernels.source.vectors import Vectors, vectors_of
from nnspec.kernels.tables import Job, LayerTable, Rule, Terms


def add_rows(host: Host, precision: str) -> Callable[..., int]:
    vectors = vectors_of(host, precision)
    load, store, splat, size = vectors.load, vectors.store, vectors.splat, vectors.size

    def routine(target: int, start: int, source: int, stride: int, rows: int, columns: int) -> int:
        """target = start + the sum of the rows: the biases' gradient."""
        for column in range(columns):
            at = source + column * size
            first, second, third, fourth = load(start + column * size), splat(0), splat(0), splat(0)
            for _ in range(rows >> 2):
                first += load(at)
                second += load(at + stride)
                third += load(at + 2 * stride)
                fourth += load(at + 3 * stride)
                at += 4 * stride
            for row in range(rows & 3):
                first += load(at + row * stride)
            store(target + column * size, (first + second) + (third + fourth))
        return 0

    return routine


def add_up(host: Host, precision: str) -> Callable[..., float]:
    vectors = vectors_of(host, "float64")
    load, splat, total, lanes = vectors.loader(precision), vectors.splat, vectors.total, vectors.lanes
    size = lanes * vectors_of(host, precision).item

    def routine(source: int, count: int, squared: int, back: int) -> float:
        """The sum, in float64, of `count` numbers or their squares. Zeros follow them to the vector's end.

        With `back`, each number counts less the one that lies so many bytes before it.
        """
        sums = splat(0)
        for vector in range((count + lanes - 1) // lanes):
            value = load(source + vector * size)
            if back:
                value -= load(source + vector * size - back)
            sums += value * value if squared else value
        return total(sums)

    return routine


def _over_root(host: Host) -> Callable[[Lanes, Lanes, Lanes], Lanes]:
    """mean / (sqrt(square) + epsilon). The root and the division would queue for the same unit, so in float32
    on x86 the root is an estimate and one Newton step, which is within a few units in the last place."""

    def estimate_of(builder: Any, x: Any) -> Any:
        if host.vector_bytes == 64:
            return call_llvm(builder, "llvm.x86.avx512.rsqrt14.ps.512", x.type, x, x, ir.IntType(16)(-1))
        return call_llvm(builder, "llvm.x86.avx.rsqrt.ps.256", x.type, x)

    has_estimate = {64: "+avx512f", 32: "+avx2"}.get(host.vector_bytes) in host.features.split(",")

    def quotient(mean: Lanes, square: Lanes, epsilon: Lanes) -> Lanes:
        if not (square.single and has_estimate):
            return mean / (square.llvm("sqrt") + epsilon)
        square, builder = square + 1e-30, square.builder
        pieces = split(builder, square.value, host.lanes("float32"))
        inverse = Lanes(builder, joined(builder, [estimate_of(builder, piece) for piece in pieces]))
        root = square * inverse
        return (mean + mean) / root.times_plus((-root).times_plus(inverse, 3), epsilon + epsilon)

    return quotient


def _slice_adder(vectors: Vectors) -> Callable[..., Any]:
    load = vectors.load

    @subroutine
    def add_slices(gradient: int, slices: int, stride: int) -> Any:
        total = load(gradient)
        while slices > 1:
            gradient, slices = gradient + stride, slices - 1
            total += load(gradient)
        return total

    return add_slices


# `collect` and `update` take rows of a layer's weights from `first` on, where row 0 holds the biases.
# `summed` rows are stored as running sums.
# `gain` multiplies the rate, and `growth` the weights.


def collect(host: Host, precision: str) -> Callable[..., float]:
    vectors = vectors_of(host, precision)
    add_slices, store, size = _slice_adder(vectors), vectors.store, vectors.size

    def routine(
        job: Job,
        layer: LayerTable,
        first: int,
        rows: int,
        gradients: int,
        slices: int,
        rule: Rule,
        summed: int,
        gain: float,
        growth: float,
    ) -> float:
        totals = job.totals + layer.offset + first * layer.stride
        for row in range(rows):
            for column in range(layer.vectors):
                at = row * layer.stride + column * size
                store(totals + at, add_slices(gradients + at, slices, job.gradient_stride))
        return 0

    return routine


def _mover(host: Host, vectors: Vectors, terms: Terms) -> Callable[..., Any]:
    adam, shrinks, has_gains, has_sums = terms
    load, store, splat, size = vectors.load, vectors.store, vectors.splat, vectors.size
    total, add_slices, over_root = vectors.total, _slice_adder(vectors), vectors.function(3, _over_root(host))

    @subroutine
    def move(places: Any, at: int, end: int, slicing: Any, factors: Any, earlier: int) -> Any:
        """From byte `at` while a whole vector fits. Returns where it got to, and a gain's slope."""
        weights, means, squares, gradients = places
        rate, epsilon, momentum, beta2, kept, penalty = factors
        slope = splat(0)
        while at + size <= end:
            weight, gradient = load(weights + at), add_slices(gradients + at, slicing[0], slicing[1])
            if has_sums and earlier:
                store(gradients + at, weight)  # for the next row, which needs this sum as it was
                if at >= earlier:
                    weight -= load(gradients + at - earlier)
            if shrinks:
                gradient += splat(penalty) * weight
            if has_gains:
                slope += gradient * weight
            direction = mean = splat(momentum) * load(means + at) + gradient
            store(means + at, mean)
            if adam:
                square = splat(beta2) * load(squares + at) + gradient * gradient
                store(squares + at, square)
                direction = over_root(mean, square, splat(epsilon))
            weight = (splat(kept) * weight if shrinks or has_gains else weight) - splat(rate) * direction
            if has_sums and earlier and at >= earlier:
                weight += load(weights + at - earlier)
            store(weights + at, weight)
            at += size
        return at, total(slope) if has_gains else 0.0

    return move


def span_mover(host: Host, precision: str, terms: Terms) -> Callable[..., float]:
    """Adam's two running means are kept without their factors 1 - beta, which the rule makes up for."""
    vectors = vectors_of(host, precision)
    move, move_pairs = (
        _mover(host, each, terms) for each in (vectors, Vectors(precision, 2 * vectors.lanes))
    )

    @subroutine
    def move_span(places: Any, at: int, end: int, slicing: Any, factors: Any, earlier: int) -> float:
        at, slope = move_pairs(places, at, end, slicing, factors, earlier)
        _, rest = move(places, at, end, slicing, factors, earlier) if at < end else (at, 0.0)
        return slope + rest

    return move_span


def update(host: Host, precision: str, terms: Terms) -> Callable[..., float]:
    """With gains it returns the sum of each weight times its gradient."""
    move_span, size = span_mover(host, precision, terms), vectors_of(host, precision).size

    def routine(
        job: Job,
        layer: LayerTable,
        first: int,
        rows: int,
        gradients: int,
        slices: int,
        rule: Rule,
        summed: int,
        gain: float,
        growth: float,
    ) -> float:
        if layer.frozen or (first == 0 and job.frozen_biases):
            return 0
        stride, width = layer.stride, layer.vectors * size
        offset = layer.offset + first * stride
        places = plan_at(job.plans, 0).weights + offset, job.means + offset, job.squares + offset, gradients
        kept, penalty = (rule.kept * growth, job.penalty) if first else (1.0, 0.0)
        factors = rule.rate * gain, rule.epsilon, rule.momentum, rule.beta2, kept, penalty
        slicing, earlier = (slices, job.gradient_stride), stride if summed else 0
        if width == stride and not summed:
            width, rows = rows * width, 1
        slope = 0.0
        for row in range(rows):
            slope += move_span(places, row * stride, row * stride + width, slicing, factors, earlier)
        return slope

    return routine
