"""A result -> one self-contained HTML page, or the network's diagram alone as SVG or PNG."""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from nnspec.course.trace.tracing import trace_blocks
from nnspec.inference.drift import drift_lines
from nnspec.inference.gate_names import name_gates
from nnspec.inference.scores import SETS, Scores
from nnspec.inference.truth_table import unit_names
from nnspec.ir.model import Member, ModelIR
from nnspec.ir.network import initial_thetas
from nnspec.ir.writer import expect_statement
from nnspec.report import canvas, plots
from nnspec.report import decision as report_decision
from nnspec.report.diagram import Diagram, draw
from nnspec.report.documents import HTML_FRAGMENT, outline, printable, shortened
from nnspec.report.input_space import input_space
from nnspec.report.summary import (
    abridged,
    best_rows,
    figure,
    headlines,
    leads_with_recall,
    scored_rows,
    shown_measures,
    title_of,
)
from nnspec.results.advice import advise
from nnspec.results.result import Result
from nnspec.support.diagnostics import error, require
from nnspec.support.version import VERSION

_PACKAGES = {".html": ("jinja2", "matplotlib"), ".svg": (), ".png": ("matplotlib",)}
_SEEN = "No rows were held out, so these scores flatter the model. Add `test 20%` for an honest one."
_MOST_CLASSES, _MOST_TRUTH_ROWS, _MOST_TRUTH_UNITS = 26, 32, 8
_MOST_LINES, _LONGEST_LINE = 200, 300  # of the spec
_TRACE_DIGITS = 5


class _Confusion(NamedTuple):
    caption: str
    labels: list[str]
    rows: list[list[tuple[int, float]]]  # each count, with its share of the row


def checked_suffix(suffix: str) -> str:
    """In lower case, once it is sure that such a file can be made."""
    if suffix.lower() not in _PACKAGES:
        cause = f"a report cannot be saved as {suffix or 'a file with no ending'}"
        raise error(cause, fix="end its name in .html, or in .svg or .png for the diagram alone")
    for package in _PACKAGES[suffix.lower()]:
        require(package, "report", "writing a report")
    return suffix.lower()


def render(
    result: Result, spec_text: str, name: str, suffix: str, curves: Sequence[Sequence[Any]] = ()
) -> bytes:
    """Each of `curves` holds a swept setting's label, values, mean scores, spreads and measure."""
    suffix = checked_suffix(suffix)
    diagram = draw(result.model, result.truth_table, result.source.spec)
    if suffix == ".svg":
        return diagram.svg().encode()
    with canvas.styled():
        if suffix == ".png":
            return canvas.diagram_png(diagram)
        sweeps = [plots.sweep_curve(plots.SweepCurve(*curve)) for curve in curves]
        return _page(result, spec_text, name, diagram, sweeps).encode(errors="replace")


def _parts(result: Result, is_of_table: bool) -> tuple[list[Any], list[Any]]:
    """Those for the person who decides, and those on the network."""
    rows, training = scored_rows(result), [*input_space(result), *plots.cost_curves(result)]
    errors = [*(plots.predicted_against_actual(result, rows) if rows else ()), *_confusions(result)]
    if not (is_of_table and rows and np.isfinite(rows.values).all()):
        return [], [*training, *errors, *plots.first_layer(result)]
    deciding = [
        *report_decision.accuracy_parts(result, rows),
        *errors,
        *report_decision.calibration_parts(result, rows),
        *report_decision.importance_parts(result, rows),
        *report_decision.worst_parts(result, rows),
    ]
    return deciding, training


def _page(result: Result, spec_text: str, name: str, diagram: Diagram, sweeps: list[canvas.Plot]) -> str:
    jinja2, folder = require("jinja2", "report", "writing a report"), files("nnspec.report")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, finalize=_visible
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    model, run, table = result.model, result.run, result.truth_table
    deciding, network_parts = _parts(result, report_decision.is_of_table(result))
    start, notation = _start(result), replace(HTML_FRAGMENT.notation, digits=_TRACE_DIGITS)
    is_flattered = bool(deciding and run) and best_rows(result) == "train"
    return environment.from_string((folder / "page.html.jinja").read_text("utf-8")).render(
        name=name,
        version=VERSION,
        style=(folder / "page.css").read_text("utf-8"),
        purpose=report_decision.purpose(result),
        headlines=headlines(result),
        layers=outline(model.members[0].network),
        figures=list(_decision_figures(result) if deciding else _network_figures(result)),
        advice=[
            *[_SEEN] * is_flattered,
            *drift_lines(result.drift),
            *(run.remarks if run and not deciding else ()),
            *advise(result),
        ],
        remarks=run.remarks if run and deciding else (),
        deciding=deciding,
        spec=_excerpt(spec_text),
        choices=run.choices if run else (),
        columns=result.columns,
        diagram=diagram.svg(),
        diagram_width=round(diagram.box[2]),
        gates=name_gates(table, model, result.source.spec) if table else [],
        truth=_truth_rows(result),
        network_parts=[*network_parts, *sweeps],
        scores=_score_rows(result),
        verdicts=[
            (each.ok, shortened(expect_statement(each.expectation), 200), each.found)
            for each in result.verdicts
        ],
        trace=HTML_FRAGMENT.write(trace_blocks(result.dataset, start or model, notation)),
        from_start=start is not None,
    )


def _start(result: Result) -> ModelIR | None:
    """The first step of training is the one to show, unless nnspec went on to pick another network."""
    if result.run is None or result.run.choices or result.source.open_layers:
        return None
    trained = result.model.members[0].network
    stated = replace(trained, layers=result.source.network.layers)
    start = trained.with_thetas(initial_thetas(stated, result.source.spec.recipe.seed))
    return ModelIR(result.model.pipeline, (Member(start),))


def _visible(value: Any) -> Any:
    """Escaping leaves control characters, and one of them can reverse the text after it."""
    return "\n".join(map(printable, value.split("\n"))) if type(value) is str else value


def _excerpt(text: str) -> list[tuple[str, bool]]:
    """Each line, and whether it is a comment."""
    lines = text.removeprefix("\ufeff").expandtabs(4).strip("\r\n").splitlines()
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"# ... and {len(lines) - _MOST_LINES:,} more lines"]
    return [(shortened(line, _LONGEST_LINE), line.lstrip().startswith("#")) for line in lines]


def _best_set(result: Result) -> tuple[str, Scores] | None:
    return (SETS[key], result.scores[key]) if (key := best_rows(result)) else None


def _decision_figures(result: Result) -> Iterator[tuple[str, str]]:
    _, scores = _best_set(result) or ("", Scores(0))
    if scores.outputs:  # they differ in their units, so each has its own sentence
        return
    rare = ("recall", "precision", "average_precision")
    for measure in rare if leads_with_recall(result) else ("accuracy", "auc", "mae", "rmse", "r2"):
        if measure in scores.measures:
            guess = scores.baseline and scores.baseline.measures.get(measure)
            against = f", against {figure(measure, guess)} by guessing" if guess and measure != "r2" else ""
            yield figure(measure, scores.measures[measure]), title_of(measure) + against


def _network_figures(result: Result) -> Iterator[tuple[str, str]]:
    if best := _best_set(result):
        kind, scores = best
        for measure in ("accuracy", "rmse", "r2"):
            if measure in scores.measures:
                yield figure(measure, scores.measures[measure]), f"{kind} {title_of(measure)}"
    if result.cost is not None:
        yield f"{result.cost:.4g}", "cost J"
    yield f"{result.model.weight_count:,}", "weights"
    if run := result.run:
        yield f"{run.epochs:,}", f"epoch{'s' * (run.epochs != 1)} of {run.method}"
    if verdicts := result.verdicts:
        yield f"{sum(each.ok for each in verdicts)} of {len(verdicts)}", "expectations met"


def _score_rows(result: Result) -> list[list[str]]:
    """A column per set of rows, and one for a constant guess on the last of them."""
    if not (best := _best_set(result)):
        return []
    sets = {SETS[key]: scores for key, scores in result.scores.items()}
    if best[1].baseline and best[1].rows > 1:
        sets["constant guess"] = best[1].baseline
    rows = [
        [
            title_of(name),
            *(figure(name, each.measures[name]) if name in each.measures else "" for each in sets.values()),
        ]
        for name in shown_measures(leads_with_recall(result))
    ]
    counts = ["rows", *(f"{scores.rows:,}" for scores in sets.values())]
    return [["", *sets], counts, *(row for row in rows if any(row[1:]))]


def _confusions(result: Result) -> Iterator[_Confusion]:
    if not (best := _best_set(result)):
        return
    kind, overall = best
    for name, scores in list((overall.outputs or {"": overall}).items())[:4]:
        if not scores.confusion:
            continue
        labels, counts = scores.confusion.labels, scores.confusion.counts
        caption = f"{f'For {shortened(name)}, on' if name else 'On'} the {scores.rows:,} {kind} rows."
        kept = np.sort(np.argsort(counts.diagonal() - counts.sum(axis=1), kind="stable")[:_MOST_CLASSES])
        if len(kept) < len(labels):
            caption += f" These are the {len(kept)} of the {len(labels):,} classes with the most mistakes."
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        rows = [list(zip(counts[i, kept].tolist(), shares[i, kept].tolist(), strict=True)) for i in kept]
        yield _Confusion(caption, [abridged(labels[i], 16) for i in kept], rows)


def _truth_rows(result: Result) -> list[list[str]]:
    table = result.truth_table
    if table is None or len(table.inputs) > _MOST_TRUTH_ROWS:
        return []
    names, layers = unit_names(result.model, result.source.spec), [*table.hidden, table.outputs]
    if sum(map(len, names)) > _MOST_TRUTH_UNITS:
        names, layers = names[-1:], layers[-1:]
    header = [shortened(name, 16) for group in (table.names, *names) for name in group]
    rows = zip(table.inputs.tolist(), np.hstack(layers).tolist(), strict=True)
    return [header, *([*map(str, bits), *(f"{value:.3f}" for value in values)] for bits, values in rows)]
