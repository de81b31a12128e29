"""Specs and small tables for the tests of data sets."""

import numpy as np

from nnspec.dataset import fit_pipeline, model_of, prepare
from nnspec.features.encoder import Encoder
from nnspec.inference.scores import score
from nnspec.ir.model import Member, ModelIR
from nnspec.ir.writer import write_model
from nnspec.language import parse
from nnspec.tables.formats.objects import from_python


def csv_text(**columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def dataset_of(spec, X=None, y=None):
    return prepare(parse(spec), None if X is None else from_python(X, y))


def dataset_in(folder, spec, **files):
    """Each keyword is written as NAME.csv."""
    for name, text in files.items():
        (folder / f"{name}.csv").write_text(text, encoding="utf-8")
    return prepare(parse(spec, folder=folder))


def encoder_of(dataset):
    pipeline, network, *_ = fit_pipeline(dataset)
    return Encoder(pipeline, network.layers[-1])


def column_of(dataset, name):
    pipeline = fit_pipeline(dataset).pipeline
    return next(column for column in (*pipeline.inputs, *pipeline.outputs) if column.name == name)


def saved(dataset, folder="."):
    """The spec of a model with the fitted pipeline, written and read back."""
    pipeline, network, *_ = fit_pipeline(dataset)
    network = network.with_thetas([np.ones(shape) for shape in network.shapes])
    return parse(write_model(ModelIR(pipeline, (Member(network),))), folder=folder)


def saved_encoder(dataset):
    model = model_of(saved(dataset))
    return Encoder(model.pipeline, model.last_layer)


def scores_of(encoder, table, outputs):
    return score(encoder.lowered, encoder.labelled(table), encoder.values(outputs))


def rows(table):
    return table.source_rows.tolist()
