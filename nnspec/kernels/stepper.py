"""A network, its rows and a rate for each step -> weights moved by gradient descent or Adam."""

import ctypes
from dataclasses import dataclass

import numpy as np

from nnspec.ir.network import Network
from nnspec.kernels.arena import address_of
from nnspec.kernels.examples import Examples
from nnspec.kernels.job import Runner
from nnspec.kernels.routines import callable_routine, routine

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


class Stepper:
    def __init__(self, network: Network, examples: Examples, theta: np.ndarray, update: Update) -> None:
        self._update = update
        # A penalty gives every weight a gradient, and a window's power of a small momentum would underflow.
        lazy = not update.penalty and not 0 < update.momentum < 0.5
        self._runner = runner = Runner(
            network, examples, update.batch, update.smoothing, update.dropout, update.seed, lazy=lazy
        )
        runner.weights.write(theta)
        job, layout = runner.job, runner.layout
        job.update = routine("updating.update", layout.precision, update.method)
        self._means, self._squares = (runner.arena.take(layout.weight_bytes) for _ in range(2))
        job.means, job.squares = self._means.address, self._squares.address
        job.penalty, job.frozen_biases = update.penalty / job.rows, update.frozen_biases
        for number, layer in enumerate(runner.workspace.layers, 1):
            layer.frozen = number in update.frozen_layers
        self.steps_per_epoch = -(-job.rows // job.batch)
        self.step = 0
        self._weight_squares = 0.0

    @property
    def theta(self) -> np.ndarray:
        runner = self._runner
        if not runner.stamps:
            return runner.weights.read()
        # Lazy rows are put back afterwards, so that looking changes no later bit.
        state = runner.weights.buffer, self._means, self._squares, runner.stamps
        saved = [buffer.memory.copy() for buffer in state]
        try:
            callable_routine("lazy.catch_up", runner.layout.precision)(
                ctypes.addressof(runner.job), self.step, 0, 0
            )
            return runner.weights.read()
        finally:
            for buffer, copy in zip(state, saved, strict=True):
                buffer.memory[...] = copy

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
