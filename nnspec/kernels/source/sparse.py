"""A first layer whose rows of inputs are lists of (row of weights, factor).

A category is one entry. The weights of a cell's ramps are stored as running sums, so a position along them
is two entries however many ramps there are.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from nnspec.kernels.host import Host
from nnspec.kernels.source.lanes import INDEX, Lanes, broadcast
from nnspec.kernels.source.memory import INTEGER, array_reader, instruction, pointer, table_reader
from nnspec.kernels.source.vectors import Vectors, vectors_of
from nnspec.kernels.tables import ONE_HOT, VALUE, Cell, Plan

cell_at = table_reader(Cell)
indices_at = array_reader("int32")

_WIDEST = 8  # vectors in a strip: enough separate sums to hide the latency of a multiply-add
_STRIP_PARAMETERS = 13


def _emit_strip(builder: Any, vectors: Vectors, width: int, scatters: bool, arguments: Any) -> None:
    c, c_stride, start, start_stride, b, b_stride, indices, factors, stride, begins, ends, step, rows = (
        arguments
    )
    kind = vectors.llvm_type

    def at(base: Any, index: Any, size: Any, target: Any) -> Any:
        return pointer(builder, builder.add(base, builder.mul(index, size)), target)

    def line(base: Any, index: Any, size: Any) -> list[Any]:
        first = at(base, index, size, kind)
        return [builder.gep(first, [INTEGER(j)]) for j in range(width)]

    def read(place: Any) -> Lanes:
        return Lanes(builder, builder.load(place, align=1))

    with cgutils.for_range(builder, rows) as row:
        begin, end = (
            builder.zext(builder.load(at(bounds, row.index, step, INDEX)), INTEGER)
            for bounds in (begins, ends)
        )
        own_indices, own_factors = (
            at(indices, row.index, stride, INDEX),
            at(factors, row.index, stride, kind.element),
        )
        held = [
            cgutils.alloca_once_value(builder, read(place).value)
            for place in line(start, row.index, start_stride)
        ]
        with cgutils.for_range(builder, end, begin) as entry:
            index = builder.zext(builder.load(builder.gep(own_indices, [entry.index])), INTEGER)
            number = builder.load(builder.gep(own_factors, [entry.index]))
            factor = Lanes(builder, broadcast(builder, number, vectors.lanes))
            for kept, listed in zip(held, line(b, index, b_stride), strict=True):
                source, total = (kept, listed) if scatters else (listed, kept)
                builder.store(factor.times_plus(read(source), read(total)).value, total, align=1)
        if not scatters:
            for kept, place in zip(held, line(c, row.index, c_stride), strict=True):
                builder.store(builder.load(kept), place, align=1)


def _strip_runner(vectors: Vectors, scatters: bool) -> Any:
    @instruction(types.void, *[types.int64] * (1 + _STRIP_PARAMETERS))
    def run_strip(builder: Any, width: Any, *arguments: Any) -> None:
        done = builder.append_basic_block()
        choice = builder.switch(width, done)
        for option in range(1, _WIDEST + 1):
            kind = ir.FunctionType(ir.VoidType(), [INTEGER] * _STRIP_PARAMETERS)
            function = ir.Function(builder.module, kind, f"strip_{option}")
            function.linkage = "internal"
            function.attributes.add("noinline")
            function.attributes.add("optsize")
            inner = ir.IRBuilder(function.append_basic_block())
            _emit_strip(inner, vectors, option, scatters, function.args)
            inner.ret_void()
            choice.add_case(option, block := builder.append_basic_block())
            builder.position_at_end(block)
            builder.call(function, arguments)
            builder.branch(done)
        builder.position_at_end(done)

    return run_strip


def multiply(host: Host, precision: str, scatters: bool) -> Callable[..., int]:
    """C = start + A B; or with `scatters`, B += A' start. A is the rows' entries in a range of panels."""
    vectors = vectors_of(host, precision)
    run_strip, size = _strip_runner(vectors, scatters), vectors.size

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
    ) -> int:
        lists, bounds, across = at * plan.list_stride, plan.bounds + at * plan.bounds_stride, 0
        while columns > 0:
            width = min(columns, _WIDEST)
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
            )
            columns, across = columns - width, across + width * size
        return 0

    return routine


def list_cells(host: Host, precision: str) -> Callable[..., int]:
    vectors = vectors_of(host, precision)
    numbers, item, real = vectors.numbers, vectors.item, getattr(types, precision)

    def routine(plan: Plan, inputs: int, input_stride: int, rows: int, at: int) -> int:
        """Whatever a cell holds, its entries stay within its own rows of weights."""
        entry, stride, zero, one = 0, plan.list_stride, real(0), real(1)
        for column in range(plan.cell_count):
            cell = cell_at(plan.cells, column)
            kind, first, last = cell.kind, cell.first, real(cell.width - 1)
            source = inputs + column * item
            index, factor = plan.indices + at * stride + 4 * entry, plan.factors + at * stride + item * entry
            for _ in range(rows):
                x = numbers(source)[0]
                if kind == VALUE:
                    indices_at(index)[0], numbers(factor)[0] = first, x
                else:
                    unit = int(min(x if x > zero else zero, last))
                    indices_at(index)[0] = first + unit
                    if kind == ONE_HOT:
                        numbers(factor)[0] = one if x == real(unit) else zero
                    else:
                        part = x - real(unit)
                        part = zero if part < zero else one if part > one else part
                        numbers(factor)[0], numbers(factor)[1] = part, one - part if unit else zero
                        indices_at(index)[1] = first + max(unit - 1, 0)
                source, index, factor = source + input_stride, index + stride, factor + stride
            entry += 1 if kind <= ONE_HOT else 2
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
