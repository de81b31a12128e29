"""Updates of the first layer that go cell by cell: for ramps, for gains, and lazily for many labels.

A lazy update touches only the rows of weights that a batch uses. A row without a gradient still moves,
by its momentum and its decay. Any number of such steps add up to one
update with other factors, which the row is given just before it is next read. The sum is exact but for
Adam's epsilon, for which it takes a weighted mean over the steps.
"""

from collections.abc import Callable

from nnspec.kernels.host import CACHE_LINE, Host
from nnspec.kernels.source.building import subroutine
from nnspec.kernels.source.memory import (
    call,
    call_for_float,
    fetch,
    fetch_to_write,
    integers,
    square_root,
    table_reader,
)
from nnspec.kernels.source.passes import layer_at
from nnspec.kernels.source.sparse import cell_at, indices_at, runs_of
from nnspec.kernels.source.team import share_of
from nnspec.kernels.source.updating import span_mover
from nnspec.kernels.source.vectors import vectors_of
from nnspec.kernels.tables import LAZY_WINDOW, RAMPS, Gain, Job, Panel, Plan, Rule, Terms

_AHEAD = 6  # labels between fetching a row and using it: they come in no order, and from a far cache

panel_at, rule_at, gain_at = table_reader(Panel), table_reader(Rule), table_reader(Gain)


@subroutine
def _gain_of(job: Job, cell: int) -> float:
    return gain_at(job.gains, cell).value if job.gains else 1.0


def by_cell(host: Host) -> Callable[..., int]:
    def routine(job: Job, plan: Plan, panel: Panel, gradients: int, slices: int, rule: Rule) -> int:
        layer = layer_at(plan.layers, 0)
        stride, first_cell = layer.stride, panel.first_cell if panel.cells else panel.first
        for number in range(first_cell, first_cell + (panel.cells or panel.count)):
            runs, summed = ((number, 0), (number, 1)), 0
            if panel.cells:
                cell = cell_at(plan.cells, number)
                runs, summed = runs_of(cell), int(cell.kind == RAMPS)
            slope, scales = (
                0.0,
                (_gain_of(job, number), gain_at(job.gains, number).growth if job.gains else 1.0),
            )
            for first, count in runs:
                if count:
                    own = gradients + (first - panel.first) * stride
                    for task in range(slices * summed):  # a ramp's weight is part of every later running sum
                        last = own + task * job.gradient_stride + (count - 1) * stride
                        call(job.running_sums, last, -stride, count, layer.vectors)
                    slope += call_for_float(
                        job.update, job, layer, 1 + first, count, own, slices, rule, summed, scales
                    )
            if job.gains:
                gain = gain_at(job.gains, number)
                gain.mean = rule.momentum * gain.mean + slope
                gain.square = rule.beta2 * gain.square + slope * slope
                change = -job.gain_rate * rule.rate * gain.mean / (square_root(gain.square) + rule.epsilon)
                gain.growth = 1 + change + change * change / 2  # as exp, and positive for any change
                gain.value *= gain.growth
        return 0

    return routine


@subroutine
def _holds(panel: Panel, row: int) -> int:
    """With no branch, since either answer is as likely."""
    return int((row >= panel.first) & (row < panel.first + panel.count))


@subroutine
def add_to_lags(job: Job, rule: Rule, step: int) -> None:
    newest = rule_at(job.lags, step % LAZY_WINDOW)
    newest.rate, newest.epsilon, newest.momentum, newest.beta2, newest.kept = 0.0, 0.0, 1.0, 1.0, 1.0
    # An update reads the means as they are after it, so the earlier steps' share is scaled back up.
    root = square_root(rule.beta2)
    growth = rule.kept * root / rule.momentum if rule.momentum else 0.0
    for since in range(step % LAZY_WINDOW + 1):
        lag = rule_at(job.lags, since)
        earlier = lag.rate * growth
        lag.rate = earlier + rule.rate
        share = earlier / lag.rate if lag.rate else 0.0
        lag.epsilon = share * lag.epsilon * root + (1 - share) * rule.epsilon
        lag.momentum *= rule.momentum
        lag.beta2 *= rule.beta2
        lag.kept *= rule.kept


def _row_mover(host: Host, precision: str, terms: Terms) -> Callable[..., None]:
    move_span, size = span_mover(host, precision, terms), vectors_of(host, precision).size

    @subroutine
    def move_row(job: Job, plan: Plan, row: int, gradients: int, rule: Rule, gain: float) -> None:
        layer = layer_at(plan.layers, 0)
        offset = (1 + row) * layer.stride
        places = plan.weights + offset, job.means + offset, job.squares + offset, gradients
        factors = rule.rate * gain, rule.epsilon, rule.momentum, rule.beta2, rule.kept, 0.0
        move_span(places, 0, layer.vectors * size, (1, 0), factors, 0)

    return move_row


def catch_up(host: Host, precision: str, terms: Terms) -> Callable[..., int]:
    numbers, move_row = vectors_of(host, precision).numbers, _row_mover(host, precision, terms)

    def routine(job: Job, plan: Plan, panel: Panel, step: int, first: int, rows: int) -> int:
        """Give the steps before `step` to the labels of the epoch's rows from `first`; to all, if no rows."""
        stamps, order, labels = integers(job.stamps), integers(job.order), integers(plan.labels)
        cell, stride = cell_at(plan.cells, panel.first_cell), layer_at(plan.layers, 0).stride
        gain, count = _gain_of(job, panel.first_cell), 0 if rows else panel.count
        for turn in range(first, first + rows):
            x = numbers(job.inputs + order[turn] * job.input_stride)[cell.column]
            labels[count] = cell.first + (cell.width - 1 if x > cell.width - 1 else int(x) if x > 0 else 0)
            count += _holds(panel, labels[count])
        for turn in range(count):
            if rows and turn + _AHEAD < count:
                offset = (1 + labels[turn + _AHEAD]) * stride
                for line in range(offset, offset + stride, CACHE_LINE):
                    fetch_to_write(plan.weights + line)
                    fetch_to_write(job.means + line)
                    fetch_to_write(job.squares + line)
            row = labels[turn] if rows else panel.first + turn
            if stamps[row] < step:
                move_row(job, plan, row, plan.zeros, rule_at(job.lags, stamps[row] % LAZY_WINDOW), gain)
                stamps[row] = step
        return 0

    return routine


def lazy(host: Host, precision: str, terms: Terms) -> Callable[..., int]:
    vectors, move_row = vectors_of(host, precision), _row_mover(host, precision, terms)
    numbers, load, store, splat = vectors.numbers, vectors.load, vectors.store, vectors.splat
    size = vectors.size

    def routine(job: Job, plan: Plan, panel: Panel, rule: Rule, step: int, batch: int) -> int:
        """While a label's gradient is summed, its stamp says where."""
        layer, stamps = layer_at(plan.layers, 0), integers(job.stamps)
        labels, rows = integers(plan.labels), integers(plan.labels + 8 * batch)
        entry, stride, count = indices_at(plan.bounds)[panel.number], layer.stride, 0
        slices = job.private_slices or 1
        for number in range(slices):
            begin, end = share_of(plan, batch, slices, number)
            for row in range(begin + number * job.gap, end + number * job.gap):
                rows[count], labels[count] = row, indices_at(plan.indices + row * plan.list_stride)[entry]
                count += _holds(panel, labels[count])
        for turn in range(count):
            if turn + _AHEAD < count:
                for line in range(0, stride, CACHE_LINE):
                    fetch(layer.delta + rows[turn + _AHEAD] * stride + line)
            label, row = labels[turn], rows[turn]
            factor, is_new = splat(numbers(plan.factors + row * plan.list_stride)[entry]), stamps[label] >= 0
            if is_new:
                stamps[label] = ~turn
            total, delta = plan.label_gradients + ~stamps[label] * stride, layer.delta + row * stride
            start = plan.zeros if is_new else total
            for at in range(0, layer.vectors * size, size):
                store(total + at, factor * load(delta + at) + load(start + at))
        gain = _gain_of(job, panel.first_cell)
        for turn in range(count):
            if stamps[labels[turn]] < 0:
                move_row(job, plan, labels[turn], plan.label_gradients + turn * stride, rule, gain)
                stamps[labels[turn]] = step + 1
        return 0

    return routine
