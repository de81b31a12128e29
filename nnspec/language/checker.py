"""Statements -> a checked Spec, or every fault that can be told apart from the others."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from nnspec.diagnostics import Diagnostic, Span, SpecError, nearest
from nnspec.ir.columns import Column, Columns
from nnspec.ir.model import Errors, Member
from nnspec.ir.network import Network
from nnspec.ir.recipe import METHODS, OPTION_METHODS, Recipe
from nnspec.ir.sources import File, Sources
from nnspec.ir.spec import Spec
from nnspec.language.arguments import Arguments
from nnspec.language.booleans import expand_logic, expand_truth
from nnspec.language.data_statements import DATA_FORMS
from nnspec.language.draft import Draft
from nnspec.language.envelope import ENVELOPE_FORMS
from nnspec.language.expect_statement import EXPECT_FORMS
from nnspec.language.formulas import in_order_of_use
from nnspec.language.layers import build_layers
from nnspec.language.network_statements import NETWORK_FORMS
from nnspec.language.reading import inherit
from nnspec.language.rules import RULES
from nnspec.language.syntax import MOST_FAULTS, Syntax
from nnspec.language.tokens import Fault, Locator, Statement, Token, suggestion
from nnspec.language.training_statements import TRAINING_FORMS

FORMS = NETWORK_FORMS | DATA_FORMS | TRAINING_FORMS | EXPECT_FORMS | ENVELOPE_FORMS
# The steps that join statements, each with those that it reads. After a fault in one of them the step
# and the rules are left out, since their faults would be echoes.
_STEPS = (
    (expand_logic, {"logic", "inputs", "outputs"}),
    (expand_truth, {"logic", "inputs", "outputs"}),
    (build_layers, {"layers", "weights", "gate", "activation", "inputs"}),
)
_READ_BY_RULES = {*NETWORK_FORMS, *DATA_FORMS, "freeze"} - {"test", "validate", "scale"}


def check(syntax: Syntax, statements: Sequence[Statement], locator: Locator, folder: Path) -> Spec:
    """`statements` are those of `syntax`, with one candidate in the place of each `try`."""
    draft, faults = Draft(), list(syntax.faults)
    failed = {_meant(token) for token in syntax.broken}
    current = draft
    for statement in in_order_of_use(statements):
        if len(faults) > MOST_FAULTS:
            raise refusal(faults, locator)
        try:
            _read(statement, current, locator)
            if statement.keyword.word in ("member", "errors"):
                current = draft.blocks[-1][1]
            elif statement.keyword.word == "}":
                current = draft
        except Fault as fault:
            faults.append(fault)
            failed.add(_meant(statement.keyword))
    for step, needed in _STEPS:
        try:
            if not failed & needed:
                step(draft)
        except Fault as fault:
            faults.append(fault)
            failed.add("logic")
    for head, block in draft.blocks if not failed else ():
        block.activations, block.gates = draft.activations, draft.gates
        if isinstance(head, float):
            block.network = draft.network | block.network
        try:
            build_layers(block)
        except Fault as fault:
            raise refusal([fault], locator) from None
    if failed & _READ_BY_RULES:
        raise refusal(faults, locator)
    spec = _program(draft, locator, folder)
    faults += [fault for rule in RULES for fault in rule(spec, draft)]
    if faults:
        raise refusal(faults, locator)
    return spec


def refusal(faults: Iterable[Fault], locator: Locator) -> SpecError:
    ordered = sorted(faults, key=lambda fault: fault.start)
    diagnostics = [locator.diagnostic(fault) for fault in ordered[:MOST_FAULTS]]
    if len(ordered) > MOST_FAULTS:
        fix = "fix these first, and check that this file is a spec"
        diagnostics.append(Diagnostic(f"stopped after {MOST_FAULTS} errors", Span(locator.name), fix))
    return SpecError(*diagnostics)


def _meant(keyword: Token) -> str | None:
    word = keyword.text.lower()
    return word if word in FORMS else nearest(word, FORMS)


def _read(statement: Statement, draft: Draft, locator: Locator) -> None:
    token, keyword = statement.keyword, statement.keyword.text.lower()
    if keyword not in FORMS:
        in_train = keyword in METHODS or keyword in OPTION_METHODS
        fix = f"it belongs after `train`: `train {keyword} ...`" if in_train else suggestion(keyword, FORMS)
        raise Fault(f"{token} is not a statement", token, fix)
    form, first = FORMS[keyword], draft.statements.setdefault(keyword, statement)
    if first is not statement and not form.repeatable:
        line = locator.span(first.keyword.start, first.keyword.end).line
        raise Fault(f"`{keyword}` is already given on line {line}", token, "keep one of the two")
    draft.current = statement
    arguments = Arguments(token, statement.arguments, form.example)
    form.read(arguments, draft)
    arguments.finish()


def _program(draft: Draft, locator: Locator, folder: Path) -> Spec:
    def span(statement: Statement) -> Span:
        return locator.span(statement.keyword.start, statement.tokens[-1].end)

    for fields in draft.described.values():
        fields["aliases"] = tuple(fields["aliases"].items())
    described = tuple(Column(name, **fields) for name, fields in draft.described.items())
    sources, data = draft.sources, draft.sources.get("data")
    for keyword in ("validate", "test"):
        if isinstance(data, File) and isinstance(file := sources.get(keyword), File):
            sources[keyword] = File(file.path, inherit(file.reading, data.reading))
    blocks = [(head, Network(**block.network)) for head, block in draft.blocks]
    members = tuple(Member(network, head) for head, network in blocks if isinstance(head, float))
    return Spec(
        members[0].network if members else Network(**draft.network),
        Columns(**draft.columns, described=described),
        Sources(**sources),
        Recipe(**draft.recipe, frozen_layers=tuple(sorted(draft.frozen))),
        tuple(replace(expectation, span=span(statement)) for expectation, statement in draft.expectations),
        forbidden=draft.forbidden,
        members=members,
        errors=tuple(Errors(*head, network) for head, network in blocks if isinstance(head, tuple)),
        trained="format" in draft.statements,
        folder=folder,
        places={"": Span(locator.name)} | {key: span(each) for key, each in draft.statements.items()},
    )
