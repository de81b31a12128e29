"""What numba lacks for working on raw memory: tables and numbers at an address, calls and atomics."""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from nnspec.kernels.source.contexts import builtin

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


@cache
def record_type(table: type[ctypes.Structure]) -> Any:
    return numba.from_dtype(np.dtype(table))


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


@instruction(types.void, types.int64, types.int64)
def atomic_add(builder: Any, address: Any, amount: Any) -> None:
    builder.atomic_rmw("add", pointer(builder, address, INTEGER), amount, "acq_rel")


@instruction(types.boolean, types.int64, types.int64, types.int64)
def compare_and_swap(builder: Any, address: Any, expected: Any, value: Any) -> Any:
    outcome = builder.cmpxchg(pointer(builder, address, INTEGER), expected, value, "acq_rel", "acquire")
    return builder.extract_value(outcome, 1)


def emit_prefetch(builder: Any, place: Any, for_writing: bool = False) -> None:
    use, second_cache, data = map(ir.IntType(32), (int(for_writing), 2, 1))
    call_llvm(
        builder,
        "llvm.prefetch.p0",
        ir.VoidType(),
        builder.bitcast(place, ir.IntType(8).as_pointer()),
        use,
        second_cache,
        data,
    )


fetch = instruction(types.void, types.int64)(
    lambda builder, at: emit_prefetch(builder, pointer(builder, at, INTEGER))
)
fetch_to_write = instruction(types.void, types.int64)(
    lambda builder, at: emit_prefetch(builder, pointer(builder, at, INTEGER), True)
)
