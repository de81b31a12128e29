"""What `train` tells while it runs, and what it gives back."""

import math
from dataclasses import dataclass, replace

import numpy as np

from nnspec.curves import Curve
from nnspec.dataset import Dataset
from nnspec.evaluate.scores import Confusion, Scores
from nnspec.ir.spec import Spec


@dataclass(frozen=True)
class Progress:
    stage: str  # such as "Training" or "Trying candidates"
    fraction: float  # of this stage, if it runs to its limit
    epoch: int
    cost: float


@dataclass(frozen=True)
class HeldOut:
    """Scores on rows that earlier fits had not seen. The final network was then trained on those rows too."""

    parts: tuple[Scores, ...]  # one per fold, or a single one from before a refit

    @property
    def scores(self) -> Scores:
        """Over all the held-out rows."""
        return _pool(self.parts)

    @property
    def spread(self) -> dict[str, float]:
        """Each measure's standard deviation over the folds."""
        columns = {name: _values(self.parts, name) for name in self.scores.measures}
        return {
            name: float(np.std([value for value, _ in pairs], ddof=1))
            for name, pairs in columns.items()
            if len(pairs) > 1 and all(math.isfinite(value) for value, _ in pairs)
        }


def _values(parts: tuple[Scores, ...], measure: str) -> list[tuple[float, int]]:
    return [(value, part.rows) for part in parts if (value := getattr(part, measure)) is not None]


def _pool(parts: tuple[Scores, ...]) -> Scores:
    first = parts[0]
    if len(parts) == 1:
        return first
    pooled = Scores(sum(part.rows for part in parts))
    for name in dict.fromkeys(name for part in parts for name in part.measures):
        pairs, power = _values(parts, name), 2 if name == "rmse" else 1
        mean = sum(value**power * rows for value, rows in pairs) / sum(rows for _, rows in pairs)
        figure = max(pairs)[0] if name == "max_error" else mean ** (1 / power)
        pooled = replace(pooled, **{name: figure})  # type: ignore[arg-type]
    baselines = tuple(part.baseline for part in parts if part.baseline)
    counts = [part.confusion.counts for part in parts if part.confusion]
    return replace(
        pooled,
        confusion=first.confusion and Confusion(first.confusion.labels, sum(counts[1:], counts[0])),
        baseline=_pool(baselines) if baselines else None,
        outputs={name: _pool(tuple(part.outputs[name] for part in parts)) for name in first.outputs},
    )


@dataclass(frozen=True)
class Run:
    spec: Spec  # bound, with Matrix weights, and its loss, penalty, precision and `train` settled
    dataset: Dataset  # `train` holds the rows that the weights have seen; `validate`, if any, is held out
    method: str
    epochs: int
    seconds: float
    stop: str  # why, as a sentence
    interrupted: bool
    training_curve: Curve
    validation_curve: Curve  # after folds or a refit, that of the first fit that held rows out
    held_out: HeldOut | None = None  # after folds or a refit
    restart_costs: tuple[float, ...] = ()  # each restart's, lowest first; on validation rows if they steered
    choices: tuple[str, ...] = ()  # statements; those of a bare `train` take its place
    notes: tuple[str, ...] = ()  # the dataset's, binding's, then training's own
    remarks: tuple[str, ...] = ()  # training's own notes alone
