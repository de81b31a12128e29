"""The tasks of a step: a half of the inputs, a slice of the batch, and a panel of the weights."""

from numba import int64, uint64

from nnspec.kernels.source.building import subroutine
from nnspec.kernels.source.cell_updates import panel_at
from nnspec.kernels.source.lookahead import look_ahead, will_write
from nnspec.kernels.source.memory import call, call_for_float, integers, lesser
from nnspec.kernels.source.passes import (
    backward,
    forward,
    layer_at,
    plan_at,
    transpose_part,
    weigh,
)
from nnspec.kernels.source.team import share_of
from nnspec.kernels.tables import KEEP, Job, Panel, Plan, Rule, Team

_Block = tuple[int, int, int]  # its first row in the epoch, its rows, and its first row in the working memory


@subroutine
def mix(key: int, counter: int) -> int:
    """SplitMix64: a random number for each counter."""
    bits = uint64(key) + uint64(counter + 1) * uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return int(int64(bits ^ (bits >> uint64(31))))


@subroutine
def _inputs_of(job: Job, plan: Plan, index: int, block: _Block, column: int) -> tuple[int, int]:
    """Where layer `index` finds the block's inputs from this column on, and their stride."""
    (first, _, at), across = block, column * plan.item
    if index > 0:
        below = layer_at(plan.layers, index - 1)
        return below.a + at * below.stride + across, below.stride
    if 0 < job.half <= column:  # side by side, each core would fetch ahead into the other's half
        at, across = at + job.batch, across - job.half * plan.item
    if plan.x:
        return plan.x + at * plan.x_stride + across, plan.x_stride
    return job.inputs + first * job.input_stride + across, job.input_stride


@subroutine
def _add_gradient(
    job: Job, plan: Plan, panel: Panel, own: int, biases: int, block: _Block, fresh: bool, is_last: bool
) -> None:
    """Sum delta(l+1) [1; a(l)]' over the block's rows, into the row at `biases` and the panel's after it.

    `own` is where the gradients of this slice or thread start.
    """
    layer, (_, rows, at) = layer_at(plan.layers, panel.layer), block
    stride, lanes, item, start = layer.stride, plan.lanes, plan.item, plan.zeros if fresh else 0
    delta, target = (layer.delta + at * stride, stride), biases + stride
    if panel.with_biases:
        call(job.add_rows, biases, plan.zeros if fresh else biases, delta, rows, layer.vectors)
    if panel.cells:
        if fresh:
            call(job.clear, target, stride, panel.count, layer.vectors)
        origin, panels = (target - panel.first * stride, stride), (panel.number, panel.number + 1)
        call(job.scatter, plan, (0, 0), delta, origin, at, rows, layer.vectors, panels, KEEP)
        return
    inputs, input_stride = _inputs_of(job, plan, panel.layer, block, panel.first)
    if panel.layer == 0 and plan.cells:
        inputs, input_stride = plan.factors + at * plan.list_stride + panel.first * item, plan.list_stride
    # Only whole vectors of inputs are summed by unit, since the last may end with the caller's array.
    groups = panel.count // lanes if layer.first_by_unit < layer.vectors else 0
    if groups:
        unit, sums = layer.first_by_unit * lanes, (own + layer.by_unit, layer.by_unit_stride)
        a, b = (delta[0] + unit * item, item, stride), (inputs, input_stride)
        units = layer.units - unit
        shape = units + (units == 3), groups, rows  # with a spare lane, three units make one tile and not two
        call(layer.multiply_deltas, plan, sums, a, b, start, shape, KEEP, 0)
        if is_last:
            vectors = layer.vectors - layer.first_by_unit
            call(plan.transpose, target + unit * item, stride, sums, vectors, groups)
    done = groups * lanes
    for row, count, columns in ((0, done, layer.first_by_unit), (done, panel.count - done, layer.vectors)):
        if count and columns:
            sums, a = (target + row * stride, stride), (inputs + row * item, item, input_stride)
            shape = count, columns, rows
            call(layer.multiply_inputs, plan, sums, a, delta, start, shape, KEEP, 0)


@subroutine
def _gather(job: Job, plan: Plan, block: _Block, coming: int, part: tuple[int, int]) -> None:
    """Copy some columns of the block's shuffled rows, and queue the same of the rows from `coming` on."""
    first, rows, _ = block
    call(job.gather, job, first, rows, _inputs_of(job, plan, 0, block, part[0]), part)
    inputs, ahead = job.inputs + part[0] * plan.item, (coming, lesser(rows, job.rows - coming))
    look_ahead(plan, inputs, job.input_stride, part[1] * plan.item, job.order, ahead)


@subroutine
def run_half(job: Job, thread: int, batch_start: int, batch: int, task: int, tasks: int) -> None:
    """What one half of the inputs adds to the first layer's z, for a share of the rows."""
    shares = tasks // 2
    plan, is_second = plan_at(job.plans, thread), task >= shares
    layer = layer_at(plan.layers, 0)
    part = (job.half, layer.fan_in - job.half) if is_second else (0, job.half)
    begin, end = share_of(plan, batch, shares, task % shares)
    transpose_part(plan, layer, layer.whole, part)
    for row in range(begin, end, plan.block):
        rows = lesser(plan.block, end - row)
        coming = batch_start + (row + rows if row + rows < end else batch + begin)
        block = batch_start + row, rows, row
        _gather(job, plan, block, coming, part)
        z = (plan.second_half if is_second else plan.first_half) + row * layer.stride
        weigh(plan, layer, z, _inputs_of(job, plan, 0, block, part[0]), rows, part, KEEP)


@subroutine
def _pass_block(job: Job, plan: Plan, step: int, block: _Block, coming: int, losses: int, batch: int) -> None:
    """Leave each layer's a and delta in the working memory, and the rows' losses at `losses`."""
    first, rows, at = block
    a = _inputs_of(job, plan, 0, block, 0)
    if job.order and not plan.second_half:
        _gather(job, plan, block, coming, (0, job.columns))
    elif not job.order:
        ahead = coming, lesser(rows, job.rows - coming)
        look_ahead(plan, job.inputs, job.input_stride, job.input_stride, 0, ahead)
    if job.rescale:
        raw = job.inputs + first * job.input_stride, job.input_stride
        if call(job.rescale, job.scaling, raw, a if plan.x else (0, 0), rows):
            job.unusual = 1
    last = layer_at(plan.layers, plan.depth - 1)
    call(job.lay_out_targets, job, plan, first, rows, last.units)
    for index in range(plan.depth):
        layer = layer_at(plan.layers, index)
        dropping = job.dropout, mix(job.seed, step * plan.depth + index), first * layer.stride // plan.item
        a = forward(plan, layer, a, rows, at, dropping)
    groups, lines = (rows + plan.lanes - 1) // plan.lanes, (plan.lines, plan.line_stride)
    call(plan.transpose, lines, a, groups, last.vectors)
    places, per_row = (plan.lines, plan.targets, plan.row_weights, losses), 1.0 if job.totals else 1 / batch
    call(job.score, places, last.units, plan.line_stride, groups, per_row)
    if job.update:
        call(plan.transpose, (last.delta + at * last.stride, last.stride), lines, last.vectors, groups)
        backward(plan, rows, at)


@subroutine
def run_slice(
    job: Job, team: Team, thread: int, step: int, batch_start: int, batch: int, task: int, tasks: int
) -> None:
    plan = plan_at(job.plans, thread)
    begin, end = share_of(plan, batch, tasks, task)
    own, is_shared = job.gradients + task * job.gradient_stride, 1 < job.private_slices <= team.threads
    if is_shared:
        last = layer_at(plan.layers, plan.depth - 1)
        will_write(plan, own + job.after_lazy, last.offset + (1 + last.fan_in) * last.stride - job.after_lazy)
    keeps_batch, row = job.stamps != 0 or job.private_slices == 0, begin
    while row < end:
        if integers(team.stop)[0]:
            team.abandoned = 1
            return
        rows = lesser(plan.block, end - row)
        block = (
            batch_start + row,
            rows,
            row + task * job.gap if keeps_batch else thread * (plan.block + job.gap),
        )
        # After its slice's last block, a thread most likely takes the same slice of the next batch.
        coming = batch_start + (row + rows if row + rows < end else batch + begin)
        _pass_block(job, plan, step, block, coming, job.row_losses + row * plan.item, batch)
        if is_shared and row + rows == end:  # no thread reads the weights again before their update
            will_write(plan, plan.weights + plan.first_owned, plan.owned)
        for number in range(job.slice_panel_count if job.update else 0):
            panel = panel_at(job.slice_panels, number)
            layer = layer_at(plan.layers, panel.layer)
            offset = layer.offset + panel.first * layer.stride
            _add_gradient(job, plan, panel, own, own + offset, block, row == begin, row + rows == end)
        row += rows


@subroutine
def run_panel(
    job: Job, team: Team, panel: Panel, thread: int, rule: Rule, step: int, batch_start: int, batch: int
) -> None:
    plan, own = plan_at(job.plans, thread), job.gradients + thread * job.gradient_stride
    if not (panel.count or panel.with_biases):
        return
    if panel.lazy:
        call(job.update_lazily, job, plan, panel, rule, step, batch)
        return
    layer = layer_at(plan.layers, panel.layer)
    stride, first = layer.stride, 1 + panel.first
    if job.private_slices:
        slices = lesser(job.private_slices, (batch + plan.lanes - 1) // plan.lanes)
        biases = job.gradients + layer.offset
        gradients = biases + first * stride
    else:
        slices, biases, gradients = 1, own, own + stride
        if team.threads > 1 and not (panel.layer == 0 and job.half):
            will_write(plan, plan.weights + layer.offset + first * stride, panel.count * stride)
        _add_gradient(job, plan, panel, own, own, (batch_start, batch, 0), True, True)
    plainly = slices, rule, 0, 1.0, 1.0
    by_cell = panel.cells != 0 or (panel.layer == 0 and job.gains != 0)
    if panel.with_biases and job.plain_biases and not by_cell:
        call_for_float(job.update, job, layer, 0, 1 + panel.count, biases, plainly)
        return
    if panel.with_biases:
        call_for_float(job.update, job, layer, 0, 1, biases, plainly)
    if by_cell:
        call(job.update_cells, job, plan, panel, gradients, slices, rule)
    else:
        call_for_float(job.update, job, layer, first, panel.count, gradients, plainly)
