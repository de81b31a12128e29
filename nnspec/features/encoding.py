"""What an encoding is: four steps that learn it from chunks of rows and lower it to primitives."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from nnspec.ir.columns import Column, EncodingClause
from nnspec.maths.activations import Activation
from nnspec.maths.formula import Term

if TYPE_CHECKING:
    from nnspec.features.findings import Findings
    from nnspec.features.primitives import InputPrimitive
    from nnspec.tables.table import Table


@dataclass(frozen=True)
class Settings:
    """What the spec asks of the encodings."""

    scale: Literal["auto", "standard", "none"]
    has_hidden_layers: bool
    output_activation: Activation
    scales_targets: bool = True  # as the loss allows


@dataclass(frozen=True)
class Chunk:
    """Training rows that have targets, under the schema's names: all of them, or one shard's."""

    table: Table
    settings: Settings
    start: int  # the first row's place among all the rows
    total: int


@dataclass
class Remarks:
    """What learning has to tell the user."""

    findings: Findings
    notes: list[str] = field(default_factory=list)


class Encoding:
    """It learns all the columns that have it at once, so that a wide array costs one pass.

    An encoding with nothing to learn, or with no unit of its own, leaves those steps as they are here.
    """

    help = ""

    def summarise(self, chunk: Chunk, columns: Sequence[Column]) -> Any:
        return None

    def merge(self, first: Any, second: Any) -> Any:
        return None

    def finish(
        self, summary: Any, columns: Sequence[Column], settings: Settings, remarks: Remarks
    ) -> Sequence[Column]:
        """The columns with what was learned. What they state is kept."""
        return columns

    def lower(self, column: Column, index: int) -> Sequence[InputPrimitive]:
        """The units that it gives to the input at this index."""
        return ()

    def transform(self, value: Term) -> Term:
        """A rising function of a quantity, which is scaled in its place."""
        return value

    def restore(self, value: Term, clause: EncodingClause) -> Term:
        """From an output that the network predicts to the data's units."""
        return value


class _Encodings(dict[str, Encoding]):
    def __missing__(self, keyword: str) -> Encoding:
        encoding = self[keyword] = importlib.import_module(f"nnspec.features.encodings.{keyword}").ENCODING
        return encoding


ENCODINGS = _Encodings()  # by keyword; each is imported when it is first asked for
