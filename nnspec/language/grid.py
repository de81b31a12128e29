"""A spec's text -> its candidates: one Spec for each way to fill in its `try(...)`."""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nnspec.ir.recipe import RATE_DECAYS
from nnspec.ir.spec import SpecIR
from nnspec.language.checker import check
from nnspec.language.formats import check_envelope, keep_names_as_written
from nnspec.language.grammar import Node
from nnspec.language.matrices import check_number_count
from nnspec.language.statements import REPEATABLE, STATEMENTS, innermost
from nnspec.language.syntax import Statement, Syntax, read_syntax
from nnspec.language.tokens import Fault, Locator, Token
from nnspec.support.diagnostics import Span, SpecError, error
from nnspec.support.limits import SPEC_BYTES, SWEPT_VALUES

TOO_LARGE = f"a spec may be at most {SPEC_BYTES // 2**20} MB"


class SweepNeeded(SpecError):
    """The spec holds `try(...)`, so it is several specs and not one."""


@dataclass(frozen=True)
class Setting:
    """One `try`."""

    label: str  # such as "layer 2 size", "l2" or "rate"
    values: tuple[str, ...]  # as written
    span: Span


class Grid:
    """Candidates are numbered from 0, with the last setting changing fastest, and are built on demand."""

    def __init__(self, text: str, name: str, folder: Path, matrices: Mapping[int, np.ndarray] = {}) -> None:
        if len(text) > SPEC_BYTES:
            raise error(TOO_LARGE, Span(name))
        text = text.removeprefix("\ufeff")
        self._name, self._folder = name, folder
        self.syntax = read_syntax(text, REPEATABLE)
        self.syntax.matrices = matrices
        if not (self.syntax.statements or self.syntax.broken):
            raise error("this spec is empty", Span(name), "start with, say, `layers 2 -> 1; weights AND`")
        locator = Locator(text, name)
        try:
            self.settings = _settings(self.syntax, locator)
        except Fault as fault:
            fault.fix = fault.fix or f"write it like `{STATEMENTS['format'].example}`"
            raise locator.refusal([fault]) from None

    def __len__(self) -> int:
        return math.prod(len(setting.values) for setting in self.settings)

    def values(self, index: int) -> tuple[str, ...]:
        """A candidate's value of each setting."""
        return tuple(each.values[at] for each, at in zip(self.settings, self._choices(index), strict=True))

    def spec(self, index: int) -> SpecIR:
        choices = iter(self._choices(index))
        statements = self.syntax.statements
        if self.settings:
            statements = [_candidate(each, choices) for each in statements]
        return check(self.syntax, statements, Locator(self.syntax.text, self._name), self._folder)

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


def _is_try(token: Token) -> bool:
    return token.word == "try" and token.type == "KEYWORD"


def _candidate(statement: Statement, choices: Iterator[int]) -> Statement:
    """With the next of the choices in the place of each `try`."""
    if any(map(_is_try, statement.tokens)):
        return Statement(statement.tokens, _filled(statement.tree, choices))
    return statement


def _filled(node: Node, choices: Iterator[int]) -> Node:
    children: list[Any] = []
    for child in node.children:
        if isinstance(child, Token):
            children.append(child)
        elif child.data == "try":
            children += child.children[1 + next(choices)].children
        else:
            children.append(_filled(child, choices))
    return Node(node.data, children)


def _settings(syntax: Syntax, locator: Locator) -> tuple[Setting, ...]:
    """After the checks whose faults come alone."""
    check_envelope(syntax)
    keep_names_as_written(syntax)
    check_number_count(token for statement in syntax.statements for token in statement.tokens)
    settings = []
    listed = 0
    candidates = 1
    for tokens in (statement.tokens for statement in syntax.statements):
        for index, token in enumerate(tokens):
            if not _is_try(token):
                continue
            values = _listed_values(tokens, index)
            listed += len(values)
            candidates *= len(values)
            if listed > SWEPT_VALUES:
                raise Fault(f"a sweep may list at most {SWEPT_VALUES:,} values", token, "try fewer")
            if candidates > sys.maxsize:
                raise Fault("this sweep has too many candidates to count", token, "try fewer settings")
            settings.append(Setting(_label(tokens, index), values, locator.span(token.start, token.end)))
    return tuple(settings)


def _listed_values(tokens: Sequence[Token], index: int) -> tuple[str, ...]:
    """Of the `try` at this index, as they are written."""
    words: list[list[str]] = [[]]
    for token in tokens[index + 2 :]:
        if token.type == "_CLOSE":
            break
        if _is_try(token):
            raise Fault(
                "a `try` cannot stand in another", token, "list each whole candidate in the outer one"
            )
        if token.type == "_COMMA":
            words.append([])
        elif token.type != "_END":
            words[-1].append(token.text if token.type == "TEXT" else token.plain)
    values = tuple(map(" ".join, words))
    if len(set(values)) < len(values):
        raise Fault("this `try` lists a candidate twice", tokens[index], "remove one")
    return values


def _label(tokens: Sequence[Token], index: int) -> str:
    keyword, before = innermost(tokens[:index])[0].word, tokens[index - 1].word
    if keyword == "layers":
        return _layer_label(tokens, index)
    if keyword == "train" and before not in RATE_DECAYS:
        return before if before in STATEMENTS["train"].options and before != "refit" else "method"
    return before or keyword


def _layer_label(tokens: Sequence[Token], index: int) -> str:
    """Layer 1 is the inputs, as in the course."""
    arrows = []  # those outside brackets
    depth = 0
    for place, token in enumerate(tokens):
        if token.type == "_OPEN":
            depth += 1
        elif token.type == "_CLOSE":
            depth -= 1
        elif token.type == "ARROW" and not depth:
            arrows.append(place)
    number = sum(place < index for place in arrows)
    if number and index - 1 not in arrows:
        return f"layer {number + 1} activation"
    if number in (0, len(arrows)):
        cause = "the data decides the first and last sizes, so they cannot be swept"
        raise Fault(cause, tokens[index], "use `try` for a hidden size or an activation")
    return f"layer {number + 1} size"
