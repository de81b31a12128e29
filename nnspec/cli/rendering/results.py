"""A run's result -> the sections that `run`, `train` and `eval` print."""

import math
import statistics
import sys
from collections import defaultdict

from nnspec.cli.batch import Answer
from nnspec.cli.failures import FAILED, FINE, INTERRUPTED
from nnspec.cli.rendering.chart import curve_lines
from nnspec.cli.rendering.progress import duration
from nnspec.cli.rendering.tables import confusion_lines, score_lines, truth_lines
from nnspec.cli.rendering.terminal import is_terminal, joined, prose, section, styled
from nnspec.inference.drift import drift_lines
from nnspec.inference.gate_names import name_gates
from nnspec.inference.scores import Scores
from nnspec.inference.truth_table import unit_names
from nnspec.ir.model import ModelIR
from nnspec.ir.writer import expect_statement, layers_statement
from nnspec.report.summary import figure, headlines, leads_with_recall, title_of
from nnspec.results.expectations import Verdict
from nnspec.results.result import Result
from nnspec.support.wording import plural
from nnspec.train.run import Run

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
    lines = section("Columns", prose(result.columns))
    lines += section("Network", _network_lines(result.model))
    if run := result.run:
        lines += section("Choices", run.choices)
        lines += section("Training", _training_lines(run))
    lines += section("Scores", _scores_lines(result))
    lines += _confusion_sections(result)
    if truth := result.truth_table:
        lines += section("Truth table", truth_lines(truth, unit_names(result.model, result.source.spec)))
        lines += section("Gates", prose(name_gates(truth, result.model, result.source.spec)))
    lines += section("Drift", prose(drift_lines(result.drift)))
    if result.run:
        from nnspec.results.advice import advise

        lines += section("Advice", prose(advise(result)))
    lines += section("Expectations", list(map(verdict_line, result.verdicts)))
    return lines[:-1]


def _network_lines(model: ModelIR) -> list[str]:
    weights = plural(model.weight_count, "weight")
    if len(model.members) == 1:
        return [f"{layers_statement(model.members[0].network)}  # {weights}"]
    shares = defaultdict(list)
    for member in model.members:
        shares[layers_statement(member.network)].append(member.share)
    lines = [f"{layers}  # {plural(len(own), 'member')}, {sum(own):.0%}" for layers, own in shares.items()]
    return [*lines, f"a blend of {len(model.members):,} members, with {weights} in all"]


def _training_lines(run: Run) -> list[str]:
    lines = [
        f"{run.method}, {plural(run.epochs, 'epoch')}, {duration(run.seconds)}",
        run.stop,
        *run.remarks,
    ]
    if costs := run.restart_costs:
        finite = [cost for cost in costs if math.isfinite(cost)]
        spread = f"best {finite[0]:.4g}, median {statistics.median(finite):.4g}, worst {finite[-1]:.4g}"
        diverged = f"; {len(costs) - len(finite):,} diverged" if len(finite) < len(costs) else ""
        lines.append(f"cost over {plural(len(costs), 'restart')}: {spread}{diverged}")
    return prose(lines) + (curve_lines(run.training_curve) if is_terminal(sys.stdout) else [])


def _scores_lines(result: Result) -> list[str]:
    is_of_table = not result.truth_table and any(
        each.baseline and each.rows > 1 for each in result.scores.values()
    )
    lines = prose(headlines(result)) if is_of_table else []
    lines += score_lines(result.scores, leads_with_recall(result))
    if result.run and result.run.held_out and not result.dataset.validate and "validate" in result.scores:
        lines += prose(
            [_held_out_line(result.scores["validate"], len(set(result.run.held_out.folds.tolist())))]
        )
    if result.run and result.source.spec.trained and list(result.scores) == ["train"]:
        lines += prose([_NOTHING_HELD_OUT])
    if result.cost is not None:
        rows = "training" if result.dataset.train else "test"
        lines.append(f"cost J = {result.cost:.9g} on the {rows} rows")
    return lines


def _held_out_line(scores: Scores, folds: int) -> str:
    spreads = [
        f"{title_of(name)} {figure(name, scores.measures[name])} +/- {figure(name, deviation)}"
        for name, deviation in scores.spread.items()
        if name in ("average_precision" if scores.has_rare_class else "accuracy", "log_loss", "rmse", "r2")
    ]
    if not spreads:
        return "validate: scored while held out; the final model was then trained on these rows too"
    return f"validate, over {folds:,} folds: {', '.join(spreads)} (standard deviation)"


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
