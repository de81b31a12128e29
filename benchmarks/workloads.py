"""The networks that the speed benchmark times, and generated rows for them."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np


@dataclass(frozen=True)
class Workload:
    name: str
    sizes: tuple[int, ...]
    rows: int
    batch: int
    epochs: int
    hidden: str = "relu"
    squared: bool = False  # linear outputs and squared loss, in place of softmax and cross-entropy
    pixels: bool = False  # inputs like MNIST's, of which four fifths are 0, in place of normal ones
    members: int = 1

    def spec(self):
        hidden = "".join(f"{size} {self.hidden} -> " for size in self.sizes[1:-1])
        output = f"{self.sizes[-1]} {'linear' if self.squared else 'softmax'}"
        train = f"train adam batch {self.batch} epochs {self.epochs}"
        average = f" average {self.members}" if self.members > 1 else ""
        return f"layers {self.sizes[0]} -> {hidden}{output}; {train}{average}"

    def data(self, rows=None):
        """Rows that a network can learn, so that gradients neither vanish nor blow up."""
        random, rows = np.random.default_rng(0), rows or self.rows
        X = random.standard_normal((rows, self.sizes[0]), np.float32)
        mixing = random.standard_normal((self.sizes[0], self.sizes[-1]), np.float32) / self.sizes[0] ** 0.5
        signal = X @ mixing + random.standard_normal((rows, self.sizes[-1]), np.float32) / 2
        if self.pixels:
            X = _inked(X)
        if self.squared:
            return X, signal
        labels = signal.argmax(axis=1)
        labels[: self.sizes[-1]] = np.arange(self.sizes[-1])
        return X, labels

    @property
    def flops(self):
        """Of the three matrix products; the inputs need no delta."""
        products = [fan_in * units for fan_in, units in pairwise(self.sizes)]
        return 2 * self.members * self.rows * self.epochs * (3 * sum(products) - products[0])


def _inked(noise):
    """Square images from 0 to 1, with half the pixels inked in the middle and hardly any at the edges."""
    across = np.linspace(-1, 1, math.isqrt(noise.shape[1]), dtype=np.float32) ** 2
    return np.clip(2 * (noise - 1.45 * np.add.outer(across, across).ravel()), 0, 1)


STANDARD = [
    Workload("iris", (4, 16, 3), 160, 32, 1000),
    Workload("chains", (4, 32, 16, 4), 10_000, 10_000, 200),
    Workload("letter", (16, 64, 64, 26), 19_968, 128, 30),
    Workload("digits", (400, 25, 10), 4_992, 128, 50),
    Workload("mnist", (784, 128, 10), 19_968, 128, 15, pixels=True),
    Workload("wide", (784, 512, 512, 10), 10_240, 256, 5),
]
OTHER_INPUTS = [
    replace(STANDARD[4], name="mnist, no zeros", pixels=False),
    replace(STANDARD[5], name="wide, pixels", pixels=True),
]
MEMBERS = Workload("16 members of 20-64-64-1", (20, 64, 64, 1), 8_192, 128, 20, squared=True, members=16)
SMOOTH = [
    replace(STANDARD[1], name="chains, tanh", hidden="tanh", squared=True),
    *(replace(each, name=f"{each.name}, sigmoid", hidden="sigmoid") for each in STANDARD[2:]),
]


def drawn(seed, count=10):
    """Odd widths, up to six hidden layers, and batches from 8 rows to all of them."""
    random, workloads = np.random.default_rng(seed), []

    def size(low, high):
        return int(np.exp(random.uniform(np.log(low), np.log(high)))) | 1

    for batch in np.resize([8, 16, 24, 32, 50, 64, 100, 200, 500, 0], count).tolist():
        sizes = (size(3, 300), *(size(9, 200) for _ in range(random.integers(1, 7))), size(2, 30))
        rows = int(random.integers(2_000, 12_000))
        rows -= rows % batch if batch else 0
        one_epoch = Workload("-".join(map(str, sizes)), sizes, rows, batch or rows, 1)
        workloads.append(replace(one_epoch, epochs=int(np.clip(8e9 / one_epoch.flops, 5, 50))))
    return workloads
