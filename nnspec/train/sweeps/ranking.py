"""Each candidate's scores on held-out rows -> the measure that suits the outputs, and the ranking by it."""

import math
import statistics
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from nnspec.dataset import Dataset
from nnspec.inference.scores import Scores
from nnspec.ir.spec import Weighing

_ERRORS = ("log_loss", "rmse", "mae", "max_error", "mape", "mase", "deviance")  # lower is better


@dataclass(frozen=True)
class SweepTrial:
    """One candidate's scores, which are all that a sweep keeps of its fits."""

    index: int  # in the grid, where the last `try` changes fastest
    values: tuple[str, ...]  # of each setting, as written
    scores: Mapping[str, float] = field(default_factory=dict)  # over all the held-out rows
    spreads: Mapping[str, float] = field(default_factory=dict)  # standard deviations over the folds
    failure: str | None = None
    resumed: bool = False  # kept from an earlier sweep


def measure_for(dataset: Dataset, is_loss_swept: bool = False) -> str:
    """What ranks the candidates. Their costs cannot, since losses, penalties and scalings may differ."""
    outputs, loss = dataset.schema.outputs, dataset.network.loss
    if (
        loss
        and loss.rules.deviance
        and not is_loss_swept
        and not any(column.categories for column in outputs)
    ):
        return "deviance"
    if dataset.schema.forecast:
        return "mase"
    # A threshold is set afterwards, so what counts is how well the rows are ranked.
    if dataset.spec.columns.decisions:
        return "average_precision"
    if all(column.categories for column in outputs):
        return "balanced_accuracy" if dataset.spec.sources.weigh == Weighing() else "accuracy"
    return "rmse" if len(outputs) == 1 else "mean_score"


def figures_of(scores: Scores, measure: str) -> dict[str, float]:
    """The finite measures, with the one that ranks."""
    figures = scores.measures
    if derive := {"balanced_accuracy": _balanced_accuracy, "mean_score": _mean_score}.get(measure):
        figures[measure] = derive(scores)
    return {name: value for name, value in figures.items() if math.isfinite(value)}


def _balanced_accuracy(scores: Scores) -> float:
    if scores.confusion is None:
        return statistics.fmean(map(_balanced_accuracy, scores.outputs.values()))
    counts = scores.confusion.counts
    sizes = counts.sum(axis=1)
    return float(np.mean(counts.diagonal()[sizes > 0] / sizes[sizes > 0]))


def _mean_score(scores: Scores) -> float:
    """Accuracy and R2 have no unit, so no output drowns the others."""
    return statistics.fmean(each.accuracy or each.r2 or 0.0 for each in scores.outputs.values())


def ranked(trials: Iterable[SweepTrial], measure: str) -> list[SweepTrial]:
    """Best first and failures last. A tie goes to the lower log loss, then to the earlier candidate."""

    def standing(trial: SweepTrial) -> tuple[float, float, int]:
        if trial.failure:
            return math.inf, math.inf, trial.index
        # Rounded, so that the same number of right rows ties however the folds shared them.
        score = float(f"{trial.scores[measure]:.12g}")
        return score if measure in _ERRORS else -score, trial.scores.get("log_loss", 0.0), trial.index

    return sorted(trials, key=standing)
