"""The Deep Learning Specialization's methods, each against a plain NumPy version."""

import numpy as np
import pytest

import nnspec
from nnspec.ir.network import unroll
from nnspec.kernels.backprop import Backprop
from nnspec.kernels.examples import Examples
from nnspec.support.diagnostics import SpecError

pytestmark = pytest.mark.slow

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(40, 3))
Y = np.sin(X[:, 0]) + X[:, 1]
NETWORK = "layers 3 -> 5 tanh -> 1 linear; weights he; scale none; precision float64"


def cost_and_gradients(thetas, l1):
    first, last = thetas
    a = np.tanh(X @ first[:, 1:].T + first[:, 0])
    errors = a @ last[:, 1:].T + last[:, 0] - Y[:, None]
    deltas = errors @ last[:, 1:] * (1 - a**2)
    sums = [np.column_stack([d.sum(axis=0), d.T @ below]) for d, below in ((deltas, X), (errors, a))]
    weights = [theta * (np.arange(theta.shape[1]) > 0) for theta in thetas]
    cost = (errors**2).sum() / 2 + l1 * sum(abs(each).sum() for each in weights)
    return cost / 40, [(own + l1 * np.sign(each)) / 40 for own, each in zip(sums, weights, strict=True)]


def rmsprop(g, state, t):
    state[1] = 0.8 * state[1] + 0.2 * g * g
    return g / (np.sqrt(state[1]) + 0.01)


def adam(g, state, t):
    state[:] = 0.9 * state[0] + 0.1 * g, 0.95 * state[1] + 0.05 * g * g
    return state[0] / (1 - 0.9**t) / (np.sqrt(state[1] / (1 - 0.95**t)) + 0.001)


@pytest.mark.parametrize(
    ("text", "direction", "rate", "l1"),
    [
        ("train rmsprop batch 40 beta2 0.8 epsilon 0.01", rmsprop, lambda e: 0.05, 0),
        ("train adam batch 40 beta2 0.95 epsilon 0.001", adam, lambda e: 0.05, 0),
        ("train gd schedule inverse 0.5", lambda g, *_: g, lambda e: 0.05 / (1 + 0.5 * e), 0),
        ("train gd schedule exponential 0.9", lambda g, *_: g, lambda e: 0.05 * 0.9**e, 0),
        ("regularize l1 3; train gd", lambda g, *_: g, lambda e: 0.05, 3),
        ("regularize l1 3; train adam batch 40 beta2 0.95 epsilon 0.001", adam, lambda e: 0.05, 3),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_each_method_takes_the_steps_of_its_definition(text, direction, rate, l1):
    spec = nnspec.parse(f"{NETWORK}; {text} rate 0.05 epochs 12")
    thetas, states = [each.copy() for each in spec.model(X, Y).weights], [[0, 0], [0, 0]]
    for epoch in range(12):
        for theta, g, state in zip(thetas, cost_and_gradients(thetas, l1)[1], states, strict=True):
            theta -= rate(epoch) * direction(g, state, epoch + 1)
    model = nnspec.parse(spec.train(X, Y).text()).model()
    np.testing.assert_allclose(unroll(model.weights), unroll(thetas), 1e-5, 1e-7)
    assert model.cost(X, Y) == pytest.approx(cost_and_gradients(thetas, l1)[0], 1e-5)


def test_a_decaying_rate_changes_only_between_epochs():
    def bias(options):
        text = f"layers 1 -> 1 linear; weights zeros; column y quantity; train sgd rate 0.5 batch 2 {options}"
        return nnspec.parse(text).train(np.zeros((6, 1)), np.ones(6)).weights[0][0, 0]

    assert bias("epochs 2 schedule inverse 1") == pytest.approx(1 - 0.5**3 * 0.75**3)


@pytest.mark.parametrize("text", ["regularize l1 2", "dropout 10%, 60%", "regularize l1 2; dropout 30%"])
def test_the_gradient_check_passes(text):
    assert nnspec.parse(f"layers 3 -> 5 tanh -> 4 tanh -> 1 linear; {text}").gradcheck(X, Y).ok


@pytest.mark.parametrize("method", ["lbfgs", ""])
def test_l1_all_but_drops_a_useless_input(method):
    theta = nnspec.parse(f"layers 3 -> 1; regularize l1 4; train {method}").train(X, Y).weights[0][0]
    assert abs(theta[3]) < 0.02 < abs(theta[2])


def test_a_report_needs_no_trace_of_l1(tmp_path):
    nnspec.parse(f"{NETWORK}; regularize l1 1; train gd epochs 3").report(tmp_path / "r.html", X, Y)
    assert "regularize l1 1" in (tmp_path / "r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("start", "variance"), [("he", 2 / 300), ("glorot", 2 / 500), ("normal 0.01", 1e-4)])
def test_named_starts_are_normal_with_no_bias(start, variance):
    theta = nnspec.parse(f"layers 300 -> 200; weights {start}").model().weights[0]
    assert not theta[:, 0].any() and theta[:, 1:].var() == pytest.approx(variance, 0.03)
    assert np.mean(abs(theta[:, 1:]) > 2 * variance**0.5) == pytest.approx(0.0455, abs=0.004)


def test_he_keeps_the_inputs_scaled():
    model = nnspec.parse("layers 3 -> 8 relu -> 1; weights he; train gd epochs 300").train(1000 * X + 5000, Y)
    assert model.evaluate(1000 * X + 5000, Y)["r2"] > 0.9


def test_each_layer_drops_its_own_share():
    network = nnspec.parse("layers 1 -> 900 tanh -> 800 tanh -> 1 linear; weights normal 0.05").model()
    network = network.members[0].network
    _, sums = Backprop(network, Examples(np.ones((1, 1)), np.ones((1, 1))), 0, (0.2, 0.5)).sums(
        unroll(network.thetas)
    )
    dropped = [np.mean(sums[start : start + units] == 0) for start, units in ((0, 900), (1800, 800))]
    assert dropped == pytest.approx([0.2, 0.5], abs=0.05)


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("layers 2 -> 1; train gd decay_rate 1", "schedule inverse"),
        ("W1 = [20 20]\nb1 = [-30]", r"layers 2 -> 1; weights \[-30 20 20\]`"),
        (
            "b1 = [[1], [2]]\nW1 = [[3, 4], [5, 6]]\nW2 = [7 8]\nb2 = 9",
            r"weights \[1 3 4; 2 5 6\] \| \[9 7 8\]",
        ),
        ("train adam eps 1e-7", "`epsilon`"),
        ("train rmsprop beta 0.9", "`beta2`"),
        ("train gd lr_decay 0.1", "schedule inverse"),
        ("train gd schedule exponential 1.5", "schedule exponential 0.95"),
        ("layers 2 -> 3 -> 1; weights xavier", "`glorot`"),
        ("W1 = [20 20]", "write it like"),
        ("layers 2 -> 3 -> 1\nkeep_prob = 0.86", "dropout 14%"),
        ("layers 2 -> 3 -> 1; dropout 10%, 20%", "give one for each"),
        ("xyzzy", r"the nearest are `\w+`, `\w+`, `\w+`$"),
    ],
)
def test_a_suggested_fix_keeps_what_was_meant(text, fix):
    with pytest.raises(SpecError, match=fix):
        nnspec.parse(text)
