"""A forecast's examples -> the weighted mean of plain forecasts that suits them."""

from dataclasses import replace

import numpy as np

from nnspec.dataset.infer.evidence import explained
from nnspec.dataset.series.forecasts import ForecastData
from nnspec.dataset.series.history import STEP, number_column
from nnspec.features.look_back import RIVALS
from nnspec.maths.losses import losses_at
from nnspec.tables.table import Table
from nnspec.train.splits import Split

MANY_FORECASTS = 30  # separate ones; fewer can mislead
_PICKS, _SAMPLE = 10, 20_000  # plain forecasts in the mean, and the examples that pick them
_USUAL = {"walk": 0.35, "season ago": 0.25, "smoothed": 0.25, "late season": 0.15}
_DOUBT = 20  # what that usual mean is worth, in whole forecasts
_SEASONS_TO_TRUST = (2, 3.5)
_EXACT = 0.6  # a mean that has this share of the usual one's loss is beyond doubt


def _rivals(examples: Table, split: Split) -> np.ndarray:
    """They are the first inputs."""
    return np.column_stack(
        [number_column(examples, name) for name in split.pipeline.input_names[: len(RIVALS)]]
    )


def separate_forecasts(split: Split, examples: Table) -> float:
    """How many whole forecasts these examples are worth. Series may err together, as a country's towns do."""
    assert isinstance(split.dataset, ForecastData)
    history, rows = split.dataset.history, sample_of_examples(split)
    steps, errors = number_column(rows, STEP), np.sign(number_column(rows, split.pipeline.output_names[0]))
    together = explained(np.unique(history.times[steps], return_inverse=True)[1], errors[None])
    whole = len(np.unique(number_column(examples, STEP))) / history.forecast.steps
    return whole / (1 + max(together, 0) * (len(history.starts) - 1))


def sample_of_examples(split: Split) -> Table:
    return split.table.take(slice(None, None, split.rows // _SAMPLE + 1))


def plain_weights(split: Split) -> np.ndarray:
    """Forecasts are added to the mean one at a time, each time the one that helps most (Caruana).

    The last weight is the shift, which only a quantile needs.
    """
    loss, rows = split.network.loss, sample_of_examples(split)
    assert loss
    y = number_column(rows, split.pipeline.output_names[0])[:, None]
    rivals = np.column_stack([_rivals(rows, split), np.zeros(rows.rows)]).astype(float)
    judge = replace(loss, name="absolute", setting=None) if loss.name == "quantile" else loss
    counts = np.zeros(rivals.shape[1])
    for number in range(1, _PICKS + 1):
        counts[losses_at(judge, ((rivals @ counts)[:, None] + rivals) / number, y).mean(axis=0).argmin()] += 1
    # A short history holds few ups and downs, so what did best in it is trusted only in part.
    seen = separate_forecasts(split, split.table)
    usual = np.array([_USUAL.get(name, 0.0) for name in (*RIVALS, "smoothed")])
    weights = counts / _PICKS
    own, theirs = losses_at(judge, rivals @ np.column_stack([weights, usual]), y).mean(axis=0)
    if own > _EXACT * theirs:
        weights = (seen * weights + _DOUBT * usual) / (seen + _DOUBT)
    # Until the season has been seen about three times, its shape is unsure, and so is which forecast is best.
    assert isinstance(split.dataset, ForecastData)
    history = split.dataset.history
    if (season := history.forecast.seasons[0]) > 1 and seen < MANY_FORECASTS:
        trust = np.interp((history.lasts - history.firsts + 1).max() / season, _SEASONS_TO_TRUST, (0, 1))
        weights = trust * weights + (1 - trust) * np.eye(len(weights))[0]
    errors = y - (rivals @ weights)[:, None]
    shift = loss.rules.best_constant(loss, errors, np.ones(len(y))) if loss.name == "quantile" else 0
    return np.append(weights[:-1].round(2), shift)


def plain_z(split: Split, examples: Table) -> np.ndarray:
    weights = plain_weights(split)
    return _rivals(examples, split) @ weights[:-1, None] + weights[-1]
