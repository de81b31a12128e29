"""Files that hold only arrays of numbers -> those arrays, or a Table of a pair of them.

They are .npz and .npy, FANN's training format, and a bare matrix in text. `matlab.py` adds .mat files.
"""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import IO, BinaryIO, NamedTuple

import numpy as np

from nnspec.ir.columns import CellFormat
from nnspec.ir.spec import Reading
from nnspec.support.diagnostics import Span, error, nearest
from nnspec.support.findings import Finding
from nnspec.support.memory import require_memory
from nnspec.support.wording import plural
from nnspec.tables.formats.objects import paired, table_of
from nnspec.tables.layout.columns import stated_format
from nnspec.tables.layout.parts import array_listing, choose_arrays
from nnspec.tables.table import Table, ragged

Lines = list[tuple[int, str]]  # each with its number

WIDEST = 1_000_000


class Stored(NamedTuple):
    """An array that has not been loaded yet."""

    size: int  # in bytes
    load: Callable[[], np.ndarray]
    is_array: bool = True  # False for a cell array or an object, which only counts if it is asked for


def unreadable(name: str, kind: str) -> Stored:
    """Listed all the same, so that a `y` that cannot be read is an error and is not taken for absent."""

    def load() -> np.ndarray:
        fix = f"save numbers or text, as with {name} = double({name}) or {name} = cellstr({name})"
        if re.match("(float )?(sparse|diagonal|permutation)", kind):  # in Octave's text format
            fix = f"save it after {name} = full({name}), or with `save -v7`"
        raise error(f"{name} is a {kind}, which cannot be read as rows", fix=fix)

    return Stored(0, load, False)


def stored_in_npz(stream: BinaryIO, origin: str) -> dict[str, Stored]:
    import zipfile  # it would add 1 ms to reading any file

    archive = zipfile.ZipFile(stream)
    return {
        name.removesuffix(".npy"): stored_in_npy(archive.open(name), origin)
        for name in archive.namelist()
        if name.endswith(".npy")
    }


def stored_in_npy(stream: IO[bytes], origin: str) -> Stored:
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)

    def load() -> np.ndarray:
        if dtype.hasobject:
            raise error(
                "the file holds pickled Python objects, which could run code and are never loaded",
                Span(origin),
                "save arrays of numbers or text, as with X.astype(float) or y.astype(str)",
            )
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)

    return Stored(math.prod(shape) * max(1, dtype.itemsize), load)


def load_arrays(stored: dict[str, Stored], names: Iterable[str], origin: str) -> dict[str, np.ndarray]:
    names = list(names)
    require_memory(1.1 * sum(stored[name].size for name in names), "the data", Span(origin))
    return {name: stored[name].load() for name in names}


def table_of_arrays(stored: dict[str, Stored], origin: str, reading: Reading) -> Table:
    names = [_find(name, stored, origin) for name in reading.arrays]
    findings: list[Finding] = []
    if not names:
        names, findings = choose_arrays({name: own.is_array for name, own in stored.items()}, origin)
    arrays = load_arrays(stored, names, origin)
    X, *outputs = (arrays[name] for name in names)
    if outputs:
        X, outputs[0] = _as_rows(X, outputs[0])
    cell_format = stated_format(reading)
    for name, array in zip(names, [X, *outputs], strict=True):
        if array.ndim and math.prod(array.shape[1:]) > WIDEST:
            raise error(f"{name} has more than the limit of {WIDEST:,} columns", Span(origin))
        if array.ndim and X.ndim and len(array) != len(X):
            raise error(
                f"{names[0]} has the shape {X.shape}, but {name} has {array.shape}",
                Span(origin),
                "give both one row for each example; transpose an array that has a column for each",
            )
    table = table_of(X, origin, cell_format)
    if outputs:
        table = paired(table, table_of(outputs[0], origin, cell_format))
    return replace(table, origin=origin, findings=tuple(findings))


def _as_rows(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """MATLAB has no 1-D arrays: a vector is a matrix with one row or one column."""
    if y.ndim == 2 and len(y) == 1 and y.size == len(X):
        y = y.T
    if y.dtype.kind == "U" and X.ndim and y.size == 1 < len(X) == len(y.item()):
        y = np.array(list(y.item()))  # a row of letters
    if X.ndim == y.ndim == 2 and len(X) == len(y) == 1 < X.size == y.size:
        return X.T, y.T
    return X, y


def _find(name: str, stored: dict[str, Stored], origin: str) -> str:
    matches = [name] if name in stored else [own for own in stored if own.casefold() == name.casefold()]
    if len(matches) != 1:
        near = nearest(name, stored)
        held = array_listing(stored)
        fix = f"did you mean {near}? It holds {held}" if near else f"it holds {held}"
        raise error(f"the file has no array {name}", Span(origin), fix)
    return matches[0]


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


def read_fann(text: str, origin: str, cell_format: CellFormat) -> Table:
    (top, counts), *lines = _filled_lines(text)
    rows, inputs, outputs = map(int, counts.split())
    step = 1 if lines and len(lines[0][1].split()) == inputs + outputs else 2
    if step == 1:
        X, y = np.hsplit(matrix_of_lines(lines, origin, inputs + outputs), [inputs])
    else:
        X = matrix_of_lines(lines[::2], origin, inputs)
        y = matrix_of_lines(lines[1::2], origin, outputs)
    if len(lines) != step * rows:
        raise error(
            f"this FANN file promises {plural(rows, 'example')}, but holds {len(lines) // step:,}",
            Span(origin, top),
            "correct the count, or copy the file again if it was cut off",
        )
    table = paired(table_of(X, origin, cell_format), table_of(y, origin, cell_format))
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
        count = len(line.split())
        if count != width or not count:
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
