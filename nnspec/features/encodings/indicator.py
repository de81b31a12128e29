"""`column income indicator`"""

from nnspec.features.encoding import Encoding
from nnspec.features.primitives import Blank
from nnspec.ir.columns import Column


class _Indicator(Encoding):
    help = "Adds an input unit that is 1 where the cell is missing."

    def lower(self, column: Column, index: int) -> list[Blank]:
        return [Blank(str(column.name), (index,))]


ENCODING = _Indicator()
