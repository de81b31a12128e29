"""A network and its rows -> a checked LearningJob, and the threads that run it."""

import ctypes
import time
from collections.abc import Sequence
from functools import partial

import numpy as np

from nnspec.ir.network import Network
from nnspec.kernels import threads
from nnspec.kernels.arena import APART, Arena, Buffer, address_of, round_up
from nnspec.kernels.division import StepDivision
from nnspec.kernels.examples import Examples
from nnspec.kernels.host import CACHE_LINE
from nnspec.kernels.layout import StoredWeights, WeightLayout
from nnspec.kernels.rescale import readable, reading_precision
from nnspec.kernels.routines import callable_routine, routine
from nnspec.kernels.tables import COUNTER_SPACING, LAZY_WINDOW, SKIP_VECTORS, LearningJob, Panel, Rule, Team
from nnspec.kernels.workspace import Purpose, Workspace
from nnspec.maths.laws import Law
from nnspec.maths.losses import Loss

# Work is counted in bytes of weights times rows.
_THREAD_CALL_WORK = 8_000_000  # a thread's least share of a call, to repay waking it
_TRIAL_WORK = 30_000_000  # about a millisecond
_LONG_STEP_WORK = 4_000_000_000  # about a tenth of a second
_LEAST_ROWS_BY_UNIT = 24
_NEAR_BYTES = 256 * 1024


def _checked(examples: Examples, layout: WeightLayout, law: Law | None) -> Examples:
    """The kernels work on raw memory, so nothing reaches them but through here."""
    inputs, targets, weights = examples.inputs, examples.targets, examples.weights
    layout.check_inputs(inputs)
    layout.check_rescale(examples.rescale)
    rows, units = len(inputs), layout.sizes[-1]
    if law:  # its columns travel with the targets
        if examples.given is None or units != len(law.units):
            raise ValueError("a law needs its columns, and a unit for each net and each parameter")
        targets, units = np.hstack([targets, examples.given]), len(law.outputs) + len(law.columns)
    if not 0 < rows < 2**32:
        raise ValueError(f"expected from 1 to 2^32 - 1 rows, not {rows}")
    if targets.shape == (rows,) and targets.dtype.kind in "iu":
        if targets.min() < 0 or targets.max() >= units:
            raise ValueError(f"labels must lie in 0..{units - 1}")
        targets = np.require(targets, np.int32, ["C", "A"])
    elif targets.shape == (rows, units):
        targets = np.require(targets, layout.precision, ["C", "A"])
    else:
        raise ValueError(
            f"expected {rows} labels or rows of {units} targets, not an array of shape {targets.shape}"
        )
    if weights is not None:
        weights = np.require(weights, layout.precision, ["C", "A"])
        if weights.shape != (rows,) or not (weights >= 0).all():
            raise ValueError(f"expected {rows} row weights, none of them negative")
    inputs = readable(inputs, reading_precision(inputs.dtype) if examples.rescale else layout.precision)
    return Examples(inputs, targets, weights, examples.rescale, examples.expansion)


def _has_many_zeros(inputs: np.ndarray) -> bool:
    sample = inputs[:: len(inputs) // 16 + 1]
    return bool(3 * np.count_nonzero(sample) < 2 * sample.size)


class Runner:
    """Holds a job's tables and memory. Use it from one thread at a time."""

    def __init__(
        self,
        network: Network,
        examples: Examples,
        batch: int,
        smoothing: float,
        dropout: float | Sequence[float],
        seed: int,
        purpose: Purpose = "train",
        lazy: bool = False,
        pivots: Sequence[int] | None = None,
    ) -> None:
        self.layout = layout = WeightLayout(
            network, examples.expansion, _has_many_zeros(examples.inputs), pivots
        )
        self.examples = examples = _checked(examples, layout, network.law)
        shares = np.broadcast_to(dropout, len(network.layers) - 1).tolist()
        if batch < 1 or not 0 <= np.min(dropout) <= np.max(dropout) < 1 or network.loss is None:
            raise ValueError("a job needs a loss, a batch of at least one row and a dropout below 1")
        self.arena = Arena()
        take = self.arena.take
        precision = layout.precision
        rows = len(examples)
        batch = min(batch, rows)
        shuffled = batch < rows
        inspected = purpose != "train"
        division = StepDivision(layout, batch, threads.worth_planning_for(), shuffled, lazy, inspected)
        self.step_work = division.step_work
        self.team_size = division.team_size
        self.lazy_panels = division.lazy_panels
        self._panels = (Panel * len(division.panels))(*division.panels)
        self._slice_panels = (Panel * len(division.slice_panels))(*division.slice_panels)

        block = min(layout.block, round_up(batch, layout.lanes))
        gap = round_up(APART // min(layout.strides), layout.lanes) if division.private_slices else 0
        if division.keeps_batch:
            working_rows = batch + division.private_slices * gap
        else:
            working_rows = self.team_size * (block + gap)
        far = examples.inputs.nbytes > _NEAR_BYTES and (shuffled or layout.has_long_rows)
        self.weights = StoredWeights(layout)
        self.workspace = Workspace(
            self.weights, purpose, working_rows, block, self.team_size, far_inputs=far, drops=any(shares)
        )
        for layer, share in zip(self.workspace.layers, shares, strict=False):
            layer.dropout = share
        self.row_losses = take(round_up(batch, layout.lanes) * layout.item)
        self.steps_done = (ctypes.c_int64 * 1).from_address(take(COUNTER_SPACING).address)
        self.job = LearningJob(
            nets=ctypes.addressof(self.workspace.nets),
            inputs=address_of(examples.inputs),
            input_stride=examples.inputs.strides[0],
            targets=address_of(examples.targets),
            labelled=examples.targets.ndim == 1,
            smoothing=smoothing,
            spread=smoothing / examples.classes(network),
            row_weights=0 if examples.weights is None else address_of(examples.weights),
            rows=rows,
            columns=layout.columns,
            seed=seed % 2**63,
            batch=batch,
            private_slices=division.private_slices,
            keeps_batch=division.keeps_batch,
            gap=gap,
            half=division.half,
            panels=ctypes.addressof(self._panels),
            panel_count=len(self._panels),
            slice_panels=ctypes.addressof(self._slice_panels),
            slice_panel_count=len(self._slice_panels),
            steps_done=ctypes.addressof(self.steps_done),
            row_losses=self.row_losses.address,
            lay_out_targets=routine("moving.lay_out_targets", precision),
            target_lines=layout.sizes[-1],
            add_rows=routine("updating.add_rows", precision),
            add_up=routine("updating.add_up", precision),
        )
        if network.law:
            self._place_law(network.law, network.loss)
        else:
            self.job.compute_losses = routine(
                "formulas.losses", precision, layout.activations[-1], network.loss
            )
        self.stamps = self._place_lazy_state() if self.lazy_panels else None
        self._place_gradients(block)
        self._mark_owners(division.shares)
        self._prepare_inputs()

    def _place_law(self, law: Law, loss: Loss) -> None:
        """Its constants have lines after those of the targets, which are filled once."""
        job, layout = self.job, self.layout
        job.target_lines = self.examples.targets.shape[1]
        job.compute_losses = routine(
            "formulas.law_losses", layout.precision, law.row_loss(loss), len(law.units)
        )
        count = job.target_lines + len(law.constants)
        for net in self.workspace.nets:
            lines = self.arena.take(count * net.line_stride + APART)
            net.targets = lines.address
            lines.matrix(layout.precision, count, net.block, net.line_stride)[job.target_lines :].T[...] = (
                law.constants
            )

    def _place_lazy_state(self) -> Buffer:
        """Returns the stamps."""
        job = self.job
        stride = self.layout.strides[1]
        take = self.arena.take
        stamps = take(8 * self.layout.sizes[0])
        job.stamps = stamps.address
        job.lags = take(LAZY_WINDOW * ctypes.sizeof(Rule)).address
        job.after_lazy = max(1 + panel.first + panel.count for panel in self.lazy_panels) * stride
        for net in self.workspace.nets:
            net.labels = take(2 * 8 * job.batch).address
            net.label_gradients = take(job.batch * stride).address
        return stamps

    def _mark_owners(self, shares: list[list[Panel]]) -> None:
        """Tell each thread which weights it most likely updates, so that it can fetch them ahead."""
        layout = self.layout

        def offset(panel: Panel, row: int) -> int:
            return layout.offsets[panel.layer] + (1 + panel.first + row) * layout.strides[panel.layer + 1]

        for net, share in zip(self.workspace.nets, shares, strict=True):
            if own := [panel for panel in share if not panel.lazy]:
                net.first_owned = max(offset(own[0], 0), self.job.after_lazy)
                net.owned = offset(own[-1], own[-1].count) - net.first_owned

    def _place_gradients(self, block: int) -> None:
        """Each slice has room for a whole gradient, or else each thread for a panel's."""
        job, layout, space = self.job, self.layout, self.workspace
        counts = [0] * len(space.layers)  # the most rows in a panel of each layer
        for panel in self._panels:
            counts[panel.layer] = max(counts[panel.layer], 0 if panel.lazy else panel.count)
        size = max((1 + count) * stride for count, stride in zip(counts, layout.strides[1:], strict=True))
        size = round_up(layout.weight_bytes if job.private_slices else size, CACHE_LINE)
        for index, (layer, count) in enumerate(zip(space.layers, counts, strict=True)):
            # Summing by unit changes no bit. It skips delta's zeros, or the leftover units' empty lanes.
            skips = index == 0 and layer.multiply_deltas != space.dense and not layout.has_zeros[0]
            is_half_empty = 0 < layer.units % layout.lanes <= layout.lanes // 2 <= layer.fan_in // 4
            has_few = layer.whole_vectors < layer.vectors or (is_half_empty and layer.vectors < SKIP_VECTORS)
            if block >= _LEAST_ROWS_BY_UNIT and (skips or has_few):
                layer.first_by_unit = 0 if skips else layer.vectors - 1
                layer.by_unit = size
                layer.by_unit_stride = layout.stride(layer.fan_in if job.private_slices else count)
                size += (layer.vectors - layer.first_by_unit) * layout.lanes * layer.by_unit_stride
        job.gradient_stride = round_up(size, CACHE_LINE) + APART
        job.gradients = self.arena.take((job.private_slices or self.team_size) * job.gradient_stride).address

    def _prepare_inputs(self) -> None:
        job = self.job
        precision = self.layout.precision
        rescale = self.examples.rescale
        if self.layout.features:
            job.scatter = routine("sparse.multiply", precision, True)
            job.clear = routine("sparse.clear", precision)
            job.running_sums = routine("sparse.running_sums", precision)
            job.update_features = routine("updating.by_feature")
        if rescale:
            if job.batch < job.rows:
                raise ValueError("raw rows cannot be taken in batches")
            request, scaling = rescale.compiled(self.examples.inputs.dtype.name, precision)
            job.rescale = routine(*request)
            job.scaling = ctypes.addressof(scaling)
            if rescale.changes_values or self.examples.inputs.dtype != precision:
                self.workspace.reserve_inputs()
        elif job.batch < job.rows:
            job.order = self.arena.take(8 * job.rows).address
            job.gather = routine("moving.gather", precision)
            self.workspace.reserve_inputs(job.half)

    def run(self, first_step: int, steps: int) -> None:
        """If this is interrupted, `steps_done` whole steps have been applied."""
        self._first_step = first_step
        self.steps_done[0] = 0
        size = min(self.team_size, threads.allowed()) if self.team_size > 1 else 1
        size = max(1, min(size, steps * self.step_work // _THREAD_CALL_WORK))
        trial = _TRIAL_WORK // self.step_work
        if size > 1 and trial >= 8 and steps >= 10 * trial:
            # Whether short steps gain from threads depends on how far apart the cores are, and on what else
            # is running. The results are the same either way, so a trial of each decides.
            alone, together = (self._run(count, trial) for count in (1, size))
            size = size if together < 1.1 * alone else 1
        rest = partial(self._run, size, steps - self.steps_done[0])
        if self.step_work > _LONG_STEP_WORK:
            threads.interruptibly(rest)
        else:
            rest()

    def _run(self, size: int, steps: int) -> float:
        """Returns the seconds that it took."""
        learn = callable_routine("learning.learn")
        stop = threads.stop_flag()
        done = self.steps_done[0]
        memory = ctypes.create_string_buffer(COUNTER_SPACING * (2 + size))
        counters = round_up(ctypes.addressof(memory), COUNTER_SPACING)
        team = Team(
            size, counters, threads.pause(), self._first_step, done, done + steps, ctypes.addressof(stop)
        )

        # A helper that starts after the call has ended finds no task, but it still reads these tables.
        def take_part(thread: int, keep_alive: object = (memory, stop)) -> None:
            learn(ctypes.addressof(self.job), ctypes.addressof(team), thread)

        started = time.perf_counter()
        threads.enlist([partial(take_part, thread) for thread in range(1, size)])
        take_part(0)
        if team.abandoned:
            raise KeyboardInterrupt
        return time.perf_counter() - started
