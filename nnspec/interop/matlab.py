"""A model -> a .mat or .npz file of Theta1, Theta2, ... with the scaling folded in.

SciPy's .mat writer stores text as UTF-8, of which Octave loses the end unless it is ASCII. This one stores
UTF-16, as MATLAB and Octave do themselves.
"""

import io
import struct
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from nnspec.features.pipeline import lower
from nnspec.features.primitives import Blank, Lowered, Quantity, Ramps, Scaled, Threshold
from nnspec.interop.lookups import accepted_range, cell_notes, missing_code
from nnspec.ir.model import Member, ModelIR
from nnspec.ir.network import Layer, Network
from nnspec.ir.spelling import name_listing, write_name
from nnspec.ir.writer import activation_statements, column_statement, layers_statement
from nnspec.maths.activations import LINEAR, SIGMOID
from nnspec.maths.formula import Formula, formula_of
from nnspec.support import limits
from nnspec.support.diagnostics import error
from nnspec.support.version import VERSION
from nnspec.tables.cells.labels import typed_labels

# A centre this many scales from zero would cancel most of float64's digits in the folded bias.
_FARTHEST_FOLD = 1e10

Arrays = dict[str, np.ndarray]

# A .mat file's codes for the types of its elements, and for the classes of its arrays.
_INT8, _INT32, _UINT32, _DOUBLE, _MATRIX, _UTF16 = 1, 5, 6, 9, 14, 17
_CELL_CLASS, _CHAR_CLASS, _DOUBLE_CLASS = 1, 4, 6
_HEADER = b"MATLAB 5.0 MAT-file, written by nnspec".ljust(116) + bytes(8) + b"\x00\x01IM"


class _Dialect(NamedTuple):
    """How the file's reader writes an expression, which holds numbers and none of the user's text."""

    columns: Callable[[str, int, int], str]  # of a matrix, from the first, counted from 0, to before the last
    joined: str
    operations: dict[str, str]


_FUNCTIONS = ("exp", "log", "sin", "cos", "sqrt", "abs", "tanh")
_OCTAVE = _Dialect(
    lambda matrix, start, stop: f"{matrix}(:, {start + 1}:{stop})",
    "[{}]",
    {"add": "({} + {})", "sub": "({} - {})", "mul": "({} .* {})", "div": "({} ./ {})"}
    | {name: f"{name}({{}})" for name in _FUNCTIONS}
    # Octave's own would pass over NaN, and give a complex logarithm.
    | {"max": "(max({0}, {1}) + 0 .* {0})", "min": "(min({0}, {1}) + 0 .* {0})"}
    | {"log": "(log(abs({0})) + 0 .* {0} + 0 ./ ({0} > 0))"},
)
_NUMPY = _Dialect(
    lambda matrix, start, stop: f"{matrix}[:, {start}:{stop}]",
    "np.hstack([{}])",
    {"add": "({} + {})", "sub": "({} - {})", "mul": "({} * {})", "div": "({} / {})"}
    | {name: f"np.{name}({{}})" for name in _FUNCTIONS}
    | {"max": "np.maximum({}, {})", "min": "np.minimum({}, {})"}
    | {"log": "np.log(np.where(({0} > 0) & ({0} < np.inf), {0}, np.nan))"},
)
_RAMP = formula_of(
    lambda x, low, width: ((x - low) / width).apply("max", 0).apply("min", 1), "x0", "x1", "x2"
)


def npz_file(model: ModelIR) -> tuple[bytes, list[str]]:
    arrays, notes = _contents(model, _NUMPY)
    stream = io.BytesIO()
    np.savez(stream, **arrays)  # type: ignore[arg-type]
    return stream.getvalue(), notes


def mat_file(model: ModelIR) -> tuple[bytes, list[str]]:
    arrays, notes = _contents(model, _OCTAVE)
    return _mat_bytes(arrays), notes


def _contents(model: ModelIR, dialect: _Dialect) -> tuple[Arrays, list[str]]:
    pipeline = model.pipeline
    lowered = lower(pipeline, model.last_layer)
    notes: list[str] = []
    members = _joined(model) or [(each.network, _thetas_of(each)) for each in model.members]
    beside = _fills(lowered, notes) | _limits(lowered, notes) | _expansion(lowered, dialect, notes)
    beside |= _fold_inputs([thetas[0] for _, thetas in members], lowered, notes)
    arrays = {"nnspec_version": np.array([VERSION])}
    for m, (network, thetas) in enumerate(members, 1):
        own = f"member{m}_" if len(members) > 1 else ""
        arrays |= {f"{own}Theta{number}": theta for number, theta in enumerate(thetas, 1)}
        arrays[f"{own}activations"] = np.array([activation.name for activation in network.activations])
    if len(members) > 1:
        arrays["members"] = np.array(len(members))
        notes.append(
            f"there are {len(members)} networks, member1_Theta1 and so on, each with its own `activations`: "
            "add up their last layers' z, and then apply the last activation once"
        )
    elif any(activation != SIGMOID for activation in members[0][0].activations):
        notes.append(f"not every layer is sigmoid, so use `activations`: {layers_statement(members[0][0])}")
    lasts = [thetas[-1] for _, thetas in members]
    beside |= _fold_outputs(lasts, lowered, model.last_layer.activation == LINEAR, dialect, notes)
    if definitions := [line for network, _ in members for line in activation_statements(network)]:
        beside["definitions"] = np.array(list(dict.fromkeys(definitions)))
        notes.append("`definitions` holds the formulas of your own activations")
    if respelled := [
        str(column.name) for column in pipeline.inputs if column.format.aliases or column.format.missing
    ]:
        names = name_listing(respelled)
        notes.append(f"apply the aliases and missing values of {names} first; see `column_statements`")
    arrays |= {
        "input_names": np.array(lowered.input_units),
        "output_names": np.array(lowered.output_units),
        "column_statements": np.array(list(map(column_statement, pipeline.inputs + pipeline.outputs))),
    }
    return arrays | beside, notes + cell_notes(pipeline.inputs)


def _thetas_of(member: Member) -> list[np.ndarray]:
    """Copies in float64, with its share folded into the last."""
    *hidden, last = (theta.astype(np.float64) for theta in member.weights)
    return [*hidden, last * member.share]


def _joined(model: ModelIR) -> list[tuple[Network, list[np.ndarray]]] | None:
    """Members with the same activations as one wide network, so that the plain forward pass serves."""
    networks = [member.network for member in model.members]
    first = networks[0]
    if len(networks) == 1 or any(network.activations != first.activations for network in networks):
        return None
    sizes = [
        *np.sum([network.sizes[1:-1] for network in networks], axis=0, dtype=int).tolist(),
        first.sizes[-1],
    ]
    wide = Network(first.inputs, tuple(map(Layer, sizes, first.activations)))
    if wide.weight_count > limits.WEIGHTS:
        return None
    thetas = [np.zeros(shape) for shape in wide.shapes]
    starts = [0] * (len(sizes) + 1)
    for member in model.members:
        own = _thetas_of(member)
        for layer, theta in enumerate(own):
            rows = slice(starts[layer + 1], starts[layer + 1] + len(theta))
            column = 1 + starts[layer]
            thetas[layer][rows, 0] += theta[:, 0]
            thetas[layer][rows, column : column + theta.shape[1] - 1] += theta[:, 1:]
        for layer, theta in enumerate(own[:-1], 1):
            starts[layer] += len(theta)
    return [(wide, thetas)]


def _fills(lowered: Lowered, notes: list[str]) -> Arrays:
    """An entry for each column of X, which has one for a quantity and one for each category."""
    columns = lowered.pipeline.inputs
    fills: list[float] = []
    for column in columns:
        if column.kind != "categories":
            fills.append(np.nan if column.fill is None else float(column.fill))
        else:
            codes = np.arange(len(column.categories or ()))
            fills += np.where(column.fill is None, np.nan, codes == missing_code(column)).tolist()
    if categorical := [str(column.name) for column in columns if column.kind == "categories"]:
        names = name_listing(categorical)
        notes.append(f"give {names} as a 0 or 1 per category, in the order of `input_names`")
    if np.isnan(fills).all():
        return {}
    notes.append("where a cell is missing, put its entry of `input_fill` in its place")
    return {"input_fill": np.array(fills)}


def _limits(lowered: Lowered, notes: list[str]) -> Arrays:
    """The numbers that `predict` takes in each column of X. The weights alone would answer for any."""
    ends: list[tuple[float, float]] = []
    for column in lowered.pipeline.inputs:
        ends += [(0, 1)] * len(column.categories) if column.categories else [accepted_range(column)]
    notes.append("a row with a cell below `input_low` or above `input_high` has no answer")
    low, high = np.array(ends, np.float64).T
    return {"input_low": low, "input_high": high}


def _expansion(lowered: Lowered, dialect: _Dialect, notes: list[str]) -> Arrays:
    """The expression that gives the input units from the columns of X, where they are not the same."""
    names = [
        [f"{column.name}={label}" for label in column.categories or ()] or [str(column.name)]
        for column in lowered.pipeline.inputs
    ]
    if [name for own in names for name in own] == lowered.input_units:
        return {}
    starts = [0, *accumulate(map(len, names))]
    parts = []
    for each in lowered.inputs:
        first = starts[each.columns[0]]
        cells = [dialect.columns("X", starts[index], starts[index + 1]) for index in each.columns]
        if isinstance(each, Ramps):
            rows = (str(list(values)) for values in (each.edges[:-1], np.diff(each.edges).tolist()))
            parts.append(_expression(_RAMP, [cells[0], *rows], dialect))
        elif isinstance(each, Blank):
            parts.append(dialect.columns("blank", first, first + 1))
        else:
            parts.append(_expression(each.formula if isinstance(each, Scaled) else None, cells, dialect))
    notes.append(
        "the network has more inputs than X, whose columns are `column_names`: "
        "set blank = isnan(X) before filling, and after it do X = eval(input_expansion)"
    )
    return {
        "column_names": np.array([name for own in names for name in own]),
        "input_expansion": np.array(dialect.joined.format(", ".join(parts))),
    }


def _expression(formula: Formula | None, variables: Sequence[str], dialect: _Dialect) -> str:
    if formula is None:
        return variables[0]
    if unknown := {step.operation for step in formula.steps if step.operands} - set(dialect.operations):
        raise error(f"this file cannot hold a column's `{min(unknown)}`", fix="export to .onnx or .h")
    table = {name: template.format for name, template in dialect.operations.items()}
    return formula.fold({**table, "number": "({!r})".format}, **{f"x{n}": x for n, x in enumerate(variables)})


def _fold_inputs(thetas: list[np.ndarray], lowered: Lowered, notes: list[str]) -> Arrays:
    """Changes each Theta1. Returns what could not be folded, an entry per input unit."""
    settings = [
        (each.center, each.scale, each.clip or np.inf) if isinstance(each, Scaled) else (0.0, 1.0, np.inf)
        for each in lowered.inputs
    ]
    center, scale, clip = np.repeat(settings, [each.width for each in lowered.inputs], axis=0).T
    folded = np.isinf(clip) & (np.abs(center) <= _FARTHEST_FOLD * np.abs(scale))
    for theta in thetas:
        theta[:, 1:] /= np.where(folded, scale, 1)
        theta[:, 0] -= theta[:, 1:] @ np.where(folded, center, 0)
    if folded.all():
        return {}
    names = name_listing(np.array(lowered.input_units)[~folded].tolist())
    notes.append(
        f"the scaling of {names} cannot be folded in: "
        "just before Theta1 do X = (X - input_center) ./ input_scale; "
        "X = X ./ sqrt(1 + (X ./ input_clip) .^ 2)"
    )
    return {
        "input_center": np.where(folded, 0, center),
        "input_scale": np.where(folded, 1, scale),
        "input_clip": clip,
    }


def _fold_outputs(
    thetas: list[np.ndarray], lowered: Lowered, is_linear: bool, dialect: _Dialect, notes: list[str]
) -> Arrays:
    """Changes each last Theta. Returns what could not be folded, and the labels."""
    center = np.zeros(len(thetas[0]))
    scale = np.ones(len(thetas[0]))
    formulas: list[Formula | None] = [None] * len(center)
    arrays = {}
    for number, each in enumerate(lowered.outputs, 1):
        if isinstance(each, Quantity):
            center[each.unit], scale[each.unit], formulas[each.unit] = each.center, each.scale, each.formula
            continue
        name = f"labels{number}" if len(lowered.outputs) > 1 else "labels"
        arrays[name] = typed_labels(each.labels)
        rule = "at the largest output"
        if isinstance(each, Threshold):
            rule = f"its second where h >= {each.threshold:.9g}, else its first"
        elif each.favoured is not None:
            own = f"entry {each.favoured + 1} where its output is at least {each.above:.9g} of their sum"
            rule = f"{own}, else at the largest of the others"
        notes.append(f"{write_name(each.name)} is an entry of `{name}`: {rule}")
    if is_linear:
        for theta in thetas:
            theta *= scale[:, None]
        thetas[0][:, 0] += center
    elif center.any() or (scale != 1).any():
        arrays |= {"output_center": center, "output_scale": scale}
        notes.append("the output scaling cannot be folded in: do h = h .* output_scale + output_center")
    if any(formulas):
        parts = (_expression(f, [dialect.columns("h", n, n + 1)], dialect) for n, f in enumerate(formulas))
        arrays["output_formula"] = np.array(dialect.joined.format(", ".join(parts)))
        notes.append("last of all, the answer is eval(output_formula), which takes h")
    return arrays


def _mat_bytes(arrays: dict[str, np.ndarray]) -> bytes:
    """A vector becomes a row, numbers become doubles, one text a char array, and several a cell array."""
    return _HEADER + b"".join(_variable(name, array) for name, array in arrays.items())


def _variable(name: str, array: np.ndarray) -> bytes:
    if array.dtype.kind == "U" and not array.ndim:
        return _text(name, str(array))
    array = np.atleast_2d(array)
    if array.dtype.kind != "U":
        return _matrix(name, _DOUBLE_CLASS, array.shape, _element(_DOUBLE, array.astype("<f8").tobytes("F")))
    return _matrix(
        name, _CELL_CLASS, array.shape, b"".join(_text("", text) for text in array.ravel("F").tolist())
    )


def _text(name: str, text: str) -> bytes:
    encoded = text.encode("utf-16-le")
    return _matrix(name, _CHAR_CLASS, (1, len(encoded) // 2), _element(_UTF16, encoded))


def _matrix(name: str, kind: int, shape: tuple[int, ...], content: bytes) -> bytes:
    flags = _element(_UINT32, struct.pack("<II", kind, 0))
    sizes = _element(_INT32, struct.pack("<ii", *shape))
    return _element(_MATRIX, flags + sizes + _element(_INT8, name.encode()) + content)


def _element(kind: int, content: bytes) -> bytes:
    return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)
