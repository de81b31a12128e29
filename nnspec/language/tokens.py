"""The pieces of a spec, the faults found at them, and their lines and columns."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from nnspec.support.diagnostics import Diagnostic, Edit, Span, SpecError, nearest

_MOST_LISTED = 10  # of the words that may stand somewhere
MOST_FAULTS = 20
COMMENT = re.compile(r"[#＃][^\r\n]*")
_FULL_WIDTH = {code + 0xFEE0: chr(code) for code in range(ord("!"), ord("~")) if not chr(code).isalpha()}
# Pasted and full-width signs -> the one plain character that each stands for.
PLAIN_SIGNS = _FULL_WIDTH | str.maketrans("–—−。、【】《》\ufeff", "---.,[]<> ")
del PLAIN_SIGNS[ord("＿")]  # it is part of a name
_PLAIN = PLAIN_SIGNS | str.maketrans({"→": "->", "≤": "<=", "≥": ">="})


def plain_spelling(text: str) -> str:
    return text if text.isascii() else text.translate(_PLAIN)


@dataclass(slots=True)
class Token:
    type: str  # a terminal of the grammar; every keyword is a KEYWORD
    text: str  # as written
    start: int  # its offset in the spec
    plain: str = ""  # without its quotes, or with pasted signs in their plain form
    word: str = ""  # in lower case, if it is a keyword or a bare name

    @classmethod
    def of(cls, type: str, text: str, start: int) -> Token:
        if type == "TEXT":
            return cls(type, text, start, text[1:-1].replace('""', '"'))
        plain = plain_spelling(text)
        return cls(type, text, start, plain, plain.lower() if type in ("NAME", "VARIABLE", "THETA") else "")

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    def __str__(self) -> str:
        return shown(self.text)


class Fault(Exception):
    """One thing wrong at a token, or from it to `last`. `meant` is the text that should stand there.

    With neither `fix` nor `meant`, the fix is the statement's example.
    """

    def __init__(
        self,
        cause: str,
        token: Token,
        fix: str | None = None,
        last: Token | None = None,
        meant: str | None = None,
    ) -> None:
        super().__init__(cause)
        self.cause = cause
        self.fix = fix
        if meant and not fix:
            self.fix = f"did you mean {shown(meant, 400)}?"
        self.start, self.end = token.start, (last or token).end
        self.edits: tuple[Edit, ...] = () if meant is None else (Edit(self.start, self.end, meant),)


def unknown(cause: str, token: Token, candidates: Iterable[str]) -> Fault:
    """For a word that is none of the candidates, which are spelled as they would be written."""
    candidates = list(candidates)
    near = nearest(unicodedata.normalize("NFKC", token.plain), candidates)
    if candidates and not near:
        if len(candidates) <= _MOST_LISTED:
            return Fault(cause, token, f"use {one_of(candidates)}")
        word = token.plain.casefold()[:200]
        ranked = sorted(candidates, key=lambda each: -SequenceMatcher(None, word, each.casefold()).ratio())
        return Fault(cause, token, f"the nearest are {', '.join(map(shown, ranked[:3]))}")
    return Fault(cause, token, meant=near)


def shown(text: str, most: int = 40) -> str:
    """A short, one-line form of the user's text for a message."""
    short = "".join(each if each.isprintable() else repr(each)[1:-1] for each in text[:most])
    return f"`{short}{'...' if len(text) > most else ''}`"


def either(phrases: Iterable[str]) -> str:
    *others, last = phrases
    return f"{', '.join(others)} or {last}" if others else last


def one_of(words: Iterable[str]) -> str:
    return either(map(shown, words))


class Locator:
    """Offsets -> spans. It moves from the last line asked for, so a pass over a spec reads it once."""

    def __init__(self, text: str, name: str) -> None:
        self.name = name
        self._text = text
        self._line_end = "\n" if "\n" in text else "\r"
        # The last line asked for.
        self._number = 1
        self._line = ""
        self._start, self._stop = 0, -1

    def span(self, start: int, end: int) -> Span:
        if not self._start <= start <= self._stop:
            self._move(start)
        length = max(1, min(end, self._start + len(self._line)) - start)
        return Span(self.name, self._number, start - self._start + 1, length, self._line)

    def offset(self, span: Span) -> int:
        """Of its start."""
        start = 0
        for _ in range(span.line - 1):
            start = self._text.index(self._line_end, start) + 1
        return start + max(span.column - 1, 0)

    def refusal(self, faults: Iterable[Fault]) -> SpecError:
        ordered = sorted(faults, key=lambda fault: fault.start)
        diagnostics = []
        for fault in ordered[:MOST_FAULTS]:
            span = self.span(fault.start, fault.end)
            diagnostics.append(Diagnostic(fault.cause, span, fault.fix, fault.edits))
        if len(ordered) > MOST_FAULTS:
            fix = "fix these first, and check that this file is a spec"
            diagnostics.append(Diagnostic(f"stopped after {MOST_FAULTS} errors", Span(self.name), fix))
        return SpecError(*diagnostics)

    def _move(self, offset: int) -> None:
        text, line_end = self._text, self._line_end
        self._number += text.count(line_end, self._start, offset) - text.count(line_end, offset, self._start)
        self._start = text.rfind(line_end, 0, offset) + 1
        stop = text.find(line_end, offset)
        self._stop = len(text) if stop < 0 else stop
        self._line = text[self._start : self._stop].removesuffix("\r")


def has_arithmetic(statement: Sequence[Token]) -> bool:
    """Whether a formula of numbers has begun among these tokens."""
    may_have = statement[0].word in ("activation", "formula", "column", "loss")
    return may_have and any(token.type == "_EQUALS" for token in statement[:8])
