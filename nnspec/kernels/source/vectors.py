"""A vector type for numba, so that the routines' inner loops are plain Python on whole registers."""

import operator
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from nnspec.kernels.host import ITEM_BYTES, Host
from nnspec.kernels.source.building import define
from nnspec.kernels.source.memory import array_reader, call_llvm, instruction, pointer
from nnspec.kernels.source.vector_maths import (
    INDEX,
    PRIMITIVES,
    Lanes,
    broadcast,
    constants,
    evaluate,
    split,
    suffix,
    vector_type,
)
from nnspec.maths.formula import Formula


class Vector(types.Type):
    def __init__(self, precision: str, lanes: int) -> None:
        self.precision, self.lanes = precision, lanes
        super().__init__(f"Vector({precision}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector_type(vector.precision, vector.lanes))


def _define_operator(name: str, instruction_name: str) -> None:
    def result_of(a: Any, b: Any) -> Any:
        return a if isinstance(a, Vector) and a == b else None

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return getattr(builder, instruction_name)(*operands, flags=["contract"])  # lets a * b + c fuse

    for function in (getattr(operator, name), getattr(operator, f"i{name}")):
        define(function, result_of, emit, Vector, Vector)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(_name, _instruction)


class Vectors:
    """The instructions on vectors of one precision. Their memory may be of another, `stored`."""

    def __init__(self, precision: str, lanes: int) -> None:
        self.precision, self.lanes = precision, lanes
        self.item = ITEM_BYTES[precision]
        self.size = lanes * self.item
        self.type = Vector(precision, lanes)
        self.llvm_type = vector_type(precision, lanes)
        self.numbers = array_reader(precision)
        self.load = self.loader(precision)
        self.store = self.storer(precision)
        self.splat = instruction(self.type, getattr(types, precision))(
            lambda builder, number: broadcast(builder, number, lanes)
        )
        self.total = instruction(types.float64, self.type)(self._emit_total)

    def function(self, operands: int, emit: Callable[..., Lanes]) -> Any:
        return instruction(self.type, *[self.type] * operands)(
            lambda builder, *values: emit(*(Lanes(builder, value) for value in values)).value
        )

    def primitive(self, name: str, operands: int = 1) -> Any:
        return self.function(operands, PRIMITIVES[name])

    def formula(self, formula: Formula, *variables: str) -> Any:
        def emit(*values: Lanes) -> Lanes:
            return evaluate(formula, **dict(zip(variables, values, strict=True)))

        return self.function(len(variables), emit)

    def loader(self, stored: str) -> Any:
        kind = vector_type(stored, self.lanes)
        return instruction(self.type, types.int64)(
            lambda builder, address: _convert(
                builder, builder.load(pointer(builder, address, kind), align=1), self.llvm_type
            )
        )

    def storer(self, stored: str) -> Any:
        kind = vector_type(stored, self.lanes)
        return instruction(types.void, types.int64, self.type)(
            lambda builder, address, value: builder.store(
                _convert(builder, value, kind), pointer(builder, address, kind), align=1
            )
        )

    def partial_loader(self, stored: str) -> Any:
        """(address, count) -> that many numbers, then zeros. It touches no memory past them."""
        return instruction(self.type, types.int64, types.int32)(
            partial(self.emit_partial_load, stored=stored)
        )

    def emit_partial_load(self, builder: Any, address: Any, count: Any, stored: str | None = None) -> Any:
        kind = vector_type(stored or self.precision, self.lanes)
        where = pointer(builder, address, kind), INDEX(1), self._first(builder, count)
        loaded = call_llvm(
            builder, f"llvm.masked.load.{suffix(kind)}.p0", kind, *where, ir.Constant(kind, None)
        )
        return _convert(builder, loaded, self.llvm_type)

    def partial_storer(self, stored: str) -> Any:
        """(address, vector, count). Slow on some processors, so it is kept for the ends of buffers."""
        kind = vector_type(stored, self.lanes)

        @instruction(types.void, types.int64, self.type, types.int32)
        def store_some(builder: Any, address: Any, value: Any, count: Any) -> None:
            where = pointer(builder, address, kind), INDEX(1), self._first(builder, count)
            name = f"llvm.masked.store.{suffix(kind)}.p0"
            call_llvm(builder, name, ir.VoidType(), _convert(builder, value, kind), *where)

        return store_some

    def _first(self, builder: Any, count: Any) -> Any:
        return builder.icmp_signed(
            "<", constants(INDEX, range(self.lanes)), broadcast(builder, count, self.lanes)
        )

    def _emit_total(self, builder: Any, value: Any) -> Any:
        value = _convert(builder, value, vector_type("float64", self.lanes))
        while value.type.count > 1:
            value = builder.fadd(*split(builder, value, value.type.count // 2))
        return builder.extract_element(value, INDEX(0))


def _convert(builder: Any, value: Any, kind: Any) -> Any:
    if value.type == kind:
        return value
    if isinstance(kind.element, ir.DoubleType):
        return builder.fpext(value, kind)
    return builder.fptrunc(value, kind)


@cache
def vectors_of(host: Host, precision: str) -> Vectors:
    return Vectors(precision, host.lanes(precision))


@cache
def bundles_of(host: Host, precision: str) -> Vectors:
    """A bundle is four registers as one vector. Their instructions alternate, which hides latency."""
    return Vectors(precision, 4 * host.lanes(precision))
