"""grammars/nnspec.lark -> the LALR tables that Lark builds from it, and the parser that steps through them.

Importing Lark, loading its own saved parser and compiling its lexer's pattern for each state would add 70 ms
to every command. So the tables are kept as plain data beside the kernels, and Lark is imported only to build
them. The tests hold this parser's trees to those of stock Lark.
"""

import hashlib
import marshal
import re
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from pkgutil import get_data
from typing import Any, NamedTuple

from nnspec.language.tokens import Token
from nnspec.support import cache as stored

Matcher = Callable[[str, int], re.Match[str] | None]
END = "$END"


class Node:
    """What a rule matched."""

    __slots__ = ("children", "data")

    def __init__(self, data: str, children: list[Any]) -> None:
        self.data = data  # the rule's name
        self.children = children  # tokens and nodes


class Tables(NamedTuple):
    # A state -> a symbol -> the state to shift to or, as ~index, the rule to reduce by.
    actions: dict[int, dict[str, int]]
    start: int
    end: int
    # Each rule's name, its symbols, the places of those in its node, and its node's name: "" for a rule
    # whose children join its parent's, and "?" for one that stands for its one child.
    rules: list[tuple[str, list[str], list[int], str]]
    keywords: dict[str, str]  # a terminal -> its word, in the grammar's order
    patterns: dict[str, str]  # of the other terminals, in the order in which they are tried


@cache
def tables() -> Tables:
    grammar = get_data("nnspec.grammars", "nnspec.lark") or b""
    key = "grammar-" + hashlib.sha256(grammar + Path(__file__).read_bytes()).hexdigest()[:32]
    if not (saved := stored.read(key)):
        stored.write(key, saved := marshal.dumps(tuple(_built(grammar.decode())), 4))
    return Tables(*marshal.loads(saved))


def _built(grammar: str) -> Tables:
    from lark import Lark
    from lark.parsers.lalr_analysis import Shift

    parser = Lark(grammar, parser="lalr", lexer="basic", start="one_statement")
    table: Any = parser.parse_interactive("").parser_state.parse_conf
    numbers = {rule: ~index for index, rule in enumerate(parser.rules)}
    actions = {
        state: {str(symbol): to if action is Shift else numbers[to] for symbol, (action, to) in row.items()}
        for state, row in table.states.items()
    }
    rules = []
    for rule in parser.rules:
        name, symbols, options = str(rule.origin.name), rule.expansion, rule.options
        kept = [
            at for at, s in enumerate(symbols) if options.keep_all_tokens or not getattr(s, "filter_out", 0)
        ]
        node = rule.alias or (
            "?" if options.expand1 else "" if name[0] == "_" else options.template_source or name
        )
        rules.append((name, [str(symbol.name) for symbol in symbols], kept, str(node)))
    words = {each.name: re.sub(r"\[(\d).\]", r"\1", each.pattern.value) for each in parser.terminals}
    keywords = {str(name): word[:-2] for name, word in words.items() if re.fullmatch(r"\w+\\b", word)}
    others = sorted(
        (each for each in parser.terminals if each.name not in keywords), key=lambda t: -t.priority
    )
    patterns = {str(each.name): each.pattern.to_regexp() for each in others}
    return Tables(actions, table.start_state, table.end_state, rules, keywords, patterns)


@cache
def first_words(rule: str) -> tuple[str, ...]:
    """The keywords that a rule may start with."""
    keywords, words = tables().keywords, []
    for first in (symbols[0] for name, symbols, _, _ in tables().rules if name == rule and symbols):
        if first in keywords:
            words.append(keywords[first])
        elif first not in tables().patterns and first != rule:
            words += first_words(first)
    return tuple(dict.fromkeys(words))


@cache
def matcher(terminal: str) -> Matcher:
    return re.compile(tables().patterns[terminal]).match


class Choices(NamedTuple):
    """The terminals that may come next."""

    keywords: dict[str, str]  # by their words
    others: list[str]

    @classmethod
    def among(cls, symbols: Iterable[str]) -> "Choices":
        symbols = set(symbols)
        keywords = {word: name for name, word in tables().keywords.items() if name in symbols}
        return cls(keywords, [name for name in tables().patterns if name in symbols])


@cache
def choices_in(state: int) -> Choices:
    """All that the lexer looks for there. As with any LALR table, the parser may still refuse some."""
    return Choices.among(tables().actions[state])


class Parser:
    """Of one statement."""

    def __init__(self) -> None:
        self._tables = tables()
        self.states = [self._tables.start]
        self._values: list[Any] = []

    def feed(self, token: Token) -> bool:
        """Whether the grammar allows it here."""
        (actions, _, end, rules, _, _), states, values = self._tables, self.states, self._values
        while (action := actions[states[-1]].get(token.type)) is not None:
            if action >= 0:
                states.append(action)
                values.append(token)
                return True
            name, symbols, kept, node = rules[~action]
            first, children = len(values) - len(symbols), []
            for at in kept:
                if type(value := values[first + at]) is not list:
                    children.append(value)
                elif children:
                    children += value
                else:
                    children = value  # a long list grows in place
            del states[first + 1 :], values[first:]
            values.append(children[0] if node == "?" else Node(node, children) if node else children)
            states.append(actions[states[-1]][name])
            if states[-1] == end and token.type == END:
                return True
        return False

    def finish(self) -> Node | None:
        """The statement's tree, if it is complete."""
        return self._values[-1].children[0] if self.feed(Token(END, "", 0)) else None

    def expected(self) -> Choices:
        def takes(terminal: str) -> bool:
            trial = Parser()
            trial.states, trial._values = self.states.copy(), [None] * len(self._values)
            return trial.feed(Token(terminal, "", 0))

        possible = choices_in(self.states[-1])
        return Choices.among(filter(takes, [*possible.keywords.values(), *possible.others]))
