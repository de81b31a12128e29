"""A network's layout and a batch size -> how a step is divided into tasks.

A slice is some rows of the batch, which go forward and backward. A private one sums a gradient of its own.
A panel is some rows of one layer's weights, which are updated. A lazy one holds labels of a feature that has
so many that a batch updates only its own. A half is half of the inputs of a very wide first layer, whose
product is a task of its own.

Halves and slices decide the order of the sums, so they follow from the sizes alone. Panels change no bit, and
are cut to suit the threads. Work is counted in bytes of weights times rows.
"""

import math
from collections.abc import Iterator
from itertools import pairwise

from nnspec.kernels.arena import divide_up, round_up
from nnspec.kernels.layout import WeightLayout
from nnspec.kernels.tables import ONE_HOT, Panel

_THREAD_STEP_WORK = 200_000  # a thread's least share of a step, to repay two waits for the others
_LEAST_SLICE_ROWS = 32
_MOST_SLICES = 64
_MOST_GRADIENT_BYTES = 256 * 2**20
_MOST_TRANSPOSED_BYTES = 2**30  # each thread has a copy
_LEAST_PANEL_ROWS = 96
_PANEL_BYTES = 96 * 1024


class StepDivision:
    """`half`, `private_slices` and `keeps_batch` are as in LearningJob."""

    def __init__(
        self, layout: WeightLayout, batch: int, threads: int, shuffled: bool, lazy: bool, inspected: bool
    ) -> None:
        self._layout = layout
        self._batch = batch
        self.step_work = batch * layout.row_work + 4 * layout.weight_bytes  # an update costs about four rows
        most = min(self.step_work // _THREAD_STEP_WORK, _MOST_TRANSPOSED_BYTES // layout.weight_bytes)
        self.team_size = max(1, min(threads, most))

        is_large = batch * layout.row_work >= 2 * _THREAD_STEP_WORK
        self.half = 0
        if is_large and shuffled and self._halves_pay():
            self.half = round_up(layout.columns, 2 * layout.lanes) // 2
        # Lazy panels need the whole batch in memory. One that outweighs all the labels gains nothing by them.
        is_lazy = lazy and shuffled and not (is_large and self._slices(0))
        whole = list(self._whole_panels(2 * batch if is_lazy else math.inf))
        self.private_slices = 0
        if is_large and not (self.half or inspected):
            self.private_slices = self._slices(sum(panel.count for panel in whole if panel.lazy))
        self.slice_panels = [panel for panel in whole if self.private_slices and not panel.lazy]

        self.shares = self._shares(whole)
        longest = max(map(len, self.shares))
        self.panels = []
        for share in self.shares:  # empty panels give each thread equally many tasks
            self.panels += share + [Panel()] * (longest - len(share))
        self.lazy_panels = [panel for panel in self.panels if panel.lazy]
        self.keeps_batch = bool(self.lazy_panels) or not self.private_slices

    def _halves_pay(self) -> bool:
        """A half's weights never leave its core, but its part of z must. So they have to outweigh that."""
        layout = self._layout
        inputs = layout.sizes[0]
        has_most_weights = 2 * inputs * layout.strides[1] > layout.weight_bytes
        return has_most_weights and not layout.features and inputs >= max(2 * self._batch, _LEAST_PANEL_ROWS)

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

    def _whole_panels(self, lazy_labels: float) -> Iterator[Panel]:
        """As few as can be, in the order of the weights."""
        sizes, features = self._layout.sizes, self._layout.features
        yield Panel(layer=0, count=features.values if features else sizes[0], with_biases=True)
        if features:
            for panel in map(Panel.from_buffer_copy, features.panels):
                is_one_hot = panel.features == 1 and features.table[panel.first_feature].kind == ONE_HOT
                panel.lazy = is_one_hot and panel.count >= lazy_labels
                yield panel
        for index, fan_in in enumerate(sizes[1:-1], 1):
            yield Panel(layer=index, count=fan_in, with_biases=True)

    def _shares(self, whole: list[Panel]) -> list[list[Panel]]:
        """Each thread's panels. They lie together, since cores fetch ahead into their neighbours' memory."""
        size = self.team_size
        shares: list[list[Panel]] = [[] for _ in range(size)]
        if self.half:  # the threads that multiply a half also update it
            first, *whole = whole
            parts = 2 * size if size % 2 else size
            ends = [self.half * 2 * end / parts for end in range(1, parts)]
            for part, piece in enumerate(self._cut(first, ends)):
                shares[part * size // parts] += self._small(piece)
        for panel in filter(lambda panel: panel.lazy, whole):
            ends = [panel.count * end / size for end in range(1, size)]
            for share, piece in zip(shares, self._cut(panel, ends), strict=True):
                share.append(piece)
        whole = [panel for panel in whole if not panel.lazy]
        costs = list(map(self._cost, whole))
        each = sum(costs) / size
        done = 0.0
        for panel, cost in zip(whole, costs, strict=True):
            if panel.features:
                shares[int((done + cost / 2) / each)].append(panel)
            else:
                ends = [(each * end - done) / cost * (panel.count + 1) for end in range(1, size)]
                for share, piece in zip(shares, self._cut(panel, ends), strict=True):
                    share += self._small(piece)
            done += cost
        return shares

    def _cost(self, panel: Panel) -> float:
        """Of its update, and of its gradient unless the slices have summed that."""
        layout = self._layout
        rows = panel.count + 1.0
        skips_zeros = layout.has_zeros[panel.layer] and layout.vectors[panel.layer + 1] > 6
        if self.private_slices:
            rows *= 1.5 if panel.features else 1  # ramps are running sums
        elif panel.features:  # in rows of a product over the batch: clearing and updating, then scattering
            rows = 27 * rows / (self._batch + 10) + 8 * panel.features
        elif skips_zeros:
            rows *= 0.8
        return rows * layout.strides[panel.layer + 1]

    def _cut(self, panel: Panel, ends: list[float]) -> list[Panel]:
        """Near these of its rows, between whole vectors of inputs. Some may be empty."""
        lanes, count = self._layout.lanes, panel.count
        pieces = []
        cuts = [count if end > count - lanes / 2 else max(round(end / lanes), 0) * lanes for end in ends]
        has_biases = panel.with_biases
        for begin, end in pairwise([0, *cuts, count]):
            piece = Panel.from_buffer_copy(panel)
            piece.first, piece.count = panel.first + begin, end - begin
            piece.with_biases = has_biases and (end > begin or not count)
            has_biases = has_biases and not piece.with_biases
            pieces.append(piece)
        return pieces

    def _small(self, panel: Panel) -> list[Panel]:
        """Pieces whose gradients stay in the cache, and that an idle thread can take."""
        most = max(_LEAST_PANEL_ROWS, _PANEL_BYTES // self._layout.strides[panel.layer + 1])
        parts = divide_up(panel.count, most)
        pieces = self._cut(panel, [panel.count * end / parts for end in range(1, parts)])
        return [piece for piece in pieces if piece.count or piece.with_biases]
