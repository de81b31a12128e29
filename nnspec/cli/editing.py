"""`nnspec check`, `ir`, `fmt` and `lsp`: the commands on a spec's text, which never train."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from nnspec import language
from nnspec.cli.batch import Answer, each_spec
from nnspec.cli.failures import FAILED, FINE
from nnspec.cli.options import Json, Specs, Threads
from nnspec.ir.writer import write
from nnspec.report.document import Lines
from nnspec.support.diagnostics import require
from nnspec.support.saving import replacing
from nnspec.support.wording import plural


def check(specs: Specs, as_json: Json = False, threads: Threads = None) -> None:
    """Find each spec's errors without reading its data.

    \b
    Examples:
      nnspec check xnor.nn
      nnspec check *.nn --json
    """
    each_spec(specs, _check_one, as_json, titles=False)


def _sound(spec: Path) -> Answer:
    return Answer(lambda: [Lines([f"{spec}: ok"])], lambda: {"ok": True})


def _check_one(spec: Path) -> Answer:
    with suppress(language.SweepNeeded):
        if spec.is_file():  # a pipe can be read only once
            language.load(spec)  # which, unlike a sweep, does not hold a large model's text
            return _sound(spec)
    grid = language.candidates(language.read_spec(spec), str(spec), spec.parent)
    if not grid.settings:
        return _sound(spec)
    line = f"{spec}: ok, a sweep of {plural(len(grid), 'candidate')}"
    return Answer(lambda: [Lines([line])], lambda: {"ok": True, "candidates": len(grid)})


def ir(specs: Specs, as_json: Json = False, threads: Threads = None) -> None:
    """Print a spec as the compiler understands it: gates as weights, formulas as rows, defaults filled in.

    The output is itself a spec.

    \b
    Example:
      nnspec ir xnor.nn
    """
    each_spec(specs, _ir_of, as_json)


def _ir_of(spec: Path) -> Answer:
    text = write(language.load(spec))
    return Answer(lambda: text, lambda: {"ok": True, "ir": text})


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
    from nnspec.language.formatter import format_spec  # `check` starts faster without it

    def format_one(spec: Path) -> Answer:
        text = language.read_spec(spec)
        formatted = format_spec(text, str(spec))
        is_changed = formatted != text
        if not (check or spec.is_file()):  # such as /dev/stdin
            return Answer(lambda: formatted, lambda: {"ok": True, "text": formatted})
        if is_changed and not check:
            with replacing(spec) as file:
                file.write(formatted.encode())
        status = FAILED if check and is_changed else FINE
        lines = [f"{spec}: {'would change' if check else 'formatted'}"] if is_changed else []
        return Answer(lambda: [Lines(lines)], lambda: {"ok": status == FINE, "changed": is_changed}, status)

    each_spec(specs, format_one, as_json, titles=False)


def lsp(
    stdio: Annotated[bool, typer.Option("--stdio", hidden=True)] = True,  # some editors always pass it
    threads: Threads = None,
) -> None:
    """Serve an editor: errors while typing, completion, help, formatting and colours. It never trains.

    \b
    Examples, as the command in your editor's settings for .nn files:
      nnspec lsp
      python -m nnspec lsp
    """
    require("pygls", "lsp", "the language server")
    from nnspec.editors.server import serve

    serve()
