"""What nnspec guessed or noticed, as data. Notes, advice, reports and --json all render these records."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Kind = Literal[
    # Of a training.
    "floor",
    "log",
    "penalty",
    "no_held_out_rows",
    "truth_table_not_fitted",
    "identical_units",
    "rising_cost",
    "threshold",
    "intervals",
]


@dataclass(frozen=True)
class Finding:
    """Code reads `kind` and the other fields, and never the words of `text`."""

    kind: Kind
    text: str
    statement: str | None = None  # the one that overrides it, where one can
    columns: tuple[str, ...] = ()
    evidence: Mapping[str, Any] = field(default_factory=dict, compare=False)  # the figures behind it

    def as_dict(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "text": self.text,
            "statement": self.statement,
            "columns": list(self.columns),
            "evidence": dict(self.evidence),
        }
