"""Adam with a learned gain for each input, and a running average of the weights that validation stops.

The rate is constant and then falls to 0. Until it falls, the average stands in for the weights that a falling
rate would have given, so one run shows how good every shorter run would have been.
"""

import math
from collections.abc import Callable

import numpy as np

from nnspec.ir.model import Member
from nnspec.ir.network import roll, unroll
from nnspec.kernels.examples import Examples
from nnspec.kernels.expansion import Expansion
from nnspec.kernels.stepper import Stepper, Update
from nnspec.kernels.threads import stop_requested
from nnspec.support.diagnostics import TrainingError
from nnspec.support.wording import plural
from nnspec.train.blending import Targets
from nnspec.train.jobs import Fit, Job, Style
from nnspec.train.run import Curve

_FALLING = 0.4  # the last share of the run
_MEMORY = 0.8  # of the average, at each tick
_SAMPLE = 2000
_LOOK_NUMBERS = 20_000_000  # that all of one job's looks may hold


def fit_averaged(
    job: Job, style: Style, seed: int, report: Callable[[float, int, float], None] | None
) -> Fit:
    """With validation rows, the weights are those of the best look."""
    training, network, random = job.training, job.network, np.random.default_rng(seed)
    clean, limit = job.examples, training.epochs or 1
    noisy = (
        Examples(clean.inputs.copy(), clean.targets, clean.weights, None, clean.expansion)
        if style.swaps
        else clean
    )
    sample = clean.take(slice(None, None, max(len(clean) // _SAMPLE, 1)))
    theta, gains, pivots = _start(job, style, sample, random)
    update = Update(
        "adam",
        min(training.batch or 1, len(clean)),
        training.momentum or 0.0,
        beta2=0.99,
        decay=training.decay or 0.0,
        dropout=job.recipe.dropout or 0.0,
        smoothing=training.smoothing or 0.0,
        seed=seed,
        gains=gains * style.first_rate,
        gain_rate=style.gain_rate,
        pivots=pivots,
    )
    stepper = Stepper(network, noisy, theta, update)
    per_epoch, looks = stepper.steps_per_epoch, _Looks(job, stepper, sample)
    average, cost, epoch, interrupted = stepper.snapshot(), math.nan, 0, False
    try:
        for tick, (time, is_look) in enumerate(ticks(job), 1):
            while stepper.step < (end := round(time * per_epoch)):
                if style.swaps and stepper.step % per_epoch == 0:
                    _swap(job, noisy.inputs, style.swaps, random)
                end = min(
                    end, (stepper.step // per_epoch + 1) * per_epoch if style.swaps else stepper.step + 256
                )
                left = 1 - np.arange(stepper.step, end) / (per_epoch * limit)
                cost = float(stepper.advance(style.rate * np.minimum(left / _FALLING, 1)).mean())
                epoch = -(-stepper.step // per_epoch)
                if not math.isfinite(cost):
                    raise TrainingError(f"Diverged at epoch {epoch}: the cost is no longer a number.")
                if stop_requested():
                    raise KeyboardInterrupt
            average += np.float32(1 - min((tick - 1) / (tick + 2), _MEMORY)) * (stepper.snapshot() - average)
            if report:
                report(time / limit, epoch, cost)
            if is_look and looks.take(average, tick, epoch, cost):
                break
    except KeyboardInterrupt:
        if not stepper.step:
            raise
        interrupted = True
    kept = average if looks.best is None else looks.best
    return Fit(
        members=(Member(network.with_thetas(roll(stepper.theta_of(kept), network.shapes))),),
        cost=cost,
        validation_cost=None if looks.best is None else looks.least,
        epochs=epoch,
        kept_epoch=looks.best_epoch or epoch,
        stop=f"{'Interrupted after' if interrupted else 'Ran for'} {plural(epoch, 'epoch')}.",
        interrupted=interrupted,
        cost_curve=_curve(looks.costs),
        loss_curves=(_curve(looks.training), _curve(looks.validation)) if looks.training else None,
        looks=tuple(looks.z),
    )


def ticks(job: Job) -> list[tuple[float, bool]]:
    """The times, in epochs, at which the average moves, and whether it is scored. All folds share them."""
    assert job.style
    limit = job.training.epochs or 1
    least = min(1.0, limit / 60)
    times, time, due = [], 0.0, 0.0
    while time < limit:
        time = min(time + max(least, time / 30), limit)
        times.append((time, time >= due or time == limit))
        due = min(1.15 * time, time + limit / 12) if time >= due else due
    return times


class _Looks:
    """Scores the averaged weights on the validation rows, and says when to stop."""

    def __init__(self, job: Job, stepper: Stepper, sample: Examples) -> None:
        self._job, self._stepper, self._sample = job, stepper, sample
        self._targets = job.validation and Targets.of(job.network, job.validation)
        self.z: list[np.ndarray] = []
        self.best: np.ndarray | None = None
        self.least, self.best_epoch, self._best_tick, self._count = math.inf, 0, 0, 0
        self.costs: dict[int, float] = {}
        self.training: dict[int, float] = {}
        self.validation: dict[int, float] = {}

    def take(self, weights: np.ndarray, tick: int, epoch: int, cost: float) -> bool:
        job, self.costs[epoch] = self._job, cost
        self._count += 1
        if not (job.validation and self._targets):
            return self._count == job.stop_at
        assert job.style
        z = self._stepper.last_z(weights, job.validation.inputs)
        losses = list(map(self._targets.loss, self._targets.calibrations(z)))
        self.validation[epoch], loss = losses[0], min(losses)
        is_best = loss < self.least or job.style.keeps_last
        # Where there is no room or no use for every look, the best so far stands for them.
        is_spared = self.z and (40 * z.size > _LOOK_NUMBERS or job.style.keeps_last)
        self.z = [z if is_best else self.z[0]] * self._count if is_spared else [*self.z, z]
        if job.draws_curves:
            own = self._stepper.last_z(weights, self._sample.inputs)
            self.training[epoch] = Targets.of(job.network, self._sample).loss(own)
        if is_best:
            self.best, self.least, self.best_epoch, self._best_tick = weights.copy(), loss, epoch, tick
        return 0 < job.style.patience < tick - self._best_tick * 4 / 3


def _curve(points: dict[int, float]) -> Curve:
    return Curve(tuple(points), tuple(points.values()))


def _start(
    job: Job, style: Style, sample: Examples, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """The weights, each cell's gain, and the bin about which its ramps are centred."""
    cells, shapes = sample.inputs, job.network.shapes
    expansion = sample.expansion or Expansion(("value",) * cells.shape[1], (1,) * cells.shape[1])
    kinds, widths = np.array(expansion.kinds), np.array(expansion.widths)
    is_ramps = kinds == "ramps"
    gains = np.where(is_ramps, style.ramp_gain / np.sqrt(widths), 1.0)
    if job.owners is not None:
        gains[(kinds == "value") & np.isin(job.owners, job.owners[is_ramps])] = style.value_gain
    pivots = np.where(is_ramps, np.rint(np.median(cells, axis=0)), 0).astype(int)
    variances = np.where(is_ramps, style.ramp_gain**2 / 6, np.where(kinds == "value", cells.var(axis=0), 0.6))
    thetas = [random.uniform(-1, 1, shape) * math.sqrt(3 / (shape[1] - 1)) for shape in shapes]
    first, last = thetas[0], thetas[-1]
    first[:, 1:] *= (
        np.repeat(gains, widths) * style.spread * math.sqrt(widths.sum() / max(variances.sum(), 0.1))
    )
    first[:, 1:] *= np.repeat(
        np.where(kinds == "one_hot", np.minimum(16 / widths, 1), 1), widths
    )  # rare labels
    last *= 0.1
    for theta in thetas:
        theta[:, 0] = random.uniform(-0.5, 0.5, len(theta))
    if style.spread > 1:  # so steep a unit is of use only if it bends among the rows
        rows = expansion.units(cells[random.integers(len(cells), size=len(first))])
        first[:, 0] = -(first[:, 1:] * rows).sum(axis=1)
        thetas[1][:, 1:] /= math.sqrt(style.spread)
    else:
        places = np.arange(widths.sum()) - np.repeat(widths.cumsum() - widths, widths)
        first[:, 0] -= first[:, 1:][:, places < np.repeat(pivots, widths)].sum(axis=1)
    last[:, 0] = Targets.of(job.network, sample).constant
    return unroll(thetas), gains, pivots.tolist()


def _swap(job: Job, inputs: np.ndarray, share: float, random: np.random.Generator) -> None:
    """A column's cells change together, so that its bins still match its value."""
    clean, owners = job.examples.inputs, job.owners
    assert owners is not None
    for start in range(0, len(clean), 8192):
        rows = clean[start : start + 8192]
        chosen = random.random((len(rows), owners.max() + 1), np.float32) < share
        others = clean.take(random.integers(len(clean), size=len(rows)), axis=0)
        inputs[start : start + 8192] = np.where(chosen.take(owners, axis=1), others, rows)
