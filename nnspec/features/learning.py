"""Settled columns + training rows -> columns with their scaling, fills, ranges and categories."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nnspec import limits
from nnspec.diagnostics import error
from nnspec.features.findings import Findings
from nnspec.features.primitives import ONE_HOT
from nnspec.features.scaling import RAW, Scaling, Survey, learn_scaling, rounded, sample_rows
from nnspec.features.targets import read_targets
from nnspec.ir.columns import Column
from nnspec.ir.spec import Spec
from nnspec.ir.spelling import write_name
from nnspec.kernels.rescale import column_ranges, reading_precision
from nnspec.maths.activations import LINEAR, Activation
from nnspec.maths.numeric import evaluate
from nnspec.tables.cells import LARGEST, numbers_of, plain_matrix, refuse_infinite, tally
from nnspec.tables.spelling import key_of, spell
from nnspec.tables.table import Table

# Past this many categories in a column, one that is seen in a single row gets no unit.
FEW_CATEGORIES = 30
# Where many cells are missing, that is itself a category. No cell that is present is spelled so.
ABSENT = "?"


def learn_inputs(
    table: Table, inputs: Sequence[Column], scaled: bool, may_clip: bool
) -> tuple[list[Column], list[str]]:
    """The inputs, and notes on what was filled or left without a unit."""
    findings, notes = Findings(), list[str]()
    quantities = [column for column in inputs if column.kind != "categories"]
    survey = survey_of(table, quantities, findings) if quantities else None
    learned = iter(learn_quantities(survey, quantities, scaled, may_clip) if survey else ())
    columns = [
        learn_categories(tally(table, column), table.rows, column, findings, notes)
        if column.kind == "categories"
        else next(learned)
        for column in inputs
    ]
    return columns, notes + (findings.lines() if findings else [])


def learn_quantities(survey: Survey, columns: list[Column], scaled: bool, may_clip: bool) -> list[Column]:
    medians, scalings = learn_scaling(survey, scaled, may_clip)
    ranges = zip(survey.lowest.tolist(), survey.highest.tolist(), strict=True)
    return list(map(_quantity, columns, scalings, medians, ranges))


def _quantity(column: Column, scaling: Scaling, fill: float, seen: tuple[float, float]) -> Column:
    """What the `column` line states is kept."""
    center, scale, clip = scaling
    if column.center is not None or column.scale is not None:
        center, scale, clip = column.center, column.scale, None
    return Column(
        column.name,
        "quantity",
        column.aliases,
        column.missing,
        None,
        center,
        scale,
        column.clip or clip,
        fill if column.fill is None else column.fill,
        column.range or seen,
    )


def survey_of(table: Table, columns: list[Column], findings: Findings) -> Survey:
    rows = sample_rows(table.rows, len(columns))
    matrix = plain_matrix(table, columns)
    if matrix is not None:
        lowest, highest, missing = column_ranges(matrix)
        sample = np.array(matrix[rows].T, reading_precision(matrix.dtype), order="C")
    else:
        each = [_survey_column(numbers_of(table, column), rows) for column in columns]
        lowest, highest, missing, sample = (np.array(part, np.float64) for part in zip(*each, strict=True))
    for index in np.flatnonzero((missing > 0) | ~(np.maximum(-lowest, highest) < LARGEST)).tolist():
        column = columns[index]
        values = numbers_of(table, column)
        refuse_infinite(table, column, values)
        findings.filled[str(column.name)] = int(missing[index])
        if missing[index] == table.rows:  # as in one fold of a nearly empty column
            sample[index] = lowest[index] = highest[index] = float(column.fill or 0)
        elif missing[index] > table.rows / 2 or np.isnan(sample[index]).all():
            present = values[values == values]
            sample[index] = np.nan
            count = min(len(present), sample.shape[1])
            sample[index, :count] = present[np.linspace(0, len(present) - 1, count).round().astype(np.intp)]
    return Survey(lowest, highest, sample)


def _survey_column(values: np.ndarray, rows: np.ndarray | slice) -> tuple[np.ndarray | np.number, ...]:
    return np.fmin.reduce(values), np.fmax.reduce(values), np.count_nonzero(values != values), values[rows]


def learn_categories(
    counts: dict[str, int], rows: int, column: Column, findings: Findings, notes: list[str]
) -> Column:
    if missing := rows - sum(counts.values()):
        findings.filled[str(column.name)] = missing
    categories = column.categories
    if categories is None:
        commonest = sorted(counts, key=counts.__getitem__, reverse=True)[: limits.CATEGORIES]
        if len(counts) > FEW_CATEGORIES:
            commonest = [category for category in commonest if counts[category] > 1] or commonest
        kept = set(commonest)
        categories = tuple(category for category in counts if category in kept)
        if len(counts) > len(categories):
            rare = f"{len(counts) - len(categories):,} of its {len(counts):,} categories"
            notes.append(f"{write_name(column.name)}: {rare} left without a unit, as too rare")
        if column.fill is not None:
            stated = spell(column.fill) if isinstance(column.fill, float) else column.fill
            categories += () if key_of(stated) in map(key_of, categories) else (stated,)
        elif missing >= max(10, rows / 20) or not categories:
            categories, counts = (*categories, ABSENT), {ABSENT: missing}
    by_key = {key_of(category): count for category, count in counts.items()}
    fill = max(categories, key=lambda category: by_key.get(key_of(category), 0))
    return replace(column, categories=categories, fill=fill if column.fill is None else column.fill)


def learn_outputs(spec: Spec, table: Table, outputs: Sequence[Column], scaled: bool) -> list[Column]:
    """An output's fill is the constant guess that scores are compared with."""
    targets = read_targets(table, outputs)
    if outputs[0].categories == ONE_HOT:
        commonest = np.bincount(targets[0]).argmax()
        return [replace(column, fill="1" if n == commonest else None) for n, column in enumerate(outputs)]
    return [
        replace(column, fill=column.fill or column.categories[np.bincount(values).argmax()])
        if column.categories
        else _learn_fitted(spec, table, column, values, scaled)
        for column, values in zip(outputs, targets, strict=True)
    ]


class Moments(NamedTuple):
    """All that a fitted quantity's scaling needs of the rows. Those of a table's shards can be merged."""

    low: float
    high: float
    mean: float
    deviation: float
    zeros_and_ones: bool


def moments_of(values: np.ndarray) -> Moments:
    low, high, mean = float(values.min()), float(values.max()), float(values.mean())
    reach = max(high - mean, mean - low) or 1.0  # as the unit, so that squares neither overflow nor vanish
    deviation = reach * float(np.sqrt(np.square((values - mean) / reach).mean()))
    return Moments(low, high, mean, deviation, {low, high} <= {0, 1} and not (values % 1).any())


def _learn_fitted(spec: Spec, table: Table, column: Column, values: np.ndarray, scaled: bool) -> Column:
    column = learn_fitted(spec, column, moments_of(values), scaled)
    refuse_out_of_reach(spec, table, column, values)
    return column


def learn_fitted(spec: Spec, column: Column, moments: Moments, scaled: bool) -> Column:
    activation = spec.network.layers[-1].activation
    assert activation is not None
    low, high, mean, deviation, zeros_and_ones = moments
    scaling = RAW
    if scaled and not (zeros_and_ones and low < high):
        falls, rises = _is_unbounded(activation)
        if rises:
            center = mean if falls else 0.0
            reach = max(high - center, center - low)
            is_flat = reach == 0 or (falls and low == high)
            spread = 1.0 if is_flat else math.hypot(deviation, mean - center)
            center, scale = rounded(np.array([center, spread]), spread).tolist()
            scaling = center, max(scale, 1e-300), None
    return _quantity(column, scaling, mean, (low, high))


def refuse_out_of_reach(spec: Spec, table: Table, column: Column, values: np.ndarray) -> None:
    activation = spec.network.layers[-1].activation
    if activation is None or activation.bounds is None:
        return
    low, high = activation.bounds
    targets = (values - (column.center or 0)) / (column.scale or 1)
    outside = (targets < low) | (targets > high)
    if outside.any():
        row, name = int(outside.argmax()), write_name(column.name)
        reach = f"{low:g} and above" if high == np.inf else f"{low:g} to {high:g}"
        cause = (
            f"{name} is {spell(values[row])} at {table.place(row)}, but {activation.name} gives only {reach}"
        )
        fix = f"end the network with `linear` to fit a quantity, or write `column {name} categories`"
        raise error(cause, spec.place("layers", "loss"), fix)


def _is_unbounded(activation: Activation) -> tuple[bool, bool]:
    """Whether its values fall, and whether they rise, about as freely as z does."""
    if activation == LINEAR or activation.formula is None:
        return activation == LINEAR, activation == LINEAR
    lowest, highest = evaluate(activation.formula, z=[-100.0, 100.0])
    return bool(lowest < -10), bool(highest > 10)
