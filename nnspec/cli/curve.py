"""`nnspec curve`: a spec -> its training and held-out cost against the number of rows."""

import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from nnspec import language
from nnspec.cli.batch import Answer, each_spec
from nnspec.cli.options import Data, Json, OneSpec, Threads
from nnspec.cli.output_files import check_other_output
from nnspec.cli.reading import with_reading
from nnspec.cli.rendering.progress import progress_bar
from nnspec.cli.rendering.terminal import can_show, prose, room, section, table
from nnspec.cli.specs import files_read, with_files
from nnspec.course.learning_curve import CurvePoint, curve_picture, learning_curve, reading_of
from nnspec.dataset import prepare
from nnspec.ir.sources import Reading
from nnspec.report.canvas import matplotlib
from nnspec.support.diagnostics import Span, error
from nnspec.support.saving import replacing

_HEIGHT, _WIDTH = 12, 60


@with_reading
def curve(
    spec: OneSpec,
    *,
    output: Annotated[
        Path | None, typer.Option("-o", metavar="FILE", help="Also write the plot, as .svg or .png.")
    ] = None,
    points: Annotated[
        int | None, typer.Option("--points", min=1, max=1000, metavar="N", help="How many sizes to train.")
    ] = None,
    data: Data = None,
    reading: Reading,
    as_json: Json = False,
    threads: Threads = None,
) -> None:
    """Train on more and more rows, and plot the training and held-out cost, both without the penalty.

    \b
    Examples:
      nnspec curve learning_curve.nn
      nnspec curve digits.nn --points 5 -o curve.svg
    """

    def answer(path: Path) -> Answer:
        loaded = with_files(language.load(path), reading, data=data)
        if output:
            if output.suffix.lower() not in (".svg", ".png"):
                raise error("a plot is written as .svg or .png", Span(str(output)), "end the name with one")
            check_other_output(output, files_read(loaded, path))
            matplotlib("figure")  # a missing extra shows before the training
        with progress_bar() as watch:
            found = learning_curve(prepare(loaded), points, watch)
        if output:
            with replacing(output) as file:
                file.write(curve_picture(found, output.suffix.lower()[1:]))
        listed = [
            {name: x if math.isfinite(x) else None for name, x in each._asdict().items()} for each in found
        ]
        return Answer(
            lambda: _lines(found) + [f"Wrote {output}"] * bool(output), lambda: {"ok": True, "curve": listed}
        )

    each_spec([spec], answer, as_json)


def _lines(points: Sequence[CurvePoint]) -> list[str]:
    rows = [[f"{each.rows:,}", f"{each.train:.6g}", f"{each.validate:.6g}"] for each in points]
    lines = section("Cost, without its penalty", table([["rows", "train", "validate"], *rows], left=0))
    return [*lines, *section("Learning curve", _chart(points)), *prose([reading_of(points)])]


def _chart(points: Sequence[CurvePoint]) -> list[str]:
    rows, *costs = np.array(points).T
    if len(points) < 2 or not np.isfinite(costs).all():
        return []
    width, top = max(min(_WIDTH, room() - 14), 8), np.max(costs) or 1.0
    marks = "●○·" if can_show("●○·", sys.stdout) else "*o."
    grid, across = np.full((_HEIGHT, width), " "), np.linspace(rows[0], rows[-1], width)
    columns = np.rint(np.interp(rows, across, np.arange(width))).astype(int)

    def levels(values: np.ndarray) -> np.ndarray:
        return np.rint((_HEIGHT - 1) * (1 - np.maximum(values, 0) / top)).astype(int)

    for own in costs:
        grid[levels(np.interp(across, rows, own)), np.arange(width)] = marks[2]
    for own, mark in zip(costs, marks, strict=False):
        grid[levels(own), columns] = mark
    labels = [f"{top:.3g}", *[""] * (_HEIGHT - 2), "0"]
    margin, first = len(labels[0]), f"{points[0].rows:,}"
    return [
        *(f"{label:>{margin}} |{''.join(line)}".rstrip() for label, line in zip(labels, grid, strict=True)),
        f"{'':{margin}}  {first}{f'{points[-1].rows:,} rows':>{width - len(first)}}",
        f"{'':{margin}}  {marks[0]} train   {marks[1]} validate",
    ]
