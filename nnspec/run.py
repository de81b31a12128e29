"""What training tells while it runs, and the one record that it gives back, whatever its options."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from nnspec.curves import Curve
from nnspec.dataset import Dataset
from nnspec.ir.model import Model
from nnspec.ir.recipe import Recipe
from nnspec.tables.table import Table


@dataclass(frozen=True)
class Progress:
    stage: str  # such as "Training" or "Trying candidates"
    fraction: float  # of this stage, if it runs to its limit
    epoch: int
    cost: float


Watch = Callable[[Progress], None]


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Predictions of rows by fits that had not seen them: out of fold, or of the validation rows."""

    table: Table  # those rows, under the schema's names
    values: np.ndarray  # rows x output units, as `Predictor.values` gives them
    folds: np.ndarray  # each row's fold; all 0 for a single share or file


@dataclass(frozen=True, eq=False)
class Run:
    model: Model
    dataset: Dataset  # `train` holds the rows that the weights have seen; `validate`, if any, is held out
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
    notes: tuple[str, ...] = ()  # on the data: what was left out, dropped or filled
    remarks: tuple[str, ...] = ()  # on the training

    @property
    def method(self) -> str:
        return str(self.recipe.train and self.recipe.train.method)
