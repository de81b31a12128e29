"""One ONNX operator + the values that it takes -> the value that it gives, or why it cannot be taken."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto

from nnspec.interop.onnx.reader_values import Condition, FinalValue, Flow, Pair, Unfit, Value, demand
from nnspec.maths.activations import SIGMOID
from nnspec.maths.formula import Term, formula_of

ANY_ROWS = -(2**40)  # stands for the number of examples in a shape that the graph works out
_REALS = {TensorProto.FLOAT: np.float32, TensorProto.DOUBLE: np.float64}
_COMPLEMENT = formula_of(lambda z: 1 - z.apply("sigmoid"), "z")
_BRANCH = "it joins two branches, but a network is one chain of layers"
_UNUSUAL = "a plain dense network does not use it in this way"


@dataclass(frozen=True)
class Use:
    """One node of the graph, with the values that it takes."""

    operands: list[Any]  # None for one that is left out
    attributes: dict[str, Any]
    opset: int
    rows: int  # of the input, or ANY_ROWS
    is_shared: bool  # the value that it works on also goes elsewhere

    def get(self, name: str, default: Any) -> Any:
        value = self.attributes.get(name, default)
        # Attributes are float32, where 0.01 is 0.00999999978.
        return float(str(np.float32(value))) if isinstance(value, float) else value

    def take(self, index: int, kind: Any, reason: str = _UNUSUAL) -> Any:
        demand(index < len(self.operands) and isinstance(self.operands[index], kind), reason)
        return self.operands[index]

    def optional(self, index: int) -> np.ndarray | None:
        is_given = index < len(self.operands) and self.operands[index] is not None
        return self.take(index, np.ndarray, _BRANCH) if is_given else None


def _unitwise(operands: list[Any], build: Callable[..., Term]) -> Flow:
    """A function of one layer's units and of single numbers becomes part of that layer's activation."""
    flows = [operand for operand in operands if isinstance(operand, Flow)]
    demand(flows and all(isinstance(operand, Flow | np.ndarray) for operand in operands), _UNUSUAL)
    first = flows[0]
    for flow in flows:
        demand(flow is first or (flow.shares_layer(first) and flow.row == first.row), _BRANCH)
    demand(all(flow.term and not flow.is_scaled for flow in flows), "it does not follow a dense layer")
    assert first.term is not None
    terms = []
    for operand in operands:
        if isinstance(operand, Flow):
            terms.append(operand.term)
            continue
        values = first.per_unit(operand)
        demand(np.isfinite(values).all() and not np.ptp(values), "its constant is not one finite number")
        terms.append(first.term.tape.number(float(str(operand.flat[0]))))
    return replace(first, term=build(*terms))


def _primitive(name: str, use: Use) -> Flow:
    demand(len(use.operands) <= 2, _UNUSUAL)
    return _unitwise(use.operands, lambda first, *others: first.apply(name, *others))


def _arithmetic(name: str, use: Use) -> Flow:
    left, right = use.operands
    if isinstance(left, Flow) and isinstance(right, np.ndarray):
        flow, constant = left, right
    elif isinstance(left, np.ndarray) and isinstance(right, Flow) and name != "div":
        flow, constant = right, left
    else:
        return _primitive(name, use)
    values = flow.per_unit(constant)
    is_in_activation = flow.term and not flow.is_scaled and (use.is_shared or not flow.is_z)
    if is_in_activation and not np.ptp(values):
        return _primitive(name, use)
    if name in ("mul", "div"):
        return flow.times(values if name == "mul" else 1 / values)
    if name == "sub" and flow is right:
        return flow.times(flow.each(-1.0)).plus(values)
    return flow.plus(values if name == "add" else -values)


def _activation(build: Callable[[Term, Use], Term]) -> Callable[[Use], Flow]:
    return lambda use: _unitwise(use.operands, lambda z: build(z, use))


def _leaky(z: Term, use: Use) -> Term:
    alpha = use.get("alpha", 0.01)
    return z.apply("max" if alpha <= 1 else "min", z * alpha)


def _elu(z: Term, alpha: float) -> Term:
    return z.apply("pick", z, (z.apply("min", 0).apply("exp") - 1) * alpha)


def _gelu(z: Term, use: Use) -> Term:
    if use.get("approximate", b"none") == b"tanh":
        return z * 0.5 * (((z + z * z * z * 0.044715) * math.sqrt(2 / math.pi)).apply("tanh") + 1)
    return z * 0.5 * ((z / math.sqrt(2)).apply("erf") + 1)


def _ramp(z: Term, alpha: float, beta: float) -> Term:
    return (z * alpha + beta).apply("max", 0).apply("min", 1)


def _clip(use: Use) -> Flow:
    flow = use.take(0, Flow)
    for index, name, primitive in ((1, "min", "max"), (2, "max", "min")):
        bound = np.array(use.get(name, 0.0)) if name in use.attributes else use.optional(index)
        if bound is not None:
            flow = _primitive(primitive, replace(use, operands=[flow, bound]))
    return flow


def _where(use: Use) -> Flow:
    return _unitwise([use.take(0, Condition).flow, *use.operands[1:]], lambda c, a, b: c.apply("pick", a, b))


def _matmul(use: Use) -> Flow:
    return use.take(0, Flow).dense(use.take(1, np.ndarray, "its weights are not constants"))


def _gemm(use: Use) -> Flow:
    demand(not use.get("transA", 0), "transA mixes the examples")
    weights = use.take(1, np.ndarray, "its weights are not constants") * use.get("alpha", 1.0)
    flow = use.take(0, Flow).dense(weights.T if use.get("transB", 0) else weights)
    biases = use.optional(2)
    return flow if biases is None else flow.plus(flow.per_unit(biases) * use.get("beta", 1.0))


def _scaler(use: Use) -> Flow:
    flow = use.take(0, Flow)
    flow.along_units(-1)
    offset, scale = (flow.per_unit(np.array(use.get(*each))) for each in (("offset", 0.0), ("scale", 1.0)))
    return flow.plus(-offset).times(scale)


def _batch_normalization(use: Use) -> Flow:
    demand(not use.get("training_mode", 0), "it is in training mode; export after model.eval()")
    flow = use.take(0, Flow)
    flow.along_units(1)
    scale, bias, mean, variance = (flow.per_unit(use.take(index, np.ndarray)) for index in range(1, 5))
    return flow.plus(-mean).times(scale / np.sqrt(variance + use.get("epsilon", 1e-5))).plus(bias)


def _dropout(use: Use) -> Flow:
    demand(not use.optional(2), "it is in training mode; export after model.eval()")
    return use.take(0, Flow)


def _softmax(use: Use) -> Flow:
    flow = use.take(0, Flow)
    flow.along_units(use.get("axis", -1 if use.opset >= 13 else 1))
    demand(flow.is_z and flow.width > 1, "it does not follow a dense layer of two or more units")
    return replace(flow, term=None)


def _cast(use: Use) -> Value:
    value = use.operands[0]
    to = use.get("to", None)
    if isinstance(value, FinalValue) and value.is_choice:
        kinds = np.array(value.labels).dtype.kind
        demand(to in (TensorProto.INT64, TensorProto.INT32) and kinds == "i", "it changes the labels")
        return value
    demand(to in _REALS and not isinstance(value, Condition), "it does not cast to float or double")
    if isinstance(value, np.ndarray):
        demand(not np.any(value == ANY_ROWS), "it computes with the number of examples")
        return value.astype(_REALS[to])
    return value


def _flatten(use: Use) -> Flow:
    flow = use.take(0, Flow)
    demand(flow.batched and use.get("axis", 1) in (1, 1 - flow.rank), "it mixes the examples")
    return replace(flow, row=(flow.width,))


def _reshape(use: Use) -> Value:
    value = use.operands[0]
    shape = use.take(1, np.ndarray).tolist()
    if isinstance(value, np.ndarray):
        return value.reshape(shape)
    if isinstance(value, Flow) and value.batched and len(shape) == 2:
        keeps_rows = shape[0] == use.rows or (shape[0] == 0 and not use.get("allowzero", 0))
        if shape == [-1, value.width] or (keeps_rows and shape[1] in (-1, value.width)):
            return replace(value, row=(value.width,))
    return _rearranged(use)


def _rearranged(use: Use) -> FinalValue:
    value = use.take(0, Flow | FinalValue)
    return value if isinstance(value, FinalValue) else FinalValue(value)


def _squeeze(use: Use) -> Value:
    value = use.operands[0]
    return value.squeeze(_axes(use)) if isinstance(value, np.ndarray) else _rearranged(use)


def _axes(use: Use) -> Any:
    axes = use.get("axes", use.optional(1))
    return None if axes is None else tuple(axes)


def _shape(use: Use) -> np.ndarray:
    flow = use.take(0, Flow)
    return np.array(flow.shape(use.rows))[use.get("start", 0) : use.get("end", None)]


def _concat(use: Use) -> Value:
    if all(isinstance(operand, np.ndarray) and operand.ndim == 1 for operand in use.operands):
        demand(sum(map(len, use.operands)) < 100, _UNUSUAL)  # only shapes are joined
        return np.concatenate(use.operands)
    first, second = use.take(0, Flow), use.take(1, Flow, _BRANCH)
    second.along_units(use.get("axis", None))
    is_pair = len(use.operands) == 2 and first.shares_layer(second) and second.width == 1
    demand(is_pair and not first.is_scaled and not second.is_scaled, _BRANCH)
    demand(first.activation.formula == _COMPLEMENT and second.activation == SIGMOID, _BRANCH)
    return Pair(second)


def _argmax(use: Use) -> FinalValue:
    value = use.take(0, Flow | Pair)
    flow, count = (value.flow, 2) if isinstance(value, Pair) else (value, value.width)
    flow.along_units(use.get("axis", 0))
    demand(count > 1 and flow.thetas and not flow.is_scaled, "it does not follow the last layer")
    demand(not use.get("select_last_index", 0), "it breaks ties in another way")
    return FinalValue(flow, tuple(range(count)), is_choice=True)


def _gather(use: Use) -> Value:
    table = use.take(0, np.ndarray, "it picks some of the units")
    demand(table.ndim == 1, "it looks rows up in a table")
    if isinstance(use.operands[1], np.ndarray):
        return np.asarray(table[use.operands[1]])
    choice = use.take(1, FinalValue)
    demand(choice.is_choice, _UNUSUAL)
    return replace(choice, labels=tuple(table[list(choice.labels)].tolist()))


def _zip_map(use: Use) -> FinalValue:
    value = use.take(0, Flow | Pair)
    labels = use.get("classlabels_int64s", None)
    if not labels:
        labels = [each.decode() for each in use.get("classlabels_strings", [])]
    flow, count = (value.flow, 2) if isinstance(value, Pair) else (value, value.width)
    demand(len(labels) == count > 1 and not flow.is_scaled, "its labels do not match the units")
    return FinalValue(flow, tuple(labels))


def _constant(use: Use) -> np.ndarray:
    if len(use.attributes) != 1 or "sparse_value" in use.attributes:
        raise Unfit("it holds no plain tensor")
    return np.asarray(*use.attributes.values())


_PRIMITIVES = "Neg Abs Sqrt Exp Log Sin Cos Erf Sigmoid Tanh Softplus Pow Max Min"
OPERATORS: dict[str, Callable[[Use], Value]] = {
    **{name: partial(_primitive, name.lower()) for name in _PRIMITIVES.split()},
    **{name: partial(_arithmetic, name.lower()) for name in ("Add", "Sub", "Mul", "Div")},
    "Relu": _activation(lambda z, _: z.apply("max", 0)),
    "LeakyRelu": _activation(_leaky),
    "Elu": _activation(lambda z, use: _elu(z, use.get("alpha", 1.0))),
    "Selu": _activation(lambda z, use: _elu(z, use.get("alpha", 1.6732632)) * use.get("gamma", 1.050701)),
    "Gelu": _activation(_gelu),
    "Mish": _activation(lambda z, _: z * z.apply("softplus").apply("tanh")),
    "Softsign": _activation(lambda z, _: z / (z.apply("abs") + 1)),
    "HardSigmoid": _activation(lambda z, use: _ramp(z, use.get("alpha", 0.2), use.get("beta", 0.5))),
    "HardSwish": _activation(lambda z, _: z * _ramp(z, 1 / 6, 0.5)),
    "Clip": _clip,
    "Greater": lambda use: Condition(_primitive("sub", use)),
    "Where": _where,
    "Softmax": _softmax,
    "MatMul": _matmul,
    "Gemm": _gemm,
    "BatchNormalization": _batch_normalization,
    "Dropout": _dropout,
    "Identity": lambda use: use.operands[0],
    "Cast": _cast,
    "Constant": _constant,
    "Transpose": lambda use: use.take(0, np.ndarray).transpose(use.get("perm", None)),
    "Flatten": _flatten,
    "Reshape": _reshape,
    "Squeeze": _squeeze,
    "Unsqueeze": lambda use: np.expand_dims(use.take(0, np.ndarray), _axes(use)),
    "Shape": _shape,
    "Concat": _concat,
    "Gather": _gather,
    "ArgMax": _argmax,
    "ai.onnx.ml.ArrayFeatureExtractor": _gather,
    "ai.onnx.ml.Scaler": _scaler,
    "ai.onnx.ml.ZipMap": _zip_map,
}
