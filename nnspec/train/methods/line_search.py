"""Objective + a downhill direction -> a step along it that meets the strong Wolfe conditions."""

import math
from typing import NamedTuple

import numpy as np

from nnspec.kernels.objective import Objective

_DECREASE = 1e-4  # the share of the promised fall that a step must deliver
_TRIALS = 25
_GROWTH = 4.0


class Point(NamedTuple):
    theta: np.ndarray
    cost: float
    gradient: np.ndarray
    step: float = 0.0  # how far along the direction
    slope: float = 0.0  # of the cost along the direction


def search_line(
    objective: Objective, start: Point, direction: np.ndarray, step: float, flatness: float, rounding: float
) -> Point | None:
    """A lower point where at most `flatness` of the slope is left; else the lowest found, or None.

    Costs within the share `rounding` of each other count as equal, and the slope decides between them.
    """
    low = start = start._replace(step=0.0, slope=float(start.gradient @ direction))
    high: Point | None = None
    noise = rounding * abs(start.cost)
    for _ in range(_TRIALS if start.slope < 0 else 0):
        theta = start.theta + step * direction
        cost, gradient = objective.cost_and_gradient(theta)
        point = Point(theta, cost, gradient, step, float(gradient @ direction))
        enough = min(start.cost + _DECREASE * step * start.slope, low.cost) + noise
        if not (cost <= enough and math.isfinite(point.slope)):
            high = point
        elif abs(point.slope) <= -flatness * start.slope:
            return point
        else:
            if point.slope * (step - low.step) >= 0:
                high = low
            low = point
        step = _next_step(start, low, high)
    return low if low.cost < start.cost else None


def _next_step(start: Point, low: Point, high: Point | None) -> float:
    if high is None:
        guess = _cubic_minimum(start, low)
        return min(max(guess, 1.1 * low.step), _GROWTH * low.step) if guess > low.step else _GROWTH * low.step
    width = high.step - low.step
    share = (_cubic_minimum(low, high) - low.step) / width if width else 0.0
    return low.step + width * (min(max(share, 0.1), 0.9) if math.isfinite(share) else 0.1)


def _cubic_minimum(a: Point, b: Point) -> float:
    """Of the cubic with both points' costs and slopes; NaN if it has none."""
    width = np.float64(b.step - a.step)
    mixed = a.slope + b.slope - 3 * (b.cost - a.cost) / width
    root = np.copysign(np.sqrt(mixed * mixed - a.slope * b.slope), width)
    return float(b.step - width * (b.slope + root - mixed) / (b.slope - a.slope + 2 * root))
