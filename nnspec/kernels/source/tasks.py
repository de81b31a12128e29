"""The tasks of a step: a half of the inputs, a slice of the batch, and a panel of the weights."""

from numba import int64, uint64

from nnspec.kernels.source.building import subroutine
from nnspec.kernels.source.memory import call, call_for_float, integers, lesser, look_ahead, will_write
from nnspec.kernels.source.passes import (
    backward,
    forward,
    layer_at,
    multiply_part,
    net_at,
    share_of,
    transpose_part,
)
from nnspec.kernels.source.updating import panel_at
from nnspec.kernels.tables import KEEP, LearningJob, NetworkTable, Panel, Rule, Team

_Block = tuple[int, int, int]  # its first row in the epoch, its rows, and its first row in the working memory


@subroutine
def mix(key: int, counter: int) -> int:
    """SplitMix64: a random number for each counter."""
    bits = uint64(key) + uint64(counter + 1) * uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return int(int64(bits ^ (bits >> uint64(31))))


@subroutine
def _inputs_of(
    job: LearningJob, net: NetworkTable, index: int, block: _Block, column: int
) -> tuple[int, int]:
    """Where layer `index` finds the block's inputs from this column on, and their stride."""
    first, _, at = block
    across = column * net.item
    if index > 0:
        below = layer_at(net.layers, index - 1)
        return below.a + at * below.stride + across, below.stride
    if 0 < job.half <= column:  # side by side, each core would fetch ahead into the other's half
        at = at + job.batch
        across = across - job.half * net.item
    if net.x:
        return net.x + at * net.x_stride + across, net.x_stride
    return job.inputs + first * job.input_stride + across, job.input_stride


@subroutine
def _add_gradient(
    job: LearningJob,
    net: NetworkTable,
    panel: Panel,
    own: int,
    biases: int,
    block: _Block,
    fresh: bool,
    is_last: bool,
) -> None:
    """Sum delta(l+1) [1; a(l)]' over the block's rows, into the row at `biases` and the panel's after it.

    `own` is where the gradients of this slice or thread start.
    """
    layer = layer_at(net.layers, panel.layer)
    _, rows, at = block
    stride = layer.stride
    lanes, item = net.lanes, net.item
    start = net.zeros if fresh else 0
    delta = layer.delta + at * stride, stride
    target = biases + stride
    if panel.with_biases:
        call(job.add_rows, biases, net.zeros if fresh else biases, delta, rows, layer.vectors)
    if panel.features:
        if fresh:
            call(job.clear, target, stride, panel.count, layer.vectors)
        origin = target - panel.first * stride, stride
        panels = panel.number, panel.number + 1
        call(job.scatter, net, (0, 0), delta, origin, at, rows, layer.vectors, panels, KEEP)
        return
    inputs, input_stride = _inputs_of(job, net, panel.layer, block, panel.first)
    if panel.layer == 0 and net.features:
        inputs = net.factors + at * net.list_stride + panel.first * item
        input_stride = net.list_stride
    # Only whole vectors of inputs are summed by unit, since the last may end with the caller's array.
    groups = panel.count // lanes if layer.first_by_unit < layer.vectors else 0
    if groups:
        unit = layer.first_by_unit * lanes
        sums = own + layer.by_unit, layer.by_unit_stride
        a = delta[0] + unit * item, item, stride
        b = inputs, input_stride
        units = layer.units - unit
        if units == 3:  # with a spare lane, they make one tile and not two
            units = 4
        shape = units, groups, rows
        call(layer.multiply_deltas, net, sums, a, b, start, shape, KEEP, 0)
        if is_last:
            vectors = layer.vectors - layer.first_by_unit
            call(net.transpose, target + unit * item, stride, sums, vectors, groups)
    done = groups * lanes
    for row, count, columns in ((0, done, layer.first_by_unit), (done, panel.count - done, layer.vectors)):
        if count and columns:
            sums = target + row * stride, stride
            a = inputs + row * item, item, input_stride
            shape = count, columns, rows
            call(layer.multiply_inputs, net, sums, a, delta, start, shape, KEEP, 0)


@subroutine
def _gather(job: LearningJob, net: NetworkTable, block: _Block, coming: int, part: tuple[int, int]) -> None:
    """Copy some columns of the block's shuffled rows, and queue the same of the rows from `coming` on."""
    first, rows, _ = block
    call(job.gather, job, first, rows, _inputs_of(job, net, 0, block, part[0]), part)
    inputs = job.inputs + part[0] * net.item
    ahead = coming, lesser(rows, job.rows - coming)
    look_ahead(net, inputs, job.input_stride, part[1] * net.item, job.order, ahead)


@subroutine
def run_half(job: LearningJob, thread: int, batch_start: int, batch: int, task: int, tasks: int) -> None:
    """What one half of the inputs adds to the first layer's z, for a share of the rows."""
    shares = tasks // 2
    net = net_at(job.nets, thread)
    is_second = task >= shares
    layer = layer_at(net.layers, 0)
    part = (job.half, layer.fan_in - job.half) if is_second else (0, job.half)
    begin, end = share_of(net, batch, shares, task % shares)
    transpose_part(net, layer, layer.whole_vectors, part)
    for row in range(begin, end, net.block):
        rows = lesser(net.block, end - row)
        coming = batch_start + (row + rows if row + rows < end else batch + begin)
        block = batch_start + row, rows, row
        _gather(job, net, block, coming, part)
        z = (net.second_half if is_second else net.first_half) + row * layer.stride
        multiply_part(net, layer, z, _inputs_of(job, net, 0, block, part[0]), rows, part, KEEP)


@subroutine
def _pass_block(
    job: LearningJob, net: NetworkTable, step: int, block: _Block, coming: int, losses: int, batch: int
) -> None:
    """Leave each layer's a and delta in the working memory, and the rows' losses at `losses`."""
    first, rows, at = block
    a = _inputs_of(job, net, 0, block, 0)
    if job.order and not net.second_half:
        _gather(job, net, block, coming, (0, job.columns))
    elif not job.order:
        ahead = coming, lesser(rows, job.rows - coming)
        look_ahead(net, job.inputs, job.input_stride, job.input_stride, 0, ahead)
    if job.rescale:
        raw = job.inputs + first * job.input_stride, job.input_stride
        if call(job.rescale, job.scaling, raw, a if net.x else (0, 0), rows):
            job.unusual = 1
    last = layer_at(net.layers, net.depth - 1)
    call(job.lay_out_targets, job, net, first, rows, job.target_lines)
    for index in range(net.depth):
        layer = layer_at(net.layers, index)
        dropping = layer.dropout, mix(job.seed, step * net.depth + index), first * layer.stride // net.item
        a = forward(net, layer, a, rows, at, dropping)
    groups = (rows + net.lanes - 1) // net.lanes
    lines = net.lines, net.line_stride
    call(net.transpose, lines, a, groups, last.vectors)
    places = net.lines, net.targets, net.row_weights, losses
    per_row = 1.0 if job.totals else 1 / batch
    call(job.compute_losses, places, last.units, net.line_stride, groups, per_row)
    if job.update:
        call(net.transpose, (last.delta + at * last.stride, last.stride), lines, last.vectors, groups)
        backward(net, rows, at)


@subroutine
def run_slice(
    job: LearningJob, team: Team, thread: int, step: int, batch_start: int, batch: int, task: int, tasks: int
) -> None:
    """Take a slice forward and backward, a block at a time. A private slice also sums its gradient."""
    net = net_at(job.nets, thread)
    begin, end = share_of(net, batch, tasks, task)
    own = job.gradients + task * job.gradient_stride
    is_shared = 1 < job.private_slices <= team.threads
    if is_shared:
        last = layer_at(net.layers, net.depth - 1)
        will_write(net, own + job.after_lazy, last.offset + (1 + last.fan_in) * last.stride - job.after_lazy)
    row = begin
    while row < end:
        if integers(team.stop)[0]:
            team.abandoned = 1
            return
        rows = lesser(net.block, end - row)
        at = row + task * job.gap if job.keeps_batch else thread * (net.block + job.gap)
        block = batch_start + row, rows, at
        # After its slice's last block, a thread most likely takes the same slice of the next batch.
        coming = batch_start + (row + rows if row + rows < end else batch + begin)
        _pass_block(job, net, step, block, coming, job.row_losses + row * net.item, batch)
        if is_shared and row + rows == end:  # no thread reads the weights again before their update
            will_write(net, net.weights + net.first_owned, net.owned)
        for number in range(job.slice_panel_count if job.update else 0):
            panel = panel_at(job.slice_panels, number)
            layer = layer_at(net.layers, panel.layer)
            offset = layer.offset + panel.first * layer.stride
            _add_gradient(job, net, panel, own, own + offset, block, row == begin, row + rows == end)
        row += rows


@subroutine
def run_panel(
    job: LearningJob,
    team: Team,
    panel: Panel,
    thread: int,
    rule: Rule,
    step: int,
    batch_start: int,
    batch: int,
) -> None:
    """Update a panel, from the slices' gradients or else from the whole batch's deltas."""
    net = net_at(job.nets, thread)
    own = job.gradients + thread * job.gradient_stride
    if not (panel.count or panel.with_biases):
        return
    if panel.lazy:
        call(job.update_lazily, job, net, panel, rule, step, batch)
        return
    layer = layer_at(net.layers, panel.layer)
    stride = layer.stride
    first = 1 + panel.first
    if job.private_slices:
        slices = lesser(job.private_slices, (batch + net.lanes - 1) // net.lanes)
        biases = job.gradients + layer.offset
        gradients = biases + first * stride
    else:
        slices = 1
        biases = own
        gradients = own + stride
        if team.threads > 1 and not (panel.layer == 0 and job.half):
            will_write(net, net.weights + layer.offset + first * stride, panel.count * stride)
        _add_gradient(job, net, panel, own, own, (batch_start, batch, 0), True, True)
    plainly = slices, rule, 0, 1.0, 1.0  # no running sums and no gain
    by_feature = panel.features != 0 or (panel.layer == 0 and job.gains != 0)
    if panel.with_biases and job.plain_biases and not by_feature:
        call_for_float(job.update, job, layer, 0, 1 + panel.count, biases, plainly)
        return
    if panel.with_biases:
        call_for_float(job.update, job, layer, 0, 1, biases, plainly)
    if by_feature:
        call(job.update_features, job, net, panel, gradients, slices, rule)
    else:
        call_for_float(job.update, job, layer, first, panel.count, gradients, plainly)
