import numpy as np
import pytest

from nnspec.train.methods.descent import _Memory


@pytest.mark.parametrize("sizes", [[40], [25, 9, 6]])
@pytest.mark.parametrize("steps", [1, 7, 45])
def test_the_direction_is_that_of_dense_bfgs_updates(sizes, steps):
    """Nocedal and Wright's equation 6.17, over the last 30 steps."""
    random, memory, pairs = np.random.default_rng(steps), _Memory(sizes), []
    curvature = np.repeat(10.0 ** np.arange(len(sizes)), sizes) * random.uniform(1, 3, 40)
    for s in random.normal(size=(steps, 40)):
        pairs.append((s, curvature * s))
        memory.add(*pairs[-1])
    s, y = pairs[-1]
    lengths = [[np.linalg.norm(part) for part in np.split(each, np.cumsum(sizes)[:-1])] for each in (s, y)]
    diagonal = np.repeat(np.divide(*lengths), sizes)
    inverse = np.diag(diagonal * (s @ y) / (y @ (diagonal * y)))
    for s, y in pairs[-30:]:
        turn = np.eye(40) - np.outer(s, y) / (s @ y)
        inverse = turn @ inverse @ turn.T + np.outer(s, s) / (s @ y)
    gradient = random.normal(size=40)
    np.testing.assert_allclose(memory.direction(gradient), -inverse @ gradient, atol=1e-11)


def test_a_layer_with_no_gradient_stays_and_spoils_no_other():
    memory = _Memory([2, 2])
    memory.add(np.array([0, 0, 1.0, 1]), np.array([0, 0, 2.0, 2]))
    np.testing.assert_allclose(memory.direction(np.array([0, 0, 4.0, -6])), [0, 0, -2, 3])
