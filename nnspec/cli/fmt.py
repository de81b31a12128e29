"""`nnspec fmt`: specs -> the same files in the one layout."""

from pathlib import Path
from typing import Annotated

import typer

from nnspec.cli.batch import Answer, each_spec
from nnspec.cli.failures import FAILED, FINE
from nnspec.cli.options import Json, Specs, Threads
from nnspec.cli.rendering.terminal import document
from nnspec.language import read_spec
from nnspec.language.formatter import format_spec
from nnspec.support.saving import replacing


def fmt(
    specs: Specs,
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing, and exit with 1 if a file would change.")
    ] = False,
    as_json: Json = False,
    threads: Threads = None,
) -> None:
    """Give each spec the one layout, with its comments kept. A spec with an error is left as it is.

    \b
    Examples:
      nnspec fmt xnor.nn
      nnspec fmt --check specs/*.nn
    """

    def format_one(spec: Path) -> Answer:
        text = read_spec(spec)
        formatted = format_spec(text, str(spec))
        is_changed = formatted != text
        if not (check or spec.is_file()):  # such as /dev/stdin
            return Answer(lambda: document(formatted), lambda: {"ok": True, "text": formatted})
        if is_changed and not check:
            with replacing(spec) as file:
                file.write(formatted.encode())
        status = FAILED if check and is_changed else FINE
        lines = [f"{spec}: {'would change' if check else 'formatted'}"] * is_changed
        return Answer(lambda: lines, lambda: {"ok": status == FINE, "changed": is_changed}, status)

    each_spec(specs, format_one, as_json, titles=False)
