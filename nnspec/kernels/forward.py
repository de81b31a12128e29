"""A network, its weights and rows of inputs -> the last layer's values."""

import ctypes
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nnspec.ir.network import Network
from nnspec.kernels.arena import address_of, round_up
from nnspec.kernels.host import CACHE_LINE
from nnspec.kernels.plan import Layout, Weights, Workspace
from nnspec.kernels.rescale import Rescale, readable, reading_precision, row_chunks
from nnspec.kernels.routines import callable_routine, routine
from nnspec.kernels.tables import Prediction
from nnspec.kernels.threads import parallel_map
from nnspec.maths.activations import LINEAR

_THREAD_WORK = 6_000_000  # multiply-adds that repay waking a helper
_MOST_CHUNK_WORK = 400_000_000
_ROW_OVERHEAD = 300  # what a row costs beside its products, in multiply-adds


class _Station:
    """What one thread needs to predict from inputs of one precision."""

    def __init__(self, layout: Layout, weights: Weights, rescale: Rescale | None, given: str) -> None:
        self.workspace = space = Workspace(
            layout,
            weights.buffer,
            "predict",
            layout.block,
            layout.block,
            far_inputs=layout.strides[0] > 2 * CACHE_LINE,
        )
        unload = routine("moving.unload", layout.precision)
        self.job = Prediction(plan=ctypes.addressof(space.plans), unload=unload)
        if rescale:
            request, table = rescale.compiled(given, layout.precision)
            self.job.rescale, self.job.scaling = routine(*request), ctypes.addressof(table)
            space.reserve_inputs()
        self.run = callable_routine("passes.predict")
        # Copying one row through buffers at known addresses is quicker than asking NumPy for two addresses.
        self.row, self.result = (
            np.empty((1, layout.sizes[0]), given),
            np.empty((1, layout.sizes[-1]), layout.precision),
        )
        self.row_job = Prediction.from_buffer_copy(self.job)
        _aim(self.row_job, self.row, self.result)
        self.row_job_address = ctypes.addressof(self.row_job)


def _aim(job: Prediction, inputs: np.ndarray, outputs: np.ndarray) -> None:
    job.inputs, job.input_stride, job.rows = address_of(inputs), inputs.strides[0], len(inputs)
    job.outputs = address_of(outputs)


class Forward:
    """Safe to call from several threads. With `rescale`, it takes raw numbers."""

    def __init__(
        self, network: Network, thetas: Sequence[np.ndarray], rescale: Rescale | None = None
    ) -> None:
        self._layout, self._rescale = Layout(network), rescale
        if [np.shape(theta) for theta in thetas] != network.shapes:
            raise ValueError(f"this network's weights have the shapes {network.shapes}")
        if rescale and len(rescale.center) != network.inputs:
            raise ValueError(
                f"this network has {network.inputs} inputs, but {len(rescale.center)} are scaled"
            )
        self._weights = Weights(self._layout)
        for view, theta in zip(self._weights.views, thetas, strict=True):
            view[...] = np.transpose(theta)
        self._one_row = (1, network.inputs)
        self._idle: dict[np.dtype, list[_Station]] = {}

    def outputs(self, inputs: np.ndarray) -> np.ndarray:
        return self.checked_outputs(inputs)[0]

    def checked_outputs(self, inputs: np.ndarray) -> tuple[np.ndarray, bool]:
        """Also whether `rescale` met an unusual cell."""
        if inputs.shape == self._one_row:
            dtype = inputs.dtype
            station = self._station(dtype)
            station.row[...] = inputs
            unusual = station.run(station.row_job_address)
            outputs = station.result.copy()
            self._idle[dtype].append(station)
            return outputs, unusual != 0
        layout = self._layout
        if inputs.ndim != 2 or inputs.shape[1] != layout.sizes[0]:
            raise ValueError(
                f"expected rows of {layout.sizes[0]} inputs, not an array of shape {inputs.shape}"
            )
        outputs = np.empty((len(inputs), layout.sizes[-1]), layout.precision)

        def predict(chunk: slice) -> int:
            station = self._station(inputs.dtype)
            rows = readable(inputs[chunk], station.row.dtype.name)
            _aim(station.job, rows, outputs[chunk])
            unusual = station.run(ctypes.addressof(station.job))
            self._idle[inputs.dtype].append(station)
            return unusual

        row_work = layout.weight_bytes // 4 + _ROW_OVERHEAD
        chunk_work = min(max(len(inputs) * row_work // 16, _THREAD_WORK), _MOST_CHUNK_WORK)
        chunks = row_chunks(len(inputs), round_up(chunk_work // row_work + 1, layout.block))
        return outputs, any(parallel_map(predict, chunks))

    def _station(self, dtype: np.dtype) -> _Station:
        try:
            return self._idle[dtype].pop()
        except (KeyError, IndexError):
            given = reading_precision(dtype)
            self._idle.setdefault(dtype, [])
            return _Station(
                self._layout, self._weights, self._rescale, given if self._rescale else self._layout.precision
            )


def layer_values(
    network: Network, thetas: Sequence[np.ndarray], inputs: np.ndarray, before_activation: bool = False
) -> list[np.ndarray]:
    """a, or z, for every layer after the inputs."""
    values = []
    for layer, theta in zip(network.layers, thetas, strict=True):
        alone = replace(network, inputs=inputs.shape[-1], layers=(layer,))
        if before_activation:
            bare = replace(alone, layers=(replace(layer, activation=LINEAR),))
            values.append(Forward(bare, [theta]).outputs(inputs))
        inputs = Forward(alone, [theta]).outputs(inputs)
        if not before_activation:
            values.append(inputs)
    return values
