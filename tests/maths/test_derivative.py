import numpy as np
import pytest

from nnspec.language import parse
from nnspec.maths.activations import ACTIVATIONS, RELU, SIGMOID, TANH
from nnspec.maths.derivative import derivative, kinks
from nnspec.maths.formula import PRIMITIVES, evaluate
from nnspec.maths.losses import CROSS_ENTROPY, LOSSES, Loss, loss_and_delta

POINTS = np.linspace(-2.9, 3.1, 38)  # none is at a kink
OPERANDS = ("z * z / 4 + 0.3", "sin(2 * z)", "cos(z) - z")


def formula(text):
    return parse(f"activation f(z) = {text}; layers 1 -> 1 f").network.layers[0].activation.formula


def central_difference(formula, **others):
    above, below = (evaluate(formula, z=POINTS + step, **others) for step in (1e-6, -1e-6))
    return (above - below) / 2e-6


@pytest.mark.parametrize(
    "text",
    [
        *(f"{name}({', '.join(OPERANDS[:count])})" for name, count in PRIMITIVES.items()),
        *(f"{name}(z)" for name in ACTIVATIONS if name != "softmax"),
        *("z^3", "2^z", "1 / z", "abs(z)", "3 - z", "pick(z, z, exp(z) - 1)", "z * tanh(softplus(z))"),
        # Flat below 0, where the outer slope is infinite.
        *("sqrt(relu(z))", "relu(z)^0.5", "sqrt(z * step(z))", "sqrt(relu(z) + relu(z - 1))"),
    ],
)
def test_slopes_match_central_differences(text):
    slope = evaluate(derivative(formula(text), "z"), z=POINTS)
    np.testing.assert_allclose(slope, central_difference(formula(text)), 1e-6, 1e-8, equal_nan=False)


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("y", [0, 0.3, 1])
def test_deltas_match_central_differences(name, y):
    y, loss = y or 0.01 * (name == "gamma"), Loss(name, {"huber": 0.5, "quantile": 0.9}.get(name))
    for activation in LOSSES[name].activations or [SIGMOID, TANH, ACTIVATIONS["silu"]]:
        if activation.formula:
            value, delta = loss_and_delta(activation, loss)
            wanted = central_difference(value, y=y)
            np.testing.assert_allclose(evaluate(delta, z=POINTS, y=y), wanted, 1e-6, 1e-8, equal_nan=False)


def test_cross_entropy_stays_finite_where_the_sigmoid_saturates():
    value, delta = loss_and_delta(SIGMOID, CROSS_ENTROPY)
    z, y = [1000, 1000, -1000, 0], [1, 0, 1, 1]
    np.testing.assert_allclose(evaluate(value, z=z, y=y), [0, 1000, 1000, np.log(2)])
    np.testing.assert_allclose(evaluate(delta, z=z, y=y), [0, 1, -1, -0.5])


def test_huber_turns_from_squared_to_absolute():
    losses = evaluate(Loss("huber", 2).formula(), h=[1, -2, 5], y=0)
    assert losses.tolist() == [0.5, 2, 8]


def test_kinks_change_sign_where_the_branch_changes():
    assert kinks(SIGMOID.formula) == ()
    (kink,) = kinks(RELU.formula)
    assert np.sign(evaluate(kink, z=[-1, 0, 1])).tolist() == [-1, 0, 1]
