"""Costs by the number of training rows -> their plot, and what they suggest."""

from collections.abc import Sequence
from typing import NamedTuple

from nnspec.explain.canvas import matplotlib, new_axes, saved, styled
from nnspec.explain.diagram import NEGATIVE, POSITIVE

_WIDE_GAP = 1.5  # the held-out cost, over the training cost


class CurvePoint(NamedTuple):
    """Both costs are J without its penalty."""

    rows: int
    train: float
    validate: float


def reading_of(points: Sequence[CurvePoint]) -> str:
    last = points[-1]
    if last.validate > _WIDE_GAP * last.train:
        return "The held-out cost is far higher: high variance. More rows or a larger lambda may help."
    return "The two costs are close, so more rows will help little. If both are too high, that is high bias."


def curve_picture(points: Sequence[CurvePoint], format: str) -> bytes:
    rows, train, validate = zip(*points, strict=True)
    with styled():
        axes = new_axes("training rows", "cost, without its penalty")
        axes.plot(rows, train, "o-", color=POSITIVE, label="training", linewidth=2)
        axes.plot(rows, validate, "s--", color=NEGATIVE, label="held out", linewidth=2)
        axes.xaxis.set_major_locator(matplotlib("ticker").MaxNLocator(6, integer=True))
        axes.set_ylim(bottom=0)
        axes.grid(alpha=0.25)
        axes.legend()
        return saved(axes.figure, format)
