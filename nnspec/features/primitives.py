"""The few steps around the network that prediction, C and ONNX each render.

First each input cell is read by its column's format. A quantity gives a number, and categories give an index
into `Column.categories`, or -1 for any other label. A missing cell gives that of `Column.fill`.
Then each input primitive gives its units, in order. Its `columns` are indices into the pipeline's inputs.
"""

from typing import NamedTuple

import numpy as np

from nnspec.features.words import Vocabulary
from nnspec.ir.columns import Pipeline
from nnspec.maths.formula import Formula

# The categories of an output column that is one class of several: its unit stands for a 1 in it.
ONE_HOT = ("1",)
BINARY = ("0", "1")


class Scaled(NamedTuple):
    """One unit: u = (value - center) / scale, then u / sqrt(1 + (u / clip)^2) if there is a clip."""

    name: str
    columns: tuple[int, ...]
    formula: Formula | None = None  # the value, from the columns' numbers x0, x1, ...; None is x0 itself
    center: float = 0.0
    scale: float = 1.0
    clip: float | None = None
    computed: int | None = None  # where it is a computed column's: that one's place in `Pipeline.encoded`

    @property
    def width(self) -> int:
        return 1

    @property
    def unit_names(self) -> list[str]:
        return [self.name]

    def unit_of(self, values: np.ndarray) -> np.ndarray:
        u = (values - self.center) / self.scale
        return u / np.hypot(1, u / self.clip) if self.clip else u


class Ramps(NamedTuple):
    """A unit for each bin, which rises evenly from 0 at its lower edge to 1 at its upper edge."""

    name: str
    columns: tuple[int, ...]
    edges: tuple[float, ...]  # strictly rising, in the data's units
    formula: Formula | None = None  # these two are as in `Scaled`
    computed: int | None = None

    @property
    def width(self) -> int:
        return len(self.edges) - 1

    @property
    def unit_names(self) -> list[str]:
        return [f"{self.name}>{edge:g}" for edge in self.edges[:-1]]


class OneHot(NamedTuple):
    """A unit for each category. Any other label leaves them all at 0."""

    name: str
    columns: tuple[int]
    categories: tuple[str, ...]

    @property
    def width(self) -> int:
        return len(self.categories)

    @property
    def unit_names(self) -> list[str]:
        return [f"{self.name}={category}" for category in self.categories]


class Blank(NamedTuple):
    """One unit: 1 where the cell was missing, and otherwise 0."""

    name: str
    columns: tuple[int]

    @property
    def width(self) -> int:
        return 1

    @property
    def unit_names(self) -> list[str]:
        return [f"{self.name} is missing"]


class Score(NamedTuple):
    """One unit: the sum of the weights of a text's terms. No export renders it."""

    name: str
    columns: tuple[int]
    vocabulary: Vocabulary
    row: int  # of the vocabulary's weights

    @property
    def width(self) -> int:
        return 1

    @property
    def unit_names(self) -> list[str]:
        return [f"words of {self.name}" + (f" {self.row + 1}" if len(self.vocabulary.weights) > 1 else "")]


class Quantity(NamedTuple):
    """One output unit: x0 = h * scale + center, and then the formula of x0 if there is one."""

    name: str
    unit: int
    center: float
    scale: float
    formula: Formula | None = None


class Threshold(NamedTuple):
    """One output unit: the second label where h >= threshold, compared in float64; else the first."""

    name: str
    unit: int
    labels: tuple[str, ...]
    levels: tuple[float, float]  # each label's target
    threshold: float


class Argmax(NamedTuple):
    """An output unit per label, from `unit` on: the label of the first largest.

    A `favoured` label is chosen where its unit is at least `above` times the units' sum, and nowhere else.
    """

    name: str
    unit: int
    labels: tuple[str, ...]
    spread: bool = False  # the labels are output columns: the chosen one is 1, and the others 0
    favoured: int | None = None
    above: float = 0.0

    @property
    def units(self) -> slice:
        return slice(self.unit, self.unit + len(self.labels))


InputPrimitive = Scaled | Ramps | OneHot | Blank | Score
OutputPrimitive = Quantity | Threshold | Argmax


class Lowered(NamedTuple):
    pipeline: Pipeline
    inputs: tuple[InputPrimitive, ...]
    outputs: tuple[OutputPrimitive, ...]
    given: tuple[Scaled, ...] = ()  # a law's columns as they are, which follow the inputs among the features

    @property
    def input_units(self) -> list[str]:
        """A name for each."""
        return [name for primitive in self.inputs for name in primitive.unit_names]

    @property
    def output_units(self) -> list[str]:
        """A name for each."""
        names: list[str] = []
        for each in self.outputs:
            if isinstance(each, Argmax):
                names += each.labels if each.spread else [f"{each.name}={label}" for label in each.labels]
            else:
                names.append(each.name)
        return names


def value_names(output: OutputPrimitive) -> list[str]:
    """A quantity's name, or one for each class's probability."""
    if isinstance(output, Quantity):
        return [output.name]
    prefix = "" if isinstance(output, Argmax) and output.spread else f"{output.name}="
    return [f"p({prefix}{label})" for label in output.labels]


def owner_of(primitive: InputPrimitive) -> int:
    """The place in `Pipeline.encoded` of the column that it encodes."""
    computed = primitive.computed if isinstance(primitive, Scaled | Ramps) else None
    return primitive.columns[0] if computed is None else computed


def scales_inputs(lowered: Lowered) -> bool:
    numbers = (each for each in lowered.inputs if isinstance(each, Scaled))
    return any((each.center, each.scale, each.clip) != (0, 1, None) for each in numbers)
