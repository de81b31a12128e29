"""A cost and its claimed gradient -> their comparison with central differences."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from nnspec.gradient_check.differences import Differences, one_at_a_time, stacked, with_dropout
from nnspec.ir.initial_weights import initial_thetas
from nnspec.ir.network import Network, unroll
from nnspec.ir.spec import Spec
from nnspec.kernels.backprop import Backprop
from nnspec.kernels.examples import Examples
from nnspec.kernels.objective import Objective

SAMPLED_WEIGHTS = 1000
SAMPLED_ROWS = 200
_TOLERANCE = 1e-6  # of a weight's gradient
_ROUNDING = 50 * float(np.finfo(np.float64).eps)  # of the cost


@dataclass(frozen=True, eq=False)
class GradientCheck:
    relative_difference: float  # |numeric - analytic| / |numeric + analytic|
    ok: bool
    checked: int
    skipped: int  # weights whose nudge crossed a kink
    # One entry per checked weight:
    indices: np.ndarray  # in the unrolled vector
    numeric: np.ndarray
    analytic: np.ndarray
    wrong: np.ndarray  # True where the two differ by more than the differences' own error
    weights_sampled: bool = False
    rows_sampled: bool = False
    rows: int = 0  # how many were used


def check_gradient(
    spec: Spec, examples: Examples, epsilon: float = 1e-4, everything: bool = False
) -> GradientCheck:
    """Check the compiled backpropagation, in float64. Big jobs are sampled unless `everything` is set."""
    recipe = spec.recipe
    theta = unroll(initial_thetas(spec.network, recipe.seed))
    network = replace(spec.network, precision="float64")
    generator = np.random.default_rng(recipe.seed)
    rows_sampled = not everything and len(examples) > SAMPLED_ROWS
    if rows_sampled:
        examples = examples.take(np.sort(generator.choice(len(examples), SAMPLED_ROWS, replace=False)))
    examples = replace(examples, inputs=np.asarray(examples.inputs, np.float64))
    weights_sampled = not everything and len(theta) > SAMPLED_WEIGHTS
    indices = _sample_weights(network, generator) if weights_sampled else np.arange(len(theta))

    smoothing = (recipe.train and recipe.train.smoothing) or 0.0
    backprop = Backprop(network, examples, smoothing, recipe.dropout or 0.0, recipe.seed)
    penalty = 0.0 if network.penalty == "auto" else network.penalty or 0.0
    objective = Objective(backprop, len(examples), network.shapes, penalty)
    if recipe.dropout:
        differences = with_dropout(network, objective, theta)
    else:
        differences = stacked(network, objective, theta, examples, smoothing)
    check = _compare(differences, *objective.cost_and_gradient(theta), indices, epsilon)
    return replace(check, weights_sampled=weights_sampled, rows_sampled=rows_sampled, rows=len(examples))


def check_function(
    cost: Callable[[np.ndarray], float],
    gradient: Callable[[np.ndarray], ArrayLike] | ArrayLike,
    theta: ArrayLike,
    epsilon: float = 1e-4,
) -> GradientCheck:
    """Check any function of a vector against its gradient, given as a function or as its value at theta."""
    theta = np.array(theta, np.float64).ravel()
    claimed = np.array(gradient(theta.copy()) if callable(gradient) else gradient, np.float64).ravel()
    if len(claimed) != len(theta):
        raise ValueError(f"The gradient has {len(claimed)} entries but theta has {len(theta)}.")
    return _compare(one_at_a_time(cost, theta), cost(theta.copy()), claimed, np.arange(len(theta)), epsilon)


def _sample_weights(network: Network, generator: np.random.Generator) -> np.ndarray:
    """As many from each layer, with biases among them, so that no small part goes unchecked."""
    quota, start, chosen = max(SAMPLED_WEIGHTS // len(network.layers), 10), 0, []
    for units, columns in network.shapes:
        biases = generator.choice(units, min(units, quota // 10), replace=False)
        others = units * (columns - 1)
        weights = generator.choice(others, min(others, quota - len(biases)), replace=False)
        chosen += [start + biases, start + units + weights]
        start += units * columns
    return np.sort(np.concatenate(chosen))


@np.errstate(all="ignore")
def _compare(
    differences: Differences, cost: float, gradient: np.ndarray, indices: np.ndarray, epsilon: float
) -> GradientCheck:
    numeric, kinked = differences(indices, epsilon)
    indices, numeric = indices[~kinked], numeric[~kinked]
    analytic = gradient[indices]
    allowed = _TOLERANCE * np.abs(numeric) + _ROUNDING * max(abs(cost), 1.0) / epsilon
    wrong = ~(np.abs(numeric - analytic) <= allowed)
    if wrong.any():
        # Central differences are off by e^2 J'''/6, which swamps a gradient near zero. Halving e shows it.
        finer, _ = differences(indices[wrong], epsilon / 2)
        change = finer - numeric[wrong]
        wrong[wrong] = ~(np.abs(finer + change / 3 - analytic[wrong]) <= 3 * allowed[wrong] + np.abs(change))
    gap, size = np.sqrt(np.sum((numeric - analytic) ** 2)), np.sqrt(np.sum((numeric + analytic) ** 2))
    return GradientCheck(
        relative_difference=float(gap / (size or gap) if gap else 0.0),
        ok=len(indices) > 0 and not wrong.any(),
        checked=len(indices),
        skipped=int(kinked.sum()),
        indices=indices,
        numeric=numeric,
        analytic=analytic,
        wrong=wrong,
    )
