"""Importances and contributions -> the sections that `explain` prints."""

from nnspec.inference.importance import Contributions, Importance
from nnspec.report.document import Bar, Block, Name, Section, Text, TextTable
from nnspec.report.explanations import MOST_COLUMNS, effect_blocks, ranking_section
from nnspec.report.scores import change, level
from nnspec.support.wording import plural


def importance_lines(found: Importance) -> list[Block]:
    return [ranking_section(found), Section("Effects", effect_blocks(found))]


def contribution_lines(why: Contributions, row: int) -> list[Block]:
    shares = list(why.contributions.items())
    shown = [(name, why.values[name], share) for name, share in shares[:MOST_COLUMNS]]
    if rest := shares[MOST_COLUMNS:]:
        shown.append((plural(len(rest), "other column"), "", sum(share for _, share in rest)))
    largest = max(abs(share) for *_, share in shown) or 1
    rows: list[list[Text]] = [["the average row", "", "", level(why.base, why.is_probability)]]
    for name, value, share in shown:
        bar = Bar(abs(share) / largest, share < 0)
        rows.append([Name(name, 30), Name(value, 20), bar, change(share, why.is_probability)])
    rows.append(["this row", "", "", level(why.prediction, why.is_probability)])
    return [
        Section(f"Why row {row:,} has this {why.of}", [TextTable(rows, left=[0, 1, 2], has_header=False)])
    ]
