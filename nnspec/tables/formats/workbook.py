"""A workbook's bytes go in; out comes what its cells' values do not tell: merges and formulas never run."""

import io
import json
import re
import subprocess
import sys
import zipfile
from dataclasses import dataclass, field
from functools import reduce
from xml.etree import ElementTree

from nnspec.support.diagnostics import Span, require
from nnspec.support.memory import available_memory, require_memory

Range = tuple[int, int, int, int]  # the top row and left column, then the bottom and right, each from 0

_BYTES_PER_CELL = 64  # the reader holds a sheet as a dense grid, and we hold its text
_MERGE = re.compile(rb'mergeCell ref="([A-Z]{1,3})(\d{1,7}):([A-Z]{1,3})(\d{1,7})"')
_FORMULA = re.compile(
    rb' r="([A-Z]{1,3})(\d{1,7})"([^<>]*+)>\s*<(?:\w+:)?f\b[^<>]*+>(?:([^<]*+)</(?:\w+:)?f>)?'
    rb"\s*(?:<(?:\w+:)?v\b[^<>]*+>([^<]*+))?"
)
# It looks back from the tag, since a sheet is full of points.
_UNCLEAR_TEXT = re.compile(rb"t>(?:(?<=\.\d{3}</t>)|(?<=\.\d{3} </t>)|(?<=\.\d{3}</x:t>))")
_TRIAL = """
import io, json, sys, fastexcel, python_calamine
if sys.platform == "linux":
    import resource
    resource.setrlimit(resource.RLIMIT_DATA, (int(sys.argv[1]), resource.getrlimit(resource.RLIMIT_DATA)[1]))
data = sys.stdin.buffer.read()
fastexcel.read_excel(data)
book = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
sheets = (book.get_sheet_by_name(name, load_merged_cells=True) for name in book.sheet_names)
json.dump({sheet.name: sheet.merged_cell_ranges for sheet in sheets}, sys.stdout)
"""


@dataclass(frozen=True)
class SheetFormula:
    row: int  # from 0
    column: int
    cell: str  # such as C2
    text: str

    @property
    def is_summary(self) -> bool:
        """Whether it covers a range of its own column, as AutoSum's do."""
        letters = self.cell.rstrip("0123456789")
        return re.search(rf"\b{letters}\d+:{letters}\d", self.text.replace("$", "")) is not None


@dataclass(frozen=True)
class Markup:
    """By the name of the sheet."""

    merges: dict[str, list[Range]] = field(default_factory=dict)
    never_run: dict[str, list[SheetFormula]] = field(default_factory=dict)
    has_unclear_text: bool = True  # a cell of text may look like the number 1.250
    charts: frozenset[str] = frozenset()  # the sheets that hold a chart and no cells


def read_markup(data: bytes, origin: str) -> Markup:
    """Also refuses a workbook that is too large or too damaged to hand to the library."""
    return _of_xlsx(data, origin) if data.startswith(b"PK") else _of_xls(data)


def _of_xls(data: bytes) -> Markup:
    """A damaged .xls file can make the library abort or fill memory, so another process opens it first."""
    require("python_calamine", "excel", "reading an .xls file")
    room = min(available_memory(), 2**30 + 100 * len(data))
    command = [sys.executable, "-P", "-c", _TRIAL, str(room)]
    trial = subprocess.run(command, input=data, capture_output=True, check=False)
    if trial.returncode:
        raise ValueError("it cannot be opened (a workbook with a password cannot be, either)")
    sheets = json.loads(trial.stdout)
    return Markup({name: [(*first, *last) for first, last in own or ()] for name, own in sheets.items()})


def _of_xlsx(data: bytes, origin: str) -> Markup:
    merges, never_run, has_unclear_text = {}, {}, False
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        require_memory(4 * sum(entry.file_size for entry in archive.infolist()), "the workbook", Span(origin))
        if "xl/workbook.xml" not in archive.namelist():  # a binary workbook
            return Markup()
        book = archive.read("xl/workbook.xml")
        sheets = _sheet_names(book, archive.read("xl/_rels/workbook.xml.rels"))
        for path in archive.namelist():
            if path.endswith(".xml") and ("worksheets/" in path or "sharedstrings" in path.lower()):
                xml = archive.read(path)
                has_unclear_text |= bool(_UNCLEAR_TEXT.search(xml))
                if "worksheets/" in path:
                    _require_room(xml, origin)
                    name = sheets.get(_file_of(path), "")
                    found = _MERGE.findall(xml, max(0, xml.rfind(b"sheetData>")))
                    merges[name] = [(int(r) - 1, _column(c), int(s) - 1, _column(d)) for c, r, d, s in found]
                    never_run[name] = _never_run(xml, b'fullCalcOnLoad="1"' in book)
    charts = frozenset(name for file, name in sheets.items() if file.startswith("chartsheets/"))
    return Markup(merges, never_run, has_unclear_text, charts)


def _file_of(path: str) -> str:
    """With its folder, since chartsheets/sheet1.xml may stand beside worksheets/sheet1.xml."""
    return "/".join(path.split("/")[-2:])


def _sheet_names(book: bytes, relations: bytes) -> dict[str, str]:
    """By the name of the file that holds each."""
    files = {own.get("Id"): _file_of(own.get("Target", "")) for own in ElementTree.fromstring(relations)}
    return {
        files.get(value, ""): sheet.get("name", "")
        for sheet in ElementTree.fromstring(book).iterfind(".//{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id")
    }


def _column(letters: bytes) -> int:
    return reduce(lambda total, letter: 26 * total + letter - 64, letters[:12], 0) - 1


def _never_run(xml: bytes, awaits_calculation: bool) -> list[SheetFormula]:
    """Libraries that write formulas cannot run them. They leave each value out, or write 0 for all."""
    if b"f>" not in xml:
        return []
    found = _FORMULA.findall(xml)
    if not (awaits_calculation and all(value == b"0" for *_, value in found)):
        # A formula may give empty text.
        found = [cell for cell in found if not cell[-1] and b't="str"' not in cell[2]]
    return [
        SheetFormula(int(row) - 1, _column(letters), (letters + row).decode(), text.decode())
        for letters, row, _, text, _ in found
    ]


def _require_room(xml: bytes, origin: str) -> None:
    """One stray cell in a far corner makes the grid huge, however small the file is."""
    if not re.search(rb' r="(?:[A-Z]{3}|[A-Z]{2}\d{4}|[A-Z]\d{5})', xml):
        return
    # A cell that closes itself is only formatted, and takes no room.
    cells = re.findall(rb' r="([A-Z]+)(\d{1,12})"[^>]*+(?<!/)>', xml)
    letters = max({cell[0] for cell in cells}, key=lambda own: (len(own), own), default=b"")
    height = max(map(int, {cell[1] for cell in cells}), default=0)
    require_memory(
        _BYTES_PER_CELL * (_column(letters) + 1) * height,
        f"a sheet that reaches column {letters[:12].decode()} and row {height:,}",
        Span(origin),
        "delete any stray cells far from the table, or save it as CSV",
    )
