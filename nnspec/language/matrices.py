"""A matrix, or a long `data { }` of plain numbers -> its numbers, which NumPy reads in one call.

Each is one token. Only a faulty matrix is gone through, and faulty rows are left to the grammar, which can
say what is wrong with them. 10,000 rows take 9 ms this way, and 200 ms a token at a time.
"""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from nnspec.ir.spec import Rows
from nnspec.language.tokens import PLAIN_SIGNS, Fault, Token, plain_spelling
from nnspec.language.values import DECIMAL_COMMA, DECIMAL_COMMA_FIX, number_of
from nnspec.support.limits import WEIGHTS
from nnspec.support.wording import plural

TOO_MANY_WEIGHTS = f"a model may have at most {WEIGHTS:,} weights"
_STRETCH = 2**20  # characters whose numbers are counted at a time
_SEPARATORS = bytes.maketrans(b"[],;?", b"     ")
_BRACKETED = r"[\[［【](?:[^\[\]［］【】#＃]++|[#＃][^\r\n]*+)*+[\]］】]"
SHORTEST = 2_000  # characters; below this, making the pattern takes longer than the tokens do
_NUMBER = r"[-+]?(?:[0-9]{1,99}(?:\.[0-9]{0,99})?|\.[0-9]{1,99})(?:[eE][-+]?[0-9]{1,2})?"  # always finite
_COMMENT = r"#[^\r\n]*+"
_BLANK = rf"(?:[ \t\r\n;]|{_COMMENT})*+"
_FIRST_ROW = re.compile(rf"\{{{_BLANK}([^>;#}}\r\n]+)->([^;#}}\r\n]+)")


def matrix_at(text: str, start: int) -> Token | None:
    """Whatever stands in one pair of square brackets. Reading it tells if it is a matrix, and if not, why."""
    if not text.startswith(("[", "［", "【"), start):
        return None
    plain = text[start : text.find("]", start) + 1]
    # These tests are far quicker than the pattern.
    if plain and plain.isascii() and "#" not in plain and plain.find("[", 1) < 0:
        return Token("MATRIX", plain, start)
    match = re.compile(_BRACKETED).match(text, start)
    return Token("MATRIX", match[0], start) if match else None


def divided(tokens: Sequence[Token], taken: Mapping[int, np.ndarray]) -> np.ndarray:
    """The matrix that these tokens start with, which may be written as in `[3 -1 12] / 64`."""
    values = matrix_of(tokens[0], taken)
    if len(tokens) < 3 or tokens[1].type != "OVER":
        return values
    if not (divisor := number_of(tokens[2])) >= 1:
        raise Fault("a matrix's divisor must be 1 or more", tokens[2], "write it as in `[3 -1 12] / 64`")
    values = values / divisor
    values.flags.writeable = False
    return values


def matrix_of(token: Token, taken: Mapping[int, np.ndarray]) -> np.ndarray:
    """`taken` holds those that large_models.py has already read, by their offsets."""
    if token.start in taken:
        return taken[token.start]
    # Every change keeps the length, so that an offset in `body` is one in the spec too.
    body = token.text[1:-1]
    start = token.start + 1
    if not body.isascii():
        body = re.sub(r"[^\S\r\n]", " ", body.translate(PLAIN_SIGNS))
    if "#" in body:
        body = re.sub(r"#[^\r\n]*", lambda comment: " " * len(comment[0]), body)
    body = body.replace(";", "\n").replace("\r", "\n")
    if "," in body:
        _check_commas(body, start)
        body = body.replace(",", " ")
    if not body or body.isspace():
        raise Fault("this matrix is empty", token, "write a row per unit, bias first, as in `[-30 20 20]`")
    try:
        values = np.loadtxt(body.split("\n"), comments=None, ndmin=2)
    except ValueError:
        raise _find_fault(body, start, token) from None
    if not np.isfinite(values).all():
        raise _find_fault(body, start, token)
    values.flags.writeable = False
    return values


def check_number_count(tokens: Iterable[Token]) -> None:
    """Over all the matrices among these tokens, before any of them is read."""
    matrices = [token for token in tokens if token.type == "MATRIX"]
    if sum(len(token.text) for token in matrices) <= 2 * WEIGHTS:
        return
    count = 0
    for token in matrices:
        text = re.sub(r"#[^\r\n]*", "", token.text) if "#" in token.text else token.text
        for start in range(0, len(text), _STRETCH):
            stretch = plain_spelling(text[start : start + _STRETCH + 1]).encode("ascii", "replace")
            filled = np.frombuffer(stretch.translate(_SEPARATORS), np.uint8) > ord(" ")
            count += int(np.count_nonzero(filled[1:] > filled[:-1]))
            if count > WEIGHTS:
                raise Fault(TOO_MANY_WEIGHTS, token, "use smaller layers")


def _check_commas(body: str, start: int) -> None:
    if gap := re.search(r",[ \t]*,", body):
        raise Fault("a number is missing between these commas", _part(gap, start), "write 0 for no weight")
    for row in re.finditer(r".+", body):
        tight = re.search(r"[0-9],[0-9]", row[0])
        if tight and re.search(r"[0-9.][ \t]+[-+0-9.]", row[0]):
            raise Fault(DECIMAL_COMMA, _part(tight, start + row.start()), DECIMAL_COMMA_FIX)


def _find_fault(body: str, start: int, token: Token) -> Fault:
    width = 0
    for row in re.finditer(r"\S.*", body):
        cells = list(re.finditer(r"\S+", row[0]))
        for cell in cells:
            if not _is_number(cell[0]):
                part = _part(cell, start + row.start())
                fix = "a sign touches its number" if cell[0] in "+-" else "a matrix holds only plain numbers"
                if cell[0] == "&":
                    fix = "put spaces between the numbers, and `;` between the rows"
                return Fault(f"{part} is not a number", part, fix)
        width = width or len(cells)
        if len(cells) != width:
            cause = f"this row has {plural(len(cells), 'number')} but the first has {width:,}"
            return Fault(cause, _part(row, start), "give each unit a bias and then one weight per input")
    return Fault("this is not a matrix of numbers", token, "write it like `[-30 20 20; 10 -20 -20]`")


def _is_number(text: str) -> bool:
    try:
        return text.isascii() and "_" not in text and abs(float(text)) < np.inf
    except ValueError:
        return False


def _part(match: re.Match[str], start: int) -> Token:
    return Token("NUMBER", match[0].rstrip(), start + match.start())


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
