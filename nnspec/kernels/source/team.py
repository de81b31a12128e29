"""How threads share the tasks of a phase.

A thread starts on its own share, so its data stays in its cache, and then takes what others have not begun.
Only tasks that were claimed are waited for, so a thread that is late or never runs delays nobody.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from nnspec.kernels.host import Host
from nnspec.kernels.source.building import subroutine
from nnspec.kernels.source.memory import (
    atomic_add,
    atomic_read,
    call,
    call_llvm,
    compare_and_swap,
    greater,
    instruction,
    lesser,
)
from nnspec.kernels.tables import COUNTER_SPACING, Plan, Team

_SPINS_BEFORE_STEALING = 2_000  # a look at another's counter costs both threads a miss of the cache
_PATIENT_SPINS = 20_000  # some microseconds; a longer wait means that the other thread has lost its core


@subroutine
def share_of(plan: Plan, batch: int, shares: int, number: int) -> tuple[int, int]:
    """The first row and the end of one of so many shares of the batch, each of whole vectors of rows."""
    groups = (batch + plan.lanes - 1) // plan.lanes
    shares = lesser(shares, groups)
    return number * groups // shares * plan.lanes, lesser((number + 1) * groups // shares * plan.lanes, batch)


@subroutine
def claim(team: Team, thread: int, before: int, tasks: int, taken: int, steals: bool) -> int:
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
def finish(team: Team, taken: int, due: int, has_stolen: bool) -> bool:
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


def denormal_switch(host: Host) -> tuple[Any, Any]:
    """`flush()` and `restore(saved)`. On x86, the tiny numbers of late Adam epochs are 100 times slower."""
    word = ir.IntType(32)
    has_switch = host.triple.startswith("x86_64")

    def control(builder: Any, name: str, value: Any) -> Any:
        slot = cgutils.alloca_once_value(builder, value)
        if has_switch:
            call_llvm(
                builder,
                f"llvm.x86.sse.{name}",
                ir.VoidType(),
                builder.bitcast(slot, ir.IntType(8).as_pointer()),
            )
        return builder.load(slot)

    @instruction(types.int32, types.int32)
    def flush(builder: Any, wanted: Any) -> Any:
        saved = control(builder, "stmxcsr", word(0))
        control(builder, "ldmxcsr", builder.or_(saved, builder.mul(wanted, word(0x8040))))
        return saved

    return flush, instruction(types.void, types.int32)(
        lambda builder, saved: control(builder, "ldmxcsr", saved)
    )
