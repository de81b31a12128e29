"""A spec whose `data` is a pattern -> its result, with the shards kept on a cluster's workers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from nnspec.dataset import fit_pipeline
from nnspec.dataset.fitting import describe
from nnspec.interop.dask.client import Cluster
from nnspec.interop.dask.shards_learning import Sharded, learn_from_shards
from nnspec.interop.dask.shards_sums import ShardSums, score_shards
from nnspec.ir.network import Network
from nnspec.ir.recipe import OPTION_METHODS, Training
from nnspec.ir.spec import Expectation, Folds, Share, SpecIR
from nnspec.ir.writer import train_statement
from nnspec.results.driver import evaluate, judged
from nnspec.results.result import Result
from nnspec.support.diagnostics import error
from nnspec.train.run import Run, Watch
from nnspec.train.thresholds import needs_held_out
from nnspec.train.trainer import train

METHODS = ("gd", "cg", "lbfgs")
_OR_LOCALLY = "or leave out --scheduler if the rows fit in this machine's memory"


def run_on_shards(
    cluster: Cluster,
    spec: SpecIR,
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
        run = _train(cluster, sharded, recipe, watch) if recipe else None
        result = evaluate(sharded.dataset, run)
        try:
            return result if result.interrupted else _with_all_rows(cluster, sharded, result)
        except KeyboardInterrupt:  # the weights are worth more than their scores
            if run is None:
                raise
            return replace(result, run=replace(run, interrupted=True))

    result = judged(sharded.dataset, scored, key)
    return replace(result, scores={}, cost=None) if result.interrupted else result  # those are the sample's


def _with_all_rows(cluster: Cluster, sharded: Sharded, result: Result) -> Result:
    """With the shards' figures in the place of the sample's."""
    scores, cost, counts = score_shards(cluster, sharded, result.model)
    findings = [each for each in result.findings if each.evidence.get("part") != "train"]
    if sharded.dataset.spec.trained:  # else learning has counted the same cells
        findings += counts.of_part("train")
    return replace(
        result,
        columns=tuple(describe(result.model.pipeline, findings)),
        findings=tuple(findings),
        scores={**result.scores, "train": scores},
        cost=cost,
        truth_table=None,
    )


def _refuse_division(spec: SpecIR) -> None:
    for keyword in ("test", "validate"):
        if isinstance(getattr(spec.sources, keyword), Share | Folds):
            cause = f"shards are not divided, so `{keyword}` needs files of its own"
            fix = f'set some aside, as in `{keyword} "held/*.parquet"`, {_OR_LOCALLY}'
            raise error(cause, spec.place(keyword), fix)
    loss = spec.network.loss
    if spec.has_formulas or any(each.trend for each in spec.columns.described) or (loss and loss.own):
        cause = "formulas, `increasing` and `decreasing` need all the rows on one machine"
        raise error(cause, spec.place("formula", "loss"), f"remove them, {_OR_LOCALLY}")
    if spec.sources.weigh:
        cause = "`weigh` needs all the rows on one machine"
        raise error(cause, spec.place("weigh"), f"remove it, {_OR_LOCALLY}")


def _shardable(spec: SpecIR) -> Training:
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
        "`budget`": ("budget", spec.recipe.budget, "give `layers`"),
        "finding a threshold": (
            "decide",
            needs_held_out(spec) and not sources.validate,
            "add a `validate` file",
        ),
    }
    for words, (keyword, is_asked, instead) in whole_needs.items():
        if is_asked:
            cause = f"{words} needs all the rows on one machine"
            raise error(cause, spec.place(keyword), f"{instead}, {_OR_LOCALLY}")
    return replace(stated, method=method)


def _train(cluster: Cluster, sharded: Sharded, training: Training, watch: Watch | None) -> Run:
    """Restarts and members take turns, since each uses all the workers."""
    dataset, stated = sharded.dataset, sharded.dataset.spec
    pipeline = fit_pipeline(dataset).pipeline

    @lru_cache(maxsize=1)
    def sums(network: Network, smoothing: float) -> tuple[ShardSums, int]:
        return ShardSums(cluster, sharded.shards, pipeline, network, smoothing), sum(sharded.rows)

    named = replace(stated, recipe=replace(stated.recipe, train=training))
    run = train(replace(dataset, spec=named), watch, map, sums)
    if training == stated.recipe.train:
        return run
    return replace(run, choices=(*run.choices, train_statement(training)))
