"""The size and kind of the data -> the plans worth trying. This is the whole rule of a bare `train`.

A ladder is a list of plans, each freer or longer than the last. Validation decides how far to climb, so
noisy data stops early and cheaply, and time goes where it pays. Limits count work, never seconds.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from nnspec.ir.network import Network, Random
from nnspec.ir.recipe import MINI_BATCH_METHODS, OPTION_METHODS, Training
from nnspec.ir.sources import Share
from nnspec.ir.spec import SpecIR
from nnspec.maths.activations import ACTIVATIONS, TANH
from nnspec.maths.losses import CROSS_ENTROPY, SQUARED
from nnspec.train.plans import Hidden, Plan
from nnspec.train.size import numbers_in_pipeline
from nnspec.train.splits import LARGE_ROWS, SMALL_ROWS, Division, Split

_WORK = 8e10  # rows x weights x epochs of one plan on 15,000 rows; it grows as the rows' cube root
_LM_WEIGHTS = 600
_LITTLE_NOISE = 0.02  # a validation cost on a scaled quantity; an R2 of 0.96
_SILU = ACTIVATIONS["silu"]


@dataclass(frozen=True)
class Task:
    """All that the rule may look at."""

    spec: SpecIR
    stated_network: Network
    has_one_class: bool
    rows: int
    open_layers: bool
    room: float  # for weights, within the budget

    @staticmethod
    def of(split: Split) -> Task:
        dataset, outputs = split.dataset, split.pipeline.outputs
        has_one_class = len(outputs) == 1 and bool(outputs[0].categories)
        # A fold may clip a column that all the rows do not, which takes one more number.
        taken = dataset.spec.recipe.budget and numbers_in_pipeline(split.pipeline) + len(
            split.pipeline.inputs
        )
        room = (dataset.spec.recipe.budget or math.inf) - (taken or 0)
        return Task(dataset.spec, split.network, has_one_class, split.rows, dataset.open_layers, room)

    @property
    def stated(self) -> Training:
        return self.spec.recipe.train or Training()

    def network(self, plan: Plan) -> Network:
        return plan.network(self.stated_network)

    def allows(self, method: str) -> bool:
        if self.spec.recipe.dropout and method not in MINI_BATCH_METHODS:
            return False
        return all(method in OPTION_METHODS[name] for name in self._stated_options())

    def respecting_spec(self, plan: Plan) -> Plan:
        """What the spec states takes the place of a suggestion. Its penalty replaces every regulariser."""
        network, training = self.stated_network, plan.training
        if not self.open_layers:  # dropout could wreck a narrow layer
            plan = replace(plan, hidden=None, dropout=None)
        if self.spec.recipe.dropout is not None:
            plan = replace(plan, dropout=None)
        if network.penalty is not None:
            plan = replace(plan, penalty=None, dropout=None)
            if network.penalty or not self.spec.trained:
                training = replace(training, decay=None, smoothing=None)
        return self.within_budget(replace(plan, training=replace(training, **self._stated_options())))

    def within_budget(self, plan: Plan) -> Plan:
        members = plan.training.average or 1
        while (
            plan.hidden
            and plan.hidden.width > 1
            and members * (self.network(plan).weight_count + 1) > self.room
        ):
            plan = replace(plan, hidden=replace(plan.hidden, width=plan.hidden.width - 1))
        return plan

    def has_random_start(self, plan: Plan) -> bool:
        """Whether a second run could end somewhere else."""
        layers = self.network(plan).layers
        return len(layers) > 1 and any(isinstance(layer.weights, Random) for layer in layers)

    def _stated_options(self) -> dict:
        options = ((name, getattr(self.stated, name)) for name in OPTION_METHODS)
        return {name: value for name, value in options if value is not None and value is not False}


def named_plan(task: Task) -> Plan:
    """A named method gets layers where it has none, and nothing else."""
    if not task.open_layers:
        return Plan(task.stated)
    if task.stated.method in MINI_BATCH_METHODS:
        return task.within_budget(Plan(task.stated, _hidden(task, 128 if task.rows >= SMALL_ROWS else 64, 2)))
    plans = [Plan(task.stated, Hidden(width, 1, TANH)) for width in (24, 12, 6, 3)]
    fitting = (plan for plan in plans if task.network(plan).weight_count <= 2 * _LM_WEIGHTS)
    return task.within_budget(next(fitting, plans[-1]) if task.stated.method == "lm" else plans[0])


def exact_plan(task: Task) -> Plan:
    """For rows that are to be fitted, not generalised from."""
    training = Training("lbfgs") if task.allows("lbfgs") else Training("adam", rate=0.05, epochs=2000)
    return task.respecting_spec(Plan(training, Hidden(min(4 * task.stated_network.sizes[0], 64), 1, TANH)))


def first_ladder(task: Task, division: Division) -> list[Plan]:
    network = task.stated_network
    if (
        task.spec.members
    ):  # on bins a small step goes far, and the members were stopped before they overfitted
        plan = _adam_plans(task)[0]
        trainings = (replace(plan.training, rate=rate, decay=None) for rate in (3e-6, 3e-5, 1e-4, 3e-4, 1e-3))
        return _ladder(task, division, [replace(plan, training=each) for each in trainings])
    if task.open_layers or len(network.layers) > 1 or not task.allows("lbfgs"):
        return _ladder(task, division, _adam_plans(task))
    # Plain linear or logistic regression, with a penalty only where rows are scarce.
    penalties = (None,) if task.rows >= 10 * network.shapes[0][1] else (100.0, 10.0, 1.0, 0.1, 0.01)
    return _ladder(task, division, [Plan(Training("lbfgs"), penalty=each) for each in penalties])


def second_ladder(task: Task, division: Division, error: float) -> list[Plan]:
    """Plans of another kind. `error` is the best validation error of the first ladder."""
    network = task.stated_network
    if not task.open_layers:
        if len(network.layers) == 1 or task.spec.members:
            return []
        plans = [Plan(Training("lbfgs", epochs=200), penalty=each) for each in (1.0, 0.1, 0.01)]
        return _ladder(task, division, _lm_plans(task)) or _ladder(task, division, plans)
    _, middle, last = _adam_plans(task)
    if network.loss == SQUARED and error < _LITTLE_NOISE:
        plans = [replace(last, dropout=None)]
        return _ladder(task, division, _lm_plans(task)) or _ladder(task, division, plans)
    if task.rows >= SMALL_ROWS:
        return []
    firmer = replace(middle.training, decay=4 * (middle.training.decay or 0), smoothing=None)
    return _ladder(task, division, [replace(middle, training=firmer, dropout=0.2)])


def _adam_plans(task: Task) -> list[Plan]:
    rows, network = task.rows, task.stated_network
    largest = 256 if rows < 200_000 else 512
    batch = task.stated.batch or min(max(2 ** round(math.log2(rows / 32)), 16), largest)
    epochs = max(8, round(300 / math.ceil(rows / batch)))
    # So that an epoch shrinks the weights by the same share, however many steps it has.
    decay = min(5 * batch / rows, 1.0)
    rate = 0.003 if task.spec.trained else 0.01
    first = Training("adam", rate, batch=batch, epochs=epochs, schedule="cosine", decay=_rounded(decay))
    # Longer runs grow too sure of their classes, unless the labels are smoothed.
    smooths = network.loss == CROSS_ENTROPY and task.has_one_class
    middle = replace(first, epochs=4 * epochs, smoothing=0.05 if smooths and not task.spec.trained else None)
    last = replace(middle, epochs=16 * epochs, decay=_rounded(0.3 * decay))
    narrow = _hidden(task, 64, 2)
    wide = narrow if rows < SMALL_ROWS else _hidden(task, 128, 3)
    return [Plan(first, narrow, dropout=0.1), Plan(middle, wide, dropout=0.1), Plan(last, wide, dropout=0.05)]


def _rounded(value: float) -> float:
    return float(f"{value:.1g}")


def _lm_plans(task: Task) -> list[Plan]:
    network = task.stated_network
    if network.loss != SQUARED:
        return []
    sizes = ((8, 60), (12, 120)) if task.open_layers else ((None, 120),)
    plans = [
        Plan(Training("lm", epochs=n), Hidden(width, 2, TANH) if width else None, "auto")
        for width, n in sizes
    ]
    most = min(_LM_WEIGHTS, task.rows * network.sizes[-1])
    return [plan for plan in plans if task.network(plan).weight_count <= most]


def _hidden(task: Task, width: int, depth: int) -> Hidden:
    """Narrower where the inputs or outputs are so many that it would have millions of weights."""
    inputs, outputs = task.stated_network.sizes[0], task.stated_network.sizes[-1]
    return Hidden(max(4, min(width, 2_000_000 // (inputs + outputs))), depth, _SILU)


def _ladder(task: Task, division: Division, plans: list[Plan]) -> list[Plan]:
    """The plans as the spec and the limit on work allow them, without repeats."""
    budget = _WORK * (task.rows / 15_000) ** (1 / 3) / max(len(division.validated), 1)
    refit = isinstance(division.added, Share) and task.rows < LARGE_ROWS
    ladder: list[Plan] = []
    for plan in plans:
        plan = task.respecting_spec(replace(plan, training=replace(plan.training, refit=refit)))
        training = plan.training
        if not task.allows(str(training.method)):
            continue
        affordable = int(budget / _work_per_epoch(task, plan))
        if training.epochs and affordable < training.epochs and not task.stated.epochs:
            if training.method != "adam" and affordable < training.epochs / 2:
                break
            is_shorter = ladder and affordable <= (ladder[-1].training.epochs or 0)
            if training.method == "adam" and is_shorter and not task.spec.members:
                break
            plan = replace(plan, training=replace(training, epochs=max(affordable, 2)))
        ladder.append(plan)
    return list(dict.fromkeys(ladder))


def _work_per_epoch(task: Task, plan: Plan) -> float:
    network, training = task.network(plan), plan.training
    work = task.rows * network.weight_count * max(len(task.spec.members), 1)
    if training.method == "lm":
        return work * network.weight_count * network.sizes[-1]
    # An update costs about as much as 16 rows, and float64 twice as much as float32.
    return work * (1 + 16 / training.batch if training.batch else 2)
