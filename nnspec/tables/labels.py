"""A cell + a column's labels -> the label that the cell means. No other cell has a say."""

import re
from collections.abc import Iterable
from functools import lru_cache

from nnspec.ir.columns import Column
from nnspec.tables.readers import cell_text
from nnspec.tables.readers.cell_text import DURATION, MISSING_AMONG_NUMBERS, figure, is_number, tidy
from nnspec.tables.spelling import Key, key_of, number_in, spell

MISSING = -1
UNSEEN = -2

_CODE = re.compile(r"[A-Z]{2,5}")
_REGIONS = frozenset(["EU", "APAC", "EMEA", "LATAM", "APJ", "ANZ", "MENA", "ROW"])


def label_index(column: Column, labels: tuple[str, ...], cell: str | float) -> int:
    """Which of the labels a cell means, or MISSING or UNSEEN.

    A label, an alias or a word for missing that is written just as the cell is comes first. Failing that,
    the cell may differ in letter case or in how it spells a number, where only one meaning fits.
    """
    text = tidy(cell) if isinstance(cell, str) else "" if cell != cell else spell(cell)
    return labels_for(column, labels).index(text)


def labels_for(column: Column, labels: tuple[str, ...]) -> "Labels":
    return _cached(labels, column.aliases, column.missing, column.decimal, column.unit)


def is_na_a_code(words: Iterable[str]) -> bool:
    """Whether NA stands among the codes of regions or countries, for North America or Namibia."""
    others = set(words) - MISSING_AMONG_NUMBERS
    codes = set(filter(_CODE.fullmatch, others))
    has_pairs = any(len(code) == 2 for code in codes - {"NO", "OK", "ON"})
    return not _REGIONS.isdisjoint(others) or (has_pairs and len(codes) >= 0.6 * len(others))


class Labels:
    def __init__(
        self,
        labels: tuple[str, ...],
        aliases: tuple[tuple[str, str], ...],
        missing: tuple[str, ...],
        decimal: str | None,
        unit: str | None,
    ) -> None:
        self._decimal = decimal
        # Format 1 kept 5 for the label 5 mg, and 1250 for 1.250.
        self._is_format_1 = unit is None and decimal is None
        self._exact: dict[str, int] = {}
        self._loose: dict[Key, dict[str, set[int]]] = {}  # by key, then by unit
        self._absent: frozenset[str] = frozenset(cell_text.MISSING)
        named = [label for label in labels if label != "?"]
        if all(map(is_number, named)):
            self._absent |= MISSING_AMONG_NUMBERS
        self._add((label, index) for index, label in enumerate(labels) if label != "?")
        meanings = [(source, self.index(target)) for source, target in aliases]
        self._add([*((word, MISSING) for word in missing), *meanings])
        # Where no two spellings differ in anything but value, a column of numbers needs no text.
        self.go_by_value = len(self._loose) == len(self._exact) and all(
            word == spell(number_in(word)) and "." not in word and len(word) < 16 for word in self._exact
        )

    def index(self, text: str) -> int:
        if (exact := self._exact.get(text)) is not None:
            return exact
        if text in self._absent:
            return MISSING
        for decimal in (".", ",") if self._is_format_1 else (self._decimal,):
            key, unit = _loose_key(text, decimal)
            by_unit = self._loose.get(key, {})
            fitting = by_unit.get(unit, set())
            if not fitting and not unit:
                fitting = fitting.union(*by_unit.values())
            elif not fitting and self._is_format_1:
                fitting = by_unit.get("", fitting)
            if fitting:
                return min(fitting) if len(fitting) == 1 else UNSEEN
        return UNSEEN

    def _add(self, meanings: Iterable[tuple[str, int]]) -> None:
        """A later meaning of a word takes the place of an earlier one."""
        for word, index in meanings:
            key, unit = _loose_key(word, self._decimal)
            fitting = self._loose.setdefault(key, {}).setdefault(unit, set())
            fitting.discard(self._exact.get(word, index))
            fitting.add(index)
            self._exact[word] = index


_cached = lru_cache(maxsize=256)(Labels)


def _loose_key(text: str, decimal: str | None) -> tuple[Key, str]:
    found = None if text.isdecimal() and text.isascii() else figure(text)
    if found is None or found.may_be_label or found.unit == DURATION:
        return key_of(text), ""
    value = found.value(decimal)
    return key_of(text) if value == number_in(text) else value, found.unit
