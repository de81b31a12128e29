"""Rows with text + a model's predictions -> the words and pairs of words that move those most."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nnspec.features.primitives import InputPrimitive, Score
from nnspec.features.words import texts_of
from nnspec.ir.columns import Column
from nnspec.tables.table import Table

_TRIED, _SHOWN = 100, 20  # of one column
_MOST_ROWS = 30  # that have the word


class Word(NamedTuple):
    column: str
    word: str
    of: str  # the output, or the class whose probability it moves
    change: float  # the mean, in the rows that have it, from the prediction without its weights
    rows: int


def telling_words(
    table: Table,
    columns: Sequence[Column],
    primitives: Sequence[InputPrimitive],
    features: np.ndarray,
    predict: Callable[[np.ndarray], np.ndarray],
    label: int | None,
    name_of: Callable[[int], str],
) -> list[Word]:
    """`label` is the column of the predictions to explain. With none, a word takes the class it favours."""
    found = []
    for first, score in enumerate(primitives):
        if not isinstance(score, Score) or score.row:
            continue
        texts = texts_of(table, columns[score.columns[0]])
        tokens, names = texts.tokens, list(texts.tokens.names)
        values, owners = score.vocabulary.values(names), tokens.owners
        counts = np.bincount(tokens.indices, np.bincount(texts.places)[owners], len(names))
        # A common word matters more, but a merely frequent one such as "the" should not lead.
        worths = np.abs(values).max(axis=1, initial=0) * np.sqrt(counts)
        words = []
        for token in np.argsort(-worths, kind="stable")[: min(_TRIED, np.count_nonzero(worths))].tolist():
            rows = np.flatnonzero(np.isin(texts.places, owners[tokens.indices == token]))[:_MOST_ROWS]
            without = features[rows]
            without[:, first : first + values.shape[1]] -= np.outer(
                texts.factors[texts.places[rows]], values[token]
            )
            changes = (predict(features[rows]) - predict(without)).mean(axis=0)
            own = int(changes.argmax()) if label is None else label
            word = names[token].replace("+", " ")
            words.append(Word(score.name, word, name_of(own), float(changes[own]), int(counts[token])))
        words = sorted(words, key=lambda each: -abs(each.change) * each.rows**0.5)[:_SHOWN]
        found += sorted(words, key=lambda each: -each.change)
    return found
