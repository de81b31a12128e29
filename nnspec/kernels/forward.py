"""A network, or a blend of several, and rows of inputs -> the last layer's values."""

import ctypes
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray  # looking it up in np would be 3% of a row's time

from nnspec.ir.model import Member
from nnspec.ir.network import Network
from nnspec.kernels.arena import address_of, round_up
from nnspec.kernels.examples import Expansion
from nnspec.kernels.layout import StoredWeights, WeightLayout
from nnspec.kernels.rescale import Rescale, readable, reading_precision, row_chunks
from nnspec.kernels.routines import callable_routine, routine
from nnspec.kernels.tables import COUNTER_SPACING, NetworkTable, PredictionJob
from nnspec.kernels.threads import allowed, enlist, parallel_map, pause
from nnspec.kernels.workspace import Workspace
from nnspec.maths.activations import LINEAR

_THREAD_WORK = 3_000_000  # multiply-adds that repay waking a helper
_CHUNK_WORK = 1_000_000_000  # some milliseconds, after which Ctrl-C is heard
_SHORT_ROW_WORK = 500_000  # bytes of weights: some microseconds
_ROW_OVERHEAD = 300  # what a row costs beside its products, in multiply-adds


class _Context:
    """What one thread needs to predict from inputs of one precision."""

    def __init__(
        self,
        members: Sequence[StoredWeights],
        shares: np.ndarray,
        rescale: Rescale | None,
        given: str,
        activates: bool,
    ) -> None:
        layout = members[0].layout
        block = min(member.layout.block for member in members)
        self.workspaces = [
            Workspace(member, "predict", block, block, far_inputs=layout.has_long_rows) for member in members
        ]
        space = self.workspaces[0]
        self.job = job = PredictionJob(members=len(members), unpad=routine("moving.unpad", layout.precision))
        last = layout.activations[-1]
        if activates and last != LINEAR:
            job.activate = routine("formulas.activate", layout.precision, last.formula, False, False)
        if len(members) > 1:
            job.shares = address_of(shares)
            job.blend = routine("moving.blend", layout.precision)
            lines = layout.vectors[-1] * layout.lanes * space.nets[0].line_stride
            job.total = space.arena.take(max(block * layout.strides[-1], lines)).address
        if rescale:
            request, table = rescale.compiled(given, layout.precision)
            job.rescale = routine(*request)
            job.scaling = ctypes.addressof(table)
            job.only_checks = given == layout.precision and not rescale.changes_values
            space.reserve_inputs()
        self.nets = (NetworkTable * len(members))(*(each.nets[0] for each in self.workspaces))
        for net in self.nets if job.only_checks or not rescale else ():
            net.first_in_lines = max(net.first_in_lines, 1)  # transposing would read past the caller's rows
        job.in_lines = any(net.first_in_lines < net.depth for net in self.nets)
        job.nets = ctypes.addressof(self.nets)
        self.run = callable_routine("passes.predict")
        # Copying one row in and out is quicker than asking NumPy for two addresses.
        result = np.empty((1, layout.sizes[-1]), layout.precision)
        self.row_job = PredictionJob.from_buffer_copy(self.job)
        self.row_job.rows = 1
        self.row_job.outputs = address_of(result)
        # With no declared arguments ctypes converts nothing, and a short call is not worth freeing the GIL.
        is_short = sum(member.layout.row_work for member in members) < _SHORT_ROW_WORK
        prototype = ctypes.PYFUNCTYPE(ctypes.c_int) if is_short else ctypes.CFUNCTYPE(ctypes.c_int)
        run = prototype(routine("passes.predict"))
        run.argtypes = None  # type: ignore[assignment]
        self.for_one_row = run, ctypes.byref(self.row_job), result.copy


class ForwardPass:
    """h = g(the sum of each member's share times its last z). Safe to call from several threads.

    With `rescale` it takes raw numbers. Without `activates` it gives that sum itself.
    """

    def __init__(
        self,
        members: Sequence[StoredWeights],
        shares: Sequence[float],
        rescale: Rescale | None = None,
        activates: bool = True,
    ) -> None:
        self._members = members
        self._shares = np.array(shares, np.float64)
        self._rescale = rescale
        self._activates = activates
        layouts = [member.layout for member in self._members]
        if len({(each.precision, each.sizes[0], each.sizes[-1]) for each in layouts}) != 1:
            raise ValueError("the networks of a blend need the same inputs, outputs and precision")
        self._layout = layouts[0]
        self._layout.check_rescale(rescale)
        self._row_work = sum(layout.row_work // 4 + _ROW_OVERHEAD for layout in layouts)
        self._one_row = (1, self._layout.columns)
        self._idle: dict[np.dtype, list[_Context]] = {}

    def weights_changed(self) -> None:
        for contexts in self._idle.values():
            for context in contexts:
                context.job.is_ready = context.row_job.is_ready = False

    def outputs(self, inputs: np.ndarray) -> np.ndarray:
        return self.checked_outputs(inputs)[0]

    def usual_outputs(self, inputs: object) -> np.ndarray | None:
        """None unless these are rows of numbers with no unusual cell. The quickest way for one row."""
        if type(inputs) is not ndarray:
            return None
        if inputs.shape == self._one_row and (idle := self._idle.get(inputs.dtype)):
            try:
                context = idle.pop()
            except IndexError:  # another thread took it
                return self.usual_outputs(inputs)
            run, job, copy_result = context.for_one_row
            outputs = None if run(job, inputs.tobytes()) else copy_result()
            idle.append(context)
            return outputs
        if inputs.shape[1:] != self._one_row[1:] or inputs.dtype.kind not in "fiu":
            return None
        given = self._given(inputs.dtype)
        if len(inputs) == 1 and inputs.dtype != given:
            return self.usual_outputs(readable(inputs, given))
        outputs, unusual = self._predict(inputs)
        return None if unusual else outputs

    def checked_outputs(self, inputs: np.ndarray) -> tuple[np.ndarray, bool]:
        """Also whether `rescale` met an unusual cell."""
        if inputs.shape == self._one_row:
            outputs = self.usual_outputs(inputs)
            if outputs is not None:
                return outputs, False
        return self._predict(inputs)

    def _predict(self, inputs: np.ndarray) -> tuple[np.ndarray, bool]:
        layout = self._layout
        layout.check_inputs(inputs)
        outputs = np.empty((len(inputs), layout.sizes[-1]), layout.precision)
        given = self._given(inputs.dtype)

        def predict(chunk: slice) -> bool:
            rows = readable(inputs[chunk], given)
            count = min(allowed(), len(rows) * self._row_work // _THREAD_WORK)
            counters = ctypes.create_string_buffer(3 * COUNTER_SPACING) if count > 1 else None
            take_part = partial(self._take_part, rows, outputs[chunk], counters)
            enlist([take_part] * (count - 1))
            return take_part(waits=True)

        chunks = row_chunks(len(inputs), round_up(_CHUNK_WORK // self._row_work + 1, layout.block))
        return outputs, any(parallel_map(predict, chunks))

    def _take_part(self, rows: np.ndarray, outputs: np.ndarray, counters: Any, waits: bool = False) -> bool:
        """Threads claim blocks as they go, so a helper that starts late finds none and holds no one up."""
        context = self._context(rows.dtype.name)
        job = context.job
        job.rows, job.input_stride, job.outputs = len(rows), rows.strides[0], address_of(outputs)
        job.counters, job.pause = ctypes.addressof(counters) if counters else 0, pause() if waits else 0
        unusual = context.run(ctypes.addressof(job), address_of(rows))
        self._idle[rows.dtype].append(context)
        return bool(unusual)

    def _given(self, dtype: np.dtype) -> str:
        """The precision in which the kernels read numbers of this type."""
        narrowest = reading_precision(dtype)
        return narrowest if self._rescale else self._layout.precision

    def _context(self, given: str) -> _Context:
        try:
            return self._idle.setdefault(np.dtype(given), []).pop()
        except IndexError:
            return _Context(self._members, self._shares, self._rescale, given, self._activates)


def weights_of(network: Network, thetas: Sequence[np.ndarray], expansion: Expansion | None) -> StoredWeights:
    if [np.shape(theta) for theta in thetas] != network.shapes:
        raise ValueError(f"this network's weights have the shapes {network.shapes}")
    weights = StoredWeights(WeightLayout(network, expansion))
    weights.write_thetas(thetas)
    return weights


class Forward(ForwardPass):
    """Of one network."""

    def __init__(
        self,
        network: Network,
        thetas: Sequence[np.ndarray],
        rescale: Rescale | None = None,
        expansion: Expansion | None = None,
    ) -> None:
        super().__init__([weights_of(network, thetas, expansion)], [1.0], rescale)


def layer_values(
    network: Network, thetas: Sequence[np.ndarray], inputs: np.ndarray, before_activation: bool = False
) -> list[np.ndarray]:
    """a, or z, for every layer after the inputs."""
    values = []
    for layer, theta in zip(network.layers, thetas, strict=True):
        alone = replace(network, inputs=inputs.shape[-1], layers=(layer,))
        a = Forward(alone, [theta]).outputs(inputs)
        if before_activation:
            values.append(Forward(alone.without_last_activation(), [theta]).outputs(inputs))
        else:
            values.append(a)
        inputs = a
    return values


class Blend(ForwardPass):
    """Of a model's members. It takes raw numbers with `rescale`, or features with `expansion`."""

    def __init__(
        self, members: Sequence[Member], rescale: Rescale | None = None, expansion: Expansion | None = None
    ) -> None:
        weights = [weights_of(member.network, member.network.thetas, expansion) for member in members]
        super().__init__(weights, [member.share for member in members], rescale)
