"""Bound input columns + a table -> the matrix that the network takes."""

from functools import cached_property

import numpy as np

from nnspec.diagnostics import Span, SpecError, error, plural
from nnspec.features.findings import Far, Findings
from nnspec.features.primitives import Affine, InputStep, OneHot, input_width
from nnspec.ir.columns import Column
from nnspec.ir.network import Precision
from nnspec.ir.spelling import write_name
from nnspec.kernels.rescale import Rescale, column_ranges
from nnspec.tables.cells import (
    MISSING,
    UNSEEN,
    codes_of,
    numbers_of,
    plain_matrix,
    refuse_infinite,
    too_large,
)
from nnspec.tables.memory import TOO_LARGE_FIX, require_memory
from nnspec.tables.spelling import key_of
from nnspec.tables.table import Table

_CHUNK_CELLS = 2**17  # a chunk stays in the cache
_LARGEST_UNIT = 1e30  # leaves float32 room to multiply and add


class InputEncoder:
    def __init__(self, columns: tuple[Column, ...], steps: tuple[InputStep, ...]) -> None:
        self._columns, self._steps = columns, steps
        self._width = input_width(columns)
        self.is_numeric = OneHot not in set(map(type, steps))

    @cached_property
    def _settings(self) -> np.ndarray:
        """The arguments of Rescale, a row each."""
        units: list[float] = []
        for column, step in zip(self._columns, self._steps, strict=True):
            if isinstance(step, OneHot):
                units += (0.0, 1.0, 0.0, 0.0, 0.0, 1.0) * len(step.categories)
                continue
            _, _, fill, center, scale, clip, _, _ = step
            units += center, 1 / scale, center if fill is None else fill, clip**-2 if clip else 0.0
            units += _usual_range(column, step)
        return np.array(units).reshape(-1, 6).T.copy()

    @cached_property
    def rescale(self) -> Rescale:
        return Rescale(*self._settings)

    def encode(self, table: Table, precision: Precision, findings: Findings | None) -> np.ndarray:
        """Of a table that has the inputs' names."""
        if not table.rows:
            return np.empty((0, self._width), precision)
        findings = Findings() if findings is None else findings
        matrix = plain_matrix(table, self._columns) if self.is_numeric else None
        if matrix is None:
            return self._assemble(table, precision, findings)
        if matrix.dtype != precision:
            self._require_memory(table, precision)
        encoded, unusual = self.rescale.apply(matrix, precision)
        if unusual:
            lowest, highest, missing = column_ranges(matrix)
            low, high = self._settings[-2:]
            for index in np.flatnonzero((missing > 0) | (lowest < low) | (highest > high)).tolist():
                self._inspect(table, index, matrix[:, index], findings)
        return encoded

    def _assemble(self, table: Table, precision: Precision, findings: Findings) -> np.ndarray:
        self._require_memory(table, precision)
        sources = [
            _category_codes(table, column, step, findings)
            if isinstance(step, OneHot)
            else numbers_of(table, column)
            for column, step in zip(self._columns, self._steps, strict=True)
        ]
        encoded = np.empty((table.rows, self._width), precision)
        size = max(_CHUNK_CELLS // self._width, 1024)
        buffer = np.empty((min(size, table.rows), self._width))
        row_starts = np.arange(len(buffer)) * self._width
        any_unusual = False
        for start in range(0, table.rows, size):
            rows = slice(start, min(start + size, table.rows))
            chunk = buffer[: rows.stop - start]
            if not self.is_numeric:
                chunk.fill(0)
            for step, source in zip(self._steps, sources, strict=True):
                if isinstance(step, OneHot):
                    codes = source[rows]
                    chunk.ravel()[step.unit :][row_starts[: len(chunk)] + np.maximum(codes, 0)] = codes >= 0
                else:
                    chunk[:, step.unit] = source[rows]
            any_unusual |= self.rescale.apply(chunk, precision, out=encoded[rows])[1]
        for index, step in enumerate(self._steps if any_unusual else ()):
            if isinstance(step, Affine):
                self._inspect(table, index, sources[index], findings)
        return encoded

    def _inspect(self, table: Table, index: int, values: np.ndarray, findings: Findings) -> None:
        """Counts a quantity's missing and far cells, and refuses those that cannot be used."""
        column, step = self._columns[index], self._steps[index]
        assert isinstance(step, Affine)
        values = values.astype(np.float64, copy=False)
        missing = np.isnan(values)
        if missing.any():
            if step.fill is None:
                raise _nothing_to_fill(table, step, missing)
            findings.filled[step.name] += int(np.count_nonzero(missing))
        low, high = _usual_range(column, step)
        far = np.flatnonzero((values < low) | (values > high))
        if not len(far):
            return
        refuse_infinite(table, column, values)
        row = int(far[np.abs(values[far] - (low / 2 + high / 2)).argmax()])
        value = float(values[row])
        if column.range is None or abs(value - step.center) > _reach(step):
            raise too_large(table, column, row, value)
        findings.add_far(step.name, Far(len(far), value, column.range))

    def _require_memory(self, table: Table, precision: Precision) -> None:
        what = f"encoding {plural(table.rows, 'row')} as {plural(self._width, 'input unit')}"
        fix = (
            TOO_LARGE_FIX if self.is_numeric else f"`ignore` columns with many categories, or {TOO_LARGE_FIX}"
        )
        require_memory(table.rows * self._width * np.dtype(precision).itemsize, what, Span(table.origin), fix)


def _reach(step: Affine) -> float:
    """How far from the centre a value can be computed with. A clip tames any whose square is finite."""
    return (1e150 if step.clip else _LARGEST_UNIT) * abs(step.scale)


def _usual_range(column: Column, step: Affine) -> tuple[float, float]:
    """The range seen in training, widened on each side by its own width, or by the scale if that is more."""
    if column.range is not None:
        low, high = column.range
        margin = high - low
        if column.scale is not None and margin < column.scale:
            margin = column.scale
        margin = margin or max(abs(high), 1)
        if margin < _LARGEST_UNIT * step.scale / 4:
            return low - margin, high + margin
    return step.center - _reach(step), step.center + _reach(step)


def _category_codes(table: Table, column: Column, step: OneHot, findings: Findings) -> np.ndarray:
    """Each row's category, or a negative number where it has no unit."""
    codes, words = codes_of(table, column, step.categories)
    if codes.min() < 0:
        unseen, counts = np.unique(words.codes[codes == UNSEEN], return_counts=True)
        if len(unseen):
            values = (words.words[index] for index in unseen.tolist())
            findings.add_unseen(step.name, dict(zip(values, counts.tolist(), strict=True)))
        missing = codes == MISSING
        if missing.any():
            if step.fill is None:
                raise _nothing_to_fill(table, step, missing)
            findings.filled[step.name] += int(np.count_nonzero(missing))
            keys = [key_of(category) for category in step.categories]
            codes[missing] = keys.index(key_of(step.fill)) if key_of(step.fill) in keys else UNSEEN
    return codes.astype(np.int16) if len(step.categories) < 2**15 else codes


def _nothing_to_fill(table: Table, step: InputStep, missing: np.ndarray) -> SpecError:
    name = write_name(step.name)
    cause = f"{name} is missing, and there were no training rows to learn a fill from"
    return error(
        cause, table.place(int(missing.argmax())), f"fill the cell, or give `column {name}` a `fill`"
    )
