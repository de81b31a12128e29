"""A network and arrays -> outputs, gradients and steps, from machine code. The only importer of numba.

    What callers use     forward.py predicts; backprop.py gives the cost and its gradient; stepper.py takes
                         steps of SGD or Adam. They take rows as examples.py and rescale.py describe them.
    Preparing a call     layout.py places the weights, and workspace.py the rows on their way, in memory from
                         arena.py. division.py cuts a step into tasks, and runner.py runs them on threads.py.
    The boundary         tables.py has the C structures that Python fills in. routines.py finds the machine
                         code for the processor of host.py, in the cache or by compiling it. ahead.py
                         starts on a first training's.
    The routines         source/

The routines take raw addresses and never allocate or raise, so every argument is checked on this side.

A vector is one SIMD register of numbers, and a lane is one place in it. A block is the rows that pass through
all layers together. The other words are defined where they begin: feature and ramp in `Expansion`, pivot in
layout.py, and slice, panel and half in division.py.
"""
