"""Cells that stand for several units must give what the units themselves do."""

from dataclasses import replace

import numpy as np
import pytest
import reference
from networks import names, network_of, random_cells, random_thetas

from nnspec.ir.model import Member
from nnspec.ir.network import roll, unroll
from nnspec.kernels.backprop import Backprop
from nnspec.kernels.examples import Examples, Expansion
from nnspec.kernels.forward import Blend, Forward
from nnspec.kernels.stepper import Stepper, Update

pytestmark = pytest.mark.slow

MIXED = Expansion(
    ("value", "ramps", "one_hot", "ramps", "ramps", "value", "one_hot", "value"), (1, 9, 3, 1, 40, 1, 700, 1)
)


def case(hidden, rows, precision="float64", expansion=MIXED):
    random, sizes = np.random.default_rng(rows), [sum(expansion.widths), *hidden, 3]
    network = network_of(sizes, [*["silu"] * len(hidden), "softmax"], "cross_entropy", precision)
    cells = random_cells(expansion, rows, random).astype(precision)
    return (
        network,
        random_thetas(network, random),
        Examples(cells, random.integers(3, size=rows), expansion=expansion),
    )


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 2e-5), ("float64", 1e-12)])
@pytest.mark.parametrize(("hidden", "rows"), [([], 50), ([5], 1), ([70, 9], 333), ([20], 4000)])
def test_cost_gradient_and_outputs_match_numpy(hidden, rows, precision, tolerance):
    network, thetas, examples = case(hidden, rows, precision)
    units = examples.expanded().inputs
    cost, gradients = reference.cost_and_gradient(
        thetas, names(network), "cross_entropy", units, examples.dense_targets(3)
    )
    loss, gradient = Backprop(network, examples).sums(unroll(thetas))
    assert loss / rows == pytest.approx(cost, rel=tolerance)
    np.testing.assert_allclose(gradient / rows, unroll(gradients), atol=tolerance)
    outputs = Forward(network, thetas, expansion=MIXED).outputs(examples.inputs)
    np.testing.assert_allclose(
        outputs, reference.forward(thetas, names(network), units)[1][-1], atol=tolerance
    )


@pytest.mark.parametrize(
    ("update", "tolerance"),
    [
        (Update("sgd", 16), 1e-12),
        (Update("sgd", 16, 0.9, decay=0.3, dropout=0.2), 1e-12),
        (Update("adam", 16, 0.9, penalty=2, decay=0.3), 1e-9),
        (Update("adam", 600, 0.9, decay=0.3), 1e-9),
        (Update("adam", 16, 0.9, decay=0.3), 2e-5),  # lazy rows take a mean of epsilon
    ],
)
def test_steps_match_those_on_the_units(update, tolerance):
    network, thetas, examples = case([30, 9], 600)
    steppers = [Stepper(network, rows, unroll(thetas), update) for rows in (examples, examples.expanded())]
    sparse, dense = (stepper.advance(np.linspace(0.01, 0.001, 150)) for stepper in steppers)
    np.testing.assert_allclose(sparse, dense, rtol=tolerance)
    np.testing.assert_allclose(steppers[0].theta, steppers[1].theta, atol=tolerance)


def test_lazy_labels_beside_slices_with_their_own_gradients_match_the_units():
    network, thetas, examples = case([40, 40], 1000)
    update = Update("sgd", 256, 0.9, decay=0.3)
    sparse, dense = (
        Stepper(network, rows, unroll(thetas), update) for rows in (examples, examples.expanded())
    )
    assert sparse._runner.lazy_panels and sparse._runner.job.private_slices
    np.testing.assert_allclose(*(each.advance(np.full(70, 0.01)) for each in (sparse, dense)), rtol=1e-12)
    np.testing.assert_allclose(sparse.theta, dense.theta, atol=1e-12)


@pytest.mark.parametrize(("penalty", "decay"), [(0.5, 0.1), (0, 0)])
@pytest.mark.parametrize("hidden", [[], [19, 9]])
def test_gains_and_pivots_match_plain_numpy(hidden, penalty, decay):
    network, thetas, examples = case(hidden, 40)
    widths, pivots, gains = MIXED.widths, [0, 4, 0, 1, 0, 0, 0, 0], np.linspace(0.5, 2, 8)
    update = Update("adam", 40, 0.9, 0.99, penalty, decay, gains=gains, gain_rate=5, pivots=pivots)
    stepper = Stepper(network, examples, unroll(thetas), update)
    costs = stepper.advance(np.full(12, 0.01))

    below = np.concatenate([np.arange(width) < pivot for width, pivot in zip(widths, pivots, strict=True)])
    units, cell = examples.expanded().inputs - below, np.repeat(np.arange(8), widths)
    thetas[0][:, 0] += thetas[0][:, 1:] @ below
    growth, moments = np.ones(8), {}

    def adam(name, gradient, time):
        mean, square = moments.get(name, (0, 0))
        mean, square = moments[name] = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
        return 0.01 * mean / (1 - 0.9**time) / (np.sqrt(square / (1 - 0.99**time)) + 1e-8)

    for time, seen in enumerate(costs, 1):
        cost, gradients = reference.cost_and_gradient(
            thetas, names(network), "cross_entropy", units, examples.dense_targets(3), penalty
        )
        assert seen == pytest.approx(cost, rel=1e-9)
        change = -5 * adam("gains", np.bincount(cell, (gradients[0] * thetas[0])[:, 1:].sum(axis=0)), time)
        for layer, theta in enumerate(thetas):
            step = adam(layer, gradients[layer], time)
            theta[:, 0] -= step[:, 0]
            theta[:, 1:] *= (1 - 0.01 * decay) * (1 if layer else growth[cell])
            theta[:, 1:] -= step[:, 1:] * (1 if layer else gains[cell])
        growth = 1 + change + change**2 / 2
        gains = gains * growth
    z = reference.forward(thetas, names(network), units)[0][-1]
    np.testing.assert_allclose(stepper.last_z(stepper.snapshot(), examples.inputs), z, atol=1e-8)
    thetas[0][:, 0] -= thetas[0][:, 1:] @ below
    np.testing.assert_allclose(stepper.theta, unroll(thetas), atol=1e-8)
    np.testing.assert_allclose(stepper.gains, gains, rtol=1e-8)


def test_gains_need_no_expansion_and_snapshots_can_be_averaged():
    network, thetas, examples = case([65], 300, expansion=Expansion(("value",) * 40, (1,) * 40))
    update = Update("adam", 50, 0.9, gains=np.arange(40) % 2)
    stepper = Stepper(network, replace(examples, expansion=None), unroll(thetas), update)
    before = stepper.snapshot()
    stepper.last_z(before, examples.inputs)
    stepper.advance(np.full(9, 0.01))
    moved = roll(stepper.theta != unroll(thetas), network.shapes)[0][:, 1:]
    assert np.array_equal(moved.any(axis=0), update.gains)
    mean, theta = (before + stepper.snapshot()) / 2, (unroll(thetas) + stepper.theta) / 2
    np.testing.assert_allclose(stepper.theta_of(mean), theta, atol=1e-14)
    z = reference.forward(roll(theta, network.shapes), names(network), examples.inputs)[0][-1]
    np.testing.assert_allclose(stepper.last_z(mean, examples.inputs), z, atol=1e-12)


@pytest.mark.parametrize(("hidden", "batch"), [([200, 100], 64), ([40, 40], 256)])
def test_neither_threads_nor_looking_at_the_weights_change_a_bit(hidden, batch, limit_threads):
    network, thetas, examples = case(hidden, 900, "float32")
    results = set()
    for count, cuts in ((1, [100]), (2, [100]), (5, [1, 63, 20, 16])):
        limit_threads(count)
        stepper = Stepper(
            network,
            examples,
            unroll(thetas),
            Update(
                "adam",
                batch,
                0.9,
                decay=0.1,
                dropout=0.1,
                gains=np.ones(8),
                gain_rate=3,
                pivots=[0, 9, 0, 0, 17, 0, 0, 0],
            ),
        )
        for steps in cuts:
            stepper.advance(np.full(steps, 0.01))
            theta = stepper.theta
        results.add(theta.tobytes())
    assert len(results) == 1


def test_a_huge_batch_of_many_labels_is_not_held_whole(limit_threads):
    limit_threads(1)
    network, thetas, examples = case([16, 400], 4001, "float32", Expansion(("one_hot",), (9000,)))
    assert Stepper(network, examples, unroll(thetas), Update("adam", 4000, 0.9))._runner.workspace.rows < 4000


def test_frozen_ramps_come_back_exactly():
    network, thetas, examples = case([5], 50, "float32")
    stepper = Stepper(network, examples, unroll(thetas), Update("adam", 8, 0.9, frozen_layers=(1,)))
    stepper.advance(np.full(9, 0.1))
    assert [moved.any() for moved in roll(stepper.theta != unroll(thetas), network.shapes)] == [False, True]


def test_cells_out_of_range_are_read_as_their_units_are():
    network, thetas, examples = case([5], 8)
    odd = np.array([-np.inf, -1e300, -3, 0.5, 1e9, 1e300, np.inf, np.nan])
    cells = np.where(np.array(MIXED.kinds) == "value", examples.inputs, odd[:, None])
    expected = reference.forward(thetas, names(network), MIXED.units(cells))[1][-1]
    np.testing.assert_allclose(Forward(network, thetas, expansion=MIXED).outputs(cells), expected, atol=1e-12)
    with pytest.raises(ValueError, match="inputs"):
        Forward(network, thetas, expansion=replace(MIXED, widths=(*MIXED.widths[:-2], 701, 1)))


@pytest.mark.parametrize("rows", [1, 500])
def test_a_blend_is_the_activation_of_its_members_shares(rows):
    cases = [case(hidden, rows) for hidden in ([], [300, 7], [12])]
    shares, examples = [0.5, 0.2, 0.3], cases[0][2]
    members = [
        Member(network.with_thetas(thetas), share)
        for (network, thetas, _), share in zip(cases, shares, strict=True)
    ]
    units = examples.expanded().inputs
    z = [reference.forward(thetas, names(network), units)[0][-1] for network, thetas, _ in cases]
    expected = reference.softmax(np.tensordot(shares, z, 1))
    np.testing.assert_allclose(Blend(members, expansion=MIXED).outputs(examples.inputs), expected, atol=1e-12)
    np.testing.assert_allclose(Blend(members).outputs(units), expected, atol=1e-12)
