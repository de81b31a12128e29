"""The forward product for the few units after a layer's last full vector: the lanes run along the depth."""

from collections.abc import Callable
from typing import Any

from numba.core import cgutils

from nnspec.kernels.host import Host
from nnspec.kernels.source.lanes import INDEX, Lanes, broadcast, constants, joined, split
from nnspec.kernels.source.memory import INTEGER, lesser
from nnspec.kernels.source.strips import Strip, by_shape, rectified
from nnspec.kernels.source.vectors import vectors_of
from nnspec.kernels.tables import RECTIFY

_LINES = 8  # enough separate sums to hide the latency of a multiply-add


def _totals(builder: Any, vectors: list[Any]) -> Any:
    """One vector of each one's sum of lanes, added in the same order whatever its place."""
    lanes, span = vectors[0].type.count, 1
    while span < min(lanes, _LINES):
        same, across = (
            constants(INDEX, [(i ^ flip) + lanes * bool(i & span) for i in range(lanes)])
            for flip in (0, span)
        )
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [
            builder.fadd(builder.shuffle_vector(*pair, same), builder.shuffle_vector(*pair, across))
            for pair in pairs
        ]
        span *= 2
    return builder.fadd(*split(builder, vectors[0], _LINES)) if lanes > _LINES else joined(builder, vectors)


def _biases(strip: Strip, first: Any, numbers: list[Any]) -> Any:
    """One for each line: its own where the lines are units, and else the same for all."""
    builder, kind = strip.builder, strip.vectors.llvm_type.element
    biases = broadcast(builder, strip.read(first, kind), _LINES)
    for i, number in enumerate(numbers if strip.lines_are_units else ()):
        own = strip.read(strip.shift(first, number, strip.vectors.item), kind)
        biases = builder.insert_element(biases, own, INDEX(i))
    return biases


def _dots(strip: Strip) -> None:
    """Some lines of A, of which those past `last` repeat it, times each of `count` lines of B."""
    builder, shift, vectors = strip.builder, strip.shift, strip.vectors
    numbers = [INTEGER(i) for i in range(_LINES)]
    numbers = [builder.select(builder.icmp_signed("<", i, strip.last), i, strip.last) for i in numbers]
    lines = [strip.opaque(shift(strip.a, number, strip.a_stride)) for number in numbers]
    whole, rest = (
        operation(strip.depth, INTEGER(vectors.lanes)) for operation in (builder.udiv, builder.urem)
    )
    with cgutils.for_range(builder, strip.count) as other:
        b = shift(strip.b, other.index, strip.b_stride)
        sums = [cgutils.alloca_once_value(builder, vectors.llvm_type(None)) for _ in lines]

        def add_step(step: Any, read: Callable[[Any], Lanes]) -> None:
            right = read(shift(b, step, vectors.size))
            for line, total in zip(lines, sums, strict=True):
                strip.add_product(total, read(shift(line, step, vectors.size)), right)

        with cgutils.for_range(builder, whole) as step:
            add_step(step.index, strip.vector)
        with builder.if_then(builder.icmp_signed(">", rest, INTEGER(0))):
            add_step(whole, lambda place: strip.first_numbers(place, rest))
        value = _totals(builder, [strip.vector(total).value for total in sums])
        biases = shift(strip.biases, other.index, vectors.item)
        z = Lanes(builder, builder.fadd(value, _biases(strip, biases, numbers)))
        rectifies = builder.icmp_signed("==", strip.finish, INTEGER(RECTIFY))
        value, c = (
            builder.select(rectifies, rectified(z).value, z.value),
            shift(strip.c, other.index, vectors.item),
        )
        for i, number in enumerate(numbers):
            strip.write(shift(c, number, strip.c_stride), builder.extract_element(value, INDEX(i)))


def multiply(host: Host, precision: str) -> Callable[..., int]:
    vectors = vectors_of(host, precision)
    store, splat, item = vectors.store, vectors.splat, vectors.item
    shapes = {each: {"lines_are_units": each} for each in (0, 1)}
    run = by_shape(vectors, "c c_stride a a_stride last b b_stride count biases depth finish", shapes, _dots)

    def routine(
        c: int,
        c_stride: int,
        a: int,
        a_row: int,
        b: int,
        b_stride: int,
        biases: int,
        rows: int,
        units: int,
        depth: int,
        finish: int,
    ) -> int:
        """B has a row for each unit."""
        for row in range(rows):  # the spare lanes would otherwise be activated again and again
            store(c + row * c_stride, splat(0))
        if rows == 1 and units <= _LINES:  # a lone row changes places with the units
            run(1, (c, item), (b, b_stride, units - 1), (a, 0, 1), biases, depth, finish)
            return 0
        for row in range(0, rows, _LINES):
            lines = a + row * a_row, a_row, lesser(rows - row, _LINES) - 1
            run(0, (c + row * c_stride, c_stride), lines, (b, b_stride, units), biases, depth, finish)
        return 0

    return routine
