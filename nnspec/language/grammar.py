"""grammars/nnspec.lark -> its parser, its keywords, and the terminals that each state of the parser takes."""

import hashlib
import io
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pkgutil import get_data
from typing import Any, NamedTuple

import lark
from lark import Lark
from lark.lexer import Lexer

from nnspec.kernels import cache as stored
from nnspec.version import VERSION

Matcher = Callable[[str, int], re.Match[str] | None]
_KEYWORD = re.compile(r"\w+\\b")


class Node:
    """What a rule matched."""

    __slots__ = ("children", "data")

    def __init__(self, data: str, children: list[Any]) -> None:
        self.data = data  # the rule's name
        self.children = children  # tokens and nodes


class _NoLexer(Lexer):
    """Lark's own compiles a pattern for each state, which would double the time to read a small spec."""

    def __init__(self, configuration: object) -> None:
        pass

    def lex(self, *state: object) -> Iterator[Any]:
        return iter(())


@cache
def parser() -> Lark:
    """Its tables take 0.2 s to build, so they are kept beside the kernels."""
    grammar = get_data("nnspec.grammars", "nnspec.lark") or b""
    key = (
        "grammar-"
        + hashlib.sha256(grammar + f"{lark.__version__} {VERSION} {Node}".encode()).hexdigest()[:32]
    )
    if tables := stored.read(key):
        return Lark.load(io.BytesIO(tables))
    built = Lark(grammar.decode(), parser="lalr", lexer=_NoLexer, start="one_statement", tree_class=Node)
    built.save(saved := io.BytesIO())
    stored.write(key, saved.getvalue())
    return built


@cache
def keywords() -> dict[str, str]:
    """A terminal -> its word, in the grammar's order."""
    spelled = {each.name: re.sub(r"\[(\d).\]", r"\1", each.pattern.value) for each in parser().terminals}
    words = {name: pattern[:-2] for name, pattern in spelled.items() if _KEYWORD.fullmatch(pattern)}
    return dict(sorted(words.items(), key=lambda pair: int(pair[0].rpartition("_")[2])))


@cache
def first_words(rule: str) -> tuple[str, ...]:
    """The keywords that a rule may start with."""
    words: list[str] = []
    for first in (
        each.expansion[0] for each in parser().rules if each.origin.name == rule and each.expansion
    ):
        if first.name in keywords():
            words.append(keywords()[first.name])
        elif not first.is_term and first.name != rule:
            words += first_words(first.name)
    return tuple(dict.fromkeys(words))


@cache
def matcher(terminal: str) -> Matcher:
    return re.compile(parser().get_terminal(terminal).pattern.to_regexp()).match


class Choices(NamedTuple):
    """The terminals that may come next."""

    keywords: dict[str, str]  # by their words
    others: list[str]  # in the order in which Lark would try them

    @classmethod
    def among(cls, symbols: Iterable[str]) -> "Choices":
        symbols, words = set(symbols), keywords()
        others = [each for each in parser().terminals if each.name in symbols and each.name not in words]
        others.sort(key=lambda terminal: -terminal.priority)
        return cls({word: name for name, word in words.items() if name in symbols}, [t.name for t in others])
