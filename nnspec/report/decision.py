"""A result on a table -> the page's sections for the person who decides."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from nnspec.features.encoder import predicted, probabilities
from nnspec.features.primitives import Argmax, Quantity, Threshold
from nnspec.features.targets import read_targets
from nnspec.inference.importance import importance
from nnspec.inference.intervals import Intervals
from nnspec.inference.scores import positive_class, trade_off
from nnspec.inference.values import column_values, spell_difference, spell_value
from nnspec.ir.columns import Column
from nnspec.ir.spec import Generated, Rows
from nnspec.ir.spelling import quoted
from nnspec.report import plots
from nnspec.report.document import (
    LONGEST_NAME,
    Caption,
    Section,
    Styled,
    Text,
    TextTable,
    abridged,
    shortened,
)
from nnspec.report.explanations import effect_blocks, ranking_section, word_sections
from nnspec.report.scores import ScoredRows, best_rows, leads_with_recall
from nnspec.results.result import Result
from nnspec.support.diagnostics import SpecError
from nnspec.support.wording import listing, plural

MOST_OUTPUTS = 8  # that get sections of their own
_FEWEST_ROWS = 30
_MOST_COLUMNS, _MOST_GROUPS, _MOST_WORST = 15, 6, 5
_FEWEST_IN_GROUP, _CLEARLY_WORSE = 10, 3  # rows; standard errors


class _Group(NamedTuple):
    excess: float  # of its mean loss over that of all the rows, in standard errors
    words: str
    rows: int
    loss: float


def is_of_table(result: Result) -> bool:
    """Rather than of a course-sized spec, whose rows are written out, made up, unnamed or pixels."""
    source, pipeline = result.source, result.model.pipeline
    table = source.train or source.test
    if table is None or result.truth_table or best_rows(result) is None:
        return False
    if isinstance(source.spec.sources.data, Rows | Generated) or plots.picture_side(result):
        return False
    has_names = not all(re.fullmatch(r"x\d*", name) for name in pipeline.input_names)
    is_large = sum(each.rows for each in result.scores.values()) >= _FEWEST_ROWS
    return is_large and (has_names or source.open_layers or len(result.model.members) > 1)


def purpose(result: Result) -> str:
    """What is predicted, from what."""
    pipeline, outputs = result.model.pipeline, result.predictor.encoder.lowered.outputs
    names = [
        abridged(each.name, LONGEST_NAME)
        + ("" if isinstance(each, Quantity) else f" ({listing([abridged(label) for label in each.labels])})")
        for each in outputs
    ]
    words = f"Predicts {listing(names)} from {plural(len(pipeline.inputs), 'column')}."
    for decision in (each for each in pipeline.decisions if each.above is not None):
        subject = f"For {abridged(decision.output, LONGEST_NAME)}, it" if decision.output else "It"
        least = _percent(decision.above or 0)
        words += f" {subject} says {quoted(decision.label)} from a probability of {least} up."
    return words


def _table_section(title: str, caption: Text, rows: Sequence[Sequence[str]]) -> Section:
    return Section(title, [TextTable(rows, left=[0]), Caption(caption)])


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def of_each_output(
    sections: Callable[[Result, ScoredRows, int], Iterator[Section]], result: Result, rows: ScoredRows
) -> Iterator[Section]:
    """Where there are several, each title names its output."""
    outputs = result.predictor.encoder.lowered.outputs
    for index, output in enumerate(outputs[:MOST_OUTPUTS]):
        name = abridged(output.name, LONGEST_NAME)
        for section in sections(result, rows, index):
            is_named = len(outputs) == 1 or section.title.endswith(f" for {name}")
            yield section if is_named else section._replace(title=f"{section.title}: {name}")


def accuracy_sections(result: Result, rows: ScoredRows, index: int) -> Iterator[Section]:
    """The threshold's trade-off or the errors."""
    lowered = result.predictor.encoder.lowered
    output, truth = lowered.outputs[index], read_targets(rows.table, lowered.pipeline.outputs)[index]
    if isinstance(output, Quantity):
        yield _errors(lowered.pipeline.outputs[index], rows, output, truth)
        return
    positive = positive_class(lowered, output, truth)
    if positive is not None and (truth == positive).any():
        yield from _thresholds(result, rows, output, positive, truth == positive)


def _thresholds(
    result: Result, rows: ScoredRows, output: Threshold | Argmax, positive: int, actual: np.ndarray
) -> Iterator[Section]:
    chances = probabilities(output, rows.values)[:, positive]
    label = quoted(abridged(output.labels[positive]))
    curve, decision = (
        trade_off(chances, actual, rows.weights),
        result.model.pipeline.decision_on(output.name, output.labels),
    )
    own = decision.above if decision and decision.above is not None else 0.5
    reaching = curve.thresholds[curve.recall.searchsorted([0.5, 0.7, 0.8, 0.9, 0.95])]
    table = [["from", "flags", "catches", "recall", "precision"]]
    weights = rows.each_weight
    for threshold in sorted({own, *(float(f"{each:.2g}") for each in reaching.tolist())}, reverse=True):
        flagged = chances >= threshold
        caught, raised = weights[flagged & actual].sum(), weights[flagged].sum()
        table.append(
            [
                f"{_percent(threshold)} (now)" if threshold == own else _percent(threshold),
                _how_many(rows, flagged),
                _how_many(rows, flagged & actual),
                f"{caught / curve.caught[-1]:.0%}",
                f"{caught / raised:.0%}" if raised else "",
            ]
        )
    caption = (
        f"Of {rows.words}, {_how_many(rows, actual)} are {label}. "
        "Recall is the share of those that is caught. "
        "Precision is the share of the flagged rows that is right. "
    )
    yield _table_section(
        "Choosing the threshold", [caption, Styled("decide", "code"), " sets the threshold."], table
    )
    yield plots.trade_off_curve(curve, own, label)


def _how_many(rows: ScoredRows, chosen: np.ndarray) -> str:
    """A count or, of weighted rows, their share of the weight."""
    if rows.weights is None:
        return f"{np.count_nonzero(chosen):,}"
    return _percent(float(np.average(chosen, weights=rows.weights)))


def _errors(column: Column, rows: ScoredRows, output: Quantity, truth: np.ndarray) -> Section:
    errors = np.abs(truth - predicted(output, rows.values))
    guessed = np.abs(
        truth - float(np.average(truth, weights=rows.weights) if column.fill is None else column.fill)
    )
    table = [
        ["share of rows" if rows.weights is None else "share of weight", "are within", "guessing the mean"]
    ]
    for share in (0.5, 0.8, 0.9, 0.99, 1):
        sizes = (
            np.quantile(each, share, weights=rows.weights, method="inverted_cdf")
            for each in (errors, guessed)
        )
        table.append([f"{share:.0%}", *(spell_difference(column, float(size)) for size in sizes)])
    caption = f"The error in {abridged(output.name, LONGEST_NAME)}, on {rows.words}."
    return _table_section("How far off it is", caption, table)


def calibration_sections(result: Result, rows: ScoredRows, index: int) -> Iterator[Section]:
    lowered = result.predictor.encoder.lowered
    output, truth = lowered.outputs[index], read_targets(rows.table, lowered.pipeline.outputs)[index]
    if isinstance(output, Quantity):
        column = lowered.pipeline.outputs[index]
        yield plots.calibration(predicted(output, rows.values), truth, output.name, rows, column)
        yield from _coverage(result, rows, output, column, truth)
        return
    chances, positive = probabilities(output, rows.values), positive_class(lowered, output, truth)
    chosen = predicted(output, rows.values) if positive is None else np.full(len(truth), positive)
    name = "the predicted class" if positive is None else quoted(shortened(output.labels[positive], 16))
    yield plots.calibration(chances[np.arange(len(truth)), chosen], truth == chosen, name, rows, None)


def _coverage(
    result: Result, rows: ScoredRows, output: Quantity, column: Column, truth: np.ndarray
) -> Iterator[Section]:
    """On test rows alone, since the others set the intervals or the weights."""
    if rows.key != "test":
        return
    outputs = result.predictor.outputs(rows.table)
    table = [["interval", "holds", "typical width"]]
    for share in (0.5, 0.8, 0.9, 0.95):
        with suppress(SpecError):  # the model cannot give this level
            intervals = Intervals(result.predictor, share)
            low, high = intervals.bounds(rows.table, outputs)[intervals.outputs.index(output)]
            held = np.average((low <= truth) & (truth <= high), weights=rows.weights)
            width = np.quantile(high - low, 0.5, weights=rows.weights, method="inverted_cdf")
            table.append([f"{share:.0%}", f"{held:.1%}", spell_difference(column, float(width))])
    if table[1:]:
        caption: Text = [f"How many of {rows.words} lie within ", Styled("predict --interval", "code"), "."]
        yield _table_section("How sure it is", caption, table)


def importance_sections(result: Result, rows: ScoredRows, index: int) -> Iterator[Section]:
    name = result.predictor.encoder.lowered.outputs[index].name
    try:
        found = importance(result.predictor, rows.table, name)
    except SpecError:  # too few rows, or predictions that are not finite
        return
    yield ranking_section(found, _MOST_COLUMNS)
    yield from word_sections(found)
    if found.effects:
        yield Section(
            "How each column acts",
            effect_blocks(found),
            "groups wide" if len(found.effects) > 1 else "groups",
        )


def worst_sections(result: Result, rows: ScoredRows, index: int) -> Iterator[Section]:
    """The groups of rows, and the single rows, on which the output is worst."""
    lowered = result.predictor.encoder.lowered
    output, column = lowered.outputs[index], lowered.pipeline.outputs[index]
    truth, given = read_targets(rows.table, lowered.pipeline.outputs)[index], predicted(output, rows.values)
    counted = np.ones(len(truth), bool)
    if isinstance(output, Quantity):
        losses = badness = np.abs(truth - given)
        measure = "mean error"
    else:
        own = probabilities(output, rows.values)[np.arange(len(truth)), truth]
        losses, badness, measure = (truth != given).astype(np.float64), 1 - own, "wrong"
        if leads_with_recall(result, index):
            counted, measure = truth == positive_class(lowered, output, truth), "missed"

    def spell(loss: float) -> str:
        return spell_difference(column, loss) if isinstance(output, Quantity) else f"{loss:.0%}"

    weights = rows.each_weight[counted]
    groups = [
        _worst_group(each, column_values(rows.table, each)[counted], losses[counted], weights)
        for each in lowered.pipeline.inputs
    ]
    groups = sorted((each for each in groups if each.excess > 0), reverse=True)[:_MOST_GROUPS]
    clear = [each for each in groups if each.excess > _CLEARLY_WORSE]
    among = rows.words if counted.all() else f"the {np.count_nonzero(counted):,} rows that it should catch"
    table = [
        ["rows where", "rows", measure if rows.weights is None else f"{measure}, weighted"],
        *([each.words, f"{each.rows:,}", spell(each.loss)] for each in clear or groups[:3]),
        ["all", f"{np.count_nonzero(counted):,}", spell(float(np.average(losses[counted], weights=weights)))],
    ]
    caption = f"Among {among}. " + (
        "These do clearly worse." if clear else "No gap is beyond what chance gives."
    )
    yield _table_section("Where it is worst", caption, table)

    table = [["row", "actual", "predicted"]]
    worst = np.argsort(-badness * (losses > 0), kind="stable")[: min(_MOST_WORST, np.count_nonzero(losses))]
    for row in worst.tolist():
        place = rows.table.place(row)
        cells = [
            spell_value(column, each) if isinstance(output, Quantity) else abridged(output.labels[each])
            for each in (truth[row], given[row])
        ]
        table.append(
            [f"line {place.line:,}" if place.line else abridged(place.file.rpartition(", ")[2]), *cells]
        )
    if table[1:]:
        yield _table_section(
            "The largest mistakes", "Check these rows: a wrong cell often shows here first.", table
        )


def _worst_group(column: Column, values: np.ndarray, losses: np.ndarray, weights: np.ndarray) -> _Group:
    """Of a column's categories or fifths, and its missing cells."""
    present = ~np.isnan(values)
    groups = np.where(present, values, -1)
    if column.categories is None and present.any():
        edges = np.unique(np.quantile(values[present], [0.2, 0.4, 0.6, 0.8], method="lower"))
        groups = np.where(present, edges.searchsorted(values), -1)
    groups = groups.astype(np.intp) + 1
    counts = np.bincount(groups)
    totals, squares = (np.maximum(np.bincount(groups, each), 1e-300) for each in (weights, weights**2))
    means, worth = np.bincount(groups, weights * losses) / totals, totals**2 / squares  # in equal rows
    mean = np.average(losses, weights=weights)
    deviation = np.sqrt(np.average(np.square(losses - mean), weights=weights))
    excesses = (means - mean) * np.sqrt(worth) / (deviation or 1)
    excesses[worth < _FEWEST_IN_GROUP] = 0
    worst = int(np.where(counts, excesses, -np.inf).argmax())
    inside = values[groups == worst]
    span = "missing or unknown" if column.categories else "missing"
    if worst:
        span = " to ".join(
            dict.fromkeys(abridged(spell_value(column, each)) for each in (inside.min(), inside.max()))
        )
    words = f"{abridged(str(column.name), LONGEST_NAME)} is {span}"
    return _Group(float(excesses[worst]), words, int(counts[worst]), float(means[worst]))
