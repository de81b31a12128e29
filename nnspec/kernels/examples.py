"""Encoded rows as the kernels take them, and the input units that their features stand for."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from nnspec.ir.network import Network
from nnspec.kernels.rescale import Rescale
from nnspec.maths.activations import SOFTMAX

# "value": the unit itself. "one_hot": the index of the one unit that is 1, or -1 where none is.
# "ramps": a position p from 0 to the width, where unit k is clip(p - k, 0, 1).
FeatureKind = Literal["value", "one_hot", "ramps"]


@dataclass(frozen=True)
class Expansion:
    """Each feature's kind and number of units. The units follow one another in the features' order.

    A feature is one encoded number, which may stand for all the units of a one-hot or a binned column.
    A ramp is the unit of one bin: it rises from 0 to 1 across that bin.
    """

    kinds: tuple[FeatureKind, ...]
    widths: tuple[int, ...]

    def units(self, features: np.ndarray) -> np.ndarray:
        units = np.empty((len(features), sum(self.widths)), features.dtype)
        start = 0
        for index, (kind, width) in enumerate(zip(self.kinds, self.widths, strict=True)):
            feature = features[:, index, None]
            steps = np.arange(width, dtype=features.dtype)
            if kind == "one_hot":
                feature = feature == steps
            elif kind == "ramps":
                feature = np.clip(feature - steps, 0, 1)
            units[:, start : start + width] = feature
            start += width
        return units


@dataclass(frozen=True)
class Examples:
    inputs: np.ndarray  # rows x input units
    # rows x output units; or one integer per row, the unit whose target is 1 while the others' are 0
    targets: np.ndarray
    weights: np.ndarray | None = None  # one per row
    rescale: Rescale | None = None  # if given, the inputs are raw, and `Backprop` scales them as it reads
    expansion: Expansion | None = None  # if given, the inputs are features, which may stand for several units
    given: np.ndarray | None = None  # rows x a law's columns

    @property
    def features(self) -> np.ndarray:
        """As a predictor takes them."""
        return self.inputs if self.given is None else np.hstack([self.inputs, self.given])

    def __len__(self) -> int:
        return len(self.inputs)

    def take(self, rows: np.ndarray | slice) -> Examples:
        weights = None if self.weights is None else self.weights[rows]
        given = None if self.given is None else self.given[rows]
        return Examples(self.inputs[rows], self.targets[rows], weights, self.rescale, self.expansion, given)

    def expanded(self) -> Examples:
        """With a feature for each input unit."""
        if self.expansion is None:
            return self
        return replace(self, inputs=self.expansion.units(self.inputs), rescale=None, expansion=None)

    def classes(self, network: Network) -> int:
        """How many labels smoothing spreads over: the units where one is chosen, else yes and no."""
        is_choice = self.targets.ndim == 1 or network.activations[-1] == SOFTMAX
        return max(network.sizes[-1], 2) if is_choice else 2

    def dense_targets(self, units: int) -> np.ndarray:
        if self.targets.ndim == 2:
            return self.targets
        return (self.targets[:, None] == np.arange(units)).astype(self.inputs.dtype)
