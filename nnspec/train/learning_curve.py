"""A dataset -> the training and held-out cost of fits on more and more of its rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nnspec.dataset import Dataset, fit_pipeline, folds, hold_out, row_weights
from nnspec.diagnostics import error
from nnspec.evaluate.cost import cost
from nnspec.explain.learning_curve import CurvePoint
from nnspec.features.encoder import Encoder
from nnspec.ir.model import Model
from nnspec.ir.network import Network
from nnspec.ir.sources import File, Folds, Share
from nnspec.tables.table import Table
from nnspec.train.trainer import starting_model, train
from nnspec.train.trials import Watch

POINTS = 10
_EVERY_COUNT_UP_TO = 20  # rows
_OWN_SHARE = Share(0.2)


def learning_curve(
    dataset: Dataset, points: int | None = None, watch: Watch | None = None
) -> list[CurvePoint]:
    """Over folds, each figure is the mean of theirs."""
    spec = dataset.spec
    if dataset.train is None:
        raise error("there are no rows to train on", spec.place(), 'add `data "file.csv"`')
    if spec.trained:
        cause = "a trained model has seen its rows already, so it has no learning curve"
        raise error(cause, spec.place(), "give the spec that it was trained from")
    if not (spec.recipe.train and spec.recipe.train.method):
        cause = "a curve compares fits of one network, so it needs a method"
        raise error(cause, spec.place("train"), "write `train lbfgs`, or `train adam` for a large table")
    parts = list(_held_out(dataset))
    fewest = min(part.train.rows for part in parts if part.train)
    count = points or (fewest if fewest <= _EVERY_COUNT_UP_TO else POINTS)
    sizes = np.unique(np.ceil(np.arange(1, min(count, fewest) + 1) * fewest / min(count, fewest))).astype(int)
    costs = np.mean([list(_costs(part, sizes.tolist(), watch)) for part in parts], axis=0)
    return [CurvePoint(size, *pair) for size, pair in zip(sizes.tolist(), costs.tolist(), strict=True)]


def _held_out(dataset: Dataset) -> Iterator[Dataset]:
    """The test rows are left for the last word, unless nothing else is held out."""
    if isinstance(source := dataset.validation, Folds):
        yield from folds(dataset, source.count)
    elif dataset.validate or dataset.test:
        yield replace(dataset, validate=dataset.validate or dataset.test)
    else:
        yield hold_out(dataset, _OWN_SHARE)


def _costs(part: Dataset, sizes: list[int], watch: Watch | None) -> Iterator[tuple[float, float]]:
    """All fits share the scaling and the layers of the one on all rows, so that their costs compare."""
    spec, table, held = part.spec, part.train, part.validate
    assert table and held and spec.recipe.train
    training = replace(spec.recipe.train, refit=False)
    sized = _with_layers(part)
    spec = replace(
        spec,
        network=sized,
        sources=replace(spec.sources, validate=None, test=None),
        recipe=replace(spec.recipe, train=training),
        columns=replace(spec.columns, decision=None),
    )
    pipeline = replace(fit_pipeline(part).pipeline, decision=None)
    steered = held if training.patience or sized.penalty == "auto" else None
    fixed = replace(
        part, spec=spec, network=sized, pipeline=pipeline, validate=steered, test=None, between=None
    )
    # The course takes the first rows. A file that has no validation file beside it may well be sorted.
    order = np.arange(table.rows)
    if not isinstance(part.spec.sources.validate, File) or table.rows > _EVERY_COUNT_UP_TO:
        order = np.random.default_rng(spec.recipe.seed).permutation(table.rows)
    for size in sizes:
        rows = table.take(np.sort(order[:size]))
        run = train(replace(fixed, train=rows), watch)
        if run.interrupted:
            raise KeyboardInterrupt
        yield _cost(run.model, part, rows), _cost(run.model, part, held)


def _with_layers(dataset: Dataset) -> Network:
    """Where the spec has none, the hidden layers that all the rows would get."""
    network = dataset.network
    if not dataset.open_layers:
        return network
    layers = starting_model(dataset).members[0].network.layers
    return replace(network, layers=tuple(replace(layer, weights=network.start) for layer in layers))


def _cost(model: Model, dataset: Dataset, table: Table) -> float:
    encoder = Encoder(model.pipeline, model.last_layer)
    return cost(model, encoder.examples(table, model.precision, weights=row_weights(dataset, table)), False)
