"""Columns + rows -> the ids of subjects who have several rows."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nnspec.dataset.infer.evidence import (
    FIXED,
    SIGNIFICANT,
    explained,
    hint_in,
    hint_of,
    is_whole,
    label_codes,
    label_count,
    measures,
    name_words,
    ranks_of,
    recurring,
)
from nnspec.dataset.infer.kinds import is_text
from nnspec.ir.columns import Column
from nnspec.tables.cells.values import cells_of, distinct_values
from nnspec.tables.table import Numbers, Table, Words

# The fewest labels that can be subjects, since a few are more likely kinds.
_FEWEST_NAMED = 4  # under a name such as patient_id
_FEWEST_NUMBERED = 6  # under a name such as patient, where the labels have digits
_FEWEST_ALIKE = 8  # where their rows are alike
_FEWEST_FIXING = 12  # where each has a single target
_FEWEST_UNNAMED = 20  # with nothing else to go by
_LABELS_PER_CLASS = 4  # with fewer, the column is another name for the target
_MOST_CLASSES = 30  # a target of more whole numbers is a quantity

# Shares of a variance that lie between a subject's labels.
_OF_THE_TARGET = 0.3
_OF_SOME_INPUTS = 0.4
_OF_ALL_INPUTS = 0.65  # on average, for an input that no name marks as an id
_OF_ALL_INPUTS_FOR_FEW = 0.9  # the same for a column of few labels, which must be no input
_OF_A_SINGLE_TARGET = 0.9999
_OF_THE_TIME = 0.9  # past this, each subject has a stretch of time to itself

# To keep the search quick.
_MOST_CANDIDATES, _MOST_QUANTITIES = 30, 12
_SAMPLE_STRETCHES, _STRETCH = 400, 8


class Subject(NamedTuple):
    column: Column
    codes: np.ndarray
    is_named: bool  # its name says that it is an id, so it is no measurement
    is_doubtful: bool = False  # it fixes the target, as a subject would, but so may a true cause


def find_subjects(
    table: Table, inputs: Sequence[Column], unused: Sequence[Column], outputs: Sequence[Column]
) -> list[Subject]:
    """The columns whose repeated values let a network recognise a row's subject, the likeliest first."""
    columns = [*unused, *(column for column in inputs if column.kind is None and len(inputs) > 1)]
    named = [column for column in columns if hint_in(table, column.name) in ("subject", "id")]
    others = [column for column in columns[:_MOST_CANDIDATES] if column not in named]
    subjects, spare = [], {column.name for column in unused}
    # A sample spares most columns the cost of all the rows.
    views = [_Likeness(each, inputs, outputs) for each in (_sample_of(table), table)]
    for column in (*named, *others):
        cells, hint = cells_of(table, column), hint_in(table, column.name)
        is_input = column.name not in spare
        if hint == "time" or (is_input and hint in ("code", "kind", "version")) or not _may_label(cells):
            continue
        if column in named:
            codes = label_codes(cells)
            count = label_count(codes) if recurring(codes)[0] else 0
            if hint == "subject" or name_words(column.name) == ["id"]:
                is_subject = count >= _fewest_subjects(column, cells)
            else:
                is_subject = count >= _FEWEST_ALIKE and (
                    not is_input or views[-1].identifies(column, is_input)
                )
            if is_subject:
                subjects.append(Subject(column, codes, True))
        elif all(view.identifies(column, is_input) for view in views):
            subjects.append(Subject(column, label_codes(cells), False))
        elif is_input and isinstance(cells, Words) and all(view.fixes_target(column) for view in views):
            subjects.append(Subject(column, label_codes(cells), False, is_doubtful=True))
    # The id with the fewest values holds the others, as a patient does their visits.
    return sorted(
        subjects, key=lambda each: (each.is_doubtful, not each.is_named, len(distinct_values(each.codes)))
    )


def is_forecast(table: Table, subject: Subject, times: np.ndarray, outputs: Sequence[Column]) -> bool:
    """Whether subjects last through the period and their targets change, so their future is the question."""
    if explained(subject.codes, ranks_of(times)[None]) > _OF_THE_TIME:
        return False
    return min(explained(subject.codes, each) for each in measures(table, outputs)) < FIXED


def _may_label(cells: Numbers | Words) -> bool:
    if isinstance(cells, Numbers):
        return is_whole(cells.values)
    return not cells.dates and len(cells.words) >= _FEWEST_NAMED and is_text(cells)


def _fewest_subjects(column: Column, cells: Numbers | Words) -> int:
    """A few words under `subject` or `customer` are more likely maths and history, or retail and trade."""
    if len(name_words(column.name)) > 1:
        return _FEWEST_NAMED
    is_numbered = isinstance(cells, Numbers) or all(any(map(str.isdigit, word)) for word in cells.words[:5])
    return _FEWEST_NUMBERED if is_numbered else _FEWEST_UNNAMED


def _sample_of(table: Table) -> Table:
    """Short stretches of rows from all over the table, so that neighbours are among them."""
    if table.rows <= _SAMPLE_STRETCHES * _STRETCH:
        return table
    starts = np.linspace(0, table.rows - _STRETCH, _SAMPLE_STRETCHES).astype(np.intp)
    return table.take((starts[:, None] + np.arange(_STRETCH)).ravel())


class _Likeness:
    """How alike the rows are that share a column's label."""

    def __init__(self, table: Table, inputs: Sequence[Column], outputs: Sequence[Column]) -> None:
        self._table, self._inputs, self._outputs = table, inputs, outputs

    @cached_property
    def _targets(self) -> list[np.ndarray]:
        return measures(self._table, self._outputs)

    @cached_property
    def _quantities(self) -> list[tuple[Column, np.ndarray]]:
        columns = [each for each in self._inputs if isinstance(self._table.columns[str(each.name)], Numbers)]
        return [
            (each, measures(self._table, [each])[0])
            for each in columns[:: len(columns) // _MOST_QUANTITIES + 1]
        ]

    def identifies(self, column: Column, is_input: bool) -> bool:
        """Whether the rows of one label are alike in their targets, and in their other inputs."""
        cells = cells_of(self._table, column)
        codes, is_named = label_codes(cells), hint_of(column.name) == "id"
        labels, rows = recurring(codes)
        if labels < max(_FEWEST_ALIKE, _LABELS_PER_CLASS * self._classes):
            return False
        target = max(explained(codes, each) for each in self._targets)
        if target < _OF_THE_TARGET:
            return False
        if is_named and target > FIXED:
            return True
        others = [measure for each, measure in self._quantities if each is not column]
        shares = np.array([explained(codes, measure) for measure in others])
        is_fixed = target > FIXED and labels >= _FEWEST_FIXING
        if not others or not (is_fixed or shares.max() >= _OF_SOME_INPUTS):
            return False
        if not is_named and not is_fixed and labels < _FEWEST_UNNAMED:
            return not is_input and bool(shares.mean() > _OF_ALL_INPUTS_FOR_FEW)
        if isinstance(cells, Numbers):
            # A measurement also explains the columns that follow it, but no better than its rough size does.
            eighths = codes * 8 // (codes.max() + 1)
            shares -= [max(explained(eighths, measure), 0) for measure in others]
        if is_fixed:  # then any likeness beyond chance will do
            error = math.sqrt(2 * labels / len(shares)) / (rows - labels)
            return bool(shares.mean() > SIGNIFICANT * error)
        if is_input and not is_named:
            return len(shares) > 1 and bool(shares.mean() > _OF_ALL_INPUTS)
        return bool(np.sort(shares)[len(shares) // 2 :].mean() > _OF_SOME_INPUTS)

    def fixes_target(self, column: Column) -> bool:
        codes = label_codes(cells_of(self._table, column))
        labels, rows = recurring(codes)
        if labels < max(_FEWEST_UNNAMED, _LABELS_PER_CLASS * self._classes):
            return False
        is_input = rows > len(codes) / 2  # mostly unique text is left out anyway
        return is_input and min(explained(codes, each) for each in self._targets) > _OF_A_SINGLE_TARGET

    @cached_property
    def _classes(self) -> int:
        """0 for a quantity."""
        cells = cells_of(self._table, self._outputs[0])
        if isinstance(cells, Words):
            return int(np.count_nonzero(cells.counts()))
        count = len(distinct_values(cells.values))
        return count if is_whole(cells.values) and count <= _MOST_CLASSES else 0
