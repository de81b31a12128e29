"""Several trained networks of one shape -> one wider network whose output z is the mean of theirs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nnspec.ir.network import Layer, Matrix, Network


def joined_shapes(network: Network, runs: int) -> Network:
    hidden = (replace(layer, size=(layer.size or 0) * runs) for layer in network.layers[:-1])
    return replace(network, layers=(*hidden, network.layers[-1]))


def join(networks: Sequence[Network]) -> Network:
    first, depth = networks[0], len(networks[0].layers)
    layers = []
    for index, thetas in enumerate(zip(*(network.thetas for network in networks), strict=True)):
        theta = _join_layer(np.array(thetas, np.float64), index == 0, index == depth - 1)
        weights = Matrix(theta, first.precision or "float64")
        layers.append(Layer(len(theta), first.layers[index].activation, weights))
    return replace(first, layers=tuple(layers))


def _join_layer(thetas: np.ndarray, first: bool, last: bool) -> np.ndarray:
    """`thetas` is runs x units x columns. Runs share the inputs and the outputs, and nothing between."""
    runs, units, columns = thetas.shape
    if first:
        return thetas.mean(axis=0) if last else thetas.reshape(runs * units, columns)
    if last:
        return np.hstack([thetas[:, :, :1].sum(axis=0), *thetas[:, :, 1:]]) / runs
    blocks = np.zeros((runs, units, runs, columns - 1))
    blocks[np.arange(runs), :, np.arange(runs)] = thetas[:, :, 1:]
    return np.hstack([thetas[:, :, 0].reshape(-1, 1), blocks.reshape(runs * units, -1)])
