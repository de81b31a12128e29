"""A column's cells, as text or Python values, go in; Numbers or Words come out."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from nnspec.diagnostics import Span, error
from nnspec.tables.readers.cell_text import (
    DATE,
    EITHER_WAY,
    MISSING_AMONG_NUMBERS,
    NUMBER_LIKE,
    PLAIN_NUMBER,
    UNIT,
    Spelling,
    is_number,
    tidy,
)
from nnspec.tables.table import Numbers, Words

Place = Callable[[int], Span]  # a row -> where it is, for messages
_SAMPLE = 200  # distinct words that are enough to tell a column's habits


def column_of_cells(cells: Iterable[object], spelling: Spelling, place: Place) -> Numbers | Words:
    return column_of_words(*factorize(cells), spelling, place)


def column_of_words(
    codes: np.ndarray, words: Sequence[str], spelling: Spelling, place: Place
) -> Numbers | Words:
    """`words` are the distinct cells as written, and `codes` point into them, or are -1."""
    return settle(_interpret(codes, words, spelling, place))


def words_of(codes: np.ndarray, words: Sequence[str], spelling: Spelling, place: Place) -> Words:
    """The same, but as Words even where every cell is a number."""
    return _finite(_interpret(codes, words, spelling, place))


def settle(column: Words) -> Numbers | Words:
    """The column as Numbers, if every word is one or stands for a missing one."""
    if not MISSING_AMONG_NUMBERS.issuperset(compress(column.words, np.isnan(column.numbers).tolist())):
        return _finite(column)
    return Numbers(np.append(column.numbers, np.nan)[column.codes], lambda: _finite(column))


def column_of_values(
    values: np.ndarray, spelling: Spelling, written: Callable[[], Words] | None = None
) -> Numbers:
    if spelling.missing_numbers:
        # In a float32 column, -999.9 is the float32 nearest to it.
        kind = values.dtype if values.dtype.kind == "f" else np.float64
        with np.errstate(over="ignore"):
            absent = np.isin(values, np.array(spelling.missing_numbers, kind))
        if absent.any():
            values = np.where(absent, np.nan, values)
    return Numbers(values, written)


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
    return _finite(Words(codes, words, distinct.astype(np.float64)))


def is_missing(column: Numbers | Words, rows: np.ndarray | slice) -> np.ndarray:
    return column.codes[rows] < 0 if isinstance(column, Words) else np.isnan(column.values[rows])


def factorize(cells: Iterable[object]) -> tuple[np.ndarray, list[str]]:
    seen: dict[str, int] = {}
    codes = [seen.setdefault(cell if type(cell) is str else text_of(cell), len(seen)) for cell in cells]
    return np.array(codes, np.int32), list(seen)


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


def are_dates(words: Sequence[str]) -> bool:
    sample = words[:: len(words) // _SAMPLE + 1]
    return sum(1 for word in sample if DATE.fullmatch(word)) > 0.7 * len(sample)


def _finite(column: Words) -> Words:
    return replace(column, numbers=np.where(np.isfinite(column.numbers), column.numbers, np.nan))


def _interpret(codes: np.ndarray, words: Sequence[str], spelling: Spelling, place: Place) -> Words:
    """Tidy words with their values. Infinity is still a value here."""
    joined = "".join(words)
    tidied = list(map(str.strip if joined.isascii() and "\0" not in joined else tidy, words))
    if tidied != words or not spelling.missing_words.isdisjoint(tidied):
        codes, tidied = _without(codes, tidied, spelling.missing_words)
    numbers = _values(tidied, spelling, lambda word: place(int(np.argmax(codes == tidied.index(word)))))
    if spelling.missing_numbers and (absent := np.isin(numbers, spelling.missing_numbers)).any():
        codes, tidied = _without(codes, tidied, frozenset(compress(tidied, absent)))
        numbers = numbers[~absent]
    dates = bool(np.isnan(numbers).any()) and are_dates(tidied)
    return Words(codes.astype(np.int32, copy=False), tuple(tidied), numbers, dates)


def _without(codes: np.ndarray, words: list[str], absent: frozenset[str]) -> tuple[np.ndarray, list[str]]:
    """Merge equal words, and make the absent ones missing cells."""
    seen: dict[str, int] = {}
    renumbered = [-1 if word in absent else seen.setdefault(word, len(seen)) for word in words]
    return np.array([*renumbered, -1], np.int32)[codes], list(seen)


def _values(words: list[str], spelling: Spelling, place: Callable[[str], Span]) -> np.ndarray:
    numbers = np.full(len(words), np.nan)
    positions = list(compress(range(len(words)), map(NUMBER_LIKE.fullmatch, words)))
    candidates = [words[position] for position in positions]
    joined = "\n".join(candidates)
    if spelling.decimal is None and "," in joined:
        spelling = replace(spelling, decimal=spelling.mark_shown(candidates[:: len(candidates) // 5000 + 1]))
        unclear = next((word for word in candidates if "," in word and EITHER_WAY.fullmatch(word)), None)
        if spelling.decimal is None and unclear and 2 * sum(map(is_number, candidates)) > len(words):
            raise error(
                f'the comma in "{unclear}" may mark decimals or thousands',
                place(unclear),
                'write decimal "," after the file\'s name if it marks decimals, or decimal "." if thousands',
            )
    plain = spelling.decimal != "," and all(map(PLAIN_NUMBER.fullmatch, candidates))
    numbers[positions] = list(map(float if plain else spelling.number, candidates))
    units = [] if plain else UNIT.findall(joined)
    # Dollars beside euros, or 5% beside 5, are not on one scale. Only a currency is often left off.
    partly = units and units[0] not in "$€£¥₹" and len(units) < np.count_nonzero(np.nan_to_num(numbers))
    if partly or len(set(units)) > 1:
        numbers[[position for position in positions if UNIT.search(words[position])]] = np.nan
    return numbers
