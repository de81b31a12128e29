"""`nnspec check`: specs -> their errors. No data is read and nothing is compiled."""

from contextlib import suppress
from pathlib import Path

from nnspec import language
from nnspec.cli.batch import Answer, each_spec
from nnspec.cli.options import Json, Specs, Threads
from nnspec.support.wording import plural


def check(specs: Specs, as_json: Json = False, threads: Threads = None) -> None:
    """Find each spec's errors without reading its data.

    \b
    Examples:
      nnspec check xnor.nn
      nnspec check *.nn --json
    """
    each_spec(specs, _check_one, as_json, titles=False)


def _sound(spec: Path) -> Answer:
    return Answer(lambda: [f"{spec}: ok"], lambda: {"ok": True})


def _check_one(spec: Path) -> Answer:
    with suppress(language.SweepNeeded):
        if spec.is_file():  # a pipe can be read only once
            language.load(spec)  # which, unlike a sweep, does not hold a large model's text
            return _sound(spec)
    grid = language.candidates(language.read_spec(spec), str(spec), spec.parent)
    if not grid.settings:
        return _sound(spec)
    line = f"{spec}: ok, a sweep of {plural(len(grid), 'candidate')}"
    return Answer(lambda: [line], lambda: {"ok": True, "candidates": len(grid)})
