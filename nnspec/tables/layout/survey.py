"""The row below a header + the rows below it -> whether it holds a survey's questions and no answers.

Qualtrics writes each question's text there, and then a row of import ids. SurveyMonkey writes `Response`, or
the choice that the column stands for.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from nnspec.ir.columns import Column
from nnspec.tables.cells.dates import is_date
from nnspec.tables.cells.text import MISSING_AMONG_NUMBERS, is_number
from nnspec.tables.layout.fitted import suits

_CHANCE = 1e-3  # the most that a row of answers may have of holding so many words that no other row has
_TOOLS_CHANCE = 0.01  # that such a word is one of these
_TOOLS_OWN = re.compile(r'(?:Open-Ended )?Response|\{"ImportId":.*')
_QUESTION = re.compile(r"[\w) ][?？؟]")
_SENTENCE = 3  # words
_MANY_COLUMNS = 3


def _may_ask(cell: str) -> bool:
    return len(cell.split()) >= _SENTENCE or bool(_QUESTION.search(cell))


def holds_questions(
    cells: Sequence[str],
    below: Sequence[Sequence[str]],
    numeric: Collection[int],
    inputs: Mapping[int, Column],
) -> bool:
    """`numeric` are the positions of the columns of numbers and dates, and `inputs` are a model's."""
    filled = {p: cell for p, cell in enumerate(cells) if cell and cell not in MISSING_AMONG_NUMBERS}
    has_tools_word = any(map(_TOOLS_OWN.fullmatch, filled.values()))
    is_long = not inputs and len(filled) == len(cells) >= _MANY_COLUMNS
    if not below or not (has_tools_word or is_long or any(map(_may_ask, filled.values()))):
        return False
    chance, new, asks = _TOOLS_CHANCE if has_tools_word else 1.0, set[str](), has_tools_word
    for position, cell in filled.items():
        counts = Counter(row[position] for row in below if row[position])
        column = inputs.get(position)
        if has_tools_word and counts.keys() <= {cell}:  # a box to tick has its own text for its only answer
            continue
        if cell in counts or is_number(cell) or is_date(cell) or (column and suits(column, cell)):
            return False
        # The share of answers that are given once is the chance of a new one. A model has seen many more.
        is_free = position not in numeric and not column
        once = list(counts.values()).count(1) if is_free else 0
        own = min(1, (once + 0.5) / max(1, counts.total())) / (1 if is_free else 10)
        chance *= min(own, _CHANCE**0.5 / 2) if column else own
        if own < 0.5:
            new.add(cell)
            is_longest = len(cell) > max(map(len, counts), default=0)
            is_sentence = len(cell.split()) >= _SENTENCE and is_longest
            # For a model, a long answer may be just a label that it has not seen.
            is_label = column is not None and column.kind == "categories"
            asks |= bool(_QUESTION.search(cell)) or (is_sentence and not is_label)
    if is_long and len(new) == len(filled) and chance < _CHANCE**2 * 10:  # whatever the words are
        return True
    # One who declines to answer writes the same everywhere.
    return asks and chance < _CHANCE and (has_tools_word or len(new) > 1)
