"""Cells that stand for several units must give what the units themselves do."""

from dataclasses import replace

import numpy as np
import pytest
import reference
from networks import names, network_of, random_cells, random_thetas

from nnspec.ir.model import Member
from nnspec.ir.network import unroll
from nnspec.kernels import threads
from nnspec.kernels.backprop import Backprop
from nnspec.kernels.blend import Blend
from nnspec.kernels.examples import Examples
from nnspec.kernels.expansion import Expansion
from nnspec.kernels.forward import Forward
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


def test_neither_threads_nor_looking_at_the_weights_change_a_bit(monkeypatch):
    network, thetas, examples = case([200, 100], 900, "float32")
    monkeypatch.setattr(threads, "cores", lambda: 8)
    results = set()
    for count, cuts in ((1, [100]), (2, [100]), (5, [1, 63, 20, 16])):
        monkeypatch.setattr(threads, "_limit", count)
        stepper = Stepper(network, examples, unroll(thetas), Update("adam", 64, 0.9, decay=0.1, dropout=0.1))
        for steps in cuts:
            stepper.advance(np.full(steps, 0.01))
            theta = stepper.theta
        results.add(theta.tobytes())
    assert len(results) == 1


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
