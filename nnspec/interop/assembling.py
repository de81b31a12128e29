"""Another tool's weights, scaling and labels -> a Model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nnspec.features.primitives import BINARY
from nnspec.ir.columns import Column, Pipeline
from nnspec.ir.model import Member, ModelIR
from nnspec.ir.network import Layer, Matrix, Network, Precision
from nnspec.ir.spelling import quoted
from nnspec.maths.activations import SIGMOID, SOFTMAX, Activation
from nnspec.maths.losses import CROSS_ENTROPY, SQUARED
from nnspec.support import limits
from nnspec.support.diagnostics import error
from nnspec.support.wording import listing
from nnspec.tables.cells.text import text_of
from nnspec.tables.table import distinct_names, output_names


def refuse_too_many(weights: int) -> None:
    if weights > limits.WEIGHTS:
        raise error(f"the network has {weights:,} weights, and the limit is {limits.WEIGHTS:,}")


def quantity_columns(names: Sequence[str], centers: np.ndarray, scales: np.ndarray) -> list[Column]:
    return [
        Column(name, "quantity", center=center or None, scale=None if scale == 1 else scale)
        for name, center, scale in zip(names, centers.tolist(), scales.tolist(), strict=True)
    ]


def class_columns(labels: Sequence[object]) -> list[Column]:
    texts = tuple(map(text_of, labels))
    if len(set(texts)) < len(texts):
        cause = f"some of the labels {listing(list(map(quoted, texts)))} are written alike"
        raise error(cause, fix="give each class a name of its own")
    return [Column("y", "categories", categories=texts)]


def switch_columns(count: int) -> list[Column]:
    """Outputs that are each 0 or 1."""
    return [Column(name, "categories", categories=BINARY) for name in output_names(count)]


def assemble(
    layers: Sequence[tuple[np.ndarray, Activation]],
    inputs: list[Column],
    outputs: list[Column],
    precision: Precision,
) -> ModelIR:
    """Each layer is its Theta and its activation."""
    refuse_too_many(sum(theta.size for theta, _ in layers))
    with np.errstate(over="ignore"):
        built = tuple(Layer(len(theta), activation, Matrix(theta, precision)) for theta, activation in layers)
    loss = CROSS_ENTROPY if layers[-1][1] in (SIGMOID, SOFTMAX) else SQUARED
    network = Network(len(inputs), built, loss=loss, precision=precision)
    scaling = np.array([(column.center or 0, column.scale or 1) for column in inputs + outputs])
    if not all(np.isfinite(values).all() for values in (*network.thetas, scaling)):
        raise error("some of the weights are not finite numbers", fix="train the network again")
    names = distinct_names(str(column.name) for column in inputs + outputs)  # an input may be called y
    described = tuple(
        replace(column, name=name) for column, name in zip(inputs + outputs, names, strict=True)
    )
    return ModelIR(Pipeline(described[: len(inputs)], described[len(inputs) :]), (Member(network),))
