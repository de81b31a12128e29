"""Many steps of backpropagation without returning to Python.

A step has two phases. Slices of the batch go forward and backward, and then panels of the weights are
updated. What is summed with what depends on the job's sizes alone, never on which thread does it.
Before them, an epoch's first step shuffles, and lazy panels catch up with the steps that they have missed.
"""

from collections.abc import Callable

from numba import int64, uint64

from nnspec.kernels.host import Host
from nnspec.kernels.source.building import subroutine
from nnspec.kernels.source.cell_updates import add_to_lags, panel_at, rule_at
from nnspec.kernels.source.lookahead import look_ahead, will_write
from nnspec.kernels.source.memory import call, call_for_float, doubles, integers, lesser
from nnspec.kernels.source.passes import (
    backward,
    forward,
    layer_at,
    plan_at,
    transpose_part,
    transpose_weights,
    weigh,
)
from nnspec.kernels.source.sparse import cell_at, runs_of
from nnspec.kernels.source.team import claim, denormal_switch, finish
from nnspec.kernels.tables import KEEP, LAZY_WINDOW, Job, Panel, Plan, Rule, Team

_START, _CATCH_UP, _HALVES, _SLICES, _PANELS = range(5)
_Block = tuple[int, int, int]  # its first row in the epoch, its rows, and its first row in the working memory


@subroutine
def _mix(key: int, counter: int) -> int:
    """SplitMix64: a random number for each counter."""
    bits = uint64(key) + uint64(counter + 1) * uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return int(int64(bits ^ (bits >> uint64(31))))


@subroutine
def _shuffle(job: Job, epoch: int) -> None:
    order, key = integers(job.order), _mix(~job.seed, epoch)
    for row in range(job.rows):  # drawn first, since a load waits for the addresses of earlier stores
        order[row] = int64((uint64(_mix(key, row)) >> uint64(32)) * uint64(row + 1) >> uint64(32))
    for row in range(job.rows):
        other = order[row]
        order[row] = order[other]
        order[other] = row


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
            call(
                plan.transpose,
                target + unit * item,
                stride,
                sums,
                layer.vectors - layer.first_by_unit,
                groups,
            )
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
def _share_of(plan: Plan, batch: int, shares: int, number: int) -> tuple[int, int]:
    """The first row and the end of one of so many shares of the batch, each of whole vectors of rows."""
    groups = (batch + plan.lanes - 1) // plan.lanes
    shares = lesser(shares, groups)
    return number * groups // shares * plan.lanes, lesser((number + 1) * groups // shares * plan.lanes, batch)


@subroutine
def _run_half(job: Job, team: Team, thread: int, batch_start: int, batch: int, task: int) -> None:
    """What one half of the inputs adds to the first layer's z, for a share of the rows."""
    shares = _tasks_in(job, team, _HALVES) // 2
    plan, is_second = plan_at(job.plans, thread), task >= shares
    layer = layer_at(plan.layers, 0)
    part = (job.half, layer.fan_in - job.half) if is_second else (0, job.half)
    begin, end = _share_of(plan, batch, shares, task % shares)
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
        look_ahead(
            plan, job.inputs, job.input_stride, plan.row_bytes, 0, (coming, lesser(rows, job.rows - coming))
        )
    if job.rescale:
        raw = job.inputs + first * job.input_stride, job.input_stride
        if call(job.rescale, job.scaling, raw, a if plan.x else (0, 0), rows):
            job.unusual = 1
    last = layer_at(plan.layers, plan.depth - 1)
    call(job.lay_out_targets, job, plan, first, rows, last.units)
    for index in range(plan.depth):
        layer = layer_at(plan.layers, index)
        dropping = job.dropout, _mix(job.seed, step * plan.depth + index), first * layer.stride // plan.item
        a = forward(plan, layer, a, rows, at, dropping)
    groups, lines = (rows + plan.lanes - 1) // plan.lanes, (plan.lines, plan.line_stride)
    call(plan.transpose, lines, a, groups, last.vectors)
    places, per_row = (plan.lines, plan.targets, plan.row_weights, losses), 1.0 if job.totals else 1 / batch
    call(job.score, places, last.units, plan.line_stride, groups, per_row)
    if job.update:
        call(plan.transpose, (last.delta + at * last.stride, last.stride), lines, last.vectors, groups)
        backward(plan, rows, at)


@subroutine
def _run_slice(job: Job, team: Team, thread: int, step: int, batch_start: int, batch: int, task: int) -> None:
    plan = plan_at(job.plans, thread)
    begin, end = _share_of(plan, batch, _tasks_in(job, team, _SLICES), task)
    own, is_shared = job.gradients + task * job.gradient_stride, 1 < job.private_gradients <= team.threads
    if is_shared:
        last = layer_at(plan.layers, plan.depth - 1)
        will_write(plan, own + job.after_lazy, last.offset + (1 + last.fan_in) * last.stride - job.after_lazy)
    row = begin
    while row < end:
        if integers(team.stop)[0]:
            team.abandoned = 1
            return
        rows = lesser(plan.block, end - row)
        block = batch_start + row, rows, row if job.keeps_batch else thread * plan.block
        # After its slice's last block, a thread most likely takes the same slice of the next batch.
        coming = batch_start + (row + rows if row + rows < end else batch + begin)
        _pass_block(job, plan, step, block, coming, job.row_losses + row * plan.item, batch)
        for number in range(job.slice_panel_count if job.update else 0):
            panel = panel_at(job.slice_panels, number)
            layer = layer_at(plan.layers, panel.layer)
            offset = layer.offset + panel.first * layer.stride
            if is_shared and row + rows == end:  # no thread reads the weights again before their update
                size = panel.count * layer.stride // team.threads
                will_write(plan, plan.weights + offset + thread * size, size)
            _add_gradient(job, plan, panel, own, own + offset, block, row == begin, row + rows == end)
        row += rows


@subroutine
def _run_panel(
    job: Job, team: Team, panel: Panel, thread: int, rule: Rule, step: int, batch_start: int, batch: int
) -> None:
    plan, own = plan_at(job.plans, thread), job.gradients + thread * job.gradient_stride
    if panel.lazy:
        call(job.update_lazily, job, plan, panel, rule, step, batch)
        return
    layer = layer_at(plan.layers, panel.layer)
    stride, first = layer.stride, 1 + panel.first
    if job.private_gradients:
        slices = lesser(job.private_gradients, (batch + plan.lanes - 1) // plan.lanes)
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


@subroutine
def _weight_squares(job: Job) -> float:
    plan, squares = plan_at(job.plans, 0), 0.0
    for index in range(plan.depth):
        layer = layer_at(plan.layers, index)
        weights, width = plan.weights + layer.offset + layer.stride, layer.stride // plan.item
        squares += call_for_float(job.add_up, weights, layer.fan_in * width, 1, 0)
        for number in range(plan.cell_count if index else plan.first_ramps, plan.cell_count):
            for first, count in runs_of(cell_at(plan.cells, number)):
                if count:  # running sums were counted in place of weights
                    sums = weights + (first + 1) * layer.stride, (count - 1) * width, 1
                    squares -= call_for_float(job.add_up, sums, 0)
                    squares += call_for_float(job.add_up, sums, layer.stride)
    return squares


@subroutine
def _tasks_in(job: Job, team: Team, phase: int) -> int:
    if phase == _PANELS or (phase == _CATCH_UP and job.stamps):
        return job.panel_count + 1
    if phase == _HALVES:
        return team.threads + team.threads % 2 if job.half else 0
    return (job.private_gradients or team.threads) if phase == _SLICES else int(phase == _START)


@subroutine
def _run_step(job: Job, team: Team, thread: int, step: int, due: int) -> int:
    """`due` counts the tasks of all earlier phases. Returns it as it stands for the next step."""
    per_epoch, overall = (job.rows + job.batch - 1) // job.batch, team.first_step + step
    epoch = overall // per_epoch
    batch_start = (overall - epoch * per_epoch) * job.batch
    batch = lesser(job.batch, job.rows - batch_start)
    needs_start = batch_start == 0 and (job.order != 0 or job.penalty != 0)
    rule = rule_at(job.schedule, step)
    for phase in range(_START if needs_start else _CATCH_UP, _PANELS + 1):
        tasks = _tasks_in(job, team, phase)
        if not tasks:
            continue
        before, due, taken, steals = due, due + tasks, 0, False
        while True:
            task = claim(team, thread, before, tasks, taken, steals)
            if task < 0:
                if finish(team, taken, due, steals):
                    break
                taken, steals = 0, True
                continue
            taken += 1
            if phase == _START:
                if job.order:
                    _shuffle(job, epoch)
                if job.penalty:
                    doubles(job.weight_squares)[step] = _weight_squares(job)
            elif phase == _CATCH_UP:
                if task < job.panel_count and panel_at(job.panels, task).lazy:
                    # Adam's epsilon changes quickly at first, so its mean must span few steps.
                    everything = overall % LAZY_WINDOW == 0 or overall & (overall - 1) == 0
                    rows = 0 if everything else batch
                    call(
                        job.catch_up,
                        job,
                        plan_at(job.plans, thread),
                        panel_at(job.panels, task),
                        overall,
                        batch_start,
                        rows,
                    )
            elif phase == _HALVES:
                _run_half(job, team, thread, batch_start, batch, task)
            elif phase == _SLICES:
                if taken == 1:
                    transpose_weights(plan_at(job.plans, thread), job.update != 0)
                _run_slice(job, team, thread, overall, batch_start, batch, task)
            elif task == job.panel_count:
                doubles(job.losses)[step] = call_for_float(job.add_up, job.row_losses, batch, 0, 0)
                if job.stamps:
                    add_to_lags(job, rule, overall)
                integers(job.steps_done)[0] = step + 1
            elif job.update:
                _run_panel(job, team, panel_at(job.panels, task), thread, rule, overall, batch_start, batch)
        if team.abandoned:
            break
    return due


def learn(host: Host) -> Callable[..., int]:
    flush_denormals, restore_denormals = denormal_switch(host)

    def routine(job: Job, team: Team, thread: int) -> int:
        saved = flush_denormals(job.means != 0)
        due = 0
        for step in range(team.begin, team.end):
            if not team.abandoned:
                due = _run_step(job, team, thread, step, due)
        restore_denormals(saved)
        return 0

    return routine
