"""Fetching the next block's rows while this block is multiplied.

Asked for all at once, shuffled or distant rows keep the processor waiting. So each tile of a product takes a
few of the queued bytes, and fetches them little by little.
"""

from functools import partial
from typing import Any

from numba.core import cgutils

from nnspec.kernels.host import CACHE_LINE
from nnspec.kernels.source.building import subroutine
from nnspec.kernels.source.memory import INTEGER, emit_prefetch, pointer, table_reader
from nnspec.kernels.tables import Plan, Queue

queue_at = table_reader(Queue)


@subroutine
def look_ahead(plan: Plan, inputs: int, stride: int, size: int, order: int, block: tuple[int, int]) -> None:
    """Queue `size` bytes each of a block's rows, taken through `order` unless that is 0."""
    first, rows = block
    if plan.far_inputs and rows > 0:
        queue = queue_at(plan.queue, 0)
        queue.inputs, queue.stride, queue.span = inputs, stride, size + CACHE_LINE - 1
        queue.place, queue.left = inputs + first * stride, 0 if order else rows * stride
        queue.order, queue.rows = order + 8 * first, rows if order else 0


@subroutine
def will_write(plan: Plan, address: int, size: int) -> None:
    queue = queue_at(plan.queue, 0)
    queue.write_place, queue.write_end = address, address + size


@subroutine
def is_idle(plan: Plan) -> bool:
    queue = queue_at(plan.queue, 0)
    return queue.left | queue.rows == 0


def _field(builder: Any, queue: Any, name: str) -> Any:
    return pointer(builder, builder.add(queue, INTEGER(getattr(Queue, name).offset)), INTEGER)


def emit_fetch_to_write(builder: Any, queue: Any, lines: int) -> None:
    place, end = (builder.load(_field(builder, queue, name)) for name in ("write_place", "write_end"))
    with builder.if_then(builder.icmp_unsigned("<", place, end), likely=False):
        for line in range(lines):
            emit_prefetch(
                builder, pointer(builder, builder.add(place, INTEGER(line * CACHE_LINE)), INTEGER), True
            )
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
    with builder.if_then(
        builder.icmp_signed("!=", builder.or_(read("left"), read("rows")), zero), likely=False
    ):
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
