"""Training's reports -> a bar on standard error, on a terminal, once the wait is long enough to notice."""

import math
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from nnspec.cli.rendering.terminal import can_show, is_terminal
from nnspec.train.run import Progress

_FIRST_AFTER = 0.5  # seconds
_REDRAW_AFTER = 0.1
_CLEAR_LINE = "\r\x1b[K"


@contextmanager
def progress_bar() -> Iterator[Callable[[Progress], None] | None]:
    """The `watch` to train with. The bar is wiped afterwards."""
    if not is_terminal(sys.stderr):
        yield None
        return
    bar = _Bar()
    try:
        yield bar.update
    finally:
        if bar.shown:
            _draw("")


class _Bar:
    def __init__(self) -> None:
        self.shown = False
        self._due = time.monotonic() + _FIRST_AFTER
        self._first: tuple[Progress, float] | None = None  # of this stage

    def update(self, progress: Progress) -> None:
        now = time.monotonic()
        if self._first is None or self._first[0].stage != progress.stage:
            self._first = progress, now
        if now < self._due:
            return
        self.shown, self._due = True, now + _REDRAW_AFTER
        # The pace is taken from the first report on, so that reading and compiling do not count.
        gained, spent = progress.fraction - self._first[0].fraction, now - self._first[1]
        left = spent * (1 - progress.fraction) / gained if gained > 0 else math.inf
        _draw(bar_line(progress, left, shutil.get_terminal_size().columns - 1))


def bar_line(progress: Progress, seconds_left: float, width: int) -> str:
    """The time is an upper bound, since training may stop before its limit."""
    figures = [f"{progress.fraction:4.0%}", f"epoch {progress.epoch:,}", f"cost {progress.cost:#.4g}"]
    if math.isfinite(seconds_left):
        figures.append(f"up to {duration(math.ceil(seconds_left))} left")
    tail = "  ".join(figures)
    length = min(24, width - len(progress.stage) - len(tail) - 2)
    if length < 5:
        return "  ".join([figures[0], *figures[2:]])[:width]
    full, empty = "━─" if can_show("━─", sys.stderr) else "#-"
    filled = round(length * min(progress.fraction, 1))
    return f"{progress.stage} {full * filled}{empty * (length - filled)} {tail}"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.2g} s" if seconds >= 0.01 else "under 0.01 s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def _draw(line: str) -> None:
    sys.stderr.write(_CLEAR_LINE + line)
    sys.stderr.flush()
