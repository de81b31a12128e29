"""Headings, prose, equations and grids -> plain text, Markdown, LaTeX or HTML. Prose is always escaped."""

import html
import re
import textwrap
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from nnspec.ir.network import Network
from nnspec.ir.writer import layers_statement
from nnspec.report.notation import HTML, LATEX, TEXT, Notation

_WIDTH = 100


class Maths(str):
    """Already in the document's notation. It never holds a user's text."""


class Heading(NamedTuple):
    text: str
    level: int = 2


class Prose(NamedTuple):
    text: str


class Equations(NamedTuple):
    lines: Sequence[str]  # in the document's notation


class Grid(NamedTuple):
    rows: Sequence[Sequence[str]]  # the first is the header; cells are text unless they are Maths


Block = Heading | Prose | Equations | Grid


def printable(text: str) -> str:
    return text if text.isprintable() else "".join(each if each.isprintable() else " " for each in text)


def shortened(text: str, most: int = 28) -> str:
    return printable(text if len(text) <= most else text[: most - 3] + "...")


def outline(network: Network) -> str:
    return layers_statement(network).removeprefix("layers ").replace("->", "→")


def _cells(grid: Grid, text: Callable[[str], str], maths: str) -> list[list[str]]:
    return [
        [maths.format(cell) if isinstance(cell, Maths) else text(cell) for cell in row] for row in grid.rows
    ]


def _as_text(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"{printable(text)}\n{'=-'[level > 1] * len(text)}"
        case Prose(text):
            return textwrap.fill(printable(text).replace("→", "->"), _WIDTH)
        case Equations(lines):
            wrapper = textwrap.TextWrapper(
                _WIDTH, "  ", " " * 8, break_long_words=False, break_on_hyphens=False
            )
            # A sign stays with what follows it.
            glued = (re.sub(r"(?<= [-+=]) | (?=more:)|(?<=more:) ", "\0", line) for line in lines)
            return "\n".join(map(wrapper.fill, glued)).replace("\0", " ")
    rows = _cells(block, printable, "{}")
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  " + "  ".join(map(str.rjust, row, widths)).rstrip() for row in rows)


def _markdown_text(text: str) -> str:
    escaped = re.sub(r"([\\`*_\[\]|#~])", r"\\\1", html.escape(printable(text), quote=False))
    return escaped.replace("$", "<span>$</span>")  # a backslash does not stop every renderer's maths


def _as_markdown(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * level} {_markdown_text(text)}"
        case Prose(text):
            return _markdown_text(text)
        case Equations(lines):
            return "\n\n".join(f"$$\n{line}\n$$" for line in lines)
    header, *rows = _cells(block, _markdown_text, "${}$")
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["--:"] * len(header), *rows))


_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0307\u0308\u030a\u030c\u0327", "`'^~=.\"rvc", strict=True)
)
# The basic fonts keep these in the typewriter face alone, and other spellings of them need more fonts.
_TYPEWRITTEN = '\\{}$^_~<>|"`'


def _latex_character(character: str) -> str:
    if character in _TYPEWRITTEN:
        return rf"\texttt{{\char{ord(character)}}}"
    if character.isascii():
        return (
            "\\" + character
            if character in "&%#"
            else f"{{{character}}}"
            if character in "[]*"
            else character
        )
    parts = unicodedata.normalize("NFD", character)
    letter, mark = parts[0], parts[1:]
    if letter.isascii() and letter.isalpha() and mark in _ACCENTS:
        return f"\\{_ACCENTS[mark]}{{{letter}}}"
    return {"ß": r"{\ss}", "→": r"$\to$"}.get(character, f"{{[U+{ord(character):04X}]}}")


def _latex_text(text: str) -> str:
    return "".join(map(_latex_character, printable(text)))


def _as_latex(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"\\{'sub' * (level - 1)}section*{{{_latex_text(text)}}}"
        case Prose(text):
            return _latex_text(text)
        case Equations(lines):
            return "\n".join(rf"\worked{{{line}}}" for line in lines)
    header, *rows = (" & ".join(row) + r" \\" for row in _cells(block, _latex_text, "${}$"))
    start = rf"\quad{{\small\begin{{tabular}}{{{'r' * len(block.rows[0])}}}"
    return "\n".join([start, header + r" \hline", *rows, r"\end{tabular}}"])


def _as_html(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"<h{level + 2}>{html.escape(printable(text))}</h{level + 2}>"
        case Prose(text):
            return f"<p>{html.escape(printable(text))}</p>"
        case Equations(lines):
            equations = "".join(f"<p>{line.replace('-', '−')}</p>" for line in lines)
            return f'<div class="equations">{equations}</div>'
    header, *rows = _cells(block, lambda text: html.escape(printable(text)), "{}")
    body = "".join(f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in rows)
    return f'<div class="scroll"><table><tr><th>{"</th><th>".join(header)}</th></tr>{body}</table></div>'


# An equation is set as a paragraph, so that TeX breaks a long one at its signs.
_PREAMBLE = r"""\documentclass{article}
\usepackage{amsmath}
\usepackage[margin=2cm]{geometry}
\setlength{\parindent}{0pt}
\setlength{\parskip}{5pt}
\interlinepenalty=10000
\raggedbottom
\renewcommand{\arraystretch}{1.4}
\newcommand{\worked}[1]{{\par\hangindent=3em\raggedright\leftskip=1em$#1$\par}}
\begin{document}

"""


class Format(NamedTuple):
    notation: Notation
    block: Callable[[Block], str]
    start: str = ""
    end: str = ""

    def write(self, blocks: Iterable[Block]) -> str:
        return self.start + "\n\n".join(map(self.block, blocks)) + self.end + "\n"


FORMATS = {
    "text": Format(TEXT, _as_text),
    "markdown": Format(LATEX, _as_markdown),
    "latex": Format(LATEX, _as_latex, _PREAMBLE, "\n\n\\end{document}"),
}
HTML_FRAGMENT = Format(HTML, _as_html)
