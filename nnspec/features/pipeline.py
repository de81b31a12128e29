"""A schema + training rows -> a fitted pipeline; and a pipeline -> its primitives.

One machine summarises its rows as a single chunk. Shards summarise theirs, and the summaries are merged.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from nnspec.features import categories, output, polynomial, quantity
from nnspec.features.counts import CellCounts
from nnspec.features.encoding import Chunk, Settings
from nnspec.features.encodings import ENCODINGS
from nnspec.features.primitives import (
    ONE_HOT,
    Argmax,
    InputPrimitive,
    Lowered,
    OutputPrimitive,
    Quantity,
    Threshold,
)
from nnspec.features.summaries import merge_each
from nnspec.features.transforms import restoring_formula
from nnspec.ir.columns import Column, Decision, Pipeline
from nnspec.ir.network import Layer
from nnspec.ir.spelling import quoted
from nnspec.maths.activations import Activation
from nnspec.support.diagnostics import error
from nnspec.support.findings import Finding
from nnspec.support.wording import listing
from nnspec.tables.cells.labels import key_of
from nnspec.tables.table import Table

# A clause's keyword, a kind of input, or "target" for the outputs -> its encoding.
_EVERY_ENCODING = ENCODINGS | {
    "quantity": quantity.ENCODING,
    "categories": categories.ENCODING,
    "target": output.ENCODING,
}

Summary = dict[str, Any]  # by the encoding's keyword


def learn(
    stated: Pipeline, table: Table, settings: Settings, weights: np.ndarray | None = None
) -> tuple[Pipeline, list[Finding]]:
    """`stated` holds the schema and whatever the spec fixes. The findings say what was filled or left out."""
    return finish(stated, summarise(stated, Chunk(table, settings, 0, table.rows, weights)), settings)


def _by_encoding(pipeline: Pipeline) -> dict[str, list[int]]:
    """A keyword -> the places of its columns among the inputs and then the outputs."""
    places: dict[str, list[int]] = {"quantity": [], "categories": []}
    places["target"] = [len(pipeline.inputs) + number for number in range(len(pipeline.outputs))]
    for place, column in enumerate(pipeline.inputs):
        places[column.kind or "quantity"].append(place)
    for place, column in enumerate((*pipeline.inputs, *pipeline.outputs)):
        for clause in column.encodings:
            places.setdefault(clause.keyword, []).append(place)
    return {keyword: own for keyword, own in places.items() if own}


def summarise(stated: Pipeline, chunk: Chunk) -> Summary:
    columns = (*stated.inputs, *stated.outputs)
    summary = {
        keyword: _EVERY_ENCODING[keyword].summarise(chunk, [columns[place] for place in places])
        for keyword, places in _by_encoding(stated).items()
    }
    if stated.polynomial:
        summary["polynomial"] = polynomial.summarise(chunk, stated.inputs, stated.polynomial)
    return summary


def merge(first: Summary, second: Summary) -> Summary:
    return {
        keyword: (merge_each if keyword == "polynomial" else _EVERY_ENCODING[keyword].merge)(
            own, second[keyword]
        )
        for keyword, own in first.items()
    }


def finish(stated: Pipeline, summary: Summary, settings: Settings) -> tuple[Pipeline, list[Finding]]:
    columns, counts = [*stated.inputs, *stated.outputs], CellCounts()
    for keyword, places in _by_encoding(stated).items():
        own = settings._replace(scale="none") if stated.polynomial and keyword == "quantity" else settings
        learned = _EVERY_ENCODING[keyword].finish(summary[keyword], [columns[n] for n in places], own, counts)
        for place, column in zip(places, learned, strict=True):
            columns[place] = column
    count = len(stated.inputs)
    pipeline = replace(stated, inputs=tuple(columns[:count]), outputs=tuple(columns[count:]))
    if stated.polynomial:
        products = polynomial.finish(summary["polynomial"], stated.polynomial, settings)
        pipeline = replace(pipeline, polynomial=products)
    return pipeline, counts.findings()


def lower(pipeline: Pipeline, last: Layer) -> Lowered:
    """`last` is the network's last layer, whose size and activation say how classes are written."""
    return Lowered(pipeline, lower_inputs(pipeline), lower_outputs(pipeline, last))


def lower_inputs(pipeline: Pipeline) -> tuple[InputPrimitive, ...]:
    products = pipeline.polynomial
    primitives: list[InputPrimitive] = [*polynomial.lower(pipeline.inputs, products)] if products else []
    for index, column in enumerate(pipeline.inputs):
        if column.kind == "categories" or not products:
            primitives += _EVERY_ENCODING[column.kind or "quantity"].lower(column, index)
        for clause in column.encodings:
            primitives += _EVERY_ENCODING[clause.keyword].lower(column, index)
    return tuple(primitives)


def input_width(pipeline: Pipeline) -> int:
    return sum(primitive.width for primitive in lower_inputs(pipeline))


def lower_outputs(pipeline: Pipeline, last: Layer) -> tuple[OutputPrimitive, ...]:
    columns, decision = pipeline.outputs, pipeline.decision
    assert last.size is not None and last.activation is not None
    primitives: list[OutputPrimitive] = []
    if all(column.categories == ONE_HOT for column in columns):
        primitives.append(Argmax("class", 0, pipeline.output_names, spread=True))
    else:
        unit = 0
        for column in columns:
            primitives.append(
                _lower_output(column, unit, (len(columns), last.size) == (1, 2), last.activation)
            )
            unit += len(primitives[-1].labels) if isinstance(primitives[-1], Argmax) else 1
    return (_deciding(primitives, decision),) if decision else tuple(primitives)


def _lower_output(column: Column, unit: int, has_two_units: bool, activation: Activation) -> OutputPrimitive:
    name, labels = str(column.name), column.categories
    if labels is None:
        return Quantity(name, unit, column.center or 0.0, column.scale or 1.0, restoring_formula(column))
    if len(labels) == 2 and not has_two_units:
        levels = _levels(labels, activation)
        return Threshold(name, unit, labels, levels, sum(levels) / 2)
    return Argmax(name, unit, labels)


def _levels(labels: tuple[str, ...], activation: Activation) -> tuple[float, float]:
    """Labels 0 and 1 are their own targets, as are -1 and 1 where the activation reaches them."""
    values = tuple(map(key_of, labels))
    if activation.bounds is None:
        return (-1.0, 1.0) if values == (-1, 1) else (0.0, 1.0)
    return (-1.0, 1.0) if activation.bounds[0] < 0 and values != (0, 1) else (0.0, 1.0)


def _deciding(primitives: list[OutputPrimitive], decision: Decision) -> OutputPrimitive:
    """Until its threshold is found, a decision changes nothing."""
    primitive = primitives[0]
    if len(primitives) > 1 or isinstance(primitive, Quantity):
        raise error("`decide` needs a model with one output, which holds classes", fix="remove it")
    if decision.label not in primitive.labels:
        cause = f"`decide` names {quoted(decision.label)}, which is not one of the classes"
        raise error(cause, fix=f"name one of {listing(list(map(quoted, primitive.labels)))}")
    favoured = primitive.labels.index(decision.label)
    if decision.above is None:
        return primitive
    if isinstance(primitive, Argmax):
        return primitive._replace(favoured=favoured, above=decision.above)
    off, on = primitive.levels
    if favoured:
        return primitive._replace(threshold=off + decision.above * (on - off))
    return primitive._replace(threshold=math.nextafter(on - decision.above * (on - off), math.inf))
