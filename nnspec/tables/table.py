"""The table that every reader gives and every encoding takes: named columns in NumPy arrays."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nnspec.support.diagnostics import Span

Selection = np.ndarray | slice  # row indices
_ALL = slice(None)


@dataclass(frozen=True)
class Notation:
    """How a reader took a column's text for numbers. A model that knows better has the text read again."""

    shown: frozenset[str] = frozenset()  # the decimal marks that its cells show, or else its neighbours'
    assumed: frozenset[str] = frozenset()  # those under which cells such as 1,250 may have been read
    certain: bool = True  # the user gave the mark, or the source stores real numbers
    unclear: bool = False  # a cell could be read either way, and nothing shows which
    units: frozenset[str] = frozenset()  # with "" for numbers written without one
    groupings: frozenset[str] = frozenset()
    bare: bool = True  # digits, a sign and a decimal point are all that the cells have
    padded: bool = False  # a whole number has a leading zero
    ticks: float = 1  # in a second, where the source stores durations

    def __or__(self, other: Notation) -> Notation:
        if self is other:
            return self
        return Notation(
            self.shown | other.shown,
            self.assumed | other.assumed,
            self.certain and other.certain,
            self.unclear or other.unclear,
            self.units | other.units,
            self.groupings | other.groupings,
            self.bare and other.bare,
            self.padded or other.padded,
            max(self.ticks, other.ticks),
        )


STORED = Notation()  # of real numbers, which were never text


def code_counts(codes: np.ndarray, length: int = 0) -> np.ndarray:
    """How many rows have each code. Missing cells, which are -1, are not counted."""
    return np.bincount(codes + 1, minlength=length + 1)[1:]


@dataclass(frozen=True)
class Words:
    """A column with at least one cell that is not a number. Cells are trimmed.

    `NA` is still a word here, since it may be a code: `cells.cells_of` decides.
    """

    codes: np.ndarray  # int32 indices into `words`; -1 is a missing cell
    words: tuple[str, ...]  # distinct; after `take`, some may be unused
    numbers: np.ndarray  # each word's value in float64, or NaN if it is not a finite number
    dates: bool = False
    notation: Notation = STORED

    def take(self, rows: Selection) -> Words:
        return replace(self, codes=self.codes[rows])

    def missing(self, rows: Selection = _ALL) -> np.ndarray:
        return self.codes[rows] < 0

    def counts(self) -> np.ndarray:
        """How many rows have each word."""
        return code_counts(self.codes, len(self.words))


@dataclass(frozen=True)
class Numbers:
    """A column whose cells are all numbers or missing."""

    values: np.ndarray  # any real dtype, perhaps a strided view; NaN is a missing cell; may hold inf
    # The cells as the file spells them ("007", "1.0"), for labels. None where the source holds no text.
    written: Callable[[], Words] | None = None
    notation: Notation = STORED

    def take(self, rows: Selection) -> Numbers:
        written = self.written
        return Numbers(self.values[rows], (lambda: written().take(rows)) if written else None, self.notation)

    def missing(self, rows: Selection = _ALL) -> np.ndarray:
        return np.isnan(self.values[rows])


@dataclass(frozen=True)
class Table:
    columns: dict[str, Numbers | Words]  # in the source's order
    rows: int
    origin: str  # the file, or a word such as "X", for messages
    named: bool = True  # False: the source has no names, and the reader made these up
    outputs: int = 0  # how many of the last columns the format itself marks as outputs
    matrix: np.ndarray | None = None  # if given, the first columns are views of this array's columns
    # A row of the source -> its line, from 1. May be slow: it is called for messages alone.
    line_of: Callable[[int], int] | None = None
    source_rows: np.ndarray | None = None  # after `take`, each row's index in the source
    notes: tuple[str, ...] = field(default=())  # what the reader skipped, such as "2 blank rows dropped"
    # A row of the source -> its place, where `origin` and `line_of` cannot say it, as among shards.
    place_of: Callable[[int], Span] | None = None
    text_of: Callable[[str], Any] | None = None  # serves `readers.verbatim`
    not_missing: tuple[str, ...] = ()  # words that mean missing in the training rows, but not in these
    index: Callable[[], Table] | None = None  # a data frame's named index, for all the source's rows

    def place(self, row: int) -> Span:
        source_row = int(row if self.source_rows is None else self.source_rows[row])
        if self.place_of is not None:
            return self.place_of(source_row)
        if self.line_of is None:
            return Span(f"{self.origin}, row {source_row + 1}")
        return Span(self.origin, self.line_of(source_row))

    def take(self, rows: Selection) -> Table:
        source_rows = (np.arange(self.rows) if self.source_rows is None else self.source_rows)[rows]
        matrix = None if self.matrix is None else self.matrix[rows]
        shared = 0 if matrix is None else matrix.shape[1]
        columns = {
            name: Numbers(matrix[:, index]) if matrix is not None and index < shared else column.take(rows)
            for index, (name, column) in enumerate(self.columns.items())
        }
        return replace(self, columns=columns, rows=len(source_rows), matrix=matrix, source_rows=source_rows)
