"""The one stopper: a run's costs and weights -> when to stop, which weights to keep, and why."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nnspec.ir.model import Member
from nnspec.ir.network import roll
from nnspec.kernels.examples import Examples
from nnspec.maths.losses import CROSS_ENTROPY
from nnspec.support.diagnostics import TrainingError
from nnspec.support.wording import plural
from nnspec.train.candidate import Fit, Job
from nnspec.train.run import CurveRecorder

_EXPLOSION = 1e8  # times the first cost
_CURVE_ROWS = 2000  # of the training rows, at least, are scored for their curve
_CURVE_SPACING = 10  # its points lie a tenth of the steps so far apart
_MOST_Z = 500_000  # numbers in one checkpoint's z; a run has up to about 40 checkpoints


class Measure(NamedTuple):
    """Of some weights on some rows."""

    loss: float  # the mean, with no penalty, dropout or smoothing
    merit: float  # what weights are compared by; lower is better
    z: np.ndarray | None = None


# Rows -> the function that measures weights on them. The weights are in whatever form the method holds them.
Measuring = Callable[[Examples], Callable[[np.ndarray], Measure]]


class _Checkpoint(NamedTuple):
    step: int
    epoch: int
    weights: np.ndarray
    cost: float
    penalty: float
    validation_cost: float | None
    merit: float


class Stopper:
    """Follows one run. It counts in steps: epochs or, under `averaging`, updates of the average."""

    def __init__(
        self,
        job: Job,
        steps: int,
        measuring: Measuring,
        theta_of: Callable[[np.ndarray], np.ndarray] = np.asarray,
    ) -> None:
        """`steps` are those of a whole run. `theta_of` unrolls the method's own form of the weights."""
        self._job, self._theta_of = job, theta_of
        self.limit = job.stop_at or steps
        self.step, self.epoch, self.cost = 0, 0, math.nan
        self.last_check: int | None = None
        self._ceiling = math.inf
        self._patience = None if job.stop_at else job.training.patience
        # Averaged weights are validated, and stopped, even where the spec does not ask.
        is_validated = job.averaging and not job.averaging.keeps_last and job.validation is not None
        self.keeps_best = bool(self._patience or is_validated)
        self._kept: _Checkpoint | None = None
        self._z: dict[int, np.ndarray] = {}
        self._on_validation = None if job.validation is None else measuring(job.validation)
        self._on_training = None
        if job.draws_curves and job.validation is not None:
            stride = max(len(job.examples) // max(len(job.validation), _CURVE_ROWS), 1)
            self._on_training = measuring(job.examples.take(slice(None, None, stride)))
        self._costs, self._training_losses, self._validation_losses = (CurveRecorder() for _ in range(3))
        self._next_point = 1 if self._on_training else math.inf

    @property
    def next_check(self) -> int:
        """The step after which `check` wants the weights."""
        wanted = (self.last_check or 0) + 1 if self.keeps_best else self._next_point
        return int(min(wanted, self.limit))

    @property
    def finished(self) -> bool:
        return self.step >= self.limit or self._out_of_patience

    @property
    def _out_of_patience(self) -> bool:
        kept, averaging = self._kept, self._job.averaging
        if not (self.keeps_best and kept and self.last_check == self.step):
            return False
        if self._patience:
            return self.epoch - kept.epoch >= self._patience
        # The longer a run took to reach its best, the longer it may take to improve on it.
        return averaging is not None and 0 < averaging.patience < self.step - kept.step * 4 / 3

    def begin(self, cost: float) -> None:
        """Take the cost before the first step."""
        if not math.isfinite(cost):
            raise TrainingError(
                "Diverged at epoch 1: the cost of the starting weights is not a number. "
                "Try `scale auto`, smaller starting weights, or another activation or loss."
            )
        self._ceiling = _EXPLOSION * max(abs(cost), 1.0)

    def record(self, costs: Sequence[float], epoch: int | None = None) -> None:
        """Take the costs of the next steps. `epoch` is that of a single step which is not a whole epoch."""
        first = self.epoch + 1 if epoch is None else epoch
        if not sum(costs) < self._ceiling:
            for number, cost in enumerate(costs, first):
                if not cost < self._ceiling:
                    raise self._divergence(number, "the cost grew without bound")
        self.step += len(costs)
        self.epoch, self.cost = first + len(costs) - 1, costs[-1]
        self._costs.extend(self.epoch, costs)

    def check(self, weights: np.ndarray, penalty: float, is_last: bool = False) -> None:
        """Take the weights after the steps recorded so far. They must not change afterwards."""
        # A rectifier turns NaN into 0, so a finite cost does not vouch for the weights.
        if not np.isfinite(weights).all():
            raise self._divergence(max(self.epoch, 1), "the weights are no longer numbers")
        self.last_check = self.step
        loss, merit = None, self.cost
        if self._on_validation:
            loss, merit, z = self._on_validation(weights)
            self._validation_losses.extend(self.epoch, [loss])
            if z is not None and z.size <= _MOST_Z and self.keeps_best:
                self._z[self.step] = z
        if not (self.keeps_best and self._kept and self._kept.merit <= merit):
            self._kept = _Checkpoint(self.step, self.epoch, weights, self.cost, penalty, loss, merit)
        if self._on_training and (self.step >= self._next_point or self.finished or is_last):
            self._training_losses.extend(self.epoch, [self._on_training(weights).loss])
            self._next_point = self.step + max(self.step // _CURVE_SPACING, 1)

    def cut_short(self, weights: np.ndarray, penalty: float) -> Fit:
        """After Ctrl-C, with no further pass over any rows."""
        if not (self.keeps_best and self._kept) and np.isfinite(weights).all():
            loss = self._kept.validation_cost if self._kept else None
            self._kept = _Checkpoint(self.step, self.epoch, weights, self.cost, penalty, loss, math.inf)
        if self._kept is None:
            raise KeyboardInterrupt
        return self._fit(f"Interrupted after {plural(self.epoch, 'epoch')}", interrupted=True)

    def result(self) -> Fit:
        epochs = plural(self.epoch, "epoch")
        if self._out_of_patience:
            assert self._kept
            watched = "validation" if self._on_validation else "training"
            waited = plural(self.epoch - self._kept.epoch, "epoch")
            return self._fit(f"The {watched} cost had not improved for {waited} by epoch {self.epoch:,}")
        if self.step < self.limit:
            return self._fit(f"The cost stopped falling after {epochs}")
        if self._job.stop_at:
            return self._fit(f"Ran for the {epochs} that validation chose")
        return self._fit(f"Reached the limit of {epochs}")

    def _fit(self, reason: str, interrupted: bool = False) -> Fit:
        kept, network = self._kept, self._job.network
        assert kept is not None
        if kept.epoch < self.epoch:
            reason += f"; kept the best weights, from epoch {kept.epoch:,}"
        theta, bounds = self._theta_of(kept.weights), self._job.bounds
        thetas = roll(bounds.clipped(theta) if bounds else theta, network.shapes)  # running sums round
        curves = self._training_losses.curve(), self._validation_losses.curve()
        return Fit(
            members=(Member(replace(network, penalty=kept.penalty).with_thetas(thetas)),),
            cost=kept.cost,
            validation_cost=kept.validation_cost,
            epochs=self.epoch,
            kept_epoch=kept.epoch,
            kept_step=kept.step,
            stop=f"{reason}.",
            interrupted=interrupted,
            cost_curve=self._costs.curve(),
            loss_curves=curves if curves[0].costs else None,
            checkpoints=self._z,
        )

    def _divergence(self, epoch: int, cause: str) -> TrainingError:
        rate = self._job.training.rate
        fix = f"Try a smaller rate, such as `rate {rate / 10:g}`" if rate else "Try `regularize l2 1`"
        network = self._job.network
        if network.law and network.loss == CROSS_ENTROPY:
            fix += ", and see that the formula is a probability, as `sigmoid(net)` is"
        elif network.law or (network.loss and network.loss.own):
            fix += ", and see that the formula has a value for any `net`, as `exp(net)` has"
        if not self._job.is_scaled:
            fix += ", or `scale auto`"
        return TrainingError(f"Diverged at epoch {epoch}: {cause}. {fix}.")
