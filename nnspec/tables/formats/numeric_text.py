"""Text that holds only numbers goes in: FANN's training format gives a Table, and a bare matrix an array."""

import re

import numpy as np

from nnspec.support.diagnostics import Span, error
from nnspec.support.wording import plural
from nnspec.tables.cells.columns import ragged
from nnspec.tables.cells.text import Spelling
from nnspec.tables.formats.objects import paired, table_of
from nnspec.tables.table import Table

Lines = list[tuple[int, str]]  # each with its number


def is_fann(head: bytes, whole: bool) -> bool:
    """Whether a line of three counts is followed by lines of as many inputs and outputs as it says."""
    first = re.match(rb"(?:\xef\xbb\xbf)?\s*(\d{1,12})[ \t]+(\d{1,9})[ \t]+(\d{1,9})[ \t]*[\r\n]", head)
    if not first:
        return False
    rows, inputs, outputs = map(int, first.groups())
    lines = head[first.end() :].splitlines()[: None if whole else -1]
    counts = [count for line in lines if (count := len(line.split()))]
    if not counts:
        return not whole  # a line too long for the head is not one of three numbers
    if set(counts) == {3}:  # a plain table of three columns looks the same
        return inputs == outputs == 3 and (len(counts) == 2 * rows if whole else len(counts) < 2 * rows)
    return counts[:2] == [inputs, outputs][: len(counts)] or counts[0] == inputs + outputs != 3


def read_fann(text: str, origin: str, spelling: Spelling) -> Table:
    (top, counts), *lines = _filled_lines(text)
    rows, inputs, outputs = map(int, counts.split())
    step = 1 if lines and len(lines[0][1].split()) == inputs + outputs else 2
    if step == 1:
        X, y = np.hsplit(matrix_of_lines(lines, origin, inputs + outputs), [inputs])
    else:
        X, y = matrix_of_lines(lines[::2], origin, inputs), matrix_of_lines(lines[1::2], origin, outputs)
    if len(lines) != step * rows:
        raise error(
            f"this FANN file promises {plural(rows, 'example')}, but holds {len(lines) // step:,}",
            Span(origin, top),
            "correct the count, or copy the file again if it was cut off",
        )
    table = paired(table_of(X, origin, spelling), table_of(y, origin, spelling))
    numbers = np.array([number for number, _ in lines[::step]])
    return Table(table.columns, rows, origin, False, outputs, table.matrix, lambda row: int(numbers[row]))


def read_matrix(text: str, origin: str) -> np.ndarray:
    lines = [
        (n, re.sub("[,;]", " ", line)) for n, line in _filled_lines(text) if line.lstrip()[0] not in "#%"
    ]
    if not lines:
        raise error("the file holds no numbers", Span(origin))
    return matrix_of_lines(lines, origin)


def matrix_of_lines(lines: Lines, origin: str, width: int | None = None) -> np.ndarray:
    if not lines:
        return np.empty((0, width or 0))
    width = len(lines[0][1].split()) if width is None else width
    for number, line in lines:
        if (count := len(line.split())) != width or not count:
            raise ragged(count, width, Span(origin, number))
    try:
        return np.loadtxt([line for _, line in lines], ndmin=2, comments=None)
    except ValueError as fault:
        found = re.match(r"could not convert string (.*) to float64 at row (\d+)", str(fault))
        if not found:
            raise
        raise error(f"{found[1]} is not a number", Span(origin, lines[int(found[2])][0])) from None


def _filled_lines(text: str) -> Lines:
    return [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
