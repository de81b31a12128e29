"""Fetching the next block's rows while this block is multiplied.

Asked for all at once, shuffled or distant rows keep the processor waiting. So their addresses are queued
in short pieces, and each tile of a product fetches one piece.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from nnspec.kernels.host import CACHE_LINE
from nnspec.kernels.source.building import part
from nnspec.kernels.source.memory import INTEGER, emit_prefetch, integers, lesser, pointer
from nnspec.kernels.tables import PIECE_LINES, Plan

# A queue starts with these numbers, and the pieces' addresses follow.
_LEFT, _LINES, _PIECES = range(3)


@part
def look_ahead(plan: Plan, inputs: int, stride: int, order: int, first: int, rows: int) -> None:
    """Queue the rows from `first` on, taken through `order` unless that is 0."""
    pieces = plan.row_pieces
    if pieces and rows > 0:
        queue, lines = integers(plan.queue), lesser(stride // (pieces * CACHE_LINE) + 2, PIECE_LINES)
        left = queue[_LEFT] = rows * pieces
        queue[_LINES] = lines
        for row in range(first, first + rows):
            address = inputs + (integers(order)[row] if order else row) * stride
            for piece in range(pieces):
                left -= 1
                queue[_PIECES + left] = address + piece * lines * CACHE_LINE


def emit_fetch(builder: Any, queue_address: Any) -> None:
    def entry(index: Any) -> Any:
        return builder.gep(pointer(builder, queue_address, INTEGER), [index])

    left = builder.load(entry(INTEGER(_LEFT)))
    with builder.if_then(builder.icmp_signed(">", left, INTEGER(0))):
        builder.store(builder.sub(left, INTEGER(1)), entry(INTEGER(_LEFT)))
        piece = pointer(builder, builder.load(entry(builder.add(left, INTEGER(_PIECES - 1)))), ir.IntType(8))
        with cgutils.for_range(builder, builder.load(entry(INTEGER(_LINES)))) as line:
            emit_prefetch(builder, builder.gep(piece, [builder.mul(line.index, INTEGER(CACHE_LINE))]))
