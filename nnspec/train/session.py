"""Plans x splits -> trained candidates. Hands the runs to `map`, reports progress and outlives Ctrl-C."""

import math
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from nnspec.diagnostics import TrainingError
from nnspec.ir.network import unroll
from nnspec.kernels.backprop import Backprop
from nnspec.kernels.forward import Forward
from nnspec.maths.losses import CROSS_ENTROPY
from nnspec.train.fitting import fit
from nnspec.train.jobs import Fit, Job
from nnspec.train.joining import join
from nnspec.train.outcome import Progress
from nnspec.train.search.plans import Plan
from nnspec.train.splits import Split

Watch = Callable[[Progress], None]
Map = Callable[[Callable[[Any], Any], list[Any]], Iterable[Any]]


@dataclass(frozen=True)
class Result:
    """One plan on one split, with its restarts sifted and its averaged runs joined."""

    split: Split
    job: Job  # of its first run
    fit: Fit
    restart_costs: tuple[float, ...] = ()


@dataclass(frozen=True)
class Trial:
    """One plan on every split."""

    plan: Plan
    results: tuple[Result, ...] = ()
    failure: TrainingError | None = None

    @cached_property
    def error(self) -> float:
        """Over all the held-out rows."""
        if self.failure:
            return math.inf
        rows = sum(len(each.job.validation or ()) for each in self.results)
        error = sum(map(_summed_error, self.results)) / rows
        return error if math.isfinite(error) else math.inf

    def succeeded(self) -> tuple[Result, ...]:
        if self.failure:
            raise self.failure
        return self.results


def _summed_error(result: Result) -> float:
    """The loss, but for classes half the squared error of the probabilities.

    That follows accuracy far better than the cross-entropy, which a few confident mistakes decide.
    """
    network, rows = result.fit.network, result.job.validation
    assert rows is not None and result.fit.validation_cost is not None
    if network.loss != CROSS_ENTROPY:
        return result.fit.validation_cost * len(rows)
    gaps = Forward(network, network.thetas).outputs(rows.inputs) - rows.dense_targets(network.sizes[-1])
    errors = (gaps * gaps).sum(axis=1, dtype=float) / 2
    return float((errors if rows.weights is None else errors * rows.weights).sum())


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
            result = self.fits[number] = fit(job, report if self._watch else None)
        except TrainingError as failure:
            return failure
        if result.interrupted:
            raise KeyboardInterrupt
        if self._watch:
            report(1.0, result.epochs, result.cost)
        return result


class Session:
    def __init__(self, watch: Watch | None, map: Map) -> None:
        self._watch, self._map = watch, map
        self.best: Result | None = None  # so far; what Ctrl-C leaves

    def run(
        self,
        stage: str,
        plans: Sequence[Plan],
        splits: Sequence[Split],
        keep_best: bool = True,
        stop_at: int | None = None,
    ) -> list[Trial]:
        runs = [(plan.training.restarts or 1) * (plan.training.average or 1) for plan in plans]
        work = [
            (split, split.job(plan, run, keep_best, stop_at))
            for plan, count in zip(plans, runs, strict=True)
            for split in splits
            for run in range(count)
        ]
        task = _Stage(stage, len(work), self._watch)
        try:
            fits = list(self._map(task, [(number, job) for number, (_, job) in enumerate(work)]))
        finally:
            for number, done in sorted(task.fits.items()):
                self._offer(Result(*work[number], done))
        trials, start = [], 0
        for plan, count in zip(plans, runs, strict=True):
            firsts = range(start, start + count * len(splits), count)
            try:
                trials.append(Trial(plan, tuple(_combine(*work[n], fits[n : n + count]) for n in firsts)))
            except TrainingError as failure:
                trials.append(Trial(plan, failure=failure))
            start = firsts.stop
        return trials

    def _offer(self, result: Result) -> None:
        if self.best is None or _standing(result) < _standing(self.best):
            self.best = result


def _standing(result: Result) -> tuple[int, float]:
    """A finished fit on all the rows comes first, then the validated ones, then the unfinished."""
    done = result.fit
    if done.validation_cost is not None:
        return 1, done.validation_cost
    return 2 if done.interrupted else 0, done.cost if math.isfinite(done.cost) else math.inf


def _combine(split: Split, job: Job, runs: list[Fit | TrainingError]) -> Result:
    def merit(run: Fit) -> float:
        return run.validation_cost if job.keep_best and run.validation_cost is not None else run.cost

    restarts, members = job.training.restarts or 1, []
    for first in range(0, len(runs), restarts):
        group = runs[first : first + restarts]
        survivors = [run for run in group if isinstance(run, Fit)]
        if not survivors:
            assert isinstance(group[0], TrainingError)
            raise group[0]
        members.append(min(survivors, key=merit))
    costs = sorted(merit(run) if isinstance(run, Fit) else math.inf for run in runs) if restarts > 1 else ()
    kept = members[0]
    if len(members) > 1:
        network = join([member.network for member in members])
        kept = replace(
            kept, network=network, kept_epoch=sum(each.kept_epoch for each in members) // len(members)
        )
        if job.validation is not None:
            loss = Backprop(network, job.validation).loss(unroll(network.thetas))
            kept = replace(kept, validation_cost=loss / len(job.validation))
    return Result(split, job, kept, tuple(costs))
