"""`nnspec export`: a model -> a file for another runtime."""

from pathlib import Path
from typing import Annotated

import typer

from nnspec import language
from nnspec.cli.keeping import check_other_output
from nnspec.cli.options import OneModel, Threads
from nnspec.cli.programs import files_read, finished_model
from nnspec.cli.terminal import prose, say, styled
from nnspec.exporters import exporting


def export(
    spec: OneModel,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE", help="Ends in .onnx, .h, .mat or .npz.")
    ],
    self_test: Annotated[bool, typer.Option("--self-test", help="Put a self-test in the C header.")] = False,
    prefix: Annotated[
        str | None, typer.Option("--prefix", metavar="NAME", help="Start the C header's names with this.")
    ] = None,
    threads: Threads = None,
) -> None:
    """Write a model, with its scaling, fills and labels, in the format that FILE's extension names.

    \b
    Examples:
      nnspec export penguins.trained.nn -o penguins.onnx
      nnspec export xnor.nn -o xnor.h --self-test
    """
    program = language.load(spec)
    check_other_output(output, files_read(program, spec))
    notes = exporting.export(finished_model(program, spec), output, self_test, prefix)
    say(styled(f"Wrote {output}", bold=True), *prose(notes))
