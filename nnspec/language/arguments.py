"""A statement's arguments -> checked values, one at a time."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

from nnspec.ir.columns import Reference
from nnspec.ir.expectations import Figure
from nnspec.language.tokens import Fault, Token, one_of, suggestion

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
BELOW_ONE = Range(lambda value: 0 <= value < 1, "at least 0 and less than 1 (100%)", percent=True)


def figure_of(token: Token, percent: bool = False) -> Figure:
    """A number with half its last digit."""
    text = token.plain.lower()
    if text.endswith("%") and not percent:
        raise Fault("a percentage has no meaning here", token, "write a plain number")
    digits, _, power = text.rstrip(" %").partition("e")
    if len(power) < 20:
        exponent = int(power or 0) - 2 * text.endswith("%")
        last_digit = exponent - len(digits.partition(".")[2])
        value, tolerance = float(f"{digits}e{exponent}"), float(f"5e{last_digit - 1}")
        if math.isfinite(value) and math.isfinite(tolerance) and (value or tolerance):
            return Figure(value, tolerance or math.ulp(0))
    raise Fault(f"{token} is out of the range of numbers", token, "sizes go from 1e-323 to 1e308")


def number_of(token: Token, percent: bool = False) -> float:
    try:
        if (value := float(token.text)) and math.isfinite(value):
            return value
    except ValueError:
        pass  # a percentage, or a pasted sign
    return figure_of(token, percent).value


class Arguments:
    """A cursor over tokens. `example` shows the statement as it should be, and is the usual fix."""

    def __init__(self, keyword: Token, tokens: Sequence[Token], example: str) -> None:
        self.keyword = keyword
        self.tokens = tokens
        self.example = example
        self.last = keyword  # the token taken most recently
        self._index = 0

    @property
    def next(self) -> Token | None:
        return self.tokens[self._index] if self._index < len(self.tokens) else None

    def at(self, *types: str) -> bool:
        return self._index < len(self.tokens) and self.tokens[self._index].type in types

    def accept(self, *types: str) -> Token | None:
        if not self.at(*types):
            return None
        self.last = self.tokens[self._index]
        self._index += 1
        return self.last

    def accept_word(self, *words: str) -> str | None:
        token = self.next
        return token.word if token and token.word in words and self.accept("WORD") else None

    def take(self, what: str, *types: str) -> Token:
        if token := self.accept(*types):
            return token
        raise self.expected(what)

    def rest(self) -> Sequence[Token]:
        """All that is left, for a statement whose shape the grammar has already checked."""
        rest, self._index = self.tokens[self._index :], len(self.tokens)
        return rest

    def expected(self, what: str, fix: str | None = None) -> Fault:
        fix = fix or f"write it like `{self.example}`"
        if self.next is None:
            return Fault(f"expected {what} after {self.last}", Token("", "", self.last.end), fix)
        return Fault(f"expected {what}, not {self.next}", self.next, fix)

    def finish(self) -> None:
        if self.next is None:
            return
        if self.last.type == "NUMBER" and self.at("COMMA") and self.next.start == self.last.end:
            fix = "write numbers like 0.5 and 10000, with no commas"
            raise self.expected("the end of the statement", fix)
        raise self.expected("the end of the statement")

    def choice(self, what: str, words: Collection[str]) -> str:
        """One of these lower-case words."""
        if not self.at("WORD"):
            self._refuse_comma()
            raise self.expected(what, f"use {one_of(words)}")
        token = self.take(what, "WORD")
        word = token.text.lower()
        if word not in words:
            raise Fault(f"{token} is not {what}", token, suggestion(word, words))
        return word

    def number(self, what: str, allowed: Range = ANY) -> float:
        token = self.take("a number", "NUMBER")
        self._refuse_comma()
        value = number_of(token, allowed.percent)
        if not allowed.holds(value):
            percent = allowed.percent and 1 < value < 100 and "%" not in token.text
            fix = f"did you mean `{token.plain}%`?" if percent else f"write it like `{self.example}`"
            raise Fault(f"{what} must be {allowed.description}", token, fix)
        return value

    def whole(self, what: str, least: int = 1, most: int = 10**9) -> int:
        token = self.take("a whole number", "NUMBER")
        value = int(token.text) if token.text.isdigit() and len(token.text) < 30 else number_of(token)
        if value != int(value) or not least <= value <= most:
            cause = f"{what} must be a whole number from {least} to {most:,}"
            raise Fault(cause, token, f"write it like `{self.example}`")
        return int(value)

    def path(self) -> str:
        token = self.take("a path in quotes", "TEXT")
        if not token.plain or any(each in token.text for each in "\0\r\n"):
            raise Fault(f"{token} is not a path", token, f"write it like `{self.example}`")
        return token.plain

    def name(self) -> str:
        return self.take("a name", "WORD", "TEXT").plain

    def value(self) -> str:
        """A cell as a file would hold it."""
        return self.take("a value", "WORD", "TEXT", "NUMBER").plain

    def reference(self) -> Reference:
        if self.at("NUMBER"):
            return self.whole("a column's position")
        return self.take("a column's name or position", "WORD", "TEXT").plain

    def cells(self) -> tuple[Any, ...]:
        return tuple(cell_of(each) for each in self.take("a list", "LIST").rows[0] if each.type != "COMMA")

    def listed(self, read: Callable[[], T]) -> tuple[T, ...]:
        """One value or more, with commas between, and none twice."""
        values = {read(): None}
        while self.accept("COMMA"):
            if (value := read()) in values:
                raise Fault(f"{self.last} is listed twice", self.last, "remove one")
            values[value] = None
        return tuple(values)

    def options(self, what: str, names: Collection[str], repeatable: Collection[str] = ()) -> Iterator[str]:
        """The name of each option up to the end. The caller takes its value before asking for the next."""
        seen = set()
        while self.next:
            name = self.choice(what, names)
            if name in seen and name not in repeatable:
                raise Fault(f"`{name}` is given twice", self.last, "remove one")
            seen.add(name)
            yield name

    def _refuse_comma(self) -> None:
        following = self.tokens[self._index : self._index + 2]
        if self.last.type == "NUMBER" and [token.type for token in following] == ["COMMA", "NUMBER"]:
            fix = "write numbers like 0.5 and 10000, with no commas"
            raise Fault("a comma cannot stand in or after this number", self.last, fix, following[1])


def split_row(tokens: Sequence[Token], example: str) -> tuple[list[Token], list[Token]]:
    """The cells before and after the arrow of a row. Commas between them are optional."""
    arrows = [index for index, token in enumerate(tokens) if token.type == "ARROW"]
    if len(arrows) != 1:
        place = tokens[arrows[1] if arrows else 0]
        raise Fault("a row has one `->`, between its inputs and outputs", place, f"write it like `{example}`")
    _refuse_decimal_commas(tokens)
    inputs, outputs = (
        [token for token in side if token.type != "COMMA"]
        for side in (tokens[: arrows[0]], tokens[arrows[0] + 1 :])
    )
    if not (inputs and outputs):
        cause = f"this row has no {'outputs' if inputs else 'inputs'}"
        raise Fault(cause, tokens[arrows[0]], f"write it like `{example}`")
    return inputs, outputs


def _refuse_decimal_commas(tokens: Sequence[Token]) -> None:
    """`0,5 1,5` is neither two numbers nor four, and `1,,2` hides a missing one."""
    spaced = any(a.type == b.type == "NUMBER" for a, b in pairwise(tokens))
    for before, comma, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if comma.type != "COMMA":
            continue
        if after.type == "COMMA":
            raise Fault(
                "a value is missing between these commas", comma, 'write "" for a missing cell', after
            )
        between_digits = before.text[-1].isdigit() and after.text[0].isdigit()
        if spaced and between_digits and before.end + 1 == after.start:
            raise Fault(DECIMAL_COMMA, before, DECIMAL_COMMA_FIX, after)


def cell_of(token: Token) -> float | str:
    if token.type == "TEXT":
        return token.plain
    if token.type == "NUMBER":
        return number_of(token)
    raise Fault(f"expected a number or text, not {token}", token, 'text goes in quotes, as in "red"')
