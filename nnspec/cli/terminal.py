"""Documents and messages -> standard output and standard error."""

import os
import shutil
import sys
from collections.abc import Iterable
from typing import Any

import typer

from nnspec.report.document import Block, Lines, Screen, Style, Styled, Text
from nnspec.report.terminal import Terminal

_STYLES: dict[Style, dict[str, Any]] = {
    "strong": {"bold": True},
    "faint": {"dim": True},
    "good": {"fg": "green"},
    "bad": {"fg": "red", "bold": True},
    "warning": {"fg": "yellow", "bold": True},
    "title": {"fg": "cyan", "bold": True},
}


def is_terminal(stream: Any) -> bool:
    return stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"


def _painted(text: str, style: Style) -> str:
    """typer drops the colours again where the output is not a terminal."""
    return typer.style(text, **_STYLES[style]) if style in _STYLES else text


def _renderer() -> Terminal:
    width = shutil.get_terminal_size().columns if is_terminal(sys.stdout) else None
    screen = Screen(width, sys.stdout.encoding or "ascii")
    return Terminal(screen, None if os.environ.get("NO_COLOR") else _painted)


def show(blocks: Iterable[Block]) -> None:
    """Results, on standard output."""
    if lines := _renderer().lines(blocks):
        typer.echo("\n".join(lines))


def say(*lines: Text) -> None:
    """Results that are only lines."""
    show([Lines(lines)])


def tell(*lines: Text) -> None:
    """Errors and remarks, on standard error."""
    typer.echo("\n".join(map(_renderer().line, lines)), err=True)


def warn(message: str) -> None:
    tell([Styled("warning:", "warning"), " ", message])


def show_file(text: str) -> None:
    """It goes to a pipe unchanged, so that it can be saved and read back."""
    text = text.removesuffix("\n")
    if is_terminal(sys.stdout):
        say(*text.split("\n"))
    else:
        typer.echo(text)
