"""Shards on the workers + weights -> the sums and the scores of all their rows, added in a fixed order."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from nnspec.features.counts import CellCounts
from nnspec.features.encoder import Encoder
from nnspec.features.summaries import Moments
from nnspec.features.targets import read_targets, refuse_out_of_reach
from nnspec.inference.cost import cost
from nnspec.inference.predictor import Predictor
from nnspec.inference.scores import Confusion, Scores, of_positives, overall, score
from nnspec.interop.dask.client import Cluster
from nnspec.interop.dask.shards_learning import Shard, Sharded
from nnspec.ir.columns import Pipeline
from nnspec.ir.model import ModelIR
from nnspec.ir.network import Network
from nnspec.kernels.backprop import Backprop


@dataclass
class _Held:
    """A shard's encoded rows. They never travel: a copy that Dask moves or spills reads the file again."""

    shard: Shard
    pipeline: Pipeline
    network: Network
    smoothing: float
    size: int = 0  # in bytes, so that Dask can weigh moving it and knows when to spill

    def __reduce__(self) -> tuple[Any, ...]:
        return _Held, (self.shard, self.pipeline, self.network, self.smoothing, self.size)

    def __sizeof__(self) -> int:
        return self.size

    @cached_property
    def backprop(self) -> Backprop:
        network, table = self.network, self.shard.labelled(self.pipeline)
        for column in self.pipeline.outputs:
            refuse_out_of_reach(
                table, column, network.activations[-1], self.shard.spec.place("layers", "loss")
            )
        examples = Encoder(self.pipeline, network.layers[-1]).examples(table, network.precision or "float64")
        self.size = examples.inputs.nbytes + examples.targets.nbytes
        return Backprop(network, examples, self.smoothing)


def _hold(shard: Shard, pipeline: Pipeline, network: Network, smoothing: float) -> _Held:
    held = _Held(shard, pipeline, network, smoothing)
    assert held.backprop
    return held


def _sums(held: _Held, theta: np.ndarray) -> tuple[float, np.ndarray]:
    return held.backprop.sums(theta)


def _loss(held: _Held, theta: np.ndarray) -> float:
    return held.backprop.loss(theta)


class ShardSums:
    """A `RowSums`. Dask knows how each shard was made, so it makes a lost worker's shards again."""

    def __init__(
        self,
        cluster: Cluster,
        shards: Sequence[Shard],
        pipeline: Pipeline,
        network: Network,
        smoothing: float = 0.0,
    ) -> None:
        self._cluster = cluster
        self._held = cluster.start(_hold, shards, pipeline=pipeline, network=network, smoothing=smoothing)

    def sums(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        parts = self._cluster.each(_sums, self._held, theta=theta)
        return sum(loss for loss, _ in parts), sum((gradient for _, gradient in parts), np.zeros(len(theta)))

    def loss(self, theta: np.ndarray) -> float:
        return sum(self._cluster.each(_loss, self._held, theta=theta))


class _Scored(NamedTuple):
    scores: Scores
    cost: float
    moments: dict[str, Moments]  # of each output quantity
    counts: CellCounts


def _score(shard: Shard, model: ModelIR, total: int) -> _Scored:
    table, predictor, counts = shard.labelled(model.pipeline), Predictor(model), CellCounts()
    encoder, outputs = predictor.encoder, model.pipeline.outputs
    targets = zip(outputs, read_targets(table, outputs), strict=False)
    moments = {str(column.name): Moments.of(values) for column, values in targets if not column.categories}
    examples = encoder.examples(table, model.precision, counts)
    values = encoder.values(predictor.from_features.outputs(examples.inputs))
    loss = cost(model, examples, penalised=False)
    # J over all the rows is the mean of these, each weighed by its shard's rows.
    own_cost = loss + (cost(model, examples) - loss) * table.rows / total
    return _Scored(score(encoder.lowered, table, values), own_cost, moments, counts)


def score_shards(cluster: Cluster, sharded: Sharded, model: ModelIR) -> tuple[Scores, float, CellCounts]:
    """The scores of all the rows, J, and what encoding them met."""
    parts: list[_Scored] = cluster.each(_score, sharded.shards, model=model, total=sum(sharded.rows))
    outputs, counts = {}, CellCounts()
    for name in parts[0].scores.outputs or model.pipeline.output_names[:1]:
        truths = [part.moments[name] for part in parts if name in part.moments]
        each = [part.scores.outputs.get(name, part.scores) for part in parts]
        outputs[name] = _pooled(each, reduce(Moments.merge, truths) if truths else None)
    for part in parts:
        counts.add(part.counts)
    return overall(outputs), float(np.average([part.cost for part in parts], weights=sharded.rows)), counts


def _pooled(parts: Sequence[Scores], truth: Moments | None) -> Scores:
    """Of one output. The measures that rank rows are left out, since they need all the rows in one order."""
    rows = [part.rows for part in parts]
    figures: dict[str, Any] = {}
    for name, power in {"accuracy": 1, "log_loss": 1, "mae": 1, "mape": 1, "rmse": 2}.items():
        values = [getattr(part, name) for part in parts]
        if None not in values:
            figures[name] = float(np.average(np.power(values, power), weights=rows) ** (1 / power))
    if truth:
        figures["max_error"] = max(part.max_error or 0.0 for part in parts)
        if truth.low < truth.high:  # against the spread of all the rows, since a shard's may be far narrower
            ratio = figures["rmse"] / truth.deviation
            figures["r2"] = 1 - ratio * ratio
    if first := parts[0].confusion:
        counts = np.sum([part.confusion.counts for part in parts if part.confusion], axis=0)
        figures["confusion"] = Confusion(first.labels, counts)
        if positive := next((part.positive for part in parts if part.positive), None):
            at = first.labels.index(positive)
            figures |= of_positives(counts[at, at], counts[:, at].sum(), counts[at].sum())
            figures["positive"] = positive
    baselines = [part.baseline for part in parts if part.baseline]
    return Scores(sum(rows), **figures, baseline=_pooled(baselines, truth) if baselines else None)
