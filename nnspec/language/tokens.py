"""The pieces of a spec, the faults found at them, and their lines and columns."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from nnspec.diagnostics import Diagnostic, Span, nearest

PLAIN_PUNCTUATION = str.maketrans({"–": "-", "−": "-", "，": ",", "；": ";", "≤": "<=", "≥": ">="})


@dataclass(slots=True)
class Token:
    """A terminal of the grammar, or the token that stands for a larger part, which it then holds."""

    type: str
    text: str  # as written
    start: int  # its offset in the spec
    operands: Sequence[Token] = ()  # of an operator or a function
    rows: Sequence[Sequence[Token]] = ()  # of a group in brackets

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def plain(self) -> str:
        """Without its quotes, or with pasted punctuation in its plain form."""
        if self.type == "TEXT":
            return self.text[1:-1].replace('""', '"')
        return self.text if self.text.isascii() else self.text.translate(PLAIN_PUNCTUATION)

    @property
    def word(self) -> str | None:
        """In lower case, if it is a word."""
        return self.text.lower() if self.type == "WORD" else None

    def __str__(self) -> str:
        return shown(self.text)


@dataclass(slots=True)
class Statement:
    keyword: Token
    arguments: list[Token]
    tokens: Sequence[Token]  # all of them, as they were written


class Fault(Exception):
    """One thing wrong at a token, or from it to `last`."""

    def __init__(self, cause: str, token: Token, fix: str | None = None, last: Token | None = None) -> None:
        super().__init__(cause)
        self.cause, self.fix = cause, fix
        self.start, self.end = token.start, (last or token).end


def shown(text: str) -> str:
    """A short, one-line form of the user's text for a message."""
    short = "".join(each if each.isprintable() else repr(each)[1:-1] for each in text[:40])
    return f"`{short}{'...' if len(text) > 40 else ''}`"


def one_of(words: Iterable[str]) -> str:
    *others, last = (f"`{word}`" for word in words)
    return f"{', '.join(others)} or {last}" if others else last


def suggestion(word: str, candidates: Iterable[str]) -> str:
    """The fix for a word that is none of the candidates."""
    candidates = list(candidates)
    near = nearest(word, candidates)
    return f"use {one_of(candidates[:30])}" if near is None else f"did you mean {shown(near)}?"


class Locator:
    """Offsets -> spans. It moves from the last line asked for, so a pass over a spec reads it once."""

    def __init__(self, text: str, name: str) -> None:
        self.name = name
        self._text = text
        self._line_end = "\n" if "\n" in text else "\r"
        self._number, self._start, self._stop, self._line = 1, 0, -1, ""

    def span(self, start: int, end: int) -> Span:
        if not self._start <= start <= self._stop:
            self._move(start)
        length = max(1, min(end, self._start + len(self._line)) - start)
        return Span(self.name, self._number, start - self._start + 1, length, self._line)

    def diagnostic(self, fault: Fault) -> Diagnostic:
        return Diagnostic(fault.cause, self.span(fault.start, fault.end), fault.fix)

    def _move(self, offset: int) -> None:
        text, line_end = self._text, self._line_end
        self._number += text.count(line_end, self._start, offset) - text.count(line_end, offset, self._start)
        self._start = text.rfind(line_end, 0, offset) + 1
        stop = text.find(line_end, offset)
        self._stop = len(text) if stop < 0 else stop
        self._line = text[self._start : self._stop].removesuffix("\r")
