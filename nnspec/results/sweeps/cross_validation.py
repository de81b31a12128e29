"""Candidates -> their trials. Each fold of each is a task of its own, so that cores stay busy."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from nnspec.dataset import Dataset
from nnspec.features.primitives import Lowered
from nnspec.inference.predictor import Predictor
from nnspec.inference.scores import score, score_weights, spreads_of
from nnspec.results.sweeps.ranking import Trial, figures_of, measure_for
from nnspec.results.sweeps.shared_folds import SharedFolds
from nnspec.support.diagnostics import SpecError, TrainingError
from nnspec.tables.table import Table
from nnspec.train.run import Curve, HeldOut, Map, Progress, Run, Watch
from nnspec.train.splits import held_out_of
from nnspec.train.trainer import train, try_on

Fault = SpecError | TrainingError


class _Predicted(NamedTuple):
    lowered: Lowered
    rows: HeldOut
    curve: Curve


@dataclass(eq=False)
class Candidate:
    trial: Trial
    dataset: Dataset
    key: str  # in the cache
    folds: dict[int, _Predicted | Fault] = field(default_factory=dict)

    @property
    def is_open(self) -> bool:
        """Whether training has choices of its own to make, for which it needs all the folds at once."""
        spec = self.dataset.spec
        return not (spec.recipe.train and spec.recipe.train.method) or spec.network.penalty == "auto"

    @property
    def effort(self) -> int:
        """Roughly, and only to start the long ones first."""
        spec = self.dataset.spec
        epochs = spec.recipe.train and spec.recipe.train.epochs
        return (epochs or 1) * sum(layer.size or 1 for layer in spec.network.layers)


class CrossValidation:
    """`finished` gets each candidate and its fault, if any, from whichever thread ends its last task."""

    def __init__(
        self,
        shared: SharedFolds,
        candidates: list[Candidate],
        map: Map,
        finished: Callable[[Candidate, Fault | None], None],
        watch: Watch | None,
    ) -> None:
        self._shared, self._map, self._finished, self._watch = shared, map, finished, watch
        self._measure = measure_for(shared.whole)
        self._lock, self._done = threading.Lock(), 0
        longest_first = sorted(candidates, key=lambda candidate: -candidate.effort)
        self.tasks = [(each, fold) for each in longest_first for fold in range(self._count(each))]

    def __call__(self, task: tuple[Candidate, int]) -> None:
        candidate, fold = task
        found: _Predicted | Fault
        try:
            found = (
                self._whole(candidate.dataset) if candidate.is_open else self._fold(candidate.dataset, fold)
            )
        except (SpecError, TrainingError) as fault:
            found = fault.with_traceback(None)
        with self._lock:
            candidate.folds[fold], self._done = found, self._done + 1
            is_last = len(candidate.folds) == self._count(candidate)
        if is_last:
            self._finished(candidate, self._conclude(candidate))
        if self._watch and isinstance(found, _Predicted) and found.curve.costs:
            with self._lock:
                epochs, costs = found.curve
                self._watch(Progress("Sweeping", self._done / len(self.tasks), epochs[-1], costs[-1]))

    def _count(self, candidate: Candidate) -> int:
        return 1 if candidate.is_open else len(self._shared.parts)

    def _fold(self, dataset: Dataset, fold: int) -> _Predicted:
        split = self._shared.split(dataset, fold)
        values, curve = try_on(split, self._map)
        return _Predicted(
            split.encoder.lowered, _one_fold(split.dataset.validate or split.table, values), curve
        )

    def _whole(self, dataset: Dataset) -> _Predicted:
        run = train_to_the_end(replace(dataset, test=None), self._map)
        predictor, table = Predictor(run.model), run.dataset.train
        assert table is not None
        rows = run.held_out or _one_fold(table, predictor.values(table))
        return _Predicted(predictor.encoder.lowered, rows, run.training_curve)

    def _conclude(self, candidate: Candidate) -> Fault | None:
        found = []
        for _, each in sorted(candidate.folds.items()):
            if not isinstance(each, _Predicted):
                return each
            found.append(each)
        candidate.folds.clear()
        lowered, rows, _ = found[0]
        if len(found) > 1:
            assert candidate.dataset.train is not None
            tables, values = [each.rows.table for each in found], [each.rows.values for each in found]
            rows = held_out_of(candidate.dataset.train, tables, values)

        def figures(table: Table, values: np.ndarray) -> dict[str, float]:
            return figures_of(
                score(lowered, table, values, score_weights(candidate.dataset, table)), self._measure
            )

        scores, numbers = figures(rows.table, rows.values), np.unique(rows.folds)
        if self._measure not in scores:
            return TrainingError("Its outputs on the held-out rows are not numbers.")
        folds = [np.flatnonzero(rows.folds == number) for number in numbers] if len(numbers) > 1 else []
        spreads = spreads_of(scores, [figures(rows.table.take(own), rows.values[own]) for own in folds])
        candidate.trial = replace(candidate.trial, scores=scores, spreads=spreads)
        return None


def _one_fold(table: Table, values: np.ndarray) -> HeldOut:
    return HeldOut(table, values, np.zeros(table.rows, np.intp))


def train_to_the_end(dataset: Dataset, map: Map, watch: Watch | None = None) -> Run:
    """A fit that Ctrl-C cut short must be neither ranked nor saved."""
    run = train(dataset, watch, map)
    if run.interrupted:
        raise KeyboardInterrupt
    return run
