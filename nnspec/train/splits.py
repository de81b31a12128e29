"""A dataset + a plan -> jobs. Each division of the rows is bound and encoded once, for all plans."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from nnspec import limits
from nnspec.dataset import Dataset, bind_problem, folds, hold_out, rejoin
from nnspec.diagnostics import error, plural
from nnspec.evaluate.scores import Scores
from nnspec.features.encoder import Encoder
from nnspec.features.primitives import by_role
from nnspec.ir.network import Network, Precision
from nnspec.ir.recipe import Training
from nnspec.ir.sources import Folds, Share
from nnspec.ir.spec import Spec
from nnspec.kernels.examples import Examples
from nnspec.kernels.forward import Forward
from nnspec.maths.losses import CROSS_ENTROPY, SQUARED
from nnspec.tables.matching import find_columns
from nnspec.train.jobs import Job
from nnspec.train.joining import joined_shapes
from nnspec.train.methods.settings import default_precision, with_defaults
from nnspec.train.search.plans import Plan


class Split:
    """Training rows, perhaps with validation rows, and the encodings learned from the former."""

    def __init__(self, dataset: Dataset) -> None:
        if dataset.train is None:
            raise error("there are no rows to train on", dataset.spec.place("train"), 'add `data "file.csv"`')
        self.dataset, self._train = dataset, dataset.train
        self.rows = dataset.train.rows
        self.bound = bind_problem(dataset)
        self._encoder = Encoder(self.bound.spec)
        self._encoded: dict[Precision, tuple[Examples, Examples | None]] = {}

    def job(self, plan: Plan, run: int = 0, keep_best: bool = True, stop_at: int | None = None) -> Job:
        spec = plan.applied_to(self.bound.spec)
        training = with_defaults(plan.training)
        precision = spec.network.precision or default_precision(training.method)
        spec = replace(
            spec,
            network=replace(spec.network, precision=precision),
            recipe=replace(spec.recipe, train=training),
        )
        _check_suits(spec, training)
        return Job(spec, *self.examples(precision), run, keep_best, stop_at)

    def examples(self, precision: Precision) -> tuple[Examples, Examples | None]:
        """For training, and for validation."""
        if precision not in self._encoded:
            table, weigh = self.dataset.validate, self.bound.spec.sources.weigh
            validation = None
            if table is not None:
                weighed = weigh is not None and (not weigh.column or find_columns([str(weigh.column)], table))
                validation = self._encoder.examples(table, precision, weighed=bool(weighed))
            self._encoded[precision] = (
                self._encoder.examples(self._train, precision, weighed=True),
                validation,
            )
        return self._encoded[precision]

    def score(self, network: Network) -> Scores:
        """On the validation rows, or else on the training rows."""
        training, validation = self.examples(network.precision or "float64")
        outputs = Forward(network, network.thetas).outputs((validation or training).inputs)
        return self._encoder.score(self.dataset.validate or self._train, outputs)


def _check_suits(spec: Spec, training: Training) -> None:
    """The faults that show only once the data has settled the sizes and the loss."""
    network, place = spec.network, spec.place("train")
    method, average = training.method, training.average or 1
    if method == "lm" and network.weight_count > limits.LM_WEIGHTS:
        count = network.weight_count
        cause = f"`lm` suits at most {limits.LM_WEIGHTS:,} weights, but this network needs {count:,}"
        raise error(cause, place, "train with `lbfgs` or `adam`")
    if method == "lm" and network.loss not in (SQUARED, CROSS_ENTROPY):
        raise error("`lm` cannot minimise this loss", place, "train with `lbfgs` or `adam`")
    if (count := (joined_shapes(network, average) if average > 1 else network).weight_count) > limits.WEIGHTS:
        cause = f"the trained network would have {plural(count, 'weight')}; the limit is {limits.WEIGHTS:,}"
        raise error(cause, place, "average fewer runs, or use fewer inputs or smaller layers")
    if training.smoothing and not all(column.categories for column in by_role(spec.columns)[1]):
        raise error("`smoothing` spreads class labels, but an output is a quantity", place, "remove it")


@dataclass(frozen=True)
class Division:
    """The rows as the spec gives them, and as they are divided for validation."""

    given: Split
    added: Share | Folds | None = None  # a `validate` of nnspec's own

    def refits(self, training: Training) -> bool:
        """Whether a last fit on all the rows follows validation."""
        return isinstance(self._source, Folds) or (training.refit and bool(self.validated))

    def keeps_best(self, training: Training) -> bool:
        """Before a refit only patience may pick an epoch, since only then does the refit stop there too."""
        return bool(training.patience) or not self.refits(training)

    @property
    def _source(self) -> object:
        return self.added or self.given.dataset.spec.sources.validate

    @cached_property
    def validated(self) -> list[Split]:
        """Empty when nothing is held out."""
        dataset, source = self.given.dataset, self._source
        if isinstance(source, Folds):
            return [Split(fold) for fold in folds(dataset, source.count)]
        if isinstance(self.added, Share):
            return [Split(hold_out(dataset, self.added))]
        return [] if dataset.validate is None else [self.given]

    @cached_property
    def whole(self) -> Split:
        """With nothing held out but the test rows."""
        return self.given if self.given.dataset.validate is None else Split(rejoin(self.given.dataset))
