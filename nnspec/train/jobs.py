"""The unit of work that folds, restarts and sweeps share out, and what comes back. Both can be pickled."""

from collections.abc import Callable
from dataclasses import dataclass

from nnspec.curves import Curve
from nnspec.ir.model import Member
from nnspec.ir.network import Network
from nnspec.ir.recipe import Recipe, Training
from nnspec.kernels.examples import Examples
from nnspec.kernels.objective import RowSums

# A network and the smoothing -> sums over rows that live elsewhere, and how many rows those are.
Sums = Callable[[Network, float], tuple[RowSums, int]]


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

    @property
    def network(self) -> Network:
        return self.members[0].network
