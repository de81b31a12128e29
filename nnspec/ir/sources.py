"""Where rows come from, and which of them train, steer and score."""

from dataclasses import dataclass, field

from nnspec.ir.columns import Cell, Reference

SHAPES = ("spirals", "circles", "moons", "blobs", "checker")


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
