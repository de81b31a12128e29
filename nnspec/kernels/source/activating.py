"""Routines that apply an activation, and dropout, to `lines` lines of `count` vectors."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from nnspec.kernels.host import Host
from nnspec.kernels.source.building import subroutine
from nnspec.kernels.source.lanes import INDEX, broadcast, constants
from nnspec.kernels.source.memory import instruction
from nnspec.kernels.source.vectors import Vectors, bundles_of, vectors_of
from nnspec.maths.derivative import derivative
from nnspec.maths.formula import Formula


def softmax_parts(vectors: Vectors) -> Callable[..., Any]:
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


def _sharer(vectors: Vectors) -> Callable[..., int]:
    load, store, splat, size = vectors.load, vectors.store, vectors.splat, vectors.size
    exponentiate = softmax_parts(vectors)

    @subroutine
    def share_out(z: int, a: int, at: int, end: int, units: int, stride: int) -> int:
        """Softmax, from byte `at` for as long as a whole vector fits. Returns where it got to."""
        while at + size <= end:
            share = splat(1) / exponentiate(z + at, a + at, units, stride)[1]
            for place in range(a + at, a + at + units * stride, stride):
                store(place, load(place) * share)
            at += size
        return at

    return share_out


def _applier(vectors: Vectors, formula: Formula, with_slope: bool, drops: bool) -> Callable[..., int]:
    load, store, splat, size, item = vectors.load, vectors.store, vectors.splat, vectors.size, vectors.item
    g, slope = vectors.formula(formula, "z"), vectors.formula(derivative(formula, "z"), "z")
    uniform, pick = _uniform_source(vectors), vectors.primitive("pick", 3)

    @subroutine
    def apply(z: int, a: int, slopes: int, at: int, end: int, dropout: float, key: int, first: int) -> int:
        """From byte `at` for as long as a whole vector fits. Returns where it got to."""
        threshold, mask = splat(dropout), splat(1)
        boost = splat(1 / (1 - dropout))  # so that prediction needs no correction
        while at + size <= end:
            value = load(z + at)
            if drops:
                mask = pick(threshold - uniform(key, first + at // item), splat(0), boost)
            store(a + at, g(value) * mask)
            if with_slope:
                store(slopes + at, slope(value) * mask)
            at += size
        return at

    return apply


def activate(
    host: Host, precision: str, formula: Formula | None, with_slope: bool, drops: bool = False
) -> Callable[..., int]:
    """a = g(z). With `with_slope`, also g'(z), which may take z's place. Softmax needs a line per unit.

    With `drops`, a share of the units is silenced. `first` counts those that `key` has already drawn for.
    """
    vectors = vectors_of(host, precision)
    size = vectors.size

    if formula is None:
        share_out, share_out_bundles = (_sharer(each) for each in (vectors, bundles_of(host, precision)))

        def softmax(
            z: int,
            a: int,
            slopes: int,
            lines: int,
            stride: int,
            count: int,
            dropout: float,
            key: int,
            first: int,
        ) -> int:
            end = count * size
            share_out(z, a, share_out_bundles(z, a, 0, end, lines, stride), end, lines, stride)
            return 0

        return softmax

    apply, apply_to_bundles = (
        _applier(each, formula, with_slope, drops) for each in (vectors, bundles_of(host, precision))
    )

    def routine(
        z: int, a: int, slopes: int, lines: int, stride: int, count: int, dropout: float, key: int, first: int
    ) -> int:
        for line in range(lines):
            end = line * stride + count * size
            at = apply_to_bundles(z, a, slopes, line * stride, end, dropout, key, first)
            apply(z, a, slopes, at, end, dropout, key, first)
        return 0

    return routine


def _uniform_source(vectors: Vectors) -> Any:
    @instruction(vectors.type, types.int64, types.int64)
    def uniform(builder: Any, key: Any, first: Any) -> Any:
        """Numbers in [0, 1) that depend on the key and their index alone, so any thread can draw them."""

        def same(value: Any) -> Any:
            return broadcast(
                builder,
                INDEX(value) if isinstance(value, int) else builder.trunc(value, INDEX),
                vectors.lanes,
            )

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
