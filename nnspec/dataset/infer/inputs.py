"""Candidate inputs + the training rows -> the inputs, each with its kind and format, and those left out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from nnspec.dataset.fitting import scale_of, stated_width
from nnspec.dataset.infer.evidence import SIGNIFICANT, difference, explained, is_whole, label_codes, measures
from nnspec.dataset.infer.ids import is_counter, is_row_id
from nnspec.dataset.infer.kinds import FEW_VALUES, are_codes, are_versions, is_text, with_aliases
from nnspec.dataset.infer.names import hint_of
from nnspec.dataset.infer.time_order import holds_dates
from nnspec.dataset.roles import Roles, unnamed_columns
from nnspec.features.encoding import Settings
from nnspec.features.encodings.categories import ABSENT
from nnspec.features.pipeline import input_width, learn
from nnspec.ir.columns import Column, EncodingClause, Pipeline
from nnspec.ir.sources import Rows
from nnspec.ir.spec import SpecIR
from nnspec.ir.spelling import write_name
from nnspec.maths.activations import LINEAR
from nnspec.support.diagnostics import error
from nnspec.support.wording import listing
from nnspec.tables.cells.text import CLOCK, DURATION
from nnspec.tables.cells.values import cells_of, with_format
from nnspec.tables.table import STORED, Numbers, Table, Words, code_counts

_CALENDAR, _INDICATOR = EncodingClause("calendar"), EncodingClause("indicator")
_MOST_INDICATORS = 32
_EMPTY, _ROW_IDS, _SUBJECT_IDS, _FREE_TEXT = "empty", "row ids", "ids of subjects", "mostly unique text"
_AXIS = re.compile(r"[a-z]?\d*|(.*[\W_])?(second|minute|hour|age)s?([\W_].*)?", re.I)

Choice = tuple[tuple[Column, ...], list[str]]  # the inputs, and notes on them


def typed_inputs(spec: SpecIR, table: Table, roles: Roles, outputs: tuple[Column, ...]) -> Choice:
    """A spec that states its number of inputs gets the reading of the columns that has so many."""
    width, columns = stated_width(spec.network), roles.inputs
    if _is_plain_array(table, columns) and (width == len(columns) or not _has_blanks(table)):
        return _array_inputs(len(columns), with_format(table, replace(columns[0], kind="quantity"))), []
    reader = _Reader(spec, table, roles, outputs)
    if width is None:
        # Unscaled, a date's count of days would swamp the other inputs.
        return reader.plain() if scale_of(spec, spec.network) == "none" else reader.full()
    choices = []
    for choice in reader.choices(width):
        if choice[0] and _width(spec, table, choice[0]) == width:
            return choice
        choices.append(choice)
    return choices[-1]


def _is_plain_array(table: Table, columns: tuple[Column, ...]) -> bool:
    return (
        not table.named
        and table.matrix is not None
        and table.matrix.shape[1] >= len(columns)
        and columns is unnamed_columns(len(columns))
        and table.columns["x1"].notation is STORED
    )


def _has_blanks(table: Table) -> bool:
    matrix = table.matrix
    return matrix is None or (matrix.dtype.kind == "f" and bool(np.isnan(matrix.max())))


@lru_cache(maxsize=16)
def _array_inputs(count: int, first: Column) -> tuple[Column, ...]:
    return tuple(replace(first, name=column.name) for column in unnamed_columns(count))


def _width(spec: SpecIR, table: Table, inputs: tuple[Column, ...]) -> int:
    pipeline = Pipeline(inputs, (), polynomial=spec.columns.polynomial)
    if any(column.encodings or column.kind == "categories" for column in inputs):
        pipeline, _ = learn(pipeline, table, Settings("none", False, LINEAR))
    return input_width(pipeline)


class _Reader:
    def __init__(self, spec: SpecIR, table: Table, roles: Roles, outputs: tuple[Column, ...]) -> None:
        self._spec, self._table, self._roles, self._outputs = spec, table, roles, outputs
        self._is_listed = bool(spec.columns.inputs) or isinstance(spec.sources.data, Rows)

    def choices(self, width: int) -> Iterator[Choice]:
        table, first = self._table, next(iter(self._table.columns))
        times = {
            name: "times and durations, for which `layers` has no input"
            for name, cells in table.columns.items()
            if not cells.notation.units.isdisjoint((CLOCK, DURATION))
        }
        may_count = table.named and hint_of(first) != "time" and not _AXIS.fullmatch(first)
        if width == len(self._roles.inputs):
            yield self._choose(extras=False, ids=False)
        elif may_count and is_counter(table, first):
            yield self._choose(extras=False, ids=True, spare=times | {first: _ROW_IDS})
        if times:
            yield self._choose(extras=False, ids=True, spare=times)
        yield self._choose(extras=False, ids=True)
        yield self.full()

    def plain(self) -> Choice:
        """A unit for each column of numbers but row ids, and for each category; dates are left out."""
        return self._checked(self._choose(extras=False, ids=True))

    def full(self) -> Choice:
        """Also with calendars, indicators and numbers that are codes, and without the ids of subjects."""
        return self._checked(self._choose(extras=True, ids=True))

    def _checked(self, choice: Choice) -> Choice:
        if not choice[0]:
            cause = f"no column is left to be an input ({'; '.join(choice[1])})"
            raise error(cause, self._spec.place("data"), "name the columns to use with `inputs`")
        return choice

    def _choose(self, extras: bool, ids: bool, spare: dict[str, str] | None = None) -> Choice:
        table, notes = self._table, list[str]()
        inputs, reasons = [], dict[str, list[str]]()
        for column in self._roles.inputs:
            name, reason = str(column.name), self._why_unfit(column, extras, ids)
            if spare and name in spare and self._may_leave_out(column):
                reason = spare[name]
            if reason and reason != _EMPTY and extras and self._blanks_matter(column) > SIGNIFICANT:
                inputs.append(replace(column, kind="categories", categories=(ABSENT,), fill=ABSENT))
                notes.append(
                    f"{write_name(name)} holds {reason}, so all that counts is whether it is missing"
                )
            elif reason:
                reasons.setdefault(reason, []).append(write_name(name))
            else:
                inputs.append(with_format(table, self._with_kind(column, extras, notes)))
        left_out = [f"left out {listing(names)}: {reason}" for reason, names in reasons.items()]
        if extras:
            self._refuse_doubtful_counter(inputs)
        return tuple(self._with_indicators(inputs) if extras else inputs), left_out + notes

    def _may_leave_out(self, column: Column) -> bool:
        return not self._is_listed and column.name not in self._roles.stated

    def _why_unfit(self, column: Column, extras: bool, ids: bool) -> str | None:
        """Why the column could only help to memorise rows."""
        table, name = self._table, str(column.name)
        cells = cells_of(table, column)
        starts_empty = cells.missing(slice(1))[0]
        if starts_empty and column.fill is None and cells.missing().all():
            if self._is_listed:
                cause = f"input {write_name(name)} is empty in every training row"
                raise error(cause, self._spec.place("inputs", "data"), "take it out of the inputs")
            return _EMPTY
        is_alone = len(self._roles.inputs) == 1
        if extras and name in self._roles.subjects and not is_alone:
            return _SUBJECT_IDS
        if not self._may_leave_out(column):
            return None
        if isinstance(cells, Numbers):
            if ids and not is_alone and is_row_id(table, name):
                return _ROW_IDS
            is_code = extras and table.named and hint_of(name) == "code" and are_codes(table, column)
            return (
                "mostly unique codes" if is_code and _is_mostly_unique(label_codes(cells), is_alone) else None
            )
        if cells.dates:
            return None if extras else "dates, which need `scale auto` and a first layer of `auto`"
        return _FREE_TEXT if _is_mostly_unique(cells.codes, is_alone, extras) and is_text(cells) else None

    def _with_kind(self, column: Column, extras: bool, notes: list[str]) -> Column:
        table = self._table
        if column.kind:
            return column
        cells = cells_of(table, column)
        if (extras or isinstance(cells, Words)) and holds_dates(table, column):
            return replace(column, kind="quantity").with_clause(_CALENDAR)
        if is_text(cells) or (extras and self._are_labels(column, cells)):
            return replace(with_aliases(table, column, self._outputs, notes), kind="categories")
        return as_quantity(column)

    def _are_labels(self, column: Column, cells: Numbers | Words) -> bool:
        """Of numbers. Codes that hardly recur would get no units, so they say more as a quantity."""
        table = self._table
        hint = hint_of(column.name) if table.named and isinstance(cells, Numbers) else None
        is_named_so = hint == "code" or (
            hint == "id" and isinstance(cells, Numbers) and is_whole(cells.values)
        )
        if is_named_so or are_codes(table, column):
            codes = label_codes(cells)
            is_flag = codes.max() < 2 and not are_codes(table, column)
            return not is_flag and not _is_mostly_unique(codes, alone=False)
        return are_versions(table, column, self._outputs) or self._act_as_labels(column, cells)

    def _act_as_labels(self, column: Column, cells: Numbers | Words) -> bool:
        """Whole numbers of one width, where each has an effect that its neighbours do not share."""
        if isinstance(cells, Words) or not cells.values[0] >= 1000 or not is_whole(cells.values):
            return False
        widths = np.log10(np.maximum([np.fmin.reduce(cells.values), np.fmax.reduce(cells.values)], 1.0))
        is_group = self._roles.group is not None and self._roles.group.name == column.name
        if is_group or np.floor(widths[0]) != np.floor(widths[1]):
            return False
        codes = label_codes(cells)
        if codes.max() < 50 or _is_mostly_unique(codes, alone=False):
            return False
        neighbours = np.where(codes < 0, -1, codes // 4)
        # One that fixes the target is more likely a subject's id, which a unit of its own would give away.
        return any(
            explained(neighbours, each) + 0.2 < explained(codes, each) < 0.98 for each in self._targets
        )

    def _with_indicators(self, inputs: list[Column]) -> list[Column]:
        """One for each pattern of blanks that no fill is stated for, and that gets no category of its own."""
        table, patterns = self._table, dict[bytes, int]()
        for index, column in enumerate(inputs):
            if column.fill is None and not column.clause("indicator"):
                absent = cells_of(table, column).missing()
                count = np.count_nonzero(absent)
                has_category = (
                    column.kind == "categories"
                    and not column.categories
                    and count >= max(10, table.rows / 20)
                )
                if count >= 2 + (table.rows >= 30) and not has_category:
                    patterns.setdefault(np.packbits(absent).tobytes(), index)
        chosen = list(patterns.values())
        if len(chosen) > _MOST_INDICATORS:  # too many to add on the chance that they matter
            chosen = [index for index in chosen if self._blanks_matter(inputs[index]) > SIGNIFICANT]
        return [each.with_clause(_INDICATOR) if n in chosen else each for n, each in enumerate(inputs)]

    @cached_property
    def _targets(self) -> list[np.ndarray]:
        return measures(self._table, self._outputs)

    def _blanks_matter(self, column: Column) -> float:
        absent = cells_of(self._table, column).missing()
        return difference(absent, ~absent, self._targets)

    def _refuse_doubtful_counter(self, inputs: Sequence[Column]) -> None:
        """In a file sorted by class, a row's number gives its class away."""
        table, name = self._table, next(iter(self._table.columns))
        labels = self._outputs[0].categories
        if not (labels and table.named and len(inputs) > 1 and inputs[0].name == name):
            return
        if not self._may_leave_out(inputs[0]) or hint_of(name) == "time" or _AXIS.fullmatch(name):
            return
        cells = table.columns[name]
        if not (isinstance(cells, Numbers) and is_counter(table, name) and cells.values.min() < FEW_VALUES):
            return
        classes = label_codes(cells_of(table, self._outputs[0]))
        is_sorted = np.count_nonzero(np.diff(classes[np.argsort(cells.values)])) < len(labels)
        if is_sorted and any(explained(classes, each) > 0.2 for each in measures(table, inputs[1:])):
            name = write_name(name)
            cause = (
                f"{name} counts rows that are sorted by class, so it may be an id that gives the class away"
            )
            fix = f"write `ignore {name}` if it is an id, or `column {name} quantity` if it is a measurement"
            raise error(cause, self._spec.place("data"), fix)


def _is_mostly_unique(codes: np.ndarray, alone: bool, may_be_many: bool = True) -> bool:
    """Thousands of labels are usable, as long as most rows have one that other rows have too."""
    counts = code_counts(codes)
    distinct, present = np.count_nonzero(counts), counts.sum()
    is_varied = distinct > max(present / 2, 12) or (not alone and distinct == present >= 6)
    return bool(is_varied and not (may_be_many and counts[counts > 1].sum() >= 0.45 * len(codes)))


def as_quantity(column: Column) -> Column:
    return column if column.kind else replace(column, kind="quantity")
