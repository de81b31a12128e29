"""A result on a table -> the parts of the report for the person who decides."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from nnspec.features.encoder import predicted, probabilities
from nnspec.features.primitives import Argmax, Quantity, Threshold
from nnspec.features.targets import read_targets
from nnspec.inference.importance import Importance, importance
from nnspec.inference.intervals import Intervals
from nnspec.inference.scores import positive_class, trade_off
from nnspec.inference.values import column_values, spell_value
from nnspec.ir.columns import Column
from nnspec.ir.sources import Generated, Rows
from nnspec.ir.spelling import quoted
from nnspec.report import plots
from nnspec.report.canvas import Plot
from nnspec.report.documents import shortened
from nnspec.report.summary import ScoredRows, abridged, best_rows, change, leads_with_recall, level
from nnspec.results.result import Result
from nnspec.support.diagnostics import SpecError
from nnspec.support.wording import amount, listing, plural

_FEWEST_ROWS = 30
_MOST_COLUMNS, _MOST_EFFECTS, _MOST_GROUPS, _MOST_WORST = 15, 6, 6, 5
_FEWEST_IN_GROUP, _CLEARLY_WORSE = 10, 3  # rows; standard errors
_LONGEST_NAME = 80


class Bar(NamedTuple):
    label: str
    start: float  # both as shares of the width
    length: float
    figure: str
    is_lower: bool = False


class Card(NamedTuple):
    """A section with a table, whose first row is its header, or with groups of bars."""

    title: str
    caption: str
    grid: Sequence[Sequence[str]] = ()
    bars: Sequence[tuple[str, list[Bar]]] = ()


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
        abridged(each.name, _LONGEST_NAME)
        + ("" if isinstance(each, Quantity) else f" ({listing([abridged(label) for label in each.labels])})")
        for each in outputs
    ]
    words = f"Predicts {listing(names)} from {plural(len(pipeline.inputs), 'column')}."
    if (decision := pipeline.decision) and decision.above is not None:
        words += f" It says {quoted(decision.label)} from a probability of {_percent(decision.above)} up."
    return words


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def accuracy_parts(result: Result, rows: ScoredRows) -> Iterator[Card | Plot]:
    """The threshold's trade-off or the errors, of the first output."""
    lowered = result.predictor.encoder.lowered
    output, truth = lowered.outputs[0], read_targets(rows.table, lowered.pipeline.outputs)[0]
    if isinstance(output, Quantity):
        yield _errors(result, rows, output, truth)
    elif (positive := positive_class(lowered, output, truth)) is not None and (truth == positive).any():
        yield from _thresholds(result, rows, output, positive, truth == positive)


def _thresholds(
    result: Result, rows: ScoredRows, output: Threshold | Argmax, positive: int, actual: np.ndarray
) -> Iterator[Card | Plot]:
    chances, label = (
        probabilities(output, rows.values)[:, positive],
        quoted(abridged(output.labels[positive])),
    )
    curve, decision = trade_off(chances, actual, rows.weights), result.model.pipeline.decision
    own = decision.above if decision and decision.above is not None else 0.5
    reaching = curve.thresholds[curve.recall.searchsorted([0.5, 0.7, 0.8, 0.9, 0.95])]
    grid = [["from", "flags", "catches", "recall", "precision"]]
    weights = np.ones(len(actual)) if rows.weights is None else rows.weights
    for threshold in sorted({own, *(float(f"{each:.2g}") for each in reaching.tolist())}, reverse=True):
        flagged = chances >= threshold
        caught, raised = weights[flagged & actual].sum(), weights[flagged].sum()
        grid.append(
            [
                _percent(threshold) + " (now)" * (threshold == own),
                f"{np.count_nonzero(flagged):,}",
                f"{np.count_nonzero(flagged & actual):,}",
                f"{caught / curve.caught[-1]:.0%}",
                f"{caught / raised:.0%}" if raised else "",
            ]
        )
    caption = (
        f"Of {rows.words}, {np.count_nonzero(actual):,} are {label}. "
        "Recall is the share of those that is caught. "
        "Precision is the share of the flagged rows that is right. `decide` sets the threshold."
    )
    yield Card("Choosing the threshold", caption, grid)
    yield plots.trade_off_curve(curve, own, label)


def _errors(result: Result, rows: ScoredRows, output: Quantity, truth: np.ndarray) -> Card:
    column, errors = result.model.pipeline.outputs[0], np.abs(truth - predicted(output, rows.values))
    guessed = np.abs(truth - float(truth.mean() if column.fill is None else column.fill))
    grid = [["share of rows", "are within", "guessing the mean"]]
    for share in (0.5, 0.8, 0.9, 0.99, 1):
        sizes = (
            np.quantile(each, share, weights=rows.weights, method="inverted_cdf")
            for each in (errors, guessed)
        )
        grid.append([f"{share:.0%}", *(amount(float(size), column.unit) for size in sizes)])
    caption = f"The error in {abridged(output.name, _LONGEST_NAME)}, on {rows.words}."
    return Card("How far off it is", caption, grid)


def calibration_parts(result: Result, rows: ScoredRows) -> Iterator[Card | Plot]:
    lowered = result.predictor.encoder.lowered
    output, truth = lowered.outputs[0], read_targets(rows.table, lowered.pipeline.outputs)[0]
    if isinstance(output, Quantity):
        yield plots.calibration(
            predicted(output, rows.values), truth, output.name, rows, is_probability=False
        )
        yield from _coverage(result, rows, truth)
        return
    chances, positive = probabilities(output, rows.values), positive_class(lowered, output, truth)
    chosen = predicted(output, rows.values) if positive is None else np.full(len(truth), positive)
    name = "the predicted class" if positive is None else quoted(shortened(output.labels[positive], 16))
    yield plots.calibration(
        chances[np.arange(len(truth)), chosen], truth == chosen, name, rows, is_probability=True
    )


def _coverage(result: Result, rows: ScoredRows, truth: np.ndarray) -> Iterator[Card]:
    """On test rows alone, since the others set the intervals or the weights."""
    if rows.key != "test":
        return
    outputs, unit = result.predictor.outputs(rows.table), result.model.pipeline.outputs[0].unit
    grid = [["interval", "holds", "typical width"]]
    for share in (0.5, 0.8, 0.9, 0.95):
        with suppress(SpecError):  # the model cannot give this level
            low, high = Intervals(result.predictor, share).bounds(rows.table, outputs)[0]
            held = np.mean((low <= truth) & (truth <= high))
            grid.append([f"{share:.0%}", f"{held:.1%}", amount(float(np.median(high - low)), unit)])
    if grid[1:]:
        yield Card("How sure it is", f"How many of {rows.words} lie within `predict --interval`.", grid)


def importance_parts(result: Result, rows: ScoredRows) -> Iterator[Card]:
    try:
        found = importance(result.predictor, rows.table)
    except SpecError:  # too few rows, or predictions that are not finite
        return
    shown = list(found.importance.items())[:_MOST_COLUMNS]
    bars = [
        Bar(
            abridged(name, _LONGEST_NAME),
            0,
            size / (shown[0][1] or 1),
            change(size, found.is_probability).lstrip("+"),
        )
        for name, size in shown
    ]
    caption = (
        f"The mean change in {abridged(found.of, _LONGEST_NAME)} when that column is shuffled among the rows."
    )
    if rest := len(found.importance) - len(shown):
        caption += f" The other {rest:,} matter less."
    yield Card("What matters", caption, bars=[("", bars)])
    caption = (
        "The mean prediction if every row had that value. Bars start from the rows' own mean. "
        "This describes the model, and need not be a cause."
    )
    if effects := list(_effect_bars(found)):
        yield Card("How each column acts", caption, bars=effects)


def _effect_bars(found: Importance) -> Iterator[tuple[str, list[Bar]]]:
    """All on one scale, so that they can be compared."""
    effects = list(found.effects.items())[:_MOST_EFFECTS]
    shifts = [0, *(each - effect.base for _, effect in effects for each in effect.predictions)]
    low, span = min(shifts), (max(shifts) - min(shifts)) or 1
    for name, effect in effects:
        bars = [
            Bar(
                abridged(value, 40),
                (min(each - effect.base, 0) - low) / span,
                abs(each - effect.base) / span,
                level(each, found.is_probability),
                each < effect.base,
            )
            for value, each in zip(effect.values, effect.predictions, strict=True)
        ]
        yield (
            abridged(name, _LONGEST_NAME)
            + ("" if effect.of == found.of else f", on {abridged(effect.of, 60)}"),
            bars,
        )


def worst_parts(result: Result, rows: ScoredRows) -> Iterator[Card]:
    lowered = result.predictor.encoder.lowered
    output, column = lowered.outputs[0], lowered.pipeline.outputs[0]
    truth, given = read_targets(rows.table, lowered.pipeline.outputs)[0], predicted(output, rows.values)
    counted = np.ones(len(truth), bool)
    if isinstance(output, Quantity):
        losses = badness = np.abs(truth - given)
        measure = "mean error"
    else:
        own = probabilities(output, rows.values)[np.arange(len(truth)), truth]
        losses, badness, measure = (truth != given).astype(np.float64), 1 - own, "wrong"
        if leads_with_recall(result):
            counted, measure = truth == positive_class(lowered, output, truth), "missed"

    def spell(loss: float) -> str:
        return amount(loss, column.unit) if isinstance(output, Quantity) else f"{loss:.0%}"

    groups = [
        _worst_group(each, column_values(rows.table, each)[counted], losses[counted])
        for each in lowered.pipeline.inputs
    ]
    groups = sorted((each for each in groups if each.excess > 0), reverse=True)[:_MOST_GROUPS]
    clear = [each for each in groups if each.excess > _CLEARLY_WORSE]
    among = rows.words if counted.all() else f"the {np.count_nonzero(counted):,} rows that it should catch"
    grid = [
        ["rows where", "rows", measure],
        *([each.words, f"{each.rows:,}", spell(each.loss)] for each in clear or groups[:3]),
        ["all", f"{np.count_nonzero(counted):,}", spell(float(losses[counted].mean()))],
    ]
    caption = f"Among {among}. " + (
        "These do clearly worse." if clear else "No gap is beyond what chance gives."
    )
    yield Card("Where it is worst", caption, grid)

    grid = [["row", "actual", "predicted"]]
    for row in np.argsort(-badness * (losses > 0), kind="stable")[
        : min(_MOST_WORST, np.count_nonzero(losses))
    ].tolist():
        place = rows.table.place(row)
        cells = [
            spell(each) if isinstance(output, Quantity) else abridged(output.labels[each])
            for each in (truth[row], given[row])
        ]
        grid.append(
            [f"line {place.line:,}" if place.line else abridged(place.file.rpartition(", ")[2]), *cells]
        )
    if grid[1:]:
        yield Card("The largest mistakes", "Check these rows: a wrong cell often shows here first.", grid)


class _Group(NamedTuple):
    excess: float  # of its mean loss over that of all the rows, in standard errors
    words: str
    rows: int
    loss: float


def _worst_group(column: Column, values: np.ndarray, losses: np.ndarray) -> _Group:
    """Of a column's categories or fifths, and its missing cells."""
    present = values == values
    groups = np.where(present, values, -1)
    if column.categories is None and present.any():
        edges = np.unique(np.quantile(values[present], [0.2, 0.4, 0.6, 0.8], method="lower"))
        groups = np.where(present, edges.searchsorted(values), -1)
    groups = groups.astype(np.intp) + 1
    counts = np.bincount(groups)
    means = np.bincount(groups, losses) / np.maximum(counts, 1)
    excesses = (means - losses.mean()) * np.sqrt(counts) / (losses.std() or 1) * (counts >= _FEWEST_IN_GROUP)
    worst = int(np.where(counts, excesses, -np.inf).argmax())
    inside = values[groups == worst]
    span = "missing" + " or unknown" * bool(column.categories)
    if worst:
        span = " to ".join(
            dict.fromkeys(abridged(spell_value(column, each)) for each in (inside.min(), inside.max()))
        )
    words = f"{abridged(str(column.name), _LONGEST_NAME)} is {span}"
    return _Group(float(excesses[worst]), words, int(counts[worst]), float(means[worst]))
