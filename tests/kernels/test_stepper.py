import numpy as np
import pytest
import reference
from networks import names, network_of, random_examples, random_thetas

from nnspec.ir.network import roll, unroll
from nnspec.kernels.backprop import Backprop
from nnspec.kernels.examples import Examples
from nnspec.kernels.stepper import Stepper, Update


def case(sizes, rows, precision="float64", hidden="tanh"):
    network = network_of(sizes, [*[hidden] * (len(sizes) - 2), "softmax"], "cross_entropy", precision)
    random = np.random.default_rng(0)
    return (
        network,
        random_examples(network, rows, random, labelled=True),
        unroll(random_thetas(network, random)),
    )


def plain_steps(network, examples, theta, update, rates):
    """Full-batch steps, as the methods' papers write them."""
    mean, square, costs = 0, 0, []
    is_weight = unroll([np.tile(np.arange(columns) > 0, (rows, 1)) for rows, columns in network.shapes])
    targets = examples.dense_targets(network.sizes[-1])
    for time, rate in enumerate(rates, 1):
        cost, gradients = reference.cost_and_gradient(
            roll(theta, network.shapes),
            names(network),
            "cross_entropy",
            examples.inputs,
            targets,
            update.penalty,
        )
        gradient = unroll(gradients)
        if update.method == "adam":
            mean = update.momentum * mean + (1 - update.momentum) * gradient
            square = update.beta2 * square + (1 - update.beta2) * gradient**2
            direction = (
                mean / (1 - update.momentum**time) / (np.sqrt(square / (1 - update.beta2**time)) + 1e-8)
            )
        else:
            direction = mean = update.momentum * mean + gradient
        theta = theta - rate * (direction + update.decay * is_weight * theta)
        costs.append(cost)
    return theta, costs


@pytest.mark.parametrize(("sizes", "rows"), [([3, 5, 2], 7), ([70, 33, 50, 9], 40), ([5, 20, 17, 3], 3000)])
@pytest.mark.parametrize(("method", "momentum"), [("sgd", 0), ("sgd", 0.9), ("adam", 0.9)])
@pytest.mark.parametrize("shrinks", [False, True])
def test_steps_match_plain_numpy(sizes, rows, method, momentum, shrinks):
    network, examples, theta = case(sizes, rows)
    update, rates = (
        Update(method, rows, momentum, penalty=0.7 * shrinks, decay=0.1 * shrinks),
        np.linspace(0.05, 0.01, 6),
    )
    stepper = Stepper(network, examples, theta, update)
    costs = stepper.advance(rates)
    expected_theta, expected_costs = plain_steps(network, examples, theta, update, rates)
    np.testing.assert_allclose(stepper.theta, expected_theta, atol=1e-9)
    np.testing.assert_allclose(costs, expected_costs, rtol=1e-11)


@pytest.mark.parametrize("batch", [1, 7, 64, 130])
def test_an_epoch_takes_every_row_once_in_a_new_order(batch):
    network, examples, theta = case([11, 40, 3], 301)
    stepper = Stepper(network, examples, theta, Update("sgd", batch))
    sizes = np.minimum(batch, 301 - batch * np.arange(stepper.steps_per_epoch))
    first, second = (stepper.advance(np.zeros(stepper.steps_per_epoch)) for _ in range(2))
    total = Backprop(network, examples).loss(theta)
    assert (first @ sizes, second @ sizes) == pytest.approx((total, total), rel=1e-12)
    assert not np.allclose(first, second)


@pytest.mark.parametrize("filled", [0.2, 1])
@pytest.mark.parametrize("sizes", [[401, 25, 10], [200, 64, 3], [777, 10], [97, 130, 9, 2]])
def test_batches_with_halved_inputs_add_up_to_numpys_gradient(sizes, filled):
    network, examples, theta = case(sizes, 96, hidden="relu")
    examples.inputs[np.random.default_rng(0).random(examples.inputs.shape) >= filled] = 0
    stepper = Stepper(network, examples, theta, Update("sgd", 32, momentum=1))
    assert stepper._runner.job.half
    stepper.advance(np.array([0, 0, 1 / 3]))  # only the last step moves, by the mean of all three gradients
    expected, _ = plain_steps(network, examples, theta, Update("sgd", 96), [1])
    np.testing.assert_allclose(stepper.theta, expected, atol=1e-12)


def test_a_shuffled_batch_pairs_each_row_with_its_own_target():
    inputs = np.random.default_rng(0).normal(size=(500, 19))
    network, true = network_of([19, 1], ["linear"]), np.arange(20.0)
    examples = Examples(inputs, true[0] + inputs @ true[1:, None], np.linspace(0.5, 1.5, 500))
    stepper = Stepper(network, examples, np.zeros(20), Update("sgd", 16))
    stepper.advance(np.full(2000, 0.05))
    np.testing.assert_allclose(stepper.theta, true, atol=1e-8)


def test_frozen_weights_stay():
    network, examples, theta = case([4, 6, 5, 3], 30)
    stepper = Stepper(
        network, examples, theta, Update("adam", 8, 0.9, decay=1, frozen_layers=(2,), frozen_biases=True)
    )
    stepper.advance(np.full(9, 0.1))
    moved = roll(stepper.theta != theta, network.shapes)
    assert not moved[1].any()
    assert all(layer[:, 1:].all() and not layer[:, 0].any() for layer in (moved[0], moved[2]))


@pytest.mark.parametrize(
    ("sizes", "rows", "batch"),
    [
        ([300, 200, 150, 10], 200, 24),
        ([401, 25, 10], 700, 128),
        ([16, 64, 64, 26], 1500, 128),
        ([4, 32, 16, 4], 30_001, 30_001),
    ],
)
@pytest.mark.parametrize(("hidden", "dropout"), [("tanh", 0.1), ("relu", 0.1), ("relu", 0)])
@pytest.mark.slow
def test_neither_threads_nor_the_cut_into_calls_change_a_bit(
    sizes, rows, batch, hidden, dropout, limit_threads
):
    network, examples, theta = case(sizes, rows, "float32", hidden)
    results = []
    for count, cuts in ((1, [30]), (2, [30]), (3, [13, 17]), (7, [1, 29])):
        limit_threads(count)
        stepper = Stepper(
            network, examples, theta, Update("adam", batch, 0.9, penalty=1, dropout=dropout, seed=3)
        )
        costs = np.concatenate([stepper.advance(np.full(steps, 0.01)) for steps in cuts])
        results.append(
            (stepper.theta.tobytes(), costs.tobytes(), Backprop(network, examples).sums(theta)[1].tobytes())
        )
    assert len(set(results)) == 1
