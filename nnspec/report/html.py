"""Blocks -> HTML, for the report, the live page and notebooks. `page.css` styles it."""

import base64
import html
from collections.abc import Iterable
from typing import assert_never

from nnspec.report.document import (
    LONGEST_CLASS,
    LONGEST_NAME,
    Abridged,
    Bar,
    Block,
    Caption,
    Chart,
    Code,
    CountMatrix,
    Drawing,
    Equations,
    Heading,
    Hint,
    Lines,
    Maths,
    Name,
    Notes,
    Part,
    Picture,
    Prose,
    Section,
    Styled,
    Text,
    TextTable,
    abridged,
    clipped,
    parts_of,
    printable,
)

_LONGEST_LINE = 300  # of code
_TAGS = {"code": "code", "faint": "span"}  # any other style is bold
# Past these, a section takes the page's whole width.
_NARROW_DRAWING, _NARROW_MATRIX, _NARROW_TABLE = 760, 12, 6  # pixels, classes, columns


def fragment(blocks: Iterable[Block]) -> str:
    """To stand inside a section of some page, so that sections among the blocks are its subsections."""
    return "\n".join(filter(None, map(_block, blocks)))


def cards(blocks: Iterable[Block]) -> str:
    """As the body of a page, with each section in a box of its own."""
    return "\n".join(
        filter(None, (_card(each) if isinstance(each, Section) else _block(each) for each in blocks))
    )


def escaped(text: str) -> str:
    return html.escape(printable(text))


def _card(section: Section) -> str:
    inside, blocks = fragment(section.blocks), section.blocks
    if not inside:
        return ""
    kind = f"{section.kind} wide".strip() if any(map(_is_wide, blocks)) else section.kind
    return f'<section class="{kind}">\n<h2>{escaped(section.title)}</h2>\n{inside}\n</section>'


def _is_wide(block: Block) -> bool:
    match block:
        case Drawing(width=width):
            return width > _NARROW_DRAWING
        case CountMatrix(labels):
            return len(labels) > _NARROW_MATRIX
        case TextTable(rows):
            return len(rows[0]) > _NARROW_TABLE
        case Abridged(whole):
            return any(map(_is_wide, whole))
    return False


def _block(block: Block) -> str:
    match block:
        case Section(title, blocks):
            inside = fragment(blocks)
            heading = f"<h3>{escaped(title)}</h3>\n" if title else ""
            return f'<div class="subsection">{heading}{inside}</div>' if inside else ""
        case Heading(text, level):
            return f"<h{level + 2}>{escaped(text)}</h{level + 2}>"
        case Prose(text):
            return f"<p>{escaped(text)}</p>"
        case Notes(notes):
            return _list("notes", map(_with_code, notes))
        case Lines(lines):
            return _list("lines", map(_text, lines))
        case Caption():
            return f'<p class="caption">{_text(block.text)}</p>'
        case Code():
            return _code(block)
        case Equations():
            equations = "".join(f"<p>{line.replace('-', '−')}</p>" for line in block.lines)
            return f'<div class="equations">{equations}</div>'
        case TextTable():
            return _table(block)
        case CountMatrix():
            return _matrix(block)
        case Picture(description, svg):
            source = f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
            return f'<img alt="{escaped(description)}" src="{source}">'
        case Drawing():
            return f'<div class="scroll diagram" style="--width: {block.width}px">{block.svg}</div>'
        case Abridged(whole):
            return fragment(whole)
        case Chart():
            return ""
    assert_never(block)


def _text(text: Text) -> str:
    return "".join(map(_part, parts_of(text)))


def _part(part: Part) -> str:
    match part:
        case Maths():
            return part
        case Styled(text, style):
            tag = _TAGS.get(style, "b")
            return f'<{tag} class="{style}">{escaped(clipped(text, _LONGEST_LINE))}</{tag}>'
        case Name(text):
            return escaped(abridged(text, LONGEST_NAME))
        case Hint():
            return ""
        case Bar(length, is_negative, start):
            kind = "bar negative" if is_negative else "bar"
            return f'<i class="{kind}" style="margin-left: {start:.1%}; width: {length:.1%}"></i>'
    return escaped(part)


def _with_code(message: str) -> str:
    """Every second piece stands between backticks."""
    pieces = enumerate(message.split("`"))
    return _text([Styled(piece, "code") if number % 2 else piece for number, piece in pieces])


def _list(kind: str, items: Iterable[str]) -> str:
    inside = "".join(f"<li>{item}</li>" for item in items)
    return f'<ul class="{kind}">{inside}</ul>' if inside else ""


def _code(code: Code) -> str:
    lines = [clipped(line, _LONGEST_LINE) for line in code.lines]
    texts = [_text(Styled(line, "faint") if line.lstrip().startswith("#") else line) for line in lines]
    inside = "\n".join(texts)
    return f"<pre>{inside}</pre>" if texts else ""


def _table(table: TextTable) -> str:
    def cell(text: Text, column: int, is_header: bool) -> str:
        kinds = [
            name for name, columns in (("left", table.left), ("ruled", table.rules)) if column in columns
        ]
        attribute = f' class="{" ".join(kinds)}"' if kinds else ""
        if is_header:
            return f'<th scope="col"{attribute}>{_text(text)}</th>'
        return f"<td{attribute}>{_text(text)}</td>"

    rows = [
        "".join(cell(text, column, table.has_header and number == 0) for column, text in enumerate(row))
        for number, row in enumerate(table.rows)
    ]
    if table.gap:
        before, words = table.gap
        rows.insert(before, f'<td class="gap" colspan="{len(table.rows[0])}">{_text(words)}</td>')
    has_bars = any(isinstance(text, Bar) for row in table.rows for text in row)
    return _scrolling("bars" if has_bars else "figures", rows)


def _matrix(matrix: CountMatrix) -> str:
    labels = [abridged(label, LONGEST_CLASS) for label in matrix.labels]
    heads = "".join(f'<th scope="col"><span>{escaped(label)}</span></th>' for label in labels)
    rows = [
        f'<td></td><th colspan="{len(labels)}" class="axis">predicted</th>',
        f'<th class="axis">actual</th>{heads}',
    ]
    for actual, (label, counts, total) in enumerate(zip(labels, matrix.counts, matrix.totals, strict=True)):
        cells = (_count(count, total, given == actual) for given, count in enumerate(counts))
        rows.append(f'<th scope="row">{escaped(label)}</th>{"".join(cells)}')
    kind = "confusion"
    if len(labels) > 5:
        kind += " dense"
    if sum(len(label) for label in labels if len(label) > 3) > 22:  # more letters than fit across
        kind += " upright"
    return _scrolling(kind, rows)


def _count(count: int, total: int, is_right: bool) -> str:
    if not count:
        return '<td class="none">0</td>'
    kind = "hit" if is_right else "miss"
    return f'<td class="{kind}" style="--share: {(count / total) ** 0.5:.2f}">{count}</td>'


def _scrolling(kind: str, rows: Iterable[str]) -> str:
    inside = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<div class="scroll"><table class="{kind}">{inside}</table></div>'
