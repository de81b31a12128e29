"""An input column's labels, aliases and words for missing -> tables that any format can search.

`label_index` decides what each spelling means. A code is an index into the categories, MISSING or UNSEEN.
"""

import math
import unicodedata
from collections.abc import Sequence

import numpy as np

from nnspec.features.input_encoder import fill_code
from nnspec.ir.columns import Column
from nnspec.ir.spelling import quoted, write_name
from nnspec.support.wording import listing
from nnspec.tables.cells import text as cell_text
from nnspec.tables.cells.labels import EXACT_BELOW, MISSING, UNSEEN, key_of, label_index, number_in, spell

_CASES = (str, str.lower, str.upper, str.title, str.capitalize)
_FEW_LABELS = 100  # up to here, a table has room for the rarer spellings of a number


def code_of(column: Column, cell: str | float) -> int:
    return label_index(column, column.categories or (), cell)


def missing_code(column: Column) -> int:
    """What a missing cell becomes: a category, UNSEEN where its fill has no unit, or else MISSING."""
    if column.fill is None:
        return MISSING
    code = fill_code(column)
    return code if code >= 0 else UNSEEN


def takes_text(column: Column) -> bool:
    """Categories are given as numbers where they are all numbers, and their values tell them apart."""
    if column.kind != "categories":
        return False
    words = [word for word in (*(column.categories or ()), *dict(column.format.aliases)) if word != "?"]
    values = list(map(number_in, words))
    if not words or not all(abs(value) < EXACT_BELOW for value in values):
        return True
    return any(code_of(column, a) != code_of(column, b) for a, b in zip(words, values, strict=True))


def number_swaps(column: Column) -> dict[float, float]:
    """For a quantity: a number -> the one that is read in its place, or NaN where it means missing."""
    swaps = {number_in(text): math.nan for text in column.format.missing}
    swaps |= {number_in(source): cell_text.number(target) for source, target in column.format.aliases}
    return {source: target for source, target in swaps.items() if not math.isnan(source)}


def number_codes(column: Column) -> dict[float, int]:
    """In rising order."""
    values = sorted({value for value in map(number_in, stated_words(column)) if not math.isnan(value)})
    return {value: code_of(column, value) for value in values}


def stated_words(column: Column) -> list[str]:
    return [*(column.categories or ()), *column.format.missing, *dict(column.format.aliases)]


def text_codes(column: Column) -> dict[str, int]:
    """The usual spellings of each value, other than those that are unseen."""
    words = stated_words(column)
    candidates = [*cell_text.MISSING, *sorted(cell_text.MISSING_AMONG_NUMBERS), *words]
    for word in words:
        forms = [case(stem) for stem in _stems(word, len(words) <= _FEW_LABELS) for case in _CASES]
        candidates += forms
        candidates += [unicodedata.normalize("NFD", form) for form in forms if not form.isascii()]
    codes = {spelling: code_of(column, spelling) for spelling in dict.fromkeys(candidates)}
    return {spelling: code for spelling, code in codes.items() if code != UNSEEN}


def _stems(word: str, has_room: bool) -> list[str]:
    key = key_of(word)
    if not isinstance(key, str):
        truths = {0: ["false"], 1: ["true"]}.get(key, [])  # type: ignore[call-overload]
        stems = [word, spell(key), *truths]
        return [*stems, repr(key)] if has_room else stems
    value = cell_text.number(word)  # as in 5 mg
    if has_room and not math.isnan(value):
        return [word, key, word.replace(" ", ""), spell(value), repr(value)]
    return [word, key]


def rounded_up(threshold: float, precision: str) -> float:
    """The threshold that values of this precision reach exactly where they reach the given one."""
    near = np.dtype(precision).type(threshold)
    return float(near if float(near) >= threshold else np.nextafter(near, near.dtype.type(np.inf)))


def measured_in(column: Column) -> str | None:
    """What a quantity's number counts, where its cells said more than the number."""
    if column.kind == "categories":
        return None
    if column.format.dates:
        return "days since 1970-01-01 UTC"
    meanings = {"%": "shares, so 0.5 for 50%", "h:m:s": "seconds", "m:s": "the smaller unit, so 90 for 1:30"}
    return meanings.get(column.format.unit or "") or (
        quoted(column.format.unit) if column.format.unit else None
    )


def cell_notes(columns: Sequence[Column]) -> list[str]:
    """On what an export cannot read for itself, since its quantities are numbers already."""
    notes = []
    by_unit: dict[str, list[str]] = {}
    for column in columns:
        name = write_name(column.name)
        words = [pair for pair in column.format.aliases if math.isnan(number_in(pair[0]))]
        if words and column.kind != "categories":
            swaps = listing([f"{target} for {quoted(source)}" for source, target in words])
            notes.append(f"{name} is given as a number: pass {swaps}")
        if unit := measured_in(column):
            by_unit.setdefault(unit, []).append(name)
    return notes + [f"give {listing(names)} as a bare number, in {unit}" for unit, names in by_unit.items()]
