"""The forward and backward passes over one block of rows, and the routines that are little more than that.

`at` is the block's first row in the plan's working memory. Nothing here depends on the precision.
"""

from collections.abc import Callable

from nnspec.kernels.host import Host
from nnspec.kernels.source.building import part
from nnspec.kernels.source.lookahead import look_ahead
from nnspec.kernels.source.memory import array_reader, call, doubles, lesser, table_reader
from nnspec.kernels.tables import GATE, KEEP, RECTIFY, SCALE, LayerTable, Plan, Prediction

layer_at = table_reader(LayerTable)
plan_at = table_reader(Plan)

_NO_DROPOUT = 0.0, 0, 0
_PANELS_AT_ONCE = 4  # their weights stay in the second cache while the rows pass


@part
def transpose_weights(plan: Plan, for_backward: bool) -> None:
    for index in range(plan.depth):
        layer, lanes = layer_at(plan.layers, index), plan.lanes
        first = 0 if for_backward and index else layer.whole
        if first < layer.vectors:
            stride = layer.transposed_stride
            target = plan.transposed + layer.transposed + first * lanes * stride, stride
            weights = plan.weights + layer.offset + layer.stride + first * lanes * plan.item, layer.stride
            call(plan.transpose, target, weights, (layer.fan_in + lanes - 1) // lanes, layer.vectors - first)


@part
def forward(plan: Plan, layer: LayerTable, inputs: int, input_stride: int, rows: int, at: int) -> None:
    """z = Theta [1; a], for a row each."""
    biases, stride = plan.weights + layer.offset, layer.stride
    z, a, weights = (
        (layer.z + at * stride, stride),
        (inputs, input_stride, plan.item),
        (biases + stride, stride),
    )
    finish, whole = RECTIFY if layer.rectified else KEEP, layer.whole
    if plan.cells and layer.offset == 0:
        call(plan.list_entries, plan, inputs, input_stride, rows, at)
        start = biases, 0
        if plan.values:
            values = plan.factors + at * plan.list_stride, plan.list_stride, plan.item
            call(plan.multiply, plan, z, values, weights, start, (rows, whole, plan.values), KEEP, 0)
            start = z
        for first in range(0, plan.sparse_panels, _PANELS_AT_ONCE):
            end = lesser(first + _PANELS_AT_ONCE, plan.sparse_panels)
            call(
                plan.multiply_sparse,
                plan,
                z,
                start,
                weights,
                at,
                rows,
                whole,
                first,
                end,
                finish * (end == plan.sparse_panels),
            )
            start = z
        return
    if whole:
        call(layer.multiply_inputs, plan, z, a, weights, (biases, 0), (rows, whole, layer.fan_in), finish, 0)
    if whole < layer.vectors:
        first = whole * plan.lanes
        leftovers, across = (
            (plan.transposed + layer.transposed + first * layer.transposed_stride, layer.transposed_stride),
            first * plan.item,
        )
        sizes = rows, layer.units - first, layer.fan_in
        call(
            plan.dots,
            (z[0] + across, stride),
            (inputs, input_stride),
            leftovers,
            biases + across,
            sizes,
            finish,
        )


@part
def forward_hidden(
    plan: Plan,
    layer: LayerTable,
    inputs: int,
    input_stride: int,
    rows: int,
    at: int,
    dropping: tuple[float, int, int],
) -> int:
    """Also a = g(z), and for training g'(z). Returns where a is."""
    forward(plan, layer, inputs, input_stride, rows, at)
    offset = at * layer.stride
    if layer.activate:
        count = rows * layer.stride // (plan.lanes * plan.item)
        call(layer.activate, layer.z + offset, layer.a + offset, layer.slopes + offset, 1, 0, count, dropping)
    return layer.a + offset


@part
def backward(plan: Plan, rows: int, at: int) -> None:
    """delta(l) = (Theta(l)' delta(l+1)) .* g'(z(l)), from the last layer's delta down."""
    for index in range(plan.depth - 1, 0, -1):
        above, below = layer_at(plan.layers, index), layer_at(plan.layers, index - 1)
        call(
            above.multiply_deltas,
            plan,
            (below.delta + at * below.stride, below.stride),
            (above.delta + at * above.stride, above.stride, plan.item),
            (plan.transposed + above.transposed, above.transposed_stride),
            (plan.zeros, 0),
            (rows, below.vectors, above.units),
            GATE if below.rectified else SCALE,
            below.slopes - below.delta,
        )


def predict(host: Host) -> Callable[..., int]:
    def routine(job: Prediction) -> int:
        """Returns whether any input was missing or out of bounds."""
        plan = plan_at(job.plans, 0)
        last = layer_at(plan.layers, plan.depth - 1)
        z, z_stride = job.total or last.z, last.stride
        for number in range(0 if job.is_ready else job.members):
            transpose_weights(plan_at(job.plans, number), False)
        job.is_ready, unusual, first = 1, 0, 0
        while first < job.rows:
            rows = lesser(plan.block, job.rows - first)
            x, x_stride = job.inputs + first * job.input_stride, job.input_stride
            if job.rescale and (
                not job.only_checks or call(job.rescale, job.scaling, x, x_stride, 0, 0, rows)
            ):
                unusual |= call(job.rescale, job.scaling, x, x_stride, plan.x, plan.x_stride, rows)
                x, x_stride = plan.x, plan.x_stride
            look_ahead(
                plan, job.inputs, job.input_stride, 0, first + rows, lesser(rows, job.rows - first - rows)
            )
            for number in range(job.members):
                member, a, stride = plan_at(job.plans, number), x, x_stride
                for index in range(member.depth - 1):
                    layer = layer_at(member.layers, index)
                    a, stride = forward_hidden(member, layer, a, stride, rows, 0, _NO_DROPOUT), layer.stride
                layer = layer_at(member.layers, member.depth - 1)
                forward(member, layer, a, stride, rows, 0)
                if job.total:
                    call(job.blend, z, layer.z, rows * z_stride, doubles(job.shares)[number], number)
            if last.activate:
                groups = (rows + plan.lanes - 1) // plan.lanes
                call(plan.transpose, plan.lines, plan.line_stride, z, z_stride, groups, last.vectors)
                call(
                    last.activate,
                    plan.lines,
                    plan.lines,
                    0,
                    last.units,
                    plan.line_stride,
                    groups,
                    _NO_DROPOUT,
                )
                call(plan.transpose, z, z_stride, plan.lines, plan.line_stride, last.vectors, groups)
            call(job.unload, job.outputs + first * last.units * plan.item, z, z_stride, rows, last.units)
            first += rows
        return unusual

    return routine


def jacobian(host: Host, precision: str) -> Callable[..., int]:
    numbers = array_reader(precision)

    def routine(plan: Plan, inputs: int, input_stride: int, rows: int, target: int) -> int:
        """Each row's own gradient, unrolled, from the last layer's delta as it stands. One block at most."""
        transpose_weights(plan, True)
        a, stride = inputs, input_stride
        for index in range(plan.depth - 1):
            layer = layer_at(plan.layers, index)
            a, stride = forward_hidden(plan, layer, a, stride, rows, 0, _NO_DROPOUT), layer.stride
        backward(plan, rows, 0)
        for row in range(rows):
            below = numbers(inputs + row * input_stride)
            for index in range(plan.depth):
                layer = layer_at(plan.layers, index)
                delta, units = numbers(layer.delta + row * layer.stride), layer.units
                for source in range(layer.fan_in + 1):
                    slopes, signal = numbers(target), below[source - 1] if source else 1
                    for unit in range(units):
                        slopes[unit] = signal * delta[unit]
                    target += units * plan.item
                below = numbers(layer.a + row * layer.stride)
        return 0

    return routine
