"""Another tool's weights, scaling and labels -> a Model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nnspec import limits
from nnspec.api.model import Model
from nnspec.dataset.output_kinds import with_last_layer
from nnspec.diagnostics import error
from nnspec.features.primitives import BINARY
from nnspec.ir.columns import Column, Columns
from nnspec.ir.network import Layer, Matrix, Network, Precision
from nnspec.ir.spec import Spec
from nnspec.maths.activations import Activation
from nnspec.tables.readers.columns import text_of
from nnspec.tables.readers.names import distinct_names, output_names
from nnspec.tables.spelling import key_of, listing, quoted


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
    if len(set(map(key_of, texts))) < len(texts):
        cause = f"some of the labels {listing(list(map(quoted, texts)))} are spellings of one value"
        raise error(cause, fix="give the classes names that differ in more than letter case")
    return [Column("y", "categories", categories=texts)]


def switch_columns(count: int) -> list[Column]:
    """Outputs that are each 0 or 1."""
    return [Column(name, "categories", categories=BINARY) for name in output_names(count)]


def assemble(
    layers: Sequence[tuple[np.ndarray, Activation]],
    inputs: list[Column],
    outputs: list[Column],
    precision: Precision,
    comment: str,
) -> Model:
    """Each layer is its Theta and its activation."""
    refuse_too_many(sum(theta.size for theta, _ in layers))
    with np.errstate(over="ignore"):
        built = tuple(Layer(len(theta), activation, Matrix(theta, precision)) for theta, activation in layers)
    network = Network(len(inputs), built, precision=precision)
    scaling = np.array([(column.center or 0, column.scale or 1) for column in inputs + outputs])
    if not all(np.isfinite(values).all() for values in (*network.thetas, scaling)):
        raise error("some of the weights are not finite numbers", fix="train the network again")
    theta, activation = layers[-1]
    names = distinct_names(str(column.name) for column in inputs + outputs)  # an input may be called y
    described = tuple(
        replace(column, name=name) for column, name in zip(inputs + outputs, names, strict=True)
    )
    columns = Columns(names[: len(inputs)], names[len(inputs) :], described=described)
    return Model(Spec(with_last_layer(network, len(theta), activation), columns), [comment])
