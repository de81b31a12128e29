"""A trained model: all that prediction, the exports and explaining need."""

from dataclasses import dataclass

import numpy as np

from nnspec.ir.columns import Cell, Pipeline
from nnspec.ir.network import Layer, Network, Precision
from nnspec.maths.laws import Parameter


@dataclass(frozen=True)
class Member:
    network: Network  # with its sizes, activations, loss, penalty, precision and matrices
    share: float = 1.0

    @property
    def weights(self) -> list[np.ndarray]:
        """Theta1, Theta2, ...: a row per unit, bias first. They are read-only."""
        return self.network.thetas


@dataclass(frozen=True)
class Factor:
    """How much larger the errors are at these values of a column. The output's name means its prediction."""

    column: str
    points: tuple[Cell, ...]  # rising numbers, or categories
    sizes: tuple[float, ...]  # one for each point, all above 0


@dataclass(frozen=True)
class Errors:
    """How large one output's held-out errors were, from which its intervals come."""

    output: str
    quantiles: tuple[float, ...]  # evenly spaced, of the unit's errors over the product of the factors
    factors: tuple[Factor, ...] = ()


@dataclass(frozen=True)
class ModelIR:
    """h = g(the sum of each member's share times its last z). The shares add up to 1.

    Members differ in their hidden layers alone: the inputs, the last layer's size and activation, the loss
    and the precision are the same in all.
    """

    pipeline: Pipeline
    members: tuple[Member, ...]
    errors: tuple[Errors, ...] = ()

    @property
    def last_layer(self) -> Layer:
        """The first member's, for the size and activation that all share."""
        return self.members[0].network.layers[-1]

    @property
    def precision(self) -> Precision:
        return self.members[0].network.precision or "float64"

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """Of its law, as the last layers' biases have them."""
        if not (law := self.pipeline.law):
            return ()
        values = sum(each.share * each.weights[-1][len(law.nets) :, 0].astype(float) for each in self.members)
        return tuple(
            each._replace(value=value)
            for each, value in zip(law.parameters, np.ravel(values).tolist(), strict=True)
        )

    @property
    def weight_count(self) -> int:
        return sum(member.network.parameter_count for member in self.members)
