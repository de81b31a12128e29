"""Free text -> its words, their pairs and their pieces; and with a weight for each of those, its scores.

A token is a word or a pair of neighbouring words. A term is what has a weight: a pair such as `not+good`, a
word such as `<good>`, or a piece such as `<goo`. Pieces let a new or misspelled word share in known ones.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from itertools import accumulate, chain, pairwise
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from nnspec.ir.columns import Column
from nnspec.tables.cells.labels import MISSING
from nnspec.tables.cells.values import codes_of
from nnspec.tables.table import Table

# Chinese, Japanese, Thai, Lao, Burmese and Khmer leave no spaces, so each of their characters is a word.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
_MARKS = "\u0300-\u036f\u064b-\u065f\u0900-\u0963\u0980-\u0dff"  # accents and vowel signs, which \w lacks
_SIGNS = "!?@#%$€£\u2600-\u27bf\U0001f300-\U0001faff"  # with emoji
_PIECES = (3, 4, 5)  # characters
_EMAIL = re.compile(r"(?<![a-z0-9._+-])[a-z0-9._+-]++@[a-z0-9.-]++")
_LONG_NUMBER = re.compile(r"\d(?:[ ().-]{0,2}\d){6,}+")  # as of a telephone, a card or an account
_LONGEST_WORD = 40  # a longer run of letters is a code or a blob


@cache
def _word() -> re.Pattern[str]:
    return re.compile(rf"[{UNSPACED}{_SIGNS}]|(?:[^\W_{UNSPACED}]++|[{_MARKS}])++")


def words_in(text: str) -> list[str]:
    """Email addresses and long numbers each become one sign, so that no model holds them."""
    text = unicodedata.normalize("NFKC", text).casefold()
    if "@" in text:
        text = _EMAIL.sub("@", text)
    return _word().findall(_LONG_NUMBER.sub("#", text))


def terms_of(token: str) -> list[str]:
    """Its own comes first."""
    if "+" in token:
        return [token]
    whole = f"<{token[:_LONGEST_WORD]}>"
    sizes = (size for size in _PIECES if size < len(whole))
    return [whole, *(whole[at : at + size] for size in sizes for at in range(len(whole) - size + 1))]


class Lists(NamedTuple):
    """Lists of strings, as the rows of a sparse matrix."""

    names: dict[str, int]  # the number of each one's column
    indices: np.ndarray
    starts: np.ndarray  # of each row among the indices, and the end

    @staticmethod
    def of(lists: Sequence[Iterable[str]], names: dict[str, int] | None = None) -> "Lists":
        """With `names`, any other string is left out."""
        if names is None:
            names = {name: number for number, name in enumerate(dict.fromkeys(chain.from_iterable(lists)))}
        rows = [[names[name] for name in own if name in names] for own in lists]
        starts = np.fromiter(accumulate(map(len, rows), initial=0), np.intp)
        return Lists(names, np.fromiter(chain.from_iterable(rows), np.intp), starts)

    @property
    def owners(self) -> np.ndarray:
        """The list that each of the indices belongs to."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def sums(self, values: np.ndarray) -> np.ndarray:
        """For each list, the sum of its names' rows of `values`."""
        owners = self.owners
        sums = [np.bincount(owners, column[self.indices], len(self.starts) - 1) for column in values.T]
        return np.column_stack(sums)


class Texts(NamedTuple):
    """A column's cells. A text that recurs is read once, and a token counts once in a text."""

    tokens: Lists  # of each distinct text
    factors: np.ndarray  # of each: 1 / sqrt(its distinct words), so that a long text does not shout
    places: np.ndarray  # each row's text


_READ: WeakKeyDictionary[Table, dict[object, Texts]] = WeakKeyDictionary()


def texts_of(table: Table, column: Column) -> Texts:
    """Splitting, learning and encoding all ask for the same rows, which are read only once."""
    known, key = _READ.setdefault(table, {}), (column.name, column.format)
    if key not in known:
        known[key] = _read(table, column)
    return known[key]


def _read(table: Table, column: Column) -> Texts:
    codes, cells = codes_of(table, column, column.categories or ())
    used, places = np.unique(np.where(codes == MISSING, -1, cells.codes), return_inverse=True)
    words = [words_in(cells.words[code]) if code >= 0 else [] for code in used.tolist()]
    tokens = Lists.of([dict.fromkeys([*own, *map("+".join, pairwise(own))]) for own in words])
    return Texts(tokens, np.array([max(len(set(own)), 1) for own in words]) ** -0.5, places)


class Vocabulary:
    """The terms of one column, and their weights: a row for each score."""

    def __init__(self, terms: str, weights: np.ndarray) -> None:
        self._terms, self.weights = terms, weights

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {term: number for number, term in enumerate(self._terms.split(" "))}

    def values(self, tokens: Iterable[str]) -> np.ndarray:
        """What each token adds to each score."""
        return Lists.of(list(map(terms_of, tokens)), self._numbers).sums(self.weights.T)

    def knows(self, texts: Texts) -> np.ndarray:
        """For each row, whether any of its terms has a weight."""
        counts = np.diff(Lists.of(list(map(terms_of, texts.tokens.names)), self._numbers).starts)
        return texts.tokens.sums(counts[:, None])[texts.places, 0] > 0

    def scores(self, texts: Texts) -> np.ndarray:
        return (texts.tokens.sums(self.values(texts.tokens.names)) * texts.factors[:, None])[texts.places]
