import numpy as np
import pytest

import nnspec
from nnspec.inference.layer_health import layer_health
from nnspec.kernels.examples import Examples


def test_each_figure_is_that_of_plain_numpy():
    text = "layers 2 -> 2 relu -> 2 tanh -> 1; weights [-99 1 1; 0.1 1 -1] | [9 1 1; -0.2 1 0.1] | [0.1 1 2]"
    network = nnspec.parse(text).model().members[0].network
    x = np.random.default_rng(0).normal(size=(30, 2))
    y = (x[:, :1] > 0).astype(float)
    t1, t2, t3 = network.thetas
    rows = []
    for inputs, target in zip(x, y, strict=True):
        a1 = np.r_[1, inputs]
        a2 = np.r_[1, np.maximum(t1 @ a1, 0)]
        a3 = np.r_[1, np.tanh(t2 @ a2)]
        d4 = 1 / (1 + np.exp(-t3 @ a3)) - target
        d3 = (t3.T @ d4 * (1 - a3**2))[1:]
        d2 = (t2.T @ d3 * (a2 > 0))[1:]
        rows.append([np.mean(np.outer(*pair) ** 2) for pair in ((d2, a1), (d3, a2), (d4, a3))])
    found = layer_health(network, Examples(x, y))
    assert [each.gradient for each in found] == pytest.approx(np.sqrt(np.mean(rows, axis=0)))
    assert [(each.dead, each.saturated) for each in found] == [(0.5, None), (None, 0.5), (None, None)]
