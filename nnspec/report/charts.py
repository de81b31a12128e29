"""Costs -> plots made of characters, as wide as the terminal allows."""

from collections.abc import Sequence

import numpy as np

from nnspec.report.document import Screen

_COST_HEIGHT, _COST_WIDTH = 5, 56
_CURVE_HEIGHT, _CURVE_WIDTH = 12, 60
_BLOCKS, _PLAIN_BLOCKS = " ▁▂▃▄▅▆▇█", " ..::::##"
_MARKS, _PLAIN_MARKS = ("●", "○", "·"), ("*", "o", ".")  # training, validation, and the lines between them


def _width(screen: Screen, most: int) -> int:
    """It leaves room for the figures on the axis."""
    return most if screen.width is None else max(min(most, screen.width - 14), 8)


def cost_chart(epochs: Sequence[int], recorded: Sequence[float], screen: Screen) -> list[str]:
    """Nothing in a pipe, or where the cost has no shape to show."""
    costs = np.array(recorded)
    if screen.width is None or len(costs) < 3 or not np.isfinite(costs).all() or costs.min() == costs.max():
        return []
    is_log = costs.min() > 0 and costs.max() > 20 * costs.min()
    heights = np.log(costs) if is_log else costs
    width = _width(screen, _COST_WIDTH)
    heights = np.interp(np.linspace(epochs[0], epochs[-1], width), epochs, heights - heights.min())
    eighths = 1 + np.rint(heights / (heights.max() or 1) * (8 * _COST_HEIGHT - 1)).astype(int)
    blocks = _BLOCKS if screen.can_show(_BLOCKS) else _PLAIN_BLOCKS
    labels = [f"{costs.max():.3g}", *[""] * (_COST_HEIGHT - 2), f"{costs.min():.3g}"]
    margin = max(map(len, labels))
    lines = [
        f"{label:>{margin}} " + "".join(blocks[each] for each in np.clip(eighths - 8 * level, 0, 8)).rstrip()
        for level, label in zip(reversed(range(_COST_HEIGHT)), labels, strict=True)
    ]
    caption = f"cost{', log scale' if is_log else ''}, to epoch {epochs[-1]:,}"
    return [*lines, f"{'':{margin}} {caption:>{width}}"]


def learning_chart(points: Sequence[tuple[int, float, float]], screen: Screen) -> list[str]:
    """Each point is a number of rows, with the training cost and the validation cost."""
    rows, *costs = np.array(points).T
    if len(points) < 2 or not np.isfinite(costs).all():
        return []
    width, top = _width(screen, _CURVE_WIDTH), np.max(costs) or 1.0
    training, validation, between = _MARKS if screen.can_show("".join(_MARKS)) else _PLAIN_MARKS
    grid, across = np.full((_CURVE_HEIGHT, width), " "), np.linspace(rows[0], rows[-1], width)
    columns = np.rint(np.interp(rows, across, np.arange(width))).astype(int)

    def levels(values: np.ndarray) -> np.ndarray:
        return np.rint((_CURVE_HEIGHT - 1) * (1 - np.maximum(values, 0) / top)).astype(int)

    for own in costs:
        grid[levels(np.interp(across, rows, own)), np.arange(width)] = between
    for own, mark in zip(costs, (training, validation), strict=True):
        grid[levels(own), columns] = mark
    labels = [f"{top:.3g}", *[""] * (_CURVE_HEIGHT - 2), "0"]
    margin, first, last = len(labels[0]), f"{rows[0]:,.0f}", f"{rows[-1]:,.0f} rows"
    return [
        *(f"{label:>{margin}} |{''.join(line)}".rstrip() for label, line in zip(labels, grid, strict=True)),
        f"{'':{margin}}  {first}{last:>{width - len(first)}}",
        f"{'':{margin}}  {training} train   {validation} validate",
    ]
