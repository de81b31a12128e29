"""`nnspec run`: specs -> what each says to do, or a class's marks against a key."""

from pathlib import Path
from typing import Annotated

import typer

from nnspec import language
from nnspec.cli.batch import each_spec
from nnspec.cli.options import Json, Scheduler, Specs, Threads
from nnspec.cli.rendering.results import answer_of
from nnspec.cli.rendering.terminal import warn
from nnspec.cli.running import run_spec
from nnspec.cli.specs import has_random_weights
from nnspec.results.result import Result


def run(
    specs: Specs,
    expect: Annotated[
        Path | None,
        typer.Option("--expect", metavar="KEY", help="Also check each spec against KEY's `expect` lines."),
    ] = None,
    time_limit: Annotated[
        float,
        typer.Option(
            "--time-limit", min=0.001, max=1e6, metavar="SECONDS", help="For each spec that a key marks."
        ),
    ] = 60,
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
    if expect:
        from nnspec.cli.marking import mark_specs

        mark_specs(specs, expect, as_json, time_limit, scheduler)

    def result_of(path: Path) -> Result:
        spec = language.load(path)
        result = run_spec(spec, scheduler=scheduler)
        if result.scores and not (result.run or result.verdicts) and has_random_weights(spec):
            warn(f"{path} has no `train`, so these are the scores of random weights")
        return result

    each_spec(specs, lambda path: answer_of(result_of(path)), as_json)
