"""Specs and small generated tables for the training tests."""

import numpy as np

from nnspec.dataset import prepare
from nnspec.inference.predictor import Predictor
from nnspec.inference.scores import score
from nnspec.language import parse
from nnspec.train.trainer import starting_model, train


def data_block(inputs, outputs):
    rows = zip(np.asarray(inputs).tolist(), np.reshape(outputs, (len(inputs), -1)).tolist(), strict=True)
    lines = [" ".join([*map(repr, x), "->", *map(repr, y)]) for x, y in rows]
    return "data {\n" + "\n".join(lines) + "\n}\n"


def wave_rows(rows=60, noise=0.0, seed=0):
    random = np.random.default_rng(seed)
    x = random.uniform(-1, 1, (rows, 2))
    return x, np.sin(2 * x[:, 0]) * x[:, 1] + noise * random.normal(size=rows)


def waves(rows=60, noise=0.0):
    return data_block(*wave_rows(rows, noise))


def blobs(rows=90, classes=3, spread=0.6):
    labels = np.arange(rows) % classes
    angles = 2 * np.pi * labels / classes
    x = np.column_stack([np.cos(angles), np.sin(angles)])
    x += spread * np.random.default_rng(0).normal(size=x.shape)
    return data_block(x, labels) + "outputs y; column y categories\n"


def dataset_of(text):
    return prepare(parse(text))


def trained(text, **options):
    return train(dataset_of(text), **options)


def outputs_on(model, table):
    return Predictor(model).outputs(table)


def network_in(run):
    [member] = run.model.members
    return member.network


def starting_network(text):
    return starting_model(dataset_of(text)).members[0].network


def scores_of(run, rows="train"):
    predictor, table = Predictor(run.model), getattr(run.dataset, rows)
    return score(predictor.encoder.lowered, table, predictor.values(table))


def held_out_scores(run):
    return score(Predictor(run.model).encoder.lowered, run.held_out.table, run.held_out.values)
