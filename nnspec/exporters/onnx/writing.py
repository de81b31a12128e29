"""A bound spec with weights -> an ONNX model of the whole pipeline, from cells to predictions."""

from dataclasses import replace

import numpy as np
from onnx import ModelProto, helper

from nnspec.exporters.lookups import takes_text, word_notes
from nnspec.exporters.onnx.graph import ML, Graph, activate
from nnspec.exporters.onnx.inputs import fits_float32, input_units, need_double
from nnspec.features.primitives import Argmax, Lowered, OutputStep, Quantity, Threshold, lower
from nnspec.ir.network import Random
from nnspec.ir.spec import Spec
from nnspec.ir.spelling import write_name
from nnspec.ir.writer import write
from nnspec.tables.spelling import listing, typed_labels
from nnspec.version import VERSION

# Pinned, since a new onnx package defaults to versions that runtimes do not read yet.
IR_VERSION = 8
OPSETS = {"": 17, ML: 2}
SPEC_KEY = "nnspec"  # in the metadata: the model's statements, less its weights


def onnx_file(spec: Spec) -> tuple[bytes, list[str]]:
    model, steps = onnx_model(spec), lower(spec.columns, spec.network)
    return model.SerializeToString(), _notes(model, steps, need_double(spec, steps.inputs))


def onnx_model(spec: Spec) -> ModelProto:
    network, steps = spec.network, lower(spec.columns, spec.network)
    precision = network.precision or "float64"
    graph = Graph(map(str, spec.columns.inputs + spec.columns.outputs))
    given = "float64" if need_double(spec, steps.inputs) else "float32"
    a = input_units(graph, steps.inputs, given, precision)
    for number, (theta, activation) in enumerate(zip(network.thetas, network.activations, strict=True), 1):
        weights = graph.constant(theta[:, 1:], precision, f"weights{number}")
        biases = graph.constant(theta[:, 0], precision, f"biases{number}")
        a = activate(graph, activation, graph.apply("Gemm", a, weights, biases, transB=1), precision)
    for step in steps.outputs:
        _give_prediction(graph, step, a, network.sizes[-1], precision)
    graph.give(graph.fresh("outputs"), a, precision, network.sizes[-1])

    domains = {node.domain for node in graph.nodes}
    model = helper.make_model(
        helper.make_graph(graph.nodes, "network", graph.inputs, graph.outputs, graph.constants),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items() if opset[0] in domains],
        producer_name="nnspec",
        producer_version=VERSION,
    )
    layers = tuple(replace(layer, weights=Random()) for layer in network.layers)
    outline = Spec(replace(network, layers=layers), spec.columns)
    helper.set_model_props(model, {SPEC_KEY: write(outline)})
    return model


def _give_prediction(graph: Graph, step: OutputStep, a: str, width: int, precision: str) -> None:
    apply, constant = graph.apply, graph.constant
    if isinstance(step, Argmax):
        index = apply("ArgMax", graph.columns(a, width, step.unit, len(step.labels)), axis=1, keepdims=0)
        if not step.spread:
            return _give_label(graph, step, index)
        for number, name in enumerate(step.labels):
            is_chosen = apply("Equal", index, constant(number, np.int64))
            graph.give(name, graph.cast(is_chosen, bool, np.int64), np.int64)
        return None
    h = apply("Gather", a, constant(step.unit, np.int64), axis=1)
    if isinstance(step, Quantity):
        dtype = precision if fits_float32(step.center, step.scale) else "float64"
        h = graph.cast(h, precision, dtype)
        if (step.center, step.scale) != (0, 1):
            h = apply("Add", apply("Mul", h, constant(step.scale, dtype)), constant(step.center, dtype))
        return graph.give(step.name, h, dtype)
    is_second = apply("GreaterOrEqual", h, constant(step.threshold, precision))
    return _give_label(graph, step, graph.cast(is_second, bool, np.int64))


def _give_label(graph: Graph, step: Threshold | Argmax, index: str) -> None:
    labels = typed_labels(step.labels)
    dtype = object if labels.dtype.kind == "U" else labels.dtype
    graph.give(step.name, graph.apply("Gather", graph.constant(labels, dtype), index), dtype)


def _notes(model: ModelProto, steps: Lowered, precise: list[str]) -> list[str]:
    def names(values: list[str]) -> str:
        return listing([write_name(name) for name in values])

    given = "float64" if precise else "float32"
    texts = [step.name for step in steps.inputs if takes_text(step)]
    if texts:
        rest = f", and {given} for the others" if len(texts) < len(steps.inputs) else ""
        feed = f"feed each column under its name, shaped [rows, 1]: text for {names(texts)}{rest}"
    else:
        columns = names([step.name for step in steps.inputs])
        feed = f"feed {model.graph.input[0].name}, a {given} matrix with the columns {columns}"
    *predictions, last = (output.name for output in model.graph.output)
    notes = [feed, f"it gives {names(predictions)}, and the last layer's values as {last}"]
    if precise:
        notes.append(f"the numbers are float64, since float32 is too coarse for {names(precise)}")
    if texts:
        notes.append("text matches as trained, or in lower, upper or title case; trim its spaces first")
    return notes + word_notes(steps.inputs)
