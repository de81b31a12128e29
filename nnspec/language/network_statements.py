"""The statements that describe the network -> the draft."""

from nnspec.ir.network import Random, WeightsFile, Zeros
from nnspec.language.arguments import POSITIVE, Arguments
from nnspec.language.draft import Draft, Form, NamedFormula, Units, WrittenLayer, WrittenWeights
from nnspec.language.formulas import boolean_of, formula_of
from nnspec.language.matrices import check_number_count, matrix_of
from nnspec.language.tokens import Fault, Token
from nnspec.limits import WEIGHTS
from nnspec.maths.activations import ACTIVATIONS, Activation
from nnspec.maths.formula import PRIMITIVES
from nnspec.maths.gates import GATES


def _layers(arguments: Arguments, draft: Draft) -> None:
    layers = [_layer(arguments)]
    while arguments.next or len(layers) < 2:
        arguments.take("`->`", "ARROW")
        layers.append(_layer(arguments))
    if activation := layers[0].activation:
        cause = "the first size is the number of inputs, which have no activation"
        raise Fault(cause, activation, "name an activation after each later size")
    for hidden in layers[1:-1]:
        if hidden.size is None:
            fix = "write a number, or leave `layers` out and nnspec picks the network"
            raise Fault("only the first and last sizes can be `auto`", hidden.token, fix)
    draft.layers = layers


def _layer(arguments: Arguments) -> WrittenLayer:
    size = None
    if not arguments.accept_word("auto"):
        if not arguments.at("NUMBER"):
            raise arguments.expected("a size or `auto`")
        size = arguments.whole("a size", most=WEIGHTS)
    return WrittenLayer(arguments.last, size, arguments.accept("WORD"))


def _weights(arguments: Arguments, draft: Draft) -> None:
    check_number_count(arguments.tokens)
    weights = [_layer_weights(arguments)]
    while arguments.next:
        between = "`,` between units or `|`" if isinstance(weights[-1].start, list) else "`|`"
        arguments.take(f"{between} between layers", "BAR")
        weights.append(_layer_weights(arguments))
    draft.weights = weights


def _layer_weights(arguments: Arguments) -> WrittenWeights:
    token = arguments.next or arguments.last
    if arguments.accept_word("random"):
        bound = arguments.number("the bound", POSITIVE) if arguments.at("NUMBER") else None
        return WrittenWeights(token, Random(bound))
    if arguments.accept_word("zeros"):
        return WrittenWeights(token, Zeros())
    if arguments.at("TEXT"):
        return WrittenWeights(token, WeightsFile(arguments.path()))
    units = [_units(arguments)]
    while arguments.accept("COMMA"):
        units.append(_units(arguments))
    return WrittenWeights(token, units)


def _units(arguments: Arguments) -> Units:
    token = arguments.take("a gate or a row of weights in `[ ]`", "WORD", "MATRIX")
    if token.word:
        return Units(token, None)
    return Units(token, matrix_of(token))


def _gate(arguments: Arguments, draft: Draft) -> None:
    check_number_count(arguments.tokens)
    token = arguments.take("the gate's name", "WORD")
    name = token.text.upper()
    _check_new(token, name in (*GATES, "RANDOM", "ZEROS"), name in draft.gates)
    arguments.take("`=`", "EQUALS")
    rows = _units(arguments).rows if arguments.at("MATRIX") else None
    if rows is None:
        raise arguments.expected("a row of weights in `[ ]`")
    if len(rows) != 1:
        raise Fault("a gate is one unit, so it has one row", arguments.last, "define a gate for each row")
    draft.gates[name] = rows


def _activation(arguments: Arguments, draft: Draft) -> None:
    token, variable, _, body = arguments.rest()
    name = token.text.lower()
    _check_new(token, name in (*ACTIVATIONS, *PRIMITIVES, "pi", "auto", "try"), name in draft.activations)
    draft.activations[name] = Activation(token.text, formula_of(body, token, variable, draft.activations))


def _logic(arguments: Arguments, draft: Draft) -> None:
    name, _, body = arguments.rest()
    _check_new(name, False, name.plain in draft.logic)
    draft.logic[name.plain] = NamedFormula(name, body, boolean_of(body))


def _check_new(name: Token, built_in: bool, defined: bool) -> None:
    if built_in:
        raise Fault(f"{name} is built in, so it cannot be defined again", name, "choose another name")
    if defined:
        raise Fault(f"{name} is defined twice", name, "remove one, or choose another name")


def _bias(arguments: Arguments, draft: Draft) -> None:
    arguments.choice("a kind of bias", ("none",))
    draft.network["biases"] = False


def _member(arguments: Arguments, draft: Draft) -> None:
    draft.blocks.append((arguments.number("a share", POSITIVE._replace(percent=True)), Draft()))


def _errors(arguments: Arguments, draft: Draft) -> None:
    draft.blocks.append(((arguments.name(), arguments.cells()), Draft()))


NETWORK_FORMS = {
    "bias": Form(_bias, "bias none"),
    "member": Form(_member, "member 50% { layers 1 -> 1; weights [0 1] }", repeatable=True),
    "errors": Form(_errors, "errors y [-1, 1] { layers 1 -> 1; weights [0 1] }", repeatable=True),
    "}": Form(lambda *_: None, "}", repeatable=True),
    "layers": Form(_layers, "layers 400 -> 25 relu -> 10", sweepable=True),
    "weights": Form(_weights, "weights AND, [10 -20 -20] | OR", sweepable=True),
    "gate": Form(_gate, "gate MAJ = [-30 20 20 20]", repeatable=True),
    "activation": Form(_activation, "activation mish(z) = z * tanh(softplus(z))", repeatable=True),
    "logic": Form(_logic, "logic carry = a AND b", repeatable=True),
}
