"""A named method -> its default settings, and its rate at each step."""

from dataclasses import replace
from typing import Any

import numpy as np

from nnspec.ir.network import Precision
from nnspec.ir.recipe import MINI_BATCH_METHODS, OPTION_METHODS, Training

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
