"""Random networks and rows for the kernels' tests."""

import numpy as np

from nnspec.ir.network import Layer, Network
from nnspec.kernels.examples import Examples
from nnspec.maths.activations import ACTIVATIONS
from nnspec.maths.losses import Loss

HIDDEN = ["sigmoid", "tanh", "relu", "leaky_relu", "softplus", "silu", "linear"]
ENDINGS = [
    ("sigmoid", "cross_entropy"),
    ("softmax", "cross_entropy"),
    ("softmax", "squared"),
    ("sigmoid", "squared"),
    ("linear", "squared"),
    ("linear", "absolute"),
    ("linear", "huber"),
    ("tanh", "squared"),
]


def network_of(sizes, activations, loss="squared", precision="float64"):
    layers = tuple(Layer(size, ACTIVATIONS[name]) for size, name in zip(sizes[1:], activations, strict=True))
    return Network(sizes[0], layers, loss=Loss(loss, 1.0 if loss == "huber" else None), precision=precision)


def random_thetas(network, random):
    return [random.normal(size=shape).astype(network.precision) / shape[1] ** 0.5 for shape in network.shapes]


def random_examples(network, rows, random, labelled=False, weighed=False):
    inputs, units = random.normal(size=(rows, network.inputs)).astype(network.precision), network.sizes[-1]
    targets = (
        random.integers(units, size=rows)
        if labelled
        else random.random((rows, units)).astype(network.precision)
    )
    return Examples(inputs, targets, random.random(rows).astype(network.precision) * 2 if weighed else None)


def random_case(seed, precision):
    """A network of awkward sizes, its weights and some rows."""
    random = np.random.default_rng(seed)
    widths = [1, 2, 3, 7, 8, 9, 15, 17, 25, 33, 64, 70, 128, 401]
    sizes = [int(size) for size in random.choice(widths, random.integers(2, 6))]
    output, loss = ENDINGS[seed % len(ENDINGS)]
    sizes[-1] = max(sizes[-1], 2) if output == "softmax" else sizes[-1]
    activations = [*map(str, random.choice(HIDDEN, len(sizes) - 2)), output]
    network = network_of(sizes, activations, loss, precision)
    rows = int(random.choice([1, 2, 5, 8, 13, 47, 50, 97, 300, 1111]))
    examples = random_examples(network, rows, random, random.random() < 0.5, random.random() < 0.5)
    return network, random_thetas(network, random), examples


def names(network):
    return [activation.name for activation in network.activations]


def random_cells(expansion, rows, random):
    draw = {
        "value": lambda _: random.normal(size=rows),
        "one_hot": lambda width: random.integers(-1, width, rows),
        "ramps": lambda width: random.uniform(-1, width + 1, rows).clip(0, width),
    }
    cells = zip(expansion.kinds, expansion.widths, strict=True)
    return np.column_stack([draw[kind](width) for kind, width in cells]).astype(float)
