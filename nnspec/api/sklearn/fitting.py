"""An estimator's spec, inputs, targets and sample weights -> a trained Model."""

import warnings
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from nnspec import language
from nnspec.api.model import Model
from nnspec.dataset import prepare
from nnspec.ir.columns import Column, Kind
from nnspec.ir.sources import Share, Weighing
from nnspec.ir.spec import SpecIR
from nnspec.ir.spelling import write_name
from nnspec.support.diagnostics import DataWarning, error
from nnspec.support.findings import notes_of
from nnspec.support.wording import plural
from nnspec.tables.formats.objects import paired
from nnspec.tables.matching import find_columns
from nnspec.tables.names import distinct_names, folded
from nnspec.tables.table import Numbers, Table
from nnspec.train.run import Run
from nnspec.train.trainer import train


class Trained(NamedTuple):
    model: Model
    layout: tuple[str, ...]  # the model's name for each of X's columns
    run: Run


@lru_cache(maxsize=16)
def spec_of(text: str) -> SpecIR:
    """With no `test`, since every row that is given to `fit` is for training."""
    if text.endswith(".nn") and not {"\n", "#"} & set(text):
        raise error("`spec` is a spec's text, not its path", fix="give `Path(...).read_text()`")
    spec = language.parse(text)
    test = spec.sources.test
    if isinstance(test, Share) and test.last:
        fix = "write `validate last 15%` to keep the rows in order, and score with TimeSeriesSplit"
        raise error("an estimator holds out no test rows", spec.place("test"), fix)
    return replace(spec, sources=replace(spec.sources, test=None), expectations=())


def fit_spec(spec: SpecIR, X: Table, y: Table, kind: Kind, weights: np.ndarray | None) -> Trained:
    width = len(X.columns)
    table = paired(X, _named_by_spec(spec, X, y))
    spec = _with_outputs(spec, tuple(table.columns)[width:], kind)
    weight = None
    if weights is not None and np.ptp(weights):
        weight = distinct_names([*table.columns, "sample_weight"])[-1]
        spec, table = _weighed(spec, table, weight, weights)
    dataset = prepare(spec, table)
    if notes := notes_of(dataset.findings):
        warnings.warn("; ".join(notes), DataWarning, stacklevel=4)
    run = train(dataset)
    if run.interrupted:  # a search must not score a half-trained network and go on
        raise KeyboardInterrupt
    pipeline = run.model.pipeline
    pipeline = replace(pipeline, header=tuple(name for name in pipeline.header if name != weight))
    model = Model(replace(run.model, pipeline=pipeline), run.choices)
    assert dataset.train is not None
    return Trained(model, tuple(dataset.train.columns)[:width], run)


def _named_by_spec(spec: SpecIR, X: Table, y: Table) -> Table:
    """Where the spec names its outputs, those are the names of y's columns."""
    outputs, place = spec.columns.outputs, spec.place("outputs")
    names = [name for name in outputs if isinstance(name, str)]
    if not names:
        return y
    if len(names) != len(y.columns):
        raise error(f"the spec has {plural(len(names), 'output')}, but y has {len(y.columns):,}", place)
    if leaked := find_columns(names, X):
        cause = f"the output {write_name(next(iter(leaked)))} is also a column of X"
        raise error(cause, place, "drop it from X, and give it as y")
    if y.named and len(find_columns(names, y)) == len(names):
        return y  # in its own order, which is that of the predictions
    return replace(y, columns=dict(zip(names, y.columns.values(), strict=True)), named=True)


def _with_outputs(spec: SpecIR, names: tuple[str, ...], kind: Kind) -> SpecIR:
    """The estimator's class, and not the look of the values, says which kind they are."""
    described = {folded(str(column.name)): column for column in spec.columns.described}
    for name in names:
        column = described.get(folded(name), Column(name))
        if column.kind not in (None, kind):
            other = "NNClassifier" if kind == "quantity" else "NNRegressor"
            cause = f"the spec says `column {write_name(name)} {column.kind}`"
            raise error(cause, spec.place(f"column {name}"), f"use {other}, or remove that")
        described[folded(name)] = replace(column, kind=kind)
    columns = replace(spec.columns, outputs=names, described=tuple(described.values()))
    return replace(spec, columns=columns)


def _weighed(spec: SpecIR, table: Table, name: str, weights: np.ndarray) -> tuple[SpecIR, Table]:
    """Rows that weigh nothing are dropped, so that they do not shape the scaling or the classes."""
    if spec.sources.weigh:
        cause = "both `weigh` and sample_weight say how to weigh the rows"
        raise error(cause, spec.place("weigh"), "multiply them into sample_weight, and remove `weigh`")
    columns = list(table.columns.items())
    columns.insert(-table.outputs, (name, Numbers(weights)))
    table = replace(table, columns=dict(columns))
    spec = replace(spec, sources=replace(spec.sources, weigh=Weighing(name)))
    return spec, table if weights.all() else table.take(np.flatnonzero(weights))
