"""`column price log`"""

from nnspec.features.encoding import Encoding
from nnspec.ir.columns import EncodingClause
from nnspec.maths.formula import Term


class _Log(Encoding):
    help = "The network sees, or predicts, the logarithm. Predictions and scores are in the data's units."

    def transform(self, value: Term) -> Term:
        return value.apply("log")

    def restore(self, value: Term, clause: EncodingClause) -> Term:
        return value.apply("exp")


ENCODING = _Log()
