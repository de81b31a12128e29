"""The forward and backward passes over one block of rows, and the routines that are little more than that.

`at` is the block's first row in the plan's working memory. Nothing here depends on the precision.
"""

from collections.abc import Callable

from nnspec.kernels.host import Host
from nnspec.kernels.source.building import subroutine
from nnspec.kernels.source.lookahead import look_ahead
from nnspec.kernels.source.memory import array_reader, call, doubles, lesser, table_reader
from nnspec.kernels.tables import GATE, KEEP, RECTIFY, SCALE, LayerTable, Plan, Prediction

layer_at = table_reader(LayerTable)
plan_at = table_reader(Plan)

_Rows = tuple[int, int]  # an address and a stride
_Part = tuple[int, int]  # of a layer's inputs: the first, and how many
_Dropping = tuple[float, int, int]  # the share of units, a key, and the number of the block's first unit

_NO_DROPOUT = 0.0, 0, 0
_PANELS_AT_ONCE = 4  # their weights stay in the second cache while the rows pass


@subroutine
def transpose_part(plan: Plan, layer: LayerTable, vector: int, part: _Part) -> None:
    """The weights from these inputs into the units from this vector of them on."""
    (first, count), lanes, stride = part, plan.lanes, layer.transposed_stride
    if vector < layer.vectors:
        target = plan.transposed + layer.transposed + vector * lanes * stride + first * plan.item
        weights = plan.weights + layer.offset + (1 + first) * layer.stride + vector * lanes * plan.item
        squares = (count + lanes - 1) // lanes, layer.vectors - vector
        call(plan.transpose, target, stride, weights, layer.stride, squares)


@subroutine
def transpose_weights(plan: Plan, for_backward: bool) -> None:
    for index in range(1 if plan.second_half else 0, plan.depth):
        layer = layer_at(plan.layers, index)
        transpose_part(plan, layer, 0 if for_backward and index else layer.whole, (0, layer.fan_in))


@subroutine
def weigh(plan: Plan, layer: LayerTable, z: int, inputs: _Rows, rows: int, part: _Part, finish: int) -> None:
    """What a part of the inputs, which starts at `inputs`, adds to z. The biases go with the first input."""
    (first, count), stride, whole = part, layer.stride, layer.whole
    weights = plan.weights + layer.offset
    biases = plan.zeros if first else weights
    if whole:
        b = weights + (1 + first) * stride, stride
        call(
            layer.multiply_inputs,
            plan,
            z,
            stride,
            inputs,
            plan.item,
            b,
            biases,
            (rows, whole, count),
            finish,
            0,
        )
    if whole < layer.vectors:
        unit, across = whole * plan.lanes, whole * plan.lanes * plan.item
        own = plan.transposed + layer.transposed + unit * layer.transposed_stride + first * plan.item
        shape = rows, layer.units - unit, count
        call(
            plan.dots,
            z + across,
            stride,
            inputs,
            own,
            layer.transposed_stride,
            biases + across,
            shape,
            finish,
        )


@subroutine
def forward(plan: Plan, layer: LayerTable, inputs: _Rows, rows: int, at: int, dropping: _Dropping) -> _Rows:
    """z = Theta [1; a] for a row each; in a hidden layer also g(z), and for training g'(z). Returns a."""
    stride, whole, finish = layer.stride, layer.whole, RECTIFY if layer.rectified else KEEP
    biases, offset = plan.weights + layer.offset, at * stride
    z, weights = (layer.z + offset, stride), (biases + stride, stride)
    if layer.offset == 0 and plan.second_half:
        call(plan.join, z[0], plan.first_half + offset, plan.second_half + offset, rows * stride, finish)
    elif layer.offset == 0 and plan.cells:
        call(plan.list_entries, plan, inputs, rows, at)
        start, panels = (biases, 0), plan.sparse_panels
        if plan.values:
            values = plan.factors + at * plan.list_stride, plan.list_stride, plan.item
            call(plan.multiply, plan, z, values, weights, biases, (rows, whole, plan.values), KEEP, 0)
            start = z
        for first in range(0, panels, _PANELS_AT_ONCE):
            end = lesser(first + _PANELS_AT_ONCE, panels)
            sizes = at, rows, whole, first, end
            call(plan.multiply_sparse, plan, z, start, weights, sizes, finish * (end == panels))
            start = z
    else:
        weigh(plan, layer, z[0], inputs, rows, (0, layer.fan_in), finish)
    if layer.activate:
        count = rows * stride // (plan.lanes * plan.item)
        call(layer.activate, z[0], layer.a + offset, layer.slopes + offset, 1, 0, count, dropping)
    return layer.a + offset, stride


@subroutine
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
            plan.zeros,
            (rows, below.vectors, above.units),
            GATE if below.rectified else SCALE,
            below.slopes - below.delta,
        )


def predict(host: Host) -> Callable[..., int]:
    def routine(job: Prediction, inputs: int) -> int:
        """Returns whether any input was missing or out of bounds."""
        plan = plan_at(job.plans, 0)
        last = layer_at(plan.layers, plan.depth - 1)
        z = job.total or last.z, last.stride
        for number in range(0 if job.is_ready else job.members):
            transpose_weights(plan_at(job.plans, number), False)
        job.is_ready, unusual, first = 1, 0, 0
        while first < job.rows:
            rows = lesser(plan.block, job.rows - first)
            x = inputs + first * job.input_stride, job.input_stride
            if job.rescale and (not job.only_checks or call(job.rescale, job.scaling, x, 0, 0, rows)):
                unusual |= call(job.rescale, job.scaling, x, plan.x, plan.x_stride, rows)
                x = plan.x, plan.x_stride
            coming = first + rows
            ahead = coming, lesser(rows, job.rows - coming)
            look_ahead(plan, inputs, job.input_stride, job.input_stride, 0, ahead)
            for number in range(job.members):
                member, a = plan_at(job.plans, number), x
                for index in range(member.depth):
                    a = forward(member, layer_at(member.layers, index), a, rows, 0, _NO_DROPOUT)
                if job.total:
                    call(job.blend, job.total, a[0], rows * last.stride, doubles(job.shares)[number], number)
            if job.activate:
                groups, lines = (rows + plan.lanes - 1) // plan.lanes, (plan.lines, plan.line_stride)
                call(plan.transpose, lines, z, groups, last.vectors)
                call(job.activate, lines[0], lines[0], 0, last.units, lines[1], groups, _NO_DROPOUT)
                call(plan.transpose, z, lines, last.vectors, groups)
            call(job.unpad, job.outputs + first * last.units * plan.item, z, rows, last.units)
            first += rows
        return unusual

    return routine


def jacobian(host: Host, precision: str) -> Callable[..., int]:
    numbers = array_reader(precision)

    def routine(plan: Plan, inputs: int, input_stride: int, rows: int, target: int) -> int:
        """Each row's own gradient, unrolled, from the last layer's delta as it stands. One block at most."""
        transpose_weights(plan, True)
        a = inputs, input_stride
        for index in range(plan.depth - 1):
            a = forward(plan, layer_at(plan.layers, index), a, rows, 0, _NO_DROPOUT)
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
