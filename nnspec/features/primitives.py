"""Bound columns -> the plain steps around the network, which prediction and every exporter carry out.

A cell is first read through its step's `aliases` and `missing`. Text is compared by `spelling.key_of`.
"""

from typing import NamedTuple

from nnspec.ir.columns import Column, Columns
from nnspec.ir.network import Network
from nnspec.maths.activations import Activation
from nnspec.tables.spelling import key_of

# The categories of an output column that is one class of several: its unit stands for a 1 in it.
ONE_HOT = ("1",)
BINARY = ("0", "1")


class Affine(NamedTuple):
    """One input unit: u = (value - center) / scale, then u / sqrt(1 + (u / clip)^2) if there is a clip."""

    name: str
    unit: int
    fill: float | None  # takes the place of a missing value; None where there were no rows to learn it from
    center: float
    scale: float
    clip: float | None
    aliases: tuple[tuple[str, str], ...]
    missing: tuple[str, ...]


class OneHot(NamedTuple):
    """An input unit per category, from `unit` on. Any other value leaves them all at 0."""

    name: str
    unit: int
    fill: str | None
    categories: tuple[str, ...]
    aliases: tuple[tuple[str, str], ...]
    missing: tuple[str, ...]


class Quantity(NamedTuple):
    """One output unit: value = h * scale + center."""

    name: str
    unit: int
    center: float
    scale: float


class Threshold(NamedTuple):
    """One output unit: the second label where h >= threshold, and otherwise the first."""

    name: str
    unit: int
    labels: tuple[str, ...]
    levels: tuple[float, float]  # each label's target

    @property
    def threshold(self) -> float:
        return sum(self.levels) / 2


class Argmax(NamedTuple):
    """An output unit per label, from `unit` on: the label of the first largest."""

    name: str
    unit: int
    labels: tuple[str, ...]
    spread: bool = False  # the labels are output columns: the chosen one is 1, and the others 0

    @property
    def units(self) -> slice:
        return slice(self.unit, self.unit + len(self.labels))


InputStep = Affine | OneHot
OutputStep = Quantity | Threshold | Argmax


class Lowered(NamedTuple):
    inputs: tuple[InputStep, ...]
    outputs: tuple[OutputStep, ...]

    @property
    def input_units(self) -> list[str]:
        """A name for each."""
        names = []
        for step in self.inputs:
            if isinstance(step, OneHot):
                names += [f"{step.name}={category}" for category in step.categories]
            else:
                names.append(step.name)
        return names

    @property
    def output_units(self) -> list[str]:
        """A name for each."""
        names: list[str] = []
        for step in self.outputs:
            if isinstance(step, Argmax):
                names += step.labels if step.spread else [f"{step.name}={label}" for label in step.labels]
            else:
                names.append(step.name)
        return names


def lower(columns: Columns, network: Network) -> Lowered:
    """Of a bound spec."""
    inputs, outputs = by_role(columns)
    last = network.layers[-1]
    assert last.size is not None and last.activation is not None
    return Lowered(_lower_inputs(inputs), lower_outputs(outputs, last.size, last.activation))


def by_role(columns: Columns) -> tuple[tuple[Column, ...], tuple[Column, ...]]:
    """The inputs and the outputs, of columns that are settled or bound."""
    return columns.described[: len(columns.inputs)], columns.described[len(columns.inputs) :]


def has_every_column(columns: Columns) -> bool:
    """Whether `described` is just the inputs and then the outputs, as it is once they are settled."""
    return tuple(column.name for column in columns.described) == columns.inputs + columns.outputs


def input_width(inputs: tuple[Column, ...]) -> int:
    return len(inputs) + sum(len(column.categories) - 1 for column in inputs if column.categories)


def _lower_inputs(columns: tuple[Column, ...]) -> tuple[InputStep, ...]:
    steps: list[InputStep] = []
    unit = 0
    for column in columns:
        name, fill, spellings = str(column.name), column.fill, (column.aliases, column.missing)
        if column.categories is None:
            number = None if fill is None else float(fill)
            center, scale = column.center or 0.0, column.scale or 1.0
            steps.append(Affine(name, unit, number, center, scale, column.clip, *spellings))
            unit += 1
        else:
            steps.append(
                OneHot(name, unit, None if fill is None else str(fill), column.categories, *spellings)
            )
            unit += len(column.categories)
    return tuple(steps)


def lower_outputs(columns: tuple[Column, ...], size: int, activation: Activation) -> tuple[OutputStep, ...]:
    if all(column.categories == ONE_HOT for column in columns):
        return (Argmax("class", 0, tuple(str(column.name) for column in columns), spread=True),)
    steps: list[OutputStep] = []
    unit = 0
    for column in columns:
        name, labels, width = str(column.name), column.categories, 1
        if labels is None:
            steps.append(Quantity(name, unit, column.center or 0.0, column.scale or 1.0))
        elif len(labels) == 2 and (len(columns), size) != (1, 2):
            steps.append(Threshold(name, unit, labels, _levels(labels, activation)))
        else:
            steps.append(Argmax(name, unit, labels))
            width = len(labels)
        unit += width
    return tuple(steps)


def _levels(labels: tuple[str, ...], activation: Activation) -> tuple[float, float]:
    """Labels 0 and 1 are their own targets, as are -1 and 1 where the activation reaches them."""
    keys = tuple(map(key_of, labels))
    if activation.bounds is None:
        return (-1.0, 1.0) if keys == (-1, 1) else (0.0, 1.0)
    return (-1.0, 1.0) if activation.bounds[0] < 0 and keys != (0, 1) else (0.0, 1.0)
