"""The statements that describe the network -> the draft. Each takes what follows its keyword."""

from nnspec.ir.model import Errors, Factor
from nnspec.ir.network import Random, WeightsFile, Zeros
from nnspec.language.draft import Draft, Units, WrittenLayer, WrittenMember, WrittenWeights
from nnspec.language.formulas import boolean_of, formula_of
from nnspec.language.grammar import Node
from nnspec.language.matrices import matrix_of
from nnspec.language.tokens import Fault, Token
from nnspec.language.values import (
    POSITIVE,
    SHARE,
    cell_of,
    distinct,
    number_in,
    number_of,
    path_of,
    text_of,
    whole_of,
)
from nnspec.maths.activations import ACTIVATIONS, Activation
from nnspec.maths.formula import PRIMITIVES
from nnspec.maths.logic import GATES
from nnspec.support.limits import MEMBERS, WEIGHTS
from nnspec.support.wording import plural


def layers(draft: Draft, *tokens: Token) -> None:
    written = layers_of(tokens)
    if activation := written[0].activation:
        cause = "the first size is the number of inputs, which have no activation"
        raise Fault(cause, activation, "name an activation after each later size")
    for hidden in written[1:-1]:
        if hidden.size is None:
            fix = "write a number, or leave `layers` out and nnspec picks the network"
            raise Fault("only the first and last sizes can be `auto`", hidden.token, fix)
    draft.layers = written


def layers_of(tokens: tuple[Token, ...]) -> list[WrittenLayer]:
    written: list[WrittenLayer] = []
    for token in tokens:
        if token.type == "NAME":
            if written[-1].activation:  # a `try` gave it one
                raise Fault("this layer already has an activation", token, "remove one")
            written[-1] = written[-1]._replace(activation=token)
        elif token.type != "ARROW":
            size = None if token.word == "auto" else whole_of(token, "a size", most=WEIGHTS)
            written.append(WrittenLayer(token, size, None))
    return written


def weights(draft: Draft, *thetas: Node) -> None:
    draft.weights = [WrittenWeights(each.children[0], _start(draft, *each.children)) for each in thetas]


def _start(draft: Draft, first: Token, *others: Token) -> Random | Zeros | WeightsFile | list[Units]:
    match first.word or first.type, *(each.type for each in others):
        case ("random",):
            return Random()
        case ("random", "NUMBER"):
            return Random(number_in(POSITIVE, others[0], "the bound"))
        case ("zeros",):
            return Zeros()
        case ("TEXT",):
            return WeightsFile(path_of(first))
    return [
        Units(each, matrix_of(each, draft.matrices) if each.type == "MATRIX" else None)
        for each in (first, *others)
    ]


def bias(draft: Draft, none: Token) -> None:
    draft.network["biases"] = False


def gate(draft: Draft, token: Token, matrix: Token) -> None:
    name = token.plain.upper()
    _check_new(token, name in (*GATES, "RANDOM", "ZEROS", "TRY"), name in draft.gates)
    rows = matrix_of(matrix, draft.matrices)
    if rows.shape[1] < 2:
        fix = "write the unit as a row, bias first, as in `[-30 20 20]`"
        raise Fault("a unit needs a bias and at least one weight", matrix, fix)
    if len(rows) != 1:
        raise Fault("a gate is one unit, so it has one row", matrix, "define a gate for each row")
    draft.gates[name] = rows


def activation(draft: Draft, token: Token, variable: Token, body: Node | Token) -> None:
    name = token.word
    _check_new(token, name in (*ACTIVATIONS, *PRIMITIVES, "pi", "auto", "try"), name in draft.activations)
    draft.activations[name] = Activation(token.plain, formula_of(body, token, variable, draft.activations))


def logic(draft: Draft, name: Token, body: Node | Token) -> None:
    _check_new(name, False, name.plain in draft.logic)
    draft.logic[name.plain] = boolean_of(name, body)


def _check_new(name: Token, built_in: bool, defined: bool) -> None:
    if built_in:
        raise Fault(f"{name} is built in, so it cannot be defined again", name, "choose another name")
    if defined:
        raise Fault(f"{name} is defined twice", name, "remove one, or choose another name")


def member(draft: Draft, share: Token, block: Node) -> None:
    if len(draft.members) == MEMBERS:
        raise Fault(f"a model may have at most {MEMBERS} members", draft.current.keyword, "use fewer")
    inner = Draft(gates=draft.gates, activations=draft.activations, matrices=draft.matrices)
    draft.members.append(WrittenMember(draft.current, number_in(SHARE, share, "a member's share"), inner))


def errors(draft: Draft, output: Token, numbers: Node, *factors: Node) -> None:
    if output.plain in draft.errors:
        raise Fault(f"{output} already has its `errors`", output, "remove one")
    quantiles = tuple(map(number_of, numbers.children))
    if quantiles != tuple(sorted(quantiles)):
        raise Fault("each quantile must be no less than the one before", numbers.children[0])
    distinct((each.children[1] for each in factors), text_of)
    draft.errors[output.plain] = Errors(output.plain, quantiles, tuple(_factor(*f.children) for f in factors))


def _factor(by: Token, column: Token, listed: Node, sizes: Node) -> Factor:
    points = distinct(listed.children, cell_of)
    if len(points) != len(sizes.children):
        cause = (
            f"there are {plural(len(points), 'value')} of {column} but {plural(len(sizes.children), 'size')}"
        )
        raise Fault(cause, column, "give each value one size")
    numbers = [point for point in points if not isinstance(point, str)]
    if numbers and sorted(numbers) != list(points):
        raise Fault(f"the values of {column} must be numbers that rise, or all be in quotes", column)
    return Factor(column.plain, points, tuple(number_in(POSITIVE, each, "a size") for each in sizes.children))
