"""Before the first training ever, a second process compiles some routines into the cache.

numba compiles in Python, so a thread could not share the work. If the process fails, nothing is lost.
"""

import atexit
import os
import sys
from functools import cache
from pathlib import Path

from nnspec.kernels import routines, threads
from nnspec.support import cache as disk

# The first takes longest and is needed last. A bare `train` needs the others once it has tried its line.
_ROUTINES = (
    ("learning.learn",),
    ("product.multiply", "float32", False),
    ("passes.predict",),
    ("moving.unpad", "float32"),
    ("sparse.multiply", "float32", True),
    ("moving.lay_out_targets", "float32"),
    ("sparse.multiply", "float32", False),
    ("sparse.list_features", "float32"),
    ("moving.transpose", "float32"),
    ("product.multiply", "float32", True),
    ("skipping.multiply", "float32", True),
)


@cache
def compile_ahead() -> None:
    key = routines.key_of_routine(*_ROUTINES[0])
    is_python = Path(sys.executable).name.lower().startswith("python")  # and not a program that embeds it
    if threads.allowed() == 1 or not is_python or disk.read(key) or not disk.is_writable():
        return
    import subprocess

    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    quiet = subprocess.DEVNULL
    try:
        helper = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__], stdin=quiet, stdout=quiet, stderr=quiet, env=environment
        )
    except OSError:
        return
    routines.coming[key] = lambda: helper.poll() is None
    atexit.register(helper.wait)
    atexit.register(helper.terminate)  # the last to be registered runs first


if __name__ == "__main__":
    for request in _ROUTINES:
        routines.routine(*request)
