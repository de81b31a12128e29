"""A column's cells, as text or Python values, go in; Numbers or Words come out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress, count
from numbers import Number
from typing import Any

import numpy as np

from nnspec.support.diagnostics import Span, SpecError, error
from nnspec.support.wording import plural
from nnspec.tables.cells.dates import are_dates
from nnspec.tables.cells.text import (
    CLOCK,
    CODE,
    CURRENCIES,
    DURATION,
    EITHER_WAY,
    MISSING_AMONG_NUMBERS,
    NUMBER_LIKE,
    PLAIN_NUMBER,
    Figure,
    Spelling,
    figure,
    marks_shown,
    shared_unit,
    tidy,
)
from nnspec.tables.table import STORED, Notation, Numbers, Words

_FEW_LABELS = 12  # up to so many, "<18", "1:10", and "500 g" beside "1 kg" are labels and not measurements


def column_of_cells(cells: list[Any], spelling: Spelling) -> Numbers | Words:
    """From text, or from Python values of any type."""
    kinds = set(map(type, cells))
    if not any(issubclass(kind, str | bytes) for kind in kinds):
        cells, spelling = list(map(text_of, cells)), spelling.stored()
    elif kinds != {str}:
        cells = [cell if type(cell) is str else _text_beside_text(cell) for cell in cells]
    seen = dict(zip(dict.fromkeys(cells), count()))
    return column_of_words(
        np.fromiter(map(seen.__getitem__, cells), np.int32, len(cells)), list(seen), spelling
    )


def column_of_words(codes: np.ndarray, words: Sequence[str], spelling: Spelling) -> Numbers | Words:
    """`words` are the distinct cells as written, and `codes` point into them, or are -1."""
    return as_numbers_if_all_are(_interpret(codes, words, spelling))


def words_of(codes: np.ndarray, words: Sequence[str], spelling: Spelling) -> Words:
    """The same, but as Words even where every cell is a number."""
    return _finite(_interpret(codes, words, spelling))


def as_numbers_if_all_are(column: Words) -> Numbers | Words:
    """A word that stands for a missing number does not count against it."""
    if not MISSING_AMONG_NUMBERS.issuperset(compress(column.words, np.isnan(column.numbers).tolist())):
        return _finite(column)
    return Numbers(np.append(column.numbers, np.nan)[column.codes], lambda: _finite(column), column.notation)


def column_of_values(
    values: np.ndarray, spelling: Spelling, written: Callable[[], Words] | None = None
) -> Numbers:
    """Stored numbers or, with `written`, text that had no more than a decimal mark."""
    if spelling.missing_numbers:
        # In a float32 column, -999.9 is the float32 nearest to it.
        kind = values.dtype if values.dtype.kind == "f" else np.float64
        with np.errstate(over="ignore"):
            absent = np.isin(values, np.array(spelling.missing_numbers, kind))
        if absent.any():
            values = np.where(absent, np.nan, values)
    return Numbers(values, written, spelling.plain if written else STORED)


def column_of_seconds(seconds: np.ndarray, ticks: float = 1) -> Numbers:
    """Stored durations, as their text would read."""
    return Numbers(seconds, notation=Notation(units=frozenset([DURATION]), ticks=ticks))


def as_words(column: Numbers | Words) -> Words:
    if isinstance(column, Words):
        return column
    if column.written is not None:
        return column.written()
    present = column.values == column.values
    distinct, inverse = np.unique(column.values[present], return_inverse=True)
    codes = np.full(len(present), -1, np.int32)
    codes[present] = inverse
    words = tuple(text.removesuffix(".0") for text in distinct.astype(str).tolist())
    return _finite(Words(codes, words, distinct.astype(np.float64), notation=column.notation))


def without_unused_words(column: Words) -> Words:
    used = column.counts() > 0
    codes = np.append(np.cumsum(used) - 1, -1).astype(np.int32)[column.codes]
    return replace(
        column, codes=codes, words=tuple(compress(column.words, used.tolist())), numbers=column.numbers[used]
    )


def holds_numbers(column: Numbers | Words) -> bool:
    if isinstance(column, Numbers):
        return True
    sample = column.codes[:: len(column.codes) // 200 + 1]
    sample = column.numbers[sample[sample >= 0]]
    return bool(2 * np.count_nonzero(sample == sample) > len(sample))


def values_in(column: Numbers | Words) -> np.ndarray:
    return column.values if isinstance(column, Numbers) else np.append(column.numbers, np.nan)[column.codes]


def _text_beside_text(cell: object) -> str:
    """A real 1.125 gains a zero, so that it cannot be read as thousands, as the text "1.125" can."""
    text = text_of(cell)
    return text + "0" if isinstance(cell, Number) and EITHER_WAY.fullmatch(text) else text


def text_of(cell: object) -> str:
    """A Python value as a CSV file would hold it."""
    if isinstance(cell, float | np.floating):
        return "" if cell != cell else str(cell).removesuffix(".0")
    if isinstance(cell, bytes):
        return cell.decode()
    if isinstance(cell, list | tuple | dict | set | np.ndarray | complex):
        raise error(f"a cell holds a {type(cell).__name__}", fix="give each cell one real number or one text")
    text = "" if cell is None else str(cell)
    return "" if text in ("<NA>", "NaT") and not isinstance(cell, str) else text


def _finite(column: Words) -> Words:
    return replace(column, numbers=np.where(np.isfinite(column.numbers), column.numbers, np.nan))


def _interpret(codes: np.ndarray, words: Sequence[str], spelling: Spelling) -> Words:
    """Tidy words with their values. Infinity is still a value here."""
    joined = "".join(words)
    tidied = list(map(str.strip if joined.isascii() and "\0" not in joined else tidy, words))
    missing = spelling.missing_words if "NA" in spelling.missing else spelling.missing_words - {"NA"}
    if tidied != words or not missing.isdisjoint(tidied):
        codes, tidied = _without(codes, tidied, missing)
    dates = not joined.isalpha() and are_dates(
        [word for word in tidied[:: len(tidied) // 200 + 1] if word not in MISSING_AMONG_NUMBERS]
    )
    numbers, notation = (np.full(len(tidied), np.nan), STORED) if dates else _values(tidied, spelling)
    if "0" in joined and any(map(CODE.fullmatch, tidied)):
        notation = replace(notation, padded=True)
    if spelling.missing_numbers and (absent := np.isin(numbers, spelling.missing_numbers)).any():
        codes, tidied = _without(codes, tidied, frozenset(compress(tidied, absent)))
        numbers = numbers[~absent]
    return Words(codes.astype(np.int32, copy=False), tuple(tidied), numbers, dates, notation)


def _without(codes: np.ndarray, words: list[str], absent: frozenset[str]) -> tuple[np.ndarray, list[str]]:
    """Merge equal words, and make the absent ones missing cells."""
    seen: dict[str, int] = {}
    renumbered = [-1 if word in absent else seen.setdefault(word, len(seen)) for word in words]
    return np.array([*renumbered, -1], np.int32)[codes], list(seen)


def _values(words: list[str], spelling: Spelling) -> tuple[np.ndarray, Notation]:
    numbers = np.full(len(words), np.nan)
    positions = list(compress(range(len(words)), map(NUMBER_LIKE.match, words)))
    candidates = [words[position] for position in positions]
    if not candidates:
        return numbers, spelling.plain
    if spelling.decimal != "," and all(map(PLAIN_NUMBER.fullmatch, candidates)):
        numbers[positions] = list(map(float, candidates))
        return numbers, spelling.plain
    sample, expected = candidates[:: len(candidates) // 100 + 1], None
    if len(candidates) > _FEW_LABELS and 10 * sum(map(bool, map(figure, sample))) < len(sample):
        expected = shared_unit(sample)
        if not expected and len(candidates) > 1000:  # such as addresses
            return numbers, replace(spelling.plain, bare=False)
    figures = {p: found for p in positions if (found := figure(words[p], expected))}
    if any(found.unit == DURATION for found in figures.values()):
        figures = {p: found for p in positions if (found := figure(words[p], DURATION))}
    if expected:  # so that a second unit does not make the column text
        others = (p for p in positions if p not in figures)
        figures |= {p: found for p in others if (found := figure(words[p], shared_unit([words[p]])))}
    notation = _notation(figures, words, spelling)
    if len(words) <= _FEW_LABELS or (notation.units == {CLOCK} and _are_ratios(words)):
        mixed = len(units_of(notation)) > 1
        figures = {p: f for p, f in figures.items() if not (f.may_be_label or (mixed and f.unit))}
    decimal = spelling.decimal if spelling.certain else min(notation.assumed, default=None)
    numbers[list(figures)] = [found.value(decimal) for found in figures.values()]
    return numbers, notation


def units_of(notation: Notation) -> frozenset[str]:
    """5% beside 5 is not on one scale, so no unit counts as one. Only a currency is often left off."""
    return notation.units - {""} if notation.units & CURRENCIES else notation.units


def _notation(figures: dict[int, Figure], words: list[str], spelling: Spelling) -> Notation:
    units = frozenset(found.unit for found in figures.values() if found.unit or found.point)
    groupings = frozenset(found.grouping for found in figures.values()) - {""}
    if spelling.certain:
        return replace(spelling.plain, units=units, groupings=groupings, bare=False)
    shown = marks_shown(figures.values()) | spelling.plain.shown
    either_way = "".join(words[position] for position, found in figures.items() if found.is_unclear)
    decimal = min(shown) if len(shown) == 1 else spelling.decimal or "."
    grouping = "." if decimal == "," else ","
    unclear = bool(either_way) and not shown and (spelling.doubtful or "," in either_way)
    groupings |= {grouping} if grouping in either_way else set()
    return Notation(
        shown, frozenset(decimal if either_way else ""), False, unclear, units, groupings, bare=False
    )


def _are_ratios(words: list[str]) -> bool:
    return all(
        word.startswith("1:") and "." not in word for word in words if word not in MISSING_AMONG_NUMBERS
    )


def ragged(count: int, width: int, span: Span) -> SpecError:
    fix = "put quotes around a cell that holds the separator, or remove the extra cells"
    if count < width:
        fix = "add the cells that it lacks, empty if need be; `skip N` passes over lines above the table"
    return error(
        f"this row has {plural(count, 'cell')}, but the table has {plural(width, 'column')}", span, fix
    )
