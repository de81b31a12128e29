"""A network's weights -> the memory that its rows pass through, and the tables that tell the kernels so."""

import ctypes
from typing import Literal

import numpy as np

from nnspec.kernels.arena import APART, Arena, Buffer, address_of, round_up
from nnspec.kernels.cells import Cells
from nnspec.kernels.host import CACHE_LINE
from nnspec.kernels.layout import Weights
from nnspec.kernels.routines import routine
from nnspec.kernels.tables import MASK_ROWS, SKIP_DEPTH, SKIP_STEPS, SKIP_VECTORS, LayerTable, Plan, Queue

# "inspect" trains too, but keeps z instead of writing g'(z) over it.
Purpose = Literal["predict", "train", "inspect"]


class Workspace:
    """Working memory for `rows` rows, and a plan for each thread that points at it and at `weights`."""

    def __init__(
        self,
        weights: Weights,
        purpose: Purpose,
        rows: int,
        block: int,
        threads: int = 1,
        far_inputs: bool = False,
        drops: bool = False,
    ) -> None:
        self.layout = layout = weights.layout
        self.arena, self.rows, self._purpose = Arena(), round_up(rows, layout.lanes), purpose
        precision, take = layout.precision, self.arena.take
        self.dense = self._product("product")
        self._transposed_bytes = 0
        layers = [self._layer(index, drops) for index in range(len(layout.activations))]
        self._signals = [self._place_signals(*pair) for pair in zip(layers, [*layers[1:], None], strict=True)]
        self.layers = (LayerTable * len(layers))(*layers)
        has_leftovers = any(layer.whole < layer.vectors for layer in layers)
        shared = Plan(
            lanes=layout.lanes,
            item=layout.item,
            depth=len(layers),
            layers=ctypes.addressof(self.layers),
            weights=weights.buffer.address,
            block=block,
            zeros=take(max(layout.strides)).address,
            line_stride=layout.stride(block),
            far_inputs=far_inputs,
            multiply=self.dense,
            dots=routine("dots.multiply", precision) if has_leftovers else 0,
            transpose=routine("moving.transpose", precision),
        )
        if layout.cells:
            self._place_lists(shared, layout.cells)
        products = {each for layer in layers for each in (layer.multiply_inputs, layer.multiply_deltas)}
        packs = purpose != "predict" and products != {self.dense}
        self.plans = (Plan * threads)(*[shared] * threads)
        line_bytes = layout.vectors[-1] * layout.lanes * shared.line_stride
        for plan in self.plans:
            take(APART * (threads > 1))
            plan.transposed = take(self._transposed_bytes).address
            plan.lines, plan.targets = take(line_bytes).address, take(line_bytes).address
            plan.row_weights = take(plan.line_stride).address
            plan.queue, plan.masks = take(ctypes.sizeof(Queue)).address, take(8 * MASK_ROWS).address
            plan.packed = take(MASK_ROWS * SKIP_STEPS * layout.item).address if packs else 0
        take(APART * (threads > 1))

    def _product(self, module: str) -> int:
        return routine(f"{module}.multiply", self.layout.precision, any(self.layout.has_zeros[1:]))

    def _layer(self, index: int, drops: bool) -> LayerTable:
        layout, learns = self.layout, self._purpose != "predict"
        fan_in, units = layout.sizes[index : index + 2]
        zero_inputs, is_relu = layout.has_zeros[index : index + 2]
        layer = LayerTable(fan_in, units, layout.vectors[index + 1], layout.strides[index + 1])
        layer.offset, layer.whole = layout.offsets[index], layout.whole[index]
        layer.first_by_unit, layer.transposed_stride = layer.vectors, layout.stride(fan_in)
        first, size = 0 if index and learns else layer.whole, layout.lanes * layer.transposed_stride
        layer.transposed = self._transposed_bytes - first * size
        self._transposed_bytes += round_up((layer.vectors - first) * size, CACHE_LINE)

        def product(has_zeros: bool, vectors: int, depth: int) -> int:
            skips = has_zeros and vectors >= SKIP_VECTORS and depth >= SKIP_DEPTH
            return self._product("skipping") if skips and (index or not layout.cells) else self.dense

        layer.multiply_inputs = product(zero_inputs, layer.whole, fan_in)
        layer.multiply_deltas = product(is_relu and learns, layout.vectors[index], units)
        layer.rectified = is_relu and not drops and self._purpose != "inspect"
        if not layer.rectified and index < len(layout.activations) - 1:
            formula = layout.activations[index].formula
            layer.activate = routine("activating.activate", layout.precision, formula, learns, drops)
        return layer

    def _place_signals(self, layer: LayerTable, above: LayerTable | None) -> dict[str, Buffer]:
        """They share memory wherever one is finished with when the next is written."""
        size, take = self.rows * layer.stride, self.arena.take
        z = a = delta = slopes = take(size)
        if self._purpose == "inspect":
            delta = slopes = take(size)
        if self._purpose != "predict" and above:
            a = z if layer.rectified else take(size)
            # A product that skips zeros keeps partial sums in delta, so the slopes cannot wait there.
            if layer.rectified or above.multiply_deltas != self.dense:
                delta = take(size)
        layer.z, layer.a, layer.delta, layer.slopes = z.address, a.address, delta.address, slopes.address
        return {"z": z, "a": a, "delta": delta}

    def _place_lists(self, plan: Plan, cells: Cells) -> None:
        layout, take = self.layout, self.arena.take
        plan.cells, plan.cell_count = ctypes.addressof(cells.table), len(cells.table)
        plan.values, plan.first_ramps = cells.values, cells.first_ramps
        plan.bounds, plan.sparse_panels = address_of(cells.bounds), len(cells.panels)
        # Spare lanes follow each part, since the last vector of cells spills over.
        plan.shape_stride = layout.stride(layout.columns + layout.lanes)
        shapes = take(3 * plan.shape_stride)
        shapes.matrix(layout.precision, 3, layout.columns, plan.shape_stride).T[...] = cells.shapes
        entries = cells.entries + 2 * layout.lanes
        plan.shapes, plan.sorted_cells = shapes.address, entries * layout.item
        plan.list_stride = layout.stride(entries + layout.columns - cells.values + layout.lanes)
        plan.indices, plan.factors = (take(self.rows * plan.list_stride).address for _ in range(2))
        plan.list_entries = routine("sparse.list_cells", layout.precision)
        plan.multiply_sparse = routine("sparse.multiply", layout.precision, False)

    def reserve_inputs(self, half: int = 0) -> None:
        """For inputs that cannot be read in place. With `half`, the later columns get rows of their own."""
        layout, take = self.layout, self.arena.take
        stride = layout.stride(half or layout.columns)
        x = take(self.rows * stride * (2 if half else 1)).address
        halves = [take(self.rows * layout.strides[1]).address if half else 0 for _ in range(2)]
        for plan in self.plans:
            plan.x, plan.x_stride, plan.first_half, plan.second_half = x, stride, *halves
            plan.join = routine("moving.join", layout.precision) if half else 0

    def signal(self, name: str, index: int, rows: int) -> np.ndarray:
        """A view of a layer's "z", "a" or "delta"."""
        layer = self.layers[index]
        return self._signals[index][name].matrix(self.layout.precision, rows, layer.units, layer.stride)
