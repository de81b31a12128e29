"""Shards on the workers + weights -> the sums and the scores of all their rows, added in a fixed order."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from nnspec.distributed.client import Cluster
from nnspec.distributed.shards_learning import merged
from nnspec.distributed.shards_reading import Shard
from nnspec.evaluate.evaluator import Evaluator
from nnspec.evaluate.scores import Scores, overall
from nnspec.features.encoder import Encoder
from nnspec.features.findings import Findings
from nnspec.features.learning import Moments, moments_of
from nnspec.features.primitives import by_role
from nnspec.features.targets import read_targets
from nnspec.ir.spec import Spec
from nnspec.kernels.backprop import Backprop
from nnspec.train import HeldOut


@dataclass
class _Held:
    """A shard's encoded rows. They never travel: a copy that Dask moves or spills reads the file again."""

    shard: Shard
    spec: Spec  # bound
    smoothing: float
    size: int = 0  # in bytes, so that Dask can weigh moving it and knows when to spill

    def __reduce__(self) -> tuple[Any, ...]:
        return _Held, (self.shard, self.spec, self.smoothing, self.size)

    def __sizeof__(self) -> int:
        return self.size

    @cached_property
    def backprop(self) -> Backprop:
        network = self.spec.network
        examples = Encoder(self.spec).examples(self.shard.labelled(self.spec), network.precision or "float64")
        self.size = examples.inputs.nbytes + examples.targets.nbytes
        return Backprop(network, examples, self.smoothing)


def _hold(shard: Shard, spec: Spec, smoothing: float) -> _Held:
    held = _Held(shard, spec, smoothing)
    assert held.backprop
    return held


def _sums(held: _Held, theta: np.ndarray) -> tuple[float, np.ndarray]:
    return held.backprop.sums(theta)


def _loss(held: _Held, theta: np.ndarray) -> float:
    return held.backprop.loss(theta)


class ShardSums:
    """A `RowSums`. Dask knows how each shard was made, so it makes a lost worker's shards again."""

    def __init__(self, cluster: Cluster, shards: Sequence[Shard], spec: Spec, smoothing: float = 0.0) -> None:
        self._cluster = cluster
        self._held = cluster.start(_hold, shards, spec=spec, smoothing=smoothing)

    def sums(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        parts = self._cluster.each(_sums, self._held, theta=theta)
        return sum(loss for loss, _ in parts), sum((gradient for _, gradient in parts), np.zeros(len(theta)))

    def loss(self, theta: np.ndarray) -> float:
        return sum(self._cluster.each(_loss, self._held, theta=theta))


def _score(shard: Shard, trained: Spec) -> tuple[Scores, dict[str, Moments], Findings]:
    table, evaluator, findings = shard.labelled(trained), Evaluator(trained), Findings()
    outputs = by_role(trained.columns)[1]
    targets = zip(outputs, read_targets(table, outputs), strict=False)
    moments = {str(column.name): moments_of(values) for column, values in targets if not column.categories}
    return evaluator.scores(table, evaluator.examples(table, findings)), moments, findings


def score_shards(cluster: Cluster, shards: Sequence[Shard], trained: Spec) -> tuple[Scores, Findings]:
    """With no AUC, which would need all the rows in one order."""
    parts, moments, findings = zip(*cluster.each(_score, shards, trained=trained), strict=True)
    pooled, rows = HeldOut(parts).scores, [part.rows for part in parts]
    outputs = {}
    for name, scores in (pooled.outputs or {str(trained.columns.outputs[0]): pooled}).items():
        outputs[name] = replace(scores, auc=None)
        if name in moments[0]:
            outputs[name] = _with_r2(scores, merged([own[name] for own in moments], rows))
    return overall(outputs), _all_findings(findings)


def _with_r2(scores: Scores, truth: Moments) -> Scores:
    """Against the spread of all the rows, since each shard's own may be far narrower."""
    ratio = math.inf if scores.rmse is None or not truth.deviation else scores.rmse / truth.deviation
    r2 = 1 - ratio * ratio if truth.low < truth.high else None
    return replace(scores, r2=r2, baseline=scores.baseline and _with_r2(scores.baseline, truth))


def _all_findings(parts: Sequence[Findings]) -> Findings:
    findings = Findings()
    for part in parts:
        findings.filled.update(part.filled)
        for column, values in part.unseen_values.items():
            findings.add_unseen(column, values)
            findings.unseen[column] += part.unseen[column] - values.total()
        for column, far in part.far.items():
            findings.add_far(column, far)
    return findings
