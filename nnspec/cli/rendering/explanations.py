"""Importances and contributions -> the lines that `explain` prints."""

import sys

import numpy as np

from nnspec.cli.rendering.terminal import can_show, prose, section, styled, table
from nnspec.inference.importance import Contributions, Effect, Importance
from nnspec.report.summary import abridged, change, level
from nnspec.support.wording import plural

_MOST_COLUMNS, _BAR = 30, 16


def importance_lines(found: Importance) -> list[str]:
    shown = list(found.importance.items())[:_MOST_COLUMNS]
    rows = [
        [abridged(name, 36), _bar(figure, shown[0][1]), change(figure, found.is_probability).lstrip("+")]
        for name, figure in shown
    ]
    lines = table(rows, left=2, heading=False)
    if rest := len(found.importance) - len(shown):
        lines.append(f"... and {plural(rest, 'more column')}; --json has them all")
    lines.append(
        styled("the mean change in a prediction when that column is shuffled among the rows", dim=True)
    )
    effects = [f"{name}: {_effect(effect, found)}" for name, effect in found.effects.items()]
    note = styled("the mean prediction if every row had that value; it need not be a cause", dim=True)
    return [*section(f"What matters for {found.of}", lines), *section("Effects", [*prose(effects), note])][
        :-1
    ]


def _effect(effect: Effect, found: Importance) -> str:
    """Of a quantity: its ends and its middle, and any peak or dip between them."""
    figures = np.array(effect.predictions)
    places = np.arange(len(figures))
    if effect.is_ordered:
        places = np.unique([0, len(figures) // 2, len(figures) - 1, figures.argmin(), figures.argmax()])
    steps = (
        f"{abridged(effect.values[place], 24)} -> {level(figures[place], found.is_probability)}"
        for place in places
    )
    return ("" if effect.of == found.of else f"{effect.of} at ") + ", ".join(steps)


def contribution_lines(why: Contributions, row: int) -> list[str]:
    shares = list(why.contributions.items())
    shown, rest = shares[:_MOST_COLUMNS], shares[_MOST_COLUMNS:]
    cells = [(abridged(name, 30), abridged(why.values[name], 20), share) for name, share in shown]
    if rest:
        cells.append((plural(len(rest), "other column"), "", sum(share for _, share in rest)))
    largest = max(abs(share) for *_, share in cells)
    rows = [
        ["the average row", "", "", level(why.base, why.is_probability)],
        *(
            [name, value, _bar(share, largest), change(share, why.is_probability)]
            for name, value, share in cells
        ),
        ["this row", "", "", level(why.prediction, why.is_probability)],
    ]
    return section(f"Why row {row:,} has this {why.of}", table(rows, left=3, heading=False))[:-1]


def _bar(figure: float, largest: float) -> str:
    up, down = "█░" if can_show("█░", sys.stdout) else "#-"
    return (down if figure < 0 else up) * round(_BAR * abs(figure) / (largest or 1))
