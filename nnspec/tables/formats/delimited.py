"""A stream of delimited UTF-8 text goes in; its layout is found from the first lines; batches come out."""

import codecs
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from itertools import chain
from typing import BinaryIO

import numpy as np

from nnspec.ir.sources import Reading
from nnspec.support.diagnostics import Span, error
from nnspec.tables.cells.columns import column_of_cells
from nnspec.tables.cells.text import CODE, EITHER_WAY, PLAIN_NUMBER, Spelling, is_number
from nnspec.tables.formats.blocks import (
    LONGEST_ROW,
    Block,
    cut_blocks,
    decoded,
    not_text,
    too_long,
    unix_lines,
)
from nnspec.tables.layout.heading import Heading, find_heading
from nnspec.tables.layout.separators import declared_separator, find_separator, split_rows
from nnspec.tables.names import folded
from nnspec.tables.table import Numbers, Table

BLOCK_BYTES = 2 * 2**20
_BYTES_PER_COLUMN = 4096  # each column of each block has a fixed cost, so wide files take larger blocks
_HEAD_BYTES = 2**16
_HEAD_LINES = 12  # at least, however long they are
_FEW_LABELS = 4


def read_delimited(
    stream: BinaryIO,
    origin: str,
    reading: Reading,
    header: tuple[str, ...] | None,
    known: Collection[str],
    reread: Callable[[int, int], bytes] | None = None,
    every_row: bool = False,
) -> Iterator[Table]:
    """At least one batch. With `reread`, batches let go of their text and fetch it again when asked."""
    skip = reading.skip or 0
    data, offset, ended = _read_head(stream, skip, origin)
    raw_lines = data.splitlines(keepends=True)
    raw_lines = raw_lines if ended else raw_lines[:-1]
    text = decoded(b"".join(raw_lines), origin, skip + 1)
    if "\0" in text[:4] or text.count("\0") > len(text) // 3:
        raise not_text(reading.encoding or "UTF-8", Span(origin))
    lines = [unix_lines(line).decode() for line in raw_lines]
    if re.match(r"\s*(?:<\?xml|<!doctype|<html)", text, re.I):
        raise error(
            "the file holds XML or a web page, not a table", Span(origin), "save the table as CSV or Parquet"
        )

    declared = declared_separator(lines[0]) if lines else None
    if declared:
        lines[0] = "\n"
    separator = reading.separator or declared or find_separator(lines, header or known)
    if not separator.isascii() or separator in '"\r\n\0':
        raise error(f"{separator!r} cannot separate cells", Span(origin), "use another ASCII character")
    spelling = Spelling.of(reading)
    rows = split_rows(lines, skip + 1, separator)
    heading = find_heading(rows, origin, spelling, header, known)
    spellings = heading.spellings(spelling)
    if (
        separator == ";"
        and not any(own.decimal for own in spellings.values())
        and _has_unclear_points(heading)
    ):
        spellings = dict.fromkeys(spellings, replace(spelling, doubtful=True))

    start = 1 if declared else 0
    if heading.above:
        start = heading.above.line - skip
        if heading.body or ended:  # a header's names may span lines
            first_data = heading.body[0].line - skip - 1 if heading.body else len(lines)
            start = max(start, _after_blank_lines(lines, start, first_data))
    if ended and (
        table := _small_table(lines[start:], separator, heading, spellings, origin, skip + start + 1)
    ):
        yield table
        return

    from nnspec.tables.formats.parsing import Layout, parse_blocks

    wanted = set(map(folded, known)) if len(known) <= _FEW_LABELS else set()
    labels = frozenset(p for p, name in heading.names.items() if folded(name) in wanted) | {
        max(heading.names)
    }
    plain = _plain_columns(heading, spellings)
    body = "".join(lines[start : start + 20])
    layout = Layout(
        origin,
        separator,
        heading,
        spellings,
        plain - labels,
        frozenset(p for p in labels | (heading.names.keys() - plain) if _repeats(heading, p)),
        labels,
        padded=body.count(separator + " ") > 0.9 * body.count(separator),
        header_line=lines[heading.header.line - skip - 1].encode() if heading.header else b"",
        reread=reread,
        every_row=every_row,
    )
    used = sum(map(len, raw_lines[:start]))
    size = max(BLOCK_BYTES, min(heading.width * _BYTES_PER_COLUMN, 16 * BLOCK_BYTES))
    blocks = cut_blocks(data[used:], stream, offset + used, skip + start + 1, separator, size, origin)
    batches = parse_blocks(
        _without_last_empty_lines(blocks) if every_row and heading.width == 1 else blocks, layout
    )
    first = next(batches, None) or _empty_table(heading, origin)
    yield from chain([replace(first, notes=heading.notes + first.notes)], batches)


def _read_head(stream: BinaryIO, skip: int, origin: str) -> tuple[bytes, int, bool]:
    """The first lines after those to skip, their offset, and whether they are the whole text."""
    data, offset, ended = b"", 0, False
    while not ended and (skip or len(data.splitlines()) < _HEAD_LINES):
        size = max(_HEAD_BYTES, len(data))
        more = stream.read(size)
        data, ended = data + more, len(more) < size
        if offset == 0 and data.startswith(codecs.BOM_UTF8):
            data, offset = data[3:], 3
        if skip:
            skipped = data.splitlines(keepends=True)[: None if ended else -1][:skip]
            length = sum(map(len, skipped))
            data, offset, skip = data[length:], offset + length, skip - len(skipped)
        if len(data) > LONGEST_ROW:
            if len(data.splitlines()) < 2:
                raise too_long(Span(origin))
            break
    return data, offset, ended


def _has_unclear_points(heading: Heading) -> bool:
    """Semicolons are the habit of countries where 4.100 is over four thousand."""
    pointed = [cell for row in heading.body for cell in row.cells if "." in cell and is_number(cell)]
    return bool(pointed) and all(map(EITHER_WAY.fullmatch, pointed))


def _without_last_empty_lines(blocks: Iterator[Block]) -> Iterator[Block]:
    last = next(blocks, None)
    for block in blocks:
        yield last or block
        last = block
    if last and last.raw.strip():
        yield replace(last, raw=last.raw.rstrip())


def _after_blank_lines(lines: list[str], start: int, first_data: int) -> int:
    """The line after the header's last. Blank lines below it stay, to be counted."""
    while first_data > start and not lines[first_data - 1].strip(" \t\n,;|"):
        first_data -= 1
    return first_data


def _plain_columns(heading: Heading, spellings: dict[int, Spelling]) -> frozenset[int]:
    """The columns whose first cells are plain numbers. One parse can have only one decimal mark."""
    rows = [row.cells for row in heading.body[: 2 + 5000 // heading.width] if len(row.cells) == heading.width]
    commas = 2 * sum(spelling.decimal == "," for spelling in spellings.values()) > len(spellings)
    swap = str.maketrans(",.", ".,") if commas else {}
    return frozenset(
        position
        for position, spelling in spellings.items()
        if (spelling.decimal == ",") == commas
        and all(
            cell in spelling.missing_among_numbers
            or (PLAIN_NUMBER.fullmatch(cell.translate(swap)) and not CODE.fullmatch(cell))
            for cell in {cells[position] for cells in rows}
        )
    )


def _repeats(heading: Heading, position: int) -> bool:
    cells = [row.cells[position] for row in heading.body if len(row.cells) == heading.width]
    return 4 * len(set(cells)) < len(cells)


def _small_table(
    lines: list[str], separator: str, heading: Heading, spellings: dict[int, Spelling], origin: str, line: int
) -> Table | None:
    """A short file of nothing but plain numbers, which is read in less time than importing pyarrow takes."""
    cells = [text.split(None if separator == " " else separator) for text in lines]
    if len(heading.names) != heading.width or {len(row) for row in cells} != {heading.width}:
        return None
    if not all(PLAIN_NUMBER.fullmatch(cell.strip()) for row in cells for cell in row):
        return None
    texts = {name: [row[p].strip() for row in cells] for p, name in heading.names.items()}
    columns = {name: column_of_cells(texts[name], spellings[p]) for p, name in heading.names.items()}

    def text_of(name: str) -> object:
        from nnspec.tables.formats.arrow import from_strings

        return from_strings(texts[name])

    return Table(
        columns,
        len(cells),
        origin,
        heading.named,
        line_of=lambda row: line + row,
        notes=heading.notes,
        text_of=text_of,
    )


def _empty_table(heading: Heading, origin: str) -> Table:
    return Table({name: Numbers(np.empty(0)) for name in heading.names.values()}, 0, origin, heading.named)
