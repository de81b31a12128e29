"""A bound network -> where its weights lie in memory.

A layer's weights are Theta transposed: a row of biases, then a row for each input. Rows are padded with
zeros to whole vectors. Read in order without the padding, they are the course's unrolled vector.
A first layer that takes cells is the exception; see `cells.py`.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from nnspec.ir.network import Network
from nnspec.kernels.arena import Arena, Buffer, round_up
from nnspec.kernels.cells import Cells
from nnspec.kernels.expansion import Expansion
from nnspec.kernels.host import CACHE_LINE, ITEM_BYTES, host
from nnspec.kernels.routines import callable_routine
from nnspec.kernels.tables import SKIP_VECTORS
from nnspec.maths.activations import RELU

_BLOCK_UNIT = 48  # rows: a multiple of every tile's height and every vector's lanes
_CACHED_BYTES = 256 * 1024  # half of a small second cache


class Layout:
    def __init__(
        self,
        network: Network,
        expansion: Expansion | None = None,
        zero_inputs: bool = True,
        pivots: Sequence[int] | None = None,
    ) -> None:
        self.precision = network.precision or "float64"
        self.item, self.lanes = ITEM_BYTES[self.precision], host().lanes(self.precision)
        self.sizes, self.activations = network.sizes, network.activations
        if len(self.sizes) < 2 or min(self.sizes) < 1:
            raise ValueError(f"a network needs inputs and layers of at least one unit, not {self.sizes}")
        if any(activation.formula is None for activation in self.activations[:-1]):
            raise ValueError("only the last layer can be softmax")
        self.weight_count = network.weight_count
        self.strides = [self.stride(size) for size in self.sizes]  # the inputs' first
        self.columns, self.cells = self.sizes[0], None  # of a row of inputs
        if expansion and set(expansion.kinds) != {"value"}:
            self.columns, self.cells = len(expansion.kinds), Cells(expansion, pivots)
            self.strides[0] = self.stride(self.columns)
            if self.cells.units != self.sizes[0]:
                raise ValueError(f"this network has {self.sizes[0]} inputs, not {self.cells.units}")
        layer_bytes = (
            round_up((1 + round_up(fan_in, self.lanes)) * stride, CACHE_LINE)
            for fan_in, stride in zip(self.sizes, self.strides[1:], strict=False)
        )
        *self.offsets, self.weight_bytes = accumulate(layer_bytes, initial=0)
        self.vectors = [-(-units // self.lanes) for units in self.sizes]
        # Whether each layer's values, the inputs' first, may hold enough zeros to skip.
        self.has_zeros = [zero_inputs, *(activation == RELU for activation in self.activations[:-1]), False]
        self.whole = [self._whole_vectors(index) for index in range(len(self.activations))]
        self.row_bytes = self.strides[0] + 2 * sum(self.strides[1:])
        # The bytes of weights that a row is multiplied by. An entry of a list costs as much as three.
        self.row_work = self.weight_bytes
        if self.cells:
            rows = 3 * self.cells.entries - 2 * self.cells.values
            self.row_work += (rows - self.sizes[0]) * self.strides[1]

    def stride(self, count: int) -> int:
        size = round_up(count, self.lanes) * self.item
        # Rows a large power of two apart would fall on a few sets of the cache.
        return size + CACHE_LINE if size >= 512 and size % 256 == 0 else size

    def _whole_vectors(self, index: int) -> int:
        """All of a layer's vectors, or one fewer if dot products for its last few units take less time."""
        fan_in, units = self.sizes[index : index + 2]
        vectors, leftover = self.vectors[index + 1], units % self.lanes
        # A narrow strip that skips zeros waits on its sums, so one more vector costs it nothing.
        if (self.has_zeros[index] and SKIP_VECTORS <= vectors < 8) if index else self.cells:
            return vectors
        dots = leftover * (self.vectors[index] + 8)  # in multiply-adds; adding up the lanes costs about 8
        return vectors - 1 if 0 < dots < 0.75 * fan_in else vectors

    @property
    def block(self) -> int:
        """Rows to take at once: few enough to stay in cache, and enough to repay reading the weights."""
        if self.weight_bytes > _CACHED_BYTES:
            return 4 * _BLOCK_UNIT
        held = self.row_bytes + 2 * self.strides[0]  # the inputs as given too, and the next block's
        return _BLOCK_UNIT * min(3, max(1, _CACHED_BYTES // (_BLOCK_UNIT * held)))

    def views(self, buffer: Buffer) -> list[np.ndarray]:
        """Each layer's Theta transposed, within a buffer shaped like the weights."""
        layers = zip(self.sizes, self.sizes[1:], self.strides[1:], self.offsets, strict=False)
        return [buffer.matrix(self.precision, 1 + fan_in, *rest) for fan_in, *rest in layers]


class Weights:
    """One set of numbers shaped like the weights."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.count = layout, layout.weight_count
        self.buffer = Arena().take(layout.weight_bytes)
        self.views = layout.views(self.buffer)

    def _pieces(self, unrolled: np.ndarray) -> list[np.ndarray]:
        ends = accumulate(view.size for view in self.views)
        return [
            unrolled[end - view.size : end].reshape(view.shape)
            for view, end in zip(self.views, ends, strict=True)
        ]

    def write(self, theta: np.ndarray) -> None:
        if np.shape(theta) != (self.count,):
            raise ValueError(
                f"this network has {self.count} weights, not an array of shape {np.shape(theta)}"
            )
        with np.errstate(over="ignore"):
            self._fill(self._pieces(np.asarray(theta)))

    def write_thetas(self, thetas: Sequence[np.ndarray]) -> None:
        self._fill([np.transpose(theta) for theta in thetas])

    def _fill(self, pieces: list[np.ndarray]) -> None:
        layout, cells = self.layout, self.layout.cells
        for index, (view, piece) in enumerate(zip(self.views, pieces, strict=True)):
            view[cells.places if cells and not index else ...] = piece
        if cells and cells.runs:
            add, stride = callable_routine("sparse.running_sums", layout.precision), layout.strides[1]
            for first, count in cells.runs:
                add(self.buffer.address + first * stride, stride, count, layout.vectors[1])
            self.views[0][0] += self.views[0][cells.lowest].sum(axis=0)

    def read(self, is_gradient: bool = False) -> np.ndarray:
        theta, cells = np.empty(self.count), self.layout.cells
        pieces = self._pieces(theta)
        for index, (view, piece) in enumerate(zip(self.views, pieces, strict=True)):
            piece[...] = view[cells.places] if cells and not index else view
        if cells and not is_gradient:
            pieces[0][cells.sums] -= self.views[0][cells.places[cells.sums] - 1]
            pieces[0][0] -= self.views[0][cells.lowest].sum(axis=0)
        return theta
