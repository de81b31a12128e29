"""A sweep's first candidate -> the rows, folds and encodings that all its candidates share."""

import threading
from collections.abc import Hashable, Iterable
from dataclasses import replace

from nnspec.dataset import Dataset, bind, folds, hold_out, load_rows, prepare
from nnspec.dataset.bound import is_scaled
from nnspec.dataset.loading import load_weights
from nnspec.dataset.output_kinds import last_layer, settle_outputs
from nnspec.diagnostics import SpecError, error
from nnspec.features.primitives import by_role
from nnspec.ir.recipe import Training
from nnspec.ir.sources import File, Folds, Share
from nnspec.ir.spec import Spec
from nnspec.ir.writer import source_statement
from nnspec.tables.table import Table
from nnspec.train.jobs import Job
from nnspec.train.methods.settings import default_precision
from nnspec.train.search.candidates import own_validation
from nnspec.train.search.choosing import is_truth_table
from nnspec.train.search.plans import Plan
from nnspec.train.splits import Split


class Ground:
    """The first candidate that suits the data settles the columns, and its seed divides the rows."""

    def __init__(self, programs: Iterable[Spec], data: Table | None) -> None:
        given = _first_problem(programs, data)
        self.notes: tuple[str, ...] = ()
        self._lends_rows = False  # held out by the sweep alone, so the winner gets them back
        self.whole = given if given.spec.sources.validate else self._with_validation(given)
        source = self.whole.spec.sources.validate
        held_back = replace(self.whole, test=None)
        self.parts = folds(held_back, source.count) if isinstance(source, Folds) else [held_back]
        self._splits: dict[Hashable, Split] = {}
        self._locks = [threading.Lock() for _ in self.parts]

    def _with_validation(self, given: Dataset) -> Dataset:
        split = Split(given)
        if is_truth_table(split):
            self.notes = ("the rows are a whole truth table, so candidates are ranked on the training rows",)
            return given
        added = own_validation(split.rows)
        if added is None:
            cause = "there are too few rows to hold any out, so candidates cannot be compared"
            raise error(cause, given.spec.place("data"), "add rows, or a `validate` file")
        self.notes = (
            f"the spec has no `validate`, so the sweep used `{source_statement('validate', added)}`",
        )
        spec = replace(given.spec, sources=replace(given.spec.sources, validate=added))
        if isinstance(added, Share):
            self._lends_rows = True
            return hold_out(replace(given, spec=spec), added)
        return replace(given, spec=spec)

    def dataset(self, candidate: Spec) -> Dataset:
        """With all the rows, the test rows among them. Raises SpecError if the candidate does not suit."""
        first, table = self.whole.spec, self.whole.train
        assert table is not None
        candidate = load_weights(candidate)
        training = candidate.recipe.train or Training()
        spec = replace(
            candidate,
            columns=replace(first.columns, scale=candidate.columns.scale),
            sources=first.sources,
            recipe=replace(
                candidate.recipe, train=replace(training, refit=training.refit or self._lends_rows)
            ),
        )
        _, network = settle_outputs(spec, table, by_role(first.columns)[1])
        return replace(self.whole, spec=replace(spec, network=network), divider=first)

    def split(self, spec: Spec, part: int) -> Split:
        """For a named method. Candidates that would learn the same encoding share its encoded rows."""
        dataset = replace(self.parts[part], spec=spec)
        method = (spec.recipe.train or Training()).method
        with self._locks[part]:
            key = (part, _encoding_key(spec))
            if key not in self._splits:
                self._splits[key] = Split(dataset)
            shared = self._splits[key]
            shared.examples(spec.network.precision or default_precision(method))
        return _Borrowed(shared, dataset)


class _Borrowed(Split):
    """Another candidate's encoded rows, under this one's network and recipe."""

    def __init__(self, lender: Split, dataset: Dataset) -> None:
        learned = replace(lender.bound.spec.columns, scale=dataset.spec.columns.scale)
        bound = bind(replace(dataset.spec, columns=learned), None)
        vars(self).update(vars(lender), dataset=dataset, bound=bound)

    def job(self, plan: Plan, run: int = 0, keep_best: bool = True, stop_at: int | None = None) -> Job:
        """Validation rows that steer nothing would only interrupt the kernels for an unseen curve."""
        job = super().job(plan, run, keep_best, stop_at)
        return job if keep_best else replace(job, validation=None)


def _first_problem(programs: Iterable[Spec], data: Table | None) -> Dataset:
    test: Table | None = None
    faults: dict[Hashable, SpecError] = {}
    for spec in programs:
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


def _encoding_key(spec: Spec) -> Hashable:
    """All that a candidate can change of what binding learns."""
    layers = spec.network.layers
    return is_scaled(spec), len(layers) > 1, layers[-1].size, layers[-1].activation
