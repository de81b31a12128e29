import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import nnspec
from nnspec.kernels import routines

# Needs one routine alone, which keeps the cold starts short.
SCRIPT = """
import sys, numpy as np
from nnspec.kernels.rescale import column_ranges
print(column_ranges(np.arange(-108, 12.0).reshape(40, 3))[1].tolist(), "numba" in sys.modules)
"""
COMPILED, LOADED = "[9.0, 10.0, 11.0] True\n", "[9.0, 10.0, 11.0] False\n"


def start(folder, script=SCRIPT, **options):
    environment = os.environ | {"NNSPEC_CACHE": str(folder)}
    return subprocess.Popen(
        [sys.executable, "-c", script], env=environment, stdout=subprocess.PIPE, text=True, **options
    )


def run(folder, **options):
    return start(folder, **options).communicate()[0]


@pytest.mark.slow
def test_four_cold_processes_agree_and_leave_a_sound_cache(tmp_path):
    assert {process.communicate()[0] for process in [start(tmp_path) for _ in range(4)]} <= {COMPILED, LOADED}
    assert len(list(tmp_path.iterdir())) == 1
    assert run(tmp_path) == LOADED


@pytest.mark.slow
def test_a_damaged_file_is_compiled_again_and_repaired(tmp_path):
    assert run(tmp_path) == COMPILED
    [stored] = tmp_path.iterdir()
    stored.write_bytes(stored.read_bytes()[:-100])
    assert [run(tmp_path), run(tmp_path)] == [COMPILED, LOADED]


@pytest.mark.slow
def test_a_cache_that_cannot_be_written_changes_no_result(tmp_path):
    (tmp_path / "file").touch()
    assert run(tmp_path / "file" / "cache") == COMPILED


@pytest.mark.slow
@pytest.mark.parametrize("first", ["", "own(3)"])
def test_a_programs_own_use_of_numba_neither_helps_nor_harms(first, tmp_path):
    own = "import numba, numpy\nown = numba.njit(lambda n: int(numpy.arange(n).sum()))"
    assert run(tmp_path, script=f"{own}\n{first}{SCRIPT}print(own(5))") == f"{COMPILED}10\n"


@pytest.mark.slow
def test_editing_a_helper_makes_stored_code_stale(tmp_path):
    shutil.copytree(
        Path(nnspec.__file__).parent, tmp_path / "nnspec", ignore=shutil.ignore_patterns("__pycache__")
    )
    assert run(tmp_path / "cache", cwd=tmp_path) == COMPILED
    with (tmp_path / "nnspec/kernels/source/vector_maths.py").open("a") as helper:
        helper.write("Lanes.at_least = lambda self, other: self.like(7)\n")
    assert run(tmp_path / "cache", cwd=tmp_path) == "[7.0, 7.0, 7.0] True\n"


@pytest.mark.slow
def test_like_sizes_rates_and_seeds_compile_nothing():
    def train(hidden, rows, rate, seed):
        x = np.random.default_rng(0).normal(size=(rows, hidden + 1))
        layers = " -> ".join([f"{hidden} relu"] * (1 + seed))
        text = f"layers auto -> {layers} -> 1; seed {seed}; train adam rate {rate} batch 8 epochs 2"
        nnspec.parse(text).train(x, x.sum(axis=1)).predict(x)

    train(65, 20, 0.1, 1)
    known = set(routines._addresses)
    train(97, 301, 0.002, 4)
    assert set(routines._addresses) == known


@pytest.mark.slow
def test_a_first_training_takes_its_longest_routine_from_a_second_process(tmp_path):
    script = (
        "from nnspec.kernels import ahead, routines, threads\n"
        "threads.allowed = lambda: 2\n"
        "ahead.compile_ahead()\n"
        "import sys; print(routines.routine('learning.learn') > 0, 'numba' in sys.modules)"
    )
    (tmp_path / "numpy.py").write_text("raise SystemExit")  # which that process must not import
    guarded = f"import sys; sys.path.remove('')\n{script}"
    assert run(tmp_path / "cache", script=guarded, cwd=tmp_path) == "True False\n"
