"""The matrix product behind the forward pass, the deltas and the weight gradients.

    C = finish(start + A B)

A is read a number at a time through two strides, so it may be transposed. B and C are read in vectors.
`start` is one line for all rows, or 0 to add to C. Each number of C is summed in order of depth, so no tiling
or thread count changes a bit of it. What a finish multiplies by lies `beside` bytes from C; if that is 0,
C itself holds it.
"""

from collections.abc import Callable
from typing import Any

from numba.core import cgutils

from nnspec.kernels.host import CACHE_LINE, Host
from nnspec.kernels.source.lookahead import emit_fetch_to_write, emit_take, is_idle
from nnspec.kernels.source.memory import INTEGER, emit_prefetch, lesser
from nnspec.kernels.source.strips import Strip, by_shape, finishes_of
from nnspec.kernels.source.vectors import vectors_of
from nnspec.kernels.tables import SCALE, Plan

_DEPTH_BLOCK = 128  # so many rows of a strip of B stay in the first cache while the tiles pass
_SHALLOW = 32  # up to this depth, a tile's start and end cost more than a small tile's extra loads
_LONE_ROW_VECTORS = 8  # enough separate sums to hide the latency of a multiply-add
_FETCH_BYTES = 20  # in each step of a tile: about what memory can deliver


def _tiles(strip: Strip) -> None:
    """`strips` side by side, each of `count` tiles. A tile that `fetches` also works through the queue."""
    builder, height, width, shift = strip.builder, strip.height, strip.width, strip.shift
    size = strip.vectors.size
    # Seeing multiples of one stride, LLVM would chain the additions, and they would set the pace.
    offsets = [0, *(strip.opaque(builder.mul(INTEGER(i), strip.a_row)) for i in range(1, height))]
    per_step = builder.udiv(INTEGER(2**16), strip.depth) if strip.fetches else None  # 16 bits of fraction

    def cells(corner: Any) -> list[Any]:
        lines = [corner]
        while len(lines) < height:
            lines.append(strip.opaque(shift(lines[-1], 1, strip.c_stride)))
        return [cell for line in lines for cell in strip.line(line)]

    with cgutils.for_range(builder, strip.strips) as across, cgutils.for_range(builder, strip.count) as tile:
        if strip.fetches:
            emit_fetch_to_write(builder, strip.queue, 6)
            coming, count = emit_take(builder, strip.queue, builder.mul(strip.depth, INTEGER(_FETCH_BYTES)))
            pace = builder.lshr(builder.add(builder.mul(count, per_step), INTEGER(2**16 - 1)), INTEGER(16))
        top = builder.mul(tile.index, INTEGER(height))
        b, c, start = (shift(base, across.index, width * size) for base in (strip.b, strip.c, strip.start))
        a, c = shift(strip.a, top, strip.a_row), shift(c, top, strip.c_stride)
        if strip.fetches:  # the last tile fetches the next strip of B, and the others what follows in A
            is_last = builder.icmp_signed("==", builder.add(tile.index, INTEGER(1)), strip.count)
            ahead = builder.select(is_last, shift(b, width * size + CACHE_LINE - size), shift(a, CACHE_LINE))
            ahead_step = builder.select(is_last, strip.b_stride, strip.a_step)
        sums = strip.started(start, lambda: cells(c))
        with cgutils.for_range(builder, strip.depth) as step:
            line, column = shift(b, step.index, strip.b_stride), shift(a, step.index, strip.a_step)
            right = [strip.vector(cell) for cell in strip.line(line)]
            if strip.fetches:
                emit_prefetch(builder, shift(coming, step.index, pace))
                if height * width >= 12:  # a smaller one has no time for it
                    emit_prefetch(builder, shift(ahead, step.index, ahead_step))
            for i, offset in enumerate(offsets):
                left = strip.number(shift(column, offset))
                for value, total in zip(right, sums[i * width :], strict=False):
                    strip.add_product(total, left, value)
        strip.store_finished(sums, cells(c), finishes_of(strip.rectifies))


def multiply(host: Host, precision: str, rectifies: bool) -> Callable[..., int]:
    vectors = vectors_of(host, precision)
    size, few_registers = vectors.size, host.registers < 32
    usual, widest = (2, 3) if few_registers else (4, 4)
    # For each width of a strip, the height of its tallest tile, whose sums fill the registers.
    tallest = (0, 8, 6, 4, 1, 1, 1, 1, 1) if few_registers else (0, 8, 8, 8, 6, 1, 1, 1, 1)
    shapes = {
        256 * fetches + 16 * width + height: {"height": height, "width": width, "fetches": fetches}
        for width in range(1, _LONE_ROW_VECTORS + 1)
        for height in range(1, tallest[width] + 1)
        for fetches in (0, 1)
        if (height == tallest[width] > 1 if fetches else height in (1, 2, 4, 8))
    }
    parameters = "c c_stride a a_row a_step b b_stride start count strips depth finish beside queue"
    run_tiles = by_shape(vectors, parameters, shapes, _tiles, rectifies=rectifies)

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
        rows: int,
        columns: int,  # in vectors
        depth: int,
        finish: int,
        beside: int,
    ) -> int:
        is_deep = depth > _SHALLOW
        while depth > 0:
            is_last = depth < 3 * _DEPTH_BLOCK // 2 or rows == 1 or (finish == SCALE and beside == 0)
            steps, done = depth if is_last else _DEPTH_BLOCK, 0
            while done < columns:
                left, strips = columns - done, 1
                if rows == 1 or (rows < 4 and left > 4):
                    width = lesser(left, _LONE_ROW_VECTORS)
                elif left <= widest:
                    width = left
                elif few_registers and is_deep and left % 3 == 0 and columns <= 9:  # fewer passes over A
                    width = 3
                elif left == usual + 1:  # never leave a strip of one
                    width = usual - 1
                else:
                    width, strips = usual, 1 if is_deep else left // usual - (left % usual == 1)
                row, height, across = 0, tallest[width], done * size
                fetches = is_deep and height > 1 and (width > 1 or not is_idle(plan))
                while row < rows:
                    if height != 6:
                        count = (rows - row) >> lesser(height >> 1, 3)  # a division by 1, 2, 4 or 8
                    else:  # 4 + 4 beats 6 + 2, whose short tile waits on its own sums
                        count = (rows // 6 - (rows % 6 == 2)) * fetches
                    if count > 0:
                        run_tiles(
                            256 * fetches + 16 * width + height,
                            (c + across + row * c_stride, c_stride),
                            (a + row * a_row, a_row, a_step),
                            (b + across, b_stride),
                            (start + across if start else 0, count, strips, steps),
                            (finish * is_last, beside, plan.queue),
                        )
                        row += count * height
                    height, fetches = 4 if height > 4 else height >> 1, False
                done += strips * width
            a, b, start, depth = a + steps * a_step, b + steps * b_stride, 0, depth - steps
        return 0

    return routine
