"""The statements about the cost and the training -> the draft. Each takes what follows its keyword."""

from nnspec.ir.recipe import OPTION_METHODS, Training
from nnspec.language.draft import Draft
from nnspec.language.grammar import Node
from nnspec.language.tokens import Fault, Token, one_of
from nnspec.language.values import BELOW_ONE, NOT_NEGATIVE, POSITIVE, number_in, options_of, whole_of
from nnspec.maths.losses import LOSSES, Loss
from nnspec.support.limits import MEMBERS

# The other options that take a number count something.
_RANGES = {"rate": POSITIVE, "momentum": BELOW_ONE, "decay": NOT_NEGATIVE, "smoothing": BELOW_ONE}


def train(draft: Draft, *parts: Node | Token) -> None:
    methods = [each for each in parts if isinstance(each, Token)]
    if len(methods) > 1:
        fix = f"sweep with `try({methods[0].word}, {methods[1].word})`"
        raise Fault("`train` takes one method", methods[1], fix)
    method, options = methods[0].word if methods else None, {}
    for keyword, values in options_of(each for each in parts if not isinstance(each, Token)):
        if method and method not in OPTION_METHODS[keyword.word]:
            fix = f"remove it, or train with {one_of(OPTION_METHODS[keyword.word])}"
            raise Fault(f"`{method}` has no `{keyword.word}`", keyword, fix)
        options[keyword.word] = _option(keyword.word, *values)
    draft.recipe["train"] = Training(method, **options)  # type: ignore[arg-type]


def _option(name: str, value: Token | None = None) -> float | str:
    if value is None or value.word:
        return value.word if value else True
    if name in _RANGES:
        return number_in(_RANGES[name], value, f"`{name}`")
    return whole_of(value, f"`{name}`", most=MEMBERS if name == "average" else 10**9)


def loss(draft: Draft, name: Token, threshold: Token | None = None) -> None:
    default = LOSSES[name.word].default_setting
    draft.network["loss"] = Loss(
        name.word, number_in(POSITIVE, threshold, "the threshold") if threshold else default
    )


def regularize(draft: Draft, *words: Token) -> None:
    draft.network["penalty"] = words[-1].word or number_in(NOT_NEGATIVE, words[-1], "lambda")


def dropout(draft: Draft, share: Token) -> None:
    draft.recipe["dropout"] = number_in(BELOW_ONE, share, "`dropout`")


def freeze(draft: Draft, *tokens: Token) -> None:
    for token in tokens:
        digits = Token("NUMBER", token.text, token.start, token.plain[len("Theta") :])
        layer = whole_of(digits, "a Theta's number") if token.type == "THETA" else None
        if layer in draft.frozen if layer else "frozen_biases" in draft.recipe:
            raise Fault(f"{token} is frozen twice", token, "remove one")
        if layer:
            draft.frozen[layer] = token
        else:
            draft.recipe["frozen_biases"] = True


def seed(draft: Draft, number: Token) -> None:
    draft.recipe["seed"] = whole_of(number, "the seed", least=0, most=2**63 - 1)


def precision(draft: Draft, name: Token) -> None:
    draft.network["precision"] = name.word


def budget(draft: Draft, count: Token, weights: Token) -> None:
    draft.recipe["budget"] = whole_of(count, "the budget")
