"""A grid of candidates -> a Sweep: samples them, tries those that are not on record, and refits the best."""

import random
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from nnspec.dataset import Dataset
from nnspec.ir.spec import SpecIR
from nnspec.kernels.threads import parallel_map
from nnspec.language import Grid
from nnspec.results.driver import evaluate, judged
from nnspec.results.result import Result
from nnspec.results.sweeps.cross_validation import Candidate, CrossValidation, Fault, train_to_the_end
from nnspec.results.sweeps.ranking import Sweep, Trial, measure_for, ranked
from nnspec.results.sweeps.shared_folds import SharedFolds
from nnspec.results.sweeps.trial_cache import TrialCache
from nnspec.support.diagnostics import SpecError, TrainingError, error
from nnspec.support.limits import SWEEP_TRIALS
from nnspec.support.wording import plural
from nnspec.tables.table import Table
from nnspec.train.run import Map, Watch


@dataclass(frozen=True)
class Workers:
    """Where the work runs. By default, on this machine's threads."""

    trials: Map = parallel_map  # always in this process: encodes a fold, hands out its fits, scores them
    fits: Map = parallel_map


def run_sweep(
    grid: Grid,
    trials: int | None = None,
    data: Table | None = None,
    watch: Watch | None = None,
    workers: Workers | None = None,
    amend: Callable[[SpecIR], SpecIR] = lambda spec: spec,
) -> Sweep:
    """`trials` samples the grid, `data` takes the place of the spec's, and `amend` edits each candidate.

    `watch` may be called from any thread, one call at a time. After Ctrl-C the finished trials are on record.
    """
    started, workers = time.perf_counter(), workers or Workers()
    indices = _sample(grid, trials)
    shared = SharedFolds(map(amend, _valid_specs(grid, (0, *indices))), data)
    measure, cache = measure_for(shared.whole), TrialCache(shared.whole)
    finished = _Finished(cache)

    def dataset_of(index: int) -> Dataset:
        return shared.dataset(amend(grid.spec(index)))

    candidates = [finished.enter(Trial(index, grid.values(index)), dataset_of) for index in indices]
    validation = CrossValidation(
        shared, [candidate for candidate in candidates if candidate], workers.fits, finished.finish, watch
    )
    try:
        list(workers.trials(validation, validation.tasks))
    finally:
        cache.prune()

    for best in ranked(finished.trials.values(), measure):
        if not best.failure:
            try:
                result = _refit(dataset_of(best.index), workers.fits, watch)
                break
            except TrainingError as fault:
                finished.add(Trial(best.index, best.values, failure=f"On the last fit: {fault}"))
    else:
        raise finished.common_fault()
    order = tuple(ranked(finished.trials.values(), measure))
    notes = (*shared.notes, *_notes(order, len(grid)))
    return Sweep(grid.settings, order, measure, len(grid), result, time.perf_counter() - started, notes)


def _sample(grid: Grid, trials: int | None) -> list[int]:
    """A larger sample holds a smaller one, so asking for more trials repeats none."""
    if trials is not None and trials < 1:
        raise error("a sweep needs at least one trial", fix="give --trials 1 or more")
    count = min(trials or len(grid), len(grid))
    if count > SWEEP_TRIALS:
        cause = f"this sweep has {count:,} candidates; the limit is {SWEEP_TRIALS:,}"
        raise error(cause, grid.settings[0].span, "sample them with, say, --trials 100")
    if count == len(grid):
        return list(range(count))
    draws, chosen = random.Random(grid.spec(0).recipe.seed), set[int]()
    while len(chosen) < count:
        chosen.add(draws.randrange(len(grid)))
    return sorted(chosen)


def _valid_specs(grid: Grid, indices: Iterable[int]) -> Iterator[SpecIR]:
    for index in indices:
        with suppress(SpecError):  # its own trial reports it
            yield grid.spec(index)


def _refit(dataset: Dataset, map: Map, watch: Watch | None) -> Result:
    return judged(dataset, lambda: evaluate(dataset, train_to_the_end(dataset, map, watch)))


def _notes(trials: tuple[Trial, ...], candidates: int) -> Iterator[str]:
    if len(trials) < candidates:
        yield f"sampled {len(trials):,} of {plural(candidates, 'candidate')}"
    if resumed := sum(trial.resumed for trial in trials):
        yield f"{plural(resumed, 'trial')} kept from an earlier sweep"


class _Finished:
    """The trials that are over. Threads may share one."""

    def __init__(self, cache: TrialCache) -> None:
        self._cache = cache
        self._refusals: dict[int, SpecError] = {}
        self.trials: dict[int, Trial] = {}

    def enter(self, trial: Trial, dataset_of: Callable[[int], Dataset]) -> Candidate | None:
        """None where there is nothing to train: the candidate is invalid, or its trial is on record."""
        try:
            dataset = dataset_of(trial.index)
        except SpecError as fault:
            self._refuse(trial, fault)
            return None
        key = self._cache.key(dataset)
        if kept := self._cache.recall(key, trial):
            self.add(kept)
            return None
        return Candidate(trial, dataset, key)

    def finish(self, candidate: Candidate, fault: Fault | None) -> None:
        if isinstance(fault, SpecError):  # not kept: it is quick to find again, or a passing lack of memory
            self._refuse(candidate.trial, fault)
            return
        trial = replace(candidate.trial, failure=str(fault) if fault else None)
        self._cache.keep(candidate.key, trial)
        self.add(trial)

    def _refuse(self, trial: Trial, fault: SpecError) -> None:
        self._refusals[trial.index] = fault
        self.add(replace(trial, failure=fault.diagnostics[0].cause))

    def add(self, trial: Trial) -> None:
        self.trials[trial.index] = trial

    def common_fault(self) -> Fault:
        """For when no candidate is left."""
        trained = sorted(self.trials.keys() - self._refusals.keys())
        if not trained:
            return self._refusals[min(self._refusals)]
        return TrainingError(f"Every candidate failed. The first: {self.trials[trained[0]].failure}")
