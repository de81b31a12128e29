"""The draft's `layers` and `weights` -> the network's layers, with every gate expanded to numbers."""

from collections.abc import Sequence

import numpy as np

from nnspec.ir.checks import least_weights
from nnspec.ir.network import Layer, Matrix, Random, Weights, Zeros
from nnspec.ir.sources import Rows
from nnspec.language.draft import Draft, Units, WrittenLayer, WrittenWeights
from nnspec.language.matrices import TOO_MANY_WEIGHTS
from nnspec.language.tokens import Fault, Token, unknown
from nnspec.maths.activations import SIGMOID, SOFTMAX, Activation
from nnspec.maths.logic import GATES, gate_weights
from nnspec.support.limits import WEIGHTS
from nnspec.support.wording import plural


def check_weight_count(sizes: Sequence[int | None], place: Token) -> None:
    if (count := least_weights(sizes)) > WEIGHTS:
        raise Fault(f"{TOO_MANY_WEIGHTS}, but this one needs {count:,}", place, "use a smaller network")


def build_layers(draft: Draft) -> None:
    if not draft.layers:
        if draft.weights and not draft.logic:
            draft.network["start"] = _start_without_layers(draft.weights)
        return
    weights = _weights_per_layer(draft)
    sizes = [layer.size for layer in draft.layers]
    if sizes[0] is None and isinstance(weights[0].start, list):
        sizes[0] = _infer_inputs(weights[0].start, draft)
    if sizes[-1] is None and isinstance(weights[-1].start, list):
        sizes[-1] = _unit_count(weights[-1].start)
    check_weight_count(sizes, draft.token("layers"))

    layers = []
    for number, (written, each) in enumerate(zip(draft.layers[1:], weights, strict=True), 1):
        start = _layer_weights(each, number, sizes, draft)
        last = number == len(weights)
        open_output = last and isinstance(start, Random | Zeros)
        activation = _activation(written, draft) or (None if open_output else SIGMOID)
        if activation is SOFTMAX:
            _check_softmax(written, sizes[number], last)
        layers.append(Layer(sizes[number], activation, start))
    draft.network.update(inputs=sizes[0], layers=tuple(layers))


def _start_without_layers(weights: list[WrittenWeights]) -> Weights:
    token, start = weights[0]
    if len(weights) > 1 or isinstance(start, list):
        fix = "add the sizes, inputs first, as in `layers 2 -> 2 -> 1`"
        raise Fault("weights for units or single layers need `layers`", token, fix)
    return start


def _weights_per_layer(draft: Draft) -> list[WrittenWeights]:
    count = len(draft.layers) - 1
    weights = draft.weights or [WrittenWeights(draft.token("layers"), Random())]
    if len(weights) == 1 and not isinstance(weights[0].start, list):
        return weights * count
    if len(weights) != count:
        cause = (
            f"these are weights for {plural(len(weights), 'layer')} but the network needs them for {count:,}"
        )
        place = weights[count].token if len(weights) > count else draft.token("weights")
        raise Fault(cause, place, "`|` separates layers, and `,` the units of one layer")
    return weights


def _activation(layer: WrittenLayer, draft: Draft) -> Activation | None:
    if not (token := layer.activation):
        return None
    if token.word not in draft.activations:
        raise unknown(f"{token} is not an activation", token, draft.activations)
    return draft.activations[token.word]


def _check_softmax(layer: WrittenLayer, size: int | None, last: bool) -> None:
    token = layer.activation or layer.token
    if not last:
        raise Fault("`softmax` is only for the last layer", token, "use `relu`, `tanh` or `sigmoid` here")
    if size == 1:
        fix = "use `sigmoid` for two classes, or give each class a unit"
        raise Fault("one `softmax` unit always gives 1", token, fix)


def _unit_count(units: list[Units]) -> int:
    return sum(1 if each.rows is None else len(each.rows) for each in units)


def _fixed_rows(units: Units, draft: Draft) -> np.ndarray | None:
    """None for a built-in gate that takes any number of inputs."""
    if units.rows is not None:
        return units.rows
    name = units.token.word.upper()
    if (name in GATES or name in draft.gates) and not draft.network.get("biases", True):
        fix = "write the unit's weights in `[ ]`, or remove `bias none`"
        raise Fault(f"{units.token} has a bias, but the spec says `bias none`", units.token, fix)
    if name in GATES:
        return gate_weights(name, 1)[None] if name == "NOT" else None
    if name in ("XOR", "XNOR") and name not in draft.gates:
        fix = f"use two layers, as in `AND,NOR | OR` for XNOR, or write `logic y = x1 {name} x2`"
        raise Fault(f"no single unit computes {name}", units.token, fix)
    if name in ("RANDOM", "ZEROS"):
        fix = "put it between bars, by itself"
        raise Fault(f"{units.token} is for a whole layer, not one unit", units.token, fix)
    if name not in draft.gates:
        raise unknown(f"{units.token} is not a gate", units.token, (*GATES, *draft.gates, "random", "zeros"))
    return draft.gates[name]


def _infer_inputs(units: list[Units], draft: Draft) -> int:
    for each in units:
        if (rows := _fixed_rows(each, draft)) is not None:
            return max(1, rows.shape[1] - draft.network.get("biases", True))
    if "inputs" in draft.columns:
        return len(draft.columns["inputs"])
    if isinstance(data := draft.sources.get("data"), Rows):
        return len(data.inputs[0])
    fix = "write the number of inputs in place of `auto`"
    raise Fault(f"{units[0].token} needs to know how many inputs it has", draft.layers[0].token, fix)


def _layer_weights(weights: WrittenWeights, number: int, sizes: list[int | None], draft: Draft) -> Weights:
    if not isinstance(weights.start, list):
        return weights.start
    fan_in, size, count = sizes[number - 1] or 0, sizes[number] or 0, _unit_count(weights.start)
    if count != size:
        cause = f"these are weights for {plural(count, 'unit')} but layer {number + 1} has {size:,}"
        raise Fault(
            cause, weights.token, "give each unit one gate or one row, or change its size in `layers`"
        )
    biases, precision = draft.network.get("biases", True), draft.network.get("precision", "float64")
    blocks = []
    for units in weights.start:
        rows = _fixed_rows(units, draft)
        if rows is None:
            rows = gate_weights(units.token.word.upper(), fan_in)[None]
        if rows.shape[1] != fan_in + biases:
            subject = units.token.text if units.rows is None else "a row"
            inputs = plural(rows.shape[1] - biases, "input")
            parts = "a bias, then the weights" if biases else "the weights, with no bias"
            fix = f"a unit here is {plural(fan_in + biases, 'number')}: {parts}"
            raise Fault(f"{subject} here has {inputs} but layer {number} has {fan_in:,}", units.token, fix)
        blocks.append(rows)
    values = np.concatenate(blocks) if len(blocks) > 1 else blocks[0]
    with np.errstate(over="ignore"):
        matrix = Matrix(values if biases else np.insert(values, 0, 0, axis=1), precision)
    if not np.isfinite([matrix.values.min(), matrix.values.max()]).all():
        raise Fault("a weight here is too large for float32", weights.token, "use `precision float64`")
    return matrix
