"""An output: a quantity's scaling and range, and as its fill the constant guess that scores must beat."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nnspec.features.counts import CellCounts
from nnspec.features.encoding import Chunk, Encoding, Settings
from nnspec.features.primitives import ONE_HOT
from nnspec.features.summaries import RAW, Moments, Scaling, rounded, with_scaling
from nnspec.features.targets import read_targets
from nnspec.features.transforms import transformed
from nnspec.ir.columns import Column
from nnspec.maths.activations import LINEAR, Activation
from nnspec.maths.formula import evaluate


class _Amounts(NamedTuple):
    given: Moments
    fitted: Moments  # after the column's transform


_Summary = list[np.ndarray | _Amounts]  # an array holds each class's rows, or their weight


class _Output(Encoding):
    def summarise(self, chunk: Chunk, columns: Sequence[Column]) -> _Summary:
        summary: _Summary = []
        for column, values in zip(columns, read_targets(chunk.table, columns), strict=False):
            if column.categories:
                classes = len(columns if column.categories == ONE_HOT else column.categories)
                summary.append(np.bincount(values, chunk.weights, classes))
            else:
                given, fitted = Moments.of(values), transformed(chunk.table, column, values)
                scaled = given if fitted is values else Moments.of(fitted)
                if chunk.weights is not None:
                    given = given._replace(mean=float(np.average(values, weights=chunk.weights)))
                summary.append(_Amounts(given, scaled))
        return summary

    def merge(self, first: _Summary, second: _Summary) -> _Summary:
        return [
            _Amounts(*map(Moments.merge, a, b)) if isinstance(a, _Amounts) else a + b
            for a, b in zip(first, second, strict=True)
        ]

    def finish(
        self, summary: _Summary, columns: Sequence[Column], settings: Settings, counts: CellCounts
    ) -> list[Column]:
        if columns[0].categories == ONE_HOT:
            commonest = np.argmax(summary[0])
            return [replace(each, fill="1" if n == commonest else None) for n, each in enumerate(columns)]
        return [_learn(column, seen, settings) for column, seen in zip(columns, summary, strict=True)]


def _learn(column: Column, seen: np.ndarray | _Amounts, settings: Settings) -> Column:
    if isinstance(seen, _Amounts):
        is_scaled = settings.scale == "auto" and settings.scales_targets
        scaling = _scaling(seen.fitted, settings.output_activation) if is_scaled else RAW
        return with_scaling(column, scaling, seen.given.mean, (seen.given.low, seen.given.high))
    return replace(column, fill=column.fill or (column.categories or ())[seen.argmax()])


def _scaling(moments: Moments, activation: Activation) -> Scaling:
    _, low, high, mean, deviation, whole = moments
    falls, rises = _is_unbounded(activation)
    if not rises or (whole and (low, high) == (0, 1)):
        return RAW
    center = mean if falls else 0.0
    is_flat = max(high - center, center - low) == 0 or (falls and low == high)
    spread = 1.0 if is_flat else math.hypot(deviation, mean - center)
    center, scale = rounded(np.array([center, spread]), spread).tolist()
    return center, max(scale, 1e-300), None


def _is_unbounded(activation: Activation) -> tuple[bool, bool]:
    """Whether its values fall, and whether they rise, about as freely as z does."""
    if activation == LINEAR or activation.formula is None:
        return activation == LINEAR, activation == LINEAR
    lowest, highest = evaluate(activation.formula, z=[-100.0, 100.0])
    return bool(lowest < -10), bool(highest > 10)


ENCODING = _Output()
