"""The columns by role: as a data set has them, and with the encodings that its training rows gave."""

from dataclasses import dataclass

from nnspec.ir.columns import Column, Decision, Polynomial


@dataclass(frozen=True)
class Schema:
    """Each column has its name, its kind and its cell format, and each class output has its labels."""

    inputs: tuple[Column, ...]
    outputs: tuple[Column, ...]
    header: tuple[str, ...] = ()  # the training file's columns, unless they were the inputs, then the outputs

    @property
    def input_names(self) -> tuple[str, ...]:
        return tuple(str(column.name) for column in self.inputs)

    @property
    def output_names(self) -> tuple[str, ...]:
        return tuple(str(column.name) for column in self.outputs)


@dataclass(frozen=True)
class Pipeline(Schema):
    """The way from raw cells to the input units, and from the output units back. It is all fitted."""

    polynomial: Polynomial | None = None
    decision: Decision | None = None
