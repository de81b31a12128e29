"""A result -> one self-contained HTML page, or the network's diagram alone as SVG or PNG."""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from nnspec.diagnostics import error
from nnspec.evaluate.result import Result
from nnspec.evaluate.scores import Scores
from nnspec.explain import canvas, plots
from nnspec.explain.advice import advise
from nnspec.explain.diagram import Diagram, draw
from nnspec.explain.documents import HTML_FRAGMENT, outline, printable, shortened
from nnspec.explain.gate_names import name_gates, unit_names
from nnspec.explain.input_space import input_space
from nnspec.explain.rows import SETS
from nnspec.explain.trace import trace_blocks
from nnspec.extras import require
from nnspec.ir.writer import expect_statement
from nnspec.train import starting_spec
from nnspec.version import VERSION

_PACKAGES = {".html": ("jinja2", "matplotlib"), ".svg": (), ".png": ("matplotlib",)}
_MEASURES = {
    "accuracy": "accuracy",
    "log_loss": "log loss",
    "auc": "AUC",
    "rmse": "RMSE",
    "mae": "MAE",
    "max_error": "largest error",
    "r2": "R²",
}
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
    diagram = draw(result.evaluator.spec, result.truth_table)
    if suffix == ".svg":
        return diagram.svg().encode()
    with canvas.styled():
        if suffix == ".png":
            return canvas.diagram_png(diagram)
        pictures = [
            *input_space(result),
            *plots.cost_curves(result),
            *plots.predicted_against_actual(result),
            *plots.first_layer(result),
            *(plots.sweep_curve(plots.SweepCurve(*curve)) for curve in curves),
        ]
    return _page(result, spec_text, name, diagram, pictures).encode(errors="replace")


def _page(result: Result, spec_text: str, name: str, diagram: Diagram, pictures: list[canvas.Plot]) -> str:
    jinja2, folder = require("jinja2", "report", "writing a report"), files("nnspec.explain")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, finalize=_visible
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    program, outcome, table = result.evaluator.spec, result.outcome, result.truth_table
    # The first step of training is the one to show, unless nnspec went on to pick another network.
    from_start = outcome is not None and not outcome.choices
    traced = starting_spec(result.source) if from_start else program
    notation = replace(HTML_FRAGMENT.notation, digits=_TRACE_DIGITS)
    return environment.from_string((folder / "report.html.jinja").read_text("utf-8")).render(
        name=name,
        version=VERSION,
        style=(folder / "report.css").read_text("utf-8"),
        layers=outline(program.network),
        figures=list(_headlines(result)),
        advice=[*(outcome.remarks if outcome else ()), *advise(result)],
        spec=_excerpt(spec_text),
        choices=outcome.choices if outcome else (),
        columns=result.columns,
        diagram=diagram.svg(),
        diagram_width=round(diagram.box[2]),
        gates=name_gates(table, program) if table else [],
        truth=_truth_rows(result),
        plots=pictures,
        confusions=list(_confusions(result)),
        scores=_score_rows(result),
        verdicts=[
            (each.ok, shortened(expect_statement(each.expectation), 200), each.found)
            for each in result.verdicts
        ],
        trace=HTML_FRAGMENT.write(
            trace_blocks(result.source if from_start else result.dataset, traced, notation)
        ),
        from_start=from_start,
    )


def _visible(value: Any) -> Any:
    """Escaping leaves control characters, and one of them can reverse the text after it."""
    return "\n".join(map(printable, value.split("\n"))) if type(value) is str else value


def _excerpt(text: str) -> list[tuple[str, bool]]:
    """Each line, and whether it is a comment."""
    lines = text.removeprefix("\ufeff").expandtabs(4).strip("\r\n").splitlines()
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"# ... and {len(lines) - _MOST_LINES:,} more lines"]
    return [(shortened(line, _LONGEST_LINE), line.lstrip().startswith("#")) for line in lines]


def _figure(measure: str, value: float | None) -> str:
    if value is None:
        return ""
    if measure == "accuracy":
        return "100%" if value == 1 else f"{value:.{1 if value < 0.999 else 3}%}"
    if measure in ("auc", "r2") and abs(value) < 100:
        return f"{value:.4f}"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"


def _best_set(result: Result) -> tuple[str, Scores] | None:
    """The scores that say most about new rows."""
    return next(((SETS[key], result.scores[key]) for key in SETS if key in result.scores), None)


def _headlines(result: Result) -> Iterator[tuple[str, str]]:
    if best := _best_set(result):
        kind, scores = best
        for measure in ("accuracy", "rmse", "r2"):
            if measure in scores.measures:
                yield _figure(measure, scores.measures[measure]), f"{kind} {_MEASURES[measure]}"
    if result.cost is not None:
        yield f"{result.cost:.4g}", "cost J"
    yield f"{result.evaluator.network.weight_count:,}", "weights"
    if outcome := result.outcome:
        yield f"{outcome.epochs:,}", f"epoch{'s' * (outcome.epochs != 1)} of {outcome.method}"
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
        [label, *(_figure(measure, scores.measures.get(measure)) for scores in sets.values())]
        for measure, label in _MEASURES.items()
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
        yield _Confusion(caption, [shortened(labels[i], 16) for i in kept], rows)


def _truth_rows(result: Result) -> list[list[str]]:
    table = result.truth_table
    if table is None or len(table.inputs) > _MOST_TRUTH_ROWS:
        return []
    names, layers = unit_names(result.evaluator.spec), [*table.hidden, table.outputs]
    if sum(map(len, names)) > _MOST_TRUTH_UNITS:
        names, layers = names[-1:], layers[-1:]
    header = [shortened(name, 16) for group in (table.names, *names) for name in group]
    rows = zip(table.inputs.tolist(), np.hstack(layers).tolist(), strict=True)
    return [header, *([*map(str, bits), *(f"{value:.3f}" for value in values)] for bits, values in rows)]
