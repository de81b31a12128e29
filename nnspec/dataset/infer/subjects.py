"""Columns + rows -> the subjects who have several rows each, named by a column or by a part of its text."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from nnspec.dataset.infer.evidence import (
    SIGNIFICANT,
    hint_in,
    is_whole,
    label_codes,
    label_count,
    name_words,
    recurring,
)
from nnspec.dataset.infer.kinds import is_text
from nnspec.dataset.infer.likeness import FEWEST_GROUPS, Likeness, Neighbours, Sample, pairs_of, shuffled
from nnspec.ir.columns import Column
from nnspec.tables.cells.values import cells_of
from nnspec.tables.table import Numbers, Words, code_counts, values_in

_FEWEST_NAMED = 4  # labels, under a name such as patient_id
_FEWEST_NUMBERED = 6  # under a name such as patient, where they have digits
_MANY = 20  # labels; fewer plain words are more likely kinds, as maths and history are under `subject`
_LABELS_PER_CLASS = 4  # with fewer, a column that fixes the class is another name for it
# How alike a subject's rows are: in their residuals, and in their other inputs.
_OWN_EFFECT, _SOME_INPUTS, _MOST_INPUTS = 0.25, 0.3, 0.65
_MOST_CANDIDATES, _MOST_PARTS = 30, 8
_PART = re.compile(r"\d+|[^\W\d_]+")


class Subject(NamedTuple):
    column: Column
    codes: np.ndarray  # of all the rows
    likeness: Likeness
    is_named: bool = False  # its name says that it is an id
    is_id: bool = False  # as an input it could only mislead
    is_doubtful: bool = False  # it fixes the target, as a subject would, but so may a true cause
    part: str | None = None  # an example, where only a part of the column's text names the subject


def find_subjects(sample: Sample, unused: Sequence[Column]) -> list[Subject]:
    """The likeliest first."""
    table, inputs = sample.whole, sample.inputs
    columns = [*unused, *(inputs if len(inputs) > 1 else ())]
    named = [column for column in columns if hint_in(table, column.name) in ("subject", "id")]
    found: list[Subject] = []
    for column in (*named, *(each for each in columns[:_MOST_CANDIDATES] if each not in named)):
        cells = cells_of(table, column)
        if hint_in(table, column.name) == "time" or not _may_label(cells):
            continue
        subject = _subject(sample, column, cells, column not in unused)
        if isinstance(cells, Words) and 2 * len(cells.words) > table.rows:
            parts = (_subject(sample, column, part, False, is_part=True) for part in _parts_of(cells))
            found += filter(None, parts)
        found += [subject] if subject else []
    # The id with the fewest values holds the others, as a patient does their visits.
    return sorted(found, key=lambda each: (each.is_doubtful, not each.is_named, label_count(each.codes)))


def _may_label(cells: Numbers | Words) -> bool:
    if isinstance(cells, Numbers):
        return is_whole(cells.values)
    return not cells.dates and len(cells.words) >= _FEWEST_NAMED and is_text(cells)


def _subject(
    sample: Sample, column: Column, cells: Numbers | Words, is_input: bool, is_part: bool = False
) -> Subject | None:
    """Rows of one label must be alike, and the label one that new rows will not have."""
    hint = None if is_part else hint_in(sample.whole, column.name)
    is_named = hint == "subject" or (hint == "id" and name_words(column.name) == ["id"])
    codes = label_codes(cells.take(sample.rows))
    labels, rows = recurring(codes)
    if not labels or (label_count(codes) if is_named else labels) < _fewest(column, cells, hint, is_input):
        return None
    if not is_named and rows < len(codes) / 10:
        return None
    # A number's next step is the next number, so that a measurement's smooth effect counts for nothing.
    is_number = isinstance(cells, Numbers)
    keys = np.where(codes < 0, np.nan, codes) if is_number else shuffled(codes)
    neighbours = Neighbours(keys)
    pairs = pairs_of(neighbours.at(0), neighbours.at(1))
    effect = pairs.likeness(sample.residuals)
    is_fixed = rows > len(codes) / 2 and bool(
        (sample.targets[pairs.rows] == sample.targets[pairs.close]).all()
    )
    if not (is_named or is_fixed or effect.exceeds(_OWN_EFFECT) or (hint == "id" and not is_input)):
        return None

    all_codes = label_codes(cells)
    inputs, is_planned = pairs.best_half(sample.readings(without=column.name)), _is_planned(all_codes)
    part = cells.words[cells.codes.max()] if is_part and isinstance(cells, Words) else None
    # Subjects are often numbered class by class, and then the number gives the class away.
    is_sorted = (
        pairs_of(neighbours.at(1), Neighbours(shuffled(codes)).at(1)).likeness(sample.targets).exceeds(0.5)
    )
    is_id = (
        is_named
        or hint == "id"
        or (is_number and is_fixed and is_planned and is_sorted and _counts_up(cells))
    )
    subject = Subject(column, all_codes, max(effect, inputs), is_named, is_id, part=part)
    if is_named:
        is_measurement = is_number and not (is_planned or effect.exceeds(0) or inputs.exceeds(0))
        return None if is_measurement and is_input else subject
    if is_fixed:
        classes = 0 if sample.classes is None else label_count(sample.classes)
        if labels < _LABELS_PER_CLASS * classes:
            return None
        if inputs.exceeds(0) or hint == "id":
            return subject
        if is_number and not effect.exceeds(_OWN_EFFECT):
            return None
    if not is_input:  # then only the other inputs can give the subject away
        return subject if hint == "id" or inputs.exceeds(_SOME_INPUTS) else None
    # Labels that rows drew by chance, as they do their towns, will be drawn by new rows too.
    is_small = labels >= max(_MANY, rows / labels)
    if hint in ("code", "kind", "version"):
        return subject if is_planned and is_small and inputs.exceeds(_MOST_INPUTS) else None
    if inputs.exceeds(_SOME_INPUTS if is_planned else _MOST_INPUTS) or (is_planned and is_small):
        return subject
    return subject._replace(is_doubtful=True) if is_fixed and not is_number and labels >= _MANY else None


def _fewest(column: Column, cells: Numbers | Words, hint: str | None, is_input: bool) -> int:
    if hint == "subject" and len(name_words(column.name)) > 1:
        return _FEWEST_NAMED
    is_numbered = isinstance(cells, Numbers) or all(any(map(str.isdigit, word)) for word in cells.words[:5])
    if is_numbered and hint in ("subject", "id"):
        return _FEWEST_NUMBERED
    return FEWEST_GROUPS if is_numbered or not (is_input or hint) else _MANY


def _counts_up(cells: Numbers | Words) -> bool:
    values = np.unique(values_in(cells))
    return bool(np.median(np.diff(values[np.isfinite(values)])) == 1)


def _is_planned(codes: np.ndarray) -> bool:
    """Whether the rows came label by label, or more evenly than chance deals them."""
    counts = code_counts(codes)
    counts = counts[counts > 0]
    if np.count_nonzero(np.diff(codes)) < 1.2 * len(counts) and counts.mean() >= 2:
        return True
    # By chance, the counts' variance would be their mean. Its cube root is nearly normal.
    evenness = (1 - (counts.var() / counts.mean()) ** (1 / 3)) * np.sqrt(4.5 * len(counts))
    return bool(counts.mean() >= 2 and evenness > SIGNIFICANT and counts.var() < counts.mean() / 4)


def _parts_of(cells: Words) -> Iterator[Words]:
    """Of names such as rec_S01_3: each word or number in them, and the names up to each of those."""
    if any(" " in word or not any(map(str.isdigit, word)) for word in cells.words[:20]):  # prose, or people
        return
    pieces = [list(islice(_PART.finditer(word), _MOST_PARTS)) for word in cells.words]
    seen = {len(cells.words)}
    for place in range(max(map(len, pieces))):
        found = [own[min(place, len(own) - 1)] if own else None for own in pieces]
        for is_prefix in (True, False):
            labels: dict[str, int] = {}
            texts = (
                each.string[0 if is_prefix else each.start() : each.end()] if each else "" for each in found
            )
            codes = np.array([*(labels.setdefault(text, len(labels)) for text in texts), -1], np.int32)
            if len(labels) not in seen:
                seen.add(len(labels))
                yield Words(codes[cells.codes], tuple(labels), np.full(len(labels), np.nan))
