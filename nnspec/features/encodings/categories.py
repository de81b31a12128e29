"""An input of categories: a unit for each one that is common enough, and a fill."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from nnspec.features.encoding import Chunk, Encoding, Remarks, Settings
from nnspec.features.primitives import OneHot
from nnspec.ir.columns import Column
from nnspec.ir.spelling import write_name
from nnspec.support import limits
from nnspec.tables.cells.spelling import label_order, spell
from nnspec.tables.cells.values import tally

# Past this many categories in a column, one that is seen in a single row gets no unit.
FEW_CATEGORIES = 30
# Where many cells are missing, that is itself a category. No cell that is present is spelled so.
ABSENT = "?"

Tallies = tuple[int, list[Counter[str]]]  # the rows, and each column's labels


class _Categories(Encoding):
    def summarise(self, chunk: Chunk, columns: Sequence[Column]) -> Tallies:
        return chunk.table.rows, [Counter(tally(chunk.table, column)) for column in columns]

    def merge(self, first: Tallies, second: Tallies) -> Tallies:
        return first[0] + second[0], [a + b for a, b in zip(first[1], second[1], strict=True)]

    def finish(
        self, summary: Tallies, columns: Sequence[Column], settings: Settings, remarks: Remarks
    ) -> list[Column]:
        rows, tallies = summary
        return [
            _learn(column, counts, rows, remarks) for column, counts in zip(columns, tallies, strict=True)
        ]

    def lower(self, column: Column, index: int) -> list[OneHot]:
        return [OneHot(str(column.name), (index,), column.categories or ())]


def _learn(column: Column, counts: Counter[str], rows: int, remarks: Remarks) -> Column:
    if missing := rows - counts.total():
        remarks.findings.filled[str(column.name)] = missing
    categories = column.categories
    if categories is None:
        categories = _common_enough(counts)
        if len(counts) > len(categories):
            rare = f"{len(counts) - len(categories):,} of its {len(counts):,} categories"
            remarks.notes.append(f"{write_name(column.name)}: {rare} left without a unit, as too rare")
        if (stated := fill_label(column)) is not None:
            categories += () if stated in categories else (stated,)
        elif not categories or (missing >= max(10, rows / 20) and not column.clause("indicator")):
            categories, counts = (*categories, ABSENT), Counter({ABSENT: missing})
    fill = max(categories, key=counts.__getitem__) if column.fill is None else column.fill
    return replace(column, categories=categories, fill=fill)


def fill_label(column: Column) -> str | None:
    """A spec may write the category that fills as a number."""
    return spell(column.fill) if isinstance(column.fill, float) else column.fill


def _common_enough(counts: Counter[str]) -> tuple[str, ...]:
    labels = sorted(counts, key=label_order)
    commonest = sorted(labels, key=counts.__getitem__, reverse=True)[: limits.CATEGORIES]
    if len(labels) > FEW_CATEGORIES:
        commonest = [label for label in commonest if counts[label] > 1] or commonest
    return tuple(filter(set(commonest).__contains__, labels))


ENCODING = _Categories()
