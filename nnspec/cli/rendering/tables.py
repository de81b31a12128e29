"""Scores, confusion matrices and truth tables -> aligned lines, abridged where they are large."""

from collections.abc import Mapping, Sequence

import numpy as np

from nnspec.cli.rendering.terminal import room, shortened, styled, table
from nnspec.inference.scores import Confusion, Scores
from nnspec.inference.truth_table import TruthTable
from nnspec.report.summary import figure, shown_measures, title_of
from nnspec.support.wording import plural

_MOST_OUTPUTS, _MOST_CLASSES, _MOST_MISTAKES = 8, 12, 6
_MOST_TRUTH_ROWS, _MOST_UNITS = 32, 12


def score_lines(sets: Mapping[str, Scores], recall_first: bool = False) -> list[str]:
    """A row for each set, and for each output where there are several."""
    if not sets:
        return []
    entries: list[tuple[str, Scores]] = []
    for name, scores in sets.items():
        outputs = list(scores.outputs.items())[:_MOST_OUTPUTS]
        entries += [(name, scores), *((f"  {shortened(output, 30)}", own) for output, own in outputs)]
    # A mean over outputs that have different units would say nothing.
    entries = [(name, Scores(s.rows) if s.outputs and s.rmse is not None else s) for name, s in entries]
    columns = []
    for measure in shown_measures(recall_first):
        values = [getattr(scores, measure) for _, scores in entries]
        columns.append(_column(title_of(measure), measure, values))
        if measure in ("accuracy", "rmse", "average_precision"):
            guesses = [getattr(scores.baseline, measure, None) for _, scores in entries]
            columns.append(_column("baseline", measure, guesses))
    names = ["", *(name for name, _ in entries)]
    rows = ["rows", *(f"{scores.rows:,}" if name in sets else "" for name, scores in entries)]
    lines = table(list(zip(names, rows, *(column for column in columns if any(column[1:])), strict=True)))
    if (hidden := max(len(scores.outputs) for scores in sets.values()) - _MOST_OUTPUTS) > 0:
        lines.append(f"... and {plural(hidden, 'more output')}; --json has them all")
    baselines = [scores.baseline for _, scores in entries if scores.baseline]
    if kinds := {"the mean" if each.accuracy is None else "the commonest class" for each in baselines}:
        lines.append(styled(f"baseline: always guessing {' or '.join(sorted(kinds))}", dim=True))
    return lines


def _column(title: str, measure: str, values: Sequence[float | None]) -> list[str]:
    return [title, *("" if value is None else figure(measure, value) for value in values)]


def confusion_lines(confusion: Confusion) -> list[str]:
    """The matrix or, where that is too large, the commonest mistakes."""
    labels, counts = [shortened(label, 16) for label in confusion.labels], confusion.counts
    is_distinct = len(set(labels)) == len(labels)
    if len(labels) <= _MOST_CLASSES and is_distinct:
        body = [[label, *(f"{count:,}" for count in row)] for label, row in zip(labels, counts, strict=True)]
        lines = table([["true \\ predicted", *labels], *body])
        if len(lines[-1]) + 2 <= room():
            return lines
    wrong = np.where(np.eye(len(labels), dtype=bool), 0, counts)
    if not wrong.any():
        return [f"no mistakes among {len(labels):,} classes"]
    worst = np.argsort(-wrong, axis=None, kind="stable")[: min(_MOST_MISTAKES, np.count_nonzero(wrong))]
    names = confusion.labels
    pairs = zip(*np.unravel_index(worst, wrong.shape), strict=True)
    body = [[names[true], names[given], f"{wrong[true, given]:,}"] for true, given in pairs]
    rest = int(wrong.sum() - wrong.flat[worst].sum())
    ending = [f"... and {plural(rest, 'other mistake')}; --json has the whole matrix"] if rest else []
    return [*table([["true", "predicted", "rows"], *body], left=2), *ending]


def truth_lines(truth: TruthTable, unit_names: Sequence[Sequence[str]]) -> list[str]:
    """The inputs, the hidden units where there is room for them, and the outputs."""
    *hidden_names, output_names = unit_names
    count = len(truth.inputs)
    shown = list(range(count)) if count <= _MOST_TRUTH_ROWS else [*range(8), *range(count - 8, count)]
    inputs = [[name, *map(str, bits)] for name, bits in zip(truth.names, truth.inputs[shown].T, strict=True)]
    outputs = _value_columns(output_names[:_MOST_UNITS], truth.outputs[shown], 5)
    hidden_count = sum(values.shape[1] for values in truth.hidden)
    hidden = []
    if hidden_count <= _MOST_UNITS:
        for names, values in zip(hidden_names, truth.hidden, strict=True):
            hidden.append(_value_columns(names, values[shown], 5 if hidden_count <= 4 else 2))
    lines = _grouped([inputs, *hidden, outputs])
    if hidden and len(lines[-1]) + 2 > room():
        lines, hidden = _grouped([inputs, outputs]), []
    if len(shown) < count:
        lines.insert(
            1 + len(shown) // 2, f"... {plural(count - len(shown), 'more row')}; --json has them all"
        )
    if unshown := (0 if hidden else hidden_count) + len(output_names) - len(outputs):
        lines.append(styled(f"{plural(unshown, 'unit')} not shown", dim=True))
    return lines


def _value_columns(names: Sequence[str], values: np.ndarray, digits: int) -> list[list[str]]:
    spelling = f"z.{digits}f" if np.abs(values).max() < 1e6 else f".{digits}g"
    return [
        [shortened(name, 24), *(format(value, spelling) for value in column.tolist())]
        for name, column in zip(names, values.T, strict=False)
    ]


def _grouped(groups: Sequence[list[list[str]]]) -> list[str]:
    rule = ["|"] * len(groups[0][0])
    columns = [column for group in groups for column in (rule, *group)][1:]
    return table(list(zip(*columns, strict=True)), left=0)
