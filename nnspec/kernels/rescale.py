"""A matrix of numbers -> the same, filled, scaled and in the network's precision; and its columns' ranges."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nnspec.kernels.arena import address_of, round_up
from nnspec.kernels.routines import callable_routine
from nnspec.kernels.tables import Scaling
from nnspec.kernels.threads import parallel_map

_CHUNK_CELLS = 1 << 19
_FEW_CELLS = 64  # NumPy is as quick with these, and a gate's first run then compiles for 0.2 s less
_MOST_LANES = 16
_FLOAT32, _FLOAT64 = np.dtype("float32"), np.dtype("float64")


def reading_precision(dtype: np.dtype) -> str:
    """The narrowest precision that holds this type's numbers."""
    if dtype.kind not in "fiub":
        raise TypeError(f"the kernels take real numbers, not {dtype}")
    return "float32" if dtype.itemsize <= (4 if dtype.kind == "f" else 2) else "float64"


def readable(rows: np.ndarray, precision: str) -> np.ndarray:
    """These rows with their cells side by side in this precision: the array itself, where it already is."""
    as_is = rows.dtype == (_FLOAT32 if precision == "float32" else _FLOAT64) and rows.flags.aligned
    if as_is and rows.strides[1] == rows.itemsize and rows.strides[0] > 0:
        return rows
    with np.errstate(over="ignore"):
        return np.array(rows, precision, order="C")


def row_chunks(rows: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, rows, max(size, 1))]


@dataclass(frozen=True, eq=False)
class Rescale:
    """u = (x - center) * factor, with `fill` for a NaN; then u / sqrt(1 + softness * u^2). Per column."""

    center: np.ndarray
    factor: np.ndarray
    fill: np.ndarray
    softness: np.ndarray
    low: np.ndarray  # a cell outside low..high, or NaN, is unusual
    high: np.ndarray

    def __getstate__(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}  # the tables hold addresses

    @cached_property
    def changes_values(self) -> bool:
        return bool(self.center.any() or self.softness.any() or (self.factor != 1).any())

    @cached_property
    def _float32_suffices(self) -> bool:
        """Not where a large centre would swamp a small spread, or the factor is out of float32's range."""
        size = np.abs(self.factor)
        with np.errstate(over="ignore"):
            return bool(((np.abs(self.center) * size <= 8) & (size > 1e-30) & (size < 1e30)).all())

    @cached_property
    def _tables(self) -> dict[str, tuple[Scaling, np.ndarray]]:
        return {}

    def compiled(self, given: str, precision: str) -> tuple[tuple[str, ...], Scaling]:
        """The routine for this pair of precisions, and its table, which lives as long as this object."""
        working = "float32" if given == precision == "float32" and self._float32_suffices else "float64"
        if working not in self._tables:
            columns = len(self.center)
            values = np.zeros((6, round_up(columns, _MOST_LANES)), working)
            largest = np.finfo(working).max  # so that infinity is unusual under any bounds
            bounds = np.maximum(self.low, -largest), np.minimum(self.high, largest)
            with np.errstate(over="ignore"):
                values[:, :columns] = self.center, self.factor, self.fill, self.softness, *bounds
            first = address_of(values)
            table = Scaling(columns, *range(first, first + values.nbytes, values.strides[0]))
            if not self.softness.any():
                table.softness = 0
            self._tables.setdefault(working, (table, values))
        return ("moving.rescale", given, working, precision), self._tables[working][0]

    def apply(
        self, source: np.ndarray, precision: str, out: np.ndarray | None = None
    ) -> tuple[np.ndarray, bool]:
        """The scaled matrix, or `source` itself where nothing changes, and whether any cell was unusual."""
        if source.ndim != 2 or source.shape[1] != len(self.center):
            raise ValueError(
                f"expected rows of {len(self.center)} numbers, not an array of shape {source.shape}"
            )
        given = reading_precision(source.dtype)
        is_ready = not self.changes_values and source.dtype == precision and source.flags.c_contiguous
        if is_ready and out is None:
            lowest, highest, missing = column_ranges(source)
            if not missing.any():
                infinite = np.isinf(lowest).any() or np.isinf(highest).any()
                return source, bool(infinite or (lowest < self.low).any() or (highest > self.high).any())
        target = np.empty(source.shape, precision) if out is None else out
        if (target.shape, target.dtype) != (source.shape, precision) or not target.flags.carray:
            raise ValueError(
                f"`out` must be a writable, contiguous {precision} array of shape {source.shape}"
            )
        if source.size <= _FEW_CELLS and not self.changes_values:
            cells = source.astype(given)
            if ((cells >= self.low) & (cells <= self.high) & (np.abs(cells) < 1e30)).all():
                target[...] = cells
                return target, False
        request, table = self.compiled(given, precision)
        run = callable_routine(*request)
        stride = source.shape[1] * target.itemsize

        def rescale(chunk: slice) -> int:
            rows = readable(source[chunk], given)
            arguments = address_of(rows), rows.strides[0], address_of(target[chunk]), stride, len(rows)
            return run(ctypes.addressof(table), *arguments)

        chunks = row_chunks(len(source), _CHUNK_CELLS // (source.shape[1] or 1))
        return target, any(parallel_map(rescale, chunks))


def column_ranges(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's lowest and highest number, which are NaN if it has none, and its count of NaNs."""
    given = reading_precision(matrix.dtype)
    columns = matrix.shape[1]
    if 0 < matrix.size <= _FEW_CELLS:
        cells = matrix.astype(np.float64)
        return np.fmin.reduce(cells), np.fmax.reduce(cells), np.isnan(cells).sum(axis=0)

    def measure(chunk: slice) -> np.ndarray:
        rows = readable(matrix[chunk], given)
        found = np.empty((3, round_up(columns, _MOST_LANES)), given)
        found[0], found[1], found[2] = np.inf, -np.inf, 0
        first, step = address_of(found), found.strides[0]
        run = callable_routine("moving.ranges", given)
        run(address_of(rows), rows.strides[0], len(rows), columns, first, first + step, first + 2 * step)
        return found[:, :columns].astype(np.float64)

    chunks = row_chunks(len(matrix) or 1, _CHUNK_CELLS // (columns or 1))
    (lowest, highest, missing), *others = parallel_map(measure, chunks)
    for low, high, count in others:
        lowest = np.minimum(lowest, low)
        highest = np.maximum(highest, high)
        missing += count
    is_empty = lowest > highest
    lowest[is_empty] = highest[is_empty] = np.nan
    return lowest, highest, missing.astype(np.int64)
