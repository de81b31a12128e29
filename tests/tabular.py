"""Specs and small tables for the tests of binding."""

from dataclasses import replace

import numpy as np

from nnspec.dataset import bind_problem, prepare
from nnspec.features.encoder import Encoder
from nnspec.ir.spec import Spec
from nnspec.ir.writer import write
from nnspec.language import parse
from nnspec.tables.readers import from_python


def csv_text(**columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def problem_of(spec, X=None, y=None):
    return prepare(parse(spec), None if X is None else from_python(X, y))


def problem_in(folder, spec, **files):
    """Each keyword is written as NAME.csv."""
    for name, text in files.items():
        (folder / f"{name}.csv").write_text(text, encoding="utf-8")
    return prepare(parse(spec, folder=folder))


def encoder_of(dataset):
    return Encoder(bind_problem(dataset).spec)


def column_of(dataset, name):
    return next(column for column in bind_problem(dataset).spec.columns.described if column.name == name)


def saved(dataset, folder=None):
    """The bound program, written as a trained model and read back."""
    program = bind_problem(dataset).spec
    network = program.network.with_thetas([np.ones(shape) for shape in program.network.shapes])
    model = parse(write(Spec(network, program.columns, trained=True)))
    return replace(model, folder=folder or model.folder)
