"""`nnspec explain`: a model + rows -> which columns matter, or why one row is predicted as it is."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from nnspec import language
from nnspec.cli.batch import Answer, each_spec
from nnspec.cli.files import finished_model
from nnspec.cli.options import Json, OneModel, Threads, with_reading
from nnspec.cli.terminal import warn
from nnspec.dataset import header_hints, reading_for
from nnspec.dataset.series.examples import example_of_row, examples_of
from nnspec.features.counts import CellCounts
from nnspec.inference.importance import contributions, importance
from nnspec.inference.predictor import Predictor
from nnspec.ir.spec import Reading
from nnspec.ir.writer import spec_of
from nnspec.report.explanations import contribution_sections, importance_sections
from nnspec.support.diagnostics import Span, error
from nnspec.support.wording import plural
from nnspec.tables.formats.files import read_table


@with_reading
def explain(
    spec_file: OneModel,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Rows like those that it will be used on.")],
    *,
    row: Annotated[
        int | None,
        typer.Option("--row", min=1, metavar="N", help="Explain this row's prediction. The first is 1."),
    ] = None,
    of: Annotated[
        str | None, typer.Option("--of", metavar="NAME", help="The output or the class to explain.")
    ] = None,
    reading: Reading,
    as_json: Json = False,
    threads: Threads = None,
) -> None:
    """Rank the columns by how much they move the predictions, and show each one's effect.

    With --row, share one prediction out among its columns.

    \b
    Examples:
      nnspec explain penguins.trained.nn penguins.csv
      nnspec explain penguins.trained.nn penguins.csv --row 3
    """

    def explain_one(path: Path) -> Answer:
        spec = language.load(path)
        predictor, counts = Predictor(finished_model(spec, path)), CellCounts()
        source = file, reading_for(spec, reading), *header_hints(spec_of(predictor.model))
        table = read_table(*source, every_row=row is not None)  # rows count as in `predict`
        pipeline = predictor.model.pipeline
        if row is None:
            table = examples_of(pipeline, table, []) if pipeline.past else table
            ranked = importance(predictor, table, of, counts)
            lines, found = partial(importance_sections, ranked), ranked.as_dict()
        else:
            if row > table.rows:
                raise error(
                    f"there is no row {row:,} among its {plural(table.rows, 'row')}", Span(table.origin)
                )
            others = read_table(*source) if file.is_file() else table  # a pipe cannot be read again
            one = table.take(slice(row - 1, row))
            if pipeline.past:
                one, others = example_of_row(pipeline, table, row - 1), examples_of(pipeline, others, [])
            why = contributions(predictor, one, others, of, counts)
            lines, found = partial(contribution_sections, why, row), why.as_dict()
        for line in counts.lines():
            warn(line)
        findings = [finding.as_dict() for finding in (*table.findings, *counts.findings())]
        return Answer(lines, lambda: {"ok": True, **found, "findings": findings})

    each_spec([spec_file], explain_one, as_json)
