"""`column price floor 0`"""

from nnspec.features.encoding import Encoding
from nnspec.ir.columns import EncodingClause
from nnspec.maths.formula import Term
from nnspec.support.diagnostics import error


class _Floor(Encoding):
    help = "A prediction below this number is raised to it."
    roles = ("output",)

    def check(self, clause: EncodingClause) -> None:
        if len(clause.settings) != 1 or clause.learned is not None:
            raise error("`floor` takes one number", fix="write it as in `floor 0`")

    def restore(self, value: Term, clause: EncodingClause) -> Term:
        return value.apply("max", clause.settings[0])


ENCODING = _Floor()
