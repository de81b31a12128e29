"""An Excel workbook goes in; the table on one of its sheets comes out."""

import io
import re
import subprocess
import sys
import zipfile
from collections.abc import Collection
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nnspec.diagnostics import Span, error, nearest
from nnspec.extras import require
from nnspec.ir.sources import Reading
from nnspec.tables.memory import available_memory, require_memory
from nnspec.tables.readers import arrow
from nnspec.tables.readers.cell_text import Spelling, tidy
from nnspec.tables.readers.head import HEAD_ROWS, Row
from nnspec.tables.readers.heading import Heading, find_heading
from nnspec.tables.readers.joining import blank_rows_note, repeated_header_note
from nnspec.tables.readers.names import folded
from nnspec.tables.table import Table

_BYTES_PER_CELL = 64  # the reader holds a sheet as a dense grid, and we hold its text
_TABLE_CELLS = 100  # more than a cover sheet or a page of notes has
_ERRORS = {
    "Div0": "#DIV/0!",
    "NA": "#N/A",
    "Name": "#NAME?",
    "Null": "#NULL!",
    "Num": "#NUM!",
    "Ref": "#REF!",
}
_TRIAL = """
import sys, fastexcel
if sys.platform == "linux":
    import resource
    resource.setrlimit(resource.RLIMIT_DATA, (int(sys.argv[1]), resource.getrlimit(resource.RLIMIT_DATA)[1]))
fastexcel.read_excel(sys.stdin.buffer.read())
"""


@dataclass(frozen=True)
class _Sheet:
    name: str
    visible: bool
    columns: list[pa.Array]  # text, from the sheet's first row
    rows: np.ndarray  # those that are not blank
    used: list[int]  # the columns that are not

    @property
    def size(self) -> float:
        """Its cells, not counting the first column: a page of notes has no other."""
        return len(self.rows) * max(len(self.used) - 1, 0.001)

    def head(self) -> list[Row]:
        rows = self.rows[:HEAD_ROWS]
        cells = [column.take(arrow.from_numpy(rows)).to_pylist() for column in self.columns]
        tidied = ([tidy(cell or "") for cell in row] for row in zip(*cells, strict=True))
        return [Row(int(index) + 1, row) for index, row in zip(rows, tidied, strict=True) if any(row)]


def read_excel(
    data: bytes, origin: str, reading: Reading, header: tuple[str, ...] | None, known: Collection[str]
) -> Table:
    fastexcel = require("fastexcel", "excel", "reading an Excel file")
    if data.startswith(b"PK"):
        _require_room(data, origin)
    else:
        _try_apart(data)
    book = fastexcel.read_excel(data)
    sheet = _choose(book, origin, reading, header or known)
    spelling = Spelling.of(reading)
    heading = find_heading(sheet.head(), origin, spelling, header, known, _used_below_head(sheet))
    rows = sheet.rows[sheet.rows >= (heading.above.line if heading.above else 0)]
    blank = int(rows[-1] - rows[0]) + 1 - len(rows) if len(rows) else 0
    repeats = _repeats_of_header(sheet, heading, rows)
    rows = np.setdiff1d(rows, repeats, assume_unique=True)
    texts = {name: sheet.columns[p].take(arrow.from_numpy(rows)) for p, name in heading.names.items()}
    spellings = heading.spellings(spelling, stored=True)
    spellings = {p: _as_stored(texts[name], spellings[p]) for p, name in heading.names.items()}
    columns = {name: arrow.column_of_text(texts[name], spellings[p]) for p, name in heading.names.items()}
    notes = heading.notes + blank_rows_note(blank) + repeated_header_note(len(repeats))
    if reading.sheet is None and sheet.name != book.sheet_names[0]:
        notes = (f'read the sheet "{sheet.name}"', *notes)
    return Table(
        columns,
        len(rows),
        origin,
        heading.named,
        line_of=lambda row: int(rows[row]) + 1,
        notes=notes,
        text_of=texts.__getitem__,
    )


def _repeats_of_header(sheet: _Sheet, heading: Heading, rows: np.ndarray) -> np.ndarray:
    """As where one table was pasted below another."""
    if heading.header is None or len(heading.header.filled) < 2:
        return rows[:0]
    for position in heading.names:
        if heading.header.cells[position] and len(rows):
            column = sheet.columns[position]
            same = pc.equal(column.take(arrow.from_numpy(rows)), column[heading.header.line - 1])
            rows = rows[arrow.to_numpy(same.cast(pa.int8()), 0) > 0]
    return rows


def _as_stored(text: pa.Array, spelling: Spelling) -> Spelling:
    """No stored number reads as 3.750, so beside decimal commas such a column is text with thousands."""
    is_text = spelling.decimal == "," and pc.match_substring_regex(text, r"\d\.\d\d0$").true_count
    return spelling if is_text else spelling.stored()


def _used_below_head(sheet: _Sheet) -> list[int]:
    if len(sheet.rows) <= HEAD_ROWS:
        return []
    return [p for p in sheet.used if _filled(sheet.columns[p].slice(sheet.rows[HEAD_ROWS])).any()]


def _choose(book: Any, origin: str, reading: Reading, known: Collection[str]) -> _Sheet:
    """The sheet that is named, or the first with the expected columns, or the first with a table."""
    names, skip = book.sheet_names, reading.skip or 0
    if reading.sheet is not None:
        matches = [name for name in names if folded(name) == folded(reading.sheet)]
        if not matches:
            near = nearest(reading.sheet, names)
            fix = (
                f'did you mean "{near}"?' if near else "its sheets are " + ", ".join(f'"{n}"' for n in names)
            )
            raise error(f'the workbook has no sheet "{reading.sheet}"', Span(origin), fix)
        return _load(book, matches[0], skip)
    wanted, sheets = set(map(folded, known)), []
    for name in names:
        sheet = _load(book, name, skip)
        if not sheet.visible:
            continue
        if not wanted and sheet.size >= _TABLE_CELLS:
            return sheet
        if wanted and any(wanted <= set(map(folded, row.cells)) for row in sheet.head()[:30]):
            return sheet
        sheets.append(sheet)
    if not sheets:
        raise error("the workbook has no visible sheet", Span(origin), 'name one, as in sheet "Data"')
    enough = min(max(sheet.size for sheet in sheets) / 3, _TABLE_CELLS)
    return next(sheet for sheet in sheets if sheet.size >= enough)


def _load(book: Any, name: str, skip: int) -> _Sheet:
    sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
    visible, (text, faults) = sheet.visible == "visible", sheet.to_arrow_with_errors()
    values = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_arrow()
    columns = [_exact(cells, numbers) for cells, numbers in zip(text.columns, values.columns, strict=True)]
    _show_errors(columns, faults.errors if faults else [])
    filled = [_filled(column) for column in columns]
    used = [position for position, cells in enumerate(filled) if cells[skip:].any()]
    if not used:
        return _Sheet(name, visible, [], np.empty(0, np.intp), [])
    rows = np.flatnonzero(reduce(np.logical_or, filled))
    return _Sheet(
        name, visible, columns[used[0] : used[-1] + 1], rows[rows >= skip], [p - used[0] for p in used]
    )


def _filled(column: pa.Array) -> np.ndarray:
    return arrow.to_numpy(pc.binary_length(pc.utf8_trim_whitespace(column)), 0) > 0


def _exact(text: pa.Array, numbers: pa.Array) -> pa.Array:
    """fastexcel rounds a number's text to nine decimals, and spells booleans and dates unlike Excel."""
    plain = pc.match_substring_regex(text, r"^-?[0-9]+(\.[0-9]+)?$")
    shown = pc.if_else(plain, text, pa.nulls(len(text), text.type)).cast(pa.float64())
    text = pc.coalesce(pc.if_else(pc.not_equal(shown, numbers), numbers.cast(pa.string()), text), text)
    boolean = pc.and_(pc.match_substring_regex(text, "^(true|false)$"), numbers.is_valid())
    text = pc.if_else(boolean, pc.ascii_upper(text), text)
    return pc.replace_substring_regex(text, r"^(\d{4}-\d\d-\d\d) 00:00:00$", r"\1")


def _show_errors(columns: list[pa.Array], faults: list[Any]) -> None:
    """Give error cells the text that they have in a CSV file, so that they are not taken for empty."""
    changed: dict[int, list[str]] = {}
    for fault in faults:
        row, position = fault.offset_position
        if position not in changed:
            changed[position] = [cell or "" for cell in columns[position].to_pylist()]
        kind = re.search(r"Error\((\w+)\)", fault.detail)
        changed[position][row] = _ERRORS.get(kind[1] if kind else "", "#VALUE!")
    for position, cells in changed.items():
        columns[position] = arrow.from_strings(cells)


def _try_apart(data: bytes) -> None:
    """A damaged .xls file can make the library abort or fill memory, so another process opens it first."""
    room = min(available_memory(), 2**30 + 100 * len(data))
    command = [sys.executable, "-P", "-c", _TRIAL, str(room)]
    if subprocess.run(command, input=data, capture_output=True, check=False).returncode:
        raise ValueError("it cannot be opened (a workbook with a password cannot be, either)")


def _require_room(data: bytes, origin: str) -> None:
    """One stray cell in a far corner makes the grid huge, however small the file is."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        require_memory(4 * sum(entry.file_size for entry in archive.infolist()), "the workbook", Span(origin))
        for name in archive.namelist():
            if "worksheets/" not in name or not name.endswith(".xml"):
                continue
            xml = archive.read(name)
            # A cell that closes itself is only formatted, and takes no room.
            cells = re.findall(rb' r="([A-Z]+)(\d{1,12})"[^>]*+(?<!/)>', xml)
            letters = max({cell[0] for cell in cells}, key=lambda own: (len(own), own), default=b"")
            width = reduce(lambda total, letter: 26 * total + letter - 64, letters[:12], 0)
            height = max(map(int, {cell[1] for cell in cells}), default=0)
            require_memory(
                _BYTES_PER_CELL * width * height,
                f"a sheet that reaches column {letters[:12].decode()} and row {height:,}",
                Span(origin),
                "delete any stray cells far from the table, or save it as CSV",
            )
