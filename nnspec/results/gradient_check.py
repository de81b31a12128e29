"""A cost and its claimed gradient -> their comparison with central differences."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from nnspec.dataset import Dataset, row_weights
from nnspec.features.encoder import Encoder
from nnspec.ir.model import ModelIR
from nnspec.ir.network import Layer, Network, roll, unroll
from nnspec.ir.recipe import Recipe
from nnspec.kernels.backprop import Backprop, Objective, penalised_sizes
from nnspec.kernels.examples import Examples
from nnspec.kernels.forward import Forward, layer_values
from nnspec.kernels.threads import parallel_map
from nnspec.maths.derivative import kinks
from nnspec.maths.formula import Formula, evaluate
from nnspec.train.bounds import bounds_of
from nnspec.train.laws import scaled, with_usual_values

# (unrolled indices, e) -> (differences, whether each nudge crossed a kink)
Differences = Callable[[np.ndarray, float], tuple[np.ndarray, np.ndarray]]


EPSILON = 1e-4
SAMPLED_WEIGHTS = 1000
SAMPLED_ROWS = 200
_MADE_UP_ROWS = 8
_TOLERANCE = 1e-6  # of a weight's gradient
_ROUNDING = 50 * float(np.finfo(np.float64).eps)  # of the cost
# Differences prove nothing once their error passes both this share of the largest derivative and the floor.
_RESOLUTION, _RESOLUTION_FLOOR = 1e-4, 1e-6
_STACK_ENTRIES = 2**18  # nudged values at a time, so that they stay in cache

EpsilonFault = Literal["too small", "too large"]
_CAUSES = {
    "too small": "rounding swamps the difference between the two costs",
    "too large": "the cost bends too much over the nudge",
}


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
    epsilon: float = EPSILON
    epsilon_fault: EpsilonFault | None = None  # then the check has failed, and blames no weight
    weights_sampled: bool = False
    rows_sampled: bool = False
    rows: int = 0  # how many were used
    member: int = 0  # of the model: the first that fails, or else the first

    @property
    def summary(self) -> str:
        if not self.checked:
            return "no weight could be checked, since every nudge crossed a kink"
        found = f"relative difference {self.relative_difference:.1e}"
        if self.epsilon_fault:
            return f"epsilon {self.epsilon:g} is {self.epsilon_fault}: {_CAUSES[self.epsilon_fault]}; {found}"
        return found

    def as_dict(self) -> dict[str, Any]:
        """For JSON."""
        difference = self.relative_difference if math.isfinite(self.relative_difference) else None
        found = {"relative_difference": difference, "checked": self.checked, "skipped": self.skipped}
        return found | ({"epsilon": self.epsilon_fault} if self.epsilon_fault else {})


def check_model(
    model: ModelIR, dataset: Dataset, epsilon: float = EPSILON, everything: bool = False
) -> GradientCheck:
    """Each member is trained on its own cost, so each is checked on its own."""
    examples, checks = rows_to_check(model, dataset), []
    for number, member in enumerate(model.members):
        check = check_network(member.network, dataset.spec.recipe, examples, epsilon, everything)
        checks.append(replace(check, member=number))
    return next((check for check in checks if not check.ok), checks[0])


def rows_to_check(model: ModelIR, dataset: Dataset) -> Examples:
    """The dataset's own rows in float64 or, where it has none, a few random ones."""
    if table := dataset.train or dataset.test:
        encoder = Encoder(model.pipeline, model.last_layer)
        table = encoder.labelled(table)
        weights = row_weights(dataset, table) if dataset.train else None
        return encoder.examples(table, "float64", weights=weights)
    random, sizes = np.random.default_rng(dataset.spec.recipe.seed), model.members[0].network.sizes
    if law := model.pipeline.law:
        inputs, wanted, given = (
            0.1 + 0.8 * random.random((_MADE_UP_ROWS, len(each)))
            for each in (range(sizes[0]), law.outputs, law.columns)
        )
        return Examples(inputs, wanted, given=given)
    targets = (
        random.integers(sizes[-1], size=_MADE_UP_ROWS) if sizes[-1] > 1 else random.random((_MADE_UP_ROWS, 1))
    )
    return Examples(random.random((_MADE_UP_ROWS, sizes[0])), targets)


def check_network(
    network: Network, recipe: Recipe, examples: Examples, epsilon: float = EPSILON, everything: bool = False
) -> GradientCheck:
    """Check the compiled backpropagation, in float64. Big jobs are sampled unless `everything` is set."""
    network = replace(network, precision="float64")
    if network.law and network.loss:  # so that one nudge suits parameters of any size
        network = scaled(network, with_usual_values(network.law, network.loss, examples))
    theta = unroll(network.thetas)
    generator = np.random.default_rng(recipe.seed)
    rows_sampled = not everything and len(examples) > SAMPLED_ROWS
    if rows_sampled:
        examples = examples.take(np.sort(generator.choice(len(examples), SAMPLED_ROWS, replace=False)))
    examples = replace(examples, inputs=np.asarray(examples.inputs, np.float64))
    weights_sampled = not everything and len(theta) > SAMPLED_WEIGHTS
    indices = _sample_weights(network, generator) if weights_sampled else np.arange(len(theta))

    smoothing = (recipe.train.smoothing or 0.0) if recipe.train else 0.0
    backprop = Backprop(network, examples, smoothing, recipe.dropout or 0.0, recipe.seed)
    penalty = 0.0 if network.penalty == "auto" else network.penalty or 0.0
    objective = Objective(backprop, len(examples), network.shapes, penalty, is_l1=network.is_l1)
    if not network.biases:
        indices = indices[objective.penalised[indices] > 0]
    if bounds := bounds_of(network, None):
        indices = indices[(bounds.low < bounds.high)[indices]]
    if recipe.dropout or network.law:
        differences = _by_whole_passes(network, objective, theta)
    else:
        differences = _stacked(network, objective, theta, examples.expanded(), smoothing)
    cost, gradient = objective.cost_and_gradient(theta)
    check = _compare(differences, max(abs(cost), 1.0), gradient, indices, epsilon)
    return replace(check, weights_sampled=weights_sampled, rows_sampled=rows_sampled, rows=len(examples))


def check_function(
    cost: Callable[[np.ndarray], float],
    gradient: Callable[[np.ndarray], ArrayLike] | ArrayLike,
    theta: ArrayLike,
    epsilon: float = EPSILON,
) -> GradientCheck:
    """Check any function of a vector against its gradient, given as a function or as its value at theta."""
    theta = np.array(theta, np.float64).ravel()
    claimed = np.array(gradient(theta.copy()) if callable(gradient) else gradient, np.float64).ravel()
    if len(claimed) != len(theta):
        raise ValueError(f"The gradient has {len(claimed)} entries but theta has {len(theta)}.")
    if not 0 < epsilon < math.inf:
        raise ValueError("epsilon must be a number above 0, such as 1e-4.")
    # A cost near 0 may be made of larger terms, which show in its derivative or its bend.
    nudge = EPSILON * np.cos(np.arange(len(theta)))
    down, here, up = (cost(theta + side * nudge) for side in (-1, 0, 1))
    size = max(abs(here), min(1.0, abs(up - down) / EPSILON + abs(up + down - 2 * here) / EPSILON**2))
    return _compare(_one_at_a_time(cost, theta), size, claimed, np.arange(len(theta)), epsilon)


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
    differences: Differences, size: float, gradient: np.ndarray, indices: np.ndarray, epsilon: float
) -> GradientCheck:
    """`size` is that of the terms that make up the cost."""
    numeric, kinked = differences(indices, epsilon)
    indices, numeric = indices[~kinked], numeric[~kinked]
    analytic = gradient[indices]
    rounding = _ROUNDING * size / epsilon
    largest = float(np.minimum(np.abs(numeric), np.abs(analytic)).max(initial=0))
    resolution = max(_RESOLUTION * largest, _RESOLUTION_FLOOR * min(size, 1.0))
    allowed = _TOLERANCE * np.abs(numeric) + rounding
    wrong = ~(np.abs(numeric - analytic) <= allowed)
    fault: EpsilonFault | None = None
    if rounding > max(resolution, _RESOLUTION * np.abs(numeric).max(initial=0)) or math.isinf(1 / epsilon):
        fault = "too small"
    elif wrong.any():
        # Central differences are off by e^2 J'''/6, which swamps a gradient near zero. Halving e shows it.
        usual = min(epsilon, EPSILON)
        whole, half, quarter = (differences(indices[wrong], usual / parts)[0] for parts in (1, 2, 4))
        rough, fine = half + (half - whole) / 3, quarter + (quarter - half) / 3
        rounding = _ROUNDING * size / usual
        doubt = np.abs(fine - (numeric[wrong] if epsilon > EPSILON else rough))
        if doubt.max() > max(resolution, _RESOLUTION * np.abs(fine).max()) + 6 * rounding:
            fault = "too large"
        wrong[wrong] = ~(
            np.abs(fine - analytic[wrong]) <= allowed[wrong] + 6 * rounding + np.abs(fine - rough)
        )
    gap, total = np.sqrt(np.sum((numeric - analytic) ** 2)), np.sqrt(np.sum((numeric + analytic) ** 2))
    return GradientCheck(
        relative_difference=float(gap / (total or gap) if gap else 0.0),
        ok=len(indices) > 0 and not fault and not wrong.any(),
        checked=len(indices),
        skipped=int(kinked.sum()),
        indices=indices,
        numeric=numeric,
        analytic=analytic,
        wrong=wrong & (fault is None),
        epsilon=epsilon,
        epsilon_fault=fault,
    )


def _one_at_a_time(cost: Callable[[np.ndarray], float], theta: np.ndarray) -> Differences:
    def differences(indices: np.ndarray, epsilon: float) -> tuple[np.ndarray, np.ndarray]:
        up, down = (_nudged_costs(cost, theta, indices, nudge) for nudge in (epsilon, -epsilon))
        return (up - down) / (2 * epsilon), np.zeros(len(indices), bool)

    return differences


def _by_whole_passes(network: Network, objective: Objective, theta: np.ndarray) -> Differences:
    """Only the kernel knows a dropout mask or a law, so each nudge runs it whole. The costs tell kinks."""
    has_bent_law = network.law and any(map(kinks, network.law.formulas))
    if not (has_bent_law or network.is_l1 or _loss_kinks(network) or any(_activation_kinks(network))):
        return _one_at_a_time(objective.cost, theta)

    def differences(indices: np.ndarray, epsilon: float) -> tuple[np.ndarray, np.ndarray]:
        cost = objective.cost(theta)
        up, half_up, half_down, down = (
            _nudged_costs(objective.cost, theta, indices, share * epsilon) for share in (1, 0.5, -0.5, -1)
        )
        # A smooth cost's third differences are of order e^3; a kink's are of order e.
        bends = np.abs(up - 3 * half_up + 3 * cost - half_down) + np.abs(
            half_up - 3 * cost + 3 * half_down - down
        )
        return (up - down) / (2 * epsilon), bends > 1e-7 * epsilon * max(abs(cost), 1.0)

    return differences


def _nudged_costs(
    cost: Callable[[np.ndarray], float], theta: np.ndarray, indices: np.ndarray, nudge: float
) -> np.ndarray:
    costs = np.empty(len(indices))
    for place, index in enumerate(indices):
        nudged = theta.copy()
        nudged[index] += nudge
        costs[place] = cost(nudged)
    return costs


def _stacked(
    network: Network, objective: Objective, theta: np.ndarray, examples: Examples, smoothing: float
) -> Differences:
    """Many nudges in one pass.

    Nudging the weight from input k to unit u moves only that unit's z, by e * a[:, k]. So each nudge becomes
    a copy of the rows with that one change, and the copies run through the rest of the network together.
    """
    thetas = roll(theta, network.shapes)
    sums = layer_values(network, thetas, examples.inputs, before_activation=True)
    values = [examples.inputs, *layer_values(network, thetas, examples.inputs)]
    starts = np.cumsum([0, *(each.size for each in thetas)])

    def differences(indices: np.ndarray, epsilon: float) -> tuple[np.ndarray, np.ndarray]:
        changes, kinked = np.zeros(len(indices)), np.zeros(len(indices), bool)
        for layer, z in enumerate(sums):
            places = np.flatnonzero((starts[layer] <= indices) & (indices < starts[layer + 1]))
            columns, units = np.divmod(indices[places] - starts[layer], z.shape[1])
            rest = _Rest(network, thetas, sums, layer, examples, smoothing)
            nudges = epsilon * np.vstack([np.ones(len(z)), values[layer].T])
            order, size = np.argsort(units, kind="stable"), max(8, _STACK_ENTRIES // (2 * rest.z.size))
            stacks = [order[first : first + size] for first in range(0, len(order), size)]
            results = parallel_map(partial(rest.changes, nudges), [(columns[n], units[n]) for n in stacks])
            for stack, result in zip(stacks, results, strict=True):
                changes[places[stack]], kinked[places[stack]] = result
        weights = theta[indices]
        up, down = (penalised_sizes(weights + each, objective.is_l1) for each in (epsilon, -epsilon))
        penalised = objective.penalty * objective.penalised[indices]
        kinked |= objective.is_l1 & (penalised > 0) & (np.abs(weights) < epsilon)
        return (changes + penalised * (up - down)) / (2 * epsilon * objective.rows), kinked

    return differences


class _Rest:
    """What follows a nudge in one layer.

    It is a network whose inputs are the next layer's z as it was, and how far each nudged unit's value moved.
    The last layer has no next one, so there they are its own z and how far that moved.
    """

    def __init__(
        self,
        network: Network,
        thetas: list[np.ndarray],
        sums: list[np.ndarray],
        layer: int,
        examples: Examples,
        smoothing: float,
    ) -> None:
        first = min(layer + 1, len(thetas) - 1)
        self._own_z, self.z = np.ascontiguousarray(sums[layer].T), sums[first]
        self._network, self._later = replace(network, layers=network.layers[first:]), thetas[first + 1 :]
        self._examples, self._smoothing = examples, smoothing
        self._unit = None
        self._own_kinks: tuple[Formula, ...] = ()
        self._links = np.eye(self.z.shape[1])
        if first > layer:
            alone = replace(network, inputs=1, layers=(Layer(1, network.activations[layer]),))
            self._unit, self._own_kinks = Forward(alone, [np.eye(1, 2, 1)]), _activation_kinks(alone)[0]
            self._links = thetas[first][:, 1:]
        self._activation_kinks, self._loss_kinks = _activation_kinks(self._network), _loss_kinks(network)

    def changes(self, nudges: np.ndarray, chosen: tuple[np.ndarray, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Per weight, the summed loss nudged up less that nudged down, and whether a kink lay between."""
        columns, units = chosen
        weights, rows = np.nonzero(nudges[columns])  # a row whose input is 0 does not move
        if not len(rows):
            return np.zeros(len(units)), np.zeros(len(units), bool)
        moves = nudges[columns[weights], rows] * np.array([[1], [-1], [0]])
        own_z = self._own_z[units[weights], rows] + moves
        if self._unit:
            values = self._unit.outputs(own_z.reshape(-1, 1)).reshape(3, -1)
            moves = values - values[2]
        nudged, slots = np.unique(units, return_inverse=True)
        width, both = self.z.shape[1], np.concatenate([rows, rows])
        inputs = np.pad(self.z, ((0, 0), (0, len(nudged)))).take(both, axis=0)
        inputs.reshape(2, len(rows), -1)[:, np.arange(len(rows)), width + slots[weights]] = moves[:2]
        network = replace(self._network, inputs=inputs.shape[1])
        thetas = [np.hstack([np.eye(width, width + 1, 1), self._links[:, nudged]]), *self._later]
        stack = Examples(inputs, self._examples.targets[both])
        up, down = Backprop(network, stack, self._smoothing).row_losses(unroll(thetas)).reshape(2, -1)
        change = up - down if self._examples.weights is None else (up - down) * self._examples.weights[rows]
        switches = [evaluate(kink, z=own_z[:2].reshape(-1, 1)) for kink in self._own_kinks]
        crossed = np.zeros(len(rows), bool)
        for switch in switches + self._switches(network, thetas, stack):
            crossed |= np.not_equal(*np.split(switch > 0, 2)).any(axis=1)
        return np.bincount(weights, change, len(units)), np.bincount(weights, crossed, len(units)) > 0

    def _switches(self, network: Network, thetas: list[np.ndarray], stack: Examples) -> list[np.ndarray]:
        """Values whose signs say which branch each row takes at each kink."""
        switches = []
        if any(self._activation_kinks):
            sums = layer_values(network, thetas, stack.inputs, before_activation=True)
            layers = zip(self._activation_kinks, sums, strict=True)
            switches += [evaluate(kink, z=z) for formulas, z in layers for kink in formulas]
        if self._loss_kinks:
            h = Forward(network, thetas).outputs(stack.inputs)
            y = (1 - self._smoothing) * stack.dense_targets(h.shape[1]) + self._smoothing / stack.classes(
                network
            )
            switches += [evaluate(kink, h=h, y=y) for kink in self._loss_kinks]
        return switches


def _activation_kinks(network: Network) -> list[tuple[Formula, ...]]:
    return [kinks(each.formula) if each.formula else () for each in network.activations]


def _loss_kinks(network: Network) -> tuple[Formula, ...]:
    assert network.loss is not None
    return kinks(network.loss.formula())
