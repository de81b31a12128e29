"""A layer and the integers that reach it -> int16 weights whose int32 sums no input can overflow."""

import math
from typing import Any, NamedTuple

import numpy as np

from nnspec.interop.c.rendering import Dense

_LARGEST_WEIGHT = 2**15 - 1
_MOST_SHIFT = 24


class Terms(NamedTuple):
    """A layer's inputs on some rows. Input k stands for values[:, k] * gains[k] + offsets[k]."""

    values: Any  # a dense or a sparse matrix of whole numbers
    gains: np.ndarray
    offsets: np.ndarray
    starts: np.ndarray  # of each group of inputs, whose sizes add up to no more than its bound
    bounds: np.ndarray

    @staticmethod
    def dense(values: np.ndarray, gains: np.ndarray | float, offset: float, bound: int) -> "Terms":
        ones = np.ones(values.shape[1])
        return Terms(
            values.astype(np.float64), gains * ones, offset * ones, np.arange(len(ones)), bound * ones
        )


class Quantised(NamedTuple):
    """Each unit's z, as an integer, is (the sum of values times weights + bias) >> shift."""

    weights: np.ndarray
    biases: np.ndarray
    shifts: np.ndarray
    z: np.ndarray  # on the rows


def largest_value(terms: int) -> int:
    """The bound on a layer's inputs that shares the sum's 31 bits best between them and the weights."""
    return 2 ** min(round(math.log2(1e10 / terms) / 2), 14)


class Sums:
    def __init__(self, layer: Dense, terms: Terms, calibrating: np.ndarray) -> None:
        """`calibrating` indexes the rows that set the scales."""
        self._terms = terms
        self._weights = layer.weights * terms.gains[:, None]
        self._biases = layer.biases + terms.offsets @ layer.weights
        self.seen: np.ndarray = terms.values[calibrating] @ self._weights + self._biases  # z
        sizes = np.abs(self._weights)
        reach = terms.bounds @ np.maximum.reduceat(sizes, terms.starts) + np.abs(self._biases)
        # Rounding adds up to half a bound for each group, and half of what is shifted out.
        room = 2**31 - 2**_MOST_SHIFT - terms.bounds.sum()
        with np.errstate(divide="ignore", over="ignore"):
            # For each unit, the most integers that may stand for a z of 1.
            self.finest: np.ndarray = np.minimum(room / reach, _LARGEST_WEIGHT / sizes.max(axis=0))

    def quantised(self, scales: np.ndarray | float) -> Quantised:
        """With so many integers for a z of 1, which is no more than `finest`."""
        shifts = np.clip(np.floor(np.log2(self.finest / scales)), 0, _MOST_SHIFT).astype(np.int64)
        factors = scales * 2.0**shifts
        weights = np.rint(self._weights * factors)
        biases = np.rint(self._biases * factors).astype(np.int64) + ((1 << shifts) >> 1)
        sums = (self._terms.values @ weights).astype(np.int64)  # exact, since they are below 2^53
        return Quantised(weights, biases, shifts, (sums + biases) >> shifts)
