"""`nnspec check`: specs -> their errors. No data is read and nothing is compiled."""

from pathlib import Path

from nnspec import language
from nnspec.cli.batch import Answer, each_spec
from nnspec.cli.options import Json, Specs, Threads
from nnspec.diagnostics import plural


def check(specs: Specs, as_json: Json = False, threads: Threads = None) -> None:
    """Find each spec's errors without reading its data.

    \b
    Examples:
      nnspec check xnor.nn
      nnspec check *.nn --json
    """
    each_spec(specs, _check_one, as_json, titles=False)


def _check_one(spec: Path) -> Answer:
    grid = language.candidates(language.read_spec(spec), str(spec), spec.parent)
    if not grid.settings:
        return Answer(lambda: [f"{spec}: ok"], lambda: {"ok": True})
    line = f"{spec}: ok, a sweep of {plural(len(grid), 'candidate')}"
    return Answer(lambda: [line], lambda: {"ok": True, "candidates": len(grid)})
