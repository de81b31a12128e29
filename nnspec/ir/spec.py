"""A whole .nn file: a hand-written network, a training recipe and a trained model alike.

With it are the records of where its rows come from, and of what it says must hold.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from nnspec.ir.columns import Cell, Columns, Reference
from nnspec.ir.model import Errors, Member
from nnspec.ir.network import Network
from nnspec.ir.recipe import Recipe
from nnspec.support.diagnostics import Span

SHAPES = ("spirals", "circles", "moons", "blobs", "checker")
SETS = ("train", "validate", "test")
CLASS_MEASURES = ("accuracy", "log_loss", "auc", "precision", "recall", "f1", "average_precision")
QUANTITY_MEASURES = ("rmse", "mae", "max_error", "r2", "mape", "mase", "deviance", "coverage")
MEASURES = (*CLASS_MEASURES, *QUANTITY_MEASURES)
# These may be written as percentages.
SHARES = ("accuracy", "auc", "r2", "precision", "recall", "f1", "average_precision", "mape", "coverage")
Comparison = Literal["=", "<", "<=", ">", ">="]


@dataclass(frozen=True)
class Reading:
    """The options after a path. None leaves one to the file."""

    encoding: str | None = None
    separator: str | None = None  # one character; " " is any run of spaces and tabs
    decimal: str | None = None
    skip: int | None = None
    sheet: str | None = None
    missing: tuple[str, ...] = ()
    arrays: tuple[str, ...] = ()  # the inputs' array, then the outputs'
    fallback: str | None = None  # a model's encoding, for text that is not UTF-8; no option sets it


@dataclass(frozen=True)
class File:
    path: str  # as written, so relative to the spec
    reading: Reading = field(default_factory=Reading)


@dataclass(frozen=True)
class Rows:
    """Rows written in the spec. A truth table is expanded to these."""

    inputs: tuple[tuple[Cell, ...], ...]
    outputs: tuple[tuple[Cell, ...], ...]


@dataclass(frozen=True)
class Generated:
    """Seeded points in the plane."""

    shape: str  # one of SHAPES
    rows: int
    noise: float | None = None


@dataclass(frozen=True)
class Share:
    fraction: float  # in (0, 1)
    last: bool = False


@dataclass(frozen=True)
class Folds:
    count: int


@dataclass(frozen=True)
class Weighing:
    column: Reference | None = None  # None: by class rarity


@dataclass(frozen=True)
class Sources:
    data: File | Rows | Generated | None = None
    validate: File | Share | Folds | None = None
    test: File | Share | None = None
    weigh: Weighing | None = None
    group: Reference | None = None
    order: Reference | None = None
    then: tuple[Reference, ...] = ()  # the further columns of `order by`
    series: Reference | None = None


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


@dataclass(frozen=True)
class SpecIR:
    network: Network = field(default_factory=Network)
    columns: Columns = field(default_factory=Columns)
    sources: Sources = field(default_factory=Sources)
    recipe: Recipe = field(default_factory=Recipe)
    expectations: tuple[Expectation, ...] = ()
    forbidden: tuple[str, ...] = ()  # keywords that a key does not allow
    members: tuple[Member, ...] = ()  # of `member` blocks; `network` is then the first one's
    errors: tuple[Errors, ...] = ()
    trained: bool = False  # it stands between `format` and `end`

    folder: Path = field(default=Path(), compare=False)  # what its paths are relative to
    # A statement's keyword ("layers", "train", "column age") -> where it was written; "" -> the file.
    places: Mapping[str, Span] = field(default_factory=dict, compare=False, repr=False)

    @property
    def has_formulas(self) -> bool:
        return self.network.law is not None or any(column.formula for column in self.columns.described)

    def place(self, *keywords: str) -> Span | None:
        """Where the first of these statements stands, or else the file."""
        return next((self.places[key] for key in (*keywords, "") if key in self.places), None)
