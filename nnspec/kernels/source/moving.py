"""Routines that move numbers: transposing, gathering a batch and its targets, and handing back outputs."""

from collections.abc import Callable
from typing import Any

from numba import types

from nnspec.kernels.host import CACHE_LINE, Host
from nnspec.kernels.source.lanes import INDEX, constants, joined
from nnspec.kernels.source.memory import (
    INTEGER,
    array_reader,
    instruction,
    integers,
    lesser,
    pointer,
)
from nnspec.kernels.source.strips import rectified
from nnspec.kernels.source.vectors import Vectors, vectors_of
from nnspec.kernels.tables import RECTIFY, Job, Plan

labels_at = array_reader("int32")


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
            rows = [
                joined(
                    builder,
                    [
                        builder.load(place(source, row, source_stride, column, piece), align=1)
                        for row in range(i, lanes, group)
                    ],
                )
                for i in range(group)
            ]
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
    transpose_square, lanes, size = _square_transposer(vectors), vectors.lanes, vectors.size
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
    load, store, load_some = vectors.load, vectors.store, vectors.partial_loader(precision)
    lanes, size, item = vectors.lanes, vectors.size, vectors.item

    def routine(
        job: Job, first: int, rows: int, target: int, target_stride: int, column: int, columns: int
    ) -> int:
        """Copy some columns of the shuffled rows from `first` on."""
        order, inputs, stride = integers(job.order), job.inputs + column * item, job.input_stride
        whole, rest = columns // lanes, columns % lanes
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

    def routine(job: Job, plan: Plan, first: int, rows: int, units: int) -> int:
        """Lay out the rows' targets, a line for each unit, and their weights. Spare lanes weigh nothing."""
        lines, weights, stride = plan.targets, plan.row_weights, plan.line_stride
        line, groups = stride // item, (rows + lanes - 1) // lanes
        order, shuffled, weighed, labelled = (
            integers(job.order),
            job.order != 0,
            job.row_weights != 0,
            job.labelled != 0,
        )
        wanted, given, labels = numbers(lines), numbers(job.targets), labels_at(job.targets)
        row_weights, block_weights = numbers(job.row_weights), numbers(weights)
        store(weights + (groups - 1) * size, splat(0))
        kept, spread = 1 - job.smoothing, job.spread
        if labelled:
            for unit in range(units):
                for group in range(groups):
                    store(lines + unit * stride + group * size, splat(spread))
        if not weighed:
            for group in range(rows // lanes):
                store(weights + group * size, splat(1))
        for row in range(0 if weighed else rows // lanes * lanes, rows):
            block_weights[row] = (
                row_weights[order[first + row] if shuffled else first + row] if weighed else 1
            )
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
    load, store, size, rectify = vectors.load, vectors.store, vectors.size, vectors.function(1, rectified)

    def routine(z: int, first: int, second: int, length: int, finish: int) -> int:
        """Add up what the two halves of the inputs gave."""
        for at in range(0, length, size):
            total = load(first + at) + load(second + at)
            store(z + at, rectify(total) if finish == RECTIFY else total)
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
    load, store, store_some = vectors.load, vectors.store, vectors.partial_storer(precision)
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
