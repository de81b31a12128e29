"""What only a process of its own shows: imports, pipes, signals and terminals."""

import io
import os
import re
import signal
import subprocess
import sys
import time

import pytest

import nnspec as library
from nnspec.cli.progress import progress_bar
from nnspec.train.run import Progress

pytestmark = pytest.mark.slow

COMMAND = [sys.executable, "-m", "nnspec"]
ENDLESS = 'data "braking.csv"; layers auto -> 8 tanh -> 1; train adam epochs 100000000'
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX terminals and signals")


def started(*words, **environment):
    return subprocess.run([*COMMAND, *words], capture_output=True, env=os.environ | environment)


@pytest.mark.parametrize(
    ("words", "unwanted"),
    [
        (["--help"], {"numba", "llvmlite", "scipy", "pyarrow", "numpy"}),
        (["check", "quick.nn", "--json"], {"numba", "llvmlite", "scipy", "pyarrow", "rich"}),
        (["run", "xnor.nn"], {"numba", "scipy", "pyarrow", "rich", "pydantic", "matplotlib"}),
    ],
)
def test_heavy_packages_are_left_alone(nnspec, words, unwanted):
    nnspec(*words)  # fills the cache of compiled code
    ran = started(*words, PYTHONPROFILEIMPORTTIME="1")
    imported = {line.split("|")[-1].strip().split(".")[0] for line in ran.stderr.decode().splitlines()}
    assert ran.returncode == 0 and "typer" in imported and not imported & unwanted


@pytest.mark.parametrize(
    "words", [["--threads", "1", "check", "xnor.nn"], ["check", "xnor.nn", "--threads", "1"]]
)
def test_threads_are_capped_everywhere(folder, words):
    script = (
        f"from nnspec.cli.app import call; call({words})\n"
        "import pyarrow, scipy.linalg, threadpoolctl, nnspec.kernels.threads as own\n"
        "pools = [pool['num_threads'] for pool in threadpoolctl.threadpool_info()]\n"
        "print({own.allowed(), pyarrow.cpu_count(), *pools})"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("{1}\n")


def test_a_terminal_that_is_not_utf8_gets_escapes(write):
    ran = started("ir", write("g.nn", "inputs 体重; layers 1 -> 1"), PYTHONIOENCODING="latin-1")
    assert ran.returncode == 0 and b"\\u4f53" in ran.stdout


def test_the_shell_is_offered_commands_and_options(folder):
    def offered(*words):
        ran = started(
            _NNSPEC_COMPLETE="complete_bash", COMP_WORDS=" ".join(words), COMP_CWORD=str(len(words) - 1)
        )
        return ran.stdout.decode().split()

    assert offered("nnspec", "tr") == ["train", "trace"]
    assert offered("nnspec", "check", "--j") == ["--json"]


@posix_only
@pytest.mark.parametrize("words", [["ir", "xnor.nn"], ["predict", "xnor.nn", "r.csv", "--scores"]])
def test_a_closed_pipe_ends_quietly(write, words):
    write("r.csv", "0,1\n")
    reader, writer = os.pipe()
    os.close(reader)
    ran = subprocess.run([*COMMAND, *words], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (ran.returncode, ran.stderr) == (141, b"")


@posix_only
def test_a_terminal_shows_progress_and_ctrl_c_saves_the_model_so_far(write, folder):
    screen, terminal = os.openpty()
    process = subprocess.Popen(
        [*COMMAND, "train", write("long.nn", ENDLESS), "mazur.nn"],
        stdout=terminal,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm", "COLUMNS": "100"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    )
    os.close(terminal)
    shown = b""
    try:
        while b" left" not in shown:
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        while b"Saved" not in shown:
            shown += os.read(screen, 4096)
        assert process.wait(60) == 130
    finally:
        process.kill()
        os.close(screen)
    assert b"Interrupted" in shown and b"to epoch" in shown and b"Traceback" not in shown
    assert library.load("long.trained.nn").model().weights
    assert not (folder / "mazur.trained.nn").exists()


@pytest.mark.parametrize("width", [10, 40, 60, 200])
def test_the_bar_fits_any_terminal(width, monkeypatch):
    screen, now = io.StringIO(), [0]
    screen.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", str(width))
    with progress_bar() as watch:
        for fraction in (0.25 - 1 / 256, 0.25 - 1 / 512, 0.25):
            now[0] += 7.8125  # at this pace, the rest takes 3,000 s
            watch(Progress("Training", fraction, 1200, 0.5))
        line = re.sub(r"\x1b\[[\d;?]*\w", "", screen.getvalue()).split("\r")[-1].rstrip()
    assert len(line) <= width and "25%" in line and "\n" not in line
    assert width < 40 or line.endswith("cost 0.5000  up to 50 min left")
