"""Text -> statements, through the grammar. A fault ends only the statement that it is in."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pkgutil import get_data
from typing import Any

from lark import Lark, Transformer, UnexpectedToken
from lark.lexer import Lexer

from nnspec.language.scanner import QUOTES_FIX, Scanner
from nnspec.language.tokens import Fault, Statement, Token
from nnspec.maths.logic import NEGATED

MOST_FAULTS = 20


@dataclass
class Syntax:
    statements: list[Statement] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    broken: list[Token] = field(default_factory=list)  # the first token of each statement with a fault
    whole: bool = True  # whether the text was read to its end


class _Builder(Transformer):
    """Runs as each rule is reduced, so a deep formula needs no deep calls."""

    def statement(self, tokens: list[Token]) -> list[Token]:
        return tokens

    items = statement

    def candidates(self, children: list[Any]) -> Token:
        word, items = children
        if word.word != "try":
            raise Fault(f"{word} takes no brackets", word, f"leave them out, or {QUOTES_FIX}")
        rows: list[list[Token]] = [[]]
        for item in items:
            if item.type == "COMMA":
                rows.append([])
            else:
                rows[-1].append(item)
        if not all(rows):
            raise Fault("a candidate is missing from this `try`", word, "write `try(16, 32, 64)`")
        return Token("TRY", word.text, word.start, rows=rows)

    def values(self, children: list[Any]) -> Token:
        return Token("LIST", "[", children[0].start, rows=children[1:])

    def rows(self, children: list[Any]) -> Token:
        return Token("ROWS", "{", children[0].start, rows=[row for row in children[1:] if row])

    def infix(self, children: list[Token]) -> Token:
        return _applied(children[1], children[::2])

    def prefix(self, children: list[Token]) -> Token:
        return _applied(children[0], children[1:])

    def call(self, children: list[Token]) -> Token:
        return _applied(children[0], children[1::2])

    def chain(self, children: list[Token]) -> Token:
        operators = children[1::2]
        negated = next((each for each in operators if each.text.upper() in NEGATED), None)
        if negated and len(operators) > 1:
            first, second = (each.text.upper() for each in operators[:2])
            cause = f"a chain with {negated.text.upper()} in it can be read in two ways"
            raise Fault(cause, negated, f"add brackets, as in `(a {first} b) {second} c`")
        return _applied(operators[0], children[::2])


def _applied(operator: Token, operands: list[Token]) -> Token:
    return Token(operator.type, operator.text, operator.start, operands)


def postfix(formula: Token) -> Iterator[Token]:
    """Each part of a formula after its operands, left to right."""
    ordered, pending = [], [formula]
    while pending:
        ordered.append(pending.pop())
        pending += ordered[-1].operands
    return reversed(ordered)


class _NoLexer(Lexer):
    """The scanner feeds the parser, so Lark need not spend start-up time on a lexer of its own."""

    def __init__(self, configuration: object) -> None:
        pass

    def lex(self, *state: object) -> Iterator[Any]:
        return iter(())


def build_parser(strict: bool = False) -> Lark:
    """`strict` refuses a grammar with conflicts."""
    grammar = (get_data("nnspec.grammars", "nnspec.lark") or b"").decode()
    return Lark(
        grammar, parser="lalr", lexer=_NoLexer, start="statement", transformer=_Builder(), strict=strict
    )


@cache
def _tools() -> tuple[Scanner, Lark]:
    parser = build_parser()
    terminals = sorted(parser.terminals, key=lambda terminal: -terminal.priority)
    return Scanner({terminal.name: terminal.pattern.to_regexp() for terminal in terminals}), parser


def read_syntax(text: str, repeatable: Mapping[str, bool]) -> Syntax:
    """`repeatable` holds every keyword. Stops early in a text that has too much wrong to be a spec."""
    scanner, parser = _tools()
    syntax, doomed = Syntax(), 0  # statements that the checker will refuse
    seen: set[str] = set()
    for tokens, fault in scanner.statements(text):
        try:
            if fault:
                raise fault
            syntax.statements.append(_parse(parser, tokens))
            keyword = tokens[0].text.lower()
            doomed += keyword not in repeatable or (
                keyword in seen and not repeatable[keyword] and "}" not in seen
            )
            seen.add(keyword)
        except Fault as found:
            syntax.faults.append(found)
            syntax.broken.append(tokens[0])
        if len(syntax.faults) + doomed > MOST_FAULTS:
            syntax.whole = False
            break
    return syntax


def _parse(parser: Lark, tokens: list[Token]) -> Statement:
    state = parser.parse_interactive()
    feed: Any = state.feed_token  # it reads only a token's `type`
    try:
        for token in tokens:
            feed(token)
        keyword, *arguments = feed(Token("$END", "", tokens[-1].end))
    except UnexpectedToken as failure:
        unexpected: Any = failure.token
        raise _syntax_fault(unexpected, tokens) from None
    return Statement(keyword, arguments, tokens)


_FORMULA_EXAMPLES = {
    "ACTIVATION": "write it like `activation mish(z) = z * tanh(softplus(z))`",
    "LOGIC": "write it like `logic y = (a AND b) OR NOT c`",
    "TRUTH": "write the formula like `(a AND b) OR NOT c`",
}


def _syntax_fault(token: Token, tokens: list[Token]) -> Fault:
    if token is tokens[0]:
        return Fault(f"a statement starts with a keyword, not {token}", token, "a comment starts with #")
    example = next((_FORMULA_EXAMPLES[t.type] for t in tokens[:2] if t.type in _FORMULA_EXAMPLES), None)
    if token.type == "$END":
        return Fault(f"something is missing after {tokens[-1]}", token, example)
    if token.type.startswith("_CLOSE") and not example:
        return Fault(f"this {token} closes no bracket of its kind", token, "check that the brackets match")
    if token.type == "SIGN" and not example:
        return Fault(f"{token} stands by itself", token, f"a sign touches its number; {QUOTES_FIX}")
    return Fault(f"{token} does not belong here", token, example or QUOTES_FIX)
