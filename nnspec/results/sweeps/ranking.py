"""Each candidate's scores on held-out rows -> ranked trials, and what a sweep gives back."""

import math
import statistics
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from nnspec.dataset import Dataset
from nnspec.inference.scores import Scores
from nnspec.ir.sources import Weighing
from nnspec.language import Setting
from nnspec.results.result import Result
from nnspec.tables.cells.spelling import number_in

_ERRORS = ("log_loss", "rmse", "mae", "max_error", "mape")  # lower is better


@dataclass(frozen=True)
class Trial:
    """One candidate on every fold."""

    index: int  # in the grid, where the last `try` changes fastest
    values: tuple[str, ...]  # of each setting, as written
    scores: Mapping[str, float] = field(default_factory=dict)  # over all the held-out rows
    spreads: Mapping[str, float] = field(default_factory=dict)  # standard deviations over the folds
    failure: str | None = None
    resumed: bool = False  # kept from an earlier sweep


class SettingCurve(NamedTuple):
    """For each value of one setting, the best trial that has it."""

    label: str
    values: tuple[float | str, ...]  # numbers, where they all are
    scores: tuple[float, ...]
    spreads: tuple[float, ...]
    measure: str


def measure_for(dataset: Dataset) -> str:
    """What ranks the candidates. Their costs cannot, since losses, penalties and scalings may differ."""
    outputs, decision = dataset.schema.outputs, dataset.spec.columns.decision
    if decision:  # its threshold is set afterwards, so what counts is how well the rows are ranked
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


def ranked(trials: Iterable[Trial], measure: str) -> list[Trial]:
    """Best first and failures last. A tie goes to the lower log loss, then to the earlier candidate."""

    def standing(trial: Trial) -> tuple[float, float, int]:
        if trial.failure:
            return math.inf, math.inf, trial.index
        # Rounded, so that the same number of right rows ties however the folds shared them.
        score = float(f"{trial.scores[measure]:.12g}")
        return score if measure in _ERRORS else -score, trial.scores.get("log_loss", 0.0), trial.index

    return sorted(trials, key=standing)


@dataclass(frozen=True, eq=False)
class Sweep:
    settings: tuple[Setting, ...]
    trials: tuple[Trial, ...]  # ranked
    measure: str
    candidates: int  # in the whole grid
    result: Result  # of the winner, refitted; nothing else has seen the test rows
    seconds: float
    notes: tuple[str, ...] = ()

    @property
    def labels(self) -> list[str]:
        """Of the settings; a repeated one is numbered."""
        labels = [setting.label for setting in self.settings]
        return [
            f"{label} {labels[: place + 1].count(label)}" if labels.count(label) > 1 else label
            for place, label in enumerate(labels)
        ]

    @property
    def winner(self) -> dict[str, str]:
        """Each setting's value, as written."""
        return dict(zip(self.labels, self.trials[0].values, strict=True))

    @property
    def comments(self) -> tuple[str, ...]:
        """For the head of the saved model."""
        chosen = self.described(self.trials[0])
        return (f"The best of {len(self.trials):,} candidates by {self.measure}: {chosen}",) if chosen else ()

    def described(self, trial: Trial) -> str:
        return ", ".join(f"{label} {value}" for label, value in zip(self.labels, trial.values, strict=True))

    def curves(self) -> list[SettingCurve]:
        curves = []
        for place, (label, setting) in enumerate(zip(self.labels, self.settings, strict=True)):
            best = {trial.values[place]: trial for trial in reversed(self.trials) if not trial.failure}
            values = tuple(value for value in setting.values if value in best)
            scores = tuple(best[value].scores[self.measure] for value in values)
            spreads = tuple(best[value].spreads.get(self.measure, 0.0) for value in values)
            numbers = tuple(map(number_in, values))
            places = numbers if all(map(math.isfinite, numbers)) else values
            curves.append(SettingCurve(label, places, scores, spreads, self.measure))
        return curves

    def as_dict(self) -> dict[str, Any]:
        """The object that --json prints, less its "spec": the winner's keys, and "sweep"."""
        labels = self.labels
        trials = [
            {
                "rank": None if trial.failure else rank,
                "settings": dict(zip(labels, trial.values, strict=True)),
                "mean": trial.scores.get(self.measure),
                "spread": trial.spreads.get(self.measure),
                "scores": dict(trial.scores),
                "failure": trial.failure,
                "resumed": trial.resumed,
            }
            for rank, trial in enumerate(self.trials, 1)
        ]
        sweep = {
            "measure": self.measure,
            "candidates": self.candidates,
            "winner": self.winner,
            "trials": trials,
            "seconds": self.seconds,
            "notes": list(self.notes),
        }
        return self.result.as_dict() | {"sweep": sweep}
