"""`column price floor 0`"""

from nnspec.features.encoding import Encoding
from nnspec.ir.columns import EncodingClause
from nnspec.maths.formula import Term


class _Floor(Encoding):
    help = "A prediction below this number is raised to it."

    def restore(self, value: Term, clause: EncodingClause) -> Term:
        return value.apply("max", clause.settings[0])


ENCODING = _Floor()
