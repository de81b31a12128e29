"""What `train` saves: the fit to all the rows, and never an unfinished model over a finished one."""

from contextlib import nullcontext

import pytest

pytestmark = pytest.mark.slow


def interrupt(progress):
    if progress.epoch >= 2:
        raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("options", "name", "other"),
    [
        ((), "a.trained.nn", "a.interrupted{}.trained.nn"),
        (("-o", "best.nn"), "best.nn", "best.interrupted{}.nn"),
    ],
)
def test_an_interrupted_training_keeps_the_earlier_model(
    nnspec, write, folder, monkeypatch, options, name, other
):
    write("a.nn", "data moons 40\ntrain lbfgs epochs 20\n")
    nnspec("train", "a.nn", *options)
    complete = (folder / name).read_bytes()
    monkeypatch.setattr("nnspec.cli.run.progress_bar", lambda: nullcontext(interrupt))
    for mark in ("", ".2"):
        done = nnspec("train", "a.nn", *options)
        assert done.status == 130 and f"Saved {other.format(mark)}" in done.out and name in done.err
        assert "Interrupted" in (folder / other.format(mark)).read_text()
    assert (folder / name).read_bytes() == complete


def test_the_saved_model_knows_the_latest_rows(nnspec, write, folder):
    write("a.csv", "t,y\n" + "".join(f"{t},{2 * t + t % 3}\n" for t in range(100)))
    write("a.nn", 'data "a.csv"; outputs y; order by t; test 20%; train\n')
    assert "fitted to all 100" in nnspec("train", "a.nn").out
    saved = (folder / "a.trained.nn").read_text()
    assert "range 0 99" in saved and "fitted to all 100" in saved
