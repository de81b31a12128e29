"""Each method against published numbers, closed forms and plain NumPy."""

from dataclasses import replace

import numpy as np
import pytest
import reference
from networks import names, network_of, random_examples, random_thetas
from training_runs import (
    blobs,
    data_block,
    dataset_of,
    network_in,
    outputs_on,
    scores_of,
    starting_network,
    trained,
    wave_rows,
    waves,
)

from nnspec.ir.network import roll, unroll
from nnspec.ir.recipe import METHODS, Training, rates
from nnspec.kernels.backprop import Backprop
from nnspec.kernels.forward import Forward
from nnspec.support.diagnostics import SpecError
from nnspec.train.methods.levenberg import Curvature
from nnspec.train.splits import Split
from nnspec.train.trainer import train

MAZUR = """
data { 0.05 0.10 -> 0.01 0.99 }
layers 2 -> 2 -> 2
weights [.35 .15 .20; .35 .25 .30] | [.60 .40 .45; .60 .50 .55]
loss squared; freeze biases
"""


def test_one_step_of_mazurs_example():
    run = trained(MAZUR + "train gd rate 0.5 epochs 1")
    first, second = network_in(run).thetas
    assert first[:, 1:].ravel() == pytest.approx([0.149780716, 0.19956143, 0.24975114, 0.29950229], abs=1e-8)
    assert second[:, 1:].ravel() == pytest.approx(
        [0.35891648, 0.408666186, 0.51130127, 0.561370121], abs=1e-8
    )
    assert [*first[:, 0], *second[:, 0]] == [0.35, 0.35, 0.6, 0.6]
    assert run.training_curve.costs == pytest.approx([0.298371109])


def test_ten_thousand_steps_of_mazurs_example_leave_a_short_curve():
    run = trained(MAZUR + "train gd rate 0.5 epochs 10000")
    curve = run.training_curve
    assert curve.costs[-1] == pytest.approx(3.510e-5, abs=1e-8)
    assert (curve.epochs[0], curve.epochs[-1], run.epochs) == (1, 10000, 10000)
    assert 400 < len(curve.epochs) <= 1000
    assert run.stop == "Reached the limit of 10,000 epochs."


@pytest.mark.parametrize("method", ["lbfgs", "lm", ""])
@pytest.mark.parametrize("start", ["zeros", "random"])
def test_the_courses_house_price(shared_data, method, start):
    path = shared_data / "course" / "ex1data2.txt"
    run = trained(f'data "{path}"; layers 2 -> 1 linear; weights {start}; train {method}')
    house = dataset_of("data { 1650 3 -> 1.5 }").train
    output = run.model.pipeline.outputs[-1]
    price = outputs_on(run.model, house)[0, 0] * (output.scale or 1) + (output.center or 0)
    assert round(price, 2) == 293081.46


@pytest.mark.parametrize("method", ["lbfgs", "cg", "lm", ""])
def test_the_courses_logistic_regression(shared_data, method):
    path = shared_data / "course" / "ex2data1.txt"
    run = trained(f'data "{path}"; layers 2 -> 1; weights zeros; train {method}')
    assert network_in(run).thetas[0].round(3).tolist() == [[-25.161, 0.206, 0.201]]
    assert round(scores_of(run).log_loss, 3) == 0.203
    assert scores_of(run).accuracy == 0.89


@pytest.mark.parametrize("method", ["cg", "lbfgs", "lm", "gd rate 0.5 momentum 0.5"])
def test_ridge_regression_matches_its_closed_form(method):
    x, y = wave_rows()
    run = trained(data_block(x, y) + f"layers 2 -> 1 linear; scale none; regularize l2 3; train {method}")
    a = reference.with_ones(x)
    expected = np.linalg.solve(a.T @ a + np.diag([0, 3, 3]), a.T @ y)
    assert network_in(run).thetas[0][0] == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_learns_with_layers_of_its_own_and_no_split(method):
    run = trained(blobs(spread=0.3) + f"train {method} epochs 300")
    assert scores_of(run).accuracy > 0.95
    assert len(run.choices) == 1 and run.choices[0].startswith("layers auto -> ")
    assert run.dataset.validate is None and run.held_out is None
    network = network_in(run)
    assert network.penalty == 0
    assert network.precision == ("float32" if method in ("sgd", "adam", "rmsprop") else "float64")


@pytest.mark.parametrize("method", METHODS)
def test_frozen_weights_stay_as_they_start(method):
    text = (
        waves() + f"layers 2 -> 4 tanh -> 1; freeze biases, Theta1; regularize l2 1; train {method} epochs 5"
    )
    before, after = starting_network(text).thetas, network_in(trained(text)).thetas
    assert np.array_equal(before[0], after[0])
    assert (before[1] == after[1]).tolist() == [[True, False, False, False, False]]


def test_adam_with_decay_and_a_schedule_matches_plain_numpy():
    x, y = wave_rows(20)
    text = data_block(x, y) + "layers 2 -> 3 tanh -> 1; scale none; precision float64; regularize l2 0.5\n"
    text += "train adam rate 0.05 batch 20 epochs 12 schedule linear decay 0.2"
    network = starting_network(text)
    theta, mean, square = unroll(network.thetas), 0, 0
    decayed = unroll([np.tile(np.arange(columns) > 0, (units, 1)) for units, columns in network.shapes])
    for step in range(1, 13):
        thetas = roll(theta, network.shapes)
        gradient = unroll(
            reference.cost_and_gradient(thetas, names(network), "squared", x, y[:, None], 0.5)[1]
        )
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        move = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
        theta = theta - 0.05 * (1 - (step - 1) / 12) * (move + 0.2 * decayed * theta)
    assert unroll(network_in(trained(text)).thetas) == pytest.approx(theta, abs=1e-9)


def test_cosine_rates_fall_from_the_rate_towards_zero():
    training = Training("sgd", rate=2.0, schedule="cosine")
    assert rates(training, 0, 4, 4) == pytest.approx([2, 1 + 0.5**0.5, 1, 1 - 0.5**0.5])
    assert rates(training, 2, 1, 4) == pytest.approx([1])


class Shards:
    def __init__(self, parts):
        self.parts = parts

    def sums(self, theta):
        losses, gradients = zip(*(part.sums(theta) for part in self.parts), strict=True)
        return sum(losses), sum(gradients)

    def loss(self, theta):
        return sum(part.loss(theta) for part in self.parts)


@pytest.mark.parametrize("method", ["gd rate 0.3 momentum 0.6 decay 0.1 schedule cosine", "cg", "lbfgs"])
def test_descent_on_shards_matches_training_on_all_rows(method):
    text = waves() + f"layers 2 -> 4 tanh -> 1; regularize l2 0.3; train {method} epochs 8"
    dataset = dataset_of(text)
    examples = Split(dataset).examples("float64")[0]

    def sums(network, smoothing):
        parts = [Backprop(network, examples.take(rows), smoothing) for rows in (slice(25), slice(25, None))]
        return Shards(parts), 60

    theta = unroll(network_in(train(dataset, sums=sums)).thetas)
    assert theta == pytest.approx(unroll(network_in(trained(text)).thetas), abs=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_no_bias_stays_zero(method):
    thetas = network_in(
        trained(waves() + f"layers 2 -> 4 tanh -> 1; bias none; train {method} epochs 5")
    ).thetas
    assert all(not theta[:, 0].any() and theta[:, 1:].all() for theta in thetas)


@pytest.mark.parametrize(
    ("output", "loss"),
    [
        ("linear", "squared"),
        ("tanh", "squared"),
        ("softmax", "squared"),
        ("sigmoid", "cross_entropy"),
        ("softmax", "cross_entropy"),
    ],
)
def test_curvature_is_the_hessian_where_the_fit_is_exact(output, loss):
    random = np.random.default_rng(0)
    network = network_of([3, 4, 3], ["tanh", output], loss)
    thetas, examples = random_thetas(network, random), random_examples(network, 5000, random, weighed=True)
    examples = replace(examples, targets=Forward(network, thetas).outputs(examples.inputs))
    backprop, theta = Backprop(network, examples), unroll(thetas)
    nudges = 1e-5 * np.eye(len(theta))
    hessian = [(backprop.sums(theta + e)[1] - backprop.sums(theta - e)[1]) / 2e-5 for e in nudges]
    assert Curvature(network, examples, backprop).at(theta) == pytest.approx(np.array(hessian), abs=1e-4)


@pytest.mark.slow
def test_lm_fits_a_smooth_function_closely():
    run = trained(waves(300) + "test 20%; layers 2 -> 12 tanh -> 1; regularize auto; train lm epochs 150")
    assert scores_of(run, "test").rmse < 1e-3


def test_the_evidence_finds_the_noise_over_the_weights_variance():
    random = np.random.default_rng(0)
    x, weights = random.normal(size=(400, 60)), 0.25 * random.normal(size=60)
    text = data_block(x, x @ weights + random.normal(size=400))
    run = trained(text + "layers 60 -> 1 linear; scale none; regularize auto; train lm")
    assert network_in(run).penalty == pytest.approx(1 / np.mean(weights**2), rel=0.25)


def test_lm_refuses_a_network_that_the_data_makes_too_large():
    with pytest.raises(SpecError, match="`lm` suits at most 4,000 weights"):
        trained(waves() + "layers auto -> 1500 -> auto; train lm")


@pytest.mark.slow
def test_two_spirals_are_fitted_without_error(shared_data):
    path = shared_data / "raw" / "two-spiral.train"
    recipe = "layers 2 -> 32 tanh -> 32 tanh -> 1; regularize l2 0.001; train lbfgs epochs 2000"
    run = trained(f'data "{path}"; {recipe}')
    assert scores_of(run).accuracy == 1


@pytest.mark.parametrize(("loss", "expected"), [("squared", 22), ("absolute", 3), ("huber 1", 3)])
def test_each_loss_finds_its_own_centre(loss, expected):
    rows = data_block(np.zeros((5, 1)), [1.0, 2.0, 3.0, 4.0, 100.0])
    run = trained(rows + f"layers 1 -> 1 linear; weights zeros; loss {loss}; train lbfgs")
    assert network_in(run).thetas[0][0, 0] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("statement", "expected"),
    [("train lbfgs", 0.2), ("weigh classes; train lm", 0.5), ("train lbfgs smoothing 0.5", 0.35)],
)
def test_weighing_and_smoothing_move_the_fitted_share(statement, expected):
    run = trained(data_block(np.zeros((5, 1)), [0, 0, 0, 0, 1]) + f"layers 1 -> 1; {statement}")
    assert outputs_on(run.model, run.dataset.train)[0, 0] == pytest.approx(expected, abs=1e-6)
