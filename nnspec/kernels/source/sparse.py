"""A first layer whose rows of inputs are lists of (row of weights, factor).

A category is one entry. The weights of a feature's ramps are stored as running sums, so a position along them
is two entries however many ramps there are.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import int64, types
from numba.core import cgutils

from nnspec.kernels.host import CACHE_LINE, Host
from nnspec.kernels.source.building import subroutine
from nnspec.kernels.source.memory import (
    INTEGER,
    array_reader,
    emit_prefetch,
    emit_take,
    greater,
    instruction,
    lesser,
    pointer,
    table_reader,
)
from nnspec.kernels.source.strips import Strip, by_shape
from nnspec.kernels.source.vector_maths import INDEX, Lanes, constants
from nnspec.kernels.source.vectors import Vectors, vectors_of
from nnspec.kernels.tables import ONE_HOT, RAMPS, RECTIFY, FeatureTable, NetworkTable

feature_at = table_reader(FeatureTable)
indices_at = array_reader("int32")

_WIDEST = 8  # vectors in a strip: enough separate sums to hide the latency of a multiply-add


@subroutine
def runs_of(feature: FeatureTable) -> Any:
    """The first row and the number of rows on each side of the pivot."""
    return (feature.first, feature.pivot), (feature.first + feature.pivot, feature.width - feature.pivot)


def multiply(host: Host, precision: str, scatters: bool) -> Callable[..., int]:
    """C = start + A B; or with `scatters`, B += A' start. A is the rows' entries in a range of panels."""
    vectors = vectors_of(host, precision)
    size = vectors.size

    def rows_of(strip: Strip) -> None:
        builder, shift = strip.builder, strip.shift
        with cgutils.for_range(builder, strip.rows) as row:
            emit_prefetch(builder, shift(emit_take(builder, strip.queue, INTEGER(CACHE_LINE))[0], 0))
            indices = shift(strip.indices, row.index, strip.stride)
            factors = shift(strip.factors, row.index, strip.stride)
            held = strip.held(strip.line(shift(strip.start, row.index, strip.start_stride)))
            with cgutils.for_range(builder, strip.end, strip.begin) as entry:
                factor = strip.number(shift(factors, entry.index, vectors.item))
                index = builder.zext(strip.read(shift(indices, entry.index, 4), INDEX), INTEGER)
                line = strip.opaque(shift(strip.b, index, strip.b_stride))
                for kept, listed in zip(held, strip.line(line), strict=True):
                    source, total = (kept, listed) if scatters else (listed, kept)
                    strip.add_product(total, factor, strip.vector(source))
            if not scatters:
                strip.store_sums(held, strip.line(shift(strip.c, row.index, strip.c_stride)), [RECTIFY])

    parameters = (
        "c c_stride start start_stride b b_stride indices factors stride begin end rows epilogue queue"
    )
    run_strip = by_shape(
        vectors, parameters, {width: {"width": width} for width in range(1, _WIDEST + 1)}, rows_of
    )

    def routine(
        net: NetworkTable,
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
        epilogue: int,
    ) -> int:
        lists = at * net.list_stride
        bounds = indices_at(net.bounds)
        across = 0
        while columns > 0:
            width = lesser(columns, _WIDEST)
            run_strip(
                width,
                (c + across, c_stride, start + across, start_stride, b + across, b_stride),
                (net.indices + lists, net.factors + lists, net.list_stride),
                (int64(bounds[first_panel]), int64(bounds[end_panel]), rows, epilogue, net.queue),
            )
            columns -= width
            across += width * size
        return 0

    return routine


def _one_hot_entry(x: Lanes, first: Lanes, pivot: Lanes, width: Lanes) -> list[tuple[Lanes, Lanes]]:
    unit = _unit_at(x, width)
    return [(first + unit, x.where("==", unit, 1, 0))]


def _ramp_entries(x: Lanes, first: Lanes, pivot: Lanes, width: Lanes) -> list[tuple[Lanes, Lanes]]:
    # The run below the pivot leads downwards, and its ramps go from 0 to -1. An empty run is never chosen.
    side = pivot.where("==", 0, 1, pivot.where("==", width, -1, x.where(">=", pivot, 1, -1)))
    first = side.where(">", 0, first + pivot, first)
    distance = side * (x - pivot)
    unit = _unit_at(distance, side.where(">", 0, width - pivot, pivot))
    share = (distance - unit).at_least(0).at_most(1)
    return [
        (first + unit, side * share),
        (first + (unit - 1).at_least(0), unit.where(">", 0, side - side * share, 0)),
    ]


def _unit_at(x: Lanes, width: Lanes) -> Lanes:
    """Whatever x is, NaN too, this is one of the feature's own units."""
    within = x.where(">", 0, x, 0).at_most(width - 1)
    return Lanes(x.builder, x.builder.sitofp(_whole(within), x.value.type))


def _whole(x: Lanes) -> Any:
    return x.builder.fptosi(x.value, ir.VectorType(INDEX, x.value.type.count))


def _lister(vectors: Vectors, entries_of: Callable[..., list[tuple[Lanes, Lanes]]]) -> Any:
    lanes = vectors.lanes

    @instruction(types.void, types.int64, types.int64, *[vectors.type] * 4)
    def write_entries(builder: Any, indices: Any, factors: Any, *features: Any) -> None:
        entries = entries_of(*(Lanes(builder, each) for each in features))
        in_turn = constants(
            INDEX, [entry * lanes + feature for feature in range(lanes) for entry in range(len(entries))]
        )
        for address, parts in (
            (indices, [_whole(index) for index, _ in entries]),
            (factors, [factor.value for _, factor in entries]),
        ):
            value = builder.shuffle_vector(parts[0], parts[-1], in_turn)
            builder.store(value, pointer(builder, address, value.type), align=1)

    return write_entries


def list_features(host: Host, precision: str) -> Callable[..., int]:
    vectors = vectors_of(host, precision)
    numbers, load, lanes, item = vectors.numbers, vectors.load, vectors.lanes, vectors.item
    list_one_hots, list_ramps = _lister(vectors, _one_hot_entry), _lister(vectors, _ramp_entries)

    def routine(net: NetworkTable, inputs: int, input_stride: int, rows: int, at: int) -> int:
        """A row's list ends with its features in their stored order. Each kind's last vector spills over."""
        values, ramps, end, features = net.values, net.first_ramps, net.feature_count, net.features
        stride, sorted_at, shapes, step = net.list_stride, net.sorted_features, net.shapes, net.shape_stride
        indices, factors = net.indices + at * stride, net.factors + at * stride
        for row in range(rows):
            given = numbers(inputs + row * input_stride)
            own = factors + row * stride
            for number in range(values):
                numbers(own)[number] = given[feature_at(features, number).column]
            for number in range(values, end):
                numbers(own + sorted_at)[number - values] = given[feature_at(features, number).column]
        for kind in (ONE_HOT, RAMPS):
            begin, stop = (values, ramps) if kind == ONE_HOT else (ramps, end)
            for number in range(begin, stop, lanes):
                shape, entry = shapes + number * item, number + greater(number - ramps, 0)
                first, pivot, width = load(shape), load(shape + step), load(shape + 2 * step)
                for row in range(0, rows * stride, stride):
                    x = load(factors + row + sorted_at + (number - values) * item)
                    index_at, factor_at = indices + row + 4 * entry, factors + row + item * entry
                    if kind == ONE_HOT:
                        list_one_hots(index_at, factor_at, x, first, pivot, width)
                    else:
                        list_ramps(index_at, factor_at, x, first, pivot, width)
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
