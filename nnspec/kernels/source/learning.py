"""Many steps of backpropagation without returning to Python, and how threads share their tasks.

A step has two main phases. Slices of the batch go forward and backward, and then panels of the weights are
updated. What is summed with what depends on the job's sizes alone, never on which thread does it.
Before them, an epoch's first step shuffles, lazy panels catch up with the steps that they have missed, and
a job that halves its inputs multiplies each half.

In each phase a thread starts on its own share, so its data stays in its cache, and then takes what others
have not begun. Only tasks that were claimed are waited for, so a thread that is late delays nobody.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import int64, types, uint64
from numba.core import cgutils

from nnspec.kernels.host import Host
from nnspec.kernels.source.building import subroutine
from nnspec.kernels.source.memory import (
    atomic_add,
    atomic_read,
    call,
    call_for_float,
    call_llvm,
    compare_and_swap,
    doubles,
    greater,
    instruction,
    integers,
    lesser,
)
from nnspec.kernels.source.passes import layer_at, net_at, transpose_weights
from nnspec.kernels.source.sparse import feature_at, runs_of
from nnspec.kernels.source.tasks import mix, run_half, run_panel, run_slice
from nnspec.kernels.source.updating import add_to_lags, panel_at, rule_at
from nnspec.kernels.tables import COUNTER_SPACING, LAZY_WINDOW, LearningJob, Team

_SPINS_BEFORE_STEALING = 2_000  # a look at another's counter costs both threads a miss of the cache
_PATIENT_SPINS = 20_000  # some microseconds; a longer wait means that the other thread has lost its core
_START, _CATCH_UP, _HALVES, _SLICES, _PANELS = range(5)  # the phases of a step


@subroutine
def _claim(team: Team, thread: int, before: int, tasks: int, taken: int, steals: bool) -> int:
    """The next task for this thread, which has `taken` so far in this phase, or -1.

    A share's counter is `before`, the number of tasks in earlier phases, plus those taken from the share.
    So it never needs resetting: an earlier phase's count reads as none taken, and a later one's as all.
    """
    threads = team.threads
    if threads == 1:
        return taken if taken < tasks else -1
    for turn in range(threads if steals else 1):
        owner = (thread + turn) % threads
        first, end = owner * tasks // threads, (owner + 1) * tasks // threads
        counter = team.counters + (1 + owner) * COUNTER_SPACING
        while True:
            seen = atomic_read(counter)
            gone = greater(seen - before, 0)
            if first + gone >= end:
                break
            if compare_and_swap(counter, seen, before + gone + 1):
                return first + gone
    return -1


@subroutine
def _end_phase(team: Team, taken: int, due: int, has_stolen: bool) -> bool:
    """Report this thread's tasks, and wait until `due` are done since the call began. False: steal first."""
    if team.threads > 1:
        if taken:
            atomic_add(team.counters, taken)
        spins = 0
        while atomic_read(team.counters) < due:
            spins += 1
            if spins > _SPINS_BEFORE_STEALING and not has_stolen:
                return False
            if spins > _PATIENT_SPINS:
                call(team.pause)
    return True


def _denormal_switch(host: Host) -> tuple[Any, Any]:
    """`flush()` and `restore(saved)`. On x86, the tiny numbers of late Adam epochs are 100 times slower."""
    word = ir.IntType(32)
    has_switch = host.triple.startswith("x86_64")

    def control(builder: Any, name: str, value: Any) -> Any:
        slot = cgutils.alloca_once_value(builder, value)
        if has_switch:
            address = builder.bitcast(slot, ir.IntType(8).as_pointer())
            call_llvm(builder, f"llvm.x86.sse.{name}", ir.VoidType(), address)
        return builder.load(slot)

    @instruction(types.int32, types.int32)
    def flush(builder: Any, wanted: Any) -> Any:
        saved = control(builder, "stmxcsr", word(0))
        control(builder, "ldmxcsr", builder.or_(saved, builder.mul(wanted, word(0x8040))))
        return saved

    @instruction(types.void, types.int32)
    def restore(builder: Any, saved: Any) -> None:
        control(builder, "ldmxcsr", saved)

    return flush, restore


@subroutine
def _shuffle(job: LearningJob, epoch: int) -> None:
    order = integers(job.order)
    key = mix(~job.seed, epoch)
    for row in range(job.rows):  # drawn first, since a load waits for the addresses of earlier stores
        order[row] = int64((uint64(mix(key, row)) >> uint64(32)) * uint64(row + 1) >> uint64(32))
    for row in range(job.rows):
        other = order[row]
        order[row] = order[other]
        order[other] = row


@subroutine
def _weight_squares(job: LearningJob) -> float:
    net = net_at(job.nets, 0)
    squares = 0.0
    for index in range(net.depth):
        layer = layer_at(net.layers, index)
        weights = net.weights + layer.offset + layer.stride
        width = layer.stride // net.item
        squares += call_for_float(job.add_up, weights, layer.fan_in * width, 1, 0)
        if index > 0:
            continue
        for number in range(net.first_ramps, net.feature_count):
            for first, count in runs_of(feature_at(net.features, number)):
                if count:  # running sums were counted in place of weights
                    sums = weights + (first + 1) * layer.stride, (count - 1) * width, 1
                    squares -= call_for_float(job.add_up, sums, 0)
                    squares += call_for_float(job.add_up, sums, layer.stride)
    return squares


@subroutine
def _tasks_in(job: LearningJob, team: Team, phase: int) -> int:
    if phase == _START:
        return 1
    if phase == _HALVES:  # an even number
        return team.threads + team.threads % 2 if job.half else 0
    if phase == _SLICES:
        return job.private_slices or team.threads
    if phase == _PANELS or job.stamps:
        return job.panel_count + 1  # the last records the step's loss
    return 0


@subroutine
def _run_step(job: LearningJob, team: Team, thread: int, step: int, due: int) -> int:
    """`due` counts the tasks of all earlier phases. Returns it as it stands for the next step."""
    per_epoch = (job.rows + job.batch - 1) // job.batch
    overall = team.first_step + step
    epoch = overall // per_epoch
    batch_start = (overall - epoch * per_epoch) * job.batch
    batch = lesser(job.batch, job.rows - batch_start)
    needs_start = batch_start == 0 and (job.order != 0 or job.penalty != 0)
    rule = rule_at(job.schedule, step)
    for phase in range(_START if needs_start else _CATCH_UP, _PANELS + 1):
        tasks = _tasks_in(job, team, phase)
        if not tasks:
            continue
        before = due
        due += tasks
        taken = 0
        steals = False
        while True:
            task = _claim(team, thread, before, tasks, taken, steals)
            if task < 0:
                if _end_phase(team, taken, due, steals):
                    break
                taken = 0
                steals = True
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
                    is_power_of_two = (overall & (overall - 1)) == 0
                    everything = overall % LAZY_WINDOW == 0 or is_power_of_two
                    net = net_at(job.nets, thread)
                    panel = panel_at(job.panels, task)
                    call(job.catch_up, job, net, panel, overall, batch_start, 0 if everything else batch)
            elif phase == _HALVES:
                run_half(job, thread, batch_start, batch, task, tasks)
            elif phase == _SLICES:
                if taken == 1:
                    transpose_weights(net_at(job.nets, thread), job.update != 0)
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
    flush_denormals, restore_denormals = _denormal_switch(host)

    def routine(job: LearningJob, team: Team, thread: int) -> int:
        saved = flush_denormals(job.means != 0)
        due = 0
        for step in range(team.begin, team.end):
            if not team.abandoned:
                due = _run_step(job, team, thread, step, due)
        restore_denormals(saved)
        return 0

    return routine
