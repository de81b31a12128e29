"""A network, its rows and a rate for each step -> weights moved by gradient descent or Adam."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nnspec.ir.network import Network, roll
from nnspec.ir.recipe import EPSILON
from nnspec.kernels.arena import address_of, divide_up
from nnspec.kernels.examples import Examples
from nnspec.kernels.forward import ForwardPass
from nnspec.kernels.layout import StoredWeights
from nnspec.kernels.routines import callable_routine, routine
from nnspec.kernels.runner import Runner
from nnspec.kernels.tables import Gain, Rule, UpdateTerms

_GAIN = np.dtype(Gain)


@dataclass(frozen=True)
class Update:
    method: str  # "sgd", "adam" or "rmsprop"
    batch: int  # with all the rows, they are not shuffled
    momentum: float = 0.0
    beta2: float = 0.999
    penalty: float = 0.0  # lambda
    decay: float = 0.0
    dropout: float | Sequence[float] = 0.0
    smoothing: float = 0.0
    frozen_layers: tuple[int, ...] = ()  # 1 is Theta1
    frozen_biases: bool = False
    seed: int = 0
    # For Adam, a number for each feature that multiplies its weights' rate. With a `gain_rate` they are
    # learned at so many times the rate, each scaling its feature's weights as it changes. A feature that is
    # updated lazily keeps its gain.
    gains: Sequence[float] | np.ndarray | None = None
    gain_rate: float = 0.0
    # For each feature: training counts its ramps below this one from -1 to 0, which centres them.
    pivots: Sequence[int] | None = None
    bounds: tuple[np.ndarray, np.ndarray] | None = None  # the least and the most for each unrolled weight
    epsilon: float = EPSILON


class Stepper:
    """Holds the weights and the optimiser's state between calls of `advance`."""

    def __init__(self, network: Network, examples: Examples, theta: np.ndarray, update: Update) -> None:
        self._update = update
        # A penalty gives every weight a gradient, and a window's power of a small momentum would underflow.
        lazy = not update.penalty and not 0 < update.momentum < 0.5 and 1 not in update.frozen_layers
        lazy = lazy and update.beta2 >= 0.5 and update.epsilon <= EPSILON  # a lag only estimates epsilon
        lazy = lazy and not (network.law and len(network.layers) == 1)  # lazy rows know no bounds
        self._runner = runner = Runner(
            network,
            examples,
            update.batch,
            update.smoothing,
            update.dropout,
            update.seed,
            lazy=lazy,
            pivots=update.pivots,
        )
        runner.weights.write(theta)
        job, layout = runner.job, runner.layout
        self._terms = UpdateTerms(
            adam=update.method != "sgd",
            shrinks=bool(update.penalty or update.decay),
            l1=bool(network.is_l1 and update.penalty),
        )
        self._shapes = network.shapes
        self._choose_routines()
        self._prepare_gains()
        self._means = runner.arena.take(layout.weight_bytes)
        self._squares = runner.arena.take(layout.weight_bytes)
        job.means = self._means.address
        job.squares = self._squares.address
        self._bounds = [StoredWeights(layout) for _ in update.bounds or ()]
        if update.bounds:
            for stored, numbers in zip(self._bounds, update.bounds, strict=True):
                stored.write_each(numbers)
            job.lows, job.highs = (each.buffer.address for each in self._bounds)
        job.penalty = update.penalty / job.rows
        job.frozen_biases = update.frozen_biases
        job.plain_biases = not (self._terms.shrinks or update.frozen_biases)
        for number, layer in enumerate(runner.workspace.layers, 1):
            layer.frozen = number in update.frozen_layers
        # Running sums give their weights back only to within rounding, which frozen weights must not show.
        frozen = runner.weights.views[0].size if layout.features and 1 in update.frozen_layers else 0
        self._frozen_start = np.array(theta[:frozen], layout.precision)
        self.steps_per_epoch = divide_up(job.rows, job.batch)
        self.step_work = runner.step_work  # in bytes of weights times rows
        self.step = 0
        self._weight_squares = self._weight_sizes = 0.0

    def _choose_routines(self) -> None:
        job, layout = self._runner.job, self._runner.layout
        has_sums = bool(layout.features and layout.features.runs)
        all_terms = self._terms._replace(
            gains=self._update.gains is not None,
            running_sums=has_sums,
            bounded=self._update.bounds is not None,
        )
        job.update = routine("updating.update", layout.precision, all_terms)
        if self._runner.stamps:  # a lazy row has neither of those terms
            job.catch_up = routine("updating.catch_up", layout.precision, self._terms)
            job.update_lazily = routine("updating.lazy", layout.precision, self._terms)

    def _prepare_gains(self) -> None:
        """They are kept in the features' stored order, which is `_columns`."""
        job, layout = self._runner.job, self._runner.layout
        update = self._update
        self._columns = layout.features.columns if layout.features else slice(None)
        self._gains = np.zeros(layout.columns, _GAIN)
        self._gains["value"] = self._gains["growth"] = 1
        if update.gains is None:
            return
        if update.method != "adam" or np.shape(update.gains) != (layout.columns,):
            raise ValueError(f"gains need Adam, and one for each of the {layout.columns} features")
        self._gains["value"] = np.asarray(update.gains)[self._columns]
        job.gains = address_of(self._gains)
        job.gain_rate = update.gain_rate
        job.update_features = routine("updating.by_feature")

    @property
    def theta(self) -> np.ndarray:
        return self.theta_of(self.snapshot()) if self._runner.layout.features else self._runner.weights.read()

    @property
    def gains(self) -> np.ndarray:
        gains = np.empty(len(self._gains))
        gains[self._columns] = self._gains["value"]
        return gains

    def snapshot(self) -> np.ndarray:
        """The weights as stored: quick to take, and linear in theta, so snapshots can be averaged."""
        runner = self._runner
        stored = runner.weights.buffer.memory.view(runner.layout.precision)
        if not runner.stamps:
            return stored.copy()
        # Lazy rows are put back afterwards, so that looking changes no later bit.
        state = runner.weights.buffer, self._means, self._squares, runner.stamps
        saved = [buffer.memory.copy() for buffer in state]
        try:
            catch_up = callable_routine("updating.catch_up", runner.layout.precision, self._terms)
            for panel in runner.lazy_panels:
                catch_up(
                    ctypes.addressof(runner.job), runner.job.nets, ctypes.addressof(panel), self.step, 0, 0
                )
            return stored.copy()
        finally:
            for buffer, copy in zip(state, saved, strict=True):
                buffer.memory[...] = copy

    def theta_of(self, snapshot: np.ndarray) -> np.ndarray:
        theta = self._restored(snapshot).read()
        theta[: len(self._frozen_start)] = self._frozen_start
        return theta

    def last_z(self, snapshot: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """The last layer's z for rows of features, without dropout."""
        self._restored(snapshot)
        self._forward.weights_changed()
        return self._forward.outputs(inputs)

    def _restored(self, snapshot: np.ndarray) -> StoredWeights:
        self._spare.buffer.memory.view(self._runner.layout.precision)[...] = snapshot
        return self._spare

    @cached_property
    def _spare(self) -> StoredWeights:
        return StoredWeights(self._runner.layout)

    @cached_property
    def _forward(self) -> ForwardPass:
        return ForwardPass([self._spare], [1.0], activates=False)

    def advance(self, rates: np.ndarray) -> np.ndarray:
        """A step for each rate. Returns each batch's cost, with the penalty as of its epoch's start."""
        job = self._runner.job
        count = len(rates)
        steps = np.arange(self.step, self.step + count)
        schedule = self._schedule(rates, steps + 1)
        losses = np.zeros(count)
        weight_squares = np.zeros(count + 1)  # the first is from before this call
        job.schedule = address_of(schedule)
        job.losses = address_of(losses)
        job.weight_squares = address_of(weight_squares[1:])
        self._runner.steps_done[0] = 0
        if self._terms.l1 and self.step % self.steps_per_epoch == 0:
            self._weight_sizes = sum(
                float(np.abs(each[:, 1:]).sum()) for each in roll(self.theta, self._shapes)
            )
        try:
            self._runner.run(self.step, count)
        finally:
            self.step += self._runner.steps_done[0]
        places = steps % self.steps_per_epoch
        costs = losses / np.minimum(job.batch, job.rows - places * job.batch)
        if self._terms.l1:  # it is as of the last epoch with which a call began
            costs += job.penalty * self._weight_sizes
        elif job.penalty and count:
            weight_squares[0] = self._weight_squares
            at_epoch_start = weight_squares[np.maximum(np.arange(1, count + 1) - places, 0)]
            self._weight_squares = at_epoch_start[-1]
            costs += job.penalty / 2 * at_epoch_start
        return costs

    def _schedule(self, rates: np.ndarray, times: np.ndarray) -> np.ndarray:
        """A Rule in each row."""
        update = self._update
        schedule = np.empty((len(rates), len(Rule._fields_)))
        rate, epsilon, momentum, beta2, kept = schedule.T
        rate[:] = rates
        momentum[:] = update.momentum
        kept[:] = 1 - rate * update.decay
        if update.method == "adam":
            # Its bias corrections and its factors 1 - beta are moved out of the loop over the weights.
            correction = np.sqrt(_bias_correction(update.beta2, times) / (1 - update.beta2))
            rate *= correction * (1 - update.momentum) / _bias_correction(update.momentum, times)
            epsilon[:] = update.epsilon * correction
            beta2[:] = update.beta2
        elif update.method == "rmsprop":  # Adam with no momentum and no corrections
            rate /= np.sqrt(1 - update.beta2)
            epsilon[:] = update.epsilon / np.sqrt(1 - update.beta2)
            beta2[:] = update.beta2
        else:
            epsilon[:] = 0
            beta2[:] = 1
        return schedule


def _bias_correction(beta: float, times: np.ndarray) -> np.ndarray:
    """1 - beta^t. The floor keeps exp from its slow, underflowing range."""
    return 1 - np.exp(np.maximum(times * np.log(max(beta, 1e-300)), -50))
