"""`nnspec sweep`: a spec with `try(...)` -> a ranked table, and the winner's model on disk."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from nnspec import language
from nnspec.api.sweep import workers_at
from nnspec.cli.batch import Answer, each_spec, expand
from nnspec.cli.model_files import check_model_path, model_path, save_model
from nnspec.cli.options import Data, Json, OneSpec, Scheduler, Threads
from nnspec.cli.output_files import check_output
from nnspec.cli.reading import with_reading
from nnspec.cli.rendering.progress import duration, progress_bar
from nnspec.cli.rendering.results import result_lines, status_of
from nnspec.cli.rendering.tables import figure, title_of
from nnspec.cli.rendering.terminal import prose, section, styled, table, tell
from nnspec.cli.specs import files_read, with_files
from nnspec.ir.sources import Reading
from nnspec.results.sweeps import Sweep, Trial, run_sweep
from nnspec.support.diagnostics import Span, error, require
from nnspec.support.saving import replacing
from nnspec.support.wording import plural

_MOST_RANKED, _MOST_FAILED = 30, 8
_OTHERS_ENDINGS = (".nn", ".mat", ".npz")  # any candidate may read such a file
_BESIDE = ("log_loss", "r2")  # shown next to the measure that ranks


@with_reading
def sweep(
    spec: OneSpec,
    *,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", metavar="MODEL", help="Where to save. The default is NAME.trained.nn."
        ),
    ] = None,
    trials: Annotated[
        int | None,
        typer.Option("--trials", min=1, metavar="N", help="Try only N candidates, drawn at random."),
    ] = None,
    csv: Annotated[
        Path | None, typer.Option("--csv", metavar="FILE", help="Write every trial as CSV.")
    ] = None,
    report: Annotated[
        Path | None,
        typer.Option(
            "--report", metavar="FILE.html", help="Write a page that plots the score by each setting."
        ),
    ] = None,
    data: Data = None,
    reading: Reading,
    as_json: Json = False,
    scheduler: Scheduler = None,
    threads: Threads = None,
) -> None:
    """Train every candidate of a spec with `try`, rank them on held-out rows, and save the best.

    Finished trials are kept, so after Ctrl-C the same command goes on where it stopped.

    \b
    Examples:
      nnspec sweep lambda.nn --report lambda.html
      nnspec sweep sizes.nn --trials 50 --csv trials.csv -o best.nn
    """
    if len(expand([spec])) > 1:
        raise error("several specs match, but a sweep takes one", Span(str(spec)), "sweep one at a time")

    def sweep_one(spec: Path) -> Answer:
        text, amend = language.read_spec(spec), partial(with_files, reading=reading, data=data)
        grid = language.candidates(text, str(spec), spec.parent)
        inputs = files_read(amend(grid.spec(0)), spec)
        path = output or model_path(spec)
        _check_outputs(path, csv, report, inputs)
        try:
            with workers_at(scheduler) as workers, progress_bar() as watch:
                done = run_sweep(grid, trials, None, watch, workers, amend)
        except KeyboardInterrupt:
            tell("Interrupted, and no model was saved. The same command goes on from the finished trials.")
            raise
        saved = {}
        if done.result.run:  # there is none if `expect gradients` failed
            save_model(done.result, path, done.comments)
            saved["model"] = str(path)
        if csv:
            saved["csv"] = _write(csv, _csv_bytes(done))
        if report:
            from nnspec.report.page import render

            saved["report"] = _write(
                report, render(done.result, text, spec.name, report.suffix, done.curves())
            )
        endings = [styled(f"Saved {each}", bold=True) for each in saved.values()]
        return Answer(
            lambda: [*_sweep_lines(done), *result_lines(done.result), "", *endings],
            lambda: done.as_dict() | saved,
            status_of(done.result),
        )

    each_spec([spec], sweep_one, as_json)


def _check_outputs(model: Path, csv: Path | None, report: Path | None, inputs: list[Path]) -> None:
    check_model_path(model, inputs)
    taken = {model.resolve()}
    for path in filter(None, (csv, report)):
        check_output(path, inputs)
        if path.resolve() in taken:
            raise error("two outputs would go to this file", Span(str(path)), "give each a name of its own")
        if path.suffix.lower() in _OTHERS_ENDINGS:
            raise error(
                "this name is that of a spec, a model or weights", Span(str(path)), "end it otherwise"
            )
        taken.add(path.resolve())
    if report:
        if report.suffix.lower() != ".html":
            raise error("a sweep's report is a web page", Span(str(report)), "end its name in .html")
        for package in ("jinja2", "matplotlib"):
            require(package, "report", "writing a report")


def _write(path: Path, content: bytes) -> str:
    with replacing(path) as file:
        file.write(content)
    return str(path)


def _sweep_lines(done: Sweep) -> list[str]:
    scored = [trial for trial in done.trials if not trial.failure]
    failed = [trial for trial in done.trials if trial.failure]
    lines = _ranking(done, scored[:_MOST_RANKED]) + _more(len(scored) - _MOST_RANKED)
    if scored[0].spreads:
        lines.append(styled("spread: the standard deviation over the folds", dim=True))
    title = f"Sweep of {plural(len(done.trials), 'candidate')} ({duration(done.seconds)})"
    failures = [f"{done.described(trial)}: {trial.failure}" for trial in failed[:_MOST_FAILED]]
    return [
        *section(title, [*lines, *prose(done.notes)]),
        *section("Failed", prose(failures) + _more(len(failed) - _MOST_FAILED)),
        *section("Winner", prose([done.described(scored[0])]) if done.settings else []),
    ]


def _ranking(done: Sweep, trials: Sequence[Trial]) -> list[str]:
    measure = done.measure
    style = {"balanced_accuracy": "accuracy", "mean_score": "r2"}.get(measure, measure)
    columns = [(title_of(measure).replace("_", " "), style, [trial.scores.get(measure) for trial in trials])]
    columns.append(("spread", style, [trial.spreads.get(measure) for trial in trials]))
    columns += [(title_of(name), name, [trial.scores.get(name) for trial in trials]) for name in _BESIDE]
    figures = [
        [title, *("" if value is None else figure(name, value) for value in values)]
        for title, name, values in columns
        if any(value is not None for value in values)
    ]
    ranks = ["rank", *(str(rank) for rank in range(1, len(trials) + 1))]
    settings = zip(done.labels, *(trial.values for trial in trials), strict=True)
    return table(list(zip(ranks, *settings, *figures, strict=True)), left=0)


def _more(count: int) -> list[str]:
    return [f"... and {count:,} more; --csv and --json have them all"] if count > 0 else []


def _csv_bytes(done: Sweep) -> bytes:
    from nnspec.cli.rendering.csv_text import header_line  # it loads pyarrow, which is slow

    measures = list(dict.fromkeys(name for trial in done.trials for name in (done.measure, *trial.scores)))
    rows = [
        ["rank", *done.labels, *(title for name in measures for title in (name, f"{name}_spread")), "failure"]
    ]
    for rank, trial in enumerate(done.trials, 1):
        figures = [str(kind.get(name, "")) for name in measures for kind in (trial.scores, trial.spreads)]
        rows.append(["" if trial.failure else str(rank), *trial.values, *figures, trial.failure or ""])
    return b"".join(map(header_line, rows))
