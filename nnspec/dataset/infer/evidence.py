"""Columns -> the evidence that several guesses share: what a name suggests, and how the cells relate.

A name is only a hint. The cells have the last word.
"""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

import numpy as np

from nnspec.ir.columns import Column
from nnspec.tables.cells.values import are_inexact, cells_of
from nnspec.tables.table import Numbers, Table, Words, code_counts

Hint = Literal["row", "subject", "id", "code", "kind", "time", "version"]

SIGNIFICANT = 4.0  # standard errors; chance gives as much about once in 16,000 tries
FIXED = 0.98  # a column that explains more of a target than this all but gives it away
FEW_VALUES = 20  # so many may be classes or the steps of a scale, however few the rows
_CLASSES_PER_ROW = 0.9  # past this, hardly a class has a second row to learn from
_MOST_COLUMNS, _MOST_LABELS = 16, 12  # that are measured, so that a wide table costs little more
_BENDS, _ROWS_PER_BEND = 4, 15  # of the curve that shows a trend
_ROWS_PER_LABEL = 3  # labels with fewer would explain any target

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|#")
_ID = "(?:[ug]u)?id|identifier|key"
_NUMBER = "no|nr|num|number|#"
_PERSONS = (
    "patient|subject|subj|participant|respondent|volunteer|person|individual|customer|cust|client|user"
    "|account|student|pupil|employee|speaker|donor|borrower|applicant|visitor|proband|specimen"
)
# Alone, these may be a size or a sort, as in a household of 4.
_SUBJECTS = _PERSONS + "|pat|pt|member|player|writer|author|household|family|driver|animal|device|session"
_RECORDS = (
    "row|line|record|obs|observation|sample|case|entry|serial|seq|sequence|order|invoice|ticket|transaction"
    "|run|trial|test|item|instance|example|s|sl|sr"
)
_KINDS = (
    "type|category|class|group|status|level|grade|brand|product|sku|item|store|shop|branch|department|dept"
    "|region|state|country|county|city|town|district|area|zone|neighbou?rhood|location|site|station"
)
_CODED = "error|fault|reason|diagnosis|procedure|job|occupation|industry|model|tax|merchant|carrier"
# The first that fits decides.
_HINTS: dict[Hint, str] = {
    "subject": rf"(.* )?(({_SUBJECTS}) ?({_ID})|({_PERSONS}) ?({_NUMBER}|code|name|ref))"
    rf"|({_ID}) ({_SUBJECTS})|{_PERSONS}|pid|mrn|ssn|usubjid",
    "code": rf"(.* )?(zip|postal|post ?code|plz|fips|icd|sku|({_KINDS}|{_CODED}) ?({_ID}|code))( ?code)?"
    "|.*zipcode",
    "id": rf"(.* )?({_ID})|id (?!(mm|cm|m|um|nm|in|inch|inches|ft)$).*",  # or an inner diameter
    "row": rf"index|idx|{_NUMBER}|rownames?|rowid|unnamed.*|({_RECORDS}) ?(index|{_NUMBER})"
    "|row|record|obs|observation|sample|case|serial",
    "kind": rf"(.* )?({_KINDS})( name)?",
    "time": "(.* )?(date|time|timestamp|step|period|day|week|month|quarter|year)s?( (index|no|number))?"
    "|t|elapsed( .*)?",
    "version": "(.* )?(version|ver|firmware|release|build|revision)",
}


def name_words(name: object) -> list[str]:
    """`patientID`, `patient_id` and `Patient Id 2` all give patient and id."""
    return [word.lower() for word in _WORD.findall(str(name)[:100])]


@lru_cache(maxsize=4096)
def hint_of(name: object) -> Hint | None:
    words = " ".join(name_words(name))
    if words in ("x", "y"):  # made-up names spare a start the compiling of these patterns
        return None
    return next((hint for hint, pattern in _HINTS.items() if re.fullmatch(pattern, words)), None)


def hint_in(table: Table, name: object) -> Hint | None:
    """Names that a reader made up suggest nothing."""
    return hint_of(name) if table.named else None


def label_codes(cells: Numbers | Words) -> np.ndarray:
    """A small number for each distinct value (for numbers, in their order), and -1 for a missing cell."""
    if isinstance(cells, Words):
        return cells.codes
    distinct, codes = np.unique(cells.values, return_inverse=True)
    if cells.written and are_inexact(distinct[np.isfinite(distinct)]):
        codes = cells.written().codes
    return np.where(cells.missing(), -1, codes)


def is_whole(values: np.ndarray) -> bool:
    """Missing cells aside."""
    if values.dtype.kind != "f":
        return values.dtype.kind != "b"
    return not (values[0] > np.floor(values[0]) or (values > np.floor(values)).any())


def are_few_whole_numbers(values: np.ndarray, distinct: int) -> bool:
    """Such values could be classes or a quantity."""
    return 3 <= distinct <= FEW_VALUES and is_whole(values)


def are_too_many_for_classes(labels: int, rows: int) -> bool:
    return labels > max(FEW_VALUES, _CLASSES_PER_ROW * rows)


def recurring(codes: np.ndarray) -> tuple[int, int]:
    """How many labels stand in several rows, and how many rows have one of those."""
    counts = code_counts(codes)
    counts = counts[counts > 1]
    return len(counts), int(counts.sum())


def label_count(codes: np.ndarray) -> int:
    return int(np.count_nonzero(code_counts(codes)))


def ranks_of(values: np.ndarray) -> np.ndarray:
    """Equal values share their mean rank, and missing ones come last."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[codes]


def measures(table: Table, columns: Sequence[Column]) -> list[np.ndarray]:
    """Some of the columns as numbers that outliers cannot sway: ranks, or a flag for each common label."""
    measured = []
    for column in columns[:: math.ceil(len(columns) / _MOST_COLUMNS) or 1]:
        cells = cells_of(table, column)
        if isinstance(cells, Words):
            commonest = np.argsort(-cells.counts(), kind="stable")[:_MOST_LABELS]
            measured.append((cells.codes == commonest[:, None]).astype(np.float64))
        else:
            measured.append(ranks_of(cells.values)[None])
    return measured


def explained(codes: np.ndarray, measure: np.ndarray) -> float:
    """The share of a measure's variance that lies between labels, beyond what chance puts there."""
    counts = np.bincount(codes + 1)
    rows = (codes >= 0) & (counts[codes + 1] > 1)
    labels = np.count_nonzero(counts[1:] > 1)
    if labels < 2:
        return 0.0
    codes, measure = codes[rows], measure[:, rows]
    measure = measure - measure.mean(axis=1, keepdims=True)
    total, sizes = np.square(measure).sum(), np.maximum(np.bincount(codes), 1)
    between = sum((np.bincount(codes, values) ** 2 / sizes).sum() for values in measure)
    return float(1 - (1 - between / total) * (len(codes) - 1) / (len(codes) - labels)) if total else 0.0


def difference(first: np.ndarray, second: np.ndarray, measured: Sequence[np.ndarray]) -> float:
    """How far two sets of rows lie apart, in standard errors, by the measure that parts them most."""
    largest = 0.0
    for measure in measured:
        ones, others = measure[:, first], measure[:, second]
        if ones.size and others.size:
            spread = np.hstack([ones, others]).std(axis=1)
            error = spread * np.sqrt(1 / ones.shape[1] + 1 / others.shape[1])
            gaps = np.abs(ones.mean(axis=1) - others.mean(axis=1))
            largest = max(largest, float((gaps / np.maximum(error, 1e-9)).max()))
    return largest


def trend(measure: np.ndarray) -> float:
    """How far a measure rises, falls or bends along its rows, in standard errors."""
    count = measure.shape[1]
    degree = min(_BENDS, count // _ROWS_PER_BEND + 1)
    curves, _ = np.linalg.qr(np.vander(np.linspace(-1, 1, count), degree + 1, increasing=True))
    measure = measure - measure.mean(axis=1, keepdims=True)
    fitted, total = np.square(measure @ curves[:, 1:]), np.square(measure).sum(axis=1)
    noise = np.maximum(total - fitted.sum(axis=1), 1e-9 * total + 1e-9) / max(count - degree - 1, 1)
    return float(np.sqrt(fitted.max(axis=1) / noise).max())


def unexplained(table: Table, columns: Sequence[Column], targets: Sequence[np.ndarray]) -> list[np.ndarray]:
    """What is left of each measure, once each column's own effect is taken from it."""
    effects: list[np.ndarray] = []
    for column in columns[:: math.ceil(len(columns) / _MOST_COLUMNS) or 1]:
        cells = cells_of(table, column)
        if isinstance(cells, Numbers):
            ranks = ranks_of(cells.values)
            effects.append(ranks - ranks.mean())
        elif label_count(cells.codes) <= table.rows / _ROWS_PER_LABEL:
            effects.append(cells.codes + 1)
    left = [each - each.mean(axis=1, keepdims=True) for each in targets]
    for values in (values for each in left for values in each):
        for effect in effects * 2:  # a second round serves columns that go together
            if effect.dtype.kind == "f":
                values -= effect * (effect @ values) / max(effect @ effect, 1e-9)
            else:
                values -= (np.bincount(effect, values) / np.maximum(np.bincount(effect), 1))[effect]
    return left
