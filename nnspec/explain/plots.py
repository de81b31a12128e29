"""A result -> plots of its costs, its predictions and its first layer; a sweep's scores -> a plot."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from nnspec.evaluate.result import Result
from nnspec.explain.canvas import MOST_POINTS, Plot, described, matplotlib, new_axes, saved
from nnspec.explain.diagram import FAINT, NEGATIVE, POSITIVE
from nnspec.explain.documents import shortened
from nnspec.explain.rows import SETS, sample
from nnspec.features.primitives import Quantity
from nnspec.ir.sources import File

_MOST_PICTURES = 36


class SweepCurve(NamedTuple):
    label: str
    values: Sequence[float | str]
    means: Sequence[float]
    spreads: Sequence[float | None] | None
    measure: str


def _logarithmic(axes: Any, which: str) -> None:
    axes.set(**{f"{which}scale": "log"})
    axis, ticker = getattr(axes, f"{which}axis"), matplotlib("ticker")
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(ticker.NullFormatter())


def cost_curves(result: Result) -> Iterator[Plot]:
    if not (outcome := result.outcome) or len(outcome.training_curve.costs) < 2:
        return
    axes = new_axes("epoch", "cost")
    curves = (
        ("training", outcome.training_curve, POSITIVE),
        ("validation", outcome.validation_curve, NEGATIVE),
    )
    for name, (epochs, costs), colour in curves:
        if costs:
            axes.plot(epochs, costs, color=colour, label=name, linewidth=2, marker="o" * (len(costs) < 20))
    costs = (*outcome.training_curve.costs, *outcome.validation_curve.costs)
    if 0 < 30 * min(costs) < max(costs):
        _logarithmic(axes, "y")
    axes.xaxis.set_major_locator(matplotlib("ticker").MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.grid(alpha=0.25)
    axes.legend()
    earlier = " The validation curve is that of an earlier fit, which held rows out."
    caption = outcome.stop + earlier * bool(outcome.held_out and outcome.validation_curve.costs)
    yield Plot("Cost during training", caption, saved(axes.figure))


def sweep_curve(curve: SweepCurve) -> Plot:
    axes, means = new_axes(curve.label, f"validation {curve.measure}"), np.array(curve.means, np.float64)
    spreads = np.nan_to_num(
        np.array([0] * len(means) if curve.spreads is None else curve.spreads, np.float64)
    )
    is_numeric = not any(isinstance(value, str) for value in curve.values)
    places = np.array(curve.values, np.float64) if is_numeric else np.arange(len(means))
    order = np.argsort(places)
    axes.errorbar(
        places[order],
        means[order],
        spreads[order],
        fmt="o-" if is_numeric else "o",
        color=POSITIVE,
        capsize=4,
    )
    positive = places[places > 0]
    if is_numeric and len(positive) > 1 and places.min() >= 0 and positive.max() >= 8 * positive.min():
        _logarithmic(axes, "x")
        if len(positive) < len(places):  # 0, as for no penalty, has no place on a plain log axis
            axes.set_xscale("symlog", linthresh=positive.min(), linscale=0.6)
        axes.minorticks_off()
    if len(places) <= 10 or not is_numeric:
        axes.set_xticks(
            places, [shortened(each, 14) if isinstance(each, str) else f"{each:g}" for each in curve.values]
        )
    else:
        axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.25)
    caption = "Each point is the best trial with that value." + " Bars show its spread." * bool(spreads.any())
    return Plot(f"Sweep of {shortened(curve.label, 40)}", caption, saved(axes.figure))


def predicted_against_actual(result: Result) -> Iterator[Plot]:
    dataset, evaluator = result.dataset, result.evaluator
    sets = [(kind, getattr(dataset, key)) for key, kind in SETS.items()]
    steps = [step for step in evaluator.encoder.steps.outputs if isinstance(step, Quantity)][:4]
    kind, table = next(((kind, table) for kind, table in sets if table), ("", None))
    if table is None or table.rows < 2 or not steps:
        return
    actual = evaluator.encoder.quantities(evaluator.examples(sample(table, MOST_POINTS)).targets)
    predicted = evaluator.encoder.quantities(evaluator.outputs(sample(table, MOST_POINTS)))
    for step in steps:
        axes, x = new_axes(f"actual {step.name}", f"predicted {step.name}"), actual[:, step.unit]
        axes.axline((x[0], x[0]), slope=1, color=FAINT, linewidth=1, linestyle="--")
        axes.scatter(
            x, predicted[:, step.unit], 18, POSITIVE, alpha=0.6, linewidths=0, rasterized=len(x) > 500
        )
        caption = f"On {described(kind, table)}. An exact prediction lies on the dashed line."
        yield Plot("Predicted against actual", caption, saved(axes.figure))


def first_layer(result: Result) -> Iterator[Plot]:
    """Where the inputs are a square number of like-named numbers, such as pixel0 to pixel783."""
    spec, steps = result.evaluator.spec, result.evaluator.encoder.steps
    weights, side = spec.network.thetas[0][:_MOST_PICTURES, 1:], math.isqrt(len(steps.inputs))
    stems = {re.sub(r"\d+", "", name) for name in steps.input_units}
    if side < 5 or side * side != weights.shape[1] or len(stems) > 1 or not _is_picture(result, side):
        return
    data = result.source.spec.sources.data
    by_columns = isinstance(data, File) and data.path.lower().endswith(".mat")  # as MATLAB unrolls a picture
    across = math.ceil(math.sqrt(len(weights)))
    sheet = np.full((math.ceil(len(weights) / across), side + 1, across, side + 1), np.nan)
    for index, unit in enumerate(weights):
        picture = unit.reshape(side, side, order="F" if by_columns else "C")
        sheet[index // across, :side, index % across, :side] = picture / (np.abs(unit).max() or 1)
    figure = matplotlib("figure").Figure(figsize=(5.2, 5.2 * len(sheet) / across))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.imshow(
        sheet.reshape(-1, across * (side + 1))[:-1, :-1],
        cmap="RdBu",
        vmin=-1,
        vmax=1,
        interpolation="none",
    )
    axes.set_axis_off()
    size = spec.network.sizes[1]
    units = "each unit" if size == len(weights) else f"the first {len(weights)} of the {size:,} units"
    caption = f"The weights into {units} of layer 2, as pictures. Blue is positive and red negative."
    yield Plot("What the first layer looks for", caption, saved(figure))


def _is_picture(result: Result, side: int) -> bool:
    """In a picture, a pixel resembles the one in the next line more than it does any other."""
    table = result.dataset.train or result.dataset.test
    if table is None:
        return side >= 8
    x = result.evaluator.encoder.inputs(sample(table, MOST_POINTS), "float64")
    x = x - x.mean(axis=0)
    return bool((x[:, side:] * x[:, :-side]).mean() > 0.25 * (x * x).mean())
