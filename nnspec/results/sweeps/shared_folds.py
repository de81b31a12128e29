"""A sweep's first candidate -> the rows, folds and encodings that all its candidates share."""

import threading
from collections.abc import Hashable, Iterable
from dataclasses import replace

from nnspec.dataset import Dataset, folds, hold_out, load_rows, prepare, settings_of, with_candidate
from nnspec.dataset.infer.outputs import last_layer
from nnspec.ir.recipe import Training, default_precision
from nnspec.ir.sources import File, Folds, Share
from nnspec.ir.spec import SpecIR
from nnspec.ir.writer import source_statement
from nnspec.support.diagnostics import SpecError, error
from nnspec.tables.table import Table
from nnspec.train.splits import Split, own_validation


class SharedFolds:
    """The first candidate that suits the data decides the columns, and its seed divides the rows."""

    def __init__(self, candidates: Iterable[SpecIR], data: Table | None) -> None:
        given = _first_dataset(candidates, data)
        given = replace(given, seed=given.spec.recipe.seed)
        self.notes: tuple[str, ...] = ()
        self._lends_rows = False  # held out by the sweep alone, so the winner gets them back
        self.whole = given if given.validation else self._with_validation(given)
        source, untested = self.whole.validation, replace(self.whole, test=None)
        self.parts = folds(untested, source.count) if isinstance(source, Folds) else [untested]
        self._splits: dict[Hashable, Split] = {}
        self._locks = [threading.Lock() for _ in self.parts]

    def _with_validation(self, given: Dataset) -> Dataset:
        split = Split(given)
        if split.is_truth_table:
            self.notes = ("the rows are a whole truth table, so candidates are ranked on the training rows",)
            return given
        added = own_validation(split.rows)
        if added is None:
            cause = "there are too few rows to hold any out, so candidates cannot be compared"
            raise error(cause, given.spec.place("data"), "add rows, or a `validate` file")
        statement = source_statement("validate", added)
        self.notes = (f"the spec has no `validate`, so the sweep used `{statement}`",)
        given = replace(given, spec=replace(given.spec, sources=replace(given.spec.sources, validate=added)))
        if isinstance(added, Share):
            self._lends_rows = True
            return hold_out(given, added)
        return given

    def dataset(self, candidate: SpecIR) -> Dataset:
        """With all the rows, the test rows among them. Raises SpecError if the candidate does not suit."""
        training = candidate.recipe.train or Training()
        recipe = replace(candidate.recipe, train=replace(training, refit=training.refit or self._lends_rows))
        return with_candidate(self.whole, replace(candidate, sources=self.whole.spec.sources, recipe=recipe))

    def split(self, candidate: Dataset, part: int) -> Split:
        """For a named method. Candidates that would learn the same pipeline share its encoded rows."""
        fold, network = self.parts[part], candidate.network
        dataset = replace(candidate, train=fold.train, validate=fold.validate, test=None)
        key = (part, candidate.spec.columns, settings_of(dataset), network.layers[-1].size, network.inputs)
        method = (candidate.spec.recipe.train or Training()).method
        with self._locks[part]:
            split = Split(dataset, like=self._splits.get(key))
            self._splits.setdefault(key, split)
            split.examples(network.precision or default_precision(method))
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
        if (ending := (last_layer(spec.network), spec.network.loss)) not in faults:
            try:
                return prepare(spec, data, test)
            except SpecError as fault:
                faults[ending] = fault
    raise next(iter(faults.values()))
