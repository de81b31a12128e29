"""A dataset -> a Run, which holds the trained model."""

from nnspec.curves import Curve
from nnspec.run import HeldOut, Progress, Run
from nnspec.train.jobs import Sums
from nnspec.train.splits import Split, own_validation
from nnspec.train.trainer import starting_model, train, try_on
from nnspec.train.trials import Map, Watch

__all__ = [
    "Curve",
    "HeldOut",
    "Map",
    "Progress",
    "Run",
    "Split",
    "Sums",
    "Watch",
    "own_validation",
    "starting_model",
    "train",
    "try_on",
]
