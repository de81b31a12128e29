"""`nnspec trace`: a spec -> one example, worked in the course's notation."""

from dataclasses import replace
from enum import StrEnum
from typing import Annotated

import typer

from nnspec import language
from nnspec.cli.options import Data, OneSpec, Threads
from nnspec.cli.reading import with_reading
from nnspec.cli.rendering.terminal import document, say
from nnspec.cli.specs import with_files
from nnspec.course.trace import tracing
from nnspec.dataset import prepare
from nnspec.ir.sources import Reading
from nnspec.support.diagnostics import error
from nnspec.train.trainer import starting_model

Format = StrEnum("Format", list(tracing.FORMATS))  # type: ignore[misc]


@with_reading
def trace(
    spec: OneSpec,
    *,
    row: Annotated[
        int | None, typer.Option("--row", metavar="N", help="Which training row, from 1. [default: 1]")
    ] = None,
    typed: Annotated[
        str | None,
        typer.Option(
            "--input", metavar="ROW", help='A row of your own, as "1 0" or, with its target, "1 0 -> 1".'
        ),
    ] = None,
    matrix: Annotated[
        bool, typer.Option("--matrix", help="The vectorised form, on all rows at once.")
    ] = False,
    steps: Annotated[int, typer.Option("--steps", metavar="N", help="How many steps of descent.")] = 1,
    digits: Annotated[int, typer.Option("--digits", metavar="N", help="Decimal places.")] = tracing.DIGITS,
    form: Annotated[Format, typer.Option("--format", case_sensitive=False, help="How to write it.")] = Format[
        "text"
    ],
    data: Data = None,
    reading: Reading,
    threads: Threads = None,
) -> None:
    """Work one example in numbers: each z and a, the cost, each delta and gradient, and the new weights.

    \b
    Examples:
      nnspec trace mazur.nn --digits 9
      nnspec trace gradient_check.nn --matrix --digits 4
      nnspec trace xnor.nn --input "1 0"
      nnspec trace xnor_learned.nn --row 2 --steps 3 --format latex > trace.tex
    """
    if row is not None and typed is not None:
        raise error("--row and --input each choose the example", fix="give one of them")
    dataset = replace(prepare(with_files(language.load(spec), reading, data=data)), any_target=True)
    example = typed if typed is not None else 1 if row is None else row
    say(
        *document(tracing.trace(dataset, starting_model(dataset), example, steps, digits, form.value, matrix))
    )
