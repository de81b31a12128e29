"""A network, its rows and a rate for each step -> weights moved by gradient descent or Adam."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nnspec.ir.network import Network
from nnspec.kernels.arena import address_of
from nnspec.kernels.examples import Examples
from nnspec.kernels.forward import Predictor
from nnspec.kernels.job import Runner
from nnspec.kernels.layout import Weights
from nnspec.kernels.routines import callable_routine, routine
from nnspec.kernels.tables import Terms

ADAM_EPSILON = 1e-8


@dataclass(frozen=True)
class Update:
    method: str  # "sgd" or "adam"
    batch: int  # with all the rows, they are not shuffled
    momentum: float = 0.0
    beta2: float = 0.999
    penalty: float = 0.0  # lambda
    decay: float = 0.0
    dropout: float = 0.0
    smoothing: float = 0.0
    frozen_layers: tuple[int, ...] = ()  # 1 is Theta1
    frozen_biases: bool = False
    seed: int = 0
    # For Adam, a number for each cell that multiplies its weights' rate. With a `gain_rate` they are learned
    # at so many times the rate, each scaling its cell's weights as it changes; a lazy cell's stays.
    gains: Sequence[float] | np.ndarray | None = None
    gain_rate: float = 0.0
    # For each cell: training counts its ramps below this one from -1 to 0, which centres them.
    pivots: Sequence[int] | None = None


class Stepper:
    def __init__(self, network: Network, examples: Examples, theta: np.ndarray, update: Update) -> None:
        self._update = update
        # A penalty gives every weight a gradient, and a window's power of a small momentum would underflow.
        lazy = not update.penalty and not 0 < update.momentum < 0.5 and 1 not in update.frozen_layers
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
        self._terms = terms = Terms(update.method == "adam", bool(update.penalty or update.decay))
        has_gains, has_sums = update.gains is not None, bool(layout.cells and layout.cells.runs)
        all_terms = terms._replace(gains=has_gains, running_sums=has_sums)  # a lazy row has neither
        job.update = routine("updating.update", layout.precision, all_terms)
        if runner.stamps:
            job.catch_up = routine("cell_updates.catch_up", layout.precision, terms)
            job.update_lazily = routine("cell_updates.lazy", layout.precision, terms)
        # A Gain in each row, in the order that the cells are stored.
        self._gains, self._columns = (
            np.zeros((layout.columns, 4)),
            layout.cells.columns if layout.cells else slice(None),
        )
        self._gains[:, :2] = 1
        if update.gains is not None:
            if update.method != "adam" or np.shape(update.gains) != (layout.columns,):
                raise ValueError(f"gains need Adam, and one for each of the {layout.columns} cells")
            self._gains[:, 0] = np.asarray(update.gains)[self._columns]
            job.gains, job.gain_rate = address_of(self._gains), update.gain_rate
            job.update_cells = routine("cell_updates.by_cell")
        self._means, self._squares = (runner.arena.take(layout.weight_bytes) for _ in range(2))
        job.means, job.squares = self._means.address, self._squares.address
        job.penalty, job.frozen_biases = update.penalty / job.rows, update.frozen_biases
        job.plain_biases = not (terms.shrinks or update.frozen_biases)
        for number, layer in enumerate(runner.workspace.layers, 1):
            layer.frozen = number in update.frozen_layers
        # Running sums give their weights back only to within rounding, which frozen weights must not show.
        frozen = runner.weights.views[0].size if layout.cells and 1 in update.frozen_layers else 0
        self._frozen_start = np.array(theta[:frozen], layout.precision)
        self.steps_per_epoch = -(-job.rows // job.batch)
        self.step_work = runner.step_work  # in bytes of weights times rows
        self.step = 0
        self._weight_squares = 0.0

    @property
    def theta(self) -> np.ndarray:
        return self.theta_of(self.snapshot()) if self._runner.layout.cells else self._runner.weights.read()

    @property
    def gains(self) -> np.ndarray:
        gains = np.empty(len(self._gains))
        gains[self._columns] = self._gains[:, 0]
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
            catch_up = callable_routine("cell_updates.catch_up", runner.layout.precision, self._terms)
            for panel in runner.lazy_panels:
                catch_up(
                    ctypes.addressof(runner.job), runner.job.plans, ctypes.addressof(panel), self.step, 0, 0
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
        """The last layer's z for rows of cells, without dropout."""
        self._restored(snapshot)
        self._predictor.weights_changed()
        return self._predictor.outputs(inputs)

    def _restored(self, snapshot: np.ndarray) -> Weights:
        self._spare.buffer.memory.view(self._runner.layout.precision)[...] = snapshot
        return self._spare

    @cached_property
    def _spare(self) -> Weights:
        return Weights(self._runner.layout)

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor([self._spare], [1.0], activates=False)

    def advance(self, rates: np.ndarray) -> np.ndarray:
        """A step for each rate. Returns each batch's cost, with the penalty as of its epoch's start."""
        job, count = self._runner.job, len(rates)
        steps = np.arange(self.step, self.step + count)
        schedule, losses, weight_squares = (
            self._schedule(rates, steps + 1),
            np.zeros(count),
            np.zeros(count + 1),
        )
        job.schedule, job.losses, job.weight_squares = (
            address_of(schedule),
            address_of(losses),
            address_of(weight_squares[1:]),
        )
        self._runner.steps_done[0] = 0
        try:
            self._runner.run(self.step, count)
        finally:
            self.step += self._runner.steps_done[0]
        places = steps % self.steps_per_epoch
        costs = losses / np.minimum(job.batch, job.rows - places * job.batch)
        if job.penalty and count:
            weight_squares[0] = self._weight_squares
            at_epoch_start = weight_squares[np.maximum(np.arange(1, count + 1) - places, 0)]
            self._weight_squares = at_epoch_start[-1]
            costs += job.penalty / 2 * at_epoch_start
        return costs

    def _schedule(self, rates: np.ndarray, times: np.ndarray) -> np.ndarray:
        """A Rule in each row."""
        update, schedule = self._update, np.empty((len(rates), 5))
        rate, epsilon, momentum, beta2, kept = schedule.T
        rate[:], epsilon[:], momentum[:], beta2[:] = rates, 0, update.momentum, 1
        kept[:] = 1 - rate * update.decay
        if (
            update.method == "adam"
        ):  # its bias corrections and factors 1 - beta, moved out of the loop over weights
            correction = np.sqrt(_warmth(update.beta2, times) / (1 - update.beta2))
            rate *= correction * (1 - update.momentum) / _warmth(update.momentum, times)
            epsilon[:], beta2[:] = ADAM_EPSILON * correction, update.beta2
        return schedule


def _warmth(beta: float, times: np.ndarray) -> np.ndarray:
    """1 - beta^t. The floor keeps exp from its slow, underflowing range."""
    return 1 - np.exp(np.maximum(times * np.log(max(beta, 1e-300)), -50))
