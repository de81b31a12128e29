"""Specs and small generated tables for the training tests."""

import numpy as np

from nnspec.dataset import prepare
from nnspec.features.encoder import Encoder
from nnspec.kernels.forward import Forward
from nnspec.language import parse
from nnspec.train import train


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


def problem_of(text):
    return prepare(parse(text))


def trained(text, **options):
    return train(problem_of(text), **options)


def outputs_on(spec, table):
    network = spec.network
    return Forward(network, network.thetas).outputs(Encoder(spec).inputs(table, network.precision))


def scores_of(outcome, rows="train"):
    table = getattr(outcome.dataset, rows)
    return Encoder(outcome.spec).score(table, outputs_on(outcome.spec, table))
