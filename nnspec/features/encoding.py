"""What an encoding is: four steps that learn it from chunks of rows and lower it to primitives."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from nnspec.ir.columns import Column, EncodingClause, Kind
from nnspec.ir.spelling import write_name
from nnspec.maths.activations import Activation
from nnspec.maths.formula import Term
from nnspec.support.diagnostics import error

if TYPE_CHECKING:
    from nnspec.features.findings import Findings
    from nnspec.features.primitives import InputPrimitive
    from nnspec.tables.table import Table

Role = Literal["input", "output"]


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
    kinds: tuple[Kind, ...] = ("quantity",)
    roles: tuple[Role, ...] = ("input",)

    def check(self, clause: EncodingClause) -> None:
        """Raises SpecError where the clause is written wrongly."""
        if clause.settings or clause.learned is not None:
            raise error(f"`{clause.keyword}` takes nothing after it", fix=f"write `{clause.keyword}` alone")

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


def check_clauses(column: Column, role: Role | None = None) -> None:
    """Refuses a clause that is written wrongly, or that does not suit what is known of the column."""
    for clause in column.encodings:
        encoding, name = ENCODINGS[clause.keyword], write_name(column.name)
        encoding.check(clause)
        if column.kind and column.kind not in encoding.kinds:
            cause = f"`{clause.keyword}` is for a quantity, but {name} holds categories"
            raise error(cause, fix=f"remove it, or write `column {name} quantity` if these are amounts")
        if role and role not in encoding.roles:
            raise error(
                f"`{clause.keyword}` is for an {encoding.roles[0]}, but {name} is an {role}", fix="remove it"
            )
