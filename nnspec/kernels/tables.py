"""The tables that Python fills in and the kernels read. Sizes are data here, so they never recompile.

Addresses are plain integers and strides are in bytes. A field named for a verb holds a routine's address.
"""

import ctypes
from typing import NamedTuple, TypeVar, get_type_hints

_Class = TypeVar("_Class", bound=type)

VALUE, ONE_HOT, RAMPS = range(3)  # the kinds of feature
# A product's epilogue, which is what it does to its sums before it stores them: nothing, ReLU, multiplying by
# g'(z), or multiplying by ReLU's derivative.
KEEP, RECTIFY, SCALE, GATE = range(4)
SKIP_VECTORS, SKIP_DEPTH = 4, 24  # the least width and depth of a product that gains by skipping zeros
MASK_ROWS, SKIP_STEPS = 256, 64  # of A at a time: each row has a mask, with a bit for each step
LAZY_WINDOW = 64  # steps after which every row of a lazy panel is brought up to date
COUNTER_SPACING = 128  # neighbouring cache lines are fetched in pairs


def _table(declared: _Class) -> _Class:
    """Gives the structure a 64-bit field for each of its annotations."""
    kinds = {int: ctypes.c_int64, float: ctypes.c_double}
    declared._fields_ = [(name, kinds[kind]) for name, kind in get_type_hints(declared).items()]  # type: ignore[attr-defined]
    return declared


@_table
class LayerTable(ctypes.Structure):
    """One layer's sizes, and where its weights and its z, a and delta lie."""

    fan_in: int
    units: int
    vectors: int  # that hold one row of units
    stride: int  # of a row of weights, z, a and delta alike
    offset: int  # of its biases within a set of weights; a row for each input follows them
    transposed: int  # where, within a thread's transposed weights, its first unit's row would be
    transposed_stride: int
    whole_vectors: int  # those that the forward product fills; any units after them are left over
    # From this vector of units on, the gradient is summed with a row for each unit, and then transposed.
    first_by_unit: int
    by_unit: int  # where, from the start of a thread's or a slice's gradients
    by_unit_stride: int
    z: int
    a: int
    delta: int
    derivatives: int  # g'(z), between the forward and the backward pass; for a rectified layer, a
    rectified: int  # the products apply ReLU themselves
    activate: int
    multiply_inputs: int  # the product whose A is this layer's inputs
    multiply_deltas: int  # and the one whose A is its deltas
    frozen: int
    dropout: float  # the share of its units


@_table
class Panel(ctypes.Structure):
    """Some rows of one layer's weights: one task of an update."""

    layer: int
    first: int
    count: int
    with_biases: int
    # Of a sparse first layer:
    number: int  # among that layer's panels
    first_feature: int
    features: int
    lazy: int  # part of a feature of so many labels that only those in use are updated


@_table
class FeatureTable(ctypes.Structure):
    """A feature, and the rows of the first layer's weights that it stands for."""

    kind: int
    column: int
    first: int
    width: int
    pivot: int  # of ramps: the position that adds nothing to z


@_table
class Gain(ctypes.Structure):
    """What multiplies the learning rate of a feature's weights, with the state of its own Adam."""

    value: float
    growth: float  # its latest factor, which the feature's weights get in the next step
    mean: float  # of dJ / d(log gain)
    square: float


@_table
class NetworkTable(ctypes.Structure):
    """A network and the memory that one thread works in. The routines call it `net`."""

    lanes: int
    item: int  # bytes in a number
    depth: int
    layers: int
    weights: int
    # The same with a row for each unit, to carry delta backwards and for the leftover units' dot products.
    # Each thread makes its own, which takes less time than fetching them from another core.
    transposed: int
    first_owned: int  # the bytes of weights that this thread most likely updates
    owned: int
    block: int  # rows that pass through all layers together
    x: int  # the block's inputs, where they are not read in place
    x_stride: int
    zeros: int
    first_half: int  # in a job that halves the inputs, what each half adds to the first layer's z
    second_half: int
    join: int
    # The last layer with rows in the lanes: a line per unit, so softmax needs no sums across lanes.
    lines: int
    targets: int
    row_weights: int
    line_stride: int
    # In bulk prediction the layers from this one on have rows in the lanes too, so that none is left empty.
    first_in_lines: int
    even_lines: int  # they take turns at these two, which start with a line of ones for the biases
    odd_lines: int
    queue: int  # of rows to fetch ahead
    far_inputs: int  # 0 where the rows are in cache anyway
    # A sparse first layer. Each row of inputs becomes a list of entries: rows of weights, and their factors.
    # The plain values come first, in the lists and in the weights, and take the dense product.
    features: int
    feature_count: int
    values: int
    first_ramps: int
    shapes: int  # the features' first rows, pivots and widths again, as three rows of real numbers
    shape_stride: int
    sorted_features: int  # where, after a row's factors, its other features are put in order
    indices: int  # int32
    factors: int
    list_stride: int
    bounds: int  # int32: where each panel's entries start in a row's list, and where the last one's end
    sparse_panels: int
    list_entries: int
    multiply_sparse: int
    labels: int  # room for a lazy panel's labels in a batch, then for the rows that have them
    label_gradients: int
    masks: int  # which numbers in each row of a product's A are not zero
    packed: int  # and those numbers side by side, where A is transposed
    multiply: int
    dots: int
    transpose: int


@_table
class Queue(ctypes.Structure):
    """Memory to fetch ahead: the rest of one span, then `rows` more whose numbers are at `order`."""

    place: int
    left: int
    rows: int
    order: int
    inputs: int
    stride: int
    span: int
    # Memory that another core has read, to take back before it is written.
    write_place: int
    write_end: int


@_table
class Scaling(ctypes.Structure):
    """The arrays of a `Rescale`, each with a number for each column."""

    columns: int
    center: int
    factor: int
    fill: int
    softness: int  # 0 if no column is clipped
    low: int
    high: int


@_table
class PredictionJob(ctypes.Structure):
    """The forward pass of a model's members over some rows."""

    nets: int  # a NetworkTable for each member
    members: int
    shares: int  # float64
    total: int  # the members' last z, blended
    input_stride: int
    outputs: int
    rows: int
    scaling: int
    rescale: int  # 0: the inputs are read in place
    only_checks: int  # scaling changes no usual cell, so rows without another are read in place too
    in_lines: int  # some member has layers with rows in the lanes
    blend: int
    activate: int
    unpad: int
    is_ready: int  # the transposed weights have been made
    # Where threads share the rows, counts a spacing apart: of rows claimed, rows done, and unusual blocks.
    counters: int
    pause: int  # for the thread that waits until all are done


@_table
class Team(ctypes.Structure):
    """Threads that share the tasks of one call."""

    threads: int
    counters: int  # a spacing apart: tasks done, then the claims on each thread's share
    pause: int  # gives the core to another thread
    first_step: int  # of the whole training, where the schedule and the results start
    begin: int  # this team's steps, counted from there
    end: int
    stop: int  # the address of a flag that asks for an early end
    abandoned: int  # a task saw the flag, so its step must not be applied


@_table
class LearningJob(ctypes.Structure):
    """Steps of backpropagation. Each has a phase over slices of rows and a phase over panels of weights."""

    nets: int  # a NetworkTable for each thread
    # The rows.
    inputs: int
    input_stride: int
    targets: int
    target_lines: int  # one for each output, and for each of a law's columns
    labelled: int  # targets are one int32 a row
    smoothing: float
    spread: float  # what smoothing adds to every target
    row_weights: int
    rows: int
    columns: int
    order: int  # 0: rows are taken as they come, and read in place
    scaling: int  # for raw rows, which are never shuffled
    seed: int
    # The work.
    batch: int
    # How many slices sum a gradient of their own. If 0, each thread has a slice, and panels read all deltas.
    private_slices: int
    keeps_batch: int  # the working memory holds the whole batch, and not just a block for each thread
    half: int  # the inputs in the first half, if each half is multiplied apart; else 0
    gap: int  # unused rows of working memory after each private slice, or each thread's block
    panels: int
    panel_count: int
    slice_panels: int  # the same rows in as few panels as can be, for a slice's own gradient
    slice_panel_count: int
    gradients: int
    gradient_stride: int  # from one slice's, or one thread's, to the next
    # The update.
    schedule: int  # a Rule for each step
    means: int  # running means of the gradient and of its square, shaped like the weights
    squares: int
    lows: int  # the least and the most that each weight may be, in the same shape
    highs: int
    penalty: float  # lambda / m
    frozen_biases: int
    plain_biases: int  # they move by the same rule as the weights
    gains: int  # one for each feature, or 0
    gain_rate: float
    stamps: int  # for each row of a lazy panel, the first step that it has not had; 0 if no panel is lazy
    after_lazy: int  # bytes of weights up to the end of the last lazy panel
    lags: int  # for each step of LAZY_WINDOW, the one Rule that stands for all steps since then
    # The results.
    losses: int  # float64, one a step: the sum over its rows
    weight_squares: int  # float64, one a step, written only where an epoch starts
    totals: int  # the gradient, where it is collected instead of applied
    unusual: int  # a raw cell was missing or out of bounds
    row_losses: int  # of the latest batch
    # The routines. With no `update`, the pass is forward only.
    gather: int
    rescale: int
    lay_out_targets: int
    compute_losses: int
    add_rows: int
    add_up: int
    scatter: int
    clear: int
    running_sums: int
    catch_up: int
    update_features: int
    update_lazily: int
    update: int
    steps_done: int  # the address of their count, apart from this table, which every thread reads


@_table
class Rule(ctypes.Structure):
    """The factors of one step's update."""

    rate: float
    epsilon: float
    momentum: float
    beta2: float
    kept: float  # of a weight, after its decay


class UpdateTerms(NamedTuple):
    """What an update is compiled with. Each term that is left out saves time."""

    adam: bool
    shrinks: bool  # by a penalty or a decay
    gains: bool = False
    running_sums: bool = False
    bounded: bool = False
    l1: bool = False  # the penalty is on the weights' sizes
