"""Candidates -> their trials. Each fold of each is a piece of work of its own, so that cores stay busy."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from nnspec.dataset import Dataset
from nnspec.diagnostics import SpecError, TrainingError
from nnspec.evaluate.evaluator import Evaluator
from nnspec.evaluate.scores import Scores
from nnspec.sweeps.ground import Ground
from nnspec.sweeps.ranking import Trial, measure_for, summary
from nnspec.train import Curve, Progress, Run, train
from nnspec.train.search.candidates import Task, named_plan
from nnspec.train.session import Map, Session, Watch
from nnspec.train.splits import Division

Fault = SpecError | TrainingError


@dataclass(eq=False)
class Attempt:
    """A trial in the making."""

    trial: Trial
    dataset: Dataset
    key: str  # in the ledger
    pieces: dict[int, tuple[Scores, ...] | Fault] = field(default_factory=dict)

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


class Trier:
    """`finished` gets each attempt and its fault, if any, from whichever thread ends its last piece."""

    def __init__(
        self,
        ground: Ground,
        attempts: list[Attempt],
        map: Map,
        finished: Callable[[Attempt, Fault | None], None],
        watch: Watch | None,
    ) -> None:
        self._ground, self._map, self._finished, self._watch = ground, map, finished, watch
        self._measure = measure_for(ground.whole.spec)
        self._lock, self._done = threading.Lock(), 0
        longest_first = sorted(attempts, key=lambda attempt: -attempt.effort)
        self.pieces = [(attempt, part) for attempt in longest_first for part in range(self._count(attempt))]

    def __call__(self, piece: tuple[Attempt, int]) -> None:
        attempt, part = piece
        scores: tuple[Scores, ...] | Fault
        try:
            scores, curve = (
                self._whole(attempt.dataset) if attempt.is_open else self._part(attempt.dataset, part)
            )
        except (SpecError, TrainingError) as fault:
            scores, curve = fault.with_traceback(None), Curve()
        with self._lock:
            attempt.pieces[part], self._done = scores, self._done + 1
            is_last = len(attempt.pieces) == self._count(attempt)
        if is_last:
            self._finished(attempt, self._conclude(attempt))
        if self._watch and curve.costs:
            with self._lock:
                self._watch(
                    Progress("Sweeping", self._done / len(self.pieces), curve.epochs[-1], curve.costs[-1])
                )

    def _count(self, attempt: Attempt) -> int:
        return 1 if attempt.is_open else len(self._ground.parts)

    def _part(self, dataset: Dataset, part: int) -> tuple[tuple[Scores, ...], Curve]:
        split = self._ground.split(dataset.spec, part)
        plan = named_plan(Task.of(split))
        keeps_best = Division(split).keeps_best(plan.training)
        [fitted] = Session(None, self._map).run("", [plan], [split], keeps_best)[0].succeeded()
        return (split.score(fitted.fit.network),), fitted.fit.training_curve

    def _whole(self, dataset: Dataset) -> tuple[tuple[Scores, ...], Curve]:
        outcome = train_to_the_end(replace(dataset, test=None), self._map)
        if outcome.held_out:
            return outcome.held_out.parts, outcome.training_curve
        evaluator, table = Evaluator(outcome.spec), outcome.dataset.validate or outcome.dataset.train
        assert table is not None
        return (evaluator.scores(table, evaluator.examples(table)),), outcome.training_curve

    def _conclude(self, attempt: Attempt) -> Fault | None:
        parts: list[Scores] = []
        for _, piece in sorted(attempt.pieces.items()):
            if not isinstance(piece, tuple):
                return piece
            parts += piece
        attempt.pieces.clear()
        scores, spreads = summary(parts, self._measure)
        if self._measure not in scores:
            return TrainingError("Its outputs on the held-out rows are not numbers.")
        attempt.trial = replace(attempt.trial, scores=scores, spreads=spreads)
        return None


def train_to_the_end(dataset: Dataset, map: Map, watch: Watch | None = None) -> Run:
    """A fit that Ctrl-C cut short must be neither ranked nor saved."""
    outcome = train(dataset, watch, map)
    if outcome.interrupted:
        raise KeyboardInterrupt
    return outcome
