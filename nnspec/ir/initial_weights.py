"""A network + seed -> the weights that training starts from."""

import math

import numpy as np

from nnspec.ir.network import Layer, Matrix, Network, Random, Zeros

_CENTRED_ON_ZERO = ("sigmoid", "tanh", "linear", "step", "softmax")


def initial_thetas(network: Network, seed: int) -> list[np.ndarray]:
    """One Theta per layer, in the network's precision."""
    drawn = any(isinstance(layer.weights, Random) for layer in network.layers)
    generator = np.random.default_rng(seed) if drawn else None
    thetas = [
        _initial_theta(layer, shape, generator).astype(network.precision or "float64")
        for layer, shape in zip(network.layers, network.shapes, strict=True)
    ]
    if not network.biases:
        for theta in thetas:
            theta[:, 0] = 0
    return thetas


def seed_of_run(seed: int, run: int) -> int:
    """Run 0 keeps the spec's seed. Later runs land far from it, so that seeds 0 and 1 share no restart."""
    return (seed + run * 0x9E3779B97F4A7C15) % 2**63 if run else seed


def _initial_theta(layer: Layer, shape: tuple[int, int], generator: np.random.Generator | None) -> np.ndarray:
    if isinstance(layer.weights, Matrix):
        return layer.weights.values
    if isinstance(layer.weights, Zeros):
        return np.zeros(shape)
    assert isinstance(layer.weights, Random) and generator and layer.activation
    bound = layer.weights.bound
    if bound is None:
        units, fan_in = shape[0], shape[1] - 1
        # Glorot's bound; He's for the rectifiers, which pass only half of their input on.
        bound = math.sqrt(6 / (fan_in + units if layer.activation.name in _CENTRED_ON_ZERO else fan_in))
    return generator.uniform(-bound, bound, shape)
