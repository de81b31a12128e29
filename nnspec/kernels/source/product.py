"""The matrix product behind the forward pass, the deltas and the weight gradients.

    C = epilogue(start + A B)

A is read a number at a time through two strides, so it may be transposed. B and C are read in vectors.
`start` is one line for all rows, or 0 to add to C. What an epilogue multiplies by lies `factor_offset` bytes
from C; if that is 0, C itself holds it. A tile is some rows of a strip of C, whose sums stay in registers.
Each number of C is summed in order of depth, so no tiling or thread count changes a bit of it.

`dots` is the forward product for the few units after a layer's last full vector. Its lanes run along
the depth.
"""

from collections.abc import Callable
from typing import Any

from numba.core import cgutils

from nnspec.kernels.host import CACHE_LINE, Host
from nnspec.kernels.source.memory import (
    INTEGER,
    emit_fetch_to_write,
    emit_prefetch,
    emit_take,
    is_idle,
    lesser,
)
from nnspec.kernels.source.strips import Strip, by_shape, epilogues_of, rectified
from nnspec.kernels.source.vector_maths import INDEX, Lanes, broadcast, constants, joined, split
from nnspec.kernels.source.vectors import vectors_of
from nnspec.kernels.tables import KEEP, RECTIFY, SCALE, NetworkTable

_DEPTH_BLOCK = 128  # so many rows of a strip of B stay in the first cache while the tiles pass
_SHALLOW = 32  # up to this depth, a tile's start and end cost more than a small tile's extra loads
_LONE_ROW_VECTORS = 8  # enough separate sums to hide the latency of a multiply-add
_FETCH_BYTES = 20  # in each step of a tile: about what memory can deliver; more beside the widest vectors
_FETCHES = 256  # in the key of a tile's shape, with 16 times its width and its height
_LINES = 8  # enough separate sums to hide the latency of a multiply-add


def _tiles(strip: Strip) -> None:
    """`strips` side by side, each of `count` tiles. A tile that `fetches` also works through the queue."""
    builder, height, width, shift = strip.builder, strip.height, strip.width, strip.shift
    size = strip.vectors.size
    # Seeing multiples of one stride, LLVM would chain the additions, and they would set the pace.
    offsets = [0, *(strip.opaque(builder.mul(INTEGER(i), strip.a_row)) for i in range(1, height))]
    per_step = builder.udiv(INTEGER(2**16), strip.depth) if strip.fetches else None  # 16 bits of fraction

    def places(corner: Any) -> list[Any]:
        lines = [corner]
        while len(lines) < height:
            lines.append(strip.opaque(shift(lines[-1], 1, strip.c_stride)))
        return [place for line in lines for place in strip.line(line)]

    with cgutils.for_range(builder, strip.strips) as across, cgutils.for_range(builder, strip.count) as tile:
        if strip.fetches:
            emit_fetch_to_write(builder, strip.queue, 6)
            wanted = builder.mul(strip.depth, INTEGER(max(_FETCH_BYTES, size // 2)))
            coming, count = emit_take(builder, strip.queue, wanted)
            pace = builder.lshr(builder.add(builder.mul(count, per_step), INTEGER(2**16 - 1)), INTEGER(16))
        top = builder.mul(tile.index, INTEGER(height))
        b, c, start = (shift(base, across.index, width * size) for base in (strip.b, strip.c, strip.start))
        a, c = shift(strip.a, top, strip.a_row), shift(c, top, strip.c_stride)
        if strip.fetches:  # the last tile fetches the next strip of B, and the others what follows in A
            is_last = builder.icmp_signed("==", builder.add(tile.index, INTEGER(1)), strip.count)
            ahead = builder.select(is_last, shift(b, width * size + CACHE_LINE - size), shift(a, CACHE_LINE))
            ahead_step = builder.select(is_last, strip.b_stride, strip.a_step)
        sums = strip.started(start, lambda: places(c))
        with cgutils.for_range(builder, strip.depth) as step:
            line, column = shift(b, step.index, strip.b_stride), shift(a, step.index, strip.a_step)
            right = [strip.vector(place) for place in strip.line(line)]
            if strip.fetches:
                emit_prefetch(builder, shift(coming, step.index, pace))
                if height * width >= 12:  # a smaller one has no time for it
                    emit_prefetch(builder, shift(ahead, step.index, ahead_step))
            for i, offset in enumerate(offsets):
                left = strip.number(shift(column, offset))
                for value, total in zip(right, sums[i * width :], strict=False):
                    strip.add_product(total, left, value)
        strip.store_sums(sums, places(c), epilogues_of(strip.rectifies))


def multiply(host: Host, precision: str, rectifies: bool) -> Callable[..., int]:
    vectors = vectors_of(host, precision)
    size = vectors.size
    few_registers = host.registers < 32
    usual, widest = (2, 3) if few_registers else (4, 4)
    # For each width of a strip, the height of its tallest tile, whose sums fill the registers.
    tallest = (0, 8, 6, 4, 1, 1, 1, 1, 1) if few_registers else (0, 8, 8, 8, 6, 1, 1, 1, 1)
    shapes = {}
    for width in range(1, _LONE_ROW_VECTORS + 1):
        for height in range(1, tallest[width] + 1):
            if height in (1, 2, 4, 8):
                shapes[16 * width + height] = {"height": height, "width": width, "fetches": 0}
            if height == tallest[width] > 1:
                shapes[_FETCHES + 16 * width + height] = {"height": height, "width": width, "fetches": 1}
    parameters = "c c_stride a a_row a_step b b_stride start count strips depth epilogue factor_offset queue"
    run_tiles = by_shape(vectors, parameters, shapes, _tiles, rectifies=rectifies)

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
        columns: int,  # in vectors
        depth: int,
        epilogue: int,
        factor_offset: int,
    ) -> int:
        is_deep = depth > _SHALLOW
        while depth > 0:
            is_last = depth < 3 * _DEPTH_BLOCK // 2 or rows == 1 or (epilogue == SCALE and factor_offset == 0)
            steps = depth if is_last else _DEPTH_BLOCK
            done = 0  # vectors of C's width
            while done < columns:
                left = columns - done
                strips = 1
                if rows == 1 or (rows < 4 and left > 4):
                    width = lesser(left, _LONE_ROW_VECTORS)
                elif left <= widest:
                    width = left
                elif few_registers and is_deep and left % 3 == 0 and columns <= 9:  # fewer passes over A
                    width = 3
                elif left == usual + 1:  # never leave a strip of one
                    width = usual - 1
                else:
                    width = int(usual)
                    if not is_deep:
                        strips = left // usual - (1 if left % usual == 1 else 0)
                row = 0
                height = tallest[width]
                across = done * size
                fetches = is_deep and height > 1 and (width > 1 or not is_idle(net))
                while row < rows:
                    if height != 6:
                        count = (rows - row) >> lesser(height >> 1, 3)  # a division by 1, 2, 4 or 8
                    elif fetches:  # 4 + 4 beats 6 + 2, whose short tile waits on its own sums
                        count = rows // 6 - (1 if rows % 6 == 2 else 0)
                    else:
                        count = 0
                    if count > 0:
                        run_tiles(
                            (_FETCHES if fetches else 0) + 16 * width + height,
                            (c + across + row * c_stride, c_stride),
                            (a + row * a_row, a_row, a_step),
                            (b + across, b_stride),
                            (start + across if start else 0, count, strips, steps),
                            (epilogue if is_last else KEEP, factor_offset, net.queue),
                        )
                        row += count * height
                    height = 4 if height > 4 else height >> 1
                    fetches = False
                done += strips * width
            a += steps * a_step
            b += steps * b_stride
            start = 0
            depth -= steps
        return 0

    return routine


def _totals(builder: Any, vectors: list[Any]) -> Any:
    """One vector of each one's sum of lanes, added in the same order whatever its place."""
    lanes = vectors[0].type.count
    span = 1
    while span < min(lanes, _LINES):
        sides = [lanes if i & span else 0 for i in range(lanes)]  # which of a pair each lane comes from
        same = constants(INDEX, [side + i for i, side in enumerate(sides)])
        across = constants(INDEX, [side + (i ^ span) for i, side in enumerate(sides)])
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


def _dot_lines(strip: Strip) -> None:
    """Some lines of A, of which those past `last` repeat it, times each of `count` lines of B."""
    builder, shift, vectors = strip.builder, strip.shift, strip.vectors
    numbers = [INTEGER(i) for i in range(_LINES)]
    numbers = [builder.select(builder.icmp_signed("<", i, strip.last), i, strip.last) for i in numbers]
    lines = [strip.opaque(shift(strip.a, number, strip.a_stride)) for number in numbers]
    whole = builder.udiv(strip.depth, INTEGER(vectors.lanes))
    rest = builder.urem(strip.depth, INTEGER(vectors.lanes))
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
        rectifies = builder.icmp_signed("==", strip.epilogue, INTEGER(RECTIFY))
        value = builder.select(rectifies, rectified(z).value, z.value)
        c = shift(strip.c, other.index, vectors.item)
        for i, number in enumerate(numbers):
            strip.write(shift(c, number, strip.c_stride), builder.extract_element(value, INDEX(i)))


def dots(host: Host, precision: str) -> Callable[..., int]:
    vectors = vectors_of(host, precision)
    store, splat, item = vectors.store, vectors.splat, vectors.item
    shapes = {each: {"lines_are_units": each} for each in (0, 1)}
    run = by_shape(
        vectors, "c c_stride a a_stride last b b_stride count biases depth epilogue", shapes, _dot_lines
    )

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
        epilogue: int,
    ) -> int:
        """B has a row for each unit."""
        for row in range(rows):  # the spare lanes would otherwise be activated again and again
            store(c + row * c_stride, splat(0))
        if rows == 1 and units <= _LINES:  # a lone row changes places with the units
            run(1, (c, item), (b, b_stride, units - 1), (a, 0, 1), biases, depth, epilogue)
            return 0
        for row in range(0, rows, _LINES):
            lines = a + row * a_row, a_row, lesser(rows - row, _LINES) - 1
            run(0, (c + row * c_stride, c_stride), lines, (b, b_stride, units), biases, depth, epilogue)
        return 0

    return routine
