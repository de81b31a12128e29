"""grammars/nnspec.lark -> the LALR tables that Lark builds from it, and the parser that steps through them.

Lark's own ways to keep a parser (`cache=`, `save` and `load`, and its standalone module) all add 30 to 40 ms
more than this to every command, of about 250: they import or define its classes, rebuild its objects and
compile a pattern for each state of the lexer. So the tables are cached as plain data, and Lark is imported
only to build them. The tests hold this parser's trees to those of stock Lark.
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
# In place of a node's name, for a rule that makes no node.
_INLINED = ""  # its children join its parent's
_ONLY_CHILD = "?"  # it stands for its one child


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
    # Each rule's name, its symbols, the places of those that its node keeps, and its node's name.
    rules: list[tuple[str, list[str], list[int], str]]
    keywords: dict[str, str]  # a terminal -> its word, in the grammar's order
    patterns: dict[str, str]  # of the other terminals, in the order in which they are tried


@cache
def tables() -> Tables:
    grammar = get_data("nnspec.grammars", "nnspec.lark")
    if grammar is None:
        raise ModuleNotFoundError("nnspec is installed without its grammar, so install it again")
    key = "grammar-" + hashlib.sha256(grammar + Path(__file__).read_bytes()).hexdigest()[:32]
    saved = stored.read(key)
    if saved is None:
        saved = marshal.dumps(tuple(_built(grammar.decode())), 4)
        stored.write(key, saved)
    return Tables(*marshal.loads(saved))


def _built(grammar: str) -> Tables:
    """This and `_rule` read objects that Lark does not document, so pyproject.toml limits its version."""
    from lark import Lark
    from lark.parsers.lalr_analysis import Shift

    parser = Lark(grammar, parser="lalr", lexer="basic", start="one_statement")
    table: Any = parser.parse_interactive("").parser_state.parse_conf
    numbers = {rule: ~index for index, rule in enumerate(parser.rules)}
    actions = {
        state: {str(symbol): to if action is Shift else numbers[to] for symbol, (action, to) in row.items()}
        for state, row in table.states.items()
    }
    keywords, patterns = {}, {}
    for terminal in sorted(parser.terminals, key=lambda each: -each.priority):
        word = re.sub(r"\[(\d).\]", r"\1", terminal.pattern.value)  # without the full-width digits
        if re.fullmatch(r"\w+\\b", word):
            keywords[str(terminal.name)] = word.removesuffix(r"\b")
        else:
            patterns[str(terminal.name)] = terminal.pattern.to_regexp()
    rules = list(map(_rule, parser.rules))
    return Tables(actions, table.start_state, table.end_state, rules, keywords, patterns)


def _rule(rule: Any) -> tuple[str, list[str], list[int], str]:
    name, options = str(rule.origin.name), rule.options
    kept = [
        place
        for place, symbol in enumerate(rule.expansion)
        if options.keep_all_tokens or not (symbol.is_term and symbol.filter_out)
    ]
    if rule.alias:
        node = rule.alias
    elif options.expand1:
        node = _ONLY_CHILD
    elif name.startswith("_"):
        node = _INLINED
    else:
        node = options.template_source or name
    return name, [str(symbol.name) for symbol in rule.expansion], kept, str(node)


@cache
def first_words(rule: str) -> tuple[str, ...]:
    """The keywords that a rule may start with."""
    keywords = tables().keywords
    words = []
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
    """Takes one statement's tokens, one at a time, and builds its tree."""

    def __init__(self) -> None:
        self._tables = tables()
        self.states = [self._tables.start]
        self._values: list[Any] = []

    def feed(self, token: Token) -> bool:
        """Whether the grammar allows it here."""
        actions, rules = self._tables.actions, self._tables.rules
        states, values = self.states, self._values
        while (action := actions[states[-1]].get(token.type)) is not None:
            if action >= 0:
                states.append(action)
                values.append(token)
                return True
            name, symbols, kept, node = rules[~action]
            first = len(values) - len(symbols)
            children = []
            for place in kept:
                value = values[first + place]
                if type(value) is not list:
                    children.append(value)
                elif children:
                    children += value
                else:
                    children = value  # a long list grows in place
            del states[first + 1 :], values[first:]
            if node == _INLINED:
                values.append(children)
            elif node == _ONLY_CHILD:
                values.append(children[0])
            else:
                values.append(Node(node, children))
            states.append(actions[states[-1]][name])
            if token.type == END and states[-1] == self._tables.end:
                return True
        return False

    def finish(self) -> Node | None:
        """The statement's tree, if it is complete."""
        return self._values[-1].children[0] if self.feed(Token(END, "", 0)) else None

    def expected(self) -> Choices:
        """The terminals that it would take next."""

        def takes(terminal: str) -> bool:
            trial = Parser()
            trial.states = self.states.copy()
            trial._values = [None] * len(self._values)
            return trial.feed(Token(terminal, "", 0))

        possible = choices_in(self.states[-1])
        return Choices.among(filter(takes, [*possible.keywords.values(), *possible.others]))
