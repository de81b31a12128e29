"""A network's weights -> the memory that its rows pass through, and the tables that tell the kernels so."""

import ctypes
from typing import Literal

import numpy as np

from nnspec.kernels.arena import APART, Arena, Buffer, address_of, round_up
from nnspec.kernels.host import CACHE_LINE
from nnspec.kernels.layout import FeatureLayout, StoredWeights
from nnspec.kernels.routines import routine
from nnspec.kernels.tables import (
    MASK_ROWS,
    SKIP_DEPTH,
    SKIP_STEPS,
    SKIP_VECTORS,
    LayerTable,
    NetworkTable,
    Queue,
)

# "inspect" trains too, but keeps z instead of writing g'(z) over it.
Purpose = Literal["predict", "train", "inspect"]


class Workspace:
    """Working memory for `rows` rows, and a table for each thread that points at it and at `weights`."""

    def __init__(
        self,
        weights: StoredWeights,
        purpose: Purpose,
        rows: int,
        block: int,
        threads: int = 1,
        far_inputs: bool = False,
        drops: bool = False,
    ) -> None:
        self.layout = layout = weights.layout
        self.rows = round_up(rows, layout.lanes)
        self.arena = Arena()
        self._purpose = purpose
        precision = layout.precision
        take = self.arena.take
        self.dense = self._product("product")
        self._transposed_bytes = 0
        layers = [self._layer(index, drops) for index in range(len(layout.activations))]
        self._signals = [self._place_signals(*pair) for pair in zip(layers, [*layers[1:], None], strict=True)]
        self.layers = (LayerTable * len(layers))(*layers)
        has_leftovers = any(layer.whole_vectors < layer.vectors for layer in layers)
        shared = NetworkTable(
            lanes=layout.lanes,
            item=layout.item,
            depth=len(layers),
            layers=ctypes.addressof(self.layers),
            weights=weights.buffer.address,
            block=block,
            zeros=take(max(*layout.strides, layout.stride(block))).address,
            line_stride=layout.stride(block),
            far_inputs=far_inputs,
            multiply=self.dense,
            dots=routine("product.dots", precision) if has_leftovers else 0,
            transpose=routine("moving.transpose", precision),
        )
        if layout.features:
            self._place_lists(shared, layout.features)
        self.nets = (NetworkTable * threads)(*[shared] * threads)
        self._place_private_memory()
        if purpose == "predict":
            self._place_lines(self.nets[0])

    def _place_lines(self, net: NetworkTable) -> None:
        layout = self.layout
        net.first_in_lines = layout.first_in_lines
        count = 1 + max(layout.vectors[layout.first_in_lines :]) * layout.lanes
        buffers = [self.arena.take(count * net.line_stride) for _ in range(2)]
        for each in buffers:
            each.matrix(layout.precision, 1, net.block, net.line_stride)[...] = 1
        net.even_lines, net.odd_lines = (each.address for each in buffers)

    def _place_private_memory(self) -> None:
        """What each thread has to itself."""
        layout = self.layout
        take = self.arena.take
        products = {each for layer in self.layers for each in (layer.multiply_inputs, layer.multiply_deltas)}
        packs = self._purpose != "predict" and products != {self.dense}
        apart = APART if len(self.nets) > 1 else 0
        for net in self.nets:
            take(apart)
            net.transposed = take(self._transposed_bytes).address
            line_bytes = layout.vectors[-1] * layout.lanes * net.line_stride
            net.lines = take(line_bytes).address
            net.targets = take(line_bytes).address
            net.row_weights = take(net.line_stride).address
            net.queue = take(ctypes.sizeof(Queue)).address
            net.masks = take(8 * MASK_ROWS).address
            net.packed = take(MASK_ROWS * SKIP_STEPS * layout.item).address if packs else 0
        take(apart)

    def _product(self, module: str) -> int:
        return routine(f"{module}.multiply", self.layout.precision, any(self.layout.has_zeros[1:]))

    def _layer(self, index: int, drops: bool) -> LayerTable:
        layout = self.layout
        learns = self._purpose != "predict"
        fan_in, units = layout.sizes[index : index + 2]
        zero_inputs, is_relu = layout.has_zeros[index : index + 2]
        layer = LayerTable(
            fan_in=fan_in,
            units=units,
            vectors=layout.vectors[index + 1],
            stride=layout.strides[index + 1],
            offset=layout.offsets[index],
            whole_vectors=layout.whole_vectors[index],
            first_by_unit=layout.vectors[index + 1],
            transposed_stride=layout.stride(fan_in),
        )
        if not learns and index >= layout.first_in_lines:  # a lone row is summed in the order of many
            layer.whole_vectors = layer.vectors
        # Carrying delta backwards needs all the units transposed, and the forward pass only those left over.
        first_vector = 0 if learns and index > 0 else layer.whole_vectors
        vector_bytes = layout.lanes * layer.transposed_stride
        layer.transposed = self._transposed_bytes - first_vector * vector_bytes
        self._transposed_bytes += round_up((layer.vectors - first_vector) * vector_bytes, CACHE_LINE)

        def product(has_zeros: bool, vectors: int, depth: int) -> int:
            is_sparse = index == 0 and layout.features
            skips = has_zeros and vectors >= SKIP_VECTORS and depth >= SKIP_DEPTH
            return self._product("skipping") if skips and not is_sparse else self.dense

        layer.multiply_inputs = product(zero_inputs, layer.whole_vectors, fan_in)
        layer.multiply_deltas = product(is_relu and learns, layout.vectors[index], units)
        layer.rectified = is_relu and not drops and self._purpose != "inspect"
        if not layer.rectified and index < len(layout.activations) - 1:
            formula = layout.activations[index].formula
            layer.activate = routine("formulas.activate", layout.precision, formula, learns, drops)
        return layer

    def _place_signals(self, layer: LayerTable, above: LayerTable | None) -> dict[str, Buffer]:
        """They share memory wherever one is finished with when the next is written."""
        size = self.rows * layer.stride
        take = self.arena.take
        z = a = delta = derivatives = take(size)
        if self._purpose == "inspect":
            delta = derivatives = take(size)
        if self._purpose != "predict" and above:
            a = z if layer.rectified else take(size)
            # A product that skips zeros keeps partial sums in delta, so the derivatives cannot wait there.
            if layer.rectified or above.multiply_deltas != self.dense:
                delta = take(size)
        layer.z = z.address
        layer.a = a.address
        layer.delta = delta.address
        layer.derivatives = derivatives.address
        return {"z": z, "a": a, "delta": delta}

    def _place_lists(self, net: NetworkTable, features: FeatureLayout) -> None:
        """For a sparse first layer."""
        layout = self.layout
        take = self.arena.take
        net.features = ctypes.addressof(features.table)
        net.feature_count = len(features.table)
        net.values = features.values
        net.first_ramps = features.first_ramps
        net.bounds = address_of(features.bounds)
        net.sparse_panels = len(features.panels)
        # Spare lanes follow each part, since the last vector of features spills over.
        net.shape_stride = layout.stride(layout.columns + layout.lanes)
        shapes = take(3 * net.shape_stride)
        shapes.matrix(layout.precision, 3, layout.columns, net.shape_stride).T[...] = features.shapes
        net.shapes = shapes.address
        entries = features.entries + 2 * layout.lanes
        net.sorted_features = entries * layout.item
        net.list_stride = layout.stride(entries + layout.columns - features.values + layout.lanes)
        net.indices = take(self.rows * net.list_stride).address
        net.factors = take(self.rows * net.list_stride).address
        net.list_entries = routine("sparse.list_features", layout.precision)
        net.multiply_sparse = routine("sparse.multiply", layout.precision, False)

    def reserve_inputs(self, half: int = 0) -> None:
        """For inputs that cannot be read in place. With `half`, the later columns get rows of their own."""
        layout = self.layout
        stride = layout.stride(half or layout.columns)
        x = self.arena.take(self.rows * stride * (2 if half else 1)).address
        for net in self.nets:
            net.x, net.x_stride = x, stride
        if half:
            halves = [self.arena.take(self.rows * layout.strides[1]).address for _ in range(2)]
            for net in self.nets:
                net.first_half, net.second_half = halves
                net.join = routine("moving.join", layout.precision)

    def signal(self, name: str, index: int, rows: int) -> np.ndarray:
        """A view of a layer's "z", "a" or "delta"."""
        layer = self.layers[index]
        return self._signals[index][name].matrix(self.layout.precision, rows, layer.units, layer.stride)
