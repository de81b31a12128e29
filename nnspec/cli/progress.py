"""Training's reports -> a bar on standard error, on a terminal, once the wait is long enough to notice."""

import math
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from nnspec.cli.terminal import is_terminal
from nnspec.report.sections import duration
from nnspec.train.run import Progress, Watch

_FIRST_AFTER, _REDRAW_AFTER = 0.5, 0.1  # seconds


@contextmanager
def progress_bar() -> Iterator[Watch | None]:
    """The `watch` to train with. The bar is wiped afterwards."""
    if not is_terminal(sys.stderr):
        yield None
        return
    bar = _ProgressBar()
    try:
        yield bar.update
    finally:
        bar.close()


class _ProgressBar:
    def __init__(self) -> None:
        self._due = time.monotonic() + _FIRST_AFTER
        self._lock = threading.Lock()  # several fits may report at once
        self._first: tuple[Progress, float] | None = None  # this stage's first report, and its time
        self._live: Any = None

    def update(self, progress: Progress) -> None:
        with self._lock:
            now = time.monotonic()
            if self._first is None or self._first[0].stage != progress.stage:
                self._first = progress, now
            if now < self._due:
                return
            self._due = now + _REDRAW_AFTER
            figures = f"{progress.fraction:.0%}  cost {progress.cost:#.4g}"
            # The pace is taken from the first report on, so that reading and compiling do not count.
            gained, spent = progress.fraction - self._first[0].fraction, now - self._first[1]
            if gained > 0:  # the time is an upper bound, since training may stop before its limit
                figures += f"  up to {duration(math.ceil(spent * (1 - progress.fraction) / gained))} left"
            self._draw(progress, figures)

    def _draw(self, progress: Progress, figures: str) -> None:
        # rich is slow to import, and most runs end before a bar is due.
        from rich.console import Console
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.table import Column, Table
        from rich.text import Text

        if self._live is None:
            console = Console(stderr=True)
            self._live = Live(
                console=console,
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._live.start()
            console.show_cursor()  # a process that is killed could not bring it back
        # In a narrow window, the other columns give way to the figures.
        columns = (Column(no_wrap=keeps, overflow="crop") for keeps in (False, False, False, True))
        line = Table.grid(*columns, padding=(0, 1))
        stage, epoch = (Text(words, no_wrap=True) for words in (progress.stage, f"epoch {progress.epoch:,}"))
        line.add_row(stage, ProgressBar(1, progress.fraction, width=24), epoch, figures)
        self._live.update(line, refresh=True)

    def close(self) -> None:
        with self._lock:
            self._due = math.inf  # after Ctrl-C, a fit may still report
            if self._live is not None:
                self._live.stop()
