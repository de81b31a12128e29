"""The network: its layers, where their weights start, and what its cost is."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from nnspec.maths.activations import LINEAR, Activation
from nnspec.maths.laws import Law
from nnspec.maths.losses import Loss

Precision = Literal["float32", "float64"]


@dataclass(frozen=True)
class Random:
    bound: float | None = None  # uniform in [-bound, bound]; None suits the activation
    normal: str | float | None = None  # in its place: "he", "glorot" or a standard deviation


@dataclass(frozen=True)
class Zeros:
    pass


@dataclass(frozen=True)
class WeightsFile:
    """Layer l takes the file's Theta<l>."""

    path: str  # as written, so relative to the spec


class Matrix:
    """A read-only Theta: a row per unit, bias first. Equal when the values are."""

    __slots__ = ("values",)

    def __init__(self, values: ArrayLike, precision: Precision = "float64") -> None:
        is_frozen = isinstance(values, np.ndarray) and values.flags.owndata and not values.flags.writeable
        self.values: np.ndarray = np.array(
            values, precision, copy=None if is_frozen else True, order="C", ndmin=2
        )
        self.values.flags.writeable = False

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Matrix) and np.array_equal(self.values, other.values)

    def __hash__(self) -> int:
        return hash(self.values.shape)

    def __repr__(self) -> str:
        return f"Matrix({self.values!r})"


def rounded_to(values: np.ndarray, step: float) -> np.ndarray:
    """To multiples of the largest power of two within `step`, which are exact and short to write."""
    unit = 2.0 ** math.floor(math.log2(step + 1e-30))
    return np.rint(values / unit) * unit + 0.0  # adding 0 clears a -0


Weights = Random | Zeros | WeightsFile | Matrix


@dataclass(frozen=True)
class Layer:
    """The units after the inputs. Only the last layer may leave its size or activation to the data."""

    size: int | None
    activation: Activation | None
    weights: Weights = field(default_factory=Random)


@dataclass(frozen=True)
class Network:
    """None means that the spec leaves it open, for the data or the training to decide."""

    inputs: int | None = None
    layers: tuple[Layer, ...] = ()  # empty: nnspec picks them
    start: Random | Zeros | WeightsFile = field(default_factory=Random)  # for layers that nnspec picks
    loss: Loss | None = None
    penalty: float | Literal["auto"] | None = None  # lambda
    precision: Precision | None = None
    biases: bool = True  # False: each Theta's first column is there, and stays 0
    law: Law | None = None  # gives h from the last layer, which is linear and ends with the parameters' units
    is_l1: bool = False  # the penalty is on the weights' sizes, and not on their squares

    @property
    def is_curve(self) -> bool:
        """A law with no `net`. Its one layer holds the parameters, and has a single input that it ignores."""
        return self.law is not None and not self.law.nets

    @property
    def outputs(self) -> int:
        """How many numbers h has."""
        return len(self.law.outputs) if self.law else self.sizes[-1]

    @property
    def has_weights(self) -> bool:
        """Whether every layer's are written, or come from a file."""
        return bool(self.layers) and all(
            isinstance(each.weights, Matrix | WeightsFile) for each in self.layers
        )

    @property
    def starts(self) -> list[Weights]:
        """Each layer's weights or, where there are no layers yet, those that all will start from."""
        return [layer.weights for layer in self.layers] or [self.start]

    @property
    def sizes(self) -> tuple[int, ...]:
        """Inputs first, once none is open."""
        sizes = (self.inputs, *(layer.size for layer in self.layers))
        assert None not in sizes
        return tuple(size or 0 for size in sizes)

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """Of each Theta."""
        sizes = self.sizes
        return [(units, fan_in + 1) for fan_in, units in pairwise(sizes)]

    @property
    def weight_count(self) -> int:
        return sum(rows * columns for rows, columns in self.shapes)

    @property
    def parameter_count(self) -> int:
        """As users count: without the column of zeros that each Theta holds after `bias none`."""
        if self.law:  # a parameter's unit has only a bias
            return self.weight_count - len(self.law.parameters) * self.sizes[-2]
        return self.weight_count - (0 if self.biases else sum(self.sizes[1:]))

    @property
    def activations(self) -> tuple[Activation, ...]:
        """Once none is open."""
        activations = tuple(layer.activation for layer in self.layers if layer.activation)
        assert len(activations) == len(self.layers)
        return activations

    @property
    def thetas(self) -> list[np.ndarray]:
        """Of a network whose weights are all matrices."""
        thetas = [layer.weights.values for layer in self.layers if isinstance(layer.weights, Matrix)]
        assert len(thetas) == len(self.layers)
        return thetas

    def without_last_activation(self) -> Network:
        """Its outputs are this one's last z."""
        last = replace(self.layers[-1], activation=LINEAR)
        return replace(self, layers=(*self.layers[:-1], last), law=None)

    def with_parameter_units(self) -> Network:
        """From the layers as a spec writes them. `without_parameter_units` is the way back."""
        assert self.law
        nets, values = len(self.law.nets), [each.value for each in self.law.parameters]
        if not nets:
            biases = Matrix([[value, 0] for value in values], self.precision or "float64")
            return replace(self, inputs=1, layers=(Layer(len(values), LINEAR, biases),))
        weights = self.layers[-1].weights
        if isinstance(weights, Matrix):
            theta = np.pad(weights.values, ((0, len(values)), (0, 0)))
            theta[nets:, 0] = values
            weights = Matrix(theta, self.precision or "float64")
        return replace(self, layers=(*self.layers[:-1], Layer(nets + len(values), LINEAR, weights)))

    def without_parameter_units(self) -> Network:
        if not (self.law and self.law.parameters and self.layers):
            return self
        if not (nets := len(self.law.nets)):
            return replace(self, inputs=None, layers=())
        weights = self.layers[-1].weights
        if isinstance(weights, Matrix):
            weights = Matrix(weights.values[:nets], self.precision or "float64")
        return replace(self, layers=(*self.layers[:-1], Layer(nets, LINEAR, weights)), law=None)

    def with_thetas(self, thetas: Sequence[np.ndarray]) -> Network:
        precision = self.precision or "float64"
        layers = zip(self.layers, thetas, strict=True)
        return replace(
            self, layers=tuple(replace(layer, weights=Matrix(theta, precision)) for layer, theta in layers)
        )


def unroll(thetas: Sequence[np.ndarray]) -> np.ndarray:
    """[Theta1(:); Theta2(:); ...] in float64: column-major, as Octave has it."""
    return np.concatenate([np.ravel(theta, order="F") for theta in thetas], dtype=np.float64)


def roll(vector: np.ndarray, shapes: Sequence[tuple[int, int]]) -> list[np.ndarray]:
    """The inverse of `unroll`, as views of `vector`."""
    thetas, start = [], 0
    for rows, columns in shapes:
        thetas.append(vector[start : start + rows * columns].reshape((rows, columns), order="F"))
        start += rows * columns
    return thetas


_CENTRED_ON_ZERO = ("sigmoid", "tanh", "linear", "step", "softmax")


def initial_thetas(network: Network, seed: int) -> list[np.ndarray]:
    """One Theta per layer, in the network's precision."""
    drawn = any(isinstance(layer.weights, Random) for layer in network.layers)
    generator = np.random.default_rng(seed) if drawn else None
    thetas = [
        _initial_theta(layer, shape, generator).astype(network.precision or "float64")
        for layer, shape in zip(network.layers, network.shapes, strict=True)
    ]
    if (law := network.law) and not isinstance(network.layers[-1].weights, Matrix):
        thetas[-1] *= 0.1  # so that it starts where the formula has a value
        thetas[-1][len(law.nets) :] = 0
        thetas[-1][:, 0] = law.start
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
    bound, normal, units, fan_in = layer.weights.bound, layer.weights.normal, shape[0], shape[1] - 1
    if isinstance(normal, str):
        normal = math.sqrt(2 / (fan_in if normal == "he" else fan_in + units))
    if normal:  # as in the course, the biases start at 0
        return np.column_stack([np.zeros(units), generator.normal(0, normal, (units, fan_in))])
    if bound is None:
        # Glorot's bound; He's for the rectifiers, which pass only half of their input on.
        bound = math.sqrt(6 / (fan_in + units if layer.activation.name in _CENTRED_ON_ZERO else fan_in))
    return generator.uniform(-bound, bound, shape)
