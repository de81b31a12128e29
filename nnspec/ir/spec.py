"""A whole .nn file: a hand-written network, a training recipe and a trained model alike."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from nnspec.ir.columns import Columns
from nnspec.ir.expectations import Expectation
from nnspec.ir.model import Errors, Member
from nnspec.ir.network import Network
from nnspec.ir.recipe import Recipe
from nnspec.ir.sources import Sources
from nnspec.support.diagnostics import Span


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

    def place(self, *keywords: str) -> Span | None:
        """Where the first of these statements stands, or else the file."""
        return next((self.places[key] for key in (*keywords, "") if key in self.places), None)
