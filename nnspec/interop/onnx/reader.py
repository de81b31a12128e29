"""An ONNX file -> its tensors, the value of each of its operators, and from those a Model.

A file that nnspec wrote gives the model that its metadata describes, if the graph bears that out.
"""

import json
import math
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from nnspec import language
from nnspec.dataset import model_of
from nnspec.features.pipeline import lower
from nnspec.features.primitives import Lowered
from nnspec.inference.predictor import Predictor
from nnspec.interop import samples
from nnspec.interop.assembling import (
    assemble,
    class_columns,
    quantity_columns,
    refuse_too_many,
    switch_columns,
)
from nnspec.interop.lookups import takes_text
from nnspec.interop.onnx.reader_operators import ANY_ROWS, OPERATORS, Use
from nnspec.interop.onnx.reader_values import FinalValue, Flow, Pair, Unfit, Value, demand
from nnspec.interop.onnx.writer import ERRORS_KEY, MEMBERS_KEY, SPEC_KEY, onnx_model, tensor_name
from nnspec.interop.onnx.writer_graph import GUARD
from nnspec.interop.onnx.writer_inputs import unit_places
from nnspec.ir.columns import Column
from nnspec.ir.model import Errors, Factor, Member, ModelIR
from nnspec.ir.network import Network, Precision
from nnspec.ir.spelling import quoted
from nnspec.ir.writer import write_model
from nnspec.maths.activations import SIGMOID, SOFTMAX
from nnspec.support import limits
from nnspec.support.diagnostics import SpecError, error
from nnspec.tables.cells.labels import number_in
from nnspec.tables.table import input_names, output_names

_MOST_NUMBERS = 2 * limits.WEIGHTS  # leaves room for scaling and labels; the weights are counted later
LARGEST_FILE = 10 * _MOST_NUMBERS  # bytes
_REALS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16)
_PLAIN = "nnspec imports one chain of dense layers and their activations"
_ROWS = 500  # on which a graph is run, to compare it with its metadata's model


def read_model(path: Path) -> ModelIR:
    model = _load(path)
    with suppress(KeyError, ValueError, TypeError), np.errstate(all="ignore"):  # then its operators are read
        if own := _own_export(model, path.parent):
            return own
    _remove_guards(model.graph)
    with np.errstate(all="ignore"):  # weights that are not finite are refused at the end
        flow, labels = _network(model.graph, _values(model, path.parent))
    assert flow.input_scaling is not None
    inputs = quantity_columns(input_names(len(flow.input_scaling[0])), *flow.input_scaling)
    is_double = any(tensor.data_type == TensorProto.DOUBLE for tensor in _tensors(model.graph))
    precision: Precision = "float64" if is_double else "float32"
    imported = assemble(flow.layers(), inputs, _output_columns(flow, labels), precision)
    if not all(activation.built_in for activation in imported.members[0].network.activations):
        language.parse(write_model(imported), str(path))  # a formula may be past the language's limits
    return imported


def _remove_guards(graph: GraphProto) -> None:
    """An export's checks of its rows are no part of its network, and a model makes them anyway."""
    guards = [node for node in graph.node if node.doc_string == GUARD and len(node.input) == 3]
    if not guards:
        return
    for node in guards:
        node.CopyFrom(helper.make_node("Identity", [node.input[1]], node.output, node.name))
    needed = {output.name for output in graph.output}
    for index in reversed(range(len(graph.node))):
        if needed.isdisjoint(graph.node[index].output):
            del graph.node[index]
        else:
            needed.update(graph.node[index].input)


def _load(path: Path) -> ModelProto:
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        model = ModelProto()
    if not model.graph.node or not model.opset_import:
        raise error("this is not an ONNX model, or it is cut off", fix="export it again")
    count = sum(abs(math.prod(tensor.dims)) for tensor in _tensors(model.graph))
    if count > _MOST_NUMBERS:
        refuse_too_many(count)
    return model


def _tensors(graph: GraphProto) -> list[TensorProto]:
    held = [each.t for node in graph.node for each in node.attribute if each.HasField("t")]
    return [*graph.initializer, *held]


def _array(tensor: TensorProto, folder: Path) -> np.ndarray:
    for entry in tensor.external_data:
        if entry.key == "location" and Path(entry.value).name != entry.value:
            cause = f"its weights are said to be in {quoted(entry.value)}, which is not beside it"
            raise error(cause, fix="export it again with the weights in the same folder")
    try:
        return numpy_helper.to_array(tensor, str(folder))
    except (onnx.checker.ValidationError, OSError, ValueError, TypeError, KeyError) as failure:
        fix = "keep its data file beside it" if tensor.external_data else "export it again"
        raise error(f"cannot read the tensor {quoted(tensor.name)}: {failure}", fix=fix) from None


def _input(graph: GraphProto) -> tuple[str, Flow, int]:
    """Its name, its value and its number of rows."""
    constants = {tensor.name for tensor in graph.initializer}
    inputs = [each for each in graph.input if each.name not in constants]
    if len(inputs) != 1 or inputs[0].type.tensor_type.elem_type not in _REALS:
        raise error("the graph does not take one matrix of real numbers", fix=_PLAIN)
    sizes = [axis.dim_value for axis in inputs[0].type.tensor_type.shape.dim]
    row = tuple(sizes[1:] or sizes)
    if not row or min(row) < 1 or math.prod(row) > limits.WEIGHTS:
        raise error("the input has no usable number of columns", fix="export it with only the rows left open")
    return inputs[0].name, Flow(row, len(sizes) > 1), sizes[0] or ANY_ROWS


def _operator(node: NodeProto) -> str:
    return node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


def _refusal(node: NodeProto, reason: str) -> SpecError:
    name = f" ({quoted(node.name)})" if node.name else ""
    return error(f"cannot import the operator {_operator(node)}{name}: {reason}", fix=_PLAIN)


def _values(model: ModelProto, folder: Path) -> dict[str, Value]:
    graph = model.graph
    foreign = "a plain dense network has no such operator"
    opset = max((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), default=0)
    try:
        name, flow, rows = _input(graph)
    except SpecError as fault:
        unknown = next((node for node in graph.node if _operator(node) not in OPERATORS), None)
        raise (_refusal(unknown, foreign) if unknown else fault) from None
    values: dict[str, Any] = {tensor.name: _array(tensor, folder) for tensor in graph.initializer}
    values |= {name: flow, "": None}
    uses = Counter(name for node in graph.node for name in node.input)
    for node in graph.node:
        try:
            demand(_operator(node) in OPERATORS, foreign)
            attributes = {
                each.name: _array(each.t, folder) if each.HasField("t") else helper.get_attribute_value(each)
                for each in node.attribute
            }
            demand("broadcast" not in attributes, "it broadcasts as opsets before 7 did")
            demand(all(name in values for name in node.input), "it takes a value that nothing here gives")
            is_shared = any(uses[name] > 1 and isinstance(values[name], Flow) for name in node.input)
            use = Use([values[name] for name in node.input], attributes, opset, rows, is_shared)
            values[node.output[0]] = OPERATORS[_operator(node)](use)
        except Unfit as reason:
            raise _refusal(node, str(reason)) from None
        except SpecError:
            raise
        except (ValueError, TypeError, IndexError):
            raise _refusal(node, "its inputs or attributes are malformed") from None
    return values


def _network(graph: GraphProto, values: dict[str, Value]) -> tuple[Flow, tuple[object, ...] | None]:
    """The one network that all the outputs come from, and its labels if it has any."""
    given = [values.get(output.name) for output in graph.output]
    results = [FinalValue(each) if isinstance(each, Flow) else each for each in given]
    ends = [each for each in results if isinstance(each, FinalValue | Pair) and each.flow.thetas]
    if not ends or len(ends) < len(given):
        raise error("an output of the graph does not come from a dense layer", fix=_PLAIN)
    labelled = {end.labels for end in ends if isinstance(end, FinalValue) and end.labels}
    flow = ends[0].flow
    if any(end.flow is not flow for end in ends) or len(labelled) > 1:
        raise error("the graph's outputs come from different layers", fix="export it with one output")
    return flow, next(iter(labelled), None)


def _output_columns(flow: Flow, labels: tuple[object, ...] | None) -> list[Column]:
    if labels or (flow.activation == SOFTMAX and not flow.is_scaled):
        return class_columns(labels or range(flow.width))
    if flow.activation == SIGMOID and not flow.is_scaled:
        return switch_columns(flow.width)
    scales = flow.each(flow.factor)
    if flow.activation == SOFTMAX or (scales <= 0).any():
        raise error("the outputs are rescaled in a way that a model cannot hold", fix=_PLAIN)
    return quantity_columns(output_names(flow.width), flow.shift - flow.center * scales, scales)


def _own_export(written: ModelProto, folder: Path) -> ModelIR | None:
    """Raises KeyError, ValueError or TypeError where the metadata or the weights have been changed."""
    metadata = {entry.key: entry.value for entry in written.metadata_props}
    if SPEC_KEY not in metadata:
        return None
    # A spec with no weights at all would be one to train, which may not state all that a model does.
    text = metadata[SPEC_KEY]
    spec = language.parse(text + '\nweights "graph.npz"' if "\nlayers " in text else text)
    blank = spec.network.with_thetas([np.zeros(shape) for shape in spec.network.shapes])
    outline = model_of(replace(spec, network=blank, trained=True))
    lowered = lower(outline.pipeline, outline.last_layer)
    tensors = {tensor.name.rstrip("_"): tensor for tensor in written.graph.initializer}
    listed = json.loads(metadata.get(MEMBERS_KEY, "[]"))
    law, loss = outline.pipeline.law, outline.members[0].network.loss
    members = [
        Member(replace(language.parse(own).network, law=law, loss=loss), share) for share, own in listed
    ] or outline.members

    def read(name: str) -> np.ndarray:
        return _array(tensors[name], folder)

    members = [
        replace(each, network=_with_weights(each.network, m, lowered, read)) for m, each in enumerate(members)
    ]
    errors = [
        Errors(output, tuple(quantiles), tuple(Factor(name, tuple(a), tuple(b)) for name, a, b in factors))
        for output, quantiles, factors in json.loads(metadata.get(ERRORS_KEY, "[]"))
    ]
    model = ModelIR(outline.pipeline, tuple(members), tuple(errors))
    again = onnx_model(model)
    return model if again.graph == written.graph or _answers_alike(written, again, model, lowered) else None


def _with_weights(
    network: Network, member: int, lowered: Lowered, read: Callable[[str], np.ndarray]
) -> Network:
    thetas = [np.zeros(shape) for shape in network.shapes]
    multiplied, looked_up = unit_places(lowered.inputs)
    for number, theta in enumerate(thetas, 1):
        theta[:, 0] = read(tensor_name("biases", number, member))
        is_absent = number == 1 and not len(multiplied)
        weights = theta[:, :0] if is_absent else read(tensor_name("weights", number, member))
        if weights.shape == theta[:, 1:].shape:
            theta[:, 1:] = weights
            continue
        theta[:, 1 + multiplied] = weights
        for index, units in looked_up.items():
            theta[:, 1 + units] = read(tensor_name("rows", index + 1, member))[:-2].T
    return network.with_thetas(thetas)


def _answers_alike(written: ModelProto, again: ModelProto, model: ModelIR, lowered: Lowered) -> bool:
    """Another version of nnspec arranges the same operators differently, so the graph is run."""
    from onnx.reference import ReferenceEvaluator  # slow to load

    arranging = {"Concat", "Slice", "Cast", "Equal", "MatMul", "Add"}
    known = arranging | {node.op_type for node in again.graph.node}
    if any(node.op_type not in known for node in written.graph.node):
        return False
    sample = samples.made_up(lowered, _ROWS)
    cells = {}
    is_float32 = any(each.type.tensor_type.elem_type == TensorProto.FLOAT for each in written.graph.input)
    dtype = np.float32 if is_float32 else np.float64
    for index, column in enumerate(model.pipeline.inputs):
        if column.kind == "categories":
            words = [*(column.categories or ()), "unseen label", ""]  # UNSEEN and MISSING count from the end
            if takes_text(column):
                values = np.array(words, object)
            else:
                values = np.array(list(map(number_in, words)), dtype)
            cells[str(column.name)] = values[sample[index], None]
        else:
            cells[str(column.name)] = sample[index].astype(dtype)[:, None]
            sample[index] = sample[index].astype(dtype).astype(np.float64)
    if not any(map(takes_text, model.pipeline.inputs)):
        cells = {written.graph.input[0].name: np.hstack(list(cells.values()))}
    try:
        *predictions, outputs = map(np.asarray, ReferenceEvaluator(written).run(None, cells))
    except (RuntimeError, IndexError):
        return False
    expected = samples.outputs_for(model, sample)
    decoded = Predictor(model).encoder.predictions(outputs).reshape(_ROWS, -1).T
    return _close(outputs, expected) and all(map(_close, predictions, decoded))


def _close(found: np.ndarray, expected: np.ndarray) -> bool:
    if found.dtype.kind != "f":
        return found.tolist() == expected.tolist()
    expected = expected.astype(np.float64)
    return np.allclose(found, expected, 1e-4, 1e-4 * np.nanmax(np.abs(expected)), equal_nan=True)
