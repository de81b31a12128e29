"""Scores -> their figures, the sentence that says how good a model is, and their tables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nnspec.inference.scores import SETS, Confusion, Scores, score_weights
from nnspec.ir.spec import QUANTITY_MEASURES
from nnspec.ir.spelling import quoted
from nnspec.report.document import (
    LONGEST_CLASS,
    Abridged,
    Block,
    Caption,
    CountMatrix,
    Lines,
    Prose,
    TextTable,
    clipped,
    left_out,
)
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
_MOST_HEADLINES, _MOST_OUTPUTS = 4, 8
_WITH_BASELINE = ("accuracy", "rmse", "average_precision")  # in the terminal's table
_SMALL_MATRIX, _LARGEST_MATRIX = 12, 26  # classes
_MOST_MISTAKES = 6
_NOTHING_HELD_OUT = (
    "no rows are held out, since the model may have seen any of them; give --test FILE for an honest score"
)


class ScoredRows(NamedTuple):
    key: str
    table: Table
    values: np.ndarray  # as `Predictor.values` gives them
    weights: np.ndarray | None

    @property
    def words(self) -> str:
        return "the " + plural(self.table.rows, f"{SETS[self.key]} row")


def title_of(measure: str) -> str:
    return _TITLES.get(measure, measure)


def figure(measure: str, value: float) -> str:
    if measure in ("accuracy", "precision", "recall", "mape") and value < 1000:
        return f"{value:.2%}"
    if measure in ("auc", "r2", "f1", "average_precision") and abs(value) < 1000:
        return f"{value:.4f}"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:#.4g}"


def level(value: float, is_probability: bool) -> str:
    return f"{value:.1%}" if is_probability else amount(value)


def change(value: float, is_probability: bool) -> str:
    if is_probability:
        return f"{100 * value:+z.1f} points"
    return f"+{amount(value)}" if value >= 0 else amount(value)


def best_rows(result: Result) -> str | None:
    """The key of the scores that say most about new rows."""
    return next((key for key in SETS if key in result.scores), None)


def scored_rows(result: Result) -> ScoredRows | None:
    """The rows that say most about new ones, with their predictions."""
    key, held_out = best_rows(result), result.run.held_out if result.run else None
    if key == "validate" and held_out:
        return ScoredRows(key, held_out.table, held_out.values, score_weights(result.dataset, held_out.table))
    table = getattr(result.dataset, key) if key else None
    if key and table:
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
    units = {column.name: column.format.unit for column in pipeline.outputs}
    if not scores.outputs:
        return [f"{rows}, {_how_good(scores, units.get(pipeline.output_names[0]))}"]
    outputs = list(scores.outputs.items())[:_MOST_HEADLINES]
    return [f"{rows}, for {name}, {_how_good(own, units.get(name))}" for name, own in outputs]


def _how_good(scores: Scores, unit: str | None) -> str:
    if scores.accuracy is None:
        return _of_quantity(scores, unit)
    return _of_rare_class(scores) if scores.has_rare_class else _of_classes(scores)


def _of_rare_class(scores: Scores) -> str:
    assert scores.confusion and scores.positive is not None
    index, counts = scores.confusion.labels.index(scores.positive), scores.confusion.counts
    caught, actual, flagged = counts[index, index], counts[index].sum(), counts[:, index].sum()
    words = (
        f"it catches {caught:,} of the {actual:,} that are {quoted(scores.positive)} "
        f"(recall {scores.recall:.1%}), with {plural(int(flagged - caught), 'false alarm')}. "
        f"Its average precision is {scores.average_precision:.3f}"
    )
    guess = scores.baseline.average_precision if scores.baseline else None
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


def score_blocks(result: Result) -> list[Block]:
    """The table of scores, and what to know of the rows that they are of."""
    run, blocks = result.run, list[Block]()
    if result.scores:
        rare = ("average_precision", "recall", "precision", "f1") if leads_with_recall(result) else ()
        measures = (*rare, "accuracy", "log_loss", "auc", *QUANTITY_MEASURES)
        blocks.append(Abridged(_in_full(result, measures), _in_short(result, measures), is_large=True))
        hidden = max(len(scores.outputs) for scores in result.scores.values()) - _MOST_OUTPUTS
        if hidden > 0:
            blocks.append(Lines([left_out(f"and {plural(hidden, 'more output')}")]))
        blocks += _baseline_caption(result)
    if run and run.held_out and not result.dataset.validate and "validate" in result.scores:
        blocks.append(Prose(_held_out_line(result.scores["validate"], len(set(run.held_out.folds.tolist())))))
    if run and result.source.spec.trained and list(result.scores) == ["train"]:
        blocks.append(Prose(_NOTHING_HELD_OUT))
    if result.cost is not None:
        rows = "training" if result.dataset.train else "test"
        blocks.append(Lines([f"cost J = {result.cost:.9g} on the {rows} rows"]))
    return blocks


def _in_short(result: Result, measures: Sequence[str]) -> list[Block]:
    """With the baselines of the leading measures alone."""
    return [TextTable(_score_rows(result.scores, measures, _WITH_BASELINE), left=[0])]


def _in_full(result: Result, measures: Sequence[str]) -> list[Block]:
    """With every measure of the baseline, on the rows that say most. Of one output, it stands upright."""
    sets = {SETS[key]: scores for key, scores in result.scores.items()}
    name, best = list(sets.items())[-1]
    if best.baseline and best.rows > 1:
        guesses = {output: own.baseline for output, own in best.outputs.items() if own.baseline}
        sets[f"{name} baseline"] = replace(best.baseline, outputs=guesses)
    rows = _score_rows(sets, measures, with_baseline=())
    return [TextTable(rows if best.outputs else list(zip(*rows, strict=True)), left=[0])]


def _score_rows(
    sets: Mapping[str, Scores], measures: Sequence[str], with_baseline: Sequence[str]
) -> list[tuple[str, ...]]:
    """A header, then a row for each set, and for each of its outputs where there are several."""
    names, counts, entries = [""], ["rows"], []
    for name, scores in sets.items():
        outputs = dict(list(scores.outputs.items())[:_MOST_OUTPUTS])
        names += [name, *(f"  {clipped(output, 30)}" for output in outputs)]
        counts += [f"{scores.rows:,}", *("" for _ in outputs)]
        # A mean over outputs that have different units would say nothing.
        has_units = scores.outputs and scores.rmse is not None
        entries += [Scores(scores.rows) if has_units else scores, *outputs.values()]
    columns = []
    for measure in measures:
        columns.append(
            figure_column(title_of(measure), measure, [getattr(each, measure) for each in entries])
        )
        if measure in with_baseline:
            guesses = [getattr(each.baseline, measure, None) for each in entries]
            columns.append(figure_column("baseline", measure, guesses))
    return list(zip(names, counts, *(column for column in columns if any(column[1:])), strict=True))


def figure_column(title: str, measure: str, values: Sequence[float | None]) -> list[str]:
    return [title, *("" if value is None else figure(measure, value) for value in values)]


def _baseline_caption(result: Result) -> list[Block]:
    guesses = {
        "the mean" if own.baseline.accuracy is None else "the commonest class"
        for scores in result.scores.values()
        for own in scores.outputs.values() or [scores]
        if own.baseline
    }
    return [Caption(f"baseline: always guessing {' or '.join(sorted(guesses))}")] if guesses else []


def _held_out_line(scores: Scores, folds: int) -> str:
    spreads = [
        f"{title_of(name)} {figure(name, scores.measures[name])} +/- {figure(name, deviation)}"
        for name, deviation in scores.spread.items()
        if name in ("average_precision" if scores.has_rare_class else "accuracy", "log_loss", "rmse", "r2")
    ]
    if not spreads:
        return "validate: scored while held out; the final model was then trained on these rows too"
    return f"validate, over {folds:,} folds: {', '.join(spreads)} (standard deviation)"


def confusions(scores: Scores) -> dict[str, Confusion]:
    """By the output's name, which is empty where there is only one."""
    outputs = scores.outputs or {"": scores}
    return {name: own.confusion for name, own in outputs.items() if own.confusion}


def confusion_block(confusion: Confusion) -> Block:
    """The matrix or, where there is no room for it, the commonest mistakes."""
    labels, counts = confusion.labels, confusion.counts
    totals = counts.sum(axis=1)
    kept = np.sort(np.argsort(counts.diagonal() - totals, kind="stable")[:_LARGEST_MATRIX])
    matrix: list[Block] = [
        CountMatrix(
            [labels[each] for each in kept], counts[np.ix_(kept, kept)].tolist(), totals[kept].tolist()
        )
    ]
    if len(kept) < len(labels):
        matrix.append(
            Caption(f"These are the {len(kept)} of the {len(labels):,} classes with the most mistakes.")
        )
    is_distinct = len({clipped(label, LONGEST_CLASS) for label in labels}) == len(labels)
    return Abridged(matrix, _commonest_mistakes(confusion), len(labels) > _SMALL_MATRIX or not is_distinct)


def _commonest_mistakes(confusion: Confusion) -> list[Block]:
    labels = confusion.labels
    wrong = np.where(np.eye(len(labels), dtype=bool), 0, confusion.counts)
    if not wrong.any():
        return [Lines([f"no mistakes among {len(labels):,} classes"])]
    worst = np.argsort(-wrong, axis=None, kind="stable")[: min(_MOST_MISTAKES, np.count_nonzero(wrong))]
    pairs = zip(*np.unravel_index(worst, wrong.shape), strict=True)
    rows = [[labels[true], labels[given], f"{wrong[true, given]:,}"] for true, given in pairs]
    blocks: list[Block] = [TextTable([["true", "predicted", "rows"], *rows], left=[0, 1])]
    if rest := int(wrong.sum() - wrong.flat[worst].sum()):
        blocks.append(
            Lines([left_out(f"and {plural(rest, 'other mistake')}", "--json has the whole matrix")])
        )
    return blocks
