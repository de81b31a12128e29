"""What a spec says must hold."""

from dataclasses import dataclass, field
from typing import Literal

from nnspec.ir.columns import Cell
from nnspec.support.diagnostics import Span

SETS = ("train", "validate", "test")
CLASS_MEASURES = ("accuracy", "log_loss", "auc", "precision", "recall", "f1", "average_precision")
QUANTITY_MEASURES = ("rmse", "mae", "max_error", "r2", "mape")
MEASURES = (*CLASS_MEASURES, *QUANTITY_MEASURES)
# These may be written as percentages.
SHARES = ("accuracy", "auc", "r2", "precision", "recall", "f1", "average_precision", "mape")
Comparison = Literal["=", "<", "<=", ">", ">="]


@dataclass(frozen=True)
class Figure:
    """A number as written. `=` holds within `tolerance`: half its last digit, or what `within` says."""

    value: float
    tolerance: float


@dataclass(frozen=True)
class Expectation:
    span: Span | None = field(default=None, compare=False, kw_only=True)  # the whole statement


@dataclass(frozen=True)
class ExpectRow(Expectation):
    inputs: tuple[Cell, ...]
    outputs: tuple[Figure | str, ...]


@dataclass(frozen=True)
class ExpectTruth(Expectation):
    variables: tuple[str, ...]  # in order of first use
    values: tuple[bool, ...]  # a row each, counting up in binary with the first variable highest
    formula: str  # in its plain spelling, to write it back
    output: str | None = None


@dataclass(frozen=True)
class ExpectMeasure(Expectation):
    rows: str  # one of SETS
    measure: str  # one of MEASURES
    comparison: Comparison
    figure: Figure


@dataclass(frozen=True)
class ExpectCost(Expectation):
    comparison: Comparison
    figure: Figure
    rows: str | None = None  # one of SETS, for J without its penalty


@dataclass(frozen=True)
class ExpectLayers(Expectation):
    sizes: tuple[int, ...]  # inputs first
    activations: tuple[str | None, ...]  # of the layers after the inputs; None admits any


@dataclass(frozen=True)
class ExpectGradients(Expectation):
    pass
