"""Plans x splits -> trials. Hands the jobs to `map`, reports progress and outlives Ctrl-C."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from nnspec.ir.model import Member
from nnspec.kernels.blend import Blend
from nnspec.maths.losses import CROSS_ENTROPY, SQUARED
from nnspec.support.diagnostics import TrainingError
from nnspec.train.fitting import fit
from nnspec.train.jobs import Fit, Job, Sums
from nnspec.train.plans import Plan
from nnspec.train.run import Map, Progress, Watch
from nnspec.train.splits import Split


@dataclass(frozen=True)
class Trial:
    """One plan on each of some splits. A fit is the best of its restarts, with every member."""

    plan: Plan
    splits: Sequence[Split]
    fits: tuple[Fit, ...] = ()
    failure: TrainingError | None = None

    def succeeded(self) -> tuple[Fit, ...]:
        if self.failure:
            raise self.failure
        return self.fits

    @cached_property
    def outputs(self) -> list[np.ndarray]:
        """h for each split's validation rows, or for its training rows where it has none."""
        outputs = []
        for split, done in zip(self.splits, self.succeeded(), strict=True):
            training, validation = split.examples(done.network.precision or "float64")
            blend = Blend(done.members, expansion=training.expansion)
            outputs.append(blend.outputs((validation or training).inputs))
        return outputs

    @cached_property
    def error(self) -> float:
        """The mean loss of the held-out rows, but for classes half the squared error of the probabilities.

        That follows accuracy far better than the cross-entropy, which a few confident mistakes decide.
        """
        if self.failure:
            return math.inf
        total, count = 0.0, 0
        for number, (split, done) in enumerate(zip(self.splits, self.fits, strict=True)):
            rows = split.examples(done.network.precision or "float64")[1]
            assert rows is not None and done.validation_cost is not None
            error = done.validation_cost
            if done.network.loss in (CROSS_ENTROPY, SQUARED):
                gaps = self.outputs[number] - rows.dense_targets(done.network.sizes[-1])
                errors = (gaps * gaps).sum(axis=1, dtype=float) / 2
                error = float(np.mean(errors if rows.weights is None else errors * rows.weights))
            total, count = total + error * len(rows), count + len(rows)
        return total / count if math.isfinite(total) else math.inf


class _Stage:
    """The function that `map` calls. Sent to another process, it leaves its watcher behind."""

    def __init__(self, name: str = "", jobs: int = 0, watch: Watch | None = None) -> None:
        self._name, self._watch = name, watch
        self._done, self._lock = [0.0] * jobs, threading.Lock()
        self.fits: dict[int, Fit] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Stage, ()

    def __call__(self, item: tuple[int, Job]) -> Fit | TrainingError:
        number, job = item

        def report(fraction: float, epoch: int, cost: float) -> None:
            with self._lock:
                self._done[number] = fraction
                assert self._watch
                self._watch(Progress(self._name, sum(self._done) / len(self._done), epoch, cost))

        try:
            done = self.fits[number] = fit(job, report if self._watch else None)
        except TrainingError as failure:
            return failure
        if done.interrupted:
            raise KeyboardInterrupt
        if self._watch:
            report(1.0, done.epochs, done.cost)
        return done


class Session:
    """One call of `train`."""

    def __init__(self, watch: Watch | None, map: Map, sums: Sums | None = None, curves: bool = True) -> None:
        self._watch, self._map, self.sums, self._curves = watch, map, sums, curves
        self.best: Trial | None = None  # so far, on one split; what Ctrl-C leaves

    def fit_all(self, stage: str, jobs: Sequence[Job], done: dict[int, Fit]) -> list[Fit | TrainingError]:
        """`done` gets the fits by their numbers, so that Ctrl-C does not lose them."""
        task = _Stage(stage, len(jobs), self._watch)
        task.fits = done
        fits = []
        for number, each in enumerate(self._map(task, list(enumerate(jobs)))):
            fits.append(each)
            if isinstance(each, Fit):
                done[number] = each
        return fits

    def run(
        self,
        stage: str,
        plans: Sequence[Plan],
        splits: Sequence[Split],
        steers: bool = True,
        stop_at: int | None = None,
    ) -> list[Trial]:
        """With `steers`, restarts are compared on the validation rows."""
        work = [
            (plan, split, job)
            for plan in plans
            for split in splits
            for job in self._jobs(plan, split, stop_at, split is splits[0])
        ]
        done: dict[int, Fit] = {}
        try:
            fits = iter(self.fit_all(stage, [job for _, _, job in work], done))
        finally:
            for number, each in sorted(done.items()):
                self.offer(Trial(work[number][0], [work[number][1]], (each,)))
        trials = []
        for plan in plans:
            starts, restarts = splits[0].starts(plan), plan.training.restarts or 1
            runs = [[list(islice(fits, restarts)) for _ in starts] for _ in splits]
            try:
                trials.append(Trial(plan, splits, tuple(_combine(starts, own, steers) for own in runs)))
            except TrainingError as failure:
                trials.append(Trial(plan, splits, failure=failure))
        return trials

    def _jobs(self, plan: Plan, split: Split, stop_at: int | None, is_first: bool) -> list[Job]:
        jobs = split.jobs(plan)
        draws = self._curves and is_first and jobs[0].validation is not None
        if not (stop_at or draws or self.sums):
            return jobs
        restarts = plan.training.restarts or 1
        return [
            replace(job, stop_at=stop_at, sums=self.sums, draws_curves=draws and job.run < restarts)
            for job in jobs
        ]

    def offer(self, trial: Trial) -> None:
        if self.best is None or _standing(trial.fits[0]) < _standing(self.best.fits[0]):
            self.best = trial


def _standing(done: Fit) -> tuple[int, float]:
    """A finished fit on all the rows comes first, then the validated ones, then the unfinished."""
    if done.validation_cost is not None:
        return 1, done.validation_cost
    return 2 if done.interrupted else 0, done.cost if math.isfinite(done.cost) else math.inf


def _combine(starts: Sequence[Member], runs: list[list[Fit | TrainingError]], steers: bool) -> Fit:
    """`runs` holds each member's restarts. The costs are the members' own, averaged."""

    def merit(run: Fit | TrainingError) -> float:
        if isinstance(run, TrainingError):
            return math.inf
        return run.validation_cost if steers and run.validation_cost is not None else run.cost

    kept = []
    for restarts in runs:
        best = min(restarts, key=merit)
        if isinstance(best, TrainingError):
            raise best
        kept.append(best)
    first = kept[0]
    if len(runs[0]) > 1:
        first = replace(first, restart_costs=tuple(sorted(merit(run) for own in runs for run in own)))
    if len(kept) == 1:
        return first
    losses = [each.validation_cost for each in kept if each.validation_cost is not None]
    return replace(
        first,
        members=tuple(Member(each.network, start.share) for each, start in zip(kept, starts, strict=True)),
        kept_epoch=sum(each.kept_epoch for each in kept) // len(kept),
        validation_cost=sum(losses) / len(losses) if losses else None,
    )
