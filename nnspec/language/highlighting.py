"""Any text -> what each stretch of it is. A broken statement is read as far as the parser gets."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from nnspec.language.statements import STATEMENTS
from nnspec.language.syntax import read_any
from nnspec.language.tokens import COMMENT, Token
from nnspec.maths.logic import OPERATORS

Kind = Literal[
    "keyword", "option", "function", "name", "number", "text", "operator", "punctuation", "comment"
]
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("NAME", "VARIABLE", "THETA"), "name"),
    **dict.fromkeys(("NUMBER", "UNSIGNED"), "number"),
    **dict.fromkeys(("ARROW", "SIGN", "TIMES", "OVER", "POWER", "COMPARISON", "_EQUALS", "_BAR"), "operator"),
    "TEXT": "text",
    "KEYWORD": "option",
}
_NAMING_FUNCTIONS = ("layers", "weights", "gate", "member", "expect")  # their names are gates and activations
_IN_TABLE = re.compile(
    rf"(?P<comment>{COMMENT.pattern})|(?P<operator>->)|(?P<punctuation>[][{{}},;])"
    r"|(?P<number>(?:(?!->)[^][\s{},;#＃])+)"
)
_UNREAD = re.compile(rf'(?P<comment>{COMMENT.pattern})|(?P<text>"[^"\r\n]*")|(?P<punctuation>[;；])')


class Highlight(NamedTuple):
    start: int
    end: int
    kind: Kind


def highlights(text: str) -> Iterator[Highlight]:
    """In order. Blanks, and what follows a fault in its statement, have none."""
    syntax = read_any(text)
    statements = [each.tokens for each in syntax.statements] + [each.tokens for each in syntax.broken]
    offset = 0
    for tokens in sorted(filter(None, statements), key=lambda tokens: tokens[0].start):
        for at, token in enumerate(tokens):
            if token.type.endswith("_END"):
                continue
            yield from _found(_UNREAD, text, offset, token.start)
            if token.type in ("MATRIX", "PLAIN_ROWS"):
                yield from _found(_IN_TABLE, text, token.start, token.end)
            else:
                yield Highlight(token.start, token.end, _kind(tokens, at))
            offset = token.end
    yield from _found(_UNREAD, text, offset, len(text))


def _found(pattern: re.Pattern[str], text: str, start: int, stop: int) -> Iterator[Highlight]:
    for match in pattern.finditer(text, start, stop):
        yield Highlight(*match.span(), match.lastgroup)  # type: ignore[arg-type]


def _kind(tokens: Sequence[Token], at: int) -> Kind:
    token, keyword = tokens[at], tokens[0].word
    if token.type == "KEYWORD" and (not at or (keyword == "member" and token.word in STATEMENTS)):
        return "keyword"
    if token.type == "KEYWORD" and token.word.upper() in OPERATORS:
        return "operator"
    is_called = at + 1 < len(tokens) and tokens[at + 1].type == "_OPEN"
    if token.type == "NAME" and (is_called or keyword in _NAMING_FUNCTIONS):
        return "function"
    return _KINDS.get(token.type, "punctuation")
