"""A network's layout and a batch size -> how a step is divided into tasks.

Halves and slices decide the order of the sums, so they follow from the sizes alone. Panels change no bit, and
are cut to suit the threads. Work is counted in bytes of weights times rows.
"""

import math

from nnspec.kernels.arena import round_up
from nnspec.kernels.host import CACHE_LINE
from nnspec.kernels.layout import Layout
from nnspec.kernels.tables import ONE_HOT, Panel

_THREAD_STEP_WORK = 200_000  # a thread's least share of a step, to repay two waits for the others
_LEAST_SLICE_ROWS = 32
_MOST_SLICES = 64
_MOST_GRADIENT_BYTES = 256 * 2**20
_MOST_TRANSPOSED_BYTES = 2**30  # each thread has a copy
_LEAST_PANEL_ROWS = 96
_PANEL_BYTES = 96 * 1024


class Division:
    """Its `half` and `private_slices` are the Job's. With `lazy`, a cell of many labels gets lazy panels."""

    def __init__(
        self, layout: Layout, batch: int, threads: int, shuffled: bool, lazy: bool, inspected: bool
    ) -> None:
        self._layout, self._batch = layout, batch
        self._lazy_labels = 2 * batch if lazy and shuffled and layout.cells else math.inf
        self.step_work = batch * layout.row_work + 4 * layout.weight_bytes  # an update costs about four rows
        most = min(self.step_work // _THREAD_STEP_WORK, _MOST_TRANSPOSED_BYTES // layout.weight_bytes)
        self.team_size = max(1, min(threads, most))
        line, is_large = CACHE_LINE // layout.item, batch * layout.row_work >= 2 * _THREAD_STEP_WORK
        self.half = (
            round_up(layout.columns, 2 * line) // 2 if is_large and shuffled and self._halves_pay() else 0
        )
        whole = self._panels(1, 1, layout.weight_bytes) if is_large and not (self.half or inspected) else []
        self.private_slices = self._slices(sum(panel.count for panel in whole if panel.lazy)) if whole else 0
        self.slice_panels = [panel for panel in whole if self.private_slices and not panel.lazy]
        # A panel that reads its own inputs should start on a cache line.
        self.panels = self._panels(self.team_size, 2 if self.private_slices else line, _PANEL_BYTES)
        self.lazy_panels = [panel for panel in self.panels if panel.lazy]
        self.keeps_batch = bool(self.lazy_panels) or not self.private_slices

    def _halves_pay(self) -> bool:
        """A half's weights never leave its core, but its part of z must. So they have to outweigh that."""
        layout, inputs = self._layout, self._layout.sizes[0]
        has_most_weights = 2 * inputs * layout.strides[1] > layout.weight_bytes
        return has_most_weights and not layout.cells and inputs >= max(2 * self._batch, _LEAST_PANEL_ROWS)

    def _slices(self, lazy_rows: int) -> int:
        """0 if the batch is too small to repay adding up their gradients."""
        layout, batch = self._layout, self._batch
        summed_bytes = layout.weight_bytes - lazy_rows * layout.strides[1]
        least_rows = max(_LEAST_SLICE_ROWS, 2 * summed_bytes // layout.row_bytes)
        if batch < 2 * least_rows:
            return 0
        least_rows = max(least_rows, 4 * _LEAST_SLICE_ROWS, 16 * _THREAD_STEP_WORK // layout.row_work)
        slices = 2
        while (
            slices < _MOST_SLICES
            and 2 * slices * least_rows * 2 <= batch
            and 2 * slices * layout.weight_bytes <= _MOST_GRADIENT_BYTES
        ):
            slices *= 2
        return slices

    def _panels(self, team_size: int, unit: int, panel_bytes: int) -> list[Panel]:
        """Each thread's share holds an equal part of every layer, in multiples of `unit` rows."""
        layout = self._layout
        shares: list[list[Panel]] = [[] for _ in range(team_size)]
        for index, (fan_in, stride) in enumerate(zip(layout.sizes, layout.strides[1:], strict=False)):
            if (cells := layout.cells) and index == 0:
                fan_in = cells.values
                for number, (first, count, cell, cell_count) in enumerate(cells.panels):
                    if cell_count == 1 and cells.table[cell].kind == ONE_HOT and count >= self._lazy_labels:
                        for thread, share in enumerate(shares):
                            begin, end = thread * count // team_size, (thread + 1) * count // team_size
                            share.append(Panel(0, first + begin, end - begin, False, number, cell, 1, True))
                    else:
                        panel = Panel(0, first, count, False, number, cell, cell_count)
                        shares[number * team_size // len(cells.panels)].append(panel)
            units = -(-fan_in // unit)
            each = -(-fan_in // (team_size * max(_LEAST_PANEL_ROWS, panel_bytes // stride))) or 1
            if self.half and index == 0:  # no panel may lie in both halves
                each += each * team_size % 2
            ends = [
                min(-(-part * units // (each * team_size)) * unit, fan_in)
                for part in range(each * team_size + 1)
            ]
            for part in range(each * team_size):
                shares[part // each].append(Panel(index, ends[part], ends[part + 1] - ends[part], part == 0))
        return [panel for share in shares for panel in share]
