"""Blocks of delimited text go in; pyarrow parses them, several at a time; a Table for each comes out."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from nnspec.support.diagnostics import Span, error
from nnspec.tables.cells.columns import column_of_values, column_of_words, ragged
from nnspec.tables.cells.text import Spelling
from nnspec.tables.formats import arrow
from nnspec.tables.formats.blocks import Block, decoded, regular_text, unix_lines
from nnspec.tables.formats.joining import blank_rows_note, repeated_header_note
from nnspec.tables.layout.heading import Heading
from nnspec.tables.table import Numbers, Table, Words

_MOST_THREADS = 4  # each holds a block, and beyond this the cutting of blocks sets the pace

_FOOTER = re.compile(r"```|\(\d+ rows?(?: affected)?\)")  # of a pasted block, or of an SQL tool's output


@dataclass(frozen=True)
class Layout:
    origin: str
    separator: str
    heading: Heading
    spellings: dict[int, Spelling]
    floats: frozenset[int]  # the columns that look like plain numbers, and are tried as such first
    words: frozenset[int]  # those that repeat a few words, or a few numbers that name classes
    labels: frozenset[int]  # the columns whose text is likely to be asked for, and so is kept
    padded: bool  # a space follows each separator
    header_line: bytes  # as written; files that were joined end to end repeat it
    reread: Callable[[int, int], bytes] | None  # offset, length -> bytes; None if the source is read once
    every_row: bool  # a row of empty cells is a row


def parse_blocks(blocks: Iterable[Block], layout: Layout) -> Iterator[Table]:
    threads = min(pa.cpu_count(), _MOST_THREADS)
    if threads == 1:
        yield from (_Batch(block, layout).table() for block in blocks)
        return
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[Table]] = deque()
        for block in blocks:
            running.append(pool.submit(_Batch(block, layout).table))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


class _Batch:
    """One block. It outlives its parsing, to give lines and text on demand."""

    def __init__(self, block: Block, layout: Layout) -> None:
        self.block, self.layout, self.length = block, layout, len(block.raw)
        self.skipped: list[int] = []  # blank rows of the wrong width, which the parser leaves out
        self.headers = 0  # those among them that were repeats of the header
        self.kept: np.ndarray | None = None  # the parser's rows that are not blank, if any are

    def table(self) -> Table:
        layout, heading = self.layout, self.layout.heading
        if not self.block.raw.isascii():
            decoded(self.block.raw, layout.origin, self.block.first_line)
        data = self._data()
        try:
            parsed = self._parse(data, guess=True)
        except pa.ArrowInvalid:
            parsed = self._parse(data)
        self._refuse_filled_padding(parsed)
        columns = {name: self._column(parsed, position) for position, name in heading.names.items()}
        rows, blank = parsed.num_rows, self._blank_rows(data, columns.values(), parsed.num_rows)
        kept = None
        if blank:
            kept = np.delete(np.arange(rows), blank)
            columns = {name: column.take(kept) for name, column in columns.items()}
        self.kept = kept
        if layout.reread:
            self.block = replace(self.block, raw=b"")
        return Table(
            columns,
            rows - len(blank),
            layout.origin,
            heading.named,
            line_of=lambda row: self._place(row if kept is None else kept[row]).line,
            notes=blank_rows_note(len(blank) + len(self.skipped) - self.headers)
            + repeated_header_note(self.headers),
            text_of=self._verbatim,
        )

    def _data(self) -> bytes:
        block, reread = self.block, self.layout.reread
        raw = reread(block.offset, self.length) if reread and not block.raw else block.raw
        header = self.layout.header_line.rstrip(b"\n")
        if header and self.layout.heading.width > 1 and header in raw:
            repeat = rb"(?m)^(?:\xef\xbb\xbf)?%s$" % re.escape(header)
            raw, self.headers = re.subn(repeat, b" ", unix_lines(raw))
        return regular_text(raw, self.layout.separator, block.padded_quotes)

    def _parse(self, data: bytes, guess: bool = False, only: int | None = None) -> pa.Table:
        layout, width, floats = self.layout, self.layout.heading.width, self.layout.floats
        skipped: list[int] = []
        faults: list[csv.InvalidRow] = []

        def judge(row: csv.InvalidRow) -> str:
            if self._is_blank(row.text) or _FOOTER.fullmatch(row.text.strip()):
                skipped.append(row.number - 1)
                return "skip"
            faults.append(row)
            return "error"

        spelling = layout.spellings[min(floats)] if floats else Spelling()
        positions = range(width) if only is None else [only]
        # A dictionary is the quicker form of a column that is expected to hold words.
        kinds = dict.fromkeys(positions, pa.string())
        if guess:
            kinds |= dict.fromkeys(floats, pa.float64())
            kinds |= dict.fromkeys(layout.words, pa.dictionary(pa.int32(), pa.string()))
        try:
            parsed = csv.read_csv(
                pa.BufferReader(data),
                csv.ReadOptions(
                    column_names=list(map(str, range(width))), use_threads=False, block_size=len(data) + 1
                ),
                csv.ParseOptions(
                    delimiter=layout.separator,
                    quote_char='"' if b'"' in data else False,
                    newlines_in_values=self.block.row_lines is not None,
                    ignore_empty_lines=False,
                    invalid_row_handler=judge,
                ),
                csv.ConvertOptions(
                    check_utf8=False,
                    column_types={str(position): kind for position, kind in kinds.items()},
                    include_columns=[] if only is None else [str(only)],
                    null_values=[pad + word for word in spelling.missing_among_numbers for pad in ("", " ")],
                    decimal_point=spelling.decimal or ".",
                ),
            )
        except pa.ArrowInvalid:
            if not faults:
                raise
            span = Span(layout.origin, self.block.line_of(faults[0].number - 1))
            raise ragged(faults[0].actual_columns, width, span) from None
        self.skipped = skipped
        return parsed

    def _column(self, parsed: pa.Table, position: int) -> Numbers | Words:
        cells, spelling = arrow.whole(parsed.column(position)), self.layout.spellings[position]
        written = partial(self._written, position)
        if cells.type == pa.float64():
            if (values := arrow.checked_floats(cells)) is not None:
                return column_of_values(values, spelling, written)
            cells = self._text(position)
        if pa.types.is_dictionary(cells.type):
            return column_of_words(*arrow.factorize(cells), spelling)
        keep = position in self.layout.labels
        return arrow.column_of_text(cells, spelling, None if keep else written)

    def _text(self, position: int) -> pa.Array:
        return arrow.whole(self._parse(self._data(), only=position).column(0))

    def _written(self, position: int) -> Words:
        return arrow.words_of_text(self._text(position), self.layout.spellings[position])

    def _verbatim(self, name: str) -> pa.Array:
        text = self._text(next(p for p, own in self.layout.heading.names.items() if own == name))
        text = pc.ascii_ltrim(text, " ") if self.layout.padded else text
        return text if self.kept is None else text.take(arrow.from_numpy(self.kept))

    def _in_block(self, rows: np.ndarray) -> np.ndarray:
        """The parser's rows, counted among all of the block's."""
        before = np.array(self.skipped, np.intp) - np.arange(len(self.skipped))
        return rows + np.searchsorted(before, rows, side="right")

    def _place(self, row: int) -> Span:
        return Span(self.layout.origin, self.block.line_of(int(self._in_block(np.array(row)))))

    def _is_blank(self, row: str) -> bool:
        # Alone on its line, "" is how writers tell a missing cell from a blank line.
        quotes = '"' if self.layout.heading.width > 1 else ""
        return not row.strip(f" \t\xa0\0\x1a{self.layout.separator}{quotes}")

    def _blank_rows(self, data: bytes, columns: Iterable[Numbers | Words], count: int) -> list[int]:
        """A row of NA is data; a row with nothing written in it is not."""
        rows = None
        for column in columns:
            rows = np.flatnonzero(column.missing()) if rows is None else rows[column.missing(rows)]
            if not len(rows):
                return []
        rows = np.arange(count) if rows is None else rows
        lines = self._in_block(rows)
        lines = lines if self.block.row_lines is None else self.block.row_lines[lines]
        texts = data.split(b"\n")
        is_dropped = self._is_no_row if self.layout.every_row else self._is_blank
        return [int(row) for row, line in zip(rows, lines, strict=True) if is_dropped(texts[line].decode())]

    def _is_no_row(self, line: str) -> bool:
        """An empty line is a row only in a table of one column."""
        return self.layout.heading.width > 1 and self.layout.separator not in line and self._is_blank(line)

    def _refuse_filled_padding(self, parsed: pa.Table) -> None:
        heading = self.layout.heading
        for position in set(range(heading.width)) - heading.names.keys():
            cells = pc.utf8_trim_whitespace(arrow.whole(parsed.column(position)))
            if len(filled := np.flatnonzero(arrow.to_numpy(pc.binary_length(cells)))):
                raise error(
                    f"this row has a cell in column {position + 1}, which has no name and is empty above",
                    self._place(filled[0]),
                    "remove the cell, or name the column in the file's header or with `header`",
                )
