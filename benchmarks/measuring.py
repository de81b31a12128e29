"""Timing, memory and the machine's own limit."""

import ctypes
import time
import tracemalloc
from itertools import pairwise

from nnspec.kernels import threads
from nnspec.kernels.host import host, llvm


def best_of_each(*functions, rounds=3, budget=0.3):
    """The quickest warm call of each. They take turns, so that a slow spell of the machine meets them all."""
    for function in functions:
        function()
    times = [[] for _ in functions]
    for _ in range(rounds):
        for function, own in zip(functions, times, strict=True):
            time.sleep(0.05)  # lets the previous library's threads stop spinning
            marks = [time.perf_counter()]
            while marks[-1] <= marks[0] + budget:
                function()
                marks.append(time.perf_counter())
            own += (end - start for start, end in pairwise(marks))
    return [min(own) for own in times]


def best_seconds(function, rounds=3, budget=0.3):
    return best_of_each(function, rounds=rounds, budget=budget)[0]


def peak_megabytes(function):
    """What the call allocates at its peak, beside what its caller holds."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def fma_peak():
    """float32 FLOP/s of one core, in a loop of multiply-adds that touches no memory, times the cores."""
    lanes, chains, turns = host().lanes("float32"), 12, 20_000_000
    vector, fma = f"<{lanes} x float>", f"@llvm.fma.v{lanes}f32"
    each = range(chains)
    code = "\n".join(
        [
            f"declare {vector} {fma}({vector}, {vector}, {vector})",
            "define void @spin(ptr %memory) {\nstart:",
            f"%x = load volatile {vector}, ptr %memory, align 1",
            *(f"%first{i} = load volatile {vector}, ptr %memory, align 1" for i in each),
            "br label %loop\nloop:\n%turn = phi i64 [0, %start], [%next, %loop]",
            *(f"%sum{i} = phi {vector} [%first{i}, %start], [%new{i}, %loop]" for i in each),
            *(f"%new{i} = call {vector} {fma}({vector} %x, {vector} %x, {vector} %sum{i})" for i in each),
            f"%next = add i64 %turn, 1\n%more = icmp ult i64 %next, {turns}",
            "br i1 %more, label %loop, label %done\ndone:",
            *(f"store volatile {vector} %new{i}, ptr %memory, align 1" for i in each),
            "ret void\n}",
        ]
    )
    engine = llvm().create_mcjit_compiler(llvm().parse_assembly(code), host().machine())
    engine.finalize_object()
    spin = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address("spin"))
    memory = ctypes.create_string_buffer(64)
    return 2 * lanes * chains * turns * threads.allowed() / best_seconds(lambda: spin(memory))
