"""The statements that describe the cost and the training -> the draft."""

import re
from collections.abc import Callable
from typing import Any

from nnspec.ir.recipe import METHODS, OPTION_METHODS, SCHEDULES, Training
from nnspec.language.arguments import BELOW_ONE, NOT_NEGATIVE, POSITIVE, Arguments, Range
from nnspec.language.draft import Draft, Form
from nnspec.language.tokens import Fault, one_of, suggestion
from nnspec.maths.losses import LOSSES, Loss


def _number(allowed: Range) -> Callable[[Arguments], float]:
    return lambda arguments: arguments.number(str(arguments.last), allowed)


def _count(arguments: Arguments) -> int:
    return arguments.whole(str(arguments.last))


def _batch(arguments: Arguments) -> int:
    if arguments.accept_word("all", "full"):
        raise Fault("`batch` takes a number of rows", arguments.last, "`train gd` uses all rows in each step")
    return _count(arguments)


# Each key of OPTION_METHODS -> how its value is read, and an example of one.
_TRAIN_OPTIONS: dict[str, tuple[Callable[[Arguments], Any], str]] = {
    "rate": (_number(POSITIVE), "0.01"),
    "momentum": (_number(BELOW_ONE), "0.9"),
    "batch": (_batch, "128"),
    "epochs": (_count, "100"),
    "schedule": (lambda arguments: arguments.choice("a schedule", SCHEDULES), "cosine"),
    "decay": (_number(NOT_NEGATIVE), "0.01"),
    "smoothing": (_number(BELOW_ONE), "10%"),
    "patience": (_count, "10"),
    "restarts": (_count, "5"),
    "average": (_count, "4"),
    "refit": (lambda arguments: True, ""),
}


def _train(arguments: Arguments, draft: Draft) -> None:
    method, options = None, {}
    for word in arguments.options("a method or an option of `train`", (*METHODS, *OPTION_METHODS)):
        if word in OPTION_METHODS:
            read, example = _TRAIN_OPTIONS[word]
            arguments.example = f"{word} {example}"
            options[word] = read(arguments)
        elif method:
            raise Fault("`train` takes one method", arguments.last, f"sweep with `try({method}, {word})`")
        else:
            method = word
    for option in options:
        if method and method not in OPTION_METHODS[option]:
            fix = f"remove it, or train with {one_of(OPTION_METHODS[option])}"
            raise Fault(f"`{method}` has no `{option}`", draft.token("train", option), fix)
    draft.recipe["train"] = Training(method, **options)


def _loss(arguments: Arguments, draft: Draft) -> None:
    name, threshold = arguments.choice("a loss", LOSSES), None
    if name == "huber":
        arguments.example = "loss huber 1"
        threshold = arguments.number("the threshold", POSITIVE) if arguments.next else 1.0
    draft.network["loss"] = Loss(name, threshold)


def _regularize(arguments: Arguments, draft: Draft) -> None:
    if not arguments.at("WORD"):
        raise arguments.expected("`l2` or `auto`")
    auto = arguments.choice("a kind of penalty", ("l2", "auto")) == "auto" or arguments.accept_word("auto")
    draft.network["penalty"] = "auto" if auto else arguments.number("lambda", NOT_NEGATIVE)


def _dropout(arguments: Arguments, draft: Draft) -> None:
    draft.recipe["dropout"] = arguments.number("`dropout`", BELOW_ONE)


def _freeze(arguments: Arguments, draft: Draft) -> None:
    def read() -> str:
        token = arguments.take("`biases` or a layer's weights, such as `Theta1`", "WORD")
        theta = re.fullmatch("theta([1-9][0-9]{0,8})", token.text.lower())
        if not theta and token.word != "biases":
            raise Fault(f"{token} cannot be frozen", token, suggestion(token.text, ("biases", "Theta1")))
        if int(theta[1]) in draft.frozen if theta else "frozen_biases" in draft.recipe:
            raise Fault(f"{token} is frozen twice", token, "remove one")
        if theta:
            draft.frozen[int(theta[1])] = token
        else:
            draft.recipe["frozen_biases"] = True
        return token.text

    arguments.listed(read)


def _seed(arguments: Arguments, draft: Draft) -> None:
    draft.recipe["seed"] = arguments.whole("the seed", least=0, most=2**63 - 1)


def _precision(arguments: Arguments, draft: Draft) -> None:
    draft.network["precision"] = arguments.choice("a precision", ("float32", "float64"))


def _budget(arguments: Arguments, draft: Draft) -> None:
    draft.recipe["budget"] = arguments.whole("the budget")
    arguments.choice("`weights`", ("weights",))


def _forbid(arguments: Arguments, draft: Draft) -> None:
    draft.forbidden = arguments.listed(lambda: arguments.name().lower())


TRAINING_FORMS = {
    "budget": Form(_budget, "budget 2000 weights"),
    "forbid": Form(_forbid, "forbid logic, train"),
    "train": Form(_train, "train gd rate 0.5 epochs 1000", sweepable=True),
    "loss": Form(_loss, "loss squared", sweepable=True),
    "regularize": Form(_regularize, "regularize l2 1", sweepable=True),
    "dropout": Form(_dropout, "dropout 20%", sweepable=True),
    "freeze": Form(_freeze, "freeze biases, Theta1", repeatable=True),
    "seed": Form(_seed, "seed 7", sweepable=True),
    "precision": Form(_precision, "precision float32", sweepable=True),
}
