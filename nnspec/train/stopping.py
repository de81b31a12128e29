"""Each epoch's cost and weights -> when to stop, which weights to keep, and why."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nnspec.ir.model import Member
from nnspec.ir.network import Network, roll
from nnspec.kernels.backprop import Backprop
from nnspec.kernels.examples import Examples
from nnspec.support.diagnostics import TrainingError
from nnspec.support.wording import plural
from nnspec.train.jobs import Fit, Job
from nnspec.train.run import CurveRecorder

_EXPLOSION = 1e8  # times the first cost
_CURVE_ROWS = 2000  # of the training rows, at least, are scored for their curve
_CURVE_SPACING = 10  # its points lie a tenth of the epochs so far apart


class _State(NamedTuple):
    epoch: int
    theta: np.ndarray
    cost: float
    validation_cost: float | None
    penalty: float

    @property
    def merit(self) -> float:
        return self.cost if self.validation_cost is None else self.validation_cost


def _mean_loss(network: Network, examples: Examples) -> Callable[[np.ndarray], float]:
    backprop = Backprop(network, examples)
    total = len(examples) if examples.weights is None else float(examples.weights.sum()) or 1.0
    return lambda theta: backprop.loss(theta) / total


class Monitor:
    """Follows one run."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self.limit = job.stop_at or job.training.epochs or 0
        self.epoch, self.cost = 0, math.nan
        self._ceiling = math.inf
        self._patience = None if job.stop_at else job.training.patience
        self._kept: _State | None = None
        self._validation_loss = job.validation and _mean_loss(job.network, job.validation)
        self._training_loss = None
        if job.draws_curves and job.validation:
            stride = max(len(job.examples) // max(len(job.validation), _CURVE_ROWS), 1)
            self._training_loss = _mean_loss(job.network, job.examples.take(slice(None, None, stride)))
        self._costs, self._training_losses, self._validation_losses = (CurveRecorder() for _ in range(3))
        self._next_point = 1 if self._training_loss else math.inf
        self.last_look: int | None = None

    @property
    def next_look(self) -> int:
        """The epoch after which `look` wants the weights."""
        return int(min((self.last_look or 0) + 1 if self._patience else self._next_point, self.limit))

    @property
    def finished(self) -> bool:
        return self.epoch >= self.limit or self._out_of_patience

    @property
    def _out_of_patience(self) -> bool:
        return bool(self._patience and self._kept and self.epoch - self._kept.epoch >= self._patience)

    def begin(self, cost: float) -> None:
        """Take the cost before the first step."""
        if not math.isfinite(cost):
            raise TrainingError(
                "Diverged at epoch 1: the cost of the starting weights is not a number. "
                "Try `scale auto`, smaller starting weights, or another activation or loss."
            )
        self._ceiling = _EXPLOSION * max(abs(cost), 1.0)

    def record(self, costs: Sequence[float]) -> None:
        """Take the costs of the next epochs."""
        if not sum(costs) < self._ceiling:
            for offset, cost in enumerate(costs, 1):
                if not cost < self._ceiling:
                    raise self._divergence(self.epoch + offset, "the cost grew without bound")
        self._costs.extend(self.epoch + len(costs), costs)
        self.epoch, self.cost = self.epoch + len(costs), costs[-1]

    def look(self, theta: np.ndarray, penalty: float, is_last: bool = False) -> None:
        """Take the weights after the epochs recorded so far."""
        # A rectifier turns NaN into 0, so a finite cost does not vouch for the weights.
        if not np.isfinite(theta).all():
            raise self._divergence(max(self.epoch, 1), "the weights are no longer numbers")
        validation_cost = None
        self.last_look = self.epoch
        if self._validation_loss:
            validation_cost = self._validation_loss(theta)
            validation_cost = math.inf if math.isnan(validation_cost) else validation_cost
            self._validation_losses.extend(self.epoch, [validation_cost])
        if self._training_loss and (self.epoch >= self._next_point or self.finished or is_last):
            self._training_losses.extend(self.epoch, [self._training_loss(theta)])
            self._next_point = self.epoch + max(self.epoch // _CURVE_SPACING, 1)
        state = _State(self.epoch, theta, self.cost, validation_cost, penalty)
        if not (self._patience and self._kept and self._kept.merit <= state.merit):
            self._kept = state

    def cut_short(self, theta: np.ndarray, penalty: float) -> Fit:
        """After Ctrl-C, with no further pass over any rows."""
        if not (self._patience and self._kept) and np.isfinite(theta).all():
            latest = self._kept.validation_cost if self._kept else None
            self._kept = _State(self.epoch, theta, self.cost, latest, penalty)
        if self._kept is None:
            raise KeyboardInterrupt
        return self._fit(f"Interrupted after {plural(self.epoch, 'epoch')}", interrupted=True)

    def result(self) -> Fit:
        if self._out_of_patience:
            watched = "validation" if self._validation_loss else "training"
            reason = f"The {watched} cost had not improved for {plural(self._patience or 0, 'epoch')}"
            return self._fit(f"{reason} by epoch {self.epoch:,}")
        if self.epoch < self.limit:
            return self._fit(f"The cost stopped falling after {plural(self.epoch, 'epoch')}")
        if self._job.stop_at:
            return self._fit(f"Ran for the {plural(self.epoch, 'epoch')} that validation chose")
        return self._fit(f"Reached the limit of {plural(self.epoch, 'epoch')}")

    def _fit(self, reason: str, interrupted: bool = False) -> Fit:
        kept, network = self._kept, self._job.network
        assert kept is not None
        if kept.epoch < self.epoch:
            reason += f"; kept the best weights, from epoch {kept.epoch:,}"
        network = replace(network, penalty=kept.penalty).with_thetas(roll(kept.theta, network.shapes))
        curves = self._training_losses.curve(), self._validation_losses.curve()
        return Fit(
            members=(Member(network),),
            cost=kept.cost,
            validation_cost=kept.validation_cost,
            epochs=self.epoch,
            kept_epoch=kept.epoch,
            stop=f"{reason}.",
            interrupted=interrupted,
            cost_curve=self._costs.curve(),
            loss_curves=curves if curves[0].costs else None,
        )

    def _divergence(self, epoch: int, cause: str) -> TrainingError:
        rate = self._job.training.rate
        fix = f"Try a smaller rate, such as `rate {rate / 10:g}`" if rate else "Try `regularize l2 1`"
        if not self._job.is_scaled:
            fix += ", or `scale auto`"
        return TrainingError(f"Diverged at epoch {epoch}: {cause}. {fix}.")
