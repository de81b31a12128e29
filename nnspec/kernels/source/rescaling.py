"""Routines over a caller's matrix: filling and scaling its columns, and finding their ranges."""

from collections.abc import Callable

from nnspec.kernels.host import ITEM_BYTES, Host
from nnspec.kernels.source.memory import lesser
from nnspec.kernels.source.vectors import vectors_of
from nnspec.kernels.tables import Scaling

_ROWS_AT_ONCE = 8  # while a vector of columns keeps its settings, or its running results, in registers


def rescale(host: Host, given: str, working: str, precision: str) -> Callable[..., int]:
    vectors = vectors_of(host, working)
    load, splat, total, lanes, size = vectors.load, vectors.splat, vectors.total, vectors.lanes, vectors.size
    read, read_some = vectors.loader(given), vectors.partial_loader(given)
    write, write_some = vectors.storer(precision), vectors.partial_storer(precision)
    read_size, write_size = lanes * ITEM_BYTES[given], lanes * ITEM_BYTES[precision]
    sqrt = vectors.primitive("sqrt")
    filled = vectors.function(2, lambda x, fill: x.where("==", x, x, fill))
    within = vectors.function(3, lambda x, low, high: x.where(">=", low, x.where("<=", high, 1, 0), 0))
    both = vectors.function(2, lambda a, b: a.on_bits("and_", b))
    # Past this, u^2 could overflow, and the clipped value has long stopped changing.
    bounded = vectors.function(1, lambda u: u.at_least(-1e18).at_most(1e18))

    def routine(
        scaling: Scaling, source: int, source_stride: int, target: int, target_stride: int, rows: int
    ) -> int:
        """Returns whether any cell was missing or out of bounds. With no target, that is all it does."""
        columns, clips, end = scaling.columns, scaling.softness != 0, target + rows * target_stride
        centers, factors, fills, lows, highs = (
            scaling.center,
            scaling.factor,
            scaling.fill,
            scaling.low,
            scaling.high,
        )
        vector_count, usual = (columns + lanes - 1) // lanes, splat(1)
        for top in range(0, rows, _ROWS_AT_ONCE):
            for turn in range(vector_count):
                # The last vector goes first: what it spills into the next row is then overwritten.
                vector = turn - 1 if turn else vector_count - 1
                at, count = vector * size, columns - vector * lanes
                center, factor, fill = load(centers + at), load(factors + at), load(fills + at)
                low, high = load(lows + at), load(highs + at)
                cell = source + top * source_stride + vector * read_size
                place = target + top * target_stride + vector * write_size
                if not target:
                    for _ in range(lesser(_ROWS_AT_ONCE, rows - top)):
                        usual = both(
                            usual, within(read(cell) if count >= lanes else read_some(cell, count), low, high)
                        )
                        cell += source_stride
                    continue
                if count >= lanes and not clips:
                    for _ in range(lesser(_ROWS_AT_ONCE, rows - top)):
                        x = read(cell)
                        usual = both(usual, within(x, low, high))
                        write(place, (filled(x, fill) - center) * factor)
                        cell, place = cell + source_stride, place + target_stride
                    continue
                for _ in range(lesser(_ROWS_AT_ONCE, rows - top)):
                    x = read(cell) if count >= lanes else read_some(cell, count)
                    usual = both(usual, within(x, low, high))
                    u = (filled(x, fill) - center) * factor
                    if clips:
                        u = bounded(u)
                        u /= sqrt(splat(1) + load(scaling.softness + at) * u * u)
                    if place + write_size <= end:
                        write(place, u)
                    else:
                        write_some(place, u, count)
                    cell, place = cell + source_stride, place + target_stride
        return int(total(usual) < lanes)

    return routine


def ranges(host: Host, given: str) -> Callable[..., int]:
    vectors = vectors_of(host, given)
    load, store, load_some = vectors.load, vectors.store, vectors.partial_loader(given)
    lanes, size = vectors.lanes, vectors.size
    lower, higher = vectors.primitive("min", 2), vectors.primitive("max", 2)
    is_missing = vectors.function(1, lambda x: x.where("==", x, 0, 1))

    def routine(
        source: int, stride: int, rows: int, columns: int, lowest: int, highest: int, missing: int
    ) -> int:
        for top in range(0, rows, _ROWS_AT_ONCE):
            for vector in range((columns + lanes - 1) // lanes):
                at, count = vector * size, columns - vector * lanes
                low, high, gaps = load(lowest + at), load(highest + at), load(missing + at)
                for row in range(top, lesser(top + _ROWS_AT_ONCE, rows)):
                    place = source + row * stride + at
                    x = load(place) if count >= lanes else load_some(place, count)
                    low, high = lower(low, x), higher(high, x)
                    gaps += is_missing(x)
                store(lowest + at, low)
                store(highest + at, high)
                store(missing + at, gaps)
        return 0

    return routine
