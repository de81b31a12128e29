"""A run's result -> the sections that `run`, `train` and `eval` print."""

import math
import statistics
import sys

from nnspec.cli.batch import Answer
from nnspec.cli.failures import FAILED, FINE, INTERRUPTED
from nnspec.cli.progress import duration
from nnspec.cli.tables import confusion_lines, figure, score_lines, title_of, truth_lines
from nnspec.cli.terminal import is_terminal, joined, prose, section, styled
from nnspec.cli.terminal_curve import curve_lines
from nnspec.diagnostics import plural
from nnspec.evaluate.expectations import Verdict
from nnspec.evaluate.result import Result
from nnspec.explain.advice import advise
from nnspec.explain.gate_names import name_gates, unit_names
from nnspec.ir.writer import expect_statement, layers_statement
from nnspec.train import HeldOut, Run

_MOST_MATRICES = 2
_NOTHING_HELD_OUT = (
    "no rows are held out, since the model may have seen any of them; give --test FILE for an honest score"
)


def answer_of(result: Result) -> Answer:
    return Answer(lambda: result_lines(result), result.as_dict, status_of(result))


def status_of(result: Result) -> int:
    if result.interrupted:
        return INTERRUPTED
    return FINE if result.ok else FAILED


def result_lines(result: Result) -> list[str]:
    network = result.evaluator.network
    lines = section("Columns", prose(result.columns))
    lines += section("Network", [f"{layers_statement(network)}  # {plural(network.weight_count, 'weight')}"])
    if outcome := result.outcome:
        lines += section("Choices (paste them into the spec to get the same model)", outcome.choices)
        lines += section("Training", _training_lines(outcome))
    lines += section("Scores", _scores_lines(result))
    lines += _confusion_sections(result)
    if truth := result.truth_table:
        spec = result.evaluator.spec
        lines += section("Truth table", truth_lines(truth, unit_names(spec)))
        lines += section("Gates", prose(name_gates(truth, spec)))
    lines += section("Advice", prose(advise(result)))
    lines += section("Expectations", list(map(verdict_line, result.verdicts)))
    return lines[:-1]


def _training_lines(outcome: Run) -> list[str]:
    lines = [
        f"{outcome.method}, {plural(outcome.epochs, 'epoch')}, {duration(outcome.seconds)}",
        outcome.stop,
        *outcome.remarks,
    ]
    if costs := outcome.restart_costs:
        finite = [cost for cost in costs if math.isfinite(cost)]
        spread = f"best {finite[0]:.4g}, median {statistics.median(finite):.4g}, worst {finite[-1]:.4g}"
        diverged = f"; {len(costs) - len(finite):,} diverged" if len(finite) < len(costs) else ""
        lines.append(f"cost over {plural(len(costs), 'restart')}: {spread}{diverged}")
    return prose(lines) + (curve_lines(outcome.training_curve) if is_terminal(sys.stdout) else [])


def _scores_lines(result: Result) -> list[str]:
    lines = score_lines(result.scores)
    if result.outcome and result.outcome.held_out:
        lines += prose(_held_out_lines(result.outcome.held_out))
    if result.outcome and result.source.spec.trained and list(result.scores) == ["train"]:
        lines += prose([_NOTHING_HELD_OUT])
    if result.cost is not None:
        rows = "training" if result.dataset.train else "test"
        lines.append(f"cost J = {result.cost:.9g} on the {rows} rows")
    return lines


def _held_out_lines(held_out: HeldOut) -> list[str]:
    if len(held_out.parts) == 1:
        return ["validate: scored while held out; the final network was then trained on these rows too"]
    measures = held_out.scores.measures
    spreads = [
        f"{title_of(name)} {figure(name, measures[name])} +/- {figure(name, deviation)}"
        for name, deviation in held_out.spread.items()
        if name in ("accuracy", "log_loss", "rmse", "r2")
    ]
    return [f"validate, over {len(held_out.parts):,} folds: {', '.join(spreads)} (standard deviation)"]


def _confusion_sections(result: Result) -> list[str]:
    """Of the rows that say most: test, else validate, else train. A truth table already shows each row."""
    if not result.scores or (result.truth_table and list(result.scores) == ["train"]):
        return []
    rows, scores = list(result.scores.items())[-1]
    outputs = {f" of {name}": own for name, own in scores.outputs.items()} or {"": scores}
    matrices = {name: own.confusion for name, own in outputs.items() if own.confusion}
    if len(matrices) > _MOST_MATRICES:
        return []
    return [
        line
        for name, confusion in matrices.items()
        for line in section(f"Confusion{name} on the {rows} rows", confusion_lines(confusion))
    ]


def mark(ok: bool) -> str:
    return styled("pass", fg="green") if ok else styled("FAIL", fg="red", bold=True)


def verdict_line(verdict: Verdict) -> str:
    span = verdict.expectation.span
    place = f" ({span.file}:{span.line})" if span and not verdict.ok else ""
    found = styled(f"  # found: {verdict.found}{place}", dim=verdict.ok)
    return joined(mark(verdict.ok), "  ", expect_statement(verdict.expectation), found)
