"""A dataset -> one example worked through, in the course's notation, with the kernels' own numbers."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePath

import numpy as np

from nnspec.dataset import Dataset, row_weights
from nnspec.diagnostics import error, plural
from nnspec.explain.documents import FORMATS, Block, Grid, Heading, Maths, Prose, outline, shortened
from nnspec.explain.notation import Notation
from nnspec.explain.rows import scales_inputs
from nnspec.explain.worked_example import WHOLE_LAYER, WorkedExample
from nnspec.explain.worked_step import Move, WorkedStep
from nnspec.features.encoder import Encoder
from nnspec.features.primitives import Quantity
from nnspec.ir.methods import rates, with_defaults
from nnspec.ir.model import Model
from nnspec.ir.network import Network, roll, unroll
from nnspec.ir.recipe import Recipe, Training
from nnspec.kernels.backprop import Backprop
from nnspec.kernels.examples import Examples
from nnspec.kernels.objective import Objective

DIGITS = 9
_MOST_DIGITS, _MOST_STEPS = 17, 1_000_000
_STEPS_IN_FULL = 3  # with more, only the first and the last are worked
_LISTED_COSTS = 10


def trace(
    dataset: Dataset, start: Model, row: int = 1, steps: int = 1, digits: int = DIGITS, format: str = "text"
) -> str:
    """`row` counts the training rows from 1. `digits` are decimal places."""
    if format not in FORMATS:
        raise error(f"a trace has no format {format!r}", fix=f"use one of {', '.join(FORMATS)}")
    for name, value, most in (("steps", steps, _MOST_STEPS), ("digits", digits, _MOST_DIGITS)):
        if not 1 <= value <= most:
            raise error(f"a trace cannot have {value:,} {name}", fix=f"choose from 1 to {most:,}")
    chosen = FORMATS[format]
    notation = replace(chosen.notation, digits=digits)
    return chosen.write(trace_blocks(dataset, start, notation, row, steps))


@np.errstate(all="ignore")  # weights that overflow are shown as they are
def trace_blocks(
    dataset: Dataset, start: Model, notation: Notation, row: int = 1, steps: int = 1
) -> list[Block]:
    """From the weights of `start`."""
    stated_network = start.members[0].network
    network = replace(stated_network, precision="float64").with_thetas(stated_network.thetas)
    encoder, table = Encoder(start.pipeline, start.last_layer), dataset.train or dataset.test
    if table is None:
        return list(_forward_only(network, encoder, notation, row))
    weights = row_weights(dataset, table) if dataset.train else None
    examples = encoder.examples(table, "float64", weights=weights).expanded()
    kind = "training row" if table is dataset.train else "test row"
    _check_row(row, len(examples), kind)
    example = WorkedExample(network, examples.take(slice(row - 1, row)), notation)
    place = ""
    if table.source_rows is not None and table.rows == len(examples):  # some rows of the file were set aside
        place = f" ({PurePath(str(table.place(row - 1))).name})"
    stated = dataset.spec.recipe.train
    training = _descent(stated, steps)
    return [
        *_opening(
            example, encoder, f"The example is {kind} {row:,} of {len(examples):,}{place}.", labelled=True
        ),
        Prose(" ".join(_what_a_step_is(dataset, start, len(examples)))),
        *_steps(network, dataset.spec.recipe, examples, row - 1, training, steps, notation),
    ]


def _check_row(row: int, rows: int, kind: str) -> None:
    if not 1 <= row <= rows:
        cause = f"there is no row {row:,}: the spec has {plural(rows, kind)}"
        raise error(cause, fix=f"choose from 1 to {rows:,}" if rows > 1 else "choose row 1")


def _forward_only(network: Network, encoder: Encoder, notation: Notation, row: int) -> Iterator[Block]:
    inputs, *_, outputs = network.sizes
    _check_row(row, 2 ** min(inputs, 62), "truth table row")
    bits = np.array([list(f"{row - 1:0{inputs}b}")], dtype=np.float64)
    example = WorkedExample(network, Examples(bits, np.zeros((1, outputs))), notation)
    said = f"The spec has no data, so the inputs are 0s and 1s: row {row:,}, counting up in binary."
    yield from _opening(example, encoder, said, labelled=False)
    yield from example.forward()
    yield Prose("With no target y there is no cost and no gradient. Add a data statement to see them.")


def _opening(example: WorkedExample, encoder: Encoder, which: str, labelled: bool) -> Iterator[Block]:
    n, network, steps = example.notation, example.network, encoder.lowered
    yield Heading("The network and the example", 1)
    said = [
        f"The network is {outline(network)}.",
        "Layer 1 is the input x. Row i of a Theta holds the weights into unit i, with its bias in column 0.",
    ]
    if max(network.sizes) > WHOLE_LAYER:
        said.append(
            "Of a big layer only the largest units are shown, and one term stands for the rest of a sum."
        )
    yield Prose(" ".join(said))
    yield from example.weights(example.thetas)
    if scales_inputs(steps):
        which += " The inputs are shown as the network gets them, after scaling."
    if labelled and any(
        isinstance(step, Quantity) and (step.center, step.scale) != (0, 1) for step in steps.outputs
    ):
        which += " The targets are scaled too, so h and J are in scaled units."
    yield Prose(which)
    rows = [["", "column", "value"]]
    ends = [("x", steps.input_units, example.x, 0), ("y", steps.output_units, example.y, -1)]
    for letter, names, values, layer in ends[: 1 + labelled]:
        rows += [
            [Maths(n.symbol(letter, None, unit + 1)), shortened(names[unit]), Maths(n.number(values[unit]))]
            for unit in example.shown[layer]
        ]
    yield Grid(rows)


def _descent(stated: Training | None, steps: int) -> Training:
    """The spec's own gradient descent, or a plain one in place of another method."""
    if not (stated and stated.method == "gd"):
        stated = Training("gd", rate=stated.rate if stated and stated.method == "sgd" else None)
    training = with_defaults(stated)
    return replace(training, epochs=max(training.epochs or 0, steps))


def _what_a_step_is(dataset: Dataset, start: Model, rows: int) -> Iterator[str]:
    recipe = dataset.spec.recipe
    stated = recipe.train
    yield "A step is one update by gradient descent" + (
        f", on all {rows:,} rows together." if rows > 1 else "."
    )
    if stated is None:
        yield "The spec does not train, so the rate is the default."
    elif stated.method is None:
        yield "The spec leaves its method to nnspec, so its own training takes other steps."
    elif stated.method != "gd":
        yield f"The spec trains with {stated.method}, which takes other steps."
    extras = {
        "dropout": recipe.dropout,
        "label smoothing": stated and stated.smoothing,
        "the penalty, which training has yet to choose": dataset.spec.network.penalty == "auto"
        and not start.members[0].network.penalty,
    }
    if left_out := [name for name, used in extras.items() if used]:
        yield f"The trace leaves out {' and '.join(left_out)}."
    if start.members[0].network.precision == "float32":
        yield "It is worked in float64, while the spec computes in float32."


def _steps(
    network: Network,
    recipe: Recipe,
    examples: Examples,
    index: int,
    training: Training,
    steps: int,
    notation: Notation,
) -> Iterator[Block]:
    assert network.penalty != "auto"
    frozen = recipe.frozen_layers, recipe.frozen_biases
    objective = Objective(
        Backprop(network, examples), len(examples), network.shapes, network.penalty or 0.0, *frozen
    )
    weight = None if examples.weights is None else float(examples.weights[index])
    theta = unroll(network.thetas)
    velocity = np.zeros_like(theta)
    costs = [["after step", Maths("J")]]
    decay = (training.decay or 0.0) * objective.penalised * objective.free
    gradient = objective.cost_and_gradient(theta)[1]
    for step in range(1, steps + 1):
        rate = float(rates(training, step - 1, 1, training.epochs or steps)[0])
        moving = (training.momentum or 0.0) * velocity + gradient
        after = theta - rate * (moving + decay * theta)
        cost, gradient = objective.cost_and_gradient(after)
        if step in (1, steps) or steps <= _STEPS_IN_FULL:
            if len(costs) > 1:
                yield from (Heading(f"Steps 2 to {steps - 1:,}", 1), Grid(costs))
            now = network.with_thetas(roll(theta, network.shapes))
            example = WorkedExample(now, examples.take(slice(index, index + 1)), notation)
            yield Heading(f"Step {step:,}", 1)
            yield from WorkedStep(example, objective, weight).blocks(
                Move(training, rate, velocity, after, cost)
            )
        elif step % math.ceil((steps - 2) / _LISTED_COSTS) == 0:
            costs.append([f"{step:,}", Maths(notation.number(cost))])
        if not math.isfinite(cost):
            yield Prose(
                f"The cost is no longer finite after step {step:,}, so the trace ends. Try a smaller rate."
            )
            return
        theta, velocity = after, moving
