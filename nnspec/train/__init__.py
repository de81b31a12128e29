"""Bound IR + arrays -> trained weights; the gradient check."""

from nnspec.curves import Curve
from nnspec.ir.initial_weights import initial_thetas
from nnspec.train.fitting import fit
from nnspec.train.jobs import Fit, Job
from nnspec.train.outcome import HeldOut, Progress, Run
from nnspec.train.trainer import job_of, starting_spec, train

__all__ = [
    "Curve",
    "Fit",
    "HeldOut",
    "Job",
    "Progress",
    "Run",
    "fit",
    "initial_thetas",
    "job_of",
    "starting_spec",
    "train",
]
