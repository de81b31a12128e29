"""A bound network -> where its numbers lie in memory, and the tables that tell the kernels so.

A layer's weights are Theta transposed: a row of biases, then a row for each input. Rows are padded with
zeros to whole vectors. Read in order without the padding, they are the course's unrolled vector.
A first layer that takes cells is the exception; see `cells.py`.
"""

import ctypes
from collections.abc import Sequence
from itertools import accumulate
from typing import Literal

import numpy as np

from nnspec.ir.network import Network
from nnspec.kernels.arena import Arena, Buffer, address_of, round_up
from nnspec.kernels.cells import Cells
from nnspec.kernels.expansion import Expansion
from nnspec.kernels.host import CACHE_LINE, ITEM_BYTES, host
from nnspec.kernels.routines import callable_routine, routine
from nnspec.kernels.tables import (
    MASK_ROWS,
    SKIP_DEPTH,
    SKIP_VECTORS,
    LayerTable,
    Plan,
)
from nnspec.maths.activations import RELU

# "inspect" trains too, but keeps z instead of writing g'(z) over it.
Purpose = Literal["predict", "train", "inspect"]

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
            self.row_work += (3 * self.cells.entries - 2 * self.cells.values - self.sizes[0]) * self.strides[
                1
            ]

    def stride(self, count: int) -> int:
        size = round_up(count, self.lanes) * self.item
        # Rows a large power of two apart would fall on a few sets of the cache.
        return size + CACHE_LINE if size >= 512 and size % 256 == 0 else size

    def _whole_vectors(self, index: int) -> int:
        """All of a layer's vectors, or one fewer if dot products for its last few units take less time."""
        fan_in, vectors, leftover = (
            self.sizes[index],
            self.vectors[index + 1],
            self.sizes[index + 1] % self.lanes,
        )
        # A narrow strip that skips zeros waits on its sums, so one more vector costs it nothing.
        is_free = self.has_zeros[index] and SKIP_VECTORS <= vectors < 8 if index else self.cells
        return vectors - (not is_free and 0 < leftover * (self.vectors[index] + 8) < 0.75 * fan_in)

    @property
    def block(self) -> int:
        """Rows to take at once: few enough to stay in cache, and enough to repay reading the weights."""
        if self.weight_bytes > _CACHED_BYTES:
            return 4 * _BLOCK_UNIT
        return _BLOCK_UNIT * min(3, max(1, _CACHED_BYTES // (_BLOCK_UNIT * self.row_bytes)))

    def views(self, buffer: Buffer) -> list[np.ndarray]:
        """Each layer's Theta transposed, within a buffer shaped like the weights."""
        layers = zip(self.sizes, self.sizes[1:], self.strides[1:], self.offsets, strict=False)
        return [buffer.matrix(self.precision, 1 + fan_in, *rest) for fan_in, *rest in layers]


class Workspace:
    """Working memory for `rows` rows, and a plan for each thread that points at it and at `weights`."""

    def __init__(
        self,
        weights: "Weights",
        purpose: Purpose,
        rows: int,
        block: int,
        threads: int = 1,
        far_inputs: bool = False,
        dropout: bool = False,
    ) -> None:
        self.layout = layout = weights.layout
        self.arena = Arena()
        self.rows = rows = round_up(rows, layout.lanes)
        precision, sizes, strides, take = layout.precision, layout.sizes, layout.strides, self.arena.take
        self.layers = (LayerTable * (len(sizes) - 1))()
        self._signals: list[dict[str, Buffer]] = []
        learning, rectifies = purpose != "predict", any(layout.has_zeros[1:])
        transposed_bytes = 0
        self.dense = routine("product.multiply", precision, rectifies)

        def product(has_zeros: bool, vectors: int, depth: int) -> int:
            skips = has_zeros and vectors >= SKIP_VECTORS and depth >= SKIP_DEPTH
            return routine("skipping.multiply", precision, rectifies) if skips else self.dense

        for index, (layer, activation) in enumerate(zip(self.layers, layout.activations, strict=True)):
            layer.fan_in, layer.units, layer.stride = sizes[index], sizes[index + 1], strides[index + 1]
            layer.vectors, layer.whole, layer.offset = (
                layout.vectors[index + 1],
                layout.whole[index],
                layout.offsets[index],
            )
            layer.first_turned, layer.transposed_stride = layer.vectors, layout.stride(layer.fan_in)
            first, group_bytes = (
                0 if index and learning else layer.whole,
                layout.lanes * layer.transposed_stride,
            )
            layer.transposed = transposed_bytes - first * group_bytes
            transposed_bytes += round_up((layer.vectors - first) * group_bytes, CACHE_LINE)
            has_zeros, is_dense = layout.has_zeros[index : index + 2], index or not layout.cells
            layer.multiply_inputs = product(has_zeros[0] and is_dense, layer.whole, layer.fan_in)
            layer.multiply_deltas = product(
                has_zeros[1] and is_dense and learning, layout.vectors[index], layer.units
            )
            layer.rectified = has_zeros[1] and not dropout and purpose != "inspect"
            if not layer.rectified and index < len(self.layers) - 1:
                layer.activate = routine(
                    "activating.activate", precision, activation.formula, learning, dropout
                )
        for index, layer in enumerate(self.layers):
            z = a = delta = slopes = take(rows * layer.stride)
            if learning and layer.activate:
                a = take(rows * layer.stride)
            if purpose == "inspect":
                delta = slopes = take(rows * layer.stride)
            # A product that skips zeros keeps partial sums in delta, so the slopes cannot wait there.
            above = self.layers[index + 1] if index + 1 < len(self.layers) else None
            if learning and above and (layer.rectified or above.multiply_deltas != self.dense):
                delta = take(rows * layer.stride)
            layer.z, layer.a, layer.delta, layer.slopes = z.address, a.address, delta.address, slopes.address
            self._signals.append({"z": z, "a": a, "delta": delta})
        line_stride, zeros = layout.stride(block), take(max(strides)).address
        leftovers = any(layer.whole < layer.vectors for layer in self.layers)
        line_bytes = round_up(sizes[-1], layout.lanes) * line_stride
        self.plans = (Plan * threads)()
        for thread in range(threads):
            self.plans[thread] = Plan(
                lanes=layout.lanes,
                item=layout.item,
                depth=len(self.layers),
                layers=ctypes.addressof(self.layers),
                weights=weights.buffer.address,
                transposed=take(transposed_bytes).address,
                block=block,
                x_stride=strides[0],
                zeros=zeros,
                lines=take(line_bytes).address,
                targets=take(line_bytes).address,
                row_weights=take(line_stride).address,
                line_stride=line_stride,
                queue=take(2 * CACHE_LINE).address,
                row_bytes=layout.columns * layout.item * far_inputs,
                masks=take(8 * MASK_ROWS).address,
                multiply=self.dense,
                dots=routine("product.dots", precision) if leftovers else 0,
                transpose=routine("moving.transpose", precision),
            )

        if cells := layout.cells:
            sorted_cells = cells.entries + 2 * layout.lanes
            stride = layout.stride(sorted_cells + layout.columns - cells.values + layout.lanes)
            shape_stride = layout.stride(layout.columns + layout.lanes)
            shapes = take(3 * shape_stride)
            shapes.matrix(precision, 3, layout.columns, shape_stride).T[...] = cells.shapes
            indices, factors = take(rows * stride).address, take(rows * stride).address
            for plan in self.plans:
                plan.cells, plan.cell_count = ctypes.addressof(cells.table), len(cells.table)
                plan.values, plan.first_ramps = cells.values, cells.first_ramps
                plan.shapes, plan.shape_stride = shapes.address, shape_stride
                plan.sorted_cells = sorted_cells * layout.item
                plan.indices, plan.factors, plan.list_stride = indices, factors, stride
                plan.bounds, plan.sparse_panels = address_of(cells.bounds), len(cells.panels)
                plan.list_entries = routine("sparse.list_cells", precision)
                plan.multiply_sparse = routine("sparse.multiply", precision, False)

    def reserve_inputs(self) -> None:
        """For inputs that cannot be read in place."""
        address = self.arena.take(self.rows * self.layout.strides[0]).address
        for plan in self.plans:
            plan.x = address

    def signal(self, name: str, index: int, rows: int) -> np.ndarray:
        """A view of a layer's "z", "a" or "delta"."""
        layer = self.layers[index]
        return self._signals[index][name].matrix(self.layout.precision, rows, layer.units, layer.stride)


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
