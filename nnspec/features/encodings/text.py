"""`column review text`: free text, as a score for each output unit. `dataset/word_weights.py` learns it."""

from nnspec.features.encoding import Encoding
from nnspec.features.primitives import Score
from nnspec.features.words import Vocabulary
from nnspec.ir.columns import Column
from nnspec.ir.spelling import write_name
from nnspec.support.diagnostics import error


class _Text(Encoding):
    help = "Free text. Its words, their pairs and their pieces each get a weight, and add up to a score."

    def lower(self, column: Column, index: int) -> list[Score]:
        clause, name = column.clause("text"), str(column.name)
        if clause is None or clause.learned is None or clause.weights is None:
            cause = f"the words of {write_name(name)} have no weights yet"
            raise error(cause, fix="add `data` to learn them from")
        vocabulary = Vocabulary(str(clause.learned[0]), clause.weights.values)
        return [Score(name, (index,), vocabulary, row) for row in range(len(vocabulary.weights))]


ENCODING = _Text()
