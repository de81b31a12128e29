"""A large model's file -> its Spec, with the weights read a batch of rows at a time.

Reading the whole text takes three times the file's size in memory, and this takes a third of it. It only
finds the matrices: the rest of the text goes through the parser. Where anything is not as nnspec writes it,
the file is left to the ordinary reader, which can say what is wrong.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import numpy as np

from nnspec.ir.spec import SpecIR
from nnspec.language.grid import Grid
from nnspec.support.limits import SPEC_BYTES, WEIGHTS

_SMALL_BYTES = 2**16
_LONGEST_ROW = 2**22  # characters
_BATCH = 2**17  # characters


def load_in_batches(path: Path, name: str) -> SpecIR | None:
    try:
        if not (path.is_file() and _SMALL_BYTES < path.stat().st_size <= SPEC_BYTES):
            return None
        with path.open(encoding="utf-8-sig", newline="") as file:
            text, matrices = _take_matrices(file)
        if not matrices:
            return None
        grid = Grid(text, name, path.parent, matrices)
        spec = grid.spec(0)
    except (OSError, ValueError):  # a SpecError too
        return None
    # Only the parser can tell that those lines were not in a comment or in quotes.
    read = {token.start for each in grid.syntax.statements for token in each.tokens if token.type == "MATRIX"}
    is_exact = all(values.dtype.name in ("float64", spec.network.precision) for values in matrices.values())
    return spec if read >= matrices.keys() and is_exact and not grid.settings else None


def _take_matrices(file: TextIO) -> tuple[str, dict[int, np.ndarray]]:
    """The text with its matrices emptied, and their numbers by their offsets in that text."""
    lines = iter(lambda: file.readline(_LONGEST_ROW), "")
    kept: list[str] = []
    matrices: dict[int, np.ndarray] = {}
    offset = 0
    allowed = WEIGHTS
    precision = "float64"
    for line in lines:
        if line.rstrip() == "precision float32":
            precision = "float32"
        while line.endswith(("[\n", "[\r\n")):
            values, closing = _take_rows(lines, allowed, precision)
            matrices[offset + line.rindex("[")] = values
            kept.append(line + "\n" * len(values))  # so that later statements keep their line numbers
            offset += len(kept[-1])
            allowed -= values.size
            line = closing
        kept.append(line)
        offset += len(line)
    return "".join(kept), matrices


def _take_rows(lines: Iterator[str], allowed: int, precision: str) -> tuple[np.ndarray, str]:
    """A matrix of at most `allowed` numbers, and the line that closes it."""
    values = np.empty((0, 0), precision)
    batch: list[str] = []
    length = 0
    for line in lines:
        row = line.strip()
        if row.startswith("]"):
            _append_rows(values, batch, allowed)
            values.flags.writeable = False  # so that it need not be copied
            return values, line
        if not (row and line.endswith("\n")):
            break
        if length > _BATCH:
            _append_rows(values, batch, allowed)
            batch.clear()
            length = 0
        batch.append(row)
        length += len(row)
    raise ValueError("these are not rows of weights")


def _append_rows(values: np.ndarray, batch: list[str], allowed: int) -> None:
    """`values` grows in place."""
    if not batch:
        raise ValueError("this matrix is empty")
    with np.errstate(over="ignore"):
        rows = np.loadtxt(batch, comments=None, ndmin=2).astype(values.dtype, copy=False)
    count, width = len(values), rows.shape[1]
    fits = values.size + rows.size <= allowed and (not count or width == values.shape[1])
    if not (fits and np.isfinite(rows).all()):
        raise ValueError("these are not rows of weights")
    values.resize((count + len(rows), width), refcheck=False)
    values[count:] = rows
