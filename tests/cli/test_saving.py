"""No command loses a file: not by a full disk, a kill, or an output that is an input."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits, signals and links")

WRITERS = {
    "old.nn": ["train", "quick.nn"],
    "old.h": ["export", "quick.trained.nn"],
    "old.csv": ["predict", "quick.trained.nn", "penguins.csv"],
}
# Past this limit a write fails as on a full disk or, under the signal's default action, kills the process.
CAPPED = """
import resource, signal, sys
from nnspec.cli import main
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv.pop(1)))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
main()
"""


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize("output", WRITERS)
@pytest.mark.slow
def test_a_full_disk_or_a_kill_midway_leaves_the_previous_file(nnspec, folder, output):
    words = [*WRITERS[output], "-o", output]
    assert nnspec("train", "quick.nn").status == nnspec(*words).status == 0
    before = contents(folder)

    def capped(action):
        return subprocess.run(
            [sys.executable, "-B", "-c", CAPPED, action, *words], capture_output=True, text=True
        )

    full = capped("SIG_IGN")
    assert full.returncode == 2 and f"{output}: error: cannot write this file" in full.stderr
    assert contents(folder) == before
    assert capped("SIG_DFL").returncode == -signal.SIGXFSZ
    after = contents(folder)
    assert after.items() >= before.items()
    assert [name.startswith(f".{output}") for name in after.keys() - before.keys()] == [True]


@pytest.mark.slow
def test_a_plain_kill_leaves_no_draft(nnspec, folder):
    assert nnspec("train", "quick.nn").status == 0
    before = contents(folder)
    command = [sys.executable, "-m", "nnspec", "predict", "quick.trained.nn", "-", "-o", "out.csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        while process.poll() is None and not list(folder.glob(".out.csv*")):
            time.sleep(0.02)
        time.sleep(0.1)
        process.terminate()
        assert process.wait() == -signal.SIGTERM
    assert contents(folder) == before


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize(
    ("words", "output", "victim"),
    [
        (["train", "quick.nn"], "out.nn", "quick.nn"),
        (["train", "quick.nn"], "out.nn", "penguins.csv"),
        (["train", "quick.nn"], "out.nn", "xnor.nn"),
        (["export", "quick.trained.nn"], "out.h", "quick.trained.nn"),
        (["predict", "quick.trained.nn", "penguins.csv"], "out.csv", "penguins.csv"),
        (["predict", "quick.trained.nn", "peng*.csv"], "out.csv", "penguins.csv"),
        (["predict", "quick.trained.nn", "penguins.csv"], "out.csv", "quick.trained.nn"),
        (["report", "quick.nn"], "out.svg", "penguins.csv"),
        (["new", "penguins.csv"], "out.nn", "xnor.nn"),
    ],
)
def test_an_input_or_a_spec_is_not_overwritten_through_a_link(nnspec, folder, link, words, output, victim):
    assert nnspec("train", "quick.nn").status == 0
    link(victim, output)
    before = contents(folder)
    ran = nnspec(*words, "-o", output)
    assert ran.status == 2 and "overwritten" in ran.err and contents(folder) == before


@pytest.mark.slow
def test_a_model_that_is_cut_off_predicts_nothing(nnspec, write):
    write("t.csv", "x,y\n1,2.5\n2,4.5\n3,6.5\n")
    assert nnspec("train", write("t.nn", 'data "t.csv"; layers 1 -> 1 linear; train gd epochs 2')).status == 0
    model = Path("t.trained.nn").read_text().rstrip()
    for length in range(len(model) - 1, 0, -37):
        ran = nnspec("predict", write("cut.nn", model[:length]), "t.csv")
        assert (ran.status, ran.out) == (2, ""), model[:length]
