"""The three records of training: a Candidate is what to train, a Job is one run of it, and a Fit comes back.

Jobs and fits can be pickled, since they may travel to a cluster.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nnspec.ir.model import Member
from nnspec.ir.network import Network
from nnspec.ir.recipe import Recipe, Training
from nnspec.kernels.backprop import RowSums
from nnspec.kernels.examples import Examples
from nnspec.train.bounds import Bounds
from nnspec.train.run import Curve

# A network and the smoothing -> sums over rows that live elsewhere, and how many rows those are.
Sums = Callable[[Network, float], tuple[RowSums, int]]


@dataclass(frozen=True)
class Averaging:
    """The settings of `methods/averaged.py`, which trains the networks of a blend. No statement sets them."""

    first_rate: float = 0.3  # the first layer's, as a share of the rate
    gain_rate: float = 10.0  # how fast each feature's gain is learned, as a multiple of the rate
    ramp_gain: float = 2.0  # of a column's bins together
    value_gain: float = 1.0  # of the value of a column that has bins
    spread: float = 0.3  # of the first layer's z at the start
    swaps: float = 0.0  # the share of cells that each epoch takes from another row
    patience: int = 10  # in updates of the average, beyond a third of the run so far; 0 never stops early
    keeps_last: bool = False  # the weights at the end, and not those with the best validation loss


@dataclass(frozen=True)
class Candidate:
    """A spec with nothing left open but its number of inputs, which may differ from fold to fold."""

    network: Network
    recipe: Recipe  # with its method named
    bins: int = 0  # for each column, the most that it sees of the bins that nnspec added
    averaging: Averaging | None = None
    most_rows: int | None = None  # of a fold, where a sample is enough to judge so few weights
    stop_at: int | None = None  # where validation chose to stop; see `Stopper.step`

    @property
    def training(self) -> Training:
        assert self.recipe.train is not None
        return self.recipe.train

    def with_options(self, **options: Any) -> "Candidate":
        """With these options of `train` changed."""
        return replace(self, recipe=replace(self.recipe, train=replace(self.training, **options)))

    def with_penalty(self, penalty: float) -> "Candidate":
        return replace(self, network=replace(self.network, penalty=penalty))


@dataclass(frozen=True, eq=False)
class Job:
    """One run of one method on one split."""

    network: Network  # with its sizes, loss and precision
    recipe: Recipe  # with its method's defaults
    examples: Examples
    validation: Examples | None = None
    run: int = 0  # which restart or member, and so which random numbers
    stop_at: int | None = None  # takes the place of patience
    averaging: Averaging | None = None
    feature_columns: np.ndarray | None = None  # the column that each feature comes from, for `averaging`
    draws_curves: bool = False  # of the loss on the training and the validation rows
    is_scaled: bool = True
    bounds: Bounds | None = None  # on its weights
    sums: Sums | None = None  # takes the place of `examples` under gd, cg and lbfgs

    @property
    def training(self) -> Training:
        assert self.recipe.train is not None
        return self.recipe.train


@dataclass(frozen=True, eq=False)
class Fit:
    members: tuple[Member, ...]  # one for a job; with the weights kept, and the penalty as a number
    cost: float  # J on the training rows; for gd, sgd and adam the mean over the kept epoch's batches
    validation_cost: float | None  # the mean loss, with no penalty, dropout or smoothing
    epochs: int  # run
    kept_epoch: int
    kept_step: int  # the same moment, as `stop_at` counts it
    stop: str  # why, as a sentence
    interrupted: bool
    cost_curve: Curve  # of `cost`
    loss_curves: tuple[Curve, Curve] | None = None  # on the training and the validation rows, measured alike
    restart_costs: tuple[float, ...] = ()
    # Under `averaging`: a step -> the validation rows' last z after it.
    checkpoints: Mapping[int, np.ndarray] = field(default_factory=dict)

    @property
    def network(self) -> Network:
        return self.members[0].network
