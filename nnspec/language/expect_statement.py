"""The `expect` statement -> the draft."""

from typing import cast

from nnspec.ir.expectations import (
    MEASURES,
    SETS,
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
from nnspec.language.arguments import NOT_NEGATIVE, Arguments, cell_of, figure_of, split_row
from nnspec.language.data_statements import truth_of
from nnspec.language.draft import Draft, Form
from nnspec.language.formulas import boolean_text, check_table_size
from nnspec.language.tokens import Fault, Statement, one_of
from nnspec.maths.logic import truth_values, variables_of

_ROW_EXAMPLE = "expect 0 1 -> 0"


def _expect(arguments: Arguments, draft: Draft) -> None:
    draft.expectations.append((_expectation(arguments, draft.current), draft.current))


def _expectation(arguments: Arguments, statement: Statement) -> Expectation:
    if arguments.accept("TRUTH"):
        return _truth(arguments, statement)
    if arguments.accept_word("layers"):
        sizes, names = [arguments.whole("a size")], []
        while arguments.accept("ARROW"):
            sizes.append(arguments.whole("a size"))
            names.append(name.word if (name := arguments.accept("WORD")) else None)
        return ExpectLayers(tuple(sizes), tuple(names))
    if arguments.at("NUMBER", "TEXT") or any(token.type == "ARROW" for token in arguments.tokens):
        return _row(arguments)
    if measure := arguments.accept_word(*MEASURES):
        fix = f"write {one_of(f'{rows} {measure}' for rows in SETS)}"
        raise Fault(f"say on which rows `{measure}` is measured", arguments.last, fix)
    subject = arguments.choice("something to expect", (*SETS, "cost", "gradients", "truth"))
    if subject == "gradients":
        return ExpectGradients()
    if subject == "cost":
        arguments.example = "expect cost = 0.3838"
        return ExpectCost(*_bound(arguments, share=False))
    if arguments.accept_word("cost"):
        return ExpectCost(*_bound(arguments, share=False), subject)
    measure = arguments.choice("a measure", MEASURES)
    return ExpectMeasure(subject, measure, *_bound(arguments, share=measure in SHARES))


def _truth(arguments: Arguments, statement: Statement) -> ExpectTruth:
    name, _, formula = truth_of(arguments)
    variables = variables_of(formula)
    check_table_size(variables, statement.arguments[0])
    values = tuple(truth_values(formula, variables).tolist())
    text = boolean_text(statement.tokens[4 if name else 2 :])
    return ExpectTruth(variables, values, text, name.plain if name else None)


def _row(arguments: Arguments) -> ExpectRow:
    inputs, after = split_row(arguments.rest(), _ROW_EXAMPLE)
    cells = Arguments(inputs[-1], after, "expect 0 1 -> 0.5 within 0.01")
    outputs: list[Figure | str] = []
    unsettled: list[int] = []  # the figures that the next `within` covers
    while token := cells.next:
        if unsettled and cells.accept_word("within"):
            tolerance = cells.number("the tolerance", NOT_NEGATIVE)
            for index in unsettled:
                outputs[index] = Figure(cast(Figure, outputs[index]).value, tolerance)
            unsettled.clear()
        elif cells.accept("NUMBER"):
            unsettled.append(len(outputs))
            outputs.append(figure_of(token))
        else:
            outputs.append(str(cell_of(token)))
            cells.accept("TEXT")
    return ExpectRow(tuple(map(cell_of, inputs)), tuple(outputs))


def _bound(arguments: Arguments, share: bool) -> tuple[Comparison, Figure]:
    comparison = arguments.take("`=`, `<`, `<=`, `>` or `>=`", "EQUALS", "COMPARISON").plain
    comparison = comparison.replace("==", "=")
    token = arguments.take("a number", "NUMBER")
    figure = figure_of(token, percent=share)
    if share and figure.value > 1:
        percent = figure.value <= 100 and "%" not in token.text
        fix = f"did you mean `{token.plain}%`?" if percent else "expect at most 100%"
        raise Fault("this measure is never more than 1", token, fix)
    if share and comparison == "=" and figure.tolerance >= 0.5:
        figure = Figure(figure.value, 0.005)  # `accuracy = 1` means 100%, not anything from 50% up
    if arguments.accept_word("within"):
        if comparison != "=":
            raise Fault("`within` goes only with `=`", arguments.last, "remove it, or compare with `=`")
        figure = Figure(figure.value, arguments.number("the tolerance", NOT_NEGATIVE._replace(percent=share)))
    return cast(Comparison, comparison), figure


EXPECT_FORMS = {"expect": Form(_expect, "expect test accuracy >= 95%", repeatable=True)}
