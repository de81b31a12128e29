"""True and predicted values -> scores in the data's units, each beside that of a constant guess."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nnspec.ir.expectations import MEASURES

_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class Confusion:
    labels: tuple[str, ...]
    counts: np.ndarray = field(compare=False)  # a row per true class, a column per predicted class


@dataclass(frozen=True)
class Scores:
    """None marks a measure that does not apply, such as R2 of a constant or the AUC of a single class."""

    rows: int
    accuracy: float | None = None
    log_loss: float | None = None
    auc: float | None = None
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None
    average_precision: float | None = None
    rmse: float | None = None
    mae: float | None = None
    max_error: float | None = None
    r2: float | None = None
    mape: float | None = None
    confusion: Confusion | None = None
    baseline: Scores | None = None  # of always guessing the training rows' mean or commonest class
    outputs: Mapping[str, Scores] = field(default_factory=dict)  # each one's own, where there are several

    @property
    def measures(self) -> dict[str, float]:
        """Those that apply."""
        return {name: value for name in MEASURES if (value := getattr(self, name)) is not None}

    def as_dict(self) -> dict[str, Any]:
        """For JSON, which has no NaN or infinity: such a score is null."""
        result: dict[str, Any] = {"rows": self.rows, **self._finite_measures()}
        if self.baseline:
            result["baseline"] = self.baseline._finite_measures()
        if self.outputs:
            result["outputs"] = {name: scores.as_dict() for name, scores in self.outputs.items()}
        if self.confusion:
            labels, counts = list(self.confusion.labels), self.confusion.counts.tolist()
            result["confusion"] = {"labels": labels, "counts": counts}
        return result

    def _finite_measures(self) -> dict[str, float | None]:
        return {name: value if math.isfinite(value) else None for name, value in self.measures.items()}


def score_classes(
    truth: np.ndarray,
    predicted: np.ndarray,
    probabilities: np.ndarray,
    labels: tuple[str, ...],
    guess: int | None,
) -> Scores:
    """`truth`, `predicted` and `guess` are indices into the labels."""
    rows, classes = probabilities.shape
    counts = np.bincount(truth.astype(np.intp) * classes + predicted, minlength=classes**2).reshape(
        classes, -1
    )
    sizes = counts.sum(axis=1)
    given = np.maximum(probabilities[np.arange(rows), truth], _LEAST_PROBABILITY)
    ranked = [index for index in range(classes == 2, classes) if 0 < sizes[index] < rows]
    areas = [_area_under_curve(probabilities[:, index], truth == index) for index in ranked]
    return Scores(
        rows,
        accuracy=float(counts.trace() / rows),
        log_loss=float(0 - np.log(given).mean()),
        auc=sum(areas) / len(areas) if areas else None,
        confusion=Confusion(labels, counts),
        baseline=None if guess is None else Scores(rows, accuracy=float(sizes[guess] / rows)),
    )


def _area_under_curve(scores: np.ndarray, positive: np.ndarray) -> float:
    """The chance that a positive row outscores a negative one. A tie counts half."""
    positives, negatives = np.sort(scores[positive]), np.sort(scores[~positive])
    beaten = (
        negatives.searchsorted(positives, "left").sum() + negatives.searchsorted(positives, "right").sum()
    )
    return float(beaten / (2 * len(positives) * len(negatives)))


def score_quantity(truth: np.ndarray, predicted: np.ndarray | float, guess: float | None) -> Scores:
    with np.errstate(all="ignore"):
        errors = np.abs(predicted - truth)
        mean_square = np.square(errors).mean()
        return Scores(
            len(truth),
            rmse=float(np.sqrt(mean_square)),
            mae=float(errors.mean()),
            max_error=float(errors.max()),
            r2=float(1 - mean_square / truth.var()) if truth.min() < truth.max() else None,
            baseline=None if guess is None else score_quantity(truth, guess, None),
        )


def overall(outputs: Mapping[str, Scores]) -> Scores:
    """Each measure over the outputs that have it: the largest error, the pooled RMSE, or else the mean."""
    each = list(outputs.values())
    if len(each) == 1:
        return each[0]
    baselines = [scores.baseline for scores in each if scores.baseline]
    baseline = Scores(each[0].rows, **_pooled(baselines)) if len(baselines) == len(each) else None
    return Scores(each[0].rows, **_pooled(each), baseline=baseline, outputs=outputs)


def _pooled(each: Sequence[Scores]) -> dict[str, Any]:
    pooled = {}
    for name in MEASURES:
        values = [value for scores in each if (value := getattr(scores, name)) is not None]
        if values and name == "rmse":
            pooled[name] = math.hypot(*values) / math.sqrt(len(values))
        elif values:
            pooled[name] = max(values) if name == "max_error" else sum(values) / len(values)
    return pooled
