"""The product of `product.py`, skipping the zeros of A: blank pixels, and ReLU units that are off.

The sums keep their order, so the result has the same bits. Where A has too few zeros to repay looking
for them, the dense product takes over.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from nnspec.kernels.host import CACHE_LINE, Host
from nnspec.kernels.source.lanes import INDEX, constants
from nnspec.kernels.source.lookahead import emit_fetch_to_write, emit_take
from nnspec.kernels.source.memory import (
    INTEGER,
    call,
    call_llvm,
    emit_prefetch,
    instruction,
    integers,
    lesser,
)
from nnspec.kernels.source.strips import Strip, by_shape, finishes_of
from nnspec.kernels.source.vectors import Vectors, vectors_of
from nnspec.kernels.tables import MASK_ROWS, SKIP_DEPTH, SKIP_VECTORS, Plan

_STEPS = 64  # of depth at a time: a bit for each in a row's mask
_STRIP_BYTES = 384  # so that those rows of a strip of B stay in the first cache


@instruction(types.int64, types.int64)
def _count_bits(builder: Any, mask: Any) -> Any:
    return builder.ctpop(mask)


def _nonzero(strip: Strip, place: Any) -> Any:
    value = strip.vector(place)
    return strip.builder.fcmp_unordered("!=", value.value, value.like(0).value)


def _mask_writer(vectors: Vectors) -> Any:
    """(whether A is transposed, ...): writes a mask for each row. Steps past a whole vector count as used."""
    lanes, size = vectors.lanes, vectors.size

    def along_rows(strip: Strip) -> None:
        builder = strip.builder
        whole = builder.udiv(strip.steps, INTEGER(lanes))
        with cgutils.for_range(builder, strip.rows) as row:
            mask, line = strip.shift(strip.masks, row.index, 8), strip.shift(strip.a, row.index, strip.stride)

            def bits(index: Any) -> Any:
                return builder.zext(
                    builder.bitcast(_nonzero(strip, strip.shift(line, index, size)), ir.IntType(lanes)),
                    INTEGER,
                )

            found = cgutils.alloca_once_value(builder, INTEGER(0))
            with builder.if_else(builder.icmp_signed("==", strip.steps, INTEGER(_STEPS))) as (full, short):
                with full:
                    for index in range(_STEPS // lanes):
                        builder.store(
                            builder.or_(
                                builder.load(found), builder.shl(bits(index), INTEGER(index * lanes))
                            ),
                            found,
                        )
                with short:
                    ends = (
                        builder.shl(INTEGER(1), end)
                        for end in (strip.steps, builder.mul(whole, INTEGER(lanes)))
                    )
                    builder.store(builder.sub(*ends), found)
                    with cgutils.for_range(builder, whole) as step:
                        moved = builder.shl(bits(step.index), builder.mul(step.index, INTEGER(lanes)))
                        builder.store(builder.or_(builder.load(found), moved), found)
            strip.write(mask, builder.load(found))

    def along_columns(strip: Strip) -> None:
        builder, wide = strip.builder, ir.VectorType(INTEGER, lanes)
        whole, half = builder.udiv(strip.rows, INTEGER(lanes)), INTEGER(_STEPS // 2)
        middle = builder.select(builder.icmp_signed("<", strip.steps, half), strip.steps, half)
        with cgutils.for_range(builder, whole) as group:
            column, halves = strip.shift(strip.a, group.index, size), []
            for begin, end in ((INTEGER(0), middle), (middle, strip.steps)):
                none = constants(INDEX, [0] * lanes)
                found, bit = (
                    cgutils.alloca_once_value(builder, each) for each in (none, constants(INDEX, [1] * lanes))
                )
                with cgutils.for_range(builder, end, begin) as step:
                    used = _nonzero(strip, strip.shift(column, step.index, strip.stride))
                    builder.store(
                        builder.or_(builder.load(found), builder.select(used, builder.load(bit), none)), found
                    )
                    builder.store(builder.add(builder.load(bit), builder.load(bit)), bit)
                halves.append(builder.zext(builder.load(found), wide))
            masks = builder.or_(halves[0], builder.shl(halves[1], constants(INTEGER, [_STEPS // 2] * lanes)))
            strip.write(strip.shift(strip.masks, group.index, 8 * lanes), masks)
        with cgutils.for_range(builder, strip.rows, builder.mul(whole, INTEGER(lanes))) as row:
            every = builder.lshr(INTEGER(-1), builder.sub(INTEGER(_STEPS), strip.steps))
            strip.write(strip.shift(strip.masks, row.index, 8), every)

    def masks(strip: Strip) -> None:
        (along_columns if strip.height > 1 else along_rows)(strip)

    return by_shape(vectors, "masks a stride rows steps", {0: (1, 1), 1: (lanes, 1)}, masks)


def multiply(host: Host, precision: str, rectifies: bool) -> Callable[..., int]:
    vectors = vectors_of(host, precision)
    size, item, widest = (
        vectors.size,
        vectors.item,
        max(2 * SKIP_VECTORS - 1, min(12, _STRIP_BYTES // vectors.size)),
    )

    def rows_of(strip: Strip) -> None:
        builder, shift = strip.builder, strip.shift
        with cgutils.for_range(builder, strip.rows) as row:
            emit_fetch_to_write(builder, strip.queue, 3)
            queued = emit_take(builder, strip.queue, INTEGER(2 * CACHE_LINE))[0]
            for offset in (0, CACHE_LINE):
                emit_prefetch(builder, shift(queued, offset))
            coming = shift(strip.coming, builder.and_(row.index, INTEGER(_STEPS - 1)), strip.b_stride)
            for offset in range(0, strip.width * size, CACHE_LINE):
                emit_prefetch(builder, shift(coming, offset))
            sums = strip.held(strip.line(shift(strip.start, row.index, strip.start_stride)))
            left = cgutils.alloca_once_value(builder, strip.read(shift(strip.masks, row.index, 8), INTEGER))
            numbers, (body, done) = (
                shift(strip.a, row.index, strip.a_row),
                (builder.append_basic_block() for _ in range(2)),
            )
            builder.cbranch(builder.icmp_signed("!=", builder.load(left), INTEGER(0)), body, done)
            builder.position_at_end(body)
            mask = builder.load(left)
            step = call_llvm(builder, "llvm.cttz.i64", INTEGER, mask, ir.IntType(1)(1))
            factor, line = (
                strip.number(shift(numbers, step, strip.a_step)),
                strip.opaque(shift(strip.b, step, strip.b_stride)),
            )
            for total, place in zip(sums, strip.line(line), strict=True):
                strip.add_product(total, factor, strip.vector(place))
            builder.store(builder.and_(mask, builder.sub(mask, INTEGER(1))), left)
            builder.cbranch(builder.icmp_signed("!=", builder.load(left), INTEGER(0)), body, done)
            builder.position_at_end(done)
            strip.store_finished(
                sums, strip.line(shift(strip.c, row.index, strip.c_stride)), finishes_of(rectifies)
            )

    parameters = (
        "c c_stride a a_row a_step b b_stride start start_stride rows masks coming finish beside queue"
    )
    run_rows = by_shape(
        vectors, parameters, {width: (1, width) for width in range(SKIP_VECTORS, widest + 1)}, rows_of
    )
    write_masks = _mask_writer(vectors)

    def routine(
        plan: Plan,
        c: int,
        c_stride: int,
        a: int,
        a_row: int,
        a_step: int,
        b: int,
        b_stride: int,
        start: int,
        start_stride: int,
        rows: int,
        columns: int,
        depth: int,
        finish: int,
        beside: int,
    ) -> int:
        """A finish must not find its factors in C itself, which holds partial sums."""
        strips, transposed = (columns + widest - 1) // widest, int(a_step != item)
        while rows > 0:
            count, done = lesser(rows, MASK_ROWS), 0
            sums = start, start_stride
            while done < depth and depth >= SKIP_DEPTH and columns >= SKIP_VECTORS:
                steps, numbers, lines = lesser(depth - done, _STEPS), a + done * a_step, b + done * b_stride
                write_masks(transposed, plan.masks, numbers, a_step if transposed else a_row, count, steps)
                used = 0
                for row in range(count):
                    used += _count_bits(integers(plan.masks)[row])
                # In the time of one multiply-add: a number costs a load more, and at least their latency.
                cost = used * (columns + strips if columns > 6 else 7) + 4 * count * columns
                if cost > count * steps * columns and count > 1 and (2 * steps > _STEPS or not done):
                    break
                done, first = done + steps, 0
                for strip in range(strips):
                    end = (strip + 1) * columns // strips
                    coming = lines + end * size if end < columns else lines + _STEPS * b_stride
                    run_rows(
                        end - first,
                        (c + first * size, c_stride),
                        (numbers, a_row, a_step),
                        (lines + first * size, b_stride),
                        (sums[0] + first * size, sums[1]),
                        (count, plan.masks, coming, finish * (done == depth), beside, plan.queue),
                    )
                    first = end
                sums = c, c_stride
            if done < depth:
                rest = (a + done * a_step, a_row, a_step), (b + done * b_stride, b_stride)
                call(
                    plan.multiply,
                    plan,
                    (c, c_stride),
                    rest,
                    sums,
                    (count, columns, depth - done),
                    finish,
                    beside,
                )
            c, a, start, rows = (
                c + count * c_stride,
                a + count * a_row,
                start + count * start_stride,
                rows - count,
            )
        return 0

    return routine
