"""A loss's one record serves the kernels, the blend and the choice of a last layer."""

import numpy as np
import pytest

from nnspec.ir.network import Layer, Network, unroll
from nnspec.kernels.backprop import Backprop
from nnspec.kernels.examples import Examples
from nnspec.maths.activations import LINEAR, SIGMOID, SOFTMAX
from nnspec.maths.losses import LOSSES, Loss, deltas_and_curvature, row_losses

PAIRS = [
    (activation, Loss(name, 0.9 if name == "quantile" else None))
    for name, rules in LOSSES.items()
    for activation in rules.activations or (LINEAR, SIGMOID, SOFTMAX)
]


@pytest.mark.parametrize(("activation", "loss"), PAIRS, ids=lambda each: each.name)
def test_numpy_and_the_kernels_agree(activation, loss):
    random = np.random.default_rng(0)
    z, y = 2 * random.normal(size=(30, 3)), np.eye(3)[random.integers(3, size=30)]
    y += loss.name == "gamma"
    backprop = Backprop(Network(3, (Layer(3, activation),), loss=loss, precision="float64"), Examples(z, y))
    total, gradient = backprop.sums(unroll([np.eye(3, 4, 1)]))  # a layer that passes z on
    assert row_losses(activation, loss, z, y).sum() == pytest.approx(total)
    assert deltas_and_curvature(activation, loss, z, y, z[None])[0].sum(axis=0) == pytest.approx(gradient[:3])


def test_each_loss_knows_its_best_constant():
    y, ones = np.random.default_rng(0).exponential(size=(101, 1)) / 10, np.ones(101)
    for name, expected in (("squared", y.mean()), ("cross_entropy", y.mean()), ("absolute", np.median(y))):
        assert LOSSES[name].best_constant(Loss(name), y, ones) == pytest.approx([expected])
