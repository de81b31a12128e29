"""A spec's text + what was done in the page -> the text that says so, with all else left as it was typed."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from nnspec.ir.network import Layer, Matrix, Network, WeightsFile
from nnspec.ir.recipe import OPTION_METHODS, Training, with_defaults
from nnspec.ir.spec import SHAPES, Generated, SpecIR
from nnspec.ir.spelling import write_list, write_name, write_number
from nnspec.ir.writer import layers_statement, regularize_statement, source_statement, train_statement
from nnspec.language.statements import REPEATABLE
from nnspec.language.syntax import read_syntax
from nnspec.maths.activations import ACTIVATIONS, TANH
from nnspec.support.diagnostics import error

_ABOUT_ROWS = (
    "inputs",
    "outputs",
    "ignore",
    "column",
    "header",
    "weigh",
    "group",
    "order",
    "decide",
    "expect",
)
_RATES = {"gd": 1.0, "sgd": 0.1, "adam": 0.03, "rmsprop": 0.01}  # at which a small network visibly learns
DEFAULT_TRAINING = Training("adam", rate=0.01)
_SHAPE_ROWS = 400


def _statements(text: str) -> list[tuple[str, int, int]]:
    """Each one's keyword, start and end. Halfway through an edit, they need not make a whole spec."""
    statements = read_syntax(text, REPEATABLE).statements
    return [(each.keyword.word, each.keyword.start, each.tokens[-1].end) for each in statements]


def with_statement(text: str, keyword: str, statement: str | None, after: str = "") -> str:
    """In place of all that have the keyword; or else after the statement `after`, or at the end."""
    found = _statements(text)
    places = [(start, end) for word, start, end in found if word == keyword]
    if statement and not places:
        end = next((end for word, _, end in found if word == after), len(text.rstrip()))
        rest = text[end:].split("\n")[0]
        end += len(rest) if rest.lstrip().startswith("#") else 0
        return f"{text[:end]}\n{statement}{text[end:]}".lstrip("\n")
    for start, end in reversed(places):
        if statement and start == places[0][0]:
            text = text[:start] + statement + text[end:]
        else:
            before, rest = text[:start], re.sub(r"^[ \t]*(?:[;；][ \t]*)?", "", text[end:])
            is_alone = not before.rpartition("\n")[2].strip()
            text = before + (re.sub(r"^(?:#.*)?\n?", "", rest) if is_alone else rest)
    return text


def without(text: str, *keywords: str) -> str:
    for keyword in keywords:
        text = with_statement(text, keyword, None)
    return text


def with_layers(text: str, spec: SpecIR, network: Network) -> str:
    """`logic` gives way to the layers that it built, and leaves its names behind."""
    if "logic" not in spec.places:
        return with_statement(text, "layers", layers_statement(network), after="data")
    names = {"inputs": spec.columns.inputs, "outputs": spec.columns.outputs}
    lines = [f"{word} {write_list(map(write_name, own))}" for word, own in names.items()]
    return with_statement(without(text, *names), "logic", "\n".join([*lines, layers_statement(network)]))


def with_weights(text: str, thetas: list[np.ndarray], biases: bool) -> str:
    layers = []
    for theta in thetas:
        cells = [list(map(write_number, row if biases else row[1:])) for row in theta]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        layers.append(
            "[" + ("\n" + " " * 9).join(" ".join(map(str.rjust, row, widths)) for row in cells) + "]"
        )
    return with_statement(text, "weights", "weights " + "\n      | ".join(layers), after="layers")


def changed(text: str, spec: SpecIR, network: Network, setting: str, value: Any) -> str:
    """`network` is the one on show, with all its sizes."""
    stated = spec.recipe.train
    training = stated if stated and stated.method else DEFAULT_TRAINING
    match setting:
        case "data" if value in SHAPES:
            return _with_shape(text, spec, network, value)
        case "noise" if isinstance(spec.sources.data, Generated):
            data = replace(spec.sources.data, noise=float(value) or None)
            return with_statement(text, "data", source_statement("data", data))
        case "polynomial" if spec.sources.data:
            text = _with_hidden(text, spec, network, network.layers[:-1], open_inputs=True)
            statement = f"polynomial {int(value)}" if int(value) > 1 else None
            return with_statement(text, "polynomial", statement, after="data")
        case "activation":
            activation = {each.name: each for each in network.activations}.get(value) or ACTIVATIONS[value]
            hidden = tuple(replace(layer, activation=activation) for layer in network.layers[:-1])
            return _with_hidden(text, spec, network, hidden, keeps_weights=True)
        case "sizes":
            kinds = [*network.activations[:-1]] or [TANH]
            hidden = tuple(Layer(int(size), kinds[min(n, len(kinds) - 1)]) for n, size in enumerate(value))
            return _with_hidden(text, spec, network, hidden)
        case "method":
            kept = {name: getattr(training, name) for name, own in OPTION_METHODS.items() if value in own}
            training = replace(Training(value, **kept), rate=_RATES.get(value))
            return with_statement(text, "train", train_statement(training))
        case "rate" if with_defaults(training).rate:
            return with_statement(text, "train", train_statement(replace(training, rate=float(value))))
        case "penalty":
            statement = regularize_statement(float(value)) if float(value) else None
            return with_statement(text, "regularize", statement, after="layers")
        case "seed":
            return with_statement(text, "seed", f"seed {spec.recipe.seed + 1}")
    raise error(f"this spec has no {setting} to change")


def _with_shape(text: str, spec: SpecIR, network: Network, shape: str) -> str:
    data = spec.sources.data
    if isinstance(data, Generated):
        return with_statement(text, "data", source_statement("data", replace(data, shape=shape)))
    hidden = tuple(Layer(layer.size, layer.activation) for layer in network.layers[:-1])
    layers = layers_statement(Network(layers=(*hidden, Layer(1, None))))
    text = without(text, *_ABOUT_ROWS, "logic", "weights", "freeze", "loss", "validate")
    text = with_statement(text, "data", source_statement("data", Generated(shape, _SHAPE_ROWS)))
    return with_statement(
        with_statement(text, "test", "test 30%", after="data"), "layers", layers, after="test"
    )


def _with_hidden(
    text: str,
    spec: SpecIR,
    network: Network,
    hidden: tuple[Layer, ...],
    keeps_weights: bool = False,
    open_inputs: bool = False,
) -> str:
    """The two ends stay as the spec has them, where data can decide them."""
    ends = spec.network if spec.sources.data and spec.network.layers else network
    inputs = None if open_inputs or (spec.sources.data and not spec.network.layers) else ends.inputs
    last = replace(ends.layers[-1], activation=network.layers[-1].activation)
    edited = with_layers(text, spec, Network(inputs, (*hidden, last)))
    if keeps_weights:
        return with_weights(edited, network.thetas, network.biases) if "logic" in spec.places else edited
    is_sized = any(isinstance(layer.weights, Matrix | WeightsFile) for layer in spec.network.layers)
    return without(edited, "weights", "freeze") if is_sized else edited
