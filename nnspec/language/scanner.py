"""Text -> the tokens of each statement.

This is the part of the language that a grammar cannot say: where a statement goes on to the next line,
and which words are keywords where they stand.
"""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from nnspec.language.plain_rows import plain_rows_at
from nnspec.language.tokens import Fault, Token, shown
from nnspec.limits import EXPRESSION_DEPTH, FORMULA_PARTS, ROW_PARTS
from nnspec.maths.logic import NEGATED, OPERATORS

_CLOSERS = {"_OPEN": ")", "OPEN_LIST": "]", "OPEN_ROWS": "}"}
_BRACKETS = {*_CLOSERS, "_CLOSE", "_CLOSE_LIST", "_CLOSE_ROWS"}
_VALUES = {"WORD", "NUMBER", "TEXT"}
_LOGIC_WORDS = {name.lower(): NEGATED.get(name, name) for name in OPERATORS}
TOO_LONG = f"written out in full, this formula has more than {FORMULA_PARTS:,} parts"
_FORMULA_TOKENS = 4 * FORMULA_PARTS  # brackets and commas too
QUOTES_FIX = 'put a path, or a name with spaces or signs in it, in quotes: "my data.csv"'


class Scanned(NamedTuple):
    tokens: list[Token]  # never empty
    fault: Fault | None


class _Lost(Fault):
    """What follows cannot be trusted, so scanning starts again at the next line that starts with a word."""


class Scanner:
    def __init__(self, terminals: Mapping[str, str]) -> None:
        """`terminals` maps names to patterns, in the order in which they are tried."""
        patterns = dict(terminals)
        self._matrix = re.compile(patterns.pop("MATRIX"))
        ignored = f"(?:{patterns.pop('SPACE')}|{patterns.pop('COMMENT')})*+"
        named = "|".join(f"(?P<{name}>{pattern})" for name, pattern in patterns.items())
        self._token = re.compile(f"{ignored}(?:{named}|(?P<STRAY>.))")

    def statements(self, text: str) -> Iterator[Scanned]:
        offset = 0
        while offset < len(text):
            tokens: list[Token] = []
            faults: list[Fault] = []
            try:
                offset = self._scan(text, offset, tokens, faults)
            except _Lost as lost:
                faults.append(lost)
                restart = re.compile(r"[\r\n][ \t]*[A-Za-z]").search(text, lost.start)
                offset = restart.start() if restart else len(text)
            if tokens:
                yield Scanned(tokens, faults[0] if faults else None)

    def _scan(self, text: str, offset: int, tokens: list[Token], faults: list[Fault]) -> int:
        """Add one statement's tokens, and return where the next statement starts."""
        brackets: list[Token] = []
        keyword = ""
        line_ended = False
        while match := self._token.match(text, offset):
            kind = match.lastgroup or ""
            token = Token(kind, match[kind], match.start(kind))
            offset = match.end()
            if kind == "_BREAK":
                if brackets:
                    if brackets[-1].type == "OPEN_ROWS" and tokens[-1].type != "ARROW":
                        tokens.append(token)
                elif ";" in token.plain:
                    return offset
                elif tokens:
                    line_ended = tokens[-1].type not in ("COMMA", "BAR", "ARROW")
                continue
            if line_ended and not _continues(kind, tokens):
                return token.start
            line_ended = False
            if kind == "OPEN_ROWS" and keyword in ("member", "errors") and not brackets:
                return offset
            if kind == "_CLOSE_ROWS" and not brackets:
                if tokens:
                    return token.start
                tokens.append(Token("WORD", "}", token.start))
                return offset

            if kind == "WORD":
                keyword = _mark_keyword(token, tokens, keyword)
            elif kind == "NUMBER" and keyword == "activation" and token.plain[0] in "+-":
                token = Token("SIGN", token.text[0], token.start)  # z -1 is a subtraction
                offset = token.end
            elif kind == "OPEN_LIST" and keyword in ("weights", "gate"):
                token = self._matrix_at(token, text)
                offset = token.end
            elif kind == "OPEN_ROWS" and keyword == "data" and len(tokens) == 1:
                token = plain_rows_at(text, token.start) or token
                offset = token.end
            tokens.append(token)
            if token.type in _BRACKETS:
                _follow_bracket(token, brackets)
            elif kind == "TEXT" or kind == "STRAY":
                _check_quote(token, text)
            # The usual token, plain and set off from the one before, needs no closer look.
            plain = token.start > match.start() and kind != "STRAY" and token.text.isascii()
            if not (plain or faults) and (fault := _misspelling(tokens, keyword)):
                faults.append(fault)
            if len(tokens) > _FORMULA_TOKENS and (faults or keyword in ("activation", "logic")):
                raise _Lost(TOO_LONG, tokens[0], "use a simpler formula")
            if len(tokens) > ROW_PARTS and keyword == "data":
                cause = f"these rows have more than {ROW_PARTS:,} cells, arrows and line ends"
                raise _Lost(cause, tokens[0], 'put them in a file: `data "rows.csv"`')
        if brackets:
            opener = brackets[-1]
            raise _Lost(f"this {opener} is never closed", opener, f"add `{_CLOSERS[opener.type]}`")
        return len(text)

    def _matrix_at(self, opener: Token, text: str) -> Token:
        plain = text[opener.start : text.find("]", opener.start) + 1]
        if plain and "#" not in plain and plain.find("[", 1) < 0:  # far quicker than the pattern
            return Token("MATRIX", plain, opener.start)
        if matrix := self._matrix.match(text, opener.start):
            return Token("MATRIX", matrix[0], opener.start)
        if text[opener.end : opener.end + 100].lstrip().startswith("["):
            raise _Lost(
                "a matrix has one pair of brackets", opener, "separate its rows with `;`: `[1 2; 3 4]`"
            )
        raise _Lost("this `[` is never closed", opener, "add `]`")


def _continues(kind: str, before: list[Token]) -> bool:
    """Whether a line that starts with this kind of token belongs to the statement above it."""
    awaited = len(before) == 1 or before[-1].type == "EQUALS"
    return kind in ("BAR", "ARROW") or (awaited and kind in ("OPEN_LIST", "OPEN_ROWS"))


def _mark_keyword(token: Token, before: list[Token], keyword: str) -> str:
    """Give a word the type that it has here, and return the keyword that governs what follows."""
    word = token.text.lower()
    if not before:
        if word in ("activation", "logic"):
            token.type = word.upper()
        return word
    if keyword == "logic":
        token.type = _LOGIC_WORDS.get(word, "WORD")
    elif word == "truth" and len(before) == 1 and keyword in ("data", "expect"):
        token.type = "TRUTH"
        return "logic"
    return keyword


def _follow_bracket(token: Token, brackets: list[Token]) -> None:
    if token.type not in _CLOSERS:
        del brackets[-1:]  # the parser reports one that does not match
        return
    brackets.append(token)
    if len(brackets) > EXPRESSION_DEPTH:
        cause = f"brackets are nested more than {EXPRESSION_DEPTH} deep"
        raise _Lost(cause, token, "write the formula with fewer brackets inside one another")


def _check_quote(token: Token, text: str) -> None:
    if token.type == "STRAY":
        unclosed = token.text in '"“”'
    else:
        # Text may hold line ends, but not if its closing quote looks like the opening of the next text.
        after = text[token.end : token.end + 1]
        unclosed = "\n" in token.text and after.strip() not in ",，;；=-→|)]}#"
    if unclosed:
        opener = Token("STRAY", token.text[0], token.start)
        raise _Lost("this quote is never closed", opener, 'end the text with "; inside it, "" is a quote')


def _misspelling(tokens: list[Token], keyword: str) -> Fault | None:
    """What is wrong with the newest token, by itself or against the one that it touches."""
    token = tokens[-1]
    if token.type == "STRAY":
        fixes = {"'": "text goes in double quotes", "%": "a comment starts with #", ":": "leave it out"}
        logic = "the operators are NOT, AND, NAND, XOR, XNOR, OR and NOR" if keyword == "logic" else None
        return Fault(f"{token} has no meaning here", token, fixes.get(token.text, logic or QUOTES_FIX))
    if token.type == "WORD" and not token.text.isidentifier():
        return Fault(f"{token} is not a name", token, QUOTES_FIX)
    if token.type not in _VALUES or len(tokens) < 2:
        return None
    before = tokens[-2]
    if before.end != token.start or before.type not in _VALUES or (before.word and token.type == "TEXT"):
        return None
    both = shown(before.text + token.text)
    if before.type != "NUMBER":
        return Fault(f"{both} is neither one name nor two", before, QUOTES_FIX, token)
    fix = "put a space between values, and quotes around names"
    if re.fullmatch(r"[0-9_]+|[kKM]", token.text):
        fix = "write numbers in plain digits, as in 10000, and put quotes around names"
    elif keyword == "activation":
        fix = "write `*` to multiply"
    return Fault(f"{both} is not a number", before, fix, token)
