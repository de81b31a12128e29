"""A spec's network -> the same with its weights files loaded, and with the sizes that the columns give."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from nnspec.features.pipeline import input_width, lower_outputs
from nnspec.features.primitives import ONE_HOT, Argmax
from nnspec.ir.columns import Column, Pipeline
from nnspec.ir.network import Layer, Matrix, Network, Random, WeightsFile
from nnspec.ir.spec import SpecIR
from nnspec.ir.spelling import write_name
from nnspec.maths.activations import SIGMOID, SOFTMAX, Activation
from nnspec.maths.losses import CROSS_ENTROPY, SQUARED
from nnspec.support import limits
from nnspec.support.diagnostics import SpecError, error
from nnspec.support.wording import listing, plural


def last_layer(network: Network) -> Layer:
    return network.layers[-1] if network.layers else Layer(None, None, network.start)


def with_last_layer(network: Network, size: int, activation: Activation) -> Network:
    layers = (*network.layers[:-1], Layer(size, activation, last_layer(network).weights))
    loss = network.loss or (CROSS_ENTROPY if activation in (SIGMOID, SOFTMAX) else SQUARED)
    return replace(network, layers=layers, loss=loss)


def output_units(outputs: Sequence[Column], two_for_two: bool) -> int:
    """One for each quantity and each class. Two classes share one, unless a lone output is to have two."""
    counts = [len(column.categories or ONE_HOT) for column in outputs]
    if two_for_two and counts == [2]:
        return 2
    return sum(1 if count == 2 else count for count in counts)


def scale_of(spec: SpecIR, network: Network) -> Literal["auto", "standard", "none"]:
    for_scaled_inputs = Random(), Random(normal="he"), Random(normal="glorot")
    return spec.columns.scale or (
        "auto" if all(each in for_scaled_inputs for each in network.starts) else "none"
    )


def stated_width(network: Network) -> int | None:
    """The number of input units, where `layers` or the weights give it."""
    first = network.layers[0].weights if network.layers else None
    return first.values.shape[1] - 1 if isinstance(first, Matrix) else network.inputs


def sized(spec: SpecIR, network: Network, pipeline: Pipeline) -> Network:
    """With an input for each of the pipeline's units."""
    try:
        width = input_width(pipeline)
    except SpecError as fault:
        raise fault.at(spec.place("polynomial")) from None
    for column in (each for each in pipeline.encoded if each.trend):
        outputs = lower_outputs(replace(pipeline, decisions=()), network.layers[-1])
        if any(isinstance(each, Argmax) for each in outputs):
            cause = f"`{column.trend}` needs a quantity, or two classes in one unit"
            raise error(
                cause, spec.place(f"column {column.name}"), "remove it, or make the output a quantity"
            )
    if pipeline.decisions:
        try:
            lower_outputs(pipeline, network.layers[-1])
        except SpecError as fault:
            raise fault.at(spec.place("decide")) from None
    if (stated := stated_width(network)) not in (None, width):
        names = [
            write_name(column.name)
            + (f" ({len(column.categories):,} categories)" if column.categories else "")
            + "".join(f" (with `{clause.keyword}`)" for clause in column.encodings)
            for column in pipeline.encoded
            if pipeline.fed is None or column.name in pipeline.fed
        ]
        products = f"`polynomial {pipeline.polynomial.degree}` of " if pipeline.polynomial else ""
        given = f"{width:,}: {products}{listing(names, 10)}"
        cause = f"the network has {plural(stated or 0, 'input')}, but the data gives {given}"
        fix = "pick the columns with `inputs` or `ignore`"
        if not isinstance(network.layers[0].weights, Matrix):
            fix = f"start `layers` with {width} or `auto`, or {fix}"
        raise error(cause, spec.place("layers", "weights"), fix)
    network = replace(network, inputs=width, law=pipeline.law)
    if network.weight_count > limits.WEIGHTS:
        count = plural(network.weight_count, "weight")
        cause = f"with {plural(width, 'input')} the network has {count}; the limit is {limits.WEIGHTS:,}"
        raise error(cause, spec.place("layers"), "use fewer inputs or smaller layers")
    return network


def load_weights(spec: SpecIR, network: Network) -> Network:
    """With matrices in place of weights files. A file also gives the sizes that the spec leaves open."""
    starts = network.starts
    paths = {start.path for start in starts if isinstance(start, WeightsFile)}
    if not paths:
        return network
    if network.law and network.law.parameters:
        raise error(
            "a file of weights has no place for parameters", spec.place("weights"), "write the weights out"
        )
    from nnspec.tables.formats.files import read_arrays  # a spec with no file starts sooner without it

    try:
        files = {path: read_arrays(spec.folder / path) for path in paths}
        layers = list(network.layers) or _layers_in(*files.items())
        fan_in = network.inputs
        for number, layer in enumerate(layers, 1):
            if isinstance(layer.weights, WeightsFile):
                path = layer.weights.path
                theta = _theta(path, files[path], number, layer.size, fan_in, network.biases)
                layers[number - 1] = replace(layer, size=len(theta), weights=Matrix(theta))
            fan_in = layers[number - 1].size
    except SpecError as fault:
        raise fault.at(spec.place("weights")) from None
    return replace(network, layers=tuple(layers))


def _layers_in(file: tuple[str, dict[str, np.ndarray]]) -> list[Layer]:
    path, arrays = file
    count = 1
    while f"{_letter(arrays)}{count + 1}" in arrays:
        count += 1
    return [
        Layer(None, SIGMOID if number < count else None, WeightsFile(path)) for number in range(1, count + 1)
    ]


def _letter(arrays: dict[str, np.ndarray]) -> str:
    """Of the file's notation: Theta1, Theta2, ... or W1, b1, W2, b2, ..."""
    letters = {name.rstrip("0123456789") for name in arrays if name[-1:].isdigit()}
    return "W" if "W" in letters and "Theta" not in letters else "Theta"


def _theta(
    path: str, arrays: dict[str, np.ndarray], number: int, units: int | None, fan_in: int | None, biases: bool
) -> np.ndarray:
    letter = _letter(arrays)
    name, holds_biases = f"{letter}{number}", biases and letter == "Theta"
    matrix = _matrix(path, arrays, name)
    needed = (units or matrix.shape[0], fan_in + holds_biases if fan_in else matrix.shape[1])
    if matrix.shape != needed:
        fix = "transpose it" if matrix.shape[::-1] == needed else "change `layers` to match"
        cause = "{} in {} is {} x {}, but its layer needs {} x {}".format(name, path, *matrix.shape, *needed)
        columns = "the bias first" if biases else "no bias under `bias none`"
        if letter == "W":
            columns = "a column per input"
        raise error(cause, fix=f"{fix}: a {letter} has a row per unit, with {columns}")
    if holds_biases:
        return matrix
    if letter == "Theta":
        return np.insert(matrix, 0, 0, axis=1)
    return np.column_stack([_biases(path, arrays, number, len(matrix), biases), matrix])


def _biases(path: str, arrays: dict[str, np.ndarray], number: int, units: int, biases: bool) -> np.ndarray:
    name = f"b{number}"
    if name not in arrays:
        if biases:
            raise error(f"{path} has W{number} but no {name}", fix="save it too, or add `bias none`")
        return np.zeros(units)
    b = _matrix(path, arrays, name)
    if b.shape not in ((units, 1), (1, units)):
        cause = "{} in {} is {} x {}, but W{} has {}".format(
            name, path, *b.shape, number, plural(units, "row")
        )
        raise error(cause, fix="give W a row for each unit, and b a number for each")
    if b.any() and not biases:
        raise error(f"{name} in {path} is not zero, but the spec has `bias none`", fix="remove one of them")
    return b.ravel()


def _matrix(path: str, arrays: dict[str, np.ndarray], name: str) -> np.ndarray:
    if name not in arrays:
        raise error(f"{path} has no {name}", fix=f"it holds {listing(list(arrays)) or 'no arrays'}")
    matrix = np.atleast_2d(arrays[name])
    if (
        matrix.ndim != 2
        or matrix.dtype.kind not in "biuf"
        or not matrix.size
        or not np.isfinite(matrix).all()
    ):
        raise error(f"{name} in {path} is not a matrix of finite numbers")
    if matrix.size > limits.WEIGHTS:
        raise error(f"{name} in {path} has {plural(matrix.size, 'weight')}; the limit is {limits.WEIGHTS:,}")
    return matrix
