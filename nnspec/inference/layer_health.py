"""A network + encoded rows -> each layer's gradient size, and how much of it has stopped learning."""

from dataclasses import dataclass, replace

import numpy as np

from nnspec.ir.network import Network, unroll
from nnspec.kernels.backprop import signals
from nnspec.kernels.examples import Examples
from nnspec.maths.activations import RELU, SIGMOID, TANH, Activation


@dataclass(frozen=True)
class LayerHealth:
    number: int  # the inputs are layer 1
    units: int
    activation: Activation
    # Of the weights into it: the root mean square of single rows' gradients, with no penalty. Their mean
    # would not do, since at any minimum it is 0 in every layer.
    gradient: float
    dead: float | None  # of a hidden relu layer: the share of its units that are 0 on every row
    saturated: float | None  # of a hidden sigmoid or tanh layer: the share of its values at the flat ends


@np.errstate(all="ignore")  # weights that overflow are shown as they are
def layer_health(network: Network, examples: Examples) -> list[LayerHealth]:
    """For each layer after the inputs."""
    examples = replace(examples.expanded(), weights=None)
    found = signals(network, unroll(network.thetas), examples)
    layers = []
    for index, (activation, a) in enumerate(zip(network.activations, found.a, strict=True)):
        before = found.a[index - 1] if index else examples.inputs
        # A row's gradient is the outer product of delta and the layer before, so their squares multiply.
        squares = _squares(found.delta[index]) * (_squares(before) + network.biases)
        gradient = float(np.sqrt(squares.mean() / (a.shape[1] * (before.shape[1] + network.biases))))
        dead = saturated = None
        is_hidden = index < len(found.a) - 1
        if is_hidden and activation == RELU:
            dead = float((a == 0).all(axis=0).mean())
        if is_hidden and activation in (SIGMOID, TANH):
            saturated = float((np.abs(a if activation == TANH else 2 * a - 1) > 0.98).mean())
        layers.append(LayerHealth(index + 2, a.shape[1], activation, gradient, dead, saturated))
    return layers


def _squares(values: np.ndarray) -> np.ndarray:
    return np.square(values, dtype=np.float64).sum(axis=1)
