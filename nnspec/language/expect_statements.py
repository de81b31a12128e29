"""`expect` and `forbid` -> the draft. Each takes what follows its keyword."""

from collections.abc import Callable
from typing import Any, cast

from nnspec.ir.expectations import (
    SHARES,
    Comparison,
    Expectation,
    ExpectCost,
    ExpectGradients,
    ExpectLayers,
    ExpectMeasure,
    ExpectRow,
    ExpectTruth,
    Figure,
)
from nnspec.language.draft import Draft
from nnspec.language.formulas import boolean_text, check_table_size, truth_of
from nnspec.language.grammar import Node, first_words
from nnspec.language.network_statements import layers_of
from nnspec.language.syntax import Statement
from nnspec.language.tokens import Fault, Token, unknown
from nnspec.language.values import NOT_NEGATIVE, cell_of, distinct, figure_of, number_in, split_row
from nnspec.maths.logic import truth_values, variables_of


def expect(draft: Draft, node: Node | Token) -> None:
    if isinstance(node, Token):
        expectation: Expectation = ExpectGradients()
    elif node.data == "truth":
        expectation = _truth(node, draft.current)
    else:
        expectation = _EXPECTATIONS[node.data](*node.children)
    draft.expectations.append((expectation, draft.current))


def _truth(node: Node, statement: Statement) -> ExpectTruth:
    name, _, formula = truth_of(node)
    variables = variables_of(formula)
    check_table_size(variables, node.children[0])
    values = tuple(truth_values(formula, variables).tolist())
    text = boolean_text(statement.tokens[4 if name else 2 :])
    return ExpectTruth(variables, values, text, name.plain if name else None)


def _example(*tokens: Token) -> ExpectRow:
    inputs, after = split_row(tokens)
    outputs: list[Figure | str] = []
    uncovered: dict[int, float] = {}  # the figures that the next `within` covers, by their places
    following = iter(after)
    for token in following:
        if token.word == "within":
            tolerance = number_in(NOT_NEGATIVE, next(following), "the tolerance")
            for index, value in uncovered.items():
                outputs[index] = Figure(value, tolerance)
            uncovered.clear()
        elif token.type == "NUMBER":
            outputs.append(figure := figure_of(token))
            uncovered[len(outputs) - 1] = figure.value
        else:
            outputs.append(token.plain)
    return ExpectRow(tuple(map(cell_of, inputs)), tuple(outputs))


def _measured(rows: Token, measure: Token, bound: Node) -> ExpectMeasure:
    return ExpectMeasure(rows.word, measure.word, *_bound(measure.word, *bound.children))


def _cost(*parts: Any) -> ExpectCost:
    return ExpectCost(*_bound("cost", *parts[-1].children), parts[0].word if len(parts) > 2 else None)


def _bound(measure: str, sign: Token, number: Token, *within: Token) -> tuple[Comparison, Figure]:
    comparison, share = sign.plain.replace("==", "="), measure in SHARES
    figure = figure_of(number, percent=share)
    if share and figure.value > 1 and "%" not in number.plain and figure.value <= 100:
        cause = "write this as a percentage" if measure == "mape" else "this measure is never more than 1"
        raise Fault(cause, number, meant=f"{number.plain}%")
    if share and figure.value > 1 and measure != "mape":
        raise Fault("this measure is never more than 1", number, "expect at most 100%")
    if share and comparison == "=" and figure.tolerance >= 0.5:
        figure = Figure(figure.value, 0.005)  # `accuracy = 1` means 100%, not anything from 50% up
    if within:
        if comparison != "=":
            raise Fault("`within` goes only with `=`", within[0], "remove it, or compare with `=`")
        tolerance = number_in(NOT_NEGATIVE._replace(percent=share), within[1], "the tolerance")
        figure = Figure(figure.value, tolerance)
    return cast(Comparison, comparison), figure


def _shape(keyword: Token, *tokens: Token) -> ExpectLayers:
    layers = layers_of(tokens)
    names = tuple(layer.activation.word if layer.activation else None for layer in layers[1:])
    return ExpectLayers(tuple(layer.size or 0 for layer in layers), names)


_EXPECTATIONS: dict[str, Callable[..., Expectation]] = {
    "example": _example,
    "measured": _measured,
    "cost": _cost,
    "shape": _shape,
}


def forbid(draft: Draft, *keywords: Token) -> None:
    for token in keywords:
        if token.word not in first_words("_statement"):
            raise unknown(f"{token} is not a statement", token, first_words("_statement"))
    draft.forbidden = distinct(keywords, lambda token: token.word)
