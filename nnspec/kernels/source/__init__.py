"""The routines, as numba compiles them. Imported only when the cache misses.

A routine is made by a function that takes the host and some settings, and returns the Python function to
compile. Routines call each other by address, so that each is compiled and cached alone.

    A training step      learning.py runs the phases of each step, tasks.py has their tasks, passes.py the
                         forward and backward passes, and updating.py the optimisers
    Their inner loops    product.py, skipping.py and sparse.py multiply, with strips.py; formulas.py has the
                         activations and losses; moving.py copies and scales
    The tools            vectors.py and vector_maths.py give vector arithmetic, and memory.py raw memory;
                         building.py drives numba

A line is a run of vectors side by side in memory. A function that takes a `builder` or a `Strip` does not run
in a routine: it writes LLVM instructions while the routine compiles.
"""
