"""Text -> the terminal. Whatever is not `Styled` is users' text, so its control characters are escaped."""

import os
import re
import shutil
import sys
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import typer

_STYLE = re.compile("\x1b\\[[0-9;]*m")
_ESCAPED_CATEGORIES = ("Cc", "Cs", "Zl", "Zp")
_DIRECTION_MARKS = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"  # these reorder what follows


class Styled(str):
    """Safe to print as it is."""


def plain(text: str) -> str:
    if text.isprintable() or isinstance(text, Styled):
        return text
    return "".join(ascii(each)[1:-1] if _is_control(each) else each for each in text)


def _is_control(character: str) -> bool:
    return unicodedata.category(character) in _ESCAPED_CATEGORIES or character in _DIRECTION_MARKS


def styled(text: str, **style: Any) -> Styled:
    """`style` is what typer.style takes. It is dropped where the output is not a terminal."""
    return Styled(plain(text) if os.environ.get("NO_COLOR") else typer.style(plain(text), **style))


def joined(*parts: str) -> Styled:
    return Styled("".join(map(plain, parts)))


def say(*lines: str) -> None:
    """Results, on standard output."""
    if lines:
        typer.echo("\n".join(map(plain, lines)))


def tell(*lines: str) -> None:
    """Errors and remarks, on standard error."""
    if lines:
        typer.echo("\n".join(map(plain, lines)), err=True)


def warn(message: str) -> None:
    tell(joined(styled("warning:", fg="yellow", bold=True), " ", message))


def is_terminal(stream: Any) -> bool:
    return stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"


def can_show(characters: str, stream: Any) -> bool:
    encoding = stream.encoding or "ascii"
    return characters.encode(encoding, "replace").decode(encoding) == characters


def room() -> int:
    """The columns that output may fill. A pipe has no edge."""
    return shutil.get_terminal_size().columns if is_terminal(sys.stdout) else sys.maxsize


def prose(lines: Iterable[str]) -> list[str]:
    """Sentences that are to stand in a section, wrapped between words where there is a terminal."""
    width = max(room() - 3, 20)
    return [
        part
        for line in map(plain, lines)
        for part in (textwrap.wrap(line, width, subsequent_indent="  ") if len(line) > width else [line])
    ]


def document(text: str) -> list[str]:
    """The lines of a file's text. They go to a pipe unchanged, so that it can be saved and read back."""
    lines = text.removesuffix("\n").split("\n")
    return lines if is_terminal(sys.stdout) else list(map(Styled, lines))


def section(title: str, lines: Sequence[str]) -> list[str]:
    """Nothing, if there are no lines."""
    return [styled(title, bold=True), *(joined("  ", line) for line in lines), ""] if lines else []


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def table(rows: Sequence[Sequence[str]], left: int = 1, heading: bool = True) -> list[str]:
    """Aligned lines. The first `left` columns are flush left, and the others flush right."""
    sizes = [[_width(cell) for cell in row] for row in rows]
    widths = [max(row[at] for row in sizes if at < len(row)) for at in range(max(map(len, rows)))]
    lines: list[str] = []
    for row, row_sizes in zip(rows, sizes, strict=True):
        cells = []
        for at, (cell, size) in enumerate(zip(row, row_sizes, strict=True)):
            gap = " " * (widths[at] - size)
            cells.append(plain(cell) + gap if at < left else gap + plain(cell))
        lines.append(Styled("  ".join(cells).rstrip()))
    return [styled(lines[0], dim=True), *lines[1:]] if heading else lines


def _width(cell: str) -> int:
    text = _STYLE.sub("", plain(cell))
    if text.isascii():
        return len(text)
    return sum(
        1 + (unicodedata.east_asian_width(each) in "WF") for each in text if not unicodedata.combining(each)
    )
