"""What the products share: a strip is a few vectors side by side, held in registers while they are summed."""

from collections.abc import Callable, Sequence
from itertools import cycle
from types import SimpleNamespace
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from nnspec.kernels.source.memory import INTEGER, flattened, variadic
from nnspec.kernels.source.vector_maths import INDEX, Lanes, broadcast, evaluate
from nnspec.kernels.source.vectors import Vectors
from nnspec.kernels.tables import GATE, RECTIFY, SCALE
from nnspec.maths.activations import RELU
from nnspec.maths.derivative import derivative

_BYTES = ir.IntType(8).as_pointer()


class Strip(SimpleNamespace):
    """Writes the instructions of one function, whose arguments are its attributes."""

    builder: Any
    vectors: Vectors
    height: int = 1
    width: int

    def shift(self, base: Any, index: Any, stride: Any = 1) -> Any:
        """The pointer `index` strides past an address or a pointer."""
        builder = self.builder
        base = builder.inttoptr(base, _BYTES) if base.type == INTEGER else builder.bitcast(base, _BYTES)
        if isinstance(index, int) and (index == 0 or isinstance(stride, int)):
            return builder.gep(base, [INTEGER(index * stride)]) if index else base
        index, stride = (INTEGER(each) if isinstance(each, int) else each for each in (index, stride))
        return builder.gep(base, [builder.mul(index, stride)])

    def read(self, place: Any, kind: Any) -> Any:
        return self.builder.load(self.builder.bitcast(place, kind.as_pointer()), align=1)

    def write(self, place: Any, value: Any) -> None:
        self.builder.store(value, self.builder.bitcast(place, value.type.as_pointer()), align=1)

    def vector(self, place: Any) -> Lanes:
        return Lanes(self.builder, self.read(place, self.vectors.llvm_type))

    def first_numbers(self, place: Any, count: Any) -> Lanes:
        """Zeros follow them, and no memory past them is touched."""
        address = self.builder.ptrtoint(place, INTEGER)
        count = self.builder.trunc(count, INDEX)
        return Lanes(self.builder, self.vectors.emit_partial_load(self.builder, address, count))

    def number(self, place: Any) -> Lanes:
        """In every lane."""
        number = self.read(place, self.vectors.llvm_type.element)
        return Lanes(self.builder, broadcast(self.builder, number, self.vectors.lanes))

    def line(self, first: Any) -> list[Any]:
        first = self.builder.bitcast(first, self.vectors.llvm_type.as_pointer())
        return [self.builder.gep(first, [INTEGER(j)]) if j else first for j in range(self.width)]

    def held(self, places: Sequence[Any]) -> list[Any]:
        """Registers that start with the vectors at these places."""
        return [cgutils.alloca_once_value(self.builder, self.vector(place).value) for place in places]

    def started(self, start: Any, places: Callable[[], list[Any]]) -> list[Any]:
        """Registers for the sums. Each row starts as the line at `start`, if there is one, or as it is."""
        builder = self.builder
        sums = [cgutils.alloca_once(builder, self.vectors.llvm_type) for _ in range(self.height * self.width)]
        with builder.if_else(builder.icmp_unsigned("!=", self.start, INTEGER(0))) as (fresh, further):
            for branch, sources in ((fresh, lambda: self.line(start)), (further, places)):
                with branch:
                    for total, value in zip(sums, cycle([self.vector(place).value for place in sources()])):
                        builder.store(value, total)
        return sums

    def add_product(self, total: Any, left: Lanes, right: Lanes) -> None:
        self.write(total, left.times_plus(right, self.vector(total)).value)

    def opaque(self, value: Any) -> Any:
        """The same value, hidden from LLVM so that it stays in a register of its own."""
        return self.builder.asm(
            ir.FunctionType(value.type, [value.type]), "", "=r,0", [value], side_effect=False
        )

    def store_sums(self, sums: Sequence[Any], places: Sequence[Any], epilogues: Sequence[int]) -> None:
        """Store the sums, after whichever of these `epilogue` asks for."""
        builder = self.builder
        after = self.builder.append_basic_block()
        choice = builder.switch(self.epilogue, after)
        for epilogue in epilogues:
            block = builder.append_basic_block()
            choice.add_case(epilogue, block)
            builder.position_at_end(block)
            for total, place in zip(sums, places, strict=True):
                value = self.vector(total)
                if epilogue == RECTIFY:
                    value = rectified(value)
                else:
                    other = self.vector(self.shift(place, self.factor_offset))
                    value = value * other if epilogue == SCALE else _gated(value, other)
                self.write(total, value.value)
            builder.branch(after)
        builder.position_at_end(after)
        for total, place in zip(sums, places, strict=True):
            self.write(place, self.vector(total).value)


def rectified(z: Lanes) -> Lanes:
    assert RELU.formula
    return evaluate(RELU.formula, z=z)


def _gated(delta: Lanes, a: Lanes) -> Lanes:
    """ReLU's derivative is 0 or 1, and the same at a as at z, so z need not be kept."""
    assert RELU.formula
    return evaluate(derivative(RELU.formula, "z"), z=a).where(">", 0, delta, 0)


def epilogues_of(rectifies: bool) -> tuple[int, ...]:
    return (SCALE, RECTIFY, GATE) if rectifies else (SCALE,)


def by_shape(
    vectors: Vectors,
    parameters: str,
    shapes: dict[int, dict[str, int]],
    emit: Callable[[Strip], None],
    **settings: Any,
) -> Any:
    """(key, *arguments): runs the code that `emit` writes for that key's shape, such as its width.

    Each shape is a function: inlined together, they would compete for the address registers.
    """
    names = parameters.split()

    def function_of(module: Any, shape: dict[str, int]) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [INTEGER] * len(names))
        name = "_".join([emit.__name__, *map(str, shape.values())])
        if name in module.globals:
            return module.globals[name]
        function = ir.Function(module, kind, name)
        function.linkage = "internal"
        function.attributes.add("noinline")
        builder = ir.IRBuilder(function.append_basic_block())
        arguments = dict(zip(names, function.args, strict=True))
        emit(Strip(builder=builder, vectors=vectors, **settings, **shape, **arguments))
        builder.ret_void()
        return function

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        key, *arguments = flattened(builder, values)
        done = builder.append_basic_block()
        choice = builder.switch(key, done)
        for option, shape in shapes.items():
            block = builder.append_basic_block()
            choice.add_case(option, block)
            builder.position_at_end(block)
            builder.call(function_of(builder.module, shape), arguments)
            builder.branch(done)
        builder.position_at_end(done)
        return context.get_dummy_value()

    return variadic(types.void, generate)
