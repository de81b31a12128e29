"""What an encoding is: four steps that learn it from chunks of rows and lower it to primitives."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from nnspec.features.counts import CellCounts
from nnspec.features.primitives import InputPrimitive
from nnspec.ir.columns import Column, EncodingClause
from nnspec.maths.activations import Activation
from nnspec.maths.formula import Term
from nnspec.tables.table import Table


class Settings(NamedTuple):
    """What the spec asks of the encodings."""

    scale: Literal["auto", "standard", "none"]
    has_hidden_layers: bool
    output_activation: Activation
    scales_targets: bool = True  # as the loss allows


class Chunk(NamedTuple):
    """Training rows that have targets, under the schema's names: all of them, or one shard's."""

    table: Table
    settings: Settings
    start: int  # the first row's place among all the rows
    total: int
    weights: np.ndarray | None = None  # of `weigh by`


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
        self, summary: Any, columns: Sequence[Column], settings: Settings, counts: CellCounts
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
