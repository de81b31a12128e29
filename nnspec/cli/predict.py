"""`nnspec predict`: a model + a file or standard input -> CSV, in constant memory."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from nnspec import language
from nnspec.cli.options import OneModel, Threads
from nnspec.cli.output_files import check_other_output
from nnspec.cli.predictions import Predictions
from nnspec.cli.reading import with_reading
from nnspec.cli.rendering.terminal import is_terminal, say, tell, warn
from nnspec.cli.specs import files_read, finished_model
from nnspec.dataset import header_hints, reading_for
from nnspec.features.primitives import Quantity
from nnspec.inference.drift import Drift, drift_lines
from nnspec.inference.intervals import Intervals
from nnspec.inference.predictor import Predictor
from nnspec.ir.sources import Reading
from nnspec.ir.spelling import quoted
from nnspec.ir.writer import spec_of
from nnspec.support.diagnostics import Span, error
from nnspec.support.findings import Finding, notes_of
from nnspec.support.saving import replacing
from nnspec.support.wording import plural
from nnspec.tables.formats.files import expand, stream_table
from nnspec.tables.formats.joining import joined_findings
from nnspec.tables.table import Table

_STREAM = Path("-")
_OTHER_FORMATS = (".xlsx", ".xls", ".parquet", ".gz", ".zip", ".npz", ".npy", ".mat", ".json", ".nn")


@with_reading
def predict(
    spec_file: OneModel,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The new rows, or - for standard input.")],
    *,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE", show_default=False, help="Write the CSV here.")
    ] = _STREAM,
    keep: Annotated[
        list[str] | None,
        typer.Option("--keep", metavar="COLUMN", help="Copy this column to the output. May be repeated."),
    ] = None,
    scores: Annotated[bool, typer.Option("--scores", help="Add each class's probability.")] = False,
    interval: Annotated[
        str | None,
        typer.Option("--interval", metavar="90%", help="Add the range that holds this share of true values."),
    ] = None,
    flags: Annotated[
        bool, typer.Option("--flags", help="Name each row's filled, unknown and out-of-range cells.")
    ] = False,
    reading: Reading,
    threads: Threads = None,
) -> None:
    """Write a model's predictions as CSV: a column for each output, and a row for each of FILE's.

    \b
    Examples:
      nnspec predict penguins.trained.nn new.csv --scores
      nnspec predict titanic.trained.nn test.csv --keep PassengerId -o submission.csv
      nnspec predict braking.trained.nn new.csv --interval 90% --flags
      gunzip -c rows.csv.gz | nnspec predict model.nn -
    """
    spec = language.load(spec_file)
    if output != _STREAM:
        if output.suffix.lower() in _OTHER_FORMATS:
            raise error("predictions are written as CSV", Span(str(output)), "end the name with .csv")
        rows = [Path("/dev/stdin")] if file == _STREAM else expand(file)
        check_other_output(output, [*files_read(spec, spec_file), *rows])
    predictor = Predictor(finished_model(spec, spec_file))
    if scores and all(isinstance(step, Quantity) for step in predictor.encoder.lowered.outputs):
        raise error("this model predicts a quantity, which has no scores", spec.place(), "leave out --scores")

    intervals = None if interval is None else Intervals(predictor, _level(interval))
    source = sys.stdin.buffer if file == _STREAM else file
    findings: list[Finding] = []
    batches = stream_table(
        source, reading_for(spec, reading), *header_hints(spec_of(predictor.model)), every_row=True
    )
    predictions = Predictions(
        predictor, keep or (), scores, intervals, flags, Drift(predictor.model.pipeline)
    )
    _write(predictions.pieces(_noted(batches, findings)), output)
    for line in (*notes_of(findings), *predictions.counts.lines(), *drift_lines(predictions.drift.moved())):
        warn(line)
    if output != _STREAM:
        tell(f"Wrote {plural(predictions.rows, 'row')} to {output}")


def _level(text: str) -> float:
    """90%, 90 and 0.9 are the same."""
    with suppress(ValueError):
        number = float(text.strip().removesuffix("%"))
        level = number / 100 if "%" in text or number > 1 else number
        if 0 < level < 1:
            return level
    raise error(
        f"--interval takes a share between 0% and 100%, not {quoted(text)}", fix="write `--interval 90%`"
    )


def _noted(batches: Iterable[Table], findings: list[Finding]) -> Iterator[Table]:
    for batch in batches:
        findings[:] = joined_findings([*findings, *batch.findings])
        yield batch


def _write(pieces: Iterable[bytes], output: Path) -> None:
    if output != _STREAM:
        with replacing(output) as file:
            file.writelines(pieces)
    elif is_terminal(sys.stdout):
        for piece in pieces:
            say(*piece.decode().split("\n")[:-1])
    else:
        sys.stdout.buffer.writelines(pieces)
        sys.stdout.buffer.flush()
