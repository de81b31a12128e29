"""A first layer whose rows of inputs are lists of (row of weights, factor).

A category is one entry. The weights of a cell's ramps are stored as running sums, so a position along them
is two entries however many ramps there are.
"""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils

from nnspec.kernels.host import Host
from nnspec.kernels.source.building import part
from nnspec.kernels.source.lanes import INDEX
from nnspec.kernels.source.memory import INTEGER, array_reader, greater, instruction, lesser, table_reader
from nnspec.kernels.source.strips import Strip, by_shape
from nnspec.kernels.source.vectors import vectors_of
from nnspec.kernels.tables import ONE_HOT, RECTIFY, Cell, Plan

cell_at = table_reader(Cell)
indices_at = array_reader("int32")

_WIDEST = 8  # vectors in a strip: enough separate sums to hide the latency of a multiply-add


@part
def runs_of(cell: Cell) -> Any:
    """The first row and the number of rows on each side of the pivot."""
    return (cell.first, cell.pivot), (cell.first + cell.pivot, cell.width - cell.pivot)


def multiply(host: Host, precision: str, scatters: bool) -> Callable[..., int]:
    """C = start + A B; or with `scatters`, B += A' start. A is the rows' entries in a range of panels."""
    vectors = vectors_of(host, precision)
    size = vectors.size

    def rows_of(strip: Strip) -> None:
        builder, shift = strip.builder, strip.shift

        def integer(base: Any, index: Any, stride: Any) -> Any:
            return builder.zext(strip.read(shift(base, index, stride), INDEX), INTEGER)

        with cgutils.for_range(builder, strip.rows) as row:
            begin, end = (integer(each, row.index, strip.step) for each in (strip.begins, strip.ends))
            indices, factors = (
                shift(each, row.index, strip.stride) for each in (strip.indices, strip.factors)
            )
            held = strip.held(strip.line(shift(strip.start, row.index, strip.start_stride)))
            with cgutils.for_range(builder, end, begin) as entry:
                factor = strip.number(shift(factors, entry.index, vectors.item))
                line = strip.opaque(shift(strip.b, integer(indices, entry.index, 4), strip.b_stride))
                for kept, listed in zip(held, strip.line(line), strict=True):
                    source, total = (kept, listed) if scatters else (listed, kept)
                    strip.add_product(total, factor, strip.vector(source))
            if not scatters:
                strip.store_finished(held, strip.line(shift(strip.c, row.index, strip.c_stride)), [RECTIFY])

    parameters = (
        "c c_stride start start_stride b b_stride indices factors stride begins ends step rows finish"
    )
    run_strip = by_shape(vectors, parameters, {width: (1, width) for width in range(1, _WIDEST + 1)}, rows_of)

    def routine(
        plan: Plan,
        c: int,
        c_stride: int,
        start: int,
        start_stride: int,
        b: int,
        b_stride: int,
        at: int,
        rows: int,
        columns: int,  # in vectors
        first_panel: int,
        end_panel: int,
        finish: int,
    ) -> int:
        lists, bounds, across = at * plan.list_stride, plan.bounds + at * plan.bounds_stride, 0
        while columns > 0:
            width = lesser(columns, _WIDEST)
            run_strip(
                width,
                c + across,
                c_stride,
                start + across,
                start_stride,
                b + across,
                b_stride,
                plan.indices + lists,
                plan.factors + lists,
                plan.list_stride,
                bounds + 4 * first_panel,
                bounds + 4 * end_panel,
                plan.bounds_stride,
                rows,
                finish,
            )
            columns, across = columns - width, across + width * size
        return 0

    return routine


def list_cells(host: Host, precision: str) -> Callable[..., int]:
    vectors = vectors_of(host, precision)
    numbers, real = vectors.numbers, getattr(types, precision)

    @instruction(real, real, real, real)
    def clipped(builder: Any, x: Any, low: Any, high: Any) -> Any:
        """NaN becomes `low`."""
        x = builder.select(builder.fcmp_ordered(">", x, low), x, low)
        return builder.select(builder.fcmp_ordered("<", x, high), x, high)

    @instruction(real, real, real, real)
    def kept_within(builder: Any, x: Any, low: Any, high: Any) -> Any:
        """NaN stays."""
        x = builder.select(builder.fcmp_ordered("<", x, low), low, x)
        return builder.select(builder.fcmp_ordered(">", x, high), high, x)

    def routine(plan: Plan, inputs: int, input_stride: int, rows: int, at: int) -> int:
        """Whatever a cell holds, its entries stay within its own rows of weights."""
        zero, one, values, cells, cell_count = real(0), real(1), plan.values, plan.cells, plan.cell_count
        for row in range(rows):
            given, place = numbers(inputs + row * input_stride), (at + row) * plan.list_stride
            indices, factors, entry = indices_at(plan.indices + place), numbers(plan.factors + place), values
            for number in range(values):
                factors[number] = given[cell_at(cells, number).column]
            for number in range(values, cell_count):
                cell = cell_at(cells, number)
                x, first, pivot, width = given[cell.column], cell.first, cell.pivot, cell.width
                if cell.kind == ONE_HOT:
                    unit = int(clipped(x, zero, real(width - 1)))
                    indices[entry], factors[entry] = first + unit, real(x == real(unit))
                    entry += 1
                else:
                    # Arithmetic chooses the side of the pivot, since a branch could not be foreseen.
                    above = (pivot == 0) | ((x >= real(pivot)) & (pivot < width))
                    sign, count = real(2 * above - 1), pivot + above * (width - 2 * pivot)
                    first, x = first + above * pivot, sign * (x - real(pivot))
                    unit = int(clipped(x, zero, real(count - 1)))
                    share = kept_within(x - real(unit), zero, one)
                    indices[entry], factors[entry] = first + unit, sign * share
                    indices[entry + 1] = first + greater(unit - 1, 0)
                    factors[entry + 1] = sign * real(unit > 0) * (one - share)
                    entry += 2
        return 0

    return routine


def running_sums(host: Host, precision: str) -> Callable[..., int]:
    vectors = vectors_of(host, precision)
    load, store, size = vectors.load, vectors.store, vectors.size

    def routine(first: int, stride: int, rows: int, columns: int) -> int:
        """Add to each row the sum of those before it. A negative stride runs upwards."""
        for column in range(columns):
            place = first + column * size
            total = load(place)
            for _ in range(rows - 1):
                place += stride
                total += load(place)
                store(place, total)
        return 0

    return routine


def clear(host: Host, precision: str) -> Callable[..., int]:
    vectors = vectors_of(host, precision)
    store, splat, size = vectors.store, vectors.splat, vectors.size

    def routine(target: int, stride: int, rows: int, columns: int) -> int:
        for row in range(rows):
            for column in range(columns):
                store(target + row * stride + column * size, splat(0))
        return 0

    return routine
