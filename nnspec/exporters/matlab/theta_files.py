"""A bound spec with weights -> a .mat or .npz file of Theta1, Theta2, ... with the scaling folded in."""

import io

import numpy as np

from nnspec.exporters.lookups import fill_code
from nnspec.exporters.matlab.mat_format import mat_bytes
from nnspec.features.primitives import Affine, Lowered, OneHot, Quantity, Threshold, lower
from nnspec.ir.spec import Spec
from nnspec.ir.spelling import write_name
from nnspec.ir.writer import activation_statements, column_statement, layers_statement
from nnspec.maths.activations import LINEAR, SIGMOID
from nnspec.tables.spelling import listing, typed_labels
from nnspec.version import VERSION

# A centre this many scales from zero would cancel most of float64's digits in the folded bias.
_FARTHEST_FOLD = 1e10

Arrays = dict[str, np.ndarray]


def npz_file(spec: Spec) -> tuple[bytes, list[str]]:
    arrays, notes = _contents(spec)
    stream = io.BytesIO()
    np.savez(stream, **arrays)  # type: ignore[arg-type]
    return stream.getvalue(), notes


def mat_file(spec: Spec) -> tuple[bytes, list[str]]:
    arrays, notes = _contents(spec)
    return mat_bytes(arrays), notes


def _contents(spec: Spec) -> tuple[Arrays, list[str]]:
    network, steps = spec.network, lower(spec.columns, spec.network)
    thetas = [theta.astype(np.float64) for theta in network.thetas]
    notes: list[str] = []
    beside = _fold_inputs(thetas[0], steps, notes)
    beside |= _fold_outputs(thetas[-1], steps, network.activations[-1] == LINEAR, notes)
    if any(activation != SIGMOID for activation in network.activations):
        notes.append(f"not every layer is sigmoid, so use `activations`: {layers_statement(network)}")
    if definitions := list(activation_statements(network)):
        beside["definitions"] = np.array(definitions)
        notes.append("`definitions` holds the formulas of your own activations")
    if respelled := [step.name for step in steps.inputs if step.aliases or step.missing]:
        notes.append(
            f"apply the aliases and missing values of {_names(respelled)} first; see `column_statements`"
        )
    return {
        "nnspec_version": np.array([VERSION]),
        **{f"Theta{number}": theta for number, theta in enumerate(thetas, 1)},
        "activations": np.array([activation.name for activation in network.activations]),
        "input_names": np.array(steps.input_units),
        "output_names": np.array(steps.output_units),
        "column_statements": np.array(list(map(column_statement, spec.columns.described))),
        **beside,
    }, notes


def _fold_inputs(theta: np.ndarray, steps: Lowered, notes: list[str]) -> Arrays:
    """Changes Theta1. Returns what could not be folded, an entry per input unit."""
    width = theta.shape[1] - 1
    center, scale, clip, fill = (
        np.zeros(width),
        np.ones(width),
        np.full(width, np.inf),
        np.full(width, np.nan),
    )
    for step in steps.inputs:
        if isinstance(step, Affine):
            center[step.unit], scale[step.unit], clip[step.unit] = (
                step.center,
                step.scale,
                step.clip or np.inf,
            )
            fill[step.unit] = np.nan if step.fill is None else step.fill
        elif step.fill is not None:
            units = slice(step.unit, step.unit + len(step.categories))
            fill[units] = np.arange(len(step.categories)) == fill_code(step)
    folded = np.isinf(clip) & (np.abs(center) <= _FARTHEST_FOLD * np.abs(scale))
    theta[:, 1:] /= np.where(folded, scale, 1)
    theta[:, 0] -= theta[:, 1:] @ np.where(folded, center, 0)

    arrays = {}
    if categorical := [step.name for step in steps.inputs if isinstance(step, OneHot)]:
        notes.append(f"give {_names(categorical)} as a 0 or 1 per category, in the order of `input_names`")
    if not np.isnan(fill).all():
        arrays["input_fill"] = fill
        notes.append("where a cell is missing, put its entry of `input_fill` in its place")
    if not folded.all():
        arrays["input_center"], arrays["input_scale"] = (
            np.where(folded, 0, center),
            np.where(folded, 1, scale),
        )
        arrays["input_clip"] = clip
        notes.append(
            f"the scaling of {_names(np.array(steps.input_units)[~folded].tolist())} cannot be folded in: "
            "first do X = (X - input_center) ./ input_scale; X = X ./ sqrt(1 + (X ./ input_clip) .^ 2)"
        )
    return arrays


def _fold_outputs(theta: np.ndarray, steps: Lowered, is_linear: bool, notes: list[str]) -> Arrays:
    """Changes the last Theta. Returns what could not be folded, and the labels."""
    center, scale = np.zeros(len(theta)), np.ones(len(theta))
    arrays = {}
    for number, step in enumerate(steps.outputs, 1):
        if isinstance(step, Quantity):
            center[step.unit], scale[step.unit] = step.center, step.scale
            continue
        name = f"labels{number}" if len(steps.outputs) > 1 else "labels"
        arrays[name] = typed_labels(step.labels)
        rule = "at the largest output"
        if isinstance(step, Threshold):
            rule = f"its second where h >= {step.threshold:g}, else its first"
        notes.append(f"{write_name(step.name)} is an entry of `{name}`: {rule}")
    if is_linear:
        theta *= scale[:, None]
        theta[:, 0] += center
    elif center.any() or (scale != 1).any():
        arrays |= {"output_center": center, "output_scale": scale}
        notes.append(
            "the output scaling cannot be folded in: the answer is h .* output_scale + output_center"
        )
    return arrays


def _names(names: list[str]) -> str:
    return listing([write_name(name) for name in names])
