"""What training tells while it runs, and the one record that it gives back, whatever its options."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from nnspec.dataset import Dataset, Fitted
from nnspec.ir.model import ModelIR
from nnspec.ir.recipe import Recipe
from nnspec.support.findings import Finding, notes_of
from nnspec.tables.table import Table

CURVE_POINTS = 1000


class Curve(NamedTuple):
    epochs: tuple[int, ...] = ()
    costs: tuple[float, ...] = ()


class CurveRecorder:
    """Keeps evenly spaced points, and the last."""

    def __init__(self) -> None:
        self._epochs: list[int] = []
        self._costs: list[float] = []
        self._last = 0, 0.0
        self._seen, self._stride = 0, 1

    def extend(self, last_epoch: int, costs: Sequence[float]) -> None:
        """`costs` belong to consecutive epochs. A later cost within the same epoch replaces the earlier."""
        if self._seen and last_epoch == self._last[0]:
            if self._epochs[-1] == last_epoch:
                self._costs[-1] = costs[-1]
            self._last = last_epoch, costs[-1]
            return
        kept = slice(-self._seen % self._stride, None, self._stride)
        self._epochs += range(last_epoch - len(costs) + 1, last_epoch + 1)[kept]
        self._costs += costs[kept]
        self._seen += len(costs)
        self._last = last_epoch, costs[-1]
        while len(self._epochs) >= CURVE_POINTS + (self._epochs[-1] == last_epoch):
            self._epochs, self._costs, self._stride = self._epochs[::2], self._costs[::2], self._stride * 2

    def curve(self) -> Curve:
        epoch, cost = self._last
        if not self._epochs or self._epochs[-1] == epoch:
            return Curve(tuple(self._epochs), tuple(self._costs))
        return Curve((*self._epochs, epoch), (*self._costs, cost))


@dataclass(frozen=True)
class Progress:
    stage: str  # such as "Training" or "Trying candidates"
    fraction: float  # of this stage, if it runs to its limit
    epoch: int
    cost: float


Watch = Callable[[Progress], None]
Map = Callable[[Callable[[Any], Any], list[Any]], Iterable[Any]]  # runs jobs, on threads or on Dask


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Predictions of rows by fits that had not seen them: out of fold, or of the validation rows."""

    table: Table  # those rows, under the schema's names
    values: np.ndarray  # rows x output units, as `Predictor.values` gives them
    folds: np.ndarray  # each row's fold; all 0 for a single share or file


@dataclass(frozen=True, eq=False)
class Run:
    model: ModelIR  # the one to save
    dataset: Dataset  # `train` holds the rows that `scored_model` has seen; `validate`, if any, is held out
    recipe: Recipe  # as it was carried out, with the method and its defaults filled in
    epochs: int
    stop: str  # why, as a sentence
    interrupted: bool = False
    seconds: float = 0.0
    training_curve: Curve = field(default_factory=Curve)
    validation_curve: Curve = field(default_factory=Curve)  # of the first fit that held rows out
    held_out: HeldOut | None = None  # wherever any training rows were held out
    restart_costs: tuple[float, ...] = ()  # each restart's, lowest first; on validation rows if they steered
    choices: tuple[str, ...] = ()  # what nnspec picked, as statements and comments
    fitted: Fitted | None = None  # its pipeline, and what learning that found
    findings: tuple[Finding, ...] = ()  # of the training itself
    earlier_model: ModelIR | None = None  # where `model` was then fitted to the held-out rows too

    @property
    def scored_model(self) -> ModelIR:
        """The one that has not seen the data set's held-out rows, and so the only one to score on them."""
        return self.earlier_model or self.model

    @property
    def remarks(self) -> tuple[str, ...]:
        return tuple(notes_of(self.findings))

    @property
    def method(self) -> str:
        return str(self.recipe.train and self.recipe.train.method)
