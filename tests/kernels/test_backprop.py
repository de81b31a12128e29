import numpy as np
import pytest
import reference
from networks import names, network_of, random_case, random_examples, random_thetas

from nnspec.ir.network import roll, unroll
from nnspec.kernels import workspace
from nnspec.kernels.backprop import Backprop, signals
from nnspec.kernels.examples import Examples
from nnspec.kernels.forward import Forward, layer_values

TOLERANCE = {"float32": 3e-5, "float64": 1e-12}


def assert_close(actual, expected, precision):
    assert np.abs(actual - expected).max() <= TOLERANCE[precision] * max(np.abs(expected).max(), 1)


@pytest.mark.parametrize("precision", TOLERANCE)
@pytest.mark.parametrize("seed", range(48))
def test_cost_gradient_and_outputs_match_numpy(seed, precision):
    network, thetas, examples = random_case(seed, precision)
    targets = examples.dense_targets(network.sizes[-1])
    cost, gradients = reference.cost_and_gradient(
        thetas, names(network), network.loss.name, examples.inputs, targets, weights=examples.weights
    )
    backprop = Backprop(network, examples)
    loss, gradient = backprop.sums(unroll(thetas))
    assert_close(loss / len(examples), cost, precision)
    assert_close(gradient / len(examples), unroll(gradients), precision)
    assert backprop.loss(unroll(thetas)) == loss
    assert_close(backprop.row_losses(unroll(thetas)).mean(), cost, precision)
    expected = reference.forward(thetas, names(network), examples.inputs)[1][-1]
    assert_close(Forward(network, thetas).outputs(examples.inputs), expected, precision)


@pytest.mark.parametrize("precision", TOLERANCE)
@pytest.mark.parametrize("seed", range(8))
def test_a_row_gets_the_same_bits_alone_as_among_others(seed, precision):
    network, thetas, examples = random_case(seed, precision)
    predictor = Forward(network, thetas)
    alone = [predictor.outputs(row[None])[0] for row in examples.inputs[:20]]
    assert np.array_equal(alone, predictor.outputs(examples.inputs)[:20])


@pytest.mark.parametrize("precision", TOLERANCE)
@pytest.mark.parametrize("seed", range(16))
def test_a_rows_loss_and_deltas_have_the_same_bits_alone_as_among_others(seed, precision):
    network, thetas, _ = random_case(seed, precision)
    examples = random_examples(network, 70, np.random.default_rng(seed))
    among, alone = (
        signals(network, unroll(thetas), rows) for rows in (examples, examples.take(slice(9, 10)))
    )
    for many, one in zip([among.losses, *among.delta], [alone.losses, *alone.delta], strict=True):
        assert np.array_equal(many[9], one[0])


@pytest.mark.parametrize("precision", TOLERANCE)
@pytest.mark.parametrize("z", [40, 1000, -40, -1000])
@pytest.mark.parametrize("y", [0, 1])
def test_a_saturated_sigmoid_has_a_finite_cost_that_agrees_with_its_gradient(z, y, precision):
    network = network_of([1, 1], ["sigmoid"], "cross_entropy", precision)
    loss, gradient = Backprop(network, Examples(np.ones((1, 1)), np.full((1, 1), y))).sums(np.array([0.0, z]))
    wrong = (z > 0) != y
    assert loss == pytest.approx(abs(z) if wrong else 0, abs=1e-15)
    assert gradient == pytest.approx([np.sign(z) if wrong else 0] * 2, abs=1e-15)


@pytest.mark.parametrize("precision", TOLERANCE)
@pytest.mark.parametrize("filled", [0.0, 0.2, 1.0])
@pytest.mark.parametrize(("sizes", "rows"), [([203, 130, 65, 42], 70), ([64, 33, 300, 3], 900)])
def test_skipping_zeros_matches_numpy_and_changes_no_bit(sizes, rows, filled, precision, monkeypatch):
    network, random = (
        network_of(sizes, ["relu", "relu", "linear"], precision=precision),
        np.random.default_rng(0),
    )
    thetas, examples = random_thetas(network, random), random_examples(network, rows, random)
    examples.inputs[random.random(examples.inputs.shape) >= filled] = 0
    _, gradients = reference.cost_and_gradient(
        thetas, names(network), "squared", examples.inputs, examples.targets
    )

    def results():
        return Backprop(network, examples).sums(unroll(thetas))[1], Forward(network, thetas).outputs(
            examples.inputs
        )

    skipping = results()
    assert_close(skipping[0] / rows, unroll(gradients), precision)
    monkeypatch.setattr(workspace, "SKIP_DEPTH", 10**9)
    assert all(map(np.array_equal, skipping, results()))


def test_relu_does_not_hide_nan():
    network = network_of([1, 2, 1], ["relu", "linear"])
    thetas = [np.full((2, 2), np.nan), np.ones((1, 3))]
    assert np.isnan(Forward(network, thetas).outputs(np.ones((3, 1)))).all()


@pytest.mark.parametrize(("units", "labelled", "classes"), [(1, False, 2), (4, True, 4), (4, False, 2)])
def test_smoothing_spreads_a_share_of_each_label(units, labelled, classes):
    network = network_of([3, 5, units], ["tanh", "sigmoid"], "cross_entropy")
    random = np.random.default_rng(0)
    thetas, examples = random_thetas(network, random), random_examples(network, 20, random, labelled)
    targets = examples.dense_targets(units) * 0.8 + 0.2 / classes
    cost, _ = reference.cost_and_gradient(thetas, names(network), "cross_entropy", examples.inputs, targets)
    assert Backprop(network, examples, smoothing=0.2).loss(unroll(thetas)) / 20 == pytest.approx(
        cost, rel=1e-12
    )


def test_dropout_silences_its_share_and_keeps_the_mean():
    network = network_of([1, 1000, 1], ["linear", "linear"])
    theta = unroll([np.ones((1000, 2)), np.full((1, 1001), 1e-3)])
    examples = Examples(np.zeros((400, 1)), np.zeros((400, 1)))
    outputs = np.sqrt(2 * Backprop(network, examples, dropout=0.3).row_losses(theta)) - 1e-3
    assert outputs.mean() == pytest.approx(1, abs=0.004)
    assert outputs.std() == pytest.approx(np.sqrt(0.3 / 0.7 / 1000), rel=0.12)


@pytest.mark.parametrize("hidden", ["relu", "silu"])
def test_the_gradient_under_dropout_matches_a_central_difference(hidden):
    network, random = network_of([70, 65, 130, 2], [hidden, "relu", "linear"]), np.random.default_rng(0)
    theta = unroll(random_thetas(network, random))
    backprop = Backprop(network, random_examples(network, 50, random), dropout=0.3)
    nudge = random.normal(size=len(theta)) * 1e-9
    difference = (backprop.loss(theta + nudge) - backprop.loss(theta - nudge)) / 2
    assert backprop.sums(theta)[1] @ nudge == pytest.approx(difference, rel=1e-5)


def test_signals_are_the_courses_z_a_and_delta():
    network = network_of([3, 5, 4, 2], ["sigmoid", "tanh", "sigmoid"], "cross_entropy")
    random = np.random.default_rng(1)
    thetas, examples = random_thetas(network, random), random_examples(network, 1, random)
    zs, values = reference.forward(thetas, names(network), examples.inputs)
    _, gradients = reference.cost_and_gradient(
        thetas, names(network), "cross_entropy", examples.inputs, examples.targets
    )
    seen = signals(network, unroll(thetas), examples)
    before, after = (layer_values(network, thetas, examples.inputs, flag) for flag in (True, False))
    for layer in range(3):
        assert_close(np.vstack([seen.z[layer], before[layer]]), zs[layer], "float64")
        assert_close(np.vstack([seen.a[layer], after[layer]]), values[layer + 1], "float64")
        assert_close(seen.delta[layer][0], gradients[layer][:, 0], "float64")


def test_the_jacobian_matches_central_differences():
    network = network_of([3, 9, 5, 2], ["tanh", "silu", "linear"])
    random = np.random.default_rng(2)
    theta, examples = unroll(random_thetas(network, random)), random_examples(network, 230, random)
    seeds = random.normal(size=(220, 2))

    def projected(at):
        return (
            reference.forward(roll(at, network.shapes), names(network), examples.inputs[10:])[0][-1] * seeds
        ).sum(1)

    numeric = [
        (projected(theta + nudge) - projected(theta - nudge)) / 2e-6 for nudge in np.eye(len(theta)) * 1e-6
    ]
    jacobian = Backprop(network, examples).jacobian(theta, slice(10, None), seeds)
    np.testing.assert_allclose(jacobian, np.transpose(numeric), atol=1e-8)
