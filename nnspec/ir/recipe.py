"""How to train."""

from dataclasses import dataclass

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
