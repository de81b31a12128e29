"""A result -> plots of its costs, its predictions and its first layer; a sweep's scores -> a plot."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from nnspec.features.primitives import Quantity
from nnspec.features.targets import read_targets
from nnspec.inference.scores import SETS, TradeOff
from nnspec.inference.values import sample, sampled_rows
from nnspec.ir.sources import File
from nnspec.report.canvas import MOST_POINTS, Plot, described, matplotlib, new_axes, saved
from nnspec.report.diagram import FAINT, NEGATIVE, POSITIVE
from nnspec.report.documents import shortened
from nnspec.report.summary import ScoredRows
from nnspec.results.result import Result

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
    if not (run := result.run) or len(run.training_curve.costs) < 2:
        return
    axes = new_axes("epoch", "cost")
    curves = (
        ("training", run.training_curve, POSITIVE),
        ("validation", run.validation_curve, NEGATIVE),
    )
    for name, (epochs, costs), colour in curves:
        if costs:
            axes.plot(epochs, costs, color=colour, label=name, linewidth=2, marker="o" * (len(costs) < 20))
    costs = (*run.training_curve.costs, *run.validation_curve.costs)
    if 0 < 30 * min(costs) < max(costs):
        _logarithmic(axes, "y")
    axes.xaxis.set_major_locator(matplotlib("ticker").MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.grid(alpha=0.25)
    axes.legend()
    earlier = " The validation curve is that of an earlier fit, which held rows out."
    caption = run.stop + earlier * bool(run.held_out and run.validation_curve.costs)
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


def predicted_against_actual(result: Result, rows: ScoredRows) -> Iterator[Plot]:
    lowered, shown = result.predictor.encoder.lowered, sampled_rows(rows.table.rows, MOST_POINTS)
    pairs = zip(lowered.outputs, read_targets(rows.table, lowered.pipeline.outputs), strict=True)
    for output, truth in [pair for pair in pairs if isinstance(pair[0], Quantity) and len(shown) > 1][:4]:
        axes, x = new_axes(f"actual {output.name}", f"predicted {output.name}"), truth[shown]
        _diagonal(axes, x[0])
        y = rows.values[shown, output.unit]
        axes.scatter(x, y, 18, POSITIVE, alpha=0.6, linewidths=0, rasterized=len(x) > 500)
        caption = f"On {described(SETS[rows.key], rows.table)}. An exact prediction lies on the dashed line."
        yield Plot("Predicted against actual", caption, saved(axes.figure))


def _diagonal(axes: Any, through: float) -> None:
    """With few ticks, since amounts may be long."""
    axes.axline((through, through), slope=1, color=FAINT, linewidth=1, linestyle="--")
    axes.locator_params(nbins=4)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda value, _: f"{value:z,.10g}")


def _as_percent(axes: Any) -> None:
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda share, _: f"{100 * share:z.4g}%")
    axes.grid(alpha=0.25)


def trade_off_curve(curve: TradeOff, threshold: float, label: str) -> Plot:
    axes, shown = new_axes("recall", "precision"), sampled_rows(len(curve.thresholds), MOST_POINTS)
    axes.plot(curve.recall[shown], curve.precision[shown], color=POSITIVE, linewidth=2)
    axes.axhline(curve.precision[-1], color=FAINT, linewidth=1, linestyle="--")
    caption = f"Catching more of {label} brings more false alarms. Guessing lies on the dashed line."
    if flagged := np.count_nonzero(curve.thresholds >= threshold):
        axes.plot(curve.recall[flagged - 1], curve.precision[flagged - 1], "o", color=NEGATIVE, markersize=10)
        caption += " The dot is the model's threshold."
    axes.set(xlim=(-0.02, 1.02), ylim=(0, 1.03))
    _as_percent(axes)
    return Plot("The trade-off", caption, saved(axes.figure))


def calibration(
    given: np.ndarray, truth: np.ndarray, name: str, rows: ScoredRows, is_probability: bool
) -> Plot:
    """The mean prediction against the mean outcome, in groups of equal size."""
    groups = np.array_split(given.argsort(kind="stable"), min(max(len(given) // 25, 2), 10, len(given)))
    weights = np.ones(len(given)) if rows.weights is None else rows.weights + 1e-12
    x, y = (
        np.array([np.average(each[group], weights=weights[group]) for group in groups])
        for each in (given, truth)
    )
    margins = [2 * np.std(truth[group] - given[group]) / math.sqrt(len(group)) for group in groups]
    if is_probability:
        axes = new_axes(f"probability of {name}", "how often it was so")
    else:
        axes = new_axes(f"predicted {name}", "mean of the actual values")
    _diagonal(axes, x[0])
    if is_probability:
        _as_percent(axes)
    reach = (np.minimum(margins, y), np.minimum(margins, np.abs(1 - y))) if is_probability else margins
    axes.errorbar(x, y, reach, fmt="o-", color=POSITIVE, capsize=3)
    caption = (
        f"Each dot is one of {len(groups)} equal groups of {rows.words}, with two standard errors. "
        "On the dashed line, the predictions can be taken at face value."
    )
    return Plot("Calibration", caption, saved(axes.figure))


def first_layer(result: Result) -> Iterator[Plot]:
    if not (side := picture_side(result)):
        return
    network, data = result.model.members[0].network, result.source.spec.sources.data
    weights = network.thetas[0][:_MOST_PICTURES, 1:]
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
    size = network.sizes[1]
    units = "each unit" if size == len(weights) else f"the first {len(weights)} of the {size:,} units"
    caption = f"The weights into {units} of layer 2, as pictures. Blue is positive and red negative."
    yield Plot("What the first layer looks for", caption, saved(figure))


def picture_side(result: Result) -> int:
    """Where the inputs are a square number of like-named numbers, such as pixel0 to pixel783; or else 0."""
    encoder, table = result.predictor.encoder, result.dataset.train or result.dataset.test
    names = encoder.lowered.input_units
    side = math.isqrt(len(names))
    if side < 5 or side * side != len(names) or len({re.sub(r"\d+", "", name) for name in names}) > 1:
        return 0
    if table is None:
        return side if side >= 8 else 0
    # In a picture, a pixel resembles the one in the next line more than it does any other.
    x = encoder.units(sample(table, MOST_POINTS), "float64")
    x = x - x.mean(axis=0)
    return side if (x[:, side:] * x[:, :-side]).mean() > 0.25 * (x * x).mean() else 0
