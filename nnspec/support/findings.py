"""What nnspec guessed or noticed, as data. Notes, advice, reports and --json all render these records."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Kind = Literal[
    # Of a file's layout.
    "sheet",
    "arrays",
    "separator",
    "titles",
    "header",
    "no_header",
    "header_rule",
    "second_header",
    "units_row",
    "renamed_header",
    "repeated_header",
    "blank_rows",
    "totals",
    "closing_notes",
    "matched_by_position",
    # Of its columns.
    "decimal_mark",
    "date_order",
    "century",
    "zone",
    "date_parts",
    "stray_words",
    "output_kind",
    "kind",
    "na",
    "spellings",
    "left_out",
    "blanks_only",
    # Of its rows, and how they are split.
    "no_target",
    "no_weight",
    "no_given",
    "group",
    "order",
    "runs",
    "copies",
    "near_copies",
    "between_splits",
    "past",
    "missing_steps",
    "shared_groups",
    "seen_before",
    "shards",
    # Of cells, as they are encoded.
    "rare_categories",
    "filled",
    "unknown_categories",
    "far_numbers",
    # Of a training.
    "all_rows",
    "floor",
    "log",
    "penalty",
    "no_held_out_rows",
    "truth_table_not_fitted",
    "identical_units",
    "rising_cost",
    "threshold",
    "intervals",
    "undetermined",
    "no_spare_rows",
    "unfinished",
]


@dataclass(frozen=True)
class Finding:
    """Code reads `kind` and the other fields, and never the words of `text`."""

    kind: Kind
    text: str
    statement: str | None = None  # the one that overrides it, where one can
    columns: tuple[str, ...] = ()
    evidence: Mapping[str, Any] = field(default_factory=dict, compare=False)  # the figures behind it
    rows: tuple[int, ...] = field(default=(), compare=False)  # as lines of their file, from 1
    quiet: bool = False  # it is in --json, but no note is printed
    # The option of a file that overrides it, with its value. A data set makes that the statement.
    option: tuple[str, Any] | None = field(default=None, compare=False)

    def as_dict(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "text": self.text,
            "statement": self.statement,
            "columns": list(self.columns),
            "rows": list(self.rows),
            "evidence": dict(self.evidence),
        }


def notes_of(findings: Iterable[Finding]) -> list[str]:
    """The lines that a person is shown."""
    return [finding.text for finding in findings if not finding.quiet]
