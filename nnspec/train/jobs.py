"""The unit of work that folds, restarts and sweeps share out, and what comes back. Both can be pickled."""

from dataclasses import dataclass

from nnspec.curves import Curve
from nnspec.ir.network import Network
from nnspec.ir.recipe import Training
from nnspec.ir.spec import Spec
from nnspec.kernels.examples import Examples


@dataclass(frozen=True, eq=False)
class Job:
    """One run of one method on one split."""

    spec: Spec  # bound, with its layers, precision, method and the method's defaults settled
    examples: Examples
    validation: Examples | None = None
    run: int = 0  # which restart, and so which random numbers
    keep_best: bool = True  # False: the last weights are kept, and validation only scores them
    stop_at: int | None = None  # an epoch chosen beforehand; it takes the place of patience

    @property
    def training(self) -> Training:
        assert self.spec.recipe.train is not None
        return self.spec.recipe.train


@dataclass(frozen=True, eq=False)
class Fit:
    network: Network  # with the weights kept, and the penalty as a number
    cost: float  # J on the training rows; for gd, sgd and adam the mean over the kept epoch's batches
    validation_cost: float | None  # the mean loss, with no penalty, dropout or smoothing
    epochs: int  # run
    kept_epoch: int
    stop: str
    interrupted: bool
    training_curve: Curve
    validation_curve: Curve
