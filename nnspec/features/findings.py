"""What encoding met in new rows, added up over any number of batches -> a few lines."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from nnspec.ir.spelling import quoted, write_name
from nnspec.support.wording import listing, plural

_VALUES_KEPT = 20  # per column, so that memory is bounded
_COLUMNS_SHOWN = 4


@dataclass
class Far:
    count: int
    value: float  # the farthest
    range: tuple[float, float]  # seen in training
    dates: bool = False  # the numbers are days since 1970

    def spell(self, value: float) -> str:
        if self.dates and abs(value) < 1e6:
            return str(np.datetime64(round(value * 86400), "s")).removesuffix("T00:00:00")
        return f"{value:.10g}"


@dataclass
class Findings:
    """The counts are keyed by column."""

    filled: Counter[str] = field(default_factory=Counter)
    unseen: Counter[str] = field(default_factory=Counter)
    unseen_values: dict[str, Counter[str]] = field(default_factory=dict)
    far: dict[str, Far] = field(default_factory=dict)
    matches: dict[str, None] = field(default_factory=dict)  # notes on columns that were matched by position

    def __bool__(self) -> bool:
        return bool(self.filled or self.unseen or self.far or self.matches)

    def add_unseen(self, column: str, counts: Mapping[str, int]) -> None:
        kept = self.unseen_values.setdefault(column, Counter())
        for value, count in counts.items():
            self.unseen[column] += count
            if value in kept or len(kept) < _VALUES_KEPT:
                kept[value] += count

    def add_far(self, column: str, far: Far) -> None:
        known = self.far.setdefault(column, replace(far, count=0))
        middle = sum(far.range) / 2
        known.count += far.count
        known.value = max(known.value, far.value, key=lambda value: abs(value - middle))

    def add(self, other: "Findings") -> None:
        self.filled.update(other.filled)
        self.matches |= other.matches
        for column, values in other.unseen_values.items():
            self.add_unseen(column, values)
            self.unseen[column] += other.unseen[column] - values.total()
        for column, far in other.far.items():
            self.add_far(column, far)

    def lines(self) -> list[str]:
        lines = list(self.matches)
        if self.filled:
            counts = [f"{write_name(column)} ({count:,})" for column, count in self.filled.most_common()]
            lines.append(f"{plural(self.filled.total(), 'missing cell')} filled: {listing(counts)}")
        lines += _few([self._unseen_line(column) for column in self.unseen], "unknown categories")
        return lines + _few([self._far_line(column) for column in self.far], "numbers far outside")

    def _unseen_line(self, column: str) -> str:
        shown = self.unseen_values[column].most_common(3)
        values = ", ".join(f"{quoted(value)} ({count:,})" for value, count in shown)
        more = ", ..." if len(self.unseen_values[column]) > len(shown) else ""
        rows = plural(self.unseen[column], "row")
        return f"{write_name(column)}: {rows} with a category not learned in training: {values}{more}"

    def _far_line(self, column: str) -> str:
        far = self.far[column]
        seen = f"the {far.spell(far.range[0])} to {far.spell(far.range[1])} seen in training"
        count = plural(far.count, "date" if far.dates else "number")
        return f"{write_name(column)}: {count} far outside {seen}, reaching {far.spell(far.value)}"


def _few(lines: list[str], what: str) -> list[str]:
    rest = len(lines) - _COLUMNS_SHOWN
    return lines if rest <= 1 else [*lines[:_COLUMNS_SHOWN], f"{rest:,} more columns have {what}"]
