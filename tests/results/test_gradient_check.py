"""The gradient check passes what is right and fails what is wrong."""

from dataclasses import replace

import numpy as np
import pytest
import reference
from networks import ENDINGS, names, network_of, random_examples, random_thetas
from training_runs import blobs, dataset_of, trained

from nnspec.ir.network import roll, unroll
from nnspec.ir.recipe import Recipe, Training
from nnspec.kernels.backprop import Backprop
from nnspec.kernels.examples import Examples
from nnspec.results.gradient_check import check_function, check_model, check_network
from nnspec.train.trainer import starting_model


def case(sizes, activations, loss, rows=12, penalty=0.7, **recipe):
    random = np.random.default_rng(1)
    network = network_of(sizes, activations, loss)
    network = replace(network, penalty=penalty).with_thetas(random_thetas(network, random))
    examples = random_examples(network, rows, random, labelled=activations[-1] == "softmax", weighed=True)
    return network, Recipe(**recipe), examples


def check_at_start(dataset):
    return check_model(starting_model(dataset), dataset)


def test_the_courses_network_agrees_to_nine_places():
    def sines(rows, columns):
        return np.sin(np.arange(1, rows * columns + 1)).reshape((rows, columns), order="F") / 10

    network = network_of([3, 5, 3], ["sigmoid", "sigmoid"], "cross_entropy")
    network = replace(network, penalty=3.0).with_thetas([sines(5, 4), sines(3, 6)])
    check = check_network(network, Recipe(), Examples(sines(5, 3), np.array([1, 2, 0, 1, 2])))
    assert (check.ok, check.checked, check.skipped) == (True, 38, 0)
    assert check.relative_difference < 1e-9
    assert check.numeric[[0, 5, 20, 37]] == pytest.approx(
        [-0.0092783, -0.016768, 0.31454, 0.0015005], abs=5e-6
    )


@pytest.mark.parametrize(("output", "loss"), ENDINGS)
def test_stacked_differences_equal_those_of_a_plain_network(output, loss):
    network, recipe, examples = case([3, 4, 5, 3], ["tanh", "relu", output], loss)
    y = examples.dense_targets(3)

    def cost(theta):
        thetas = roll(theta, network.shapes)
        return reference.cost_and_gradient(
            thetas, names(network), loss, examples.inputs, y, 0.7, examples.weights
        )[0]

    check, theta = check_network(network, recipe, examples), unroll(network.thetas)
    plain = [(cost(theta + e) - cost(theta - e)) / 2e-4 for e in 1e-4 * np.eye(len(theta))[check.indices]]
    assert check.ok and check.checked > 50
    assert check.numeric == pytest.approx(plain, abs=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("hidden", ["tanh", "relu"])
@pytest.mark.parametrize("recipe", [{"dropout": 0.3}, {"train": Training("adam", smoothing=0.2)}])
def test_dropout_and_smoothing_pass(hidden, recipe):
    check = check_network(*case([4, 20, 20, 3], [hidden, hidden, "softmax"], "cross_entropy", 150, **recipe))
    assert check.ok and check.checked > 300 and check.relative_difference < 1e-7


@pytest.mark.parametrize("recipe", [{}, {"dropout": 0.3}])
@pytest.mark.parametrize("index", [0, 30, -1])
def test_a_planted_wrong_gradient_fails(monkeypatch, recipe, index):
    honest = Backprop.sums

    def slightly_wrong(self, theta):
        loss, gradient = honest(self, theta)
        gradient[index] *= 1.001
        return loss, gradient

    monkeypatch.setattr(Backprop, "sums", slightly_wrong)
    check = check_network(*case([6, 9, 3], ["silu", "softmax"], "cross_entropy", **recipe))
    assert not check.ok
    assert check.indices[check.wrong].tolist() == [index % check.checked]


def test_kinks_are_skipped_and_counted():
    dataset = dataset_of("data { 0 -> 0.5 }; layers 1 -> 1 relu -> 1 linear; weights [0 1] | [0 1]")
    check = check_at_start(dataset)
    assert (check.ok, check.skipped, check.indices.tolist()) == (True, 1, [1, 2, 3])


def test_a_check_that_checked_nothing_fails():
    dataset = dataset_of("data { 1 -> 2.5 }; layers 1 -> 1 linear; weights [0.5 2]; loss absolute")
    check = check_at_start(dataset)
    assert (check.ok, check.checked, check.skipped) == (False, 0, 2)


@pytest.mark.slow
def test_right_gradients_near_zero_pass():
    gates = dataset_of("data truth x1 XNOR x2; layers 2 -> 2 -> 1; weights AND,NOR | OR")
    assert check_at_start(gates).ok
    raw = "column x1 center -3 scale 0.05; column x2 center 2 scale 0.02"
    minimum = trained(blobs(classes=2, spread=1) + f"{raw}; layers 2 -> 1; train lm")
    check = check_model(minimum.model, minimum.dataset)
    assert check.ok and check.relative_difference > 0.1


@pytest.mark.slow
def test_big_jobs_are_sampled_unless_all_is_asked_for():
    network, recipe, examples = case([100, 12, 2], ["sigmoid", "sigmoid"], "cross_entropy", rows=300)
    sampled, whole = (
        check_network(network, recipe, examples),
        check_network(network, recipe, examples, everything=True),
    )
    assert sampled.ok and sampled.weights_sampled and sampled.rows_sampled
    assert sampled.indices[0] < 12 and sampled.indices[-1] == 1237
    assert whole.ok and (whole.checked, whole.rows, whole.weights_sampled) == (1238, 300, False)


@pytest.mark.parametrize("epsilon", [10.0**power for power in range(-20, 3)])
@pytest.mark.parametrize("size", [1e-15, 1, 1e9])
def test_a_wrong_gradient_passes_at_no_epsilon(epsilon, size):
    def cost(theta):
        return size * np.sum(np.sin(theta))

    theta = np.array([1.0, 2.0])
    for factor in (0, 1.01, -1):
        assert not check_function(cost, factor * size * np.cos(theta), theta, epsilon).ok
    right = check_function(cost, size * np.cos(theta), theta, epsilon)
    assert not right.wrong.any() and right.ok == (right.epsilon_fault is None)
    assert right.ok or not 1e-7 <= epsilon <= 1e-2


@pytest.mark.parametrize(
    ("epsilon", "fault"), [(1e-14, "too small"), (1e-300, "too small"), (0.5, "too large")]
)
def test_an_epsilon_that_proves_nothing_is_named(epsilon, fault):
    check = check_network(*case([3, 4, 3], ["tanh", "softmax"], "cross_entropy"), epsilon)
    assert (check.ok, check.epsilon_fault, check.as_dict()["epsilon"]) == (False, fault, fault)
    assert f"is {fault}" in check.summary and not check.wrong.any()


def test_a_huge_constant_cannot_hide_a_wrong_gradient():
    check = check_function(lambda theta: 1e12 + theta @ theta, [5.0], [1.0])
    assert (check.ok, check.epsilon_fault) == (False, "too small")


def test_members_categories_and_no_biases_are_checked():
    rows = 'data { "a" 1 -> 0; "b" 2 -> 1; "c" 0 -> 1 }; layers auto -> 2 -> 1; bias none'
    run = trained(f"{rows}; train gd epochs 2 average 2")
    check = check_model(run.model, run.dataset)
    assert check.ok and check.checked == run.model.members[0].network.weight_count - 3


def test_any_function_can_be_checked():
    def cost(theta):
        return np.sum(theta**3)

    assert check_function(cost, lambda theta: 3 * theta**2, [1, -2, 0]).ok
    assert check_function(cost, lambda theta: 2 * theta**2, [1, -2, 0]).wrong.tolist() == [True, True, False]
    assert not check_function(cost, [3, np.nan, 0], [1, -2, 0]).ok
    with pytest.raises(ValueError, match="2 entries"):
        check_function(cost, [3, 12], [1, -2, 0])
