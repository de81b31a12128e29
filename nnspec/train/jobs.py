"""The unit of work that folds, restarts and sweeps share out, and what comes back. Both can be pickled."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nnspec.ir.model import Member
from nnspec.ir.network import Network
from nnspec.ir.recipe import Recipe, Training
from nnspec.kernels.examples import Examples
from nnspec.kernels.objective import RowSums
from nnspec.train.run import Curve

# A network and the smoothing -> sums over rows that live elsewhere, and how many rows those are.
Sums = Callable[[Network, float], tuple[RowSums, int]]


@dataclass(frozen=True)
class Style:
    """One kind of member in the blend of a bare `train`. `methods/averaged.py` trains it."""

    name: str
    depth: int
    width: int  # at most
    bins: int  # at most, for each quantity
    rate: float
    decay: float = 0.05
    dropout: float = 0.1
    smoothing: float | None = None
    first_rate: float = 0.3  # the first layer's, as a share of the rate
    gain_rate: float = 10.0  # how fast each input cell's gain is learned, in rates
    ramp_gain: float = 2.0  # of a column's bins together
    value_gain: float = 1.0  # of the value of a column that has bins
    spread: float = 0.3  # of the first layer's z at the start
    swaps: float = 0.0  # the share of cells that each epoch takes from another row
    patience: int = 10  # in ticks, beyond a third of the run so far; 0 never stops early
    effort: float = 1.0

    @property
    def keeps_last(self) -> bool:
        """With smoothed labels the loss levels off early, while the classes still come out better."""
        return bool(self.smoothing) and not self.patience


@dataclass(frozen=True, eq=False)
class Job:
    """One run of one method on one split."""

    network: Network  # with its sizes, loss and precision
    recipe: Recipe  # with its method and the method's defaults
    examples: Examples
    validation: Examples | None = None
    run: int = 0  # which restart or member, and so which random numbers
    stop_at: int | None = None  # an epoch chosen beforehand; it takes the place of patience
    draws_curves: bool = False  # of the loss on the training and the validation rows
    is_scaled: bool = True
    sums: Sums | None = None  # takes the place of `examples` under gd, cg and lbfgs
    style: Style | None = None  # then `stop_at` counts looks at the validation rows, not epochs
    owners: np.ndarray | None = None  # each input cell's column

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
    stop: str
    interrupted: bool
    cost_curve: Curve  # of `cost`
    loss_curves: tuple[Curve, Curve] | None = None  # on the training and the validation rows, measured alike
    restart_costs: tuple[float, ...] = ()
    looks: tuple[np.ndarray, ...] = ()  # under a style, the validation rows' last z as training went on

    @property
    def network(self) -> Network:
        return self.members[0].network
