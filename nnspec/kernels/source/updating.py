"""Routines that add up rows and gradients, and move the weights."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from nnspec.kernels.host import Host
from nnspec.kernels.source.lanes import Lanes
from nnspec.kernels.source.memory import call_llvm, part
from nnspec.kernels.source.passes import plan_at
from nnspec.kernels.source.vectors import Vectors, vectors_of
from nnspec.kernels.tables import Job, LayerTable, Rule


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


def _quick_root(host: Host) -> Callable[[Lanes], Lanes]:
    """Adam's square root and division would queue for the same unit, so in float32 on x86 the root is
    an estimate and one Newton step, which is within a few units in the last place."""

    def root(x: Lanes) -> Lanes:
        if not (
            x.single
            and ("+avx512f" if host.vector_bytes == 64 else "+avx2") in host.features
            and host.vector_bytes > 16
        ):
            return x.llvm("sqrt")
        x, kind = x + 1e-30, x.value.type
        if host.vector_bytes == 64:
            call = "llvm.x86.avx512.rsqrt14.ps.512", kind, x.value, x.value, ir.IntType(16)(-1)
            inverse = Lanes(x.builder, call_llvm(x.builder, *call))
        else:
            inverse = Lanes(x.builder, call_llvm(x.builder, "llvm.x86.avx.rsqrt.ps.256", kind, x.value))
        estimate = x * inverse
        return (estimate * -0.5) * estimate.times_plus(inverse, -3)

    return root


def _slice_adder(vectors: Vectors) -> Callable[..., Any]:
    load = vectors.load

    @part
    def add_slices(gradient: int, slices: int, stride: int) -> Any:
        total = load(gradient)
        while slices > 1:
            gradient, slices = gradient + stride, slices - 1
            total += load(gradient)
        return total

    return add_slices


# Both routines below take rows of a layer's weights from `first` on, where row 0 holds the biases.
# `summed` rows are stored as running sums. `per_row` is 1 over the rows of the batch.


def collect(host: Host, precision: str) -> Callable[..., int]:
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
        per_row: float,
        summed: int,
    ) -> int:
        totals = job.totals + layer.offset + first * layer.stride
        for row in range(rows):
            for column in range(layer.vectors):
                at = row * layer.stride + column * size
                store(totals + at, add_slices(gradients + at, slices, job.gradient_stride))
        return 0

    return routine


def update(host: Host, precision: str, method: str) -> Callable[..., int]:
    vectors = vectors_of(host, precision)
    load, store, splat, size = vectors.load, vectors.store, vectors.splat, vectors.size
    add_slices, sqrt = _slice_adder(vectors), vectors.function(1, _quick_root(host))
    adam = {"sgd": False, "adam": True}[method]

    def routine(
        job: Job,
        layer: LayerTable,
        first: int,
        rows: int,
        gradients: int,
        slices: int,
        rule: Rule,
        per_row: float,
        summed: int,
    ) -> int:
        if layer.frozen or (first == 0 and job.frozen_biases):
            return 0
        stride, columns, slice_stride = layer.stride, layer.vectors, job.gradient_stride
        offset = layer.offset + first * stride
        weights, means, squares = (
            plan_at(job.plans, 0).weights + offset,
            job.means + offset,
            job.squares + offset,
        )
        rate, epsilon, scale = splat(rule.rate), splat(rule.epsilon), splat(per_row)
        momentum, beta2 = splat(rule.momentum), splat(rule.beta2)
        fresh, fresh_square = splat(1 - rule.momentum), splat(1 - rule.beta2)
        penalty, kept = splat(job.penalty if first else 0.0), splat(rule.kept if first else 1.0)
        for row in range(rows):
            for column in range(columns):
                at = row * stride + column * size
                weight = load(weights + at)
                gradient = add_slices(gradients + at, slices, slice_stride) * scale
                if summed:
                    store(gradients + at, weight)  # for the next row, which needs this sum as it was
                    if row:
                        weight -= load(gradients + at - stride)
                gradient += penalty * weight
                if adam:
                    mean = momentum * load(means + at) + fresh * gradient
                    square = beta2 * load(squares + at) + fresh_square * gradient * gradient
                    store(squares + at, square)
                    direction = mean / (sqrt(square) + epsilon)
                else:
                    direction = mean = momentum * load(means + at) + gradient
                store(means + at, mean)
                weight = kept * weight - rate * direction
                store(weights + at, weight + load(weights + at - stride) if summed and row else weight)
        return 0

    return routine
