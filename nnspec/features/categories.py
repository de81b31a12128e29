"""An input of categories: a unit for each one that is common enough, and a fill."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from nnspec.features.counts import CellCounts
from nnspec.features.encoding import Chunk, Encoding, Settings
from nnspec.features.primitives import OneHot
from nnspec.ir.columns import Column
from nnspec.ir.spelling import write_name
from nnspec.support import limits
from nnspec.support.findings import Finding
from nnspec.tables.cells.labels import label_order, spell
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
        self, summary: Tallies, columns: Sequence[Column], settings: Settings, counts: CellCounts
    ) -> list[Column]:
        rows, tallies = summary
        return [_learn(column, own, rows, counts) for column, own in zip(columns, tallies, strict=True)]

    def lower(self, column: Column, index: int) -> list[OneHot]:
        return [OneHot(str(column.name), (index,), column.categories or ())]


def blanks_are_a_category(blanks: int, rows: int) -> bool:
    return blanks >= max(10, rows / 20)


def _learn(column: Column, labels: Counter[str], rows: int, counts: CellCounts) -> Column:
    name, missing = str(column.name), rows - labels.total()
    if missing:
        counts.filled[name] = missing
    categories = column.categories
    if categories is None:
        categories = _common_enough(labels)
        if rare := len(labels) - len(categories):
            note = f"{write_name(name)}: {rare:,} of its {len(labels):,} categories left without a unit"
            evidence = {"rare": rare, "categories": len(labels)}
            counts.add_others([Finding("rare_categories", f"{note}, as too rare", None, (name,), evidence)])
        if (stated := fill_label(column)) is not None:
            categories += () if stated in categories else (stated,)
        elif not categories or (blanks_are_a_category(missing, rows) and not column.clause("indicator")):
            categories, labels = (*categories, ABSENT), Counter({ABSENT: missing})
    fill = max(categories, key=labels.__getitem__) if column.fill is None else column.fill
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
