"""A sweep's candidates -> their scores on the same folds. Each fold is a task, so that cores stay busy."""

import threading
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from nnspec.dataset import Dataset, load_rows, prepare, settings_of, with_candidate
from nnspec.dataset.network import last_layer
from nnspec.features.primitives import Lowered
from nnspec.inference.scores import score, score_weights, spreads_of
from nnspec.ir.recipe import default_precision
from nnspec.ir.spec import File, Share, SpecIR
from nnspec.ir.writer import source_statement
from nnspec.support.diagnostics import SpecError, TrainingError, error
from nnspec.tables.table import Table
from nnspec.train.engine import Engine, Trial
from nnspec.train.run import Curve, HeldOut, Map, Progress, Watch
from nnspec.train.search.candidates import is_bare, stated_training
from nnspec.train.search.one_network import named_candidate
from nnspec.train.splits import Split, held_out_of
from nnspec.train.sweeps.ranking import SweepTrial, figures_of, measure_for
from nnspec.train.trainer import refuse_smoothing_of_quantities, search
from nnspec.train.validation import plan_validation

Fault = SpecError | TrainingError


class SharedFolds:
    """The first candidate that suits the data decides the columns, and its seed divides the rows."""

    def __init__(self, candidates: Iterable[SpecIR], data: Table | None) -> None:
        self.whole = _first_dataset(candidates, data)
        self.whole = replace(self.whole, seed=self.whole.spec.recipe.seed)
        given = Split(replace(self.whole, test=None))
        self.validation = plan_validation(given, "score" if given.is_truth_table else "pick")
        self.folds = self.validation.folds or [given.dataset]
        self.notes = self._announce(given)
        if added := self.validation.added:  # it is stated for each candidate, and so for the winner
            spec = replace(self.whole.spec, sources=replace(self.whole.spec.sources, validate=added))
            rows = self.folds[0] if isinstance(added, Share) else self.whole
            self.whole = replace(rows, spec=spec, test=self.whole.test)
        self.measure = measure_for(self.whole)
        self._splits: dict[Hashable, Split] = {}
        self._locks = [threading.Lock() for _ in self.folds]

    def _announce(self, given: Split) -> tuple[str, ...]:
        if added := self.validation.added:
            return (f"the spec has no `validate`, so the sweep used `{source_statement('validate', added)}`",)
        if self.validation.folds:
            return ()
        if given.is_truth_table:
            return ("the rows are a whole truth table, so candidates are ranked on the training rows",)
        cause = "there are too few rows to hold any out, so candidates cannot be compared"
        raise error(cause, given.dataset.spec.place("data"), "add rows, or a `validate` file")

    def dataset(self, candidate: SpecIR) -> Dataset:
        """With all the rows, the test rows among them. Raises SpecError if the candidate does not suit."""
        training = stated_training(candidate)
        if isinstance(self.validation.added, Share):  # the winner gets back what the sweep alone held out
            training = replace(training, refit=True)
        recipe = replace(candidate.recipe, train=training)
        return with_candidate(self.whole, replace(candidate, sources=self.whole.spec.sources, recipe=recipe))

    def split(self, candidate: Dataset, number: int) -> Split:
        """For a named method. Candidates that would learn the same pipeline share its encoded rows."""
        fold, network = self.folds[number], candidate.network
        dataset = replace(candidate, train=fold.train, validate=fold.validate, test=None)
        # A pipeline holds a loss that has a deviance, and a law's usual values depend on any loss.
        loss = network.loss if network.law or (network.loss and network.loss.rules.deviance) else None
        key = (
            number,
            candidate.spec.columns,
            settings_of(dataset),
            network.layers[-1].size,
            network.inputs,
            loss,
        )
        with self._locks[number]:
            if key not in self._splits:
                self._splits[key] = Split(dataset)
            split = self._splits[key].for_spec(dataset)
            split.examples(network.precision or default_precision(stated_training(candidate.spec).method))
        return split


def _first_dataset(candidates: Iterable[SpecIR], data: Table | None) -> Dataset:
    test: Table | None = None
    faults: dict[Hashable, SpecError] = {}
    for spec in candidates:
        sources = spec.sources
        if spec.trained:
            raise error("a trained model has nothing to sweep", spec.place(), "sweep the spec that made it")
        if data is None and sources.data is None:
            raise error("there are no rows to sweep on", spec.place("train"), 'add `data "file.csv"`')
        data = data or (load_rows(spec, sources.data) if sources.data else None)
        test = test or (load_rows(spec, sources.test) if isinstance(sources.test, File) else None)
        ending = last_layer(spec.network), spec.network.loss
        if ending not in faults:
            try:
                return prepare(spec, data, test)
            except SpecError as fault:
                faults[ending] = fault
    raise next(iter(faults.values()))


class _Predicted(NamedTuple):
    lowered: Lowered
    rows: HeldOut
    curve: Curve


@dataclass(eq=False)
class Entrant:
    """A spec of the grid, while its folds come in."""

    trial: SweepTrial
    dataset: Dataset
    key: str  # in the cache
    folds: dict[int, _Predicted | Fault] = field(default_factory=dict)

    @property
    def needs_search(self) -> bool:
        """Whether it leaves choices to training, which needs all the folds at once to make them."""
        return is_bare(self.dataset.spec) or self.dataset.spec.network.penalty == "auto"

    @property
    def effort(self) -> int:
        """Roughly, and only to start the long ones first."""
        spec = self.dataset.spec
        return (stated_training(spec).epochs or 1) * sum(layer.size or 1 for layer in spec.network.layers)


class CrossValidation:
    """`finished` gets each entrant and its fault, if any, from whichever thread ends its last task."""

    def __init__(
        self,
        shared: SharedFolds,
        entrants: list[Entrant],
        map: Map,
        finished: Callable[[Entrant, Fault | None], None],
        watch: Watch | None,
    ) -> None:
        self._shared, self._map, self._finished, self._watch = shared, map, finished, watch
        self._measure = shared.measure
        self._lock, self._done = threading.Lock(), 0
        longest_first = sorted(entrants, key=lambda each: -each.effort)
        self.tasks = [(each, fold) for each in longest_first for fold in range(self._count(each))]

    def __call__(self, task: tuple[Entrant, int]) -> None:
        entrant, fold = task
        engine = Engine(None, self._map, curves=False)
        found: _Predicted | Fault
        try:
            if entrant.needs_search:
                choice = search(engine, replace(entrant.dataset, test=None))
                found = _predicted(choice.trials[0], choice.held_out())
            else:
                found = _predicted(self._fit_fold(engine, entrant.dataset, fold), None)
        except (SpecError, TrainingError) as fault:
            found = fault.with_traceback(None)
        with self._lock:
            entrant.folds[fold] = found
            self._done += 1
            is_last = len(entrant.folds) == self._count(entrant)
        if is_last:
            self._finished(entrant, self._conclude(entrant))
        if self._watch and isinstance(found, _Predicted) and found.curve.costs:
            with self._lock:
                epochs, costs = found.curve
                self._watch(Progress("Sweeping", self._done / len(self.tasks), epochs[-1], costs[-1]))

    def _count(self, entrant: Entrant) -> int:
        return 1 if entrant.needs_search else len(self._shared.folds)

    def _fit_fold(self, engine: Engine, dataset: Dataset, fold: int) -> Trial:
        split = self._shared.split(dataset, fold)
        refuse_smoothing_of_quantities(split)
        refits = len(self._shared.folds) > 1 or stated_training(dataset.spec).refit
        [trial] = engine.fit("", [(named_candidate(split), [split])], refits)
        return trial

    def _conclude(self, entrant: Entrant) -> Fault | None:
        found = []
        for _, each in sorted(entrant.folds.items()):
            if not isinstance(each, _Predicted):
                return each
            found.append(each)
        entrant.folds.clear()
        lowered, rows, _ = found[0]
        if len(found) > 1:
            assert entrant.dataset.train is not None
            tables, values = [each.rows.table for each in found], [each.rows.values for each in found]
            rows = held_out_of(entrant.dataset.train, tables, values)

        def figures(table: Table, values: np.ndarray) -> dict[str, float]:
            return figures_of(
                score(lowered, table, values, score_weights(entrant.dataset, table)), self._measure
            )

        scores, numbers = figures(rows.table, rows.values), np.unique(rows.folds)
        if self._measure not in scores:
            return TrainingError("Its outputs on the held-out rows are not numbers.")
        folds = [np.flatnonzero(rows.folds == number) for number in numbers] if len(numbers) > 1 else []
        spreads = spreads_of(scores, [figures(rows.table.take(own), rows.values[own]) for own in folds])
        entrant.trial = replace(entrant.trial, scores=scores, spreads=spreads)
        return None


def _predicted(trial: Trial, rows: HeldOut | None) -> _Predicted:
    """Without `rows`, the trial has one split, whose validation or else training rows are scored."""
    split = trial.splits[0]
    if rows is None:
        values = split.encoder.values(trial.outputs[0])
        rows = held_out_of(split.table, [split.dataset.validate or split.table], [values])
    return _Predicted(split.encoder.lowered, rows, trial.fits[0].cost_curve)
