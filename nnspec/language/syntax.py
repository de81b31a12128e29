"""Text -> each statement's tokens and tree, by the grammar. A fault ends only the statement that it is in."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from nnspec.language.grammar import Choices, Node, Parser, choices_in, first_words, matcher
from nnspec.language.matrices import matrix_at, plain_rows_at
from nnspec.language.tokens import MOST_FAULTS, Fault, Token, has_arithmetic, plain_spelling
from nnspec.support.limits import EXPRESSION_DEPTH, FORMULA_PARTS, MEMBERS, ROW_PARTS

TOO_LONG = f"written out in full, this formula has more than {FORMULA_PARTS:,} parts"
QUOTES_FIX = 'put a path, or a name with spaces or signs in it, in quotes: "my data.csv"'
OPENERS = ("_OPEN", "_OPEN_LIST", "_OPEN_BLOCK")
CLOSERS = ("_CLOSE", "_CLOSE_LIST", "_CLOSE_BLOCK")
_FEWEST_PARTS = min(4 * FORMULA_PARTS, ROW_PARTS)  # a formula has brackets and commas too
_MOST_LISTED = 2_000_002  # the columns of the widest table, its output and the commas
_WORD = re.compile(r"\w+")
# All that matters in the rest of a broken statement, to find its end.
_MARKS = r"""
    "[^"\r\n]*" | [#＃][^\r\n]*
  | (?P<opener> [(\[{（［【｛] | \\begin\{\w*\} )
  | (?P<closer> [)\]}）］】｝] | \\end\{\w*\} )
  | [,|>，｜→] \s*
  | (?P<end> [;；\r\n][;；\s]* ) (?= (?P<next> \w+ | . | \Z ) )
"""
_MOST_MARKS = 100_000


@dataclass(slots=True)
class Statement:
    tokens: list[Token]  # all of them, the keyword first
    tree: Node

    @property
    def keyword(self) -> Token:
        return self.tokens[0]

    def token(self, word: str | None) -> Token:
        """That word, or else the keyword, for a fault to point at."""
        return next((each for each in self.tokens[1:] if each.word == word), self.keyword)

    def in_block(self) -> Iterator["Statement"]:
        """The statements between its braces."""
        trees = self.tree.children[-1].children
        starts = {tree.children[0].start for tree in trees}
        places = [index for index, token in enumerate(self.tokens) if token.start in starts]
        for tree, first, stop in zip(trees, places, [*places[1:], -1], strict=True):
            yield Statement([each for each in self.tokens[first:stop] if each.type != "_END"], tree)


@dataclass(slots=True)
class Broken:
    """A statement that the grammar does not allow."""

    tokens: list[Token]  # those that were read
    offset: int  # of what could not be read
    expected: Choices
    fault: Fault | None = None  # where the cause is already known
    unclosed: Token | None = None
    end: int = 0

    @property
    def start(self) -> int:
        return self.tokens[0].start if self.tokens else self.offset


@dataclass
class Syntax:
    text: str
    statements: list[Statement] = field(default_factory=list)
    broken: list[Broken] = field(default_factory=list)
    whole: bool = True  # whether the text was read to its end
    matrices: Mapping[int, np.ndarray] = field(default_factory=dict)  # already read, by their offsets


def read_syntax(text: str, repeatable: Mapping[str, bool]) -> Syntax:
    """`repeatable` holds every keyword. Stops early in a text that has too much wrong to be a spec."""
    syntax = Syntax(text)
    counts: dict[str, int] = {}
    offset = faults = 0
    while offset < len(text) and syntax.whole:
        read, offset = _read_statement(text, offset)
        if isinstance(read, Broken):
            syntax.broken.append(read)
            offset = read.end = _skip(text, read)
            faults += 1
        elif read:
            syntax.statements.append(read)
            keyword = read.keyword.word
            if keyword in counts and not repeatable[keyword]:
                faults += 1
            counts[keyword] = counts.get(keyword, 0) + 1
        syntax.whole = offset >= 0 and faults <= MOST_FAULTS and counts.get("member", 0) <= MEMBERS
    return syntax


def read_any(text: str) -> Syntax:
    """For an editor, which has no use for stopping at repeated statements."""
    return read_syntax(text, dict.fromkeys(first_words("one_statement"), True))


def _read_statement(text: str, offset: int) -> tuple[Statement | Broken | None, int]:
    """With the offset after it. None for the blanks and comments at either end of the text."""
    parser = Parser()
    blank = matcher("BLANK")
    depth = 0  # of brackets
    tokens: list[Token] = []
    try:
        while True:
            choices = choices_in(parser.states[-1])
            ends_row = depth and "_ROW_END" in choices.others and matcher("_ROW_END")(text, offset)
            if not ends_row and (skipped := blank(text, offset)):
                offset = skipped.end()
            token = _token_at(text, offset, choices, may_be_rows=len(tokens) == 1)
            if offset == len(text) or (token and token.type == "_END" and not depth):
                after = token.end if token else offset
                if not tokens:
                    return None, after
                if tree := parser.finish():
                    return Statement(tokens, tree), after
                break
            if not (token and parser.feed(token)):
                break
            tokens.append(token)
            offset += len(token.text)
            if token.type in OPENERS:
                depth += 1
            elif token.type in CLOSERS:
                depth -= 1
            elif token.word and token.type[0] == "_":  # Lark's name for a keyword's terminal
                token.type = "KEYWORD"
            elif token.word and not token.plain.isidentifier():
                raise Fault(f"{token} is not a name", token, QUOTES_FIX)
            if depth > EXPRESSION_DEPTH or len(tokens) > _FEWEST_PARTS:
                _check_size(tokens, depth)
    except Fault as fault:
        return Broken(tokens, offset, Choices({}, []), fault), offset
    return Broken(tokens, offset, parser.expected()), offset


def _token_at(text: str, offset: int, choices: Choices, may_be_rows: bool) -> Token | None:
    if choices.keywords and (match := _WORD.match(text, offset)):
        word = plain_spelling(match[0]).lower()
        if word in choices.keywords:
            return Token(choices.keywords[word], match[0], offset, word, word)
    for terminal in choices.others:
        if terminal == "MATRIX":
            if token := matrix_at(text, offset):
                return token
        elif match := matcher(terminal)(text, offset):
            if may_be_rows and terminal == "_OPEN_BLOCK":
                return plain_rows_at(text, offset) or Token.of(terminal, match[0], offset)
            return Token.of(terminal, match[0], offset)
    return None


def _check_size(tokens: list[Token], depth: int) -> None:
    keyword = tokens[0]
    if depth > EXPRESSION_DEPTH:
        cause = f"brackets are nested more than {EXPRESSION_DEPTH} deep"
        raise Fault(cause, tokens[-1], "write the formula with fewer brackets inside one another")
    if keyword.word in ("activation", "logic") or has_arithmetic(tokens) or tokens[1].word == "truth":
        raise Fault(TOO_LONG, keyword, "use a simpler formula")
    most = _MOST_LISTED if keyword.word in ("header", "inputs", "outputs", "ignore") else ROW_PARTS
    if len(tokens) > most:
        fix = 'put the rows in a file: `data "rows.csv"`' if keyword.word == "data" else "make it shorter"
        raise Fault(f"this statement has more than {most:,} words, numbers and signs", keyword, fix)


def _skip(text: str, broken: Broken) -> int:
    """Where the next statement starts, or -1 if it is too far to look for. Notes a bracket left open."""
    brackets: list[Token] = []
    for token in broken.tokens:
        if token.type in OPENERS:
            brackets.append(token)
        elif token.type in CLOSERS:
            brackets.pop()
    starts = set(first_words("one_statement"))
    if broken.tokens and broken.tokens[0].word == "member":
        starts -= set(first_words("_in_block"))
    if run_on := _run_on(text, broken, starts):
        broken.unclosed = next((each for each in reversed(brackets) if each.start < run_on.start), None)
        return run_on.start
    stop = len(text)
    for count, mark in enumerate(re.compile(_MARKS, re.VERBOSE).finditer(text, broken.offset)):
        if count > _MOST_MARKS:
            return -1
        if mark["opener"]:
            brackets.append(Token.of("_OPEN", mark[0], mark.start()))
        elif mark["closer"]:
            del brackets[-1:]
        elif mark["end"]:
            following = plain_spelling(mark["next"]).lower()
            goes_on = brackets or (following and following in "|,&[{->")
            if following in starts or not goes_on:
                stop = mark.start() if mark.start() > broken.start else mark.end()
                break
    broken.unclosed = brackets[-1] if brackets else None
    return stop


def _run_on(text: str, broken: Broken, starts: set[str]) -> Token | None:
    """The keyword of the next statement, if a comma or an operator at a line's end took it for a name."""
    if len(broken.tokens) < 2 or broken.fault or broken.tokens[-1].word not in starts:
        return None
    before, last = broken.tokens[-2:]
    if before.type != "_END" and not re.search(r"[\r\n]", text[before.end : last.start]):
        return None
    broken.tokens.pop()
    if before.type == "_END":
        broken.tokens.pop()
    broken.offset = broken.tokens[-1].end
    broken.fault = Fault(f"something is missing after {broken.tokens[-1]}", Token("", "", broken.offset))
    return last
