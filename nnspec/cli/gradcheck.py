"""`nnspec gradcheck`: specs -> backpropagation, or someone's own gradient, beside central differences."""

import math
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from nnspec import language
from nnspec.cli.batch import Answer, each_spec
from nnspec.cli.failures import FAILED, FINE
from nnspec.cli.options import Data, Json, Specs, Threads
from nnspec.cli.reading import with_reading
from nnspec.cli.rendering.results import mark
from nnspec.cli.rendering.terminal import joined, prose, section, styled, table
from nnspec.cli.specs import with_files
from nnspec.course.diagnosis.diagnose import diagnose
from nnspec.dataset import prepare
from nnspec.ir.model import ModelIR
from nnspec.ir.network import Network
from nnspec.ir.sources import Reading
from nnspec.results.gradient_check import EPSILON, GradientCheck, check_model
from nnspec.support.diagnostics import error
from nnspec.support.wording import plural
from nnspec.train.trainer import starting_model

_MOST_SHOWN, _WORST_SHOWN = 40, 10


@with_reading
def gradcheck(
    specs: Specs,
    *,
    epsilon: Annotated[
        float, typer.Option("--epsilon", metavar="E", help="The size of each nudge.")
    ] = EPSILON,
    everything: Annotated[
        bool, typer.Option("--all", help="Check every weight on every row, however many there are.")
    ] = False,
    against: Annotated[
        Path | None,
        typer.Option("--against", metavar="FILE", help="Check your own gradient: text, .npy or .mat."),
    ] = None,
    data: Data = None,
    reading: Reading,
    as_json: Json = False,
    threads: Threads = None,
) -> None:
    """Compare backpropagation with (J(theta + E) - J(theta - E)) / 2E, at the starting weights.

    \b
    Examples:
      nnspec gradcheck gradient_check.nn
      nnspec gradcheck ex4.nn --against my_gradient.mat
    """
    if not (epsilon > 0 and math.isfinite(epsilon)):
        raise error("--epsilon must be a number above 0", fix="try 1e-4")

    def check_one(spec: Path) -> Answer:
        dataset = prepare(with_files(language.load(spec), reading, data=data))
        model, has_rows = starting_model(dataset), bool(dataset.train or dataset.test)
        if against:
            if not has_rows:
                cause = "there are no rows, so there is no gradient to compare yours with"
                raise error(cause, dataset.spec.place(), "add `data`, or give --data FILE")
            diagnosis = diagnose(model, dataset, against)
            return _answer(model, diagnosis.ok, prose(diagnosis.lines()), diagnosis.as_dict())
        check = check_model(model, dataset, epsilon, everything)
        return _answer(model, check.ok, _check_lines(check, model, has_rows), check.as_dict())

    each_spec(specs, check_one, as_json)


def _answer(model: ModelIR, ok: bool, lines: list[str], found: dict[str, Any]) -> Answer:
    layers = list(model.members[0].network.sizes)
    return Answer(
        lambda: lines, lambda: {"ok": ok, "layers": layers, "gradcheck": found}, FINE if ok else FAILED
    )


def _check_lines(check: GradientCheck, model: ModelIR, has_rows: bool) -> list[str]:
    network = model.members[check.member].network
    gaps = np.abs(check.numeric - check.analytic)
    shown, title = np.arange(check.checked), "Gradient"
    if check.checked > _MOST_SHOWN:
        shown = np.lexsort((-np.nan_to_num(gaps, nan=np.inf), ~check.wrong))[:_WORST_SHOWN]
        title = f"Gradient (the {_WORST_SHOWN} largest differences)"
    rows = [
        [
            _weight_name(int(check.indices[at]), network),
            *(f"{values[at]:z#.10g}" for values in (check.numeric, check.analytic)),
            f"{gaps[at]:.1e}",
            styled("wrong", fg="red") if check.wrong[at] else "",
        ]
        for at in shown
    ]
    lines = section(title, table([["weight", "numeric", "analytic", "difference"], *rows]) if rows else [])
    rows_used = plural(check.rows, "row" if has_rows else "made-up row")
    count = network.parameter_count
    lines += prose([f"Checked {check.checked:,} of {plural(count, 'weight')} on {rows_used}."])
    remarks = []
    if not has_rows:
        remarks.append("The rows are random numbers, since the spec has no data.")
    if sampled := ["weights"] * check.weights_sampled + ["rows"] * check.rows_sampled:
        remarks.append(f"The {' and '.join(sampled)} were sampled; --all checks every one.")
    if check.skipped:
        remarks.append(f"Skipped {plural(check.skipped, 'weight')} whose nudge crossed a kink.")
    if len(model.members) > 1:
        remarks.append(
            f"Each of the {len(model.members)} members was checked; this is member {check.member + 1}."
        )
    if check.epsilon_fault:
        size = "a larger" if check.epsilon_fault == "too small" else "a smaller"
        usual = "" if check.epsilon == EPSILON else f"; {EPSILON:g} suits most networks"
        remarks.append(f"These differences prove nothing. Try {size} --epsilon{usual}.")
    wrong = f"; {plural(int(check.wrong.sum()), 'weight')} wrong" if check.wrong.any() else ""
    return [*lines, *prose(remarks), joined(mark(check.ok), f"  {check.summary}{wrong}")]


def _weight_name(index: int, network: Network) -> str:
    """As Octave indexes it, from 1, so that column 1 is the bias."""
    for number, (units, columns) in enumerate(network.shapes, 1):
        if index < units * columns:
            return f"Theta{number}({index % units + 1},{index // units + 1})"
        index -= units * columns
    raise IndexError(index)
