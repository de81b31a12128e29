"""Routines that move numbers: transposing, gathering a batch and its targets, handing back outputs, and
filling and scaling a caller's matrix.
"""

from collections.abc import Callable
from typing import Any

from numba import types

from nnspec.kernels.host import CACHE_LINE, ITEM_BYTES, Host
from nnspec.kernels.source.memory import (
    INTEGER,
    array_reader,
    instruction,
    integers,
    lesser,
    pointer,
)
from nnspec.kernels.source.strips import rectified
from nnspec.kernels.source.vector_maths import INDEX, constants, joined
from nnspec.kernels.source.vectors import Vectors, vectors_of
from nnspec.kernels.tables import RECTIFY, LearningJob, NetworkTable, Scaling

_labels_at = array_reader("int32")
_ROWS_AT_ONCE = 8  # while a vector of columns keeps its settings, or its running results, in registers


def _square_transposer(vectors: Vectors) -> Any:
    lanes, kind = vectors.lanes, vectors.llvm_type
    group = 16 // vectors.item  # shuffles within 128 bits are the cheap ones

    @instruction(types.void, *[types.int64] * 4)
    def transpose_square(
        builder: Any, target: Any, target_stride: Any, source: Any, source_stride: Any
    ) -> None:
        def place(base: Any, row: int, stride: Any, column: int, what: Any) -> Any:
            address = builder.add(
                builder.add(base, builder.mul(INTEGER(row), stride)), INTEGER(column * vectors.item)
            )
            return pointer(builder, address, what)

        def interleaved(first: Any, second: Any, half: int) -> Any:
            starts = range(half * group // 2, lanes, group)
            picks = [side + start + i for start in starts for i in range(group // 2) for side in (0, lanes)]
            return builder.shuffle_vector(first, second, constants(INDEX, picks))

        # Loading 128 bits at a time puts each small square in its place; shuffles then turn the squares.
        piece = type(kind)(kind.element, group)
        for column in range(0, lanes, group):
            rows = []
            for i in range(group):
                pieces = [
                    builder.load(place(source, row, source_stride, column, piece), align=1)
                    for row in range(i, lanes, group)
                ]
                rows.append(joined(builder, pieces))
            for _ in range(group.bit_length() - 1):
                rows = [
                    interleaved(rows[i], rows[i + group // 2], half)
                    for i in range(group // 2)
                    for half in (0, 1)
                ]
            for i, row in enumerate(rows):
                builder.store(row, place(target, column + i, target_stride, 0, kind), align=1)

    return transpose_square


def transpose(host: Host, precision: str) -> Callable[..., int]:
    vectors = vectors_of(host, precision)
    transpose_square = _square_transposer(vectors)
    lanes, size = vectors.lanes, vectors.size
    together = 2 * CACHE_LINE // size  # squares, so that whole lines of the target are written at once

    def routine(
        target: int, target_stride: int, source: int, source_stride: int, rows: int, columns: int
    ) -> int:
        """The source's rows and columns are counted in vectors."""
        for top in range(0, rows, together):
            for column in range(columns):
                for row in range(top, lesser(top + together, rows)):
                    transpose_square(
                        target + column * lanes * target_stride + row * size,
                        target_stride,
                        source + row * lanes * source_stride + column * size,
                        source_stride,
                    )
        return 0

    return routine


def gather(host: Host, precision: str) -> Callable[..., int]:
    vectors = vectors_of(host, precision)
    load, store = vectors.load, vectors.store
    load_some = vectors.partial_loader(precision)
    lanes, size, item = vectors.lanes, vectors.size, vectors.item

    def routine(
        job: LearningJob, first: int, rows: int, target: int, target_stride: int, column: int, columns: int
    ) -> int:
        """Copy some columns of the shuffled rows from `first` on."""
        order = integers(job.order)
        inputs = job.inputs + column * item
        stride = job.input_stride
        whole = columns // lanes
        rest = columns % lanes
        for row in range(first, first + rows):
            source = inputs + order[row] * stride
            for vector in range(whole):
                store(target + vector * size, load(source + vector * size))
            if rest:
                store(target + whole * size, load_some(source + whole * size, rest))
            target += target_stride
        return 0

    return routine


def lay_out_targets(host: Host, precision: str) -> Callable[..., int]:
    vectors = vectors_of(host, precision)
    numbers, store, splat = vectors.numbers, vectors.store, vectors.splat
    lanes, size, item = vectors.lanes, vectors.size, vectors.item

    def routine(job: LearningJob, net: NetworkTable, first: int, rows: int, units: int) -> int:
        """Lay out the rows' targets, a line for each unit, and their weights. Spare lanes weigh nothing."""
        lines, weights, stride = net.targets, net.row_weights, net.line_stride
        line, groups = stride // item, (rows + lanes - 1) // lanes
        order = integers(job.order)
        shuffled = job.order != 0
        weighed = job.row_weights != 0
        labelled = job.labelled != 0
        wanted = numbers(lines)
        given = numbers(job.targets)
        labels = _labels_at(job.targets)
        row_weights, block_weights = numbers(job.row_weights), numbers(weights)
        store(weights + (groups - 1) * size, splat(0))
        kept = 1 - job.smoothing
        spread = job.spread
        if labelled:
            for unit in range(units):
                for group in range(groups):
                    store(lines + unit * stride + group * size, splat(spread))
        if not weighed:
            for group in range(rows // lanes):
                store(weights + group * size, splat(1))
        for row in range(0 if weighed else rows // lanes * lanes, rows):
            if weighed:
                block_weights[row] = row_weights[order[first + row] if shuffled else first + row]
            else:
                block_weights[row] = 1
        if labelled:
            for row in range(rows):
                wanted[labels[order[first + row] if shuffled else first + row] * line + row] = kept + spread
        else:
            for row in range(rows):
                source = order[first + row] if shuffled else first + row
                for unit in range(units):
                    wanted[unit * line + row] = given[source * units + unit] * kept + spread
        return 0

    return routine


def join(host: Host, precision: str) -> Callable[..., int]:
    vectors = vectors_of(host, precision)
    load, store, size = vectors.load, vectors.store, vectors.size
    rectify = vectors.function(1, rectified)

    def routine(z: int, first: int, second: int, length: int, epilogue: int) -> int:
        """Add up what the two halves of the inputs gave."""
        for at in range(0, length, size):
            total = load(first + at) + load(second + at)
            store(z + at, rectify(total) if epilogue == RECTIFY else total)
        return 0

    return routine


def blend(host: Host, precision: str) -> Callable[..., int]:
    vectors = vectors_of(host, precision)
    load, store, splat, size = vectors.load, vectors.store, vectors.splat, vectors.size

    def routine(total: int, source: int, length: int, share: float, earlier: int) -> int:
        """Add a member's share to that of the `earlier` members."""
        for at in range(0, length, size):
            store(total + at, splat(share) * load(source + at) + (load(total + at) if earlier else splat(0)))
        return 0

    return routine


def unpad(host: Host, precision: str) -> Callable[..., int]:
    vectors = vectors_of(host, precision)
    load, store = vectors.load, vectors.store
    store_some = vectors.partial_storer(precision)
    size, item = vectors.size, vectors.item

    def routine(target: int, source: int, source_stride: int, rows: int, columns: int) -> int:
        """Pack padded rows together. A whole vector may run into the next row, which then overwrites it."""
        width = columns * item
        end = target + rows * width
        for _ in range(rows):
            done = 0
            while done < width:
                if target + done + size <= end:
                    store(target + done, load(source + done))
                else:
                    store_some(target + done, load(source + done), (width - done) // item)
                done += size
            target += width
            source += source_stride
        return 0

    return routine


def rescale(host: Host, given: str, working: str, precision: str) -> Callable[..., int]:
    vectors = vectors_of(host, working)
    load, splat, total, lanes, size = vectors.load, vectors.splat, vectors.total, vectors.lanes, vectors.size
    read = vectors.loader(given)
    read_some = vectors.partial_loader(given)
    write = vectors.storer(precision)
    write_some = vectors.partial_storer(precision)
    read_size, write_size = lanes * ITEM_BYTES[given], lanes * ITEM_BYTES[precision]
    sqrt = vectors.primitive("sqrt")
    filled = vectors.function(2, lambda x, fill: x.where("==", x, x, fill))  # NaN equals nothing
    within = vectors.function(3, lambda x, low, high: x.where(">=", low, x.where("<=", high, 1, 0), 0))
    both = vectors.function(2, lambda a, b: a.on_bits("and_", b))
    # Past this, u^2 could overflow, and the clipped value has long stopped changing.
    bounded = vectors.function(1, lambda u: u.at_least(-1e18).at_most(1e18))

    def routine(
        scaling: Scaling, source: int, source_stride: int, target: int, target_stride: int, rows: int
    ) -> int:
        """Returns whether any cell was missing or out of bounds. With no target, that is all it does."""
        columns = scaling.columns
        clips = scaling.softness != 0
        end = target + rows * target_stride
        centers = scaling.center
        factors = scaling.factor
        fills = scaling.fill
        lows = scaling.low
        highs = scaling.high
        vector_count = (columns + lanes - 1) // lanes
        usual = splat(1)
        for top in range(0, rows, _ROWS_AT_ONCE):
            for turn in range(vector_count):
                # The last vector goes first: what it spills into the next row is then overwritten.
                vector = turn - 1 if turn else vector_count - 1
                at = vector * size
                count = columns - vector * lanes
                center, factor, fill = load(centers + at), load(factors + at), load(fills + at)
                low, high = load(lows + at), load(highs + at)
                place = source + top * source_stride + vector * read_size
                out = target + top * target_stride + vector * write_size
                if not target:
                    for _ in range(lesser(_ROWS_AT_ONCE, rows - top)):
                        x = read(place) if count >= lanes else read_some(place, count)
                        usual = both(usual, within(x, low, high))
                        place += source_stride
                    continue
                if count >= lanes and not clips:
                    for _ in range(lesser(_ROWS_AT_ONCE, rows - top)):
                        x = read(place)
                        usual = both(usual, within(x, low, high))
                        write(out, (filled(x, fill) - center) * factor)
                        place, out = place + source_stride, out + target_stride
                    continue
                for _ in range(lesser(_ROWS_AT_ONCE, rows - top)):
                    x = read(place) if count >= lanes else read_some(place, count)
                    usual = both(usual, within(x, low, high))
                    u = (filled(x, fill) - center) * factor
                    if clips:
                        u = bounded(u)
                        u /= sqrt(splat(1) + load(scaling.softness + at) * u * u)
                    if out + write_size <= end:
                        write(out, u)
                    else:
                        write_some(out, u, count)
                    place, out = place + source_stride, out + target_stride
        return int(total(usual) < lanes)

    return routine


def ranges(host: Host, given: str) -> Callable[..., int]:
    vectors = vectors_of(host, given)
    load, store = vectors.load, vectors.store
    load_some = vectors.partial_loader(given)
    lanes, size = vectors.lanes, vectors.size
    lower, higher = vectors.primitive("min", 2), vectors.primitive("max", 2)
    is_missing = vectors.function(1, lambda x: x.where("==", x, 0, 1))

    def routine(
        source: int, stride: int, rows: int, columns: int, lowest: int, highest: int, missing: int
    ) -> int:
        for top in range(0, rows, _ROWS_AT_ONCE):
            for vector in range((columns + lanes - 1) // lanes):
                at = vector * size
                count = columns - vector * lanes
                low, high, gaps = load(lowest + at), load(highest + at), load(missing + at)
                for row in range(top, lesser(top + _ROWS_AT_ONCE, rows)):
                    out = source + row * stride + at
                    x = load(out) if count >= lanes else load_some(out, count)
                    low = lower(low, x)
                    high = higher(high, x)
                    gaps += is_missing(x)
                store(lowest + at, low)
                store(highest + at, high)
                store(missing + at, gaps)
        return 0

    return routine
