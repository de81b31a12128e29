"""A table's columns -> the rows that only summarise others, wherever they stand.

A row is a summary because its numbers are the sums or averages of its neighbours'. A label such as `Total`
lowers the proof that this takes, but a part may be called Total too.
"""

import math
import re
import warnings
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from nnspec.tables.table import Numbers, Words, holds_numbers

Statistic = Callable[..., Any]

_LABELS: dict[Statistic, str] = {
    np.nanmean: "average avg mean mittelwert durchschnitt moyenne promedio media 平均 平均值 среднее",
    np.nanmedian: "median",
    np.nanmin: "min minimum lowest",
    np.nanmax: "max maximum highest",
    lambda rows, axis: np.nanstd(rows, axis, ddof=1): "std stdev stddev sd deviation",
    lambda rows, axis: np.isfinite(rows).sum(axis): "count",
    np.nansum: "total totals subtotal subtotals sum all overall totale totaal suma summe "
    "zwischensumme gesamt gesamtsumme insgesamt ergebnis gesamtergebnis "
    "合计 合計 总计 小计 小計 汇总 итог итого всего",
}
_STATISTICS = {word: statistic for statistic, words in _LABELS.items() for word in words.split()}

TAIL = 8  # rows in which a table's closing summaries and notes may stand
_SEARCHED_WORDS = 2000  # at each end of a column of names
_ROUNDING = 1e-3  # by which a written sum may differ from the exact one

# Rows with a label.
_PROVEN_USES = 0.8  # a label that is a summary on a lower share of its rows is a category
_LONG_RUN = 5  # rows, from which one column that adds up or averages is proof
_MOST_FAILURES = 30  # of labelled rows to add up, after which the labels are taken for data
_MOST_LEVELS = 39  # of earlier summaries that one may reach back over

# Rows with none.
_FEWEST_UNLABELLED = 10  # in fewer rows, numbers add up by chance
_CHANCE = 1e-4  # the most that a row of data may have of passing for an average
_MOST_ROWS_FOR_AVERAGES = 100_000  # each try passes over all of them
_MOST_ODD_ROWS = 200  # with more blank or unique labels, those are how the column is
_LARGEST_PART = 0.45  # of a total; a larger one could be its twin and not a part
_MANY_DIGITS = 1e4  # from here, a sum that is exact in one column is proof
# How many times the largest row of data a typical subtotal must be. Small counts often add up by chance.
_SUBTOTAL_RATIO, _SUBTOTAL_RATIO_OF_COUNTS = 1.5, 3.5


def find_totals(columns: list[Numbers | Words], numbers: list[np.ndarray]) -> dict[int, str]:
    """Each such row -> how it was told. `numbers` are the values of the columns that hold numbers."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # of a statistic over empty cells
        totals = dict.fromkeys(_labelled(columns, numbers), "labelled")
        rest = np.arange(len(numbers[0]))
        if totals:
            rest = np.delete(rest, list(totals))
            numbers = [values[rest] for values in numbers]
        if found := _unlabelled(columns, numbers, rest):
            return totals | dict.fromkeys(rest[found].tolist(), "adding_up")
        return totals | dict.fromkeys(rest[_beyond_chance(columns, numbers, rest)].tolist(), "beyond_chance")


def _is_close(given: np.ndarray, exact: np.ndarray, fewest_decimals: int | None = None) -> np.ndarray:
    """With `fewest_decimals`, the given numbers may have been rounded to so many, or more."""
    close = np.abs(given - exact) <= _ROUNDING * np.abs(given)
    if fewest_decimals is not None:
        for decimals in range(fewest_decimals, 5):
            close |= np.round(exact, decimals) == given
    return close & (given != 0)


def _labelled(columns: list[Numbers | Words], numbers: list[np.ndarray]) -> set[int]:
    """The rows with a label such as `North Total` or `Average` whose numbers bear it out."""
    rows = len(numbers[0])
    labels: dict[int, str] = {}
    misplaced = set()  # labels that stand among numbers or dates
    for column in columns:
        if isinstance(column, Words):
            words = column.words[:_SEARCHED_WORDS] + column.words[_SEARCHED_WORDS:][-_SEARCHED_WORDS:]
            if _statistic(" ".join(words)):
                found = set(filter(_statistic, words))
                codes = np.array([word in found for word in column.words] + [False])
                marked = np.flatnonzero(codes[column.codes[:rows]])
                if 2 * len(marked) <= rows + TAIL:
                    labels |= {row: column.words[column.codes[row]] for row in marked.tolist()}
                    if column.dates or holds_numbers(column):
                        misplaced |= found
    if not labels:
        return set()
    below = _borne_out(labels, numbers)
    above = _borne_out({rows - 1 - row: label for row, label in labels.items()}, [v[::-1] for v in numbers])
    totals = max(below, {rows - 1 - row for row in above}, key=len)
    if rows - 1 in above:
        totals.add(0)
    # A label that also stands on rows of data is a category.
    uses, proofs = Counter(labels.values()), Counter(labels[row] for row in totals)
    totals = {row for row in totals if proofs[labels[row]] >= _PROVEN_USES * uses[labels[row]]}
    # A closing summary may be out of date, or cover rows that were filtered out.
    first_closing = next(row for row in range(rows, -1, -1) if row - 1 not in labels)
    for row in range(max(first_closing, 2), rows):
        is_large = _is_far_larger([(values[row], values[:first_closing]) for values in numbers])
        is_large_sum = is_large and _statistic(labels[row]) is np.nansum
        is_sure = labels[row] in misplaced or row - 1 in totals or is_large_sum
        if uses[labels[row]] == 1 and is_sure:
            totals.add(row)
    return totals


def _is_far_larger(columns: list[tuple[float, np.ndarray]]) -> bool:
    """Whether a row is far larger than the others in some column, and could be a summary in the rest."""
    large = [abs(given) > 2 * np.nanmax(np.abs(rest), initial=0) > 0 for given, rest in columns]
    is_odd = [abs(given - np.nanmean(rest)) > np.nanstd(rest) for given, rest in columns]
    return any(large) and not any(odd and not own for odd, own in zip(is_odd, large, strict=True))


def _statistic(label: str) -> Statistic | None:
    """That which a word of the label names. A total average is an average."""
    named = {_STATISTICS[word] for word in _STATISTICS.keys() & re.findall(r"\w+", label.lower())}
    return next((statistic for statistic in _LABELS if statistic in named), None)


def _borne_out(labels: dict[int, str], numbers: list[np.ndarray]) -> set[int]:
    """The labelled rows that summarise the rows of data back to an earlier summary, or to the top."""
    is_data, starts = np.ones(len(numbers[0]), bool), [0]
    failures = Counter[str]()
    strong, weak = set[int](), set[int]()
    for row in sorted(labels):
        label = labels[row]
        if failures[label] > 1 + len(strong) // 4 or failures.total() > _MOST_FAILURES + len(strong):
            continue
        statistic = _statistic(label) or np.nansum
        given = np.array([values[row] for values in numbers], float)
        for start in dict.fromkeys([*reversed(starts[-_MOST_LEVELS:]), 0]):
            span = np.column_stack([values[start:row][is_data[start:row]] for values in numbers])
            if len(span) and _summarises(given, span, statistic):
                # Any one row is its own sum, and one of a few rows is often their largest.
                fewest = {np.nansum: 2, np.nanmean: _LONG_RUN}.get(statistic, math.inf)
                (strong if len(span) >= fewest else weak).add(row)
                is_data[row] = False
                starts = [*(own for own in starts if own <= start), row + 1]
                break
        else:
            failures[label] += 1
    found = strong | weak
    return strong | {
        row
        for row in weak
        if row - 1 in found or row + 1 in found or (strong and _statistic(labels[row]) is np.nansum)
    }


def _summarises(given: np.ndarray, span: np.ndarray, statistic: Statistic) -> bool:
    is_sum = statistic is np.nansum
    own = _is_close(given, statistic(span, axis=0), None if is_sum else 0)
    if not is_sum:  # a constant is its own average
        own &= np.nanmin(span, axis=0) < np.nanmax(span, axis=0)
    explained = (
        own | _is_close(given, np.nanmean(span, axis=0), 0) | _is_close(given, np.nansum(span, axis=0))
    )
    filled = np.count_nonzero(np.nan_to_num(given))
    if is_sum:
        return bool(own.any() and (len(span) >= _LONG_RUN or 2 * explained.sum() >= filled))
    return bool(own.any() and 3 * explained.sum() > 2 * filled)


def _unlabelled(columns: list[Numbers | Words], numbers: list[np.ndarray], rows: np.ndarray) -> list[int]:
    """Positions among `rows`, which `numbers` hold."""
    count = len(rows)
    if count < 4:
        return []
    if closing := _closing_with_gaps(columns, numbers, rows):
        numbers = [values[: closing[0]] for values in numbers]
        count = closing[0]
    if count > _FEWEST_UNLABELLED:
        for values in numbers:
            if found := _subtotals(values):
                return closing + found
            if found := _subtotals(values[::-1]):
                return closing + [count - 1 - row for row in found]
        last = np.array([values[-1] for values in numbers], float)
        sums = np.array([_sum(values[:-1]) for values in numbers])
        exact = np.isclose(last, sums, 1e-10, 0)  # where signs differ, a sum may be small
        all_add_up = exact.sum() == np.isfinite(last).sum() and np.count_nonzero(last[exact]) > 1
        if all_add_up or (last[exact] % 1 != 0).any():
            return [*closing, count - 1]
    return closing


def _beyond_chance(columns: list[Numbers | Words], numbers: list[np.ndarray], rows: np.ndarray) -> list[int]:
    """The rows, in any language or with no label, whose numbers agree with a statistic as no data would."""
    if len(rows) <= _FEWEST_UNLABELLED:
        return []
    if (total := _sum_of_the_rest(numbers)) is not None:
        return [total]
    if len(rows) > _MOST_ROWS_FOR_AVERAGES or len(numbers) < 2:
        return []
    is_odd = _have_odd_labels(columns, rows)
    odd, found = np.flatnonzero(is_odd).tolist(), list[int]()
    for tried, row in enumerate(sorted({0, *odd, len(rows) - 1})):
        if not found and tried > 2 and row < len(rows) - TAIL:  # the odd rows are just rare labels
            continue
        others = ~is_odd
        others[row] = False
        spans: list[np.ndarray | slice] = [others]
        if row in odd:  # the runs between it and the odd rows on either side
            bounds, place = [-1, *odd, len(rows)], odd.index(row) + 1
            spans += [slice(bounds[place - 1] + 1, row), slice(row + 1, bounds[place + 1])]
        if any(_is_statistic(numbers, row, span) for span in spans):
            found.append(row)
    return found


def _sum_of_the_rest(numbers: list[np.ndarray]) -> int | None:
    """As `World` stands among countries."""
    rows = Counter[int]()
    for values in numbers[:TAIL]:
        largest = float(np.fmax.reduce(values))
        if largest > 0 and abs(_sum(values) - 2 * largest) <= _ROUNDING * largest:
            row = int(np.nanargmax(values))
            if (
                np.count_nonzero(values > 0) > _FEWEST_UNLABELLED
                and np.count_nonzero(values > _LARGEST_PART * largest) == 1
            ):
                # One column is proof enough only where it is exact to many digits.
                is_exact = largest > _MANY_DIGITS and abs(_sum(values) - 2 * largest) <= 1e-9 * largest
                rows[row] += 2 if is_exact else 1
    return next((row for row, proofs in rows.most_common(1) if proofs > 1), None)


def _have_odd_labels(columns: list[Numbers | Words], rows: np.ndarray) -> np.ndarray:
    """A blank or a word of its own, in the first column of labels."""
    for column in columns[:2]:
        if isinstance(column, Words) and not holds_numbers(column):
            codes = column.codes[rows]
            is_odd = (codes < 0) | (np.bincount(codes + 1)[codes + 1] == 1)
            if np.count_nonzero(is_odd) <= min(len(rows) / 4, _MOST_ODD_ROWS):
                return is_odd
    return np.zeros(len(rows), bool)


def _is_statistic(numbers: list[np.ndarray], row: int, span: np.ndarray | slice) -> bool:
    """Whether each of the row's numbers is the same statistic of the span, as finely as it is written."""
    statistics: list[Statistic] = [np.mean, np.median, np.std, partial(np.std, ddof=1)]
    chance = 1.0
    for values in numbers:
        given, others = float(values[row]), values[span]
        if math.isnan(given):
            continue
        others = others[~np.isnan(others)]
        if len(others) < 3:
            return False
        step = 10.0 ** -next((places for places in range(7) if round(given, places) == given), 7)
        statistics = [each for each in statistics if abs(each(others) - given) <= 0.501 * step]
        if not statistics:
            return False
        if len(np.unique(others)) > 3:  # the middle of a design's few levels is a setting too
            chance *= max(step / (step + 2 * others.std()), np.mean(others == given))
    return chance < _CHANCE


def _sum(values: np.ndarray) -> float:
    """np.nansum copies its array, so it is asked only where there is a NaN."""
    total = float(values.sum())
    return float(np.nansum(values)) if math.isnan(total) else total


def _closing_with_gaps(
    columns: list[Numbers | Words], numbers: list[np.ndarray], rows: np.ndarray
) -> list[int]:
    """As AutoSum leaves a sheet: sums or averages below some columns, and nothing below the full others."""
    tail = rows[-TAIL:]
    above = rows[: max(3, len(rows) - TAIL)][:200]
    gaps = np.zeros(len(tail), bool)
    for column in columns:
        empty = column.missing(tail)
        if empty[-1] and not column.missing(above).any():
            gaps |= empty
    start = len(rows) - int(np.argmin(gaps[::-1]))
    if start == len(rows) or start < 3:
        return []
    sums = np.array([_sum(values[:start]) for values in numbers])
    means = sums / [np.count_nonzero(~np.isnan(values[:start])) for values in numbers]
    varies = np.array([np.nanmin(values[:start]) < np.nanmax(values[:start]) for values in numbers])
    for row in range(start, len(rows)):
        given = np.array([values[row] for values in numbers], float)
        is_sum = _is_close(given, sums)
        is_mean = _is_close(given, means, 1) & ((given % 1 != 0) | ~varies)
        if (
            not (is_sum | (is_mean & varies)).any()
            or 2 * (is_sum | is_mean).sum() <= np.isfinite(given).sum()
        ):
            return []
    return list(range(start, len(rows)))


def _subtotals(values: np.ndarray) -> list[int]:
    """The sums, if the whole column is runs of rows that each end in their sum. Chance never does that."""
    tail = np.sort(np.abs(np.nan_to_num(values[-30:-1])))
    typical, previous = tail[int(0.6 * len(tail))], abs(np.nan_to_num(values[-2]))
    if not abs(values[-1]) > max(_SUBTOTAL_RATIO * typical, previous):  # a glance spares most columns
        return []
    values = np.nan_to_num(values) * np.sign(values[-1])
    before = np.append(0, np.cumsum(values))
    for has_grand_total in (True, False):
        if has_grand_total and not _is_close(values[-1], before[-2] / 2):
            continue
        grand_total = [len(values) - 1] if has_grand_total else []
        row = len(values) - 1 - len(grand_total)
        sums = []
        while row > 0:
            wanted = before[row] - values[row]
            slack = _ROUNDING * values[row]
            start = 0 if abs(wanted) <= slack else int(np.searchsorted(before[:row], wanted - slack))
            if start >= row or abs(before[start] - wanted) > slack:
                break
            sums.append(row)
            row = start - 1
        if row == -1 and 4 * len(sums) <= len(values):
            found = sums + grand_total
            doubles = _is_close(values[-2], before[-3]) and not has_grand_total
            data = np.delete(values, found)
            is_coarse = abs(data.mean()) < 10 and not (data % 1).any()
            is_cycle = len(sums) > 2 * len(set(values[sums].tolist()))  # as doses of 10, 20, 30 and 60 are
            ratio = _SUBTOTAL_RATIO_OF_COUNTS if is_coarse else _SUBTOTAL_RATIO
            if np.median(values[sums]) > ratio * data.max() and not (doubles or is_cycle):
                return found
    return []
