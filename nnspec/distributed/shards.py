"""A spec whose `data` is a pattern -> its result, with the shards kept on a cluster's workers."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from nnspec.dataset import Dataset
from nnspec.diagnostics import TrainingError, error
from nnspec.distributed.client import Cluster
from nnspec.distributed.shards_learning import Sharded, learn_from_shards
from nnspec.distributed.shards_sums import ShardSums, score_shards
from nnspec.driver import evaluate, judged
from nnspec.evaluate.evaluator import Evaluator
from nnspec.evaluate.result import Result
from nnspec.ir.expectations import Expectation
from nnspec.ir.network import unroll
from nnspec.ir.recipe import OPTION_METHODS, Training
from nnspec.ir.sources import Folds, Share
from nnspec.ir.spec import Spec
from nnspec.ir.writer import recipe_statements
from nnspec.kernels.objective import Objective, RowSums
from nnspec.train import Fit, Job, Progress, Run, fit, starting_spec
from nnspec.train.search.candidates import Task, named_plan
from nnspec.train.session import Session, Watch
from nnspec.train.splits import Split

METHODS = ("gd", "cg", "lbfgs")
_OF_TRAINING_ROWS = "train rows: "
_OR_LOCALLY = "or leave out --scheduler if the rows fit in this machine's memory"


def run_on_shards(
    cluster: Cluster,
    spec: Spec,
    paths: Sequence[Path],
    training: bool,
    key: Sequence[Expectation] = (),
    watch: Watch | None = None,
) -> Result:
    """The result's dataset has only a sample as its `train`. Its scores and cost are of all the rows."""
    _refuse_division(spec)
    recipe = _shardable(spec) if training else None
    sharded = learn_from_shards(cluster, spec, paths)

    def scored() -> Result:
        if recipe is None:
            outcome, final = None, starting_spec(as_learned(sharded.dataset))
            sums = ShardSums(cluster, sharded.shards, final)
        else:
            outcome, sums = _train(cluster, sharded, recipe, watch)
            final = outcome.spec
            if recipe.smoothing:  # the cost that is reported has none
                sums = ShardSums(cluster, sharded.shards, final)
        try:
            return _with_all_rows(cluster, sharded, sums, evaluate(as_learned(sharded.dataset), outcome))
        except KeyboardInterrupt:  # the weights are worth more than their scores
            if outcome is None:
                raise
            return Result(sharded.dataset, Evaluator(final), replace(outcome, interrupted=True))

    return judged(as_learned(sharded.dataset), scored, key)


def _with_all_rows(cluster: Cluster, sharded: Sharded, sums: ShardSums, result: Result) -> Result:
    """With the shards' figures in the place of the sample's."""
    final = result.evaluator.spec
    scores, findings = score_shards(cluster, sharded.shards, final)
    lines = [line for line in result.columns if not line.startswith(_OF_TRAINING_ROWS)]
    if sharded.dataset.spec.trained:  # else the notes have said it
        lines += (_OF_TRAINING_ROWS + line for line in findings.lines())
    return replace(
        result,
        source=sharded.dataset,
        columns=tuple(lines),
        scores={"train": scores} | {name: own for name, own in result.scores.items() if name != "train"},
        cost=_objective(sums, sharded, final).cost(unroll(final.network.thetas)),
        truth_table=None,
    )


def as_learned(dataset: Dataset) -> Dataset:
    """Binding keeps a trained spec's encodings, and would learn any other's from the sample."""
    return replace(dataset, spec=replace(dataset.spec, trained=True))


def _refuse_division(spec: Spec) -> None:
    for keyword in ("test", "validate"):
        if isinstance(getattr(spec.sources, keyword), Share | Folds):
            cause = f"shards are not divided, so `{keyword}` needs files of its own"
            fix = f'set some aside, as in `{keyword} "held/*.parquet"`, {_OR_LOCALLY}'
            raise error(cause, spec.place(keyword), fix)
    if spec.sources.weigh:
        cause = "`weigh` needs all the rows on one machine"
        raise error(cause, spec.place("weigh"), f"remove it, {_OR_LOCALLY}")


def _shardable(spec: Spec) -> Training:
    """The `train` statement with its method named."""
    stated, place, sources = spec.recipe.train or Training(), spec.place("train"), spec.sources
    fix = f"train shards with `lbfgs`, `cg` or `gd`, {_OR_LOCALLY}"
    method = stated.method or "lbfgs"
    if method not in METHODS:
        needs = "every row's own gradient" if method == "lm" else "batches drawn from all the rows"
        raise error(f"`{method}` needs {needs} on one machine", place, fix)
    if not stated.method:
        if any(
            getattr(stated, name) is not None and method not in able for name, able in OPTION_METHODS.items()
        ):
            raise error("on shards a bare `train` is `lbfgs`, which does not take these options", place, fix)
        if not (sources.test or sources.validate or spec.trained):
            cause = "a bare `train` needs held-out rows, and shards are not divided"
            raise error(cause, place, "add a `validate` or `test` file, or name the method: `train lbfgs`")
    whole_needs = {
        "`regularize auto`": ("regularize", spec.network.penalty == "auto", "give lambda as a number"),
        "`dropout`": ("dropout", spec.recipe.dropout, "use `regularize l2`"),
        "`refit`": ("train", stated.refit and sources.validate, "remove it"),
    }
    for words, (keyword, is_asked, instead) in whole_needs.items():
        if is_asked:
            cause = f"{words} needs all the rows on one machine"
            raise error(cause, spec.place(keyword), f"{instead}, {_OR_LOCALLY}")
    return replace(stated, method=method)


def _objective(sums: RowSums, sharded: Sharded, spec: Spec) -> Objective:
    network, recipe = spec.network, spec.recipe
    penalty = float(network.penalty or 0)
    return Objective(
        sums, sum(sharded.rows), network.shapes, penalty, recipe.frozen_layers, recipe.frozen_biases
    )


def _train(
    cluster: Cluster, sharded: Sharded, training: Training, watch: Watch | None
) -> tuple[Run, ShardSums]:
    started, stated = time.perf_counter(), sharded.dataset.spec
    named = replace(stated, recipe=replace(stated.recipe, train=training))
    split = Split(as_learned(replace(sharded.dataset, spec=named)))
    plan = named_plan(Task.of(split))
    spec = replace(split.job(plan).spec, trained=stated.trained)
    sums = ShardSums(cluster, sharded.shards, spec, training.smoothing or 0.0)
    session = Session(None, _InTurn(_objective(sums, sharded, spec), watch))
    [result] = session.run("Training", [plan], [split])[0].succeeded()
    done = result.fit
    choices = list(plan.layers_statements(stated.network))
    if training != stated.recipe.train:
        choices += [line for line in recipe_statements(named.recipe) if line.startswith("train")]
    final = replace(spec, network=done.network)
    if done.network.sizes != spec.network.sizes:  # averaged runs were joined
        sums = ShardSums(cluster, sharded.shards, final)
    outcome = Run(
        spec=final,
        dataset=sharded.dataset,
        method=str(training.method),
        epochs=done.epochs,
        seconds=time.perf_counter() - started,
        stop=done.stop,
        interrupted=done.interrupted,
        training_curve=done.training_curve,
        validation_curve=done.validation_curve,
        restart_costs=result.restart_costs,
        choices=tuple(choices),
        notes=sharded.dataset.notes,
    )
    return outcome, sums


class _InTurn:
    """A session's `map` that fits each restart on all the shards, not on the sample in its job."""

    def __init__(self, objective: Objective, watch: Watch | None) -> None:
        self._objective, self._watch = objective, watch

    def __call__(self, _: Callable[[Any], Any], items: list[tuple[int, Job]]) -> list[Fit | TrainingError]:
        fits: list[Fit | TrainingError] = []

        def report(fraction: float, epoch: int, cost: float) -> None:
            if self._watch:
                self._watch(Progress("Training on shards", (len(fits) + fraction) / len(items), epoch, cost))

        for _number, job in items:
            try:
                done = fit(job, report, self._objective)
            except TrainingError as failure:
                fits.append(failure)
                continue
            if done.interrupted:
                return [done] * len(items)
            fits.append(done)
        return fits
