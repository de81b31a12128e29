"""An input step's aliases, missing spellings, fill and categories -> tables that any format can search."""

import math
import unicodedata

from nnspec.features.learning import ABSENT
from nnspec.features.primitives import Affine, InputStep, OneHot
from nnspec.ir.spelling import write_name
from nnspec.tables.cells import UNSEEN
from nnspec.tables.readers.cell_text import MISSING
from nnspec.tables.spelling import Key, key_of, listing, number_in, quoted, spell

NO_FILL = -1  # in place of a category, where a cell is missing and nothing fills it


def takes_text(step: InputStep) -> bool:
    """Categories that are all numbers are given as numbers."""
    if isinstance(step, Affine):
        return False
    words = (*step.categories, *(source for source, _ in step.aliases))
    numbers = [number_in(word) for word in words if word != ABSENT]
    return not numbers or any(map(math.isnan, numbers))


def number_swaps(step: Affine) -> dict[float, float]:
    """A number -> the one that is read in its place, or NaN where it means missing."""
    swaps = {number_in(text): math.nan for text in step.missing}
    swaps |= {number_in(source): number_in(target) for source, target in step.aliases}
    return {source: target for source, target in swaps.items() if not math.isnan(source)}


def fill_code(step: OneHot) -> int:
    if step.fill is None:
        return NO_FILL
    return _indices(step).get(key_of(step.fill), UNSEEN)


def number_codes(step: OneHot) -> dict[float, int]:
    """A number -> its category's index, which is negative where it has no unit."""
    return {key: code for key, code in _codes(step).items() if not isinstance(key, str)}


def text_codes(step: OneHot) -> dict[str, int]:
    """The same for the usual spellings of each value. Those of a missing cell come first."""
    codes = _codes(step)
    table = dict.fromkeys(MISSING, fill_code(step))
    for word in (*step.categories, *step.missing, *(source for source, _ in step.aliases)):
        for spelling in _spellings(word):
            table.setdefault(spelling, codes[key_of(word)])
    return table


def _indices(step: OneHot) -> dict[Key, int]:
    return {key_of(category): index for index, category in enumerate(step.categories)}


def _codes(step: OneHot) -> dict[Key, int]:
    indices = _indices(step)
    missing = dict.fromkeys(map(key_of, step.missing), fill_code(step))
    aliases = {key_of(source): indices.get(key_of(target), UNSEEN) for source, target in step.aliases}
    return indices | missing | aliases


def _spellings(word: str) -> list[str]:
    key = key_of(word)
    stems = [word, key] if isinstance(key, str) else [word, spell(key), repr(key), "true", "false"]
    cases = (str, str.lower, str.upper, str.title, str.capitalize)
    forms = [case(stem) for stem in stems for case in cases]
    forms += [unicodedata.normalize("NFD", form) for form in forms]
    return [form for form in dict.fromkeys(forms) if key_of(form) == key]


def word_notes(steps: tuple[InputStep, ...]) -> list[str]:
    """On aliases that an export cannot apply, since its quantities are numbers already."""
    notes = []
    for step in steps:
        words = [pair for pair in step.aliases if math.isnan(number_in(pair[0]))]
        if words and not takes_text(step):
            swaps = listing([f"{target} for {quoted(source)}" for source, target in words])
            notes.append(f"{write_name(step.name)} is given as a number: pass {swaps}")
    return notes
