"""A stream of UTF-8 text goes in; blocks of whole rows come out, each knowing its lines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from nnspec.support.diagnostics import Span, SpecError, error

LONGEST_ROW = 64 * 2**20
_NEWLINE, _QUOTE, _SPACE, _TAB = b'\n" \t'
_NOWHERE = np.empty(0, np.intp)


@dataclass(frozen=True)
class Block:
    raw: bytes  # as in the stream
    offset: int
    first_line: int
    row_lines: np.ndarray | None  # each row's line, from 0, where a quoted cell spans lines
    padded_quotes: bool  # some quoted cell has spaces before it

    def line_of(self, row: int) -> int:
        return self.first_line + int(row if self.row_lines is None else self.row_lines[row])


def unix_lines(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def decoded(data: bytes, origin: str, first_line: int = 1) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as fault:
        line = first_line + unix_lines(data[: fault.start]).count(b"\n")
        raise not_text("UTF-8", Span(origin, line)) from None


def not_text(encoding: str, span: Span) -> SpecError:
    return error(
        f"the file is not {encoding} text",
        span,
        'name its encoding after its path, as in encoding "cp1252", "gbk" or "utf-16", or save it as UTF-8',
    )


def cut_blocks(
    pending: bytes, stream: BinaryIO, offset: int, line: int, separator: str, size: int, origin: str
) -> Iterator[Block]:
    """`pending` was already read from the stream; it starts a row, at that offset and line."""
    ended = False
    while not ended:
        more = stream.read(max(size, len(pending)))
        ended = len(more) < size  # a buffered stream gives less only at its end
        data = pending + more
        # A last CR may be half of a line end.
        end = len(data) if ended else max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
        text = np.frombuffer(data, np.uint8, end)
        opens, closes, padding = _quoted_cells(data, text, separator)
        line_ends, row_lines = _line_ends(data, text), None
        if len(opens):
            breaks = np.flatnonzero(line_ends)
            inside = np.searchsorted(opens, breaks) > np.searchsorted(closes, breaks)
            if stray := _stray_quotes(text, opens, closes, breaks[inside], separator, ended):
                raise _open_quote(Span(origin, line + int(np.searchsorted(breaks, stray[0]))))
            row_ends = np.flatnonzero(~inside)
            row_lines = np.append(0, row_ends + 1) if inside.any() else None
            if not ended:
                end = int(breaks[row_ends[-1]]) + 1 if len(row_ends) else 0
        if end:
            yield Block(data[:end], offset, line, row_lines, len(padding) > 0)
            offset, line = offset + end, line + int(np.count_nonzero(line_ends[:end]))
        pending = data[end:]
        if len(pending) > LONGEST_ROW:
            raise _open_quote(Span(origin, line)) if len(opens) else too_long(Span(origin, line))


def too_long(span: Span) -> SpecError:
    return error(f"this row is longer than the limit of {LONGEST_ROW >> 20} MB", span)


def regular_text(raw: bytes, separator: str, padded_quotes: bool) -> bytes:
    """The rows with LF line ends, single separators for runs of spaces, and no spaces before quotes."""
    data = unix_lines(raw)
    data = data if data.endswith(b"\n") else data + b"\n"
    text = np.frombuffer(data, np.uint8)
    if separator != " ":
        return np.delete(text, _quoted_cells(data, text, separator)[2]).tobytes() if padded_quotes else data
    gap = (text == _SPACE) | (text == _TAB)
    opens, closes, _ = _quoted_cells(data, text, separator)
    if len(opens):
        steps = np.zeros(len(text) + 1, np.int8)
        steps[opens], steps[closes] = 1, -1
        gap &= np.cumsum(steps[:-1], dtype=np.int8) == 0
    # Keep the last space of each run, unless it ends its line; then drop those that start one.
    keep = ~gap
    keep[:-1] |= keep[1:] & (text[1:] != _NEWLINE)
    squeezed = np.where(gap, np.uint8(_SPACE), text)[keep]
    leading = gap[keep]
    leading[1:] &= squeezed[:-1] == _NEWLINE
    return squeezed[~leading].tobytes()


def _open_quote(span: Span) -> SpecError:
    return error(
        "a quote opens a cell here and is not closed",
        span,
        'close it; a quote inside a quoted cell is written twice, as in "5"" disk"',
    )


def _line_ends(data: bytes, text: np.ndarray) -> np.ndarray:
    ends = text == _NEWLINE
    if b"\r" in data:
        returns = text == ord("\r")
        returns[:-1] &= ~ends[1:]
        ends |= returns
    return ends


def _edges(separator: str) -> bytes:
    return b"\r\n" + (b" \t" if separator == " " else separator.encode())


def _quoted_cell(separator: str) -> re.Pattern[bytes]:
    padding = b"" if separator == " " else b" *+"
    return re.compile(rb'(?<![^%s])%s(")(?:[^"]++|"")*+("|\Z)' % (re.escape(_edges(separator)), padding))


def _among(text: np.ndarray, allowed: bytes) -> np.ndarray:
    table = np.zeros(256, bool)
    table[list(allowed)] = True
    return table[text]


def _quoted_cells(data: bytes, text: np.ndarray, separator: str) -> tuple[np.ndarray, ...]:
    """Where quotes open and close, and the spaces before them. An unclosed one closes at the end."""
    if b'"' not in data:
        return _NOWHERE, _NOWHERE, _NOWHERE
    quotes = np.flatnonzero(text == _QUOTE)
    opens = quotes[::2]
    before = opens[opens > 0] - 1
    padding = before[~_among(text[before], _edges(separator) + b'"')]
    if (text[padding] == _SPACE).all() and _among(text[padding - 1], _edges(separator)).all():
        return opens, np.append(quotes[1::2], len(text))[: len(opens)], padding
    # Quotes do not simply alternate: some are plain text, as in 5" disk.
    cells = _quoted_cell(separator).finditer(data, 0, len(text))
    found = np.array([(cell.start(), cell.start(1), cell.start(2)) for cell in cells], np.intp).reshape(-1, 3)
    spaces = [at for start, end, _ in found[found[:, 0] < found[:, 1]].tolist() for at in range(start, end)]
    return found[:, 1], found[:, 2], np.array(spaces, np.intp)


def _stray_quotes(
    text: np.ndarray, opens: np.ndarray, closes: np.ndarray, inner: np.ndarray, separator: str, ended: bool
) -> list[int]:
    """Opening quotes that would swallow the rows below them."""
    spanning = np.unique(np.searchsorted(opens, inner) - 1)
    spanning = spanning[closes[spanning] < len(text) - 1]
    strays = opens[spanning[~_among(text[closes[spanning] + 1], _edges(separator) + b'" ')]].tolist()
    return [*strays, opens[-1]] if ended and len(opens) and closes[-1] == len(text) else strays
