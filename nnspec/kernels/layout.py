"""A network -> where its weights lie in memory.

A layer's weights are Theta transposed: a row of biases, then a row for each input. Rows are padded with
zeros to whole vectors. Read in order without the padding, they are the course's unrolled vector.

A first layer that takes features is the exception. Its plain values come first, then the categories, then the
ramps. A feature's pivot is the position along its ramps that adds nothing to z. Its ramps are stored as two
runs that lead away from the pivot, each row holding the sum of its run's weights up to it. What the ramps
below the pivot add to z when they are all 1 is moved into the biases.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from nnspec.ir.network import Network
from nnspec.kernels.arena import Arena, Buffer, divide_up, round_up
from nnspec.kernels.examples import Expansion
from nnspec.kernels.host import CACHE_LINE, ITEM_BYTES, host
from nnspec.kernels.rescale import Rescale
from nnspec.kernels.routines import callable_routine
from nnspec.kernels.tables import ONE_HOT, RAMPS, SKIP_VECTORS, VALUE, FeatureTable, Panel
from nnspec.maths.activations import RELU

_PANEL_ROWS = 100  # a strip of a gradient that is scattered into stays in the first cache
_KINDS = {"value": VALUE, "one_hot": ONE_HOT, "ramps": RAMPS}
_BLOCK_UNIT = 48  # rows: a multiple of every tile's height and every vector's lanes
_CACHED_BYTES = 256 * 1024  # half of a small second cache
_ENDS, _TURNING = 6, 6  # multiply-adds for a vector: to start and store its sum, and to transpose it
_MANY_INPUTS = 128
# From how many vectors and inputs on it pays to skip zeros, and the share of a product's time that is left.
_SKIPPING, _SKIPPING_WIDE = (SKIP_VECTORS, 48, 0.6), (2 * SKIP_VECTORS, 128, 0.8)


class FeatureLayout:
    """Where each feature's rows lie in the first layer's weights."""

    def __init__(self, expansion: Expansion, pivots: Sequence[int] | None = None) -> None:
        kinds = [_KINDS[kind] for kind in expansion.kinds]
        widths = expansion.widths
        if any(width < 1 or (kind == VALUE and width > 1) for kind, width in zip(kinds, widths, strict=True)):
            raise ValueError("a value stands for one unit, and any other feature for at least one")
        if pivots is None:
            pivots = [0] * len(kinds)
        pivots = [int(pivot) if kind == RAMPS else 0 for pivot, kind in zip(pivots, kinds, strict=True)]
        if not all(0 <= pivot <= width for pivot, width in zip(pivots, widths, strict=True)):
            raise ValueError("a pivot must lie within its feature's ramps")
        self.columns = sorted(range(len(kinds)), key=kinds.__getitem__)  # the features in their stored order
        *firsts, self.units = accumulate((widths[column] for column in self.columns), initial=0)
        if self.units > 2**24:
            raise ValueError("features can stand for no more units than float32 can count")
        features = [
            FeatureTable(kinds[column], column, first, widths[column], pivots[column])
            for column, first in zip(self.columns, firsts, strict=True)
        ]
        self.table = (FeatureTable * len(features))(*features)
        self.shapes = np.array([(feature.first, feature.pivot, feature.width) for feature in features])
        self.values = kinds.count(VALUE)
        self.first_ramps = len(features) - kinds.count(RAMPS)
        self.entries = len(features) + kinds.count(RAMPS)  # in a row's list, where ramps take two
        self._place_rows(features)
        self._group_into_panels(features)

    def _place_rows(self, features: list[FeatureTable]) -> None:
        """Rows are counted from the biases' here."""
        self.runs: list[tuple[int, int]] = []  # of running sums: the first row, and how many
        self.lowest: list[int] = []  # the rows that hold the sum of all the ramps below a pivot
        places = [0]
        for feature in sorted(features, key=lambda feature: feature.column):
            first = 1 + feature.first
            middle = first + feature.pivot
            end = first + feature.width
            places += [*reversed(range(first, middle)), *range(middle, end)]
            if feature.kind == RAMPS and first < middle:
                self.runs.append((first, middle - first))
                self.lowest.append(middle - 1)
            if feature.kind == RAMPS and middle < end:
                self.runs.append((middle, end - middle))
        self.places = np.array(places)  # of each row of Theta1 transposed
        is_sum = np.zeros(len(places), bool)
        for first, count in self.runs:
            is_sum[first + 1 : first + count] = True
        self.sums = np.flatnonzero(is_sum[self.places])  # the rows of Theta1 transposed that are sums

    def _group_into_panels(self, features: list[FeatureTable]) -> None:
        """Those after the plain values."""
        self.panels: list[Panel] = []
        bounds = []
        entry = self.values
        for number, feature in enumerate(features[self.values :], self.values):
            if not self.panels or self.panels[-1].count + feature.width > _PANEL_ROWS:
                self.panels.append(Panel(first=feature.first, number=len(self.panels), first_feature=number))
                bounds.append(entry)
            self.panels[-1].count += feature.width
            self.panels[-1].features += 1
            entry += 2 if feature.kind == RAMPS else 1
        self.bounds = np.array([*bounds, entry], np.int32)  # of each panel's entries in a row's list


class WeightLayout:
    """The sizes of a network in vectors and bytes. Its lists of sizes have the inputs' first."""

    def __init__(
        self,
        network: Network,
        expansion: Expansion | None = None,
        zero_inputs: bool = True,
        pivots: Sequence[int] | None = None,
    ) -> None:
        self.precision = network.precision or "float64"
        self.item = ITEM_BYTES[self.precision]
        self.lanes = host().lanes(self.precision)
        self.sizes, self.activations = network.sizes, network.activations
        if len(self.sizes) < 2 or min(self.sizes) < 1:
            raise ValueError(f"a network needs inputs and layers of at least one unit, not {self.sizes}")
        if any(activation.formula is None for activation in self.activations[:-1]):
            raise ValueError("only the last layer can be softmax")
        self.weight_count = network.weight_count
        self.strides = [self.stride(size) for size in self.sizes]
        self.columns = self.sizes[0]  # of a row of inputs
        self.features = None
        if expansion and set(expansion.kinds) != {"value"}:
            self.columns = len(expansion.kinds)
            self.features = FeatureLayout(expansion, pivots)
            self.strides[0] = self.stride(self.columns)
            if self.features.units != self.sizes[0]:
                raise ValueError(f"this network has {self.sizes[0]} inputs, not {self.features.units}")
        layer_bytes = (
            round_up((1 + round_up(fan_in, self.lanes)) * stride, CACHE_LINE)
            for fan_in, stride in zip(self.sizes, self.strides[1:], strict=False)
        )
        *self.offsets, self.weight_bytes = accumulate(layer_bytes, initial=0)
        self.vectors = [divide_up(units, self.lanes) for units in self.sizes]
        # Whether each layer's values may hold enough zeros to skip.
        self.has_zeros = [zero_inputs, *(activation == RELU for activation in self.activations[:-1]), False]
        self.whole_vectors = [self._whole_vectors(index) for index in range(len(self.activations))]
        self.row_bytes = self.strides[0] + 2 * sum(self.strides[1:])  # of working memory
        # Short rows that come in order are fetched well enough by the processor itself.
        self.has_long_rows = self.strides[0] > 2 * CACHE_LINE
        # The bytes of weights that a row is multiplied by. An entry of a list costs as much as three.
        self.row_work = self.weight_bytes
        if self.features:
            rows = 3 * self.features.entries - 2 * self.features.values
            self.row_work += (rows - self.sizes[0]) * self.strides[1]

    def check_inputs(self, inputs: np.ndarray) -> None:
        if inputs.ndim != 2 or inputs.shape[1] != self.columns:
            raise ValueError(f"expected rows of {self.columns} inputs, not an array of shape {inputs.shape}")

    def check_rescale(self, rescale: Rescale | None) -> None:
        if rescale and len(rescale.center) != self.columns:
            raise ValueError(f"this network has {self.columns} inputs, but {len(rescale.center)} are scaled")

    def stride(self, count: int) -> int:
        size = round_up(count, self.lanes) * self.item
        # Rows a large power of two apart would fall on a few sets of the cache.
        return size + CACHE_LINE if size >= 512 and size % 256 == 0 else size

    def _whole_vectors(self, index: int) -> int:
        """All of a layer's vectors, or one fewer if dot products for its last few units take less time."""
        fan_in, units = self.sizes[index : index + 2]
        vectors = self.vectors[index + 1]
        if index == 0 and self.features:
            return vectors
        # A narrow strip that skips zeros waits on its sums, so one more vector costs it nothing.
        if index > 0 and self.has_zeros[index] and SKIP_VECTORS <= vectors < 8:
            return vectors
        leftover = units % self.lanes
        dots = leftover * (self.vectors[index] + 8)  # in multiply-adds; adding up the lanes costs about 8
        return vectors - 1 if 0 < dots < 0.75 * fan_in else vectors

    @cached_property
    def first_in_lines(self) -> int:
        """From which layer on prediction is quickest with a row in each lane, and a line for each unit."""
        lanes, sizes, vectors = self.lanes, self.sizes, self.vectors
        least_vectors, least_inputs, share = _SKIPPING_WIDE if lanes * self.item > 32 else _SKIPPING
        by_rows, in_lines = [], []  # each layer's time for a row, in multiply-adds
        for index, (fan_in, units) in enumerate(pairwise(sizes)):
            own = vectors[index + 1]
            skips = self.has_zeros[index] and index > 0 and own >= least_vectors and fan_in >= least_inputs
            by_rows.append((fan_in * (share if skips else 1) + _ENDS) * own)
            in_lines.append((fan_in + _ENDS) * units / lanes)
        # Only by rows can features and zero inputs be skipped, and long rows be read from memory in time.
        firsts = range(1 if self.features or sizes[0] > _MANY_INPUTS else 0, len(sizes))
        return min(firsts, key=lambda at: sum(by_rows[:at]) + _TURNING * vectors[at] + sum(in_lines[at:]))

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


class StoredWeights:
    """One set of numbers shaped like the weights."""

    def __init__(self, layout: WeightLayout) -> None:
        self.layout = layout
        self.count = layout.weight_count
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

    def write_each(self, numbers: np.ndarray) -> None:
        """A number about each weight, in its place and with no running sums."""
        self._place(self._pieces(numbers))

    def write_thetas(self, thetas: Sequence[np.ndarray]) -> None:
        self._fill([np.transpose(theta) for theta in thetas])

    def _place(self, pieces: list[np.ndarray]) -> None:
        features = self.layout.features
        for index, (view, piece) in enumerate(zip(self.views, pieces, strict=True)):
            if features and index == 0:
                view[features.places] = piece
            else:
                view[...] = piece

    def _fill(self, pieces: list[np.ndarray]) -> None:
        layout = self.layout
        features = layout.features
        self._place(pieces)
        if features and features.runs:
            add = callable_routine("sparse.running_sums", layout.precision)
            stride = layout.strides[1]
            for first, count in features.runs:
                add(self.buffer.address + first * stride, stride, count, layout.vectors[1])
            self.views[0][0] += self.views[0][features.lowest].sum(axis=0)

    def read(self, is_gradient: bool = False) -> np.ndarray:
        """Unrolled. A gradient holds no running sums."""
        features = self.layout.features
        theta = np.empty(self.count)
        pieces = self._pieces(theta)
        for index, (view, piece) in enumerate(zip(self.views, pieces, strict=True)):
            piece[...] = view[features.places] if features and index == 0 else view
        if features and not is_gradient:
            pieces[0][features.sums] -= self.views[0][features.places[features.sums] - 1]
            pieces[0][0] -= self.views[0][features.lowest].sum(axis=0)
        return theta
