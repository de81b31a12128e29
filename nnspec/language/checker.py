"""Statements -> a checked Spec, or every fault that can be told apart from the others."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from nnspec.ir.columns import Column, Columns
from nnspec.ir.model import Member
from nnspec.ir.network import Network
from nnspec.ir.recipe import Recipe
from nnspec.ir.spec import File, Sources, SpecIR
from nnspec.language.draft import Draft
from nnspec.language.formats import format_of, migrated
from nnspec.language.formulas import in_order_of_use
from nnspec.language.laws import add_parameter_units, build_law, formula_faults
from nnspec.language.networks import build_layers, build_members, expand_logic, expand_truth
from nnspec.language.rules import RULES
from nnspec.language.series import add_forecast_loss, series_faults
from nnspec.language.statements import STATEMENTS, example_fix
from nnspec.language.syntax import Statement, Syntax
from nnspec.language.tokens import MOST_FAULTS, Fault, Locator
from nnspec.language.values import inherit
from nnspec.support.diagnostics import Span, nearest

# The steps that join statements, each with those that it reads. After a fault in one of them the step
# and the rules are left out, since their faults would be echoes.
_OF_LAYERS = {"layers", "weights", "bias", "gate", "activation", "inputs"}
_OF_LAW = {"formula", "parameter", "outputs"}
_STEPS = (
    (expand_logic, {"logic", "inputs", "outputs"}),
    (expand_truth, {"logic", "inputs", "outputs"}),
    (build_law, _OF_LAW),
    (add_forecast_loss, {"forecast", "loss"}),
    (build_layers, _OF_LAYERS),
    (build_members, {*_OF_LAYERS, "member", "logic"}),
    (add_parameter_units, {*_OF_LAYERS, *_OF_LAW, "member", "logic"}),
)
_NOT_READ_BY_RULES = {
    "test",
    "validate",
    "train",
    "loss",
    "regularize",
    "dropout",
    "seed",
    "expect",
    "forbid",
}


def check(syntax: Syntax, statements: Sequence[Statement], locator: Locator, folder: Path) -> SpecIR:
    """`statements` are those of `syntax`, with one candidate in the place of each `try`."""
    draft = Draft(matrices=syntax.matrices)
    faults = []
    failed: set[str | None] = set()  # the keywords of the statements with faults
    if syntax.broken:
        from nnspec.language.messages import syntax_faults  # a sound spec need not wait for it

        faults = syntax_faults(syntax)
        failed = {
            each.tokens[0].word if each.tokens else _meant(syntax, each.offset) for each in syntax.broken
        }
    for statement in in_order_of_use(statements):
        if len(faults) > MOST_FAULTS:
            raise locator.refusal(faults)
        try:
            _read(statement, draft, locator)
        except Fault as fault:
            fault.fix = fault.fix or example_fix(
                [each for each in statement.tokens if each.start <= fault.start]
            )
            faults.append(fault)
            failed.add(statement.keyword.word)
    for step, needed in _STEPS:
        try:
            if not failed & needed:
                step(draft)
        except Fault as fault:
            faults.append(fault)
            failed.add("logic")  # which leaves out the rules, and the steps that build on a formula
    if failed - _NOT_READ_BY_RULES:
        raise locator.refusal(faults)
    spec = migrated(_spec_of(draft, locator, folder), format_of(syntax))
    faults += [fault for rule in (*RULES, formula_faults, series_faults) for fault in rule(spec, draft)]
    if faults:
        raise locator.refusal(faults)
    return spec


def _meant(syntax: Syntax, offset: int) -> str | None:
    """The keyword that a misspelt one is nearest to."""
    return nearest(syntax.text[offset : offset + 40].split()[0], STATEMENTS)


def _read(statement: Statement, draft: Draft, locator: Locator) -> None:
    token, *children = statement.tree.children
    form = STATEMENTS[token.word]
    first = draft.statements.setdefault(token.word, statement)
    if first is not statement and not form.repeatable:
        line = locator.span(first.keyword.start, first.keyword.end).line
        raise Fault(f"`{token.word}` is already given on line {line}", token, "keep one of the two")
    draft.current = statement
    form.read(draft, *children)
    if token.word == "member":
        for inner in statement.in_block():
            _read(inner, draft.members[-1].draft, locator)


def _spec_of(draft: Draft, locator: Locator, folder: Path) -> SpecIR:
    def span(statement: Statement) -> Span:
        return locator.span(statement.keyword.start, statement.tokens[-1].end)

    described = tuple(Column(name, **fields) for name, fields in draft.described.items())
    sources = draft.sources
    data = sources.get("data")
    for keyword in ("validate", "test"):
        file = sources.get(keyword)
        if isinstance(data, File) and isinstance(file, File):
            sources[keyword] = File(file.path, inherit(file.reading, data.reading))
    members = tuple(Member(Network(**each.draft.network), each.share) for each in draft.members)
    if members:  # the first stands for them all in messages
        first = draft.members[0].draft
        draft.layers = first.layers
        draft.statements = draft.statements | first.statements
    return SpecIR(
        members[0].network if members else Network(**draft.network),
        Columns(**draft.columns, described=described),
        Sources(**sources),
        Recipe(**draft.recipe, frozen_layers=tuple(sorted(draft.frozen))),
        tuple(replace(expectation, span=span(statement)) for expectation, statement in draft.expectations),
        forbidden=draft.forbidden,
        members=members,
        errors=tuple(draft.errors.values()),
        trained="format" in draft.statements,
        folder=folder,
        places={"": Span(locator.name)} | {key: span(each) for key, each in draft.statements.items()},
    )
