"""A model's networks + their recipe -> what is too large or does not go together; and a model's size.

The language asks while some sizes are still open, and training asks again once the data has decided them.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from nnspec.ir.columns import Column, Pipeline, Window
from nnspec.ir.model import ModelIR
from nnspec.ir.network import Network
from nnspec.ir.recipe import Recipe
from nnspec.support.limits import LM_WEIGHTS, MEMBERS, WEIGHTS
from nnspec.support.wording import plural


class Conflict(NamedTuple):
    cause: str
    fix: str
    keyword: str  # of the statement at fault
    word: str | None = None  # in that statement


def least_weights(sizes: Sequence[int | None]) -> int:
    """At least this many, where a size is left to the data."""
    return sum(((fan_in or 1) + 1) * (units or 1) for fan_in, units in pairwise(sizes))


def training_conflicts(networks: Sequence[Network], recipe: Recipe, others: int = 0) -> Iterator[Conflict]:
    """`networks` has one for each member. `others` counts the model's numbers that are not weights."""
    first = networks[0]
    counts = [least_weights([each.inputs, *(layer.size for layer in each.layers)]) for each in networks]
    if recipe.train and recipe.train.method == "lm":
        if first.loss and not first.loss.rules.is_smooth and not first.law:
            fix = "use `loss squared`, or train with `lbfgs` or `adam`"
            yield Conflict(f"`lm` cannot minimise the `{first.loss.name}` loss", fix, "train", "lm")
        if max(counts) > LM_WEIGHTS:
            cause = f"`lm` suits at most {LM_WEIGHTS:,} weights, but this network needs {max(counts):,}"
            yield Conflict(cause, "train with `lbfgs` or `adam`", "train", "lm")
    if len(networks) > MEMBERS:
        yield Conflict(f"a model may have at most {MEMBERS} members", "use fewer", "train", "average")
    elif sum(counts) > WEIGHTS:
        cause = f"a model may have at most {WEIGHTS:,} weights, but these members need {sum(counts):,}"
        yield Conflict(cause, "use fewer members, or smaller ones", "train", "average")
    if not recipe.budget:
        return
    # Without biases, a layer of open size may have fewer weights than `least_weights` says.
    is_open = first.inputs is None or any(layer.size is None for layer in first.layers)
    count = sum(counts) if first.biases else 0 if is_open else sum(each.parameter_count for each in networks)
    if count > recipe.budget:
        cause = f"these layers need at least {plural(count, 'weight')}, and the budget is {recipe.budget:,}"
        yield Conflict(cause, "use smaller layers, or leave `layers` out", "budget")
    elif count + others > recipe.budget:
        cause = (
            f"with its columns' scaling this model has {count + others:,} numbers, "
            f"but the budget is {recipe.budget:,}"
        )
        yield Conflict(cause, "use fewer inputs or smaller layers, or leave `layers` out", "budget")


def numbers_in_column(column: Column) -> int:
    """Its scaling, fill and range, its encodings' settings and edges, and one for each category."""
    scalars = sum(each is not None for each in (column.center, column.scale, column.clip, column.fill))
    clauses = sum(len(each.settings) + len(each.learned or ()) for each in column.encodings)
    clauses += sum(each.weights.values.size for each in column.encodings if each.weights)
    return scalars + clauses + len(column.range or ()) + len(column.categories or ())


def numbers_in_pipeline(pipeline: Pipeline) -> int:
    products = pipeline.polynomial
    count = sum(map(numbers_in_column, (*pipeline.encoded, *pipeline.outputs))) + len(pipeline.decisions)
    if (past := pipeline.past) and isinstance(past.statement, Window):
        # A device keeps the samples, and four numbers for each signal. It is told how to find each input.
        count += (past.statement.rows + 4) * len(past.columns) + 4 * len(pipeline.inputs)
    return count + (len(products.centers) + len(products.scales) if products else 0)


def numbers_in(model: ModelIR) -> int:
    shares = len(model.members) if len(model.members) > 1 else 0
    return model.weight_count + shares + numbers_in_pipeline(model.pipeline)
