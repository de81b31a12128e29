"""How to train: a `train` statement, and each method's defaults."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nnspec.ir.network import Precision

FULL_BATCH_METHODS = ("gd", "cg", "lbfgs", "lm")
MINI_BATCH_METHODS = ("sgd", "adam")
METHODS = (*FULL_BATCH_METHODS, *MINI_BATCH_METHODS)
SCHEDULES = ("constant", "linear", "cosine")

_STEPPED = ("gd", "sgd", "adam")
# An option of `train` -> the methods that take it. Each is a field of Training, and is written in this order.
OPTION_METHODS = {
    "rate": _STEPPED,
    "momentum": _STEPPED,
    "batch": MINI_BATCH_METHODS,
    "epochs": METHODS,
    "schedule": _STEPPED,
    "decay": _STEPPED,
    "smoothing": METHODS,
    "patience": METHODS,
    "restarts": METHODS,
    "average": METHODS,
    "refit": METHODS,
}


@dataclass(frozen=True)
class Training:
    """A `train` statement. None leaves an option to the method's default, or with no method to nnspec."""

    method: str | None = None
    rate: float | None = None
    momentum: float | None = None  # in [0, 1); Adam's beta1
    batch: int | None = None
    epochs: int | None = None
    schedule: str | None = None
    decay: float | None = None  # each step shrinks non-bias weights by rate * decay
    smoothing: float | None = None  # in [0, 1): the share of a class label spread over all classes
    patience: int | None = None
    restarts: int | None = None  # this many runs; the best is kept
    average: int | None = None  # this many runs, each a member of the model
    refit: bool = False  # train again on the training and validation rows together


@dataclass(frozen=True)
class Recipe:
    train: Training | None = None
    dropout: float | None = None  # in [0, 1)
    frozen_biases: bool = False
    frozen_layers: tuple[int, ...] = ()  # 1 is Theta1
    seed: int = 0
    budget: int | None = None  # the most numbers that the whole model may hold


STEPPED_METHODS = OPTION_METHODS["rate"]
ADAM_BETA2 = 0.999

_DEFAULTS: dict[str, dict[str, Any]] = {
    "gd": {"rate": 0.1, "momentum": 0.0, "epochs": 1000},
    "sgd": {"rate": 0.05, "momentum": 0.0, "batch": 32, "epochs": 100},
    "adam": {"rate": 0.001, "momentum": 0.9, "batch": 32, "epochs": 100},
    "cg": {"epochs": 1000},
    "lbfgs": {"epochs": 1000},
    "lm": {"epochs": 300},
}


def with_defaults(training: Training) -> Training:
    defaults = _DEFAULTS[str(training.method)].items()
    return replace(training, **{name: value for name, value in defaults if getattr(training, name) is None})


def default_precision(method: str | None) -> Precision:
    return "float32" if method in MINI_BATCH_METHODS else "float64"


def rates(training: Training, first: int, count: int, steps: int) -> np.ndarray:
    """For `count` steps from step `first`, of `steps` in all. A schedule falls from the rate towards 0."""
    assert training.rate is not None
    if training.schedule in (None, "constant"):
        return np.full(count, float(training.rate))
    done = np.arange(first, first + count) / steps
    return training.rate * (1 - done if training.schedule == "linear" else (1 + np.cos(np.pi * done)) / 2)
