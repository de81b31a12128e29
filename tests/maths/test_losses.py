"""A loss's one record serves the kernels, the blend and the choice of a last layer."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import mean_poisson_deviance
from training_runs import data_block

from nnspec.dataset import prepare
from nnspec.inference.predictor import Predictor
from nnspec.ir.network import Layer, Network, unroll
from nnspec.kernels.backprop import Backprop
from nnspec.kernels.examples import Examples
from nnspec.language import parse
from nnspec.maths.activations import LINEAR, SIGMOID, SOFTMAX, Activation
from nnspec.maths.formula import formula_of
from nnspec.maths.losses import LOSSES, Loss, LossRules, deltas_and_curvature, row_losses
from nnspec.train.trainer import train

PAIRS = [
    (activation, Loss(name))
    for name, rules in LOSSES.items()
    for activation in rules.activations or (LINEAR, SIGMOID, SOFTMAX)
]


@pytest.mark.parametrize(("activation", "loss"), PAIRS, ids=lambda each: each.name)
def test_numpy_and_the_kernels_agree(activation, loss):
    random = np.random.default_rng(0)
    z, y = 2 * random.normal(size=(30, 3)), np.eye(3)[random.integers(3, size=30)]
    backprop = Backprop(Network(3, (Layer(3, activation),), loss=loss, precision="float64"), Examples(z, y))
    total, gradient = backprop.sums(unroll([np.eye(3, 4, 1)]))  # a layer that passes z on
    assert row_losses(activation, loss, z, y).sum() == pytest.approx(total)
    assert deltas_and_curvature(activation, loss, z, y, z[None])[0].sum(axis=0) == pytest.approx(gradient[:3])


def test_each_loss_knows_its_best_constant():
    y, ones = np.random.default_rng(0).exponential(size=(101, 1)) / 10, np.ones(101)
    for name, expected in (("squared", y.mean()), ("cross_entropy", y.mean()), ("absolute", np.median(y))):
        assert LOSSES[name].best_constant(Loss(name), y, ones) == pytest.approx([expected])


@pytest.mark.slow
def test_one_new_record_is_enough_for_a_bare_train(monkeypatch):
    exp = Activation("exp", formula_of(lambda z: z.apply("exp"), "z"), (0, np.inf), np.log)
    rules = LossRules(
        lambda h, y, _: h - y - y * (h / y.apply("max", 1e-9)).apply("log"),
        link=exp,
        targets=(0, np.inf),
        scales_targets=False,
    )
    monkeypatch.setitem(LOSSES, "counts", rules)
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (400, 2))
    mean = np.exp(1 + 2 * x[:, 0] * x[:, 1])
    y = random.poisson(mean)
    spec = parse(data_block(x, y) + "outputs y; column y quantity; train")
    dataset = prepare(replace(spec, network=replace(spec.network, loss=Loss("counts"))))
    predicted = Predictor(train(dataset).model).values(dataset.train)[:, 0]
    assert mean_poisson_deviance(mean, predicted) < 0.1 * mean_poisson_deviance(mean, np.full(400, y.mean()))
