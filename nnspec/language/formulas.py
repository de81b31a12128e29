"""A parsed formula -> an activation's Formula, or a Boolean formula."""

import math
from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from nnspec.diagnostics import plural
from nnspec.ir.spelling import write_formula, write_name
from nnspec.language.arguments import number_of
from nnspec.language.scanner import TOO_LONG
from nnspec.language.syntax import postfix
from nnspec.language.tokens import Fault, Statement, Token, suggestion
from nnspec.limits import EXPRESSION_DEPTH, FORMULA_PARTS, TRUTH_TABLE_INPUTS
from nnspec.maths.activations import Activation
from nnspec.maths.formula import PRIMITIVES, Formula, Tape, Term
from nnspec.maths.logic import Boolean, Operator

_SIGNS = {"+": "add", "-": "sub", "*": "mul", "/": "div", "^": "pow", "**": "pow"}
_UNLISTED = {*_SIGNS.values(), "neg"}  # people write these as signs


def in_order_of_use(statements: Sequence[Statement]) -> Sequence[Statement]:
    """With each `activation` after those that it calls. Any that call each other are refused later."""
    definitions = [each for each in statements if each.keyword.type == "ACTIVATION"]
    if len(definitions) < 2:
        return statements
    first = {each.arguments[0].word: index for index, each in reversed(list(enumerate(definitions)))}
    needs = {}
    for index, (name, _, _, body) in enumerate(each.arguments for each in definitions):
        called = [name, *(token for token in postfix(body) if token.operands)]
        needs[index] = sorted({first.get(token.word, index) for token in called} - {index})
    try:
        ordered = [definitions[index] for index in TopologicalSorter(needs).static_order()]
    except CycleError:
        return statements
    return [*ordered, *(each for each in statements if each.keyword.type != "ACTIVATION")]


def formula_of(body: Token, name: Token, variable: Token, activations: Mapping[str, Activation]) -> Formula:
    """`activations` are those that the formula may use, by lower-case name."""
    tape = Tape()
    stack: list[Term] = []
    work = 0
    for token in postfix(body):
        count = len(token.operands)
        if count:
            stack[-count:] = [_apply(token, stack[-count:], activations)]
        else:
            stack.append(_leaf(token, variable, tape))
        used = activations.get(token.word or "") if count else None
        work += len(used.formula.steps) - 1 if used and used.formula else 1
        if work > FORMULA_PARTS:
            raise _too_long(name)
    formula = stack[0].formula()
    if not any(step.operation == "variable" for step in formula.steps):
        raise Fault(f"{name} does not depend on {variable}", name, f"use {variable} in its formula")
    _check_written_out(formula, name)
    return formula


def _leaf(token: Token, variable: Token, tape: Tape) -> Term:
    if token.type == "NUMBER":
        return tape.number(number_of(token))
    if token.word == variable.word:
        return tape.variable("z")
    if token.word == "pi":
        return tape.number(math.pi)
    if token.word in PRIMITIVES:
        raise Fault(f"{token} is a function", token, f"write `{token.word}({variable.text})`")
    fix = f"write `exp({variable.text})`" if token.word == "e" else f"use {variable}, `pi` and numbers"
    raise Fault(f"{token} has no value here", token, fix)


def _apply(token: Token, operands: list[Term], activations: Mapping[str, Activation]) -> Term:
    first, tape = operands[0], operands[0].tape
    if token.type != "WORD":
        if len(operands) == 2:
            return tape.apply(_SIGNS[token.plain], *operands)
        value = tape.steps[first.index].value
        return first if token.plain == "+" else tape.number(-value) if isinstance(value, float) else -first
    name = token.text.lower()
    if name not in PRIMITIVES and name not in activations:
        usable = {**PRIMITIVES, **{key: None for key, each in activations.items() if each.formula}}
        fix = suggestion("log" if name == "ln" else name, (key for key in usable if key not in _UNLISTED))
        raise Fault(f"{token} is not a function that this formula can use", token, fix)
    if len(operands) != (count := PRIMITIVES.get(name, 1)):
        fix = f"write `{name}({', '.join('abc'[:count])})`"
        raise Fault(f"{token} takes {plural(count, 'value')}, not {len(operands)}", token, fix)
    if name in PRIMITIVES:
        return tape.apply(name, *operands)
    if (formula := activations[name].formula) is None:
        raise Fault(f"{token} needs a whole layer, not one value", token, "name it in `layers` instead")
    return formula.fold(tape.table(), z=first)


def _check_written_out(formula: Formula, name: Token) -> None:
    """A saved model spells out the activations that this one uses, and must be readable again."""
    sizes: list[int] = []
    for step in formula.steps:
        negative = isinstance(step.value, float) and step.value < 0
        sizes.append(1 + negative + sum(sizes[index] for index in step.operands))
        if sizes[-1] > FORMULA_PARTS:
            raise _too_long(name)
    depth = 0
    for character in write_formula(formula):
        depth += (character == "(") - (character == ")")
        if depth > EXPRESSION_DEPTH:
            cause = f"written out in full, {name} has brackets nested more than {EXPRESSION_DEPTH} deep"
            raise Fault(cause, name, "use a simpler formula")


def _too_long(token: Token) -> Fault:
    return Fault(TOO_LONG, token, "use a simpler formula")


def boolean_of(body: Token) -> Boolean:
    formula = [
        Operator(token.text.upper(), len(token.operands)) if token.operands else token.plain
        for token in postfix(body)
    ]
    if len(formula) > FORMULA_PARTS:
        raise _too_long(body)
    return formula


def variable_tokens(body: Token) -> list[Token]:
    """The first use of each variable."""
    first: dict[str, Token] = {}
    for token in postfix(body):
        if not token.operands:
            first.setdefault(token.plain, token)
    return list(first.values())


def boolean_text(tokens: Sequence[Token]) -> str:
    """A Boolean formula in its plain spelling."""
    pieces = []
    for before, token in zip([None, *tokens], tokens, strict=False):
        if before and before.type != "_OPEN" and token.type != "_CLOSE":
            pieces.append(" ")
        pieces.append(write_name(token.plain) if token.type in ("WORD", "TEXT") else token.text.upper())
    return "".join(pieces)


def check_table_size(variables: Sequence[str], place: Token) -> None:
    if len(variables) > TRUTH_TABLE_INPUTS:
        cause = f"a truth table may have at most {TRUTH_TABLE_INPUTS} inputs, not {len(variables):,}"
        raise Fault(cause, place, "write out the rows that matter instead")
