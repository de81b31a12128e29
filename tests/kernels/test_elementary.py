import math

import numpy as np
import pytest
from scipy import special

from nnspec.ir.network import Layer, Network
from nnspec.kernels.forward import Forward
from nnspec.maths.activations import Activation
from nnspec.maths.formula import formula_of

UNITS_IN_THE_LAST_PLACE = 4
SMALL = np.geomspace(1e-30, 1, 2000)
AROUND_ZERO = np.concatenate([np.linspace(-80, 80, 20_001), np.linspace(-3, 3, 20_001), SMALL, -SMALL])


def compiled(build, values, precision):
    network = Network(1, (Layer(1, Activation("f", formula_of(build, "z"))),), precision=precision)
    return Forward(network, [np.array([[0.0, 1.0]])]).outputs(np.asarray(values, precision)[:, None])[:, 0]


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize(
    ("name", "exact", "values", "floor"),
    [
        ("exp", np.exp, AROUND_ZERO, 0),
        ("tanh", np.tanh, AROUND_ZERO, 0),
        ("sigmoid", special.expit, AROUND_ZERO, 0),
        ("softplus", lambda z: np.logaddexp(0, z), AROUND_ZERO, 0),
        ("erf", special.erf, AROUND_ZERO, 0),
        (
            "log",
            np.log,
            np.concatenate([np.geomspace(1e-44, 1e38, 20_000), np.linspace(0.4, 2.1, 20_000)]),
            0,
        ),
        ("sin", np.sin, AROUND_ZERO * 10, 1),
        ("cos", np.cos, AROUND_ZERO * 10, 1),
    ],
)
def test_error_bound(name, exact, values, floor, precision):
    values = values.astype(precision)
    expected = exact(values.astype(np.float64))
    error = np.abs(compiled(lambda z: z.apply(name), values, precision) - expected)
    assert (
        error <= UNITS_IN_THE_LAST_PLACE * np.finfo(precision).eps * np.maximum(abs(expected), floor)
    ).all()


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("exp", [0, 0, 1, math.inf, math.inf]),
        ("tanh", [-1, -1, 0, 1, 1]),
        ("sigmoid", [0, 0, 0.5, 1, 1]),
        ("softplus", [0, 0, math.log(2), 1e4, math.inf]),
        ("erf", [-1, -1, 0, 1, 1]),
        ("log", [math.nan, math.nan, -math.inf, math.log(1e4), math.inf]),
        ("step", [0, 0, 1, 1, 1]),
    ],
)
def test_extremes_and_nan(name, expected, precision):
    values = compiled(lambda z: z.apply(name), [-math.inf, -1e4, 0, 1e4, math.inf, math.nan], precision)
    np.testing.assert_allclose(values, [*expected, math.nan], rtol=3e-7)


def test_powers():
    values = np.array([-2, -0.5, 0.25, 3])
    polynomial = compiled(
        lambda z: z.apply("pow", z.tape.number(4) - 1) + z.apply("pow", -2), values, "float64"
    )
    np.testing.assert_allclose(polynomial, values**3 + values**-2, rtol=1e-15)
    np.testing.assert_allclose(
        compiled(lambda z: z.apply("pow", 1.5), [0, 0.25, 3], "float64"), [0, 0.125, 3**1.5]
    )
