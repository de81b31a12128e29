"""Routines that add up rows and gradients, and move the weights.

The first layer may be updated feature by feature: for ramps, for gains, and lazily for many labels.

A lazy update touches only the rows of weights that a batch uses. A row without a gradient still moves, by its
momentum and its decay. Any number of such steps add up to one update with other factors, called a lag, which
the row is given just before it is next read. The row's stamp is the first step that it has not had. The sum
is exact but for Adam's epsilon, for which it takes a weighted mean over the steps.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from nnspec.kernels.host import CACHE_LINE, Host
from nnspec.kernels.source.building import subroutine
from nnspec.kernels.source.memory import (
    call,
    call_for_float,
    call_llvm,
    fetch,
    fetch_to_write,
    integers,
    square_root,
    table_reader,
)
from nnspec.kernels.source.passes import layer_at, net_at, share_of
from nnspec.kernels.source.sparse import feature_at, indices_at, runs_of
from nnspec.kernels.source.vector_maths import Lanes, joined, split
from nnspec.kernels.source.vectors import Vectors, vectors_of
from nnspec.kernels.tables import (
    LAZY_WINDOW,
    RAMPS,
    Gain,
    LayerTable,
    LearningJob,
    NetworkTable,
    Panel,
    Rule,
    UpdateTerms,
)

_AHEAD = 6  # labels between fetching a row and using it: they come in no order, and from a far cache
panel_at, rule_at, gain_at = table_reader(Panel), table_reader(Rule), table_reader(Gain)


def add_rows(host: Host, precision: str) -> Callable[..., int]:
    vectors = vectors_of(host, precision)
    load, store, splat, size = vectors.load, vectors.store, vectors.splat, vectors.size

    def routine(target: int, start: int, source: int, stride: int, rows: int, columns: int) -> int:
        """target = start + the sum of the rows: the biases' gradient."""
        for column in range(columns):
            at = source + column * size
            first = load(start + column * size)
            second = splat(0)
            third = splat(0)
            fourth = splat(0)
            for _ in range(rows >> 2):
                first += load(at)
                second += load(at + stride)
                third += load(at + 2 * stride)
                fourth += load(at + 3 * stride)
                at += 4 * stride
            for row in range(rows & 3):
                first += load(at + row * stride)
            store(target + column * size, (first + second) + (third + fourth))
        return 0

    return routine


def add_up(host: Host, precision: str) -> Callable[..., float]:
    vectors = vectors_of(host, "float64")
    load = vectors.loader(precision)
    splat, total, lanes = vectors.splat, vectors.total, vectors.lanes
    size = lanes * vectors_of(host, precision).item

    def routine(source: int, count: int, squared: int, back: int) -> float:
        """The sum, in float64, of `count` numbers or their squares. Zeros follow them to the vector's end.

        With `back`, each number counts less the one that lies so many bytes before it.
        """
        sums = splat(0)
        for vector in range((count + lanes - 1) // lanes):
            value = load(source + vector * size)
            if back:
                value -= load(source + vector * size - back)
            sums += value * value if squared else value
        return total(sums)

    return routine


def _over_root(host: Host) -> Callable[[Lanes, Lanes, Lanes], Lanes]:
    """mean / (sqrt(square) + epsilon). The root and the division would queue for the same unit, so in float32
    on x86 the root is an estimate and one Newton step, which is within a few units in the last place."""

    def estimate_of(builder: Any, x: Any) -> Any:
        if host.vector_bytes == 64:
            return call_llvm(builder, "llvm.x86.avx512.rsqrt14.ps.512", x.type, x, x, ir.IntType(16)(-1))
        return call_llvm(builder, "llvm.x86.avx.rsqrt.ps.256", x.type, x)

    has_estimate = {64: "+avx512f", 32: "+avx2"}.get(host.vector_bytes) in host.features.split(",")

    def quotient(mean: Lanes, square: Lanes, epsilon: Lanes) -> Lanes:
        if not (square.is_float32 and has_estimate):
            return mean / (square.llvm("sqrt") + epsilon)
        builder = square.builder
        square = square + 1e-30
        pieces = split(builder, square.value, host.lanes("float32"))
        inverse = Lanes(builder, joined(builder, [estimate_of(builder, piece) for piece in pieces]))
        root = square * inverse
        return (mean + mean) / root.times_plus((-root).times_plus(inverse, 3), epsilon + epsilon)

    return quotient


def _slice_adder(vectors: Vectors) -> Callable[..., Any]:
    load = vectors.load

    @subroutine
    def add_slices(gradient: int, slices: int, stride: int) -> Any:
        total = load(gradient)
        while slices > 1:
            gradient += stride
            slices -= 1
            total += load(gradient)
        return total

    return add_slices


# `collect` and `update` take rows of a layer's weights from `first` on, where row 0 holds the biases.
# `summed` rows are stored as running sums.
# `gain` multiplies the rate, and `growth` the weights.


def collect(host: Host, precision: str) -> Callable[..., float]:
    vectors = vectors_of(host, precision)
    add_slices = _slice_adder(vectors)
    store, size = vectors.store, vectors.size

    def routine(
        job: LearningJob,
        layer: LayerTable,
        first: int,
        rows: int,
        gradients: int,
        slices: int,
        rule: Rule,
        summed: int,
        gain: float,
        growth: float,
    ) -> float:
        totals = job.totals + layer.offset + first * layer.stride
        for row in range(rows):
            for column in range(layer.vectors):
                at = row * layer.stride + column * size
                store(totals + at, add_slices(gradients + at, slices, job.gradient_stride))
        return 0

    return routine


def _mover(host: Host, vectors: Vectors, terms: UpdateTerms) -> Callable[..., Any]:
    adam, shrinks, has_gains, has_sums, is_bounded, is_l1 = terms
    load, store, splat, size = vectors.load, vectors.store, vectors.splat, vectors.size
    total = vectors.total
    add_slices = _slice_adder(vectors)
    over_root = vectors.function(3, _over_root(host))
    clip = vectors.function(3, lambda weight, low, high: weight.at_least(low).at_most(high))

    @subroutine
    def move(places: Any, at: int, end: int, slicing: Any, factors: Any, earlier: int) -> Any:
        """From byte `at` while a whole vector fits. Returns where it got to, and dJ / d(log gain).

        For running sums, `earlier` is the number of bytes back to the row before.
        """
        weights, means, squares, gradients, lows, highs = places
        rate, epsilon, momentum, beta2, kept, penalty = factors
        by_gain = splat(0)
        while at + size <= end:
            weight = load(weights + at)
            gradient = add_slices(gradients + at, slicing[0], slicing[1])
            if has_sums and earlier:
                store(gradients + at, weight)  # for the next row, which needs this sum as it was
                if at >= earlier:
                    weight -= load(gradients + at - earlier)
            if is_l1:  # by the weight's sign
                gradient += splat(penalty) * clip(splat(1e30) * weight, splat(-1), splat(1))
            elif shrinks:
                gradient += splat(penalty) * weight
            if has_gains:
                by_gain += gradient * weight
            direction = mean = splat(momentum) * load(means + at) + gradient
            store(means + at, mean)
            if adam:
                square = splat(beta2) * load(squares + at) + gradient * gradient
                store(squares + at, square)
                direction = over_root(mean, square, splat(epsilon))
            weight = (splat(kept) * weight if shrinks or has_gains else weight) - splat(rate) * direction
            if is_bounded:
                weight = clip(weight, load(lows + at), load(highs + at))
            if has_sums and earlier and at >= earlier:
                weight += load(weights + at - earlier)
            store(weights + at, weight)
            at += size
        return at, (total(by_gain) if has_gains else 0.0)

    return move


def _span_mover(host: Host, precision: str, terms: UpdateTerms) -> Callable[..., float]:
    """Adam's two running means are kept without their factors 1 - beta, which the rule makes up for."""
    vectors = vectors_of(host, precision)
    move, move_pairs = (
        _mover(host, each, terms) for each in (vectors, Vectors(precision, 2 * vectors.lanes))
    )

    @subroutine
    def move_span(places: Any, at: int, end: int, slicing: Any, factors: Any, earlier: int) -> float:
        at, by_gain = move_pairs(places, at, end, slicing, factors, earlier)
        rest = 0.0
        if at < end:
            _, rest = move(places, at, end, slicing, factors, earlier)
        return by_gain + rest

    return move_span


def update(host: Host, precision: str, terms: UpdateTerms) -> Callable[..., float]:
    """With gains it returns the sum of each weight times its gradient."""
    move_span = _span_mover(host, precision, terms)
    size = vectors_of(host, precision).size

    def routine(
        job: LearningJob,
        layer: LayerTable,
        first: int,
        rows: int,
        gradients: int,
        slices: int,
        rule: Rule,
        summed: int,
        gain: float,
        growth: float,
    ) -> float:
        if layer.frozen or (first == 0 and job.frozen_biases):
            return 0
        stride = layer.stride
        width = layer.vectors * size
        offset = layer.offset + first * stride
        weights = net_at(job.nets, 0).weights + offset
        places = (
            weights,
            job.means + offset,
            job.squares + offset,
            gradients,
            job.lows + offset,
            job.highs + offset,
        )
        kept, penalty = (rule.kept * growth, job.penalty) if first else (1.0, 0.0)
        factors = rule.rate * gain, rule.epsilon, rule.momentum, rule.beta2, kept, penalty
        slicing = slices, job.gradient_stride
        earlier = stride if summed else 0
        if width == stride and not summed:
            width = rows * width
            rows = 1
        by_gain = 0.0
        for row in range(rows):
            by_gain += move_span(places, row * stride, row * stride + width, slicing, factors, earlier)
        return by_gain

    return routine


@subroutine
def _gain_of(job: LearningJob, feature: int) -> float:
    return gain_at(job.gains, feature).value if job.gains else 1.0


def by_feature(host: Host) -> Callable[..., int]:
    def routine(
        job: LearningJob, net: NetworkTable, panel: Panel, gradients: int, slices: int, rule: Rule
    ) -> int:
        layer = layer_at(net.layers, 0)
        stride = layer.stride
        first_feature = panel.first_feature if panel.features else panel.first
        for number in range(first_feature, first_feature + (panel.features or panel.count)):
            runs = (number, 0), (number, 1)
            summed = 0
            if panel.features:
                feature = feature_at(net.features, number)
                runs = runs_of(feature)
                summed = int(feature.kind == RAMPS)
            by_gain = 0.0
            scales = _gain_of(job, number), gain_at(job.gains, number).growth if job.gains else 1.0
            for first, count in runs:
                if count:
                    own = gradients + (first - panel.first) * stride
                    # A ramp's weight is part of every later running sum.
                    for task in range(slices if summed else 0):
                        last = own + task * job.gradient_stride + (count - 1) * stride
                        call(job.running_sums, last, -stride, count, layer.vectors)
                    by_gain += call_for_float(
                        job.update, job, layer, 1 + first, count, own, slices, rule, summed, scales
                    )
            if job.gains:
                gain = gain_at(job.gains, number)
                gain.mean = rule.momentum * gain.mean + by_gain
                gain.square = rule.beta2 * gain.square + by_gain * by_gain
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
def add_to_lags(job: LearningJob, rule: Rule, step: int) -> None:
    newest = rule_at(job.lags, step % LAZY_WINDOW)
    newest.rate = newest.epsilon = 0.0
    newest.momentum = newest.beta2 = newest.kept = 1.0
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


def _row_mover(host: Host, precision: str, terms: UpdateTerms) -> Callable[..., None]:
    move_span = _span_mover(host, precision, terms)
    size = vectors_of(host, precision).size

    @subroutine
    def move_row(
        job: LearningJob, net: NetworkTable, row: int, gradients: int, rule: Rule, gain: float
    ) -> None:
        layer = layer_at(net.layers, 0)
        offset = (1 + row) * layer.stride
        places = net.weights + offset, job.means + offset, job.squares + offset, gradients, 0, 0
        factors = rule.rate * gain, rule.epsilon, rule.momentum, rule.beta2, rule.kept, 0.0
        move_span(places, 0, layer.vectors * size, (1, 0), factors, 0)

    return move_row


def catch_up(host: Host, precision: str, terms: UpdateTerms) -> Callable[..., int]:
    numbers = vectors_of(host, precision).numbers
    move_row = _row_mover(host, precision, terms)

    def routine(job: LearningJob, net: NetworkTable, panel: Panel, step: int, first: int, rows: int) -> int:
        """Give the steps before `step` to the labels of the epoch's rows from `first`; to all, if no rows."""
        stamps, order, labels = integers(job.stamps), integers(job.order), integers(net.labels)
        feature = feature_at(net.features, panel.first_feature)
        stride = layer_at(net.layers, 0).stride
        gain = _gain_of(job, panel.first_feature)
        count = 0 if rows else panel.count
        for turn in range(first, first + rows):
            x = numbers(job.inputs + order[turn] * job.input_stride)[feature.column]
            label = 0  # for a NaN too
            if x > feature.width - 1:
                label = feature.width - 1
            elif x > 0:
                label = int(x)
            labels[count] = feature.first + label
            count += _holds(panel, labels[count])
        for turn in range(count):
            if rows and turn + _AHEAD < count:
                offset = (1 + labels[turn + _AHEAD]) * stride
                for line in range(offset, offset + stride, CACHE_LINE):
                    fetch_to_write(net.weights + line)
                    fetch_to_write(job.means + line)
                    fetch_to_write(job.squares + line)
            row = labels[turn] if rows else panel.first + turn
            if stamps[row] < step:
                move_row(job, net, row, net.zeros, rule_at(job.lags, stamps[row] % LAZY_WINDOW), gain)
                stamps[row] = step
        return 0

    return routine


def lazy(host: Host, precision: str, terms: UpdateTerms) -> Callable[..., int]:
    vectors = vectors_of(host, precision)
    move_row = _row_mover(host, precision, terms)
    numbers, load, store, splat = vectors.numbers, vectors.load, vectors.store, vectors.splat
    size = vectors.size

    def routine(job: LearningJob, net: NetworkTable, panel: Panel, rule: Rule, step: int, batch: int) -> int:
        """While a label's gradient is summed, its stamp says where."""
        layer = layer_at(net.layers, 0)
        stamps = integers(job.stamps)
        labels, rows = integers(net.labels), integers(net.labels + 8 * batch)
        entry = indices_at(net.bounds)[panel.number]
        stride = layer.stride
        count = 0
        slices = job.private_slices or 1
        for number in range(slices):
            begin, end = share_of(net, batch, slices, number)
            for row in range(begin + number * job.gap, end + number * job.gap):
                rows[count] = row
                labels[count] = indices_at(net.indices + row * net.list_stride)[entry]
                count += _holds(panel, labels[count])
        for turn in range(count):
            if turn + _AHEAD < count:
                for line in range(0, stride, CACHE_LINE):
                    fetch(layer.delta + rows[turn + _AHEAD] * stride + line)
            label = labels[turn]
            row = rows[turn]
            factor = splat(numbers(net.factors + row * net.list_stride)[entry])
            is_new = stamps[label] >= 0
            if is_new:
                stamps[label] = ~turn
            total, delta = net.label_gradients + ~stamps[label] * stride, layer.delta + row * stride
            start = net.zeros if is_new else total
            for at in range(0, layer.vectors * size, size):
                store(total + at, factor * load(delta + at) + load(start + at))
        gain = _gain_of(job, panel.first_feature)
        for turn in range(count):
            if stamps[labels[turn]] < 0:
                move_row(job, net, labels[turn], net.label_gradients + turn * stride, rule, gain)
                stamps[labels[turn]] = step + 1
        return 0

    return routine
