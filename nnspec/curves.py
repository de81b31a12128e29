"""A cost per epoch -> a curve that stays short however long the run."""

from collections.abc import Sequence
from typing import NamedTuple

CURVE_POINTS = 1000


class Curve(NamedTuple):
    epochs: tuple[int, ...] = ()
    costs: tuple[float, ...] = ()


class CurveRecorder:
    """Keeps evenly spaced points, and the last."""

    def __init__(self) -> None:
        self._epochs: list[int] = []
        self._costs: list[float] = []
        self._last = 0, 0.0
        self._seen, self._stride = 0, 1

    def extend(self, last_epoch: int, costs: Sequence[float]) -> None:
        """`costs` belong to consecutive epochs."""
        kept = slice(-self._seen % self._stride, None, self._stride)
        self._epochs += range(last_epoch - len(costs) + 1, last_epoch + 1)[kept]
        self._costs += costs[kept]
        self._seen += len(costs)
        self._last = last_epoch, costs[-1]
        while len(self._epochs) >= CURVE_POINTS + (self._epochs[-1] == last_epoch):
            self._epochs, self._costs, self._stride = self._epochs[::2], self._costs[::2], self._stride * 2

    def curve(self) -> Curve:
        epoch, cost = self._last
        if not self._epochs or self._epochs[-1] == epoch:
            return Curve(tuple(self._epochs), tuple(self._costs))
        return Curve((*self._epochs, epoch), (*self._costs, cost))
