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
from nnspec.kernels.source.memory import (
    INTEGER,
    call,
    call_llvm,
    emit_fetch_to_write,
    emit_prefetch,
    emit_take,
    instruction,
    integers,
    lesser,
)
from nnspec.kernels.source.strips import Strip, by_shape, epilogues_of
from nnspec.kernels.source.vector_maths import INDEX, Lanes, constants
from nnspec.kernels.source.vectors import vectors_of
from nnspec.kernels.tables import KEEP, MASK_ROWS, SKIP_DEPTH, SKIP_STEPS, SKIP_VECTORS, NetworkTable

_STRIP_BYTES = 384  # so that a mask's rows of a strip of B stay in the first cache


@instruction(types.int64, types.int64)
def _count_bits(builder: Any, mask: Any) -> Any:
    return builder.ctpop(mask)


def _nonzero(value: Lanes) -> Any:
    return value.builder.fcmp_unordered("!=", value.value, value.like(0).value)


def _masks_along_rows(strip: Strip) -> None:
    """Steps past a whole vector count as used."""
    builder, lanes, size = strip.builder, strip.vectors.lanes, strip.vectors.size
    whole = builder.udiv(strip.steps, INTEGER(lanes))
    with cgutils.for_range(builder, strip.rows) as row:
        line = strip.shift(strip.a, row.index, strip.stride)
        found = cgutils.alloca_once(builder, INTEGER)

        def add_bits(index: Any) -> None:
            used = builder.bitcast(_nonzero(strip.vector(strip.shift(line, index, size))), ir.IntType(lanes))
            moved = builder.shl(builder.zext(used, INTEGER), builder.mul(index, INTEGER(lanes)))
            builder.store(builder.or_(builder.load(found), moved), found)

        with builder.if_else(builder.icmp_signed("==", strip.steps, INTEGER(SKIP_STEPS))) as (full, short):
            with full:
                builder.store(INTEGER(0), found)
                for index in range(SKIP_STEPS // lanes):
                    add_bits(INTEGER(index))
            with short:
                ends = strip.steps, builder.mul(whole, INTEGER(lanes))
                builder.store(builder.sub(*(builder.shl(INTEGER(1), end) for end in ends)), found)
                with cgutils.for_range(builder, whole) as step:
                    add_bits(step.index)
        strip.write(strip.shift(strip.masks, row.index, 8), builder.load(found))


def _masks_along_columns(strip: Strip) -> None:
    """Also copies each vector of rows to `packed`. In place, every step would lie on another page."""
    builder, vectors, shift = strip.builder, strip.vectors, strip.shift
    lanes, size = vectors.lanes, vectors.size
    half = SKIP_STEPS // 2
    middle = builder.select(builder.icmp_signed("<", strip.steps, INTEGER(half)), strip.steps, INTEGER(half))
    none = constants(INDEX, [0] * lanes)
    wide = ir.VectorType(INTEGER, lanes)
    groups = builder.udiv(builder.add(strip.rows, INTEGER(lanes - 1)), INTEGER(lanes))
    with cgutils.for_range(builder, groups) as group:
        column = shift(strip.a, group.index, size)
        packed = shift(strip.packed, group.index, SKIP_STEPS * size)
        count = builder.sub(strip.rows, builder.mul(group.index, INTEGER(lanes)))
        halves = []
        for begin, end in ((INTEGER(0), middle), (middle, strip.steps)):
            found = cgutils.alloca_once_value(builder, none)
            bit = cgutils.alloca_once_value(builder, constants(INDEX, [1] * lanes))
            with cgutils.for_range(builder, end, begin) as step:
                value = strip.first_numbers(shift(column, step.index, strip.stride), count)
                strip.write(shift(packed, step.index, size), value.value)
                used = builder.select(_nonzero(value), builder.load(bit), none)
                builder.store(builder.or_(builder.load(found), used), found)
                builder.store(builder.add(builder.load(bit), builder.load(bit)), bit)
            halves.append(builder.zext(builder.load(found), wide))
        masks = builder.or_(halves[0], builder.shl(halves[1], constants(INTEGER, [half] * lanes)))
        strip.write(shift(strip.masks, group.index, 8 * lanes), masks)


def _masks(strip: Strip) -> None:
    """Bit k of a row's mask says that its number at step k of the depth is not zero."""
    if strip.transposed:
        _masks_along_columns(strip)
    else:
        _masks_along_rows(strip)


def _rows(strip: Strip) -> None:
    """Row i of A starts i * a_row bytes in, and `a_group` more for each vector of rows before it."""
    builder, shift, lanes = strip.builder, strip.shift, strip.vectors.lanes
    with cgutils.for_range(builder, strip.rows) as row:
        emit_fetch_to_write(builder, strip.queue, 3)
        queued = emit_take(builder, strip.queue, INTEGER(2 * CACHE_LINE))[0]
        for offset in (0, CACHE_LINE):
            emit_prefetch(builder, shift(queued, offset))
        places = strip.line(shift(strip.c, row.index, strip.c_stride))
        sums = strip.started(shift(strip.start, 0), places.copy)
        left = cgutils.alloca_once_value(builder, strip.read(shift(strip.masks, row.index, 8), INTEGER))
        group = builder.udiv(row.index, INTEGER(lanes))
        numbers = shift(shift(strip.a, row.index, strip.a_row), group, strip.a_group)
        body, done = builder.append_basic_block(), builder.append_basic_block()
        builder.cbranch(builder.icmp_signed("!=", builder.load(left), INTEGER(0)), body, done)
        builder.position_at_end(body)
        mask = builder.load(left)
        step = call_llvm(builder, "llvm.cttz.i64", INTEGER, mask, ir.IntType(1)(1))
        factor = strip.number(shift(numbers, step, strip.a_step))
        line = strip.line(strip.opaque(shift(strip.b, step, strip.b_stride)))
        for total, place in zip(sums, line, strict=True):
            strip.add_product(total, factor, strip.vector(place))
        builder.store(builder.and_(mask, builder.sub(mask, INTEGER(1))), left)
        builder.cbranch(builder.icmp_signed("!=", builder.load(left), INTEGER(0)), body, done)
        builder.position_at_end(done)
        strip.store_sums(sums, places, epilogues_of(strip.rectifies))


def multiply(host: Host, precision: str, rectifies: bool) -> Callable[..., int]:
    vectors = vectors_of(host, precision)
    size, item = vectors.size, vectors.item
    widest = max(2 * SKIP_VECTORS - 1, min(12, _STRIP_BYTES // size))
    parameters = "c c_stride a a_row a_group a_step b b_stride start rows masks epilogue factor_offset queue"
    shapes = {width: {"width": width} for width in range(SKIP_VECTORS, widest + 1)}
    run_rows = by_shape(vectors, parameters, shapes, _rows, rectifies=rectifies)
    write_masks = by_shape(
        vectors, "masks packed a stride rows steps", {each: {"transposed": each} for each in (0, 1)}, _masks
    )

    def routine(
        net: NetworkTable,
        c: int,
        c_stride: int,
        a: int,
        a_row: int,
        a_step: int,
        b: int,
        b_stride: int,
        start: int,
        rows: int,
        columns: int,
        depth: int,
        epilogue: int,
        factor_offset: int,
    ) -> int:
        """An epilogue must not find its factors in C itself, which holds partial sums."""
        strips = (columns + widest - 1) // widest
        transposed = int(a_step != item)
        while rows > 0:
            count = lesser(rows, MASK_ROWS)
            done = 0
            while done < depth and depth >= SKIP_DEPTH and columns >= SKIP_VECTORS:
                steps = lesser(depth - done, SKIP_STEPS)
                numbers = a + done * a_step
                lines = b + done * b_stride
                stride = a_step if transposed else a_row
                write_masks(transposed, net.masks, net.packed, numbers, stride, count, steps)
                used = 0
                for row in range(count):
                    used += _count_bits(integers(net.masks)[row])
                # In the time of one multiply-add: a number costs a load more, and at least their latency.
                cost = used * (columns + strips if columns > 6 else 7) + 4 * count * columns
                if cost > count * steps * columns and count > 1 and (2 * steps > SKIP_STEPS or not done):
                    break
                own = numbers, a_row, 0, item
                if transposed:
                    own = net.packed, item, (SKIP_STEPS - 1) * size, size
                first = 0
                for strip in range(strips):
                    end = (strip + 1) * columns // strips
                    across = first * size
                    run_rows(
                        end - first,
                        (c + across, c_stride),
                        own,
                        (lines + across, b_stride),
                        (start + across if start and not done else 0, count, net.masks),
                        (epilogue if done + steps == depth else KEEP, factor_offset, net.queue),
                    )
                    first = end
                done += steps
            if done < depth:
                rest = (
                    (a + done * a_step, a_row, a_step),
                    (b + done * b_stride, b_stride),
                    0 if done else start,
                )
                call(
                    net.multiply,
                    net,
                    (c, c_stride),
                    rest,
                    (count, columns, depth - done),
                    epilogue,
                    factor_offset,
                )
            c += count * c_stride
            a += count * a_row
            rows -= count
        return 0

    return routine
