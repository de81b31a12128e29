"""A training's costs -> a chart of a few lines."""

import sys

import numpy as np

from nnspec.cli.rendering.terminal import can_show, room
from nnspec.train.run import Curve

_HEIGHT, _WIDTH = 5, 56
_BLOCKS = " ▁▂▃▄▅▆▇█"
_PLAIN_BLOCKS = " ..::::##"


def curve_lines(curve: Curve) -> list[str]:
    """Nothing, where the cost has no shape to show."""
    epochs, costs = np.array(curve.epochs), np.array(curve.costs)
    if len(costs) < 3 or not np.isfinite(costs).all() or costs.min() == costs.max():
        return []
    is_log = costs.min() > 0 and costs.max() > 20 * costs.min()
    heights = np.log(costs) if is_log else costs
    width = max(min(_WIDTH, room() - 14), 8)
    heights = np.interp(np.linspace(epochs[0], epochs[-1], width), epochs, heights - heights.min())
    eighths = 1 + np.rint(heights / (heights.max() or 1) * (8 * _HEIGHT - 1)).astype(int)
    blocks = _BLOCKS if can_show(_BLOCKS, sys.stdout) else _PLAIN_BLOCKS
    labels = [f"{costs.max():.3g}", *[""] * (_HEIGHT - 2), f"{costs.min():.3g}"]
    margin = max(map(len, labels))
    lines = [
        f"{label:>{margin}} " + "".join(blocks[each] for each in np.clip(eighths - 8 * level, 0, 8)).rstrip()
        for level, label in zip(reversed(range(_HEIGHT)), labels, strict=True)
    ]
    caption = f"cost{', log scale' if is_log else ''}, to epoch {epochs[-1]:,}"
    return [*lines, f"{'':{margin}} {caption:>{width}}"]
