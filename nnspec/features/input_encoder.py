"""A pipeline's input primitives + a table -> a feature for each primitive, as the kernels take them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from nnspec.features.categories import ABSENT, fill_label
from nnspec.features.computed import outside_domain
from nnspec.features.counts import CellCounts, Far
from nnspec.features.date_parts import fills_of
from nnspec.features.primitives import Blank, InputPrimitive, Lowered, OneHot, Ramps, Scaled, Score
from nnspec.features.transforms import apply_formula, transform_of, transformed
from nnspec.features.words import texts_of
from nnspec.ir.columns import Column
from nnspec.ir.network import Precision
from nnspec.ir.spelling import write_name
from nnspec.kernels.examples import Expansion, FeatureKind
from nnspec.kernels.rescale import Rescale, column_ranges, row_chunks
from nnspec.kernels.threads import parallel_map
from nnspec.support.diagnostics import Span, SpecError, error
from nnspec.support.memory import TOO_LARGE_FIX, require_memory
from nnspec.support.wording import plural
from nnspec.tables.cells.labels import MISSING, UNSEEN, spell
from nnspec.tables.cells.values import LARGEST, codes_of, numbers_of, plain_matrix, refuse_infinite, too_large
from nnspec.tables.table import Table

LARGEST_UNIT = 1e30  # leaves float32 room to multiply and add
_CHUNK_FEATURES = 2**17  # a chunk stays in the cache
_FEATURE_KINDS: dict[type, FeatureKind] = {OneHot: "one_hot", Ramps: "ramps"}


class Flag(NamedTuple):
    column: str
    kind: Literal["filled", "unknown", "out of range"]
    rows: np.ndarray  # a mask


class _Reading(NamedTuple):
    values: np.ndarray  # numbers or indices into the categories, already filled
    missing: np.ndarray | None = None
    scores: np.ndarray | None = None  # of free text


class InputEncoder:
    def __init__(self, lowered: Lowered) -> None:
        columns, primitives = lowered.pipeline.inputs, lowered.inputs + lowered.given
        self._columns, self._primitives, self._lowered = columns, primitives, lowered
        # Then a matrix of the columns' numbers needs nothing but `rescale`.
        self.is_plain = len(columns) == len(primitives) and all(
            type(each) is Scaled and each.formula is None for each in primitives
        )
        self.is_plain = (
            self.is_plain and not any(column.part for column in columns) and lowered.pipeline.fed is None
        )

    @cached_property
    def expansion(self) -> Expansion | None:
        """None where every feature is a unit."""
        kinds = tuple(_FEATURE_KINDS.get(type(primitive), "value") for primitive in self._lowered.inputs)
        if set(kinds) == {"value"}:
            return None
        return Expansion(kinds, tuple(primitive.width for primitive in self._lowered.inputs))

    @cached_property
    def _usual_ranges(self) -> np.ndarray:
        return np.array([end for column in self._columns for end in usual_range(column)]).reshape(-1, 2).T

    @cached_property
    def rescale(self) -> Rescale:
        """From each primitive's value to its feature."""
        settings: list[float] = []
        for each in self._primitives:
            if type(each) is Scaled:
                settings += each.center, 1 / each.scale, each.clip**-2 if each.clip else 0.0
            else:
                settings += 0, 1, 0
        center, factor, softness = np.array(settings, np.float64).reshape(-1, 3).T.copy()
        if not self.is_plain:  # then the cells are filled and checked as they are read
            reach = np.where(softness > 0, 1e150, LARGEST_UNIT) / np.abs(factor)
            return Rescale(center, factor, center, softness, center - reach, center + reach)
        fill = np.array([column.fill or 0 for column in self._columns], np.float64)
        return Rescale(center, factor, fill, softness, *self._usual_ranges.copy())

    def encode(self, table: Table, precision: Precision, counts: CellCounts | None) -> np.ndarray:
        """Of a table that has the inputs' names."""
        if not table.rows:
            return np.empty((0, len(self._primitives)), precision)
        counts = CellCounts() if counts is None else counts
        matrix = plain_matrix(table, self._columns) if self.is_plain else None
        if matrix is None:
            return self._assemble(table, precision, counts)
        if matrix.dtype != precision:
            self._require_memory(table, precision)
        encoded, unusual = self.rescale.apply(matrix, precision)
        if unusual:
            lowest, highest, missing = column_ranges(matrix)
            low, high = self._usual_ranges
            for index in np.flatnonzero((missing > 0) | (lowest < low) | (highest > high)).tolist():
                _checked_numbers(table, self._columns[index], matrix[:, index], counts)
        return encoded

    def numbers(self, table: Table, indices: list[int]) -> tuple[dict[int, np.ndarray], np.ndarray]:
        readings = {
            index: _read(table, self._columns[index], CellCounts(), self._columns) for index in indices
        }
        missing = [
            np.zeros(table.rows, bool) if each.missing is None else each.missing for each in readings.values()
        ]
        return {index: each.values.astype(float) for index, each in readings.items()}, np.column_stack(
            missing
        )

    def flags(self, table: Table) -> list[Flag]:
        """The cells that are filled, are unknown labels, or lie outside the training rows' range."""
        flags = []
        vocabularies = {each.name: each.vocabulary for each in self._primitives if isinstance(each, Score)}
        for column in self._columns:
            name = str(column.name)
            values, missing, _ = _read(table, column, CellCounts(), self._columns)
            present = np.ones(table.rows, bool) if missing is None else ~missing
            flags.append(Flag(name, "filled", ~present))
            if column.kind == "categories" and column.categories != (ABSENT,):
                flags.append(Flag(name, "unknown", present & (values < 0)))
            elif vocabulary := vocabularies.get(name):
                flags.append(Flag(name, "unknown", present & ~vocabulary.knows(texts_of(table, column))))
            elif column.range:
                low, high = np.array(column.range)
                high = np.inf if rises(column) else high
                flags.append(Flag(name, "out of range", present & ((values < low) | (values > high))))
        return [flag for flag in flags if flag.rows.any()]

    def _assemble(self, table: Table, precision: Precision, counts: CellCounts) -> np.ndarray:
        self._require_memory(table, precision)
        readings = [_read(table, column, counts, self._columns) for column in self._columns]
        for each in self._primitives:
            if isinstance(each, Score) and not each.row:
                [index] = each.columns
                scores = each.vocabulary.scores(texts_of(table, self._columns[index]))
                readings[index] = readings[index]._replace(scores=scores)
        encoded = np.empty((table.rows, len(self._primitives)), precision)
        size = max(_CHUNK_FEATURES // len(self._primitives), 1024)

        def assemble(rows: slice) -> None:
            chunk = np.empty(encoded[rows].shape)
            for place, primitive in enumerate(self._primitives):
                chunk[:, place] = _value(primitive, readings, rows)
            if self.rescale.apply(chunk, precision, out=encoded[rows])[1] and not self.is_plain:
                self._refuse_too_large(table, chunk, rows.start, readings)

        parallel_map(assemble, row_chunks(table.rows, size))
        return encoded

    def _refuse_too_large(
        self, table: Table, chunk: np.ndarray, start: int, readings: Sequence[_Reading]
    ) -> None:
        wrong = np.argwhere(~((chunk >= self.rescale.low) & (chunk <= self.rescale.high)))
        for row, place in wrong[:1].tolist():
            each = self._primitives[place]
            if isinstance(each, Scaled) and each.formula and each.computed is not None:
                values = {f"x{n}": readings[index].values for n, index in enumerate(each.columns)}
                sources = (self._lowered.pipeline.inputs[index] for index in each.columns)
                blank = [str(own.name) for own in sources if np.isnan(numbers_of(table, own)[start + row])]
                raise outside_domain(table, start + row, each.name, each.formula, values, blank)
            cause = f"{each.name} is {spell(chunk[row, place])}, too large to compute with"
            raise error(cause, table.place(start + row), "correct this row")

    def _require_memory(self, table: Table, precision: Precision) -> None:
        count = len(self._primitives)
        what = f"encoding {plural(table.rows, 'row')} as {plural(count, 'input')}"
        require_memory(
            table.rows * count * np.dtype(precision).itemsize, what, Span(table.origin), TOO_LARGE_FIX
        )


def _value(primitive: InputPrimitive, readings: Sequence[_Reading], rows: slice) -> np.ndarray | int:
    values, missing, scores = readings[primitive.columns[0]]
    if isinstance(primitive, Score) and scores is not None:
        return scores[rows, primitive.row]
    if isinstance(primitive, Blank):
        return 0 if missing is None else missing[rows]
    if isinstance(primitive, Scaled | Ramps):
        return unscaled_feature(primitive, [readings[index].values[rows] for index in primitive.columns])
    return values[rows]


def unscaled_feature(primitive: Scaled | Ramps, numbers: Sequence[np.ndarray]) -> np.ndarray:
    """From its columns' filled numbers."""
    values = apply_formula(primitive.formula, numbers) if primitive.formula else numbers[0]
    return (
        np.interp(values, primitive.edges, np.arange(len(primitive.edges)))
        if isinstance(primitive, Ramps)
        else values
    )


def _read(table: Table, column: Column, counts: CellCounts, inputs: Sequence[Column]) -> _Reading:
    if column.kind == "categories":
        return _checked_codes(table, column, counts)
    reading = _checked_numbers(table, column, numbers_of(table, column), counts, inputs)
    if column.encodings:
        transformed(table, column, reading.values)  # refuses what the formulas cannot take
    return reading


def _checked_numbers(
    table: Table, column: Column, values: np.ndarray, counts: CellCounts, inputs: Sequence[Column] = ()
) -> _Reading:
    """Fills and counts a quantity's missing cells, counts the far ones, and refuses those past any use."""
    low, high = usual_range(column)
    if low <= float(values.min()) and float(values.max()) <= high:  # false where there is a NaN
        return _Reading(values)
    values = values.astype(np.float64, copy=False)
    far = np.flatnonzero((values < low) | (values > high))
    if len(far):
        refuse_infinite(table, column, values)
        row = int(far[np.abs(values[far] - (low / 2 + high / 2)).argmax()])
        value, (least, most) = float(values[row]), usable_range(column)
        if column.range is None or not least <= value <= most:
            raise too_large(table, column, row, value)
        counts.add_far(
            str(column.name),
            Far(len(far), value, column.range, bool(column.format.dates), column.format.unit),
        )
    missing = np.isnan(values)
    if not missing.any():
        return _Reading(values)
    if column.fill is None and (fills := fills_of(table, column, inputs)) is not None:
        counts.filled[str(column.name)] += int(np.count_nonzero(missing))
        return _Reading(np.where(missing, fills, values), missing)
    _count_filled(table, column, missing, counts)
    return _Reading(np.where(missing, float(column.fill or 0), values), missing)


def rises(column: Column) -> bool:
    """Whether new rows are expected to lie above the training range, because they are later."""
    return bool(column.rising or column.format.dates or (column.part and column.part[0] == "year"))


def usable_range(column: Column) -> tuple[float, float]:
    """Any number outside this is refused, as too large. A clip tames any whose square is finite."""
    if column.encodings and transform_of(column):
        return -LARGEST, LARGEST
    center = column.center or 0.0
    reach = (1e150 if column.clip else LARGEST_UNIT) * abs(column.scale or 1.0)
    return center - reach, center + reach


def usual_range(column: Column) -> tuple[float, float]:
    """The range seen in training, widened on each side by its own width, or by the scale if that is more."""
    if column.range is not None:
        low, high = column.range
        margin, scale = high - low, column.scale
        if scale is not None and margin < scale and not column.encodings:
            margin = scale
        margin = margin or max(abs(high), 1)
        if margin < LARGEST_UNIT * (scale or 1.0) / 4:
            return low - margin, usable_range(column)[1] if rises(column) else high + margin
    return usable_range(column)


def _checked_codes(table: Table, column: Column, counts: CellCounts) -> _Reading:
    """Each row's category, or -1 where it has no unit."""
    codes, words = codes_of(table, column, column.categories or ())
    if codes.min() >= 0:
        return _Reading(codes)
    unseen, rows = np.unique(words.codes[codes == UNSEEN], return_counts=True)
    if len(unseen) and column.categories != (ABSENT,):  # that column tells only whether a cell is blank
        values = (words.words[index] for index in unseen.tolist())
        counts.add_unseen(str(column.name), dict(zip(values, rows.tolist(), strict=True)))
    missing = codes == MISSING
    if not missing.any():
        return _Reading(np.maximum(codes, -1))
    _count_filled(table, column, missing, counts)
    return _Reading(np.where(missing, fill_code(column), np.maximum(codes, -1)), missing)


def fill_code(column: Column) -> int:
    """The index of the category that takes a missing cell's place, or -1 where it has no unit."""
    fill, categories = fill_label(column), column.categories or ()
    return categories.index(fill) if fill in categories else -1


def _count_filled(table: Table, column: Column, missing: np.ndarray, counts: CellCounts) -> None:
    if column.fill is None:
        raise _nothing_to_fill(table, column, missing)
    counts.filled[str(column.name)] += int(np.count_nonzero(missing))


def _nothing_to_fill(table: Table, column: Column, missing: np.ndarray) -> SpecError:
    name = write_name(column.name)
    cause = f"{name} is missing, and there were no training rows to learn a fill from"
    if column.range:
        cause = f"{name} is missing, and the formula needs it"
    return error(
        cause, table.place(int(missing.argmax())), f"fill the cell, or give `column {name}` a `fill`"
    )
