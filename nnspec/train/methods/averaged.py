"""Adam with a learned gain for each feature, and a running average of the weights.

The rate is constant and then falls to 0. Until it falls, the average stands in for the weights that a falling
rate would have given, so one run shows how good every shorter run would have been.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from nnspec.ir.network import roll, unroll
from nnspec.ir.recipe import rates
from nnspec.kernels.examples import Examples, Expansion
from nnspec.kernels.stepper import Stepper, Update
from nnspec.kernels.threads import stop_requested
from nnspec.train.bins import sample_of
from nnspec.train.candidate import Averaging, Job
from nnspec.train.methods.stopping import Measure
from nnspec.train.targets import Targets

_BETA2 = 0.99
_FALLING = 0.4  # the last share of the run
_MEMORY = 0.8  # of the average, at each update
_STEPS_PER_CALL = 256
_SWAPPED_ROWS = 8192  # at a time


def schedule_of(epochs: int) -> list[tuple[float, bool]]:
    """The times, in epochs, at which the average is updated, and whether it may be validated then.

    Both grow rarer as the run goes on. All the folds and the last fit share them.
    """
    shortest = min(1.0, epochs / 60)
    schedule, time, due = [], 0.0, 0.0
    while time < epochs:
        time = min(time + max(shortest, time / 30), epochs)
        schedule.append((time, time >= due))
        if time >= due:
            due = min(1.15 * time, time + epochs / 12)
    return schedule


def later_step(epochs: int, step: int, factor: float) -> int:
    """The step of the schedule that comes so many times as late, or else its last."""
    times = [time for time, _ in schedule_of(epochs)]
    return min(bisect_left(times, factor * times[step - 1]) + 1, len(times))


class AveragedAdam:
    def __init__(self, job: Job, update: Update) -> None:
        assert job.averaging
        self._job, self._settings, clean = job, job.averaging, job.examples
        self._random = np.random.default_rng(update.seed)
        self._examples = replace(clean, inputs=clean.inputs.copy()) if self._settings.swaps else clean
        theta, gains, pivots = _start(job, self._settings, self._random)
        update = replace(
            update,
            beta2=job.training.beta2 or _BETA2,
            gains=gains * self._settings.first_rate,
            gain_rate=self._settings.gain_rate,
            pivots=pivots,
        )
        self.stepper = Stepper(job.network, self._examples, theta, update)
        self.average = self.stepper.snapshot()  # as the stepper stores its weights
        self._updates = 0
        self._cost = 0.0

    @property
    def epoch(self) -> int:
        return max(math.ceil(self.stepper.step / self.stepper.steps_per_epoch), 1)

    def advance_to(self, time: float) -> float:
        """Trains until that many epochs have passed, and updates the average. Gives the latest cost."""
        stepper, per_epoch = self.stepper, self.stepper.steps_per_epoch
        while (left := round(time * per_epoch) - stepper.step) > 0:
            most = _STEPS_PER_CALL
            if self._settings.swaps:
                most = per_epoch - stepper.step % per_epoch
                if most == per_epoch:
                    self._swap()
            self._cost = float(stepper.advance(self._rates(min(left, most))).mean())
            if stop_requested():
                raise KeyboardInterrupt
        memory = min(self._updates / (self._updates + 3), _MEMORY)
        self.average += np.float32(1 - memory) * (stepper.snapshot() - self.average)
        self._updates += 1
        return self._cost

    def _rates(self, count: int) -> np.ndarray:
        training, first = self._job.training, self.stepper.step
        steps = self.stepper.steps_per_epoch * (training.epochs or 1)
        stated = rates(training, first, count, steps)
        if training.schedule:
            return stated
        return stated * np.minimum((1 - np.arange(first, first + count) / steps) / _FALLING, 1)

    def _swap(self) -> None:
        """A column's features change together, so that its bins still match its value."""
        clean, swapped, random = self._job.examples.inputs, self._examples.inputs, self._random
        swapped[...] = clean
        columns, width = len(self._features), clean.shape[1]
        for start in range(0, len(clean), _SWAPPED_ROWS):
            rows = min(_SWAPPED_ROWS, len(clean) - start)
            count = round(self._settings.swaps * rows * columns)
            features = self._features.take(random.integers(columns, size=count), axis=0)
            targets = (start + random.integers(rows, size=(count, 1))) * width + features
            swapped.put(targets, clean.take(random.integers(len(clean), size=(count, 1)) * width + features))

    @cached_property
    def _features(self) -> np.ndarray:
        """A row for each column: its features, with the last repeated so that the rows are of one length."""
        assert self._job.feature_columns is not None
        order = np.argsort(self._job.feature_columns, kind="stable")
        _, firsts, counts = np.unique(self._job.feature_columns[order], return_index=True, return_counts=True)
        return order[firsts[:, None] + np.minimum(np.arange(counts.max()), counts[:, None] - 1)]

    def measuring(self, examples: Examples) -> Callable[[np.ndarray], Measure]:
        """The blend will calibrate z, so weights are compared at their best calibration."""
        rows, targets = Targets.of(self._job.network, examples).sample()
        inputs = examples.inputs[rows]

        def measure(weights: np.ndarray) -> Measure:
            z = self.stepper.last_z(weights, inputs)
            if examples is not self._job.validation:  # only for the curve
                return Measure(targets.mean_loss(z), math.inf)
            losses = targets.mean_losses(targets.calibrations(z))
            return Measure(losses[0], min(losses), z if len(z) == len(examples) else None)

        return measure


def _start(
    job: Job, settings: Averaging, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """The weights, each feature's gain, and the bin about which its ramps are centred."""
    sample = job.examples.take(sample_of(*job.examples.inputs.shape))
    features, columns = sample.inputs, job.feature_columns
    assert columns is not None
    count = len(columns)
    expansion = sample.expansion or Expansion(tuple("value" for _ in range(count)), (1,) * count)
    kinds, widths = np.array(expansion.kinds), np.array(expansion.widths)
    is_ramps, is_value = kinds == "ramps", kinds == "value"
    gains = np.where(is_ramps, settings.ramp_gain / np.sqrt(widths), 1.0)
    gains[is_value & np.isin(columns, columns[is_ramps])] = settings.value_gain
    pivots = np.where(is_ramps, np.rint(np.median(features, axis=0)), 0).astype(int)
    variances = np.where(is_ramps, settings.ramp_gain**2 / 6, np.where(is_value, features.var(axis=0), 0.6))
    thetas = [random.uniform(-1, 1, shape) * math.sqrt(3 / (shape[1] - 1)) for shape in job.network.shapes]
    if job.bounds:
        thetas = roll(job.bounds.mirrored(unroll(thetas), job.network), job.network.shapes)
    first, last = thetas[0], thetas[-1]
    first[:, 1:] *= (
        np.repeat(gains, widths) * settings.spread * math.sqrt(widths.sum() / max(variances.sum(), 0.1))
    )
    # Each of many labels has few rows to correct its starting weights.
    first[:, 1:] *= np.repeat(np.where(kinds == "one_hot", np.minimum(16 / widths, 1), 1), widths)
    last *= 0.1
    for theta in thetas:
        theta[:, 0] = random.uniform(-0.5, 0.5, len(theta))
    if settings.spread > 1:  # so steep a unit is of use only if it bends among the rows
        rows = expansion.units(features[random.integers(len(features), size=len(first))])
        first[:, 0] = -(first[:, 1:] * rows).sum(axis=1)
        thetas[1][:, 1:] /= math.sqrt(settings.spread)
    else:
        places = np.arange(widths.sum()) - np.repeat(widths.cumsum() - widths, widths)
        first[:, 0] -= first[:, 1:][:, places < np.repeat(pivots, widths)].sum(axis=1)
    last[:, 0] = Targets.of(job.network, sample).constant
    return unroll(thetas), gains, pivots.tolist()
