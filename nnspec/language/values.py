"""Tokens -> checked numbers, names, paths and rows."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeVar

from nnspec.ir.columns import Cell, Reference
from nnspec.ir.expectations import Figure
from nnspec.language.grammar import Node
from nnspec.language.tokens import Fault, Token

T = TypeVar("T")
DECIMAL_COMMA = "a comma between digits looks like a decimal comma here"
DECIMAL_COMMA_FIX = "write decimals with a point, as in 0.5, or put commas between all the numbers"


class Range(NamedTuple):
    holds: Callable[[float], bool]
    description: str
    percent: bool = False  # whether it may be written with %


ANY = Range(lambda value: True, "a number")
POSITIVE = Range(lambda value: value > 0, "more than 0")
NOT_NEGATIVE = Range(lambda value: value >= 0, "0 or more")
NOT_ZERO = Range(lambda value: value != 0, "other than 0")
BELOW_ONE = Range(lambda value: 0 <= value < 1, "at least 0 and less than 1 (100%)", percent=True)
PART = Range(lambda value: 0 < value < 1, "more than 0% and less than 100%", percent=True)
SHARE = Range(lambda value: 0 < value <= 1, "more than 0% and at most 100%", percent=True)


def figure_of(token: Token, percent: bool = False) -> Figure:
    """A number with half its last digit."""
    text = token.plain.lower()
    if text.endswith("%") and not percent:
        raise Fault("a percentage has no meaning here", token, "write a plain number")
    digits, _, power = text.rstrip(" %").partition("e")
    if len(power) < 20:
        exponent = int(power or 0)
        if text.endswith("%"):
            exponent -= 2
        last_digit = exponent - len(digits.partition(".")[2])
        value, tolerance = float(f"{digits}e{exponent}"), float(f"5e{last_digit - 1}")
        if math.isfinite(value) and math.isfinite(tolerance) and (value or tolerance):
            return Figure(value, tolerance or math.ulp(0))
    raise Fault(f"{token} is out of the range of numbers", token, "sizes go from 1e-323 to 1e308")


def number_of(token: Token, percent: bool = False) -> float:
    if token.plain[-1] != "%":
        value = float(token.plain)
        if value and math.isfinite(value):  # otherwise it may be out of range
            return value
    return figure_of(token, percent).value


def number_in(allowed: Range, token: Token, what: object) -> float:
    value = number_of(token, allowed.percent)
    if not allowed.holds(value):
        percent = allowed.percent and 1 < value < 100 and "%" not in token.plain
        raise Fault(
            f"{what} must be {allowed.description}", token, meant=f"{token.plain}%" if percent else None
        )
    return value


def whole_of(token: Token, what: object, least: int = 1, most: int = 10**9, fix: str | None = None) -> int:
    value = int(token.plain) if token.plain.isdigit() and len(token.plain) < 30 else number_of(token)
    if value != int(value) or not least <= value <= most:
        raise Fault(f"{what} must be a whole number from {least} to {most:,}", token, fix)
    return int(value)


def path_of(token: Token) -> str:
    if not token.plain or any(each in token.text for each in "\0\r\n"):
        raise Fault(f"{token} is not a path", token)
    return token.plain


def text_of(token: Token) -> str:
    """A name, or a cell as a file would hold it."""
    return token.plain


def reference_of(token: Token) -> Reference:
    return whole_of(token, "a column's position") if token.type == "NUMBER" else token.plain


def cell_of(token: Token) -> Cell:
    return number_of(token) if token.type == "NUMBER" else token.plain


def distinct(tokens: Iterable[Token], read: Callable[[Token], T]) -> tuple[T, ...]:
    values: dict[T, None] = {}
    for token in tokens:
        value = read(token)
        if value in values:
            raise Fault(f"{token} is listed twice", token, "remove one")
        values[value] = None
    return tuple(values)


def options_of(nodes: Iterable[Node]) -> Iterator[tuple[Token, list[Token]]]:
    """Each option's keyword and values."""
    seen = set()
    for keyword, *values in (node.children for node in nodes):
        if keyword.word in seen:
            raise Fault(f"`{keyword.word}` is given twice", keyword, "remove one")
        seen.add(keyword.word)
        yield keyword, values


def split_row(tokens: Sequence[Token]) -> tuple[list[Token], list[Token]]:
    """What stands before and after the arrow of a row, without its commas."""
    types = [token.type for token in tokens]
    if "_COMMA" in types and ("NUMBER", "NUMBER") in pairwise(types):
        _refuse_decimal_commas(tokens)
    arrow = types.index("ARROW")
    inputs, outputs = (
        [token for token in side if token.type != "_COMMA"] for side in (tokens[:arrow], tokens[arrow + 1 :])
    )
    return inputs, outputs


def _refuse_decimal_commas(tokens: Sequence[Token]) -> None:
    """`0,5 1,5` is neither two numbers nor four."""
    for before, comma, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
        between_digits = before.text[-1].isdigit() and after.text[0].isdigit()
        if comma.type == "_COMMA" and between_digits and before.end + 1 == after.start:
            raise Fault(DECIMAL_COMMA, before, DECIMAL_COMMA_FIX, after)
