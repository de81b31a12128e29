"""A dataset + a plan -> jobs. Each division of the rows is encoded once, for all plans."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nnspec.dataset import Dataset, Fitted, fit_pipeline, folds, hold_out, rejoin, row_weights
from nnspec.features.encoder import Encoder
from nnspec.ir.columns import Pipeline
from nnspec.ir.model import Member, ModelIR
from nnspec.ir.network import Network, Precision
from nnspec.ir.recipe import Training, default_precision
from nnspec.ir.sources import Folds, Share
from nnspec.kernels.examples import Examples
from nnspec.maths.losses import CROSS_ENTROPY, SQUARED
from nnspec.support import limits
from nnspec.support.diagnostics import error
from nnspec.support.wording import plural
from nnspec.tables.cells.values import tally
from nnspec.tables.table import Table
from nnspec.train.jobs import Job
from nnspec.train.plans import Plan
from nnspec.train.run import HeldOut
from nnspec.train.size import numbers_in

SMALL_ROWS = 3000  # below this, one share is too noisy to choose by
LARGE_ROWS = 50_000  # from here on, the held-out rows are not worth a second fit


def own_validation(rows: int) -> Share | Folds | None:
    """What nnspec holds out where the spec does not say."""
    if rows < SMALL_ROWS:
        return Folds(min(5, rows - 1)) if rows > 2 else None
    return Share(0.1 if rows < LARGE_ROWS else 0.05)


class Split:
    """Training rows, perhaps with validation rows, and the pipeline learned from the former."""

    def __init__(self, dataset: Dataset, like: Split | None = None) -> None:
        """`like` has the same rows and would learn the same pipeline, so its encoded rows are shared."""
        if dataset.train is None:
            raise error("there are no rows to train on", dataset.spec.place("train"), 'add `data "file.csv"`')
        self.dataset, self.table, self.rows = dataset, dataset.train, dataset.train.rows
        self.pipeline: Pipeline
        self.network: Network
        self.fitted: Fitted
        if like:
            self.pipeline, self.fitted = like.pipeline, like.fitted
            self.network = replace(dataset.network, inputs=like.network.inputs)
        else:
            fitted = fit_pipeline(dataset)
            self.pipeline, self.network, self.fitted = fitted.pipeline, fitted.network, fitted
        self.encoder: Encoder = like.encoder if like else Encoder(self.pipeline, self.network.layers[-1])
        self._encoded: dict[Precision, tuple[Examples, Examples | None]] = like._encoded if like else {}

    def examples(self, precision: Precision) -> tuple[Examples, Examples | None]:
        """For training, and for validation."""
        if precision not in self._encoded:

            def encode(table: Table) -> Examples:
                return self.encoder.examples(table, precision, weights=row_weights(self.dataset, table))

            validate = self.dataset.validate
            self._encoded[precision] = encode(self.table), None if validate is None else encode(validate)
        return self._encoded[precision]

    def starts(self, plan: Plan) -> list[Member]:
        """What the plan's members start from: the spec's own, each as often as `average` says."""
        spec, count = self.dataset.spec, plan.training.average or 1
        precision = self.network.precision or default_precision(plan.training.method)
        network = replace(plan.network(self.network), precision=precision)
        members = [
            Member(replace(network, layers=each.network.layers), each.share / count) for each in spec.members
        ]
        return (members or [Member(network, 1 / count)]) * count

    def jobs(self, plan: Plan) -> list[Job]:
        """Each member's restarts in turn."""
        spec, starts = self.dataset.spec, self.starts(plan)
        self._check(starts, plan.training)
        examples, validation = self.examples(starts[0].network.precision or "float64")
        recipe, is_scaled = plan.recipe(spec.recipe), spec.columns.scale != "none"
        networks = (start.network for start in starts for _ in range(plan.training.restarts or 1))
        return [
            Job(network, recipe, examples, validation, run, is_scaled=is_scaled)
            for run, network in enumerate(networks)
        ]

    def _check(self, starts: Sequence[Member], training: Training) -> None:
        """The faults that show only once the data has decided the sizes and the loss."""
        place, counts = self.dataset.spec.place("train"), [each.network.weight_count for each in starts]
        if training.method == "lm" and max(counts) > limits.LM_WEIGHTS:
            cause = f"`lm` suits at most {limits.LM_WEIGHTS:,} weights, but this one needs {max(counts):,}"
            raise error(cause, place, "train with `lbfgs` or `adam`")
        if training.method == "lm" and self.network.loss not in (SQUARED, CROSS_ENTROPY):
            raise error("`lm` cannot minimise this loss", place, "train with `lbfgs` or `adam`")
        if len(starts) > limits.MEMBERS:
            cause = f"the trained model would have {len(starts):,} members; the limit is {limits.MEMBERS:,}"
            raise error(cause, place, "average fewer runs")
        if sum(counts) > limits.WEIGHTS:
            cause = f"the model would have {plural(sum(counts), 'weight')}; the limit is {limits.WEIGHTS:,}"
            raise error(cause, place, "average fewer runs, or use fewer inputs or smaller layers")
        if budget := self.dataset.spec.recipe.budget:
            self._check_budget(numbers_in(ModelIR(self.pipeline, tuple(starts))), budget)
        if training.smoothing and not all(column.categories for column in self.pipeline.outputs):
            raise error("`smoothing` spreads class labels, but an output is a quantity", place, "remove it")

    def _check_budget(self, count: int, budget: int) -> None:
        if count > budget:
            cause = (
                f"with its columns' scaling this model has {count:,} numbers, but the budget is {budget:,}"
            )
            fix = "use fewer inputs or smaller layers, or leave `layers` out and write `train` alone"
            raise error(cause, self.dataset.spec.place("budget"), fix)

    @cached_property
    def is_truth_table(self) -> bool:
        """Whether the rows hold each combination of two-valued inputs exactly once."""
        inputs = self.pipeline.inputs
        if self.rows != 2 ** len(inputs) or self.dataset.spec.sources.validate:
            return False
        if any(len(tally(self.table, column)) != 2 for column in inputs):
            return False
        return len(np.unique(self.examples("float64")[0].inputs, axis=0)) == self.rows


def places_in(whole: Table, part: Table) -> np.ndarray:
    """Where the rows that were taken from a table stand in it."""
    assert part.source_rows is not None
    if whole.source_rows is None:
        return part.source_rows
    order = np.argsort(whole.source_rows, kind="stable")
    return order[np.searchsorted(whole.source_rows, part.source_rows, sorter=order)]


def held_out_of(whole: Table, parts: Sequence[Table], values: Sequence[np.ndarray]) -> HeldOut:
    """Several parts are folds of the whole, and return to its order."""
    numbers = np.repeat(np.arange(len(parts)), [part.rows for part in parts])
    if len(parts) == 1:
        return HeldOut(parts[0], values[0], numbers)
    places = np.concatenate([places_in(whole, part) for part in parts])
    order = np.argsort(places)
    table = whole if len(places) == whole.rows else whole.take(places[order])
    return HeldOut(table, np.concatenate(values)[order], numbers[order])


@dataclass(frozen=True)
class Division:
    """The rows as the spec gives them, and as they are divided for validation."""

    given: Split
    added: Share | Folds | None = None  # a `validate` of nnspec's own

    def refits(self, training: Training) -> bool:
        """Whether a last fit on all the rows follows validation."""
        return isinstance(self._source, Folds) or (training.refit and bool(self.validated))

    def steers(self, training: Training) -> bool:
        """Whether validation picks among restarts. A refit has no such rows, so its score must not gain."""
        return bool(training.patience) or not self.refits(training)

    @property
    def _source(self) -> object:
        return self.added or self.given.dataset.validation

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
