"""`nnspec run`: specs -> what each says to do, or a class's marks against a key."""

from pathlib import Path
from typing import Annotated

import typer

from nnspec import language
from nnspec.cli.batch import each_spec
from nnspec.cli.marking import mark_class, read_key, submissions, with_rows_of
from nnspec.cli.options import Json, Scheduler, Specs, Threads
from nnspec.cli.rendering.results import answer_of
from nnspec.cli.rendering.terminal import warn
from nnspec.cli.running import run_spec
from nnspec.cli.specs import has_random_weights
from nnspec.evaluate.result import Result
from nnspec.ir.spec import Spec


def run(
    specs: Specs,
    expect: Annotated[
        Path | None,
        typer.Option("--expect", metavar="KEY", help="Also check each spec against KEY's `expect` lines."),
    ] = None,
    as_json: Json = False,
    scheduler: Scheduler = None,
    threads: Threads = None,
) -> None:
    """Do what each spec says: train if it has `train`, score it, and check each `expect`. Writes nothing.

    \b
    Examples:
      nnspec run xnor.nn
      nnspec run penguins.nn --json
      nnspec run class/*.nn --expect key.nn
    """
    key = read_key(expect) if expect else Spec()

    def result_of(path: Path) -> Result:
        spec = with_rows_of(key, language.load(path))
        result = run_spec(spec, key.expectations, scheduler)
        if result.scores and not (result.run or result.verdicts) and has_random_weights(spec):
            warn(f"{path} has no `train`, so these are the scores of random weights")
        return result

    if expect:
        specs = submissions(specs, expect)
        if len(specs) > 1 and not as_json:
            mark_class(specs, key.expectations, result_of)
    each_spec(specs, lambda path: answer_of(result_of(path)), as_json)
