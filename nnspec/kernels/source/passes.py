"""The forward and backward passes over one block of rows, and the routines that are little more than that.

`at` is the block's first row in the working memory.
"""

from collections.abc import Callable

from nnspec.kernels.host import Host
from nnspec.kernels.source.building import subroutine
from nnspec.kernels.source.memory import (
    array_reader,
    atomic_add,
    atomic_read,
    call,
    doubles,
    lesser,
    look_ahead,
    table_reader,
)
from nnspec.kernels.tables import (
    COUNTER_SPACING,
    GATE,
    KEEP,
    RECTIFY,
    SCALE,
    LayerTable,
    NetworkTable,
    PredictionJob,
)

layer_at = table_reader(LayerTable)
net_at = table_reader(NetworkTable)

_Rows = tuple[int, int]  # an address and a stride
_Part = tuple[int, int]  # of a layer's inputs: the first, and how many
_Dropping = tuple[float, int, int]  # the share of units, a key, and the number of the block's first unit

_NO_DROPOUT = 0.0, 0, 0
_BLOCKS_PER_CLAIM = 2
_PANELS_AT_ONCE = 4  # their weights stay in the second cache while the rows pass


@subroutine
def transpose_part(net: NetworkTable, layer: LayerTable, vector: int, part: _Part) -> None:
    """The weights from these inputs into the units from this vector of them on."""
    (first, count), lanes, stride = part, net.lanes, layer.transposed_stride
    if vector < layer.vectors:
        target = net.transposed + layer.transposed + vector * lanes * stride + first * net.item
        weights = net.weights + layer.offset + (1 + first) * layer.stride + vector * lanes * net.item
        squares = (count + lanes - 1) // lanes, layer.vectors - vector
        call(net.transpose, target, stride, weights, layer.stride, squares)


@subroutine
def transpose_weights(net: NetworkTable, for_backward: bool) -> None:
    for index in range(1 if net.second_half else 0, net.depth):
        layer = layer_at(net.layers, index)
        transpose_part(net, layer, 0 if for_backward and index else layer.whole_vectors, (0, layer.fan_in))


@subroutine
def multiply_part(
    net: NetworkTable, layer: LayerTable, z: int, inputs: _Rows, rows: int, part: _Part, epilogue: int
) -> None:
    """What a part of the inputs, which starts at `inputs`, adds to z. The biases go with the first input."""
    (first, count), stride, whole = part, layer.stride, layer.whole_vectors
    weights = net.weights + layer.offset
    biases = net.zeros if first else weights
    if whole:
        b = weights + (1 + first) * stride, stride
        shape = rows, whole, count
        call(layer.multiply_inputs, net, (z, stride), (inputs, net.item), b, biases, shape, epilogue, 0)
    if whole < layer.vectors:
        unit, across = whole * net.lanes, whole * net.lanes * net.item
        own = net.transposed + layer.transposed + unit * layer.transposed_stride + first * net.item
        shape = rows, layer.units - unit, count
        b = own, layer.transposed_stride
        call(net.dots, (z + across, stride), inputs, b, biases + across, shape, epilogue)


@subroutine
def forward(
    net: NetworkTable, layer: LayerTable, inputs: _Rows, rows: int, at: int, dropping: _Dropping
) -> _Rows:
    """z = Theta [1; a] for a row each; in a hidden layer also g(z), and for training g'(z). Returns a."""
    stride, whole = layer.stride, layer.whole_vectors
    epilogue = RECTIFY if layer.rectified else KEEP
    biases = net.weights + layer.offset
    offset = at * stride
    z = layer.z + offset, stride
    weights = biases + stride, stride
    is_first = layer.offset == 0
    if is_first and net.second_half:  # the halves have been multiplied already
        call(net.join, z[0], net.first_half + offset, net.second_half + offset, rows * stride, epilogue)
    elif is_first and net.features:
        call(net.list_entries, net, inputs, rows, at)
        start = biases, 0
        panels = net.sparse_panels
        if net.values:
            values = net.factors + at * net.list_stride, net.list_stride, net.item
            call(net.multiply, net, z, values, weights, biases, (rows, whole, net.values), KEEP, 0)
            start = z
        for first in range(0, panels, _PANELS_AT_ONCE):
            end = lesser(first + _PANELS_AT_ONCE, panels)
            sizes = at, rows, whole, first, end
            call(net.multiply_sparse, net, z, start, weights, sizes, epilogue if end == panels else KEEP)
            start = z
    else:
        multiply_part(net, layer, z[0], inputs, rows, (0, layer.fan_in), epilogue)
    if layer.activate:
        count = rows * stride // (net.lanes * net.item)
        call(layer.activate, z[0], layer.a + offset, layer.derivatives + offset, 1, 0, count, dropping)
    return layer.a + offset, stride


@subroutine
def _forward_in_lines(net: NetworkTable, inputs: _Rows, groups: int) -> int:
    """The layers from `first_in_lines` on, as Theta times a matrix with a line for each unit. Returns z."""
    stride, below, above = net.line_stride, net.even_lines, net.odd_lines
    units = layer_at(net.layers, 0).fan_in
    if net.first_in_lines:
        units = layer_at(net.layers, net.first_in_lines - 1).units
    call(net.transpose, below + stride, stride, inputs, groups, (units + net.lanes - 1) // net.lanes)
    for index in range(net.first_in_lines, net.depth):
        layer, z = layer_at(net.layers, index), above + stride
        theta = net.weights + layer.offset, net.item, layer.stride
        shape, epilogue = (layer.units, groups, 1 + layer.fan_in), RECTIFY if layer.rectified else KEEP
        call(net.multiply, net, (z, stride), theta, (below, stride), net.zeros, shape, epilogue, 0)
        if layer.activate:
            call(layer.activate, z, z, 0, 1, 0, layer.units * stride // (net.lanes * net.item), _NO_DROPOUT)
        below, above = above, below
    return below + stride


@subroutine
def backward(net: NetworkTable, rows: int, at: int) -> None:
    """delta(l) = (Theta(l)' delta(l+1)) .* g'(z(l)), from the last layer's delta down."""
    for index in range(net.depth - 1, 0, -1):
        above, below = layer_at(net.layers, index), layer_at(net.layers, index - 1)
        call(
            above.multiply_deltas,
            net,
            (below.delta + at * below.stride, below.stride),
            (above.delta + at * above.stride, above.stride, net.item),
            (net.transposed + above.transposed, above.transposed_stride),
            net.zeros,
            (rows, below.vectors, above.units),
            GATE if below.rectified else SCALE,
            below.derivatives - below.delta,
        )


def predict(host: Host) -> Callable[..., int]:
    def routine(job: PredictionJob, inputs: int) -> int:
        """Returns whether any input was missing or out of bounds."""
        net = net_at(job.nets, 0)
        last = layer_at(net.layers, net.depth - 1)
        for number in range(0 if job.is_ready else job.members):
            transpose_weights(net_at(job.nets, number), False)
        job.is_ready, unusual, done, counters = 1, 0, 0, job.counters
        span = _BLOCKS_PER_CLAIM * net.block
        first = atomic_add(counters, span) if counters else 0
        while first < job.rows:
            rows = lesser(net.block, job.rows - first)
            x = inputs + first * job.input_stride, job.input_stride
            if job.rescale and (not job.only_checks or call(job.rescale, job.scaling, x, 0, 0, rows)):
                unusual |= call(job.rescale, job.scaling, x, net.x, net.x_stride, rows)
                x = net.x, net.x_stride
            coming = first + net.block
            if counters and coming % span == 0:
                coming = atomic_add(counters, span)
            ahead = coming, lesser(rows, job.rows - coming)
            look_ahead(net, inputs, job.input_stride, job.input_stride, 0, ahead)
            groups, in_lines = (rows + net.lanes - 1) // net.lanes, job.in_lines != 0 and rows >= net.lanes
            result, length = net.lines, last.units * net.line_stride if in_lines else rows * last.stride
            for number in range(job.members):
                member = net_at(job.nets, number)
                a = x
                for index in range(member.first_in_lines if in_lines else member.depth):
                    a = forward(member, layer_at(member.layers, index), a, rows, 0, _NO_DROPOUT)
                result = _forward_in_lines(member, a, groups) if in_lines else a[0]
                if job.total:
                    call(job.blend, job.total, result, length, doubles(job.shares)[number], number)
                    result = job.total
            z = last.z if in_lines else result, last.stride
            if job.activate or in_lines:
                lines = result if in_lines else net.lines, net.line_stride
                if not in_lines:
                    call(net.transpose, lines, z, groups, last.vectors)
                if job.activate:
                    call(job.activate, lines[0], lines[0], 0, last.units, lines[1], groups, _NO_DROPOUT)
                call(net.transpose, z, lines, last.vectors, groups)
            call(job.unpad, job.outputs + first * last.units * net.item, z, rows, last.units)
            first, done = coming, done + rows
        if counters:
            atomic_add(counters + 2 * COUNTER_SPACING, unusual)
            atomic_add(counters + COUNTER_SPACING, done)
            while job.pause and atomic_read(counters + COUNTER_SPACING) < job.rows:
                call(job.pause)
            unusual = atomic_read(counters + 2 * COUNTER_SPACING)
        return unusual

    return routine


def jacobian(host: Host, precision: str) -> Callable[..., int]:
    numbers = array_reader(precision)

    def routine(net: NetworkTable, inputs: int, input_stride: int, rows: int, target: int) -> int:
        """Each row's own gradient, unrolled, from the last layer's delta as it stands. One block at most."""
        transpose_weights(net, True)
        a = inputs, input_stride
        for index in range(net.depth - 1):
            a = forward(net, layer_at(net.layers, index), a, rows, 0, _NO_DROPOUT)
        backward(net, rows, 0)
        for row in range(rows):
            below = numbers(inputs + row * input_stride)
            for index in range(net.depth):
                layer = layer_at(net.layers, index)
                delta = numbers(layer.delta + row * layer.stride)
                units = layer.units
                for source in range(layer.fan_in + 1):
                    derivatives = numbers(target)
                    signal = below[source - 1] if source else 1
                    for unit in range(units):
                        derivatives[unit] = signal * delta[unit]
                    target += units * net.item
                below = numbers(layer.a + row * layer.stride)
        return 0

    return routine


@subroutine
def share_of(net: NetworkTable, batch: int, shares: int, number: int) -> tuple[int, int]:
    """The first row and the end of one of so many shares of the batch, each of whole vectors of rows."""
    groups = (batch + net.lanes - 1) // net.lanes
    shares = lesser(shares, groups)
    return number * groups // shares * net.lanes, lesser((number + 1) * groups // shares * net.lanes, batch)
