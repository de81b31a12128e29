"""`nnspec gradcheck`: specs -> backpropagation, or someone's own gradient, beside central differences."""

import math
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from nnspec import language
from nnspec.cli.batch import Answer, each_spec
from nnspec.cli.failures import FAILED, FINE
from nnspec.cli.options import Data, Json, Specs, Threads
from nnspec.cli.programs import with_files
from nnspec.cli.reading import with_reading
from nnspec.cli.rendering import mark
from nnspec.cli.terminal import joined, prose, section, styled, table
from nnspec.dataset import prepare
from nnspec.diagnostics import error, plural
from nnspec.driver import gradient_check_of, rows_to_check
from nnspec.evaluate.evaluator import Evaluator
from nnspec.evaluate.result import Result
from nnspec.explain.diagnosis import diagnose
from nnspec.gradient_check.check import GradientCheck
from nnspec.ir.network import Network
from nnspec.ir.sources import Reading
from nnspec.train import starting_spec

_MOST_SHOWN, _WORST_SHOWN = 40, 10


@with_reading
def gradcheck(
    specs: Specs,
    *,
    epsilon: Annotated[float, typer.Option("--epsilon", metavar="E", help="The size of each nudge.")] = 1e-4,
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
        evaluator, has_rows = Evaluator(starting_spec(dataset)), bool(dataset.train or dataset.test)
        if against:
            if not has_rows:
                cause = "there are no rows, so there is no gradient to compare yours with"
                raise error(cause, dataset.spec.place(), "add `data`, or give --data FILE")
            return _diagnosed(Result(dataset, evaluator), against)
        check = gradient_check_of(evaluator, dataset, epsilon, everything)
        return Answer(
            lambda: _check_lines(check, evaluator.network, has_rows),
            Result(dataset, evaluator, gradient_check=check).as_dict,
            FINE if check.ok else FAILED,
        )

    each_spec(specs, check_one, as_json)


def _diagnosed(result: Result, path: Path) -> Answer:
    diagnosis = diagnose(result.evaluator, rows_to_check(result.evaluator, result.dataset), path)
    return Answer(
        lambda: prose(diagnosis.lines()),
        lambda: result.as_dict() | {"ok": diagnosis.ok, "gradcheck": diagnosis.as_dict()},
        FINE if diagnosis.ok else FAILED,
    )


def _check_lines(check: GradientCheck, network: Network, has_rows: bool) -> list[str]:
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
    lines += prose([f"Checked {check.checked:,} of {plural(network.weight_count, 'weight')} on {rows_used}."])
    remarks = []
    if not has_rows:
        remarks.append("The rows are random numbers, since the spec has no data.")
    if sampled := ["weights"] * check.weights_sampled + ["rows"] * check.rows_sampled:
        remarks.append(f"The {' and '.join(sampled)} were sampled; --all checks every one.")
    if check.skipped:
        remarks.append(f"Skipped {plural(check.skipped, 'weight')} whose nudge crossed a kink.")
    found = f"relative difference {check.relative_difference:.1e}" if check.checked else "nothing was checked"
    wrong = f"; {plural(int(check.wrong.sum()), 'weight')} wrong" if check.wrong.any() else ""
    return [*lines, *prose(remarks), joined(mark(check.ok), f"  {found}{wrong}")]


def _weight_name(index: int, network: Network) -> str:
    """As Octave indexes it, from 1, so that column 1 is the bias."""
    for number, (units, columns) in enumerate(network.shapes, 1):
        if index < units * columns:
            return f"Theta{number}({index % units + 1},{index // units + 1})"
        index -= units * columns
    raise IndexError(index)
