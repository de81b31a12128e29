"""Many steps of backpropagation without returning to Python.

A step has two phases. Slices of the batch go forward and backward, and then panels of the weights are
updated. What is summed with what depends on the job's sizes alone, never on which thread does it.
Before them, an epoch's first step shuffles, lazy panels catch up with the steps that they have missed, and
a job that halves its inputs multiplies each half.
"""

from collections.abc import Callable

from numba import int64, uint64

from nnspec.kernels.host import Host
from nnspec.kernels.source.building import subroutine
from nnspec.kernels.source.cell_updates import add_to_lags, panel_at, rule_at
from nnspec.kernels.source.memory import call, call_for_float, doubles, integers, lesser
from nnspec.kernels.source.passes import (
    layer_at,
    plan_at,
    transpose_weights,
)
from nnspec.kernels.source.sparse import cell_at, runs_of
from nnspec.kernels.source.tasks import mix, run_half, run_panel, run_slice
from nnspec.kernels.source.team import claim, denormal_switch, finish
from nnspec.kernels.tables import LAZY_WINDOW, Job, Team

_START, _CATCH_UP, _HALVES, _SLICES, _PANELS = range(5)


@subroutine
def _shuffle(job: Job, epoch: int) -> None:
    order, key = integers(job.order), mix(~job.seed, epoch)
    for row in range(job.rows):  # drawn first, since a load waits for the addresses of earlier stores
        order[row] = int64((uint64(mix(key, row)) >> uint64(32)) * uint64(row + 1) >> uint64(32))
    for row in range(job.rows):
        other = order[row]
        order[row] = order[other]
        order[other] = row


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
    return (job.private_slices or team.threads) if phase == _SLICES else int(phase == _START)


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
                    plan, panel = plan_at(job.plans, thread), panel_at(job.panels, task)
                    call(job.catch_up, job, plan, panel, overall, batch_start, 0 if everything else batch)
            elif phase == _HALVES:
                run_half(job, thread, batch_start, batch, task, tasks)
            elif phase == _SLICES:
                if taken == 1:
                    transpose_weights(plan_at(job.plans, thread), job.update != 0)
                run_slice(job, team, thread, overall, batch_start, batch, task, tasks)
            elif task == job.panel_count:
                doubles(job.losses)[step] = call_for_float(job.add_up, job.row_losses, batch, 0, 0)
                if job.stamps:
                    add_to_lags(job, rule, overall)
                integers(job.steps_done)[0] = step + 1
            elif job.update:
                run_panel(job, team, panel_at(job.panels, task), thread, rule, overall, batch_start, batch)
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
