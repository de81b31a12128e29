"""An ONNX file that nnspec wrote -> the model that its metadata describes, if the graph bears that out."""

import json
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from onnx import ModelProto, TensorProto

from nnspec import language
from nnspec.dataset import model_of
from nnspec.features.pipeline import lower
from nnspec.features.primitives import Lowered
from nnspec.inference.predictor import Predictor
from nnspec.interop import samples
from nnspec.interop.lookups import takes_text
from nnspec.interop.onnx.inputs import unit_places
from nnspec.interop.onnx.writing import ERRORS_KEY, MEMBERS_KEY, SPEC_KEY, onnx_model, tensor_name
from nnspec.ir.model import Errors, Factor, Member, ModelIR
from nnspec.ir.network import Network
from nnspec.tables.cells.spelling import number_in

_ROWS = 500


def own_export(written: ModelProto, array: Callable[[TensorProto], np.ndarray]) -> ModelIR | None:
    """Raises KeyError, ValueError or TypeError where the metadata or the weights have been changed."""
    metadata = {entry.key: entry.value for entry in written.metadata_props}
    if SPEC_KEY not in metadata:
        return None
    # A spec with no weights at all would be one to train, which may not state all that a model does.
    spec = language.parse(metadata[SPEC_KEY] + '\nweights "graph.npz"')
    blank = spec.network.with_thetas([np.zeros(shape) for shape in spec.network.shapes])
    outline = model_of(replace(spec, network=blank, trained=True))
    lowered = lower(outline.pipeline, outline.last_layer)
    tensors = {tensor.name.rstrip("_"): tensor for tensor in written.graph.initializer}
    listed = json.loads(metadata.get(MEMBERS_KEY, "[]"))
    members = [Member(language.parse(text).network, share) for share, text in listed] or outline.members
    members = [
        replace(each, network=_with_weights(each.network, m, lowered, lambda name: array(tensors[name])))
        for m, each in enumerate(members)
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
    from onnx.reference import ReferenceEvaluator

    arranging = {"Concat", "Slice", "Cast", "Equal", "MatMul", "Add"}
    if (
        not {node.op_type for node in written.graph.node}
        <= {node.op_type for node in again.graph.node} | arranging
    ):
        return False
    sample, cells = samples.made_up(lowered, _ROWS), {}
    is_single = any(each.type.tensor_type.elem_type == TensorProto.FLOAT for each in written.graph.input)
    dtype = np.float32 if is_single else np.float64
    for index, column in enumerate(model.pipeline.inputs):
        if column.kind == "categories":
            words = [*(column.categories or ()), "unseen label", ""]  # UNSEEN and MISSING count from the end
            values = (
                np.array(words, object)
                if takes_text(column)
                else np.array(list(map(number_in, words)), dtype)
            )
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
