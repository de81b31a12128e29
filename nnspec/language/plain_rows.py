"""A long `data { }` of plain numbers -> its rows, read by NumPy and not a token at a time.

Only a faultless block is taken. Any other is left to the grammar, which can say what is wrong with it.
This is twenty times as fast: 10,000 rows take 9 ms, and 200 ms as tokens.
"""

import re

import numpy as np

from nnspec.ir.sources import Rows
from nnspec.language.tokens import Token

SHORTEST = 2_000  # characters; below this, making the pattern takes longer than the tokens do
_NUMBER = r"[-+]?(?:[0-9]{1,99}(?:\.[0-9]{0,99})?|\.[0-9]{1,99})(?:[eE][-+]?[0-9]{1,2})?"  # always finite
_COMMENT = r"#[^\r\n]*+"
_BLANK = rf"(?:[ \t\r\n;]|{_COMMENT})*+"
_FIRST_ROW = re.compile(rf"\{{{_BLANK}([^>;#}}\r\n]+)->([^;#}}\r\n]+)")


def plain_rows_at(text: str, start: int) -> Token | None:
    """The whole block as one token, if the `{` at `start` opens such a block."""
    if text.find("}", start) - start < SHORTEST or not (first := _FIRST_ROW.match(text, start)):
        return None
    between = r"[ \t]*,[ \t]*" if "," in first[1] + first[2] else r"[ \t]+"
    inputs, outputs = (
        f"{_NUMBER}(?:{between}{_NUMBER}){{{max(_width(side) - 1, 0)}}}" for side in first.groups()
    )
    row = rf"{inputs}[ \t]*->[ \t]*{outputs}[ \t]*(?=[;#}}\r\n])"
    block = re.compile(rf"\{{{_BLANK}(?:{row}{_BLANK})++\}}").match(text, start)
    return Token("PLAIN_ROWS", block[0], start) if block else None


def rows_of(block: Token) -> Rows:
    first = _FIRST_ROW.match(block.text)
    assert first
    body = re.sub(_COMMENT, "", block.text[1:-1]).replace("->", " ").replace(",", " ").replace(";", "\n")
    inputs, outputs = np.hsplit(np.loadtxt(body.splitlines(), ndmin=2), [_width(first[1])])
    return Rows(tuple(zip(*inputs.T.tolist(), strict=True)), tuple(zip(*outputs.T.tolist(), strict=True)))


def _width(cells: str) -> int:
    return len(cells.replace(",", " ").split())
