"""A spec with no rows -> its columns and last layer, from what it states and from defaults."""

from dataclasses import replace

from nnspec.dataset.output_kinds import last_layer, with_last_layer
from nnspec.dataset.roles import as_named
from nnspec.diagnostics import error, plural
from nnspec.features.primitives import BINARY, ONE_HOT, by_role, has_every_column
from nnspec.ir.columns import Column, Reference
from nnspec.ir.expectations import ExpectRow, ExpectTruth
from nnspec.ir.network import Matrix
from nnspec.ir.spec import Spec
from nnspec.ir.spelling import write_name
from nnspec.maths.activations import SIGMOID, SOFTMAX, Activation
from nnspec.tables.readers.names import folded


def is_settled(spec: Spec) -> bool:
    columns, layers = spec.columns, spec.network.layers
    if not (layers and layers[-1].size and layers[-1].activation and spec.network.loss and columns.outputs):
        return False
    outputs = by_role(columns)[1]
    has_kinds = all(column.kind == "quantity" or column.categories for column in outputs)
    return has_every_column(columns) and bool(columns.inputs) and has_kinds


def settle_without_rows(spec: Spec) -> Spec:
    if is_settled(spec):
        return spec
    columns, network = spec.columns, spec.network
    last = last_layer(network)
    first = network.layers[0].weights if network.layers else None
    width = first.values.shape[1] - 1 if isinstance(first, Matrix) else network.inputs
    if last.size is None or not (width or columns.inputs):
        cause = "there is no data to take the network's sizes from"
        raise error(cause, spec.place("layers"), 'add `data "file.csv"`, or give every size in `layers`')
    activation = last.activation or SIGMOID
    inputs = _names(columns.inputs, "x") or [f"x{number + 1}" for number in range(width or 0)]
    outputs = _names(columns.outputs, "y")
    stated = {folded(str(column.name)): column for column in columns.described}
    if not outputs:
        is_single = last.size == 1 or "y" in stated or _picks_a_class(spec, last.size, activation)
        outputs = ["y"] if is_single else [f"y{number + 1}" for number in range(last.size)]

    described = [
        as_named(stated[folded(name)], name) if stated and folded(name) in stated else Column(name)
        for name in inputs + outputs
    ]
    labels: tuple[str, ...] | None = None
    if len(outputs) == 1 < last.size:
        labels = tuple(str(number + 1) for number in range(last.size))
    elif activation == SOFTMAX:
        labels = ONE_HOT
    elif activation.bounds == (0, 1):
        labels = BINARY
    settled = [_output(column, labels) for column in described[len(inputs) :]]
    _check_size(spec, settled, last.size)
    columns = replace(
        columns, inputs=tuple(inputs), outputs=tuple(outputs), described=(*described[: len(inputs)], *settled)
    )
    return replace(spec, columns=columns, network=with_last_layer(network, last.size, activation))


def _picks_a_class(spec: Spec, units: int, activation: Activation) -> bool:
    """Three or more sigmoid units are one class each, unless they are gates or are tested one by one."""
    if activation != SIGMOID or units < 3:
        return activation == SOFTMAX
    for expectation in spec.expectations:
        if isinstance(expectation, ExpectTruth | ExpectRow):
            return isinstance(expectation, ExpectRow) and len(expectation.outputs) == 1
    weights = spec.network.layers[-1].weights
    return not isinstance(weights, Matrix) or bool((weights.values % 1).any())


def _names(references: tuple[Reference, ...], letter: str) -> list[str]:
    return [name if isinstance(name, str) else f"{letter}{name}" for name in references]


def _output(column: Column, labels: tuple[str, ...] | None) -> Column:
    labels = column.categories or labels or (BINARY if column.kind == "categories" else None)
    if column.kind == "quantity" or labels is None:
        return replace(column, kind="quantity")
    return replace(column, kind="categories", categories=labels)


def _check_size(spec: Spec, outputs: list[Column], size: int) -> None:
    counts = [len(column.categories or ONE_HOT) for column in outputs]
    needed = sum(1 if count == 2 else count for count in counts)
    if needed != size and counts != [size]:
        names = ", ".join(write_name(column.name) for column in outputs)
        cause = f"the last layer has {plural(size, 'unit')}, but the outputs ({names}) need {needed:,}"
        raise error(cause, spec.place("outputs", "layers"), "give each output a unit, or one for each class")
