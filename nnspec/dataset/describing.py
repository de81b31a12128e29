"""A pipeline -> a few lines on each column's role, and on what was dropped or filled."""

from collections.abc import Iterable

from nnspec.features.primitives import ONE_HOT
from nnspec.ir.columns import Column, Pipeline
from nnspec.ir.spelling import write_name
from nnspec.support.wording import listing, plural

_NAMES_SHOWN = 12


def describe(pipeline: Pipeline, notes: Iterable[str] = ()) -> list[str]:
    """The roles, then the notes."""
    inputs, outputs = pipeline.inputs, pipeline.outputs
    lines = _lines("inputs", inputs, "categories")
    if products := pipeline.polynomial:
        scaled = ", and then scaled" if products.scales else ""
        lines.append(f"inputs: the numbers are multiplied up to degree {products.degree}{scaled}")
    if flagged := [
        write_name(column.name) for column in inputs if column.encodings and column.clause("indicator")
    ]:
        lines.append(f"inputs, whether missing: {_names(flagged)}")
    lines += _lines("outputs", outputs, "classes")
    used = {*pipeline.input_names, *pipeline.output_names}
    if unused := [write_name(name) for name in pipeline.header if name not in used]:
        lines.append(f"not inputs: {listing(unused, _NAMES_SHOWN)}")
    return [*lines, *notes]


def _lines(role: str, columns: tuple[Column, ...], noun: str) -> list[str]:
    groups: dict[str, list[str]] = {}
    for column in columns:
        name = write_name(column.name)
        name += " (log)" if column.encodings and column.clause("log") else ""
        if column.dates:
            groups.setdefault("dates", []).append(write_name(column.name))
        elif column.categories is None:
            is_scaled = bool(column.center) or column.scale not in (None, 1)
            group = "scaled numbers" if is_scaled else "numbers as they are"
            groups.setdefault(f"{group}, outliers softened" if column.clip else group, []).append(name)
        elif role == "outputs" and column.categories == ONE_HOT:
            groups.setdefault("a class each", []).append(name)
        else:
            values = listing(column.categories) if len(columns) == 1 else f"{len(column.categories):,}"
            groups.setdefault(noun, []).append(f"{name} ({values})")
    return [f"{role}, {group}: {_names(names)}" for group, names in groups.items()]


def _names(names: list[str]) -> str:
    if len(names) <= _NAMES_SHOWN:
        return ", ".join(names)
    return f"{', '.join(names[:3])}, ..., {names[-1]} ({plural(len(names), 'column')})"
