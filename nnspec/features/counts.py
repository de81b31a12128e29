"""The cells that encoding filled, did not know or found far out, counted over any number of batches."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nnspec.ir.spelling import quoted, write_name
from nnspec.support.findings import Finding, notes_of
from nnspec.support.wording import listing, plural
from nnspec.tables.cells.units import with_unit

_VALUES_KEPT = 20  # per column, so that memory is bounded
_COLUMNS_SHOWN = 4


class Far(NamedTuple):
    cells: int
    value: float  # the farthest
    range: tuple[float, float]  # seen in training
    dates: bool = False  # the numbers are days since 1970
    unit: str | None = None

    def spell(self, value: float) -> str:
        if self.dates and abs(value) < 1e6:
            return str(np.datetime64(round(value * 86400), "s")).removesuffix("T00:00:00")
        return with_unit(value, self.unit, "{:.10g}".format)


class CellCounts:
    """The counts are keyed by column."""

    def __init__(self) -> None:
        self.filled: Counter[str] = Counter()
        self.unseen: Counter[str] = Counter()
        self.unseen_values: dict[str, Counter[str]] = {}
        self.far: dict[str, Far] = {}
        self.others: list[Finding] = []  # those that do not add up, as on columns matched by position

    def __bool__(self) -> bool:
        return bool(self.filled or self.unseen or self.far or self.others)

    def add_unseen(self, column: str, counts: Mapping[str, int]) -> None:
        kept = self.unseen_values.setdefault(column, Counter())
        for value, count in counts.items():
            self.unseen[column] += count
            if value in kept or len(kept) < _VALUES_KEPT:
                kept[value] += count

    def add_far(self, column: str, far: Far) -> None:
        known, middle = self.far.get(column, far._replace(cells=0)), sum(far.range) / 2
        farthest = max(known.value, far.value, key=lambda value: abs(value - middle))
        self.far[column] = known._replace(cells=known.cells + far.cells, value=farthest)

    def add_others(self, findings: Iterable[Finding]) -> None:
        self.others += [finding for finding in findings if finding not in self.others]

    def add(self, other: "CellCounts") -> None:
        self.filled.update(other.filled)
        self.add_others(other.others)
        for column, values in other.unseen_values.items():
            self.add_unseen(column, values)
            self.unseen[column] += other.unseen[column] - values.total()
        for column, far in other.far.items():
            self.add_far(column, far)

    def findings(self) -> list[Finding]:
        findings = list(self.others)
        if self.filled:
            counts = dict(self.filled.most_common())
            shown = [f"{write_name(column)} ({count:,})" for column, count in counts.items()]
            note = f"{plural(self.filled.total(), 'missing cell')} filled: {listing(shown)}"
            findings.append(Finding("filled", note, columns=tuple(counts), evidence={"cells": counts}))
        findings += _few(list(map(self._on_unseen, self.unseen)), "unknown categories")
        return findings + _few(list(map(self._on_far, self.far)), "numbers far outside")

    def of_part(self, part: str) -> list[Finding]:
        """The same, said of the "train", "validate" or "test" rows."""
        return [
            replace(each, text=f"{part} rows: {each.text}", evidence={"part": part, **each.evidence})
            for each in self.findings()
        ]

    def lines(self) -> list[str]:
        return notes_of(self.findings())

    def _on_unseen(self, column: str) -> Finding:
        kept, rows = self.unseen_values[column], self.unseen[column]
        shown = [f"{quoted(value)} ({count:,})" for value, count in kept.most_common(3)]
        if len(kept) > len(shown):
            shown.append("...")
        note = f"{write_name(column)}: {plural(rows, 'row')} with a category not learned in training"
        evidence = {"rows": rows, "values": dict(kept.most_common())}
        return Finding("unknown_categories", f"{note}: {', '.join(shown)}", None, (column,), evidence)

    def _on_far(self, column: str) -> Finding:
        far = self.far[column]
        seen = f"the {far.spell(far.range[0])} to {far.spell(far.range[1])} seen in training"
        count = plural(far.cells, "date" if far.dates else "number")
        note = f"{write_name(column)}: {count} far outside {seen}, reaching {far.spell(far.value)}"
        evidence = {"cells": far.cells, "farthest": far.value, "range": list(far.range)}
        return Finding("far_numbers", note, None, (column,), evidence)


def _few(findings: list[Finding], what: str) -> list[Finding]:
    """Past the first few columns, one finding stands for the rest."""
    rest = findings[_COLUMNS_SHOWN:]
    if len(rest) <= 1:
        return findings
    columns = tuple(each.columns[0] for each in rest)
    evidence = {"by_column": {each.columns[0]: each.evidence for each in rest}}
    note = f"{len(rest):,} more columns have {what}"
    return [*findings[:_COLUMNS_SHOWN], Finding(rest[0].kind, note, None, columns, evidence)]
