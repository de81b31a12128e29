"""What the statements have said so far, before they are checked against each other."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from nnspec.ir.columns import Reference
from nnspec.ir.model import Errors
from nnspec.ir.network import Random, WeightsFile, Zeros
from nnspec.ir.spec import Expectation
from nnspec.language.syntax import Statement
from nnspec.language.tokens import Token
from nnspec.maths.activations import ACTIVATIONS, Activation
from nnspec.maths.formula import Formula
from nnspec.maths.laws import Parameter
from nnspec.maths.logic import Boolean


class WrittenLayer(NamedTuple):
    token: Token
    size: int | None
    activation: Token | None


class Units(NamedTuple):
    """A matrix, or a gate's name."""

    token: Token
    rows: np.ndarray | None


class WrittenWeights(NamedTuple):
    """What stands between two bars."""

    token: Token
    start: Random | Zeros | WeightsFile | list[Units]


class NamedFormula(NamedTuple):
    name: Token | None
    variables: list[Token]  # the first use of each
    formula: Boolean


class WrittenMember(NamedTuple):
    statement: Statement
    share: float
    draft: Draft  # of the statements in its block


@dataclass
class Draft:
    # Fields of the IR's records, by name.
    network: dict[str, Any] = field(default_factory=dict)
    columns: dict[str, Any] = field(default_factory=dict)
    sources: dict[str, Any] = field(default_factory=dict)
    recipe: dict[str, Any] = field(default_factory=dict)
    described: dict[Reference, dict[str, Any]] = field(default_factory=dict)
    expectations: list[tuple[Expectation, Statement]] = field(default_factory=list)
    forbidden: tuple[str, ...] = ()

    # Parts whose meaning depends on other statements, which may come later.
    layers: list[WrittenLayer] = field(default_factory=list)  # the inputs first
    weights: list[WrittenWeights] = field(default_factory=list)
    gates: dict[str, np.ndarray] = field(default_factory=dict)  # by upper-case name
    activations: dict[str, Activation] = field(default_factory=ACTIVATIONS.copy)  # by lower-case name
    logic: dict[str, NamedFormula] = field(default_factory=dict)
    formulas: dict[str, Formula] = field(default_factory=dict)  # by output
    parameters: dict[str, Parameter] = field(default_factory=dict)
    truth: NamedFormula | None = None
    frozen: dict[int, Token] = field(default_factory=dict)
    members: list[WrittenMember] = field(default_factory=list)
    errors: dict[str, Errors] = field(default_factory=dict)  # by output

    # The first statement with each keyword, and for each "column NAME", "formula NAME" and "parameter NAME".
    statements: dict[str, Statement] = field(default_factory=dict)
    current: Statement = field(init=False)  # the one being read
    options: dict[tuple[Reference, str], Token] = field(default_factory=dict)  # the keywords in `column`
    matrices: Mapping[int, np.ndarray] = field(default_factory=dict)  # as in Syntax

    def token(self, keyword: str, word: str | None = None) -> Token:
        """That word in a statement, or else its keyword, for a fault to point at."""
        return self.statements[keyword].token(word)
