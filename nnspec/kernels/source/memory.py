"""What numba lacks for raw memory: tables and numbers at an address, calls, atomics and prefetching.

The next block's rows are fetched while this block is multiplied. Asked for all at once, shuffled or distant
rows keep the processor waiting. So they are queued, and each tile of a product fetches a few of those bytes.
"""

import ctypes
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar

from llvmlite import ir
from numba import types
from numba.core import cgutils

from nnspec.kernels.host import CACHE_LINE
from nnspec.kernels.source.building import builtin, record_type, subroutine
from nnspec.kernels.tables import NetworkTable, Queue

_Table = TypeVar("_Table", bound=ctypes.Structure)
INTEGER = ir.IntType(64)


def variadic(result: Any, generate: Callable[..., Any]) -> Any:
    """A function for routines that takes any arguments."""
    return builtin(lambda *_: result, generate)


def instruction(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *arguments)`, which writes LLVM code, callable from a routine with these types."""

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            given = zip(values, signature.args, parameters, strict=True)
            value = emit(builder, *(context.cast(builder, *argument) for argument in given))
            return context.get_dummy_value() if result is types.void else value

        return variadic(result, generate)

    return define


def pointer(builder: Any, address: Any, target: Any) -> Any:
    return builder.inttoptr(address, target.as_pointer())


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def table_reader(table: type[_Table]) -> Callable[[int, int], _Table]:
    """(address, index) -> that entry of an array of tables."""
    size = ctypes.sizeof(table)

    @instruction(record_type(table), types.int64, types.int64)
    def entry(builder: Any, address: Any, index: Any) -> Any:
        place = builder.add(address, builder.mul(index, INTEGER(size)))
        return pointer(builder, place, ir.ArrayType(ir.IntType(8), size))

    return entry


@cache
def array_reader(dtype: str) -> Callable[[int], Any]:
    """address -> a pointer that can be indexed."""
    target = {
        "float32": ir.FloatType(),
        "float64": ir.DoubleType(),
        "int32": ir.IntType(32),
        "int64": INTEGER,
    }
    return instruction(types.CPointer(getattr(types, dtype)), types.int64)(
        lambda builder, address: pointer(builder, address, target[dtype])
    )


doubles = array_reader("float64")
integers = array_reader("int64")


def flattened(builder: Any, values: Any) -> list[Any]:
    leaves = []
    for value in values:
        is_tuple = isinstance(value.type, ir.Aggregate)
        leaves += flattened(builder, cgutils.unpack_tuple(builder, value)) if is_tuple else [value]
    return leaves


def _caller(result: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, *arguments = flattened(builder, values)
        kind = ir.FunctionType(context.get_value_type(result), [argument.type for argument in arguments])
        return builder.call(pointer(builder, address, kind), arguments)

    return variadic(result, generate)


# (address, *arguments): routines call each other by address, so each one compiles and is cached alone.
# A tuple among the arguments stands for its items.
call = _caller(types.int64)
call_for_float = _caller(types.float64)


# numba compiles its own min and max anew in each process.
@instruction(types.int64, types.int64, types.int64)
def lesser(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.icmp_signed("<", a, b), a, b)


@instruction(types.int64, types.int64, types.int64)
def greater(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.icmp_signed(">", a, b), a, b)


@instruction(types.float64, types.float64)
def square_root(builder: Any, x: Any) -> Any:
    """math.sqrt may call the C library."""
    return call_llvm(builder, "llvm.sqrt.f64", x.type, x)


@instruction(types.int64, types.int64)
def atomic_read(builder: Any, address: Any) -> Any:
    return builder.load_atomic(pointer(builder, address, INTEGER), "acquire", 8)


@instruction(types.int64, types.int64, types.int64)
def atomic_add(builder: Any, address: Any, amount: Any) -> Any:
    """Returns what was there before."""
    return builder.atomic_rmw("add", pointer(builder, address, INTEGER), amount, "acq_rel")


@instruction(types.boolean, types.int64, types.int64, types.int64)
def compare_and_swap(builder: Any, address: Any, expected: Any, value: Any) -> Any:
    outcome = builder.cmpxchg(pointer(builder, address, INTEGER), expected, value, "acq_rel", "acquire")
    return builder.extract_value(outcome, 1)


def emit_prefetch(builder: Any, place: Any, for_writing: bool = False) -> None:
    use, second_cache, data = map(ir.IntType(32), (int(for_writing), 2, 1))
    address = builder.bitcast(place, ir.IntType(8).as_pointer())
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, use, second_cache, data)


@instruction(types.void, types.int64)
def fetch(builder: Any, address: Any) -> None:
    emit_prefetch(builder, pointer(builder, address, INTEGER))


@instruction(types.void, types.int64)
def fetch_to_write(builder: Any, address: Any) -> None:
    emit_prefetch(builder, pointer(builder, address, INTEGER), for_writing=True)


_queue_at = table_reader(Queue)


@subroutine
def look_ahead(
    net: NetworkTable, inputs: int, stride: int, size: int, order: int, block: tuple[int, int]
) -> None:
    """Queue `size` bytes each of a block's rows, taken through `order` unless that is 0."""
    first, rows = block
    if net.far_inputs and rows > 0:
        queue = _queue_at(net.queue, 0)
        queue.inputs = inputs
        queue.stride = stride
        queue.span = size + CACHE_LINE - 1
        queue.place = inputs + first * stride
        queue.left = 0 if order else rows * stride
        queue.order = order + 8 * first
        queue.rows = rows if order else 0


@subroutine
def will_write(net: NetworkTable, address: int, size: int) -> None:
    """Queue memory that another core has read, to take it back before it is written."""
    queue = _queue_at(net.queue, 0)
    queue.write_place = address
    queue.write_end = address + size


@subroutine
def is_idle(net: NetworkTable) -> bool:
    queue = _queue_at(net.queue, 0)
    return (queue.left | queue.rows) == 0


def _field(builder: Any, queue: Any, name: str) -> Any:
    return pointer(builder, builder.add(queue, INTEGER(getattr(Queue, name).offset)), INTEGER)


def emit_fetch_to_write(builder: Any, queue: Any, lines: int) -> None:
    place, end = (builder.load(_field(builder, queue, name)) for name in ("write_place", "write_end"))
    with builder.if_then(builder.icmp_unsigned("<", place, end), likely=False):
        for line in range(lines):
            address = builder.add(place, INTEGER(line * CACHE_LINE))
            emit_prefetch(builder, pointer(builder, address, INTEGER), for_writing=True)
        builder.store(builder.add(place, INTEGER(lines * CACHE_LINE)), _field(builder, queue, "write_place"))


def emit_take(builder: Any, queue: Any, most: Any) -> tuple[Any, Any]:
    """The address of the next bytes to fetch and their number, which is 0 when none are left."""
    field = partial(_field, builder, queue)

    def read(name: str) -> Any:
        return builder.load(field(name))

    def add_to(name: str, amount: Any) -> None:
        builder.store(builder.add(read(name), amount), field(name))

    zero = INTEGER(0)
    place, taken = (cgutils.alloca_once_value(builder, each) for each in (queue, zero))
    has_bytes = builder.icmp_signed("!=", builder.or_(read("left"), read("rows")), zero)
    with builder.if_then(has_bytes, likely=False):
        with builder.if_then(builder.icmp_signed("==", read("left"), zero)):
            row = builder.load(pointer(builder, read("order"), INTEGER))
            builder.store(builder.add(read("inputs"), builder.mul(row, read("stride"))), field("place"))
            add_to("left", read("span"))
            add_to("order", INTEGER(8))
            add_to("rows", INTEGER(-1))
        count = builder.select(builder.icmp_signed("<", most, read("left")), most, read("left"))
        builder.store(read("place"), place)
        builder.store(count, taken)
        add_to("place", count)
        add_to("left", builder.neg(count))
    return builder.load(place), builder.load(taken)
