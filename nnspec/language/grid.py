"""A spec's text -> its candidates: one Spec for each way to fill in its `try(...)`."""

import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from nnspec.diagnostics import Span, SpecError, error
from nnspec.ir.recipe import OPTION_METHODS
from nnspec.ir.spec import Spec
from nnspec.language.checker import FORMS, check, refusal
from nnspec.language.envelope import check_envelope
from nnspec.language.syntax import read_syntax
from nnspec.language.tokens import Fault, Locator, Statement, Token, one_of
from nnspec.limits import SPEC_BYTES, SWEPT_VALUES

TOO_LARGE = f"a spec may be at most {SPEC_BYTES // 2**20} MB"
_REPEATABLE = {keyword: form.repeatable for keyword, form in FORMS.items()}


class SweepNeeded(SpecError):
    """The spec holds `try(...)`, so it is several programs and not one."""


@dataclass(frozen=True)
class Setting:
    """One `try`."""

    label: str  # such as "layer 2 size", "l2" or "rate"
    values: tuple[str, ...]  # as written
    span: Span


class Grid:
    """Candidates are numbered from 0, with the last setting changing fastest, and are built on demand."""

    def __init__(self, text: str, name: str, folder: Path) -> None:
        if len(text) > SPEC_BYTES:
            raise error(TOO_LARGE, Span(name))
        text = text.removeprefix("\ufeff")
        self._text, self._name, self._folder = text, name, folder
        self._syntax = read_syntax(text, _REPEATABLE)
        if not (self._syntax.statements or self._syntax.faults):
            raise error("this spec is empty", Span(name), "start with, say, `layers 2 -> 1; weights AND`")
        locator = Locator(text, name)
        try:
            check_envelope(self._syntax)
            tries = [each for statement in self._syntax.statements for each in _labelled_tries(statement)]
            _check_size([token for _, token in tries])
        except Fault as fault:
            raise refusal([fault], locator) from None
        self.settings = tuple(
            Setting(label, tuple(map(_written, token.rows)), locator.span(token.start, token.end))
            for label, token in tries
        )

    def __len__(self) -> int:
        return math.prod(len(setting.values) for setting in self.settings)

    def values(self, index: int) -> tuple[str, ...]:
        """A candidate's value of each setting."""
        return tuple(each.values[at] for each, at in zip(self.settings, self._choices(index), strict=True))

    def spec(self, index: int) -> Spec:
        choices = iter(self._choices(index))
        statements = self._syntax.statements
        if self.settings:
            statements = [_filled(statement, choices) for statement in statements]
        return check(self._syntax, statements, Locator(self._text, self._name), self._folder)

    def check_values(self) -> None:
        """Try each value once, so that a misspelt one is found before any training."""
        self.spec(0)
        stride = len(self)
        for setting in self.settings:
            stride //= len(setting.values)
            for choice in range(1, len(setting.values)):
                self.spec(choice * stride)

    def _choices(self, index: int) -> list[int]:
        if not 0 <= index < len(self):
            raise IndexError(f"candidate {index} of {len(self)}")
        choices = []
        for setting in reversed(self.settings):
            index, choice = divmod(index, len(setting.values))
            choices.append(choice)
        return choices[::-1]


def _filled(statement: Statement, choices: Iterator[int]) -> Statement:
    arguments: list[Token] = []
    for token in statement.arguments:
        arguments += token.rows[next(choices)] if token.type == "TRY" else [token]
    return Statement(statement.keyword, arguments, statement.tokens)


def _written(tokens: Sequence[Token]) -> str:
    return " ".join(token.text if token.type == "TEXT" else token.plain for token in tokens)


def _labelled_tries(statement: Statement) -> Iterator[tuple[str, Token]]:
    keyword, arguments = statement.keyword.text.lower(), statement.arguments
    for index, token in enumerate(arguments):
        if token.type != "TRY":
            continue
        if keyword in FORMS and not FORMS[keyword].sweepable:
            fix = f"use it in {one_of(name for name, form in FORMS.items() if form.sweepable)}"
            raise Fault(f"`try` cannot stand in `{keyword}`", token, fix)
        if len(set(map(_written, token.rows))) < len(token.rows):
            raise Fault("this `try` lists a candidate twice", token, "remove one")
        before = arguments[index - 1].word if index else None
        if keyword == "layers":
            yield _layer_label(arguments, index), token
        elif keyword == "train":
            yield before if before in OPTION_METHODS and before != "refit" else "method", token
        else:
            yield before or keyword, token


def _layer_label(arguments: Sequence[Token], index: int) -> str:
    """Layer 1 is the inputs, as in the course."""
    arrows = [place for place, token in enumerate(arguments) if token.type == "ARROW"]
    number = sum(place < index for place in arrows)
    if number and index - 1 not in arrows:
        return f"layer {number + 1} activation"
    if number in (0, len(arrows)):
        cause = "the data settles the first and last sizes, so they cannot be swept"
        raise Fault(cause, arguments[index], "use `try` for a hidden size or an activation")
    return f"layer {number + 1} size"


def _check_size(tries: Sequence[Token]) -> None:
    counts = [len(token.rows) for token in tries]
    if sum(counts) > SWEPT_VALUES:
        raise Fault(f"a sweep may list at most {SWEPT_VALUES:,} values", tries[-1], "try fewer")
    if math.prod(counts) > sys.maxsize:
        raise Fault("this sweep has too many candidates to count", tries[-1], "try fewer settings")
