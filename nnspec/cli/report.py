"""`nnspec report`: a spec -> its run as one page, or the diagram of its network."""

from pathlib import Path
from typing import Annotated

import typer

from nnspec import language
from nnspec.cli.options import OneSpec, Scored, Threads
from nnspec.cli.output_files import check_other_output
from nnspec.cli.reading import with_reading
from nnspec.cli.rendering.results import status_of, verdict_line
from nnspec.cli.rendering.terminal import say, styled
from nnspec.cli.running import run_spec
from nnspec.cli.specs import files_read, with_files
from nnspec.ir.sources import Reading
from nnspec.report.page import checked_suffix, render
from nnspec.support.saving import replacing


@with_reading
def report(
    spec_file: OneSpec,
    *,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", metavar="FILE", help="Ends in .html, .svg or .png. The default is NAME.html."
        ),
    ] = None,
    data: Scored = None,
    reading: Reading,
    threads: Threads = None,
) -> None:
    """Run a spec and write one self-contained page about it, or the diagram of its network alone.

    \b
    Examples:
      nnspec report penguins.nn -o report.html
      nnspec report xnor.nn -o net.svg
    """
    text = language.read_spec(spec_file)
    spec = with_files(language.parse(text, str(spec_file), spec_file.parent), reading, test=data)
    path = output or spec_file.with_suffix(".html")
    check_report_path(path, files_read(spec, spec_file))
    result = run_spec(spec)
    content = render(result, text, spec_file.name, path.suffix)
    with replacing(path) as file:
        file.write(content)
    say(*(verdict_line(each) for each in result.verdicts if not each.ok), styled(f"Wrote {path}", bold=True))
    raise typer.Exit(status_of(result))


def check_report_path(path: Path, inputs: list[Path]) -> None:
    """Finds out before the training what would stop the report after it."""
    check_other_output(path, inputs)
    checked_suffix(path.suffix)
