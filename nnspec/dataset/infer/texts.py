"""A column of words -> whether it is free text, and neither labels nor ids nor the names of people."""

import re

import numpy as np

from nnspec.dataset.infer.evidence import name_words
from nnspec.features.words import UNSPACED
from nnspec.tables.table import Numbers, Words

_FEWEST_TEXTS, _SAMPLE = 30, 200
_ONCE = 0.2  # of the rows, that have a cell which no other row has
_FEWEST_WORDS, _MOST_IN_A_NAME, _MOST_IN_AN_ADDRESS = 2.5, 5.5, 12  # on average
_PERSONAL = {"name", "names", "nom", "nombre", "author", "owner", "contact", "address", "street", "email"}
_OF_THINGS = {"product", "item", "course", "job", "book", "movie", "film", "song", "recipe", "listing"}
_PARTICLES = {"de", "del", "la", "da", "dos", "van", "von", "der", "bin", "al", "y"}
_NAMED_SHARE = 0.8


def is_free_text(name: str, cells: Numbers | Words) -> bool:
    if isinstance(cells, Numbers) or cells.dates or len(cells.words) < _FEWEST_TEXTS:
        return False
    counts = cells.counts()
    once = np.flatnonzero(counts == 1)
    if len(once) < max(_FEWEST_TEXTS, _ONCE * counts.sum()):
        return False
    sample = [cells.words[index][:1000] for index in once[:: len(once) // _SAMPLE + 1].tolist()]
    length = np.mean(list(map(_word_count, sample)))
    heading = set(name_words(name))
    if heading & _OF_THINGS:
        return bool(length >= _FEWEST_WORDS)
    if heading & _PERSONAL:
        return bool(length > _MOST_IN_AN_ADDRESS)
    may_be_names = np.mean(list(map(_may_be_a_name, sample))) >= _NAMED_SHARE
    return bool(length > _MOST_IN_A_NAME if may_be_names else length >= _FEWEST_WORDS)


def _word_count(text: str) -> float:
    """An id, a path or an email address has no spaces, so it is one word."""
    spaced = sum(any(map(str.isalpha, word)) for word in text.split())
    return spaced if text.isascii() else max(spaced, len(re.findall(f"[{UNSPACED}]", text)) / 2)


def _may_be_a_name(text: str) -> bool:
    words = [word.lstrip("\"'(") for word in text.split()]
    return all(word[:1].isupper() or word in _PARTICLES for word in words)
