"""Scores -> their figures as text, and the sentence that says how good a model is."""

from typing import NamedTuple

import numpy as np

from nnspec.inference.scores import SETS, Scores, score_weights
from nnspec.ir.expectations import QUANTITY_MEASURES
from nnspec.ir.spelling import quoted
from nnspec.results.result import Result
from nnspec.support.wording import amount, plural
from nnspec.tables.table import Table

_TITLES = {
    "log_loss": "log loss",
    "auc": "AUC",
    "f1": "F1",
    "average_precision": "avg precision",
    "mape": "MAPE",
    "rmse": "RMSE",
    "mae": "MAE",
    "max_error": "max error",
    "r2": "R2",
}
_MOST_OUTPUTS = 4


def title_of(measure: str) -> str:
    return _TITLES.get(measure, measure)


def figure(measure: str, value: float) -> str:
    if measure in ("accuracy", "precision", "recall", "mape") and value < 1000:
        return f"{value:.2%}"
    if measure in ("auc", "r2", "f1", "average_precision") and abs(value) < 1000:
        return f"{value:.4f}"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:#.4g}"


def shown_measures(recall_first: bool) -> tuple[str, ...]:
    """In a table of scores. --json has them all."""
    rare = ("average_precision", "recall", "precision", "f1") if recall_first else ()
    return (*rare, "accuracy", "log_loss", "auc", *QUANTITY_MEASURES)


def abridged(name: str, most: int = 28) -> str:
    """Cut in the middle, since long names often differ only at their ends."""
    tail = (most - 3) // 2
    return name if len(name) <= most else f"{name[: most - 3 - tail]}...{name[-tail:]}"


def level(value: float, is_probability: bool) -> str:
    return f"{value:.1%}" if is_probability else amount(value)


def change(value: float, is_probability: bool) -> str:
    return f"{100 * value:+z.1f} points" if is_probability else ("+" if value >= 0 else "") + amount(value)


def best_rows(result: Result) -> str | None:
    """The key of the scores that say most about new rows."""
    return next((key for key in SETS if key in result.scores), None)


class ScoredRows(NamedTuple):
    key: str
    table: Table
    values: np.ndarray  # as `Predictor.values` gives them
    weights: np.ndarray | None

    @property
    def words(self) -> str:
        return "the " + plural(self.table.rows, f"{SETS[self.key]} row")


def scored_rows(result: Result) -> ScoredRows | None:
    """The rows that say most about new ones, with their predictions."""
    key, held_out = best_rows(result), result.run and result.run.held_out
    if key == "validate" and held_out:
        return ScoredRows(key, held_out.table, held_out.values, score_weights(result.dataset, held_out.table))
    if key and (table := getattr(result.dataset, key)):
        return ScoredRows(key, table, result.predictor.values(table), score_weights(result.dataset, table))
    return None


def leads_with_recall(result: Result) -> bool:
    """Where a class is rare or `decide` names it, what counts is how much of it is caught."""
    key = best_rows(result)
    if key is None or result.truth_table:
        return False
    scores = result.scores[key]
    return scores.has_rare_class or (scores.positive is not None and bool(result.model.pipeline.decision))


def headlines(result: Result) -> list[str]:
    """A sentence for each output, with the measure that suits it beside what always guessing would score."""
    if (key := best_rows(result)) is None:
        return []
    scores, pipeline = result.scores[key], result.model.pipeline
    rows = "On " + plural(scores.rows, f"{SETS[key]} row")
    if leads_with_recall(result):
        return [f"{rows}, {_of_rare_class(scores)}"]
    units = {column.name: column.unit for column in pipeline.outputs}
    outputs = list((scores.outputs or {pipeline.output_names[0]: scores}).items())[:_MOST_OUTPUTS]
    return [
        f"{rows}{f', for {name}' * (len(outputs) > 1)}, "
        + (
            _of_quantity(own, units[name])
            if own.accuracy is None
            else _of_rare_class(own)
            if own.has_rare_class
            else _of_classes(own)
        )
        for name, own in outputs
    ]


def _of_rare_class(scores: Scores) -> str:
    assert scores.confusion and scores.positive is not None
    index, counts = scores.confusion.labels.index(scores.positive), scores.confusion.counts
    caught, actual, flagged = counts[index, index], counts[index].sum(), counts[:, index].sum()
    words = (
        f"it catches {caught:,} of the {actual:,} that are {quoted(scores.positive)} "
        f"(recall {scores.recall:.1%}), with {plural(int(flagged - caught), 'false alarm')}. "
        f"Its average precision is {scores.average_precision:.3f}"
    )
    guess = scores.baseline and scores.baseline.average_precision
    return words + (f", where guessing scores {guess:.3f}." if guess else ".")


def _of_classes(scores: Scores) -> str:
    words = f"it is right {scores.accuracy:.1%} of the time"
    if scores.baseline is None:
        return words + "."
    return f"{words}, where always guessing the commonest class scores {scores.baseline.accuracy:.1%}."


def _of_quantity(scores: Scores, unit: str | None) -> str:
    words = f"it is off by {amount(scores.mae or 0, unit)} on average"
    if scores.baseline is None:
        return words + "."
    return f"{words}, where always guessing the mean is off by {amount(scores.baseline.mae or 0, unit)}."
