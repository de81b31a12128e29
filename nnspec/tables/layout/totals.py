"""A whole table goes in; it comes out without the rows that only summarise others, wherever they stand.

A row is a summary because its numbers are the sums or averages of its neighbours'. A label such as `Total`
lowers the proof that this takes, but a part may be called Total too.
"""

import re
import warnings
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from nnspec.tables.cells.columns import as_numbers_if_all_are, holds_numbers, values_in, without_unused_words
from nnspec.tables.layout.second_table import refuse_second_table
from nnspec.tables.table import Numbers, Table, Words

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
_JUDGED_COLUMNS = 50  # at each end of a wide table
_SEARCHED_WORDS = 2000  # at each end of a column of names
_TAIL = 8  # rows in which a table's closing summaries and notes may stand
_FEWEST_UNLABELLED = 10  # in fewer rows, numbers add up by chance
_ROUNDING = 1e-3
_CHANCE = 1e-4  # the most that a row of data may have of passing for an average
_MOST_ROWS_FOR_AVERAGES = 100_000
_MOST_ODD_ROWS = 200


def without_totals(table: Table) -> Table:
    if table.line_of is None or table.rows < 3:  # only text files and sheets have totals
        return table
    columns = list(table.columns.values())
    columns = columns[:_JUDGED_COLUMNS] + columns[_JUDGED_COLUMNS:][-_JUDGED_COLUMNS:]
    numeric = [column for column in columns if holds_numbers(column)]
    numbers = [values_in(column) for column in numeric]
    notes = _closing_notes(columns, table.rows) if numbers else []
    end, totals = table.rows - len(notes), set[int]()
    if numbers and end > 2:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")  # of a statistic over empty cells
            totals = _labelled(columns, [values[:end] for values in numbers])
            rest = np.delete(np.arange(end), list(totals)) if totals else np.arange(end)
            numbers = [values[rest] if totals else values[:end] for values in numbers]
            found = _unlabelled(columns, numbers, rest) or _beyond_chance(columns, numbers, rest)
            totals.update(rest[found].tolist())
    if totals or notes:
        said = [*_note(table, sorted(totals), "row of totals"), *_note(table, notes, "note")]
        table = _without(table, [*totals, *notes], said)
    refuse_second_table(table)
    return table


def _is_close(given: np.ndarray, exact: np.ndarray, fewest_decimals: int | None = None) -> np.ndarray:
    """With `fewest_decimals`, the given numbers may have been rounded to so many, or more."""
    close = np.abs(given - exact) <= _ROUNDING * np.abs(given)
    for decimals in () if fewest_decimals is None else range(fewest_decimals, 5):
        close |= np.round(exact, decimals) == given
    return close & (given != 0)


def _closing_notes(columns: list[Numbers | Words], rows: int) -> list[int]:
    """The last rows, where each has nothing but a text of its own in its first cell."""
    first, notes = columns[0], list[int]()
    for row in range(rows - 1, max(rows - _TAIL, 1), -1) if isinstance(first, Words) and columns[1:] else ():
        assert isinstance(first, Words)
        code = first.codes[row]
        if code < 0 or not all(column.missing(slice(row, row + 1))[0] for column in columns[1:]):
            break
        is_sentence = first.numbers[code] != first.numbers[code] and re.search(r"[ :*]", first.words[code])
        if first.dates or not is_sentence or np.count_nonzero(first.codes == code) > 1:
            break
        notes.insert(0, row)
    return notes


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
                if 2 * len(marked) <= rows + _TAIL:
                    labels |= {row: column.words[column.codes[row]] for row in marked.tolist()}
                    misplaced |= found if column.dates or holds_numbers(column) else set()
    if not labels:
        return set()
    below = _borne_out(labels, numbers)
    above = _borne_out({rows - 1 - row: label for row, label in labels.items()}, [v[::-1] for v in numbers])
    totals = max(below, {rows - 1 - row for row in above}, key=len)
    totals |= {0} if rows - 1 in above else set()
    # A label that also stands on rows of data is a category.
    uses, proofs = Counter(labels.values()), Counter(labels[row] for row in totals)
    totals = {row for row in totals if proofs[labels[row]] >= 0.8 * uses[labels[row]]}
    # A closing summary may be out of date, or cover rows that were filtered out.
    first_closing = next(row for row in range(rows, -1, -1) if row - 1 not in labels)
    for row in range(max(first_closing, 2), rows):
        towers = _towers([(values[row], values[:first_closing]) for values in numbers])
        is_sure = (
            labels[row] in misplaced or row - 1 in totals or (towers and _statistic(labels[row]) is np.nansum)
        )
        if uses[labels[row]] == 1 and is_sure:
            totals.add(row)
    return totals


def _towers(columns: list[tuple[float, np.ndarray]]) -> bool:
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
        if failures[label] > 1 + len(strong) // 4 or failures.total() > 30 + len(strong):
            continue
        statistic, given = (
            _statistic(label) or np.nansum,
            np.array([values[row] for values in numbers], float),
        )
        for start in dict.fromkeys([*starts[:-40:-1], 0]):
            span = np.column_stack([values[start:row][is_data[start:row]] for values in numbers])
            if len(span) and _summarises(given, span, statistic):
                # Any one row is its own sum, and one of a few rows is often their largest.
                alone = len(span) > 1 if statistic is np.nansum else len(span) > 4 and statistic is np.nanmean
                (strong if alone else weak).add(row)
                is_data[row], starts = False, [*(own for own in starts if own <= start), row + 1]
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
        return bool(own.any() and (len(span) >= 5 or 2 * explained.sum() >= filled))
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
        if not found and tried > 2 and row < len(rows) - _TAIL:  # the odd rows are just rare labels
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
    for values in numbers[:_TAIL]:
        largest = float(np.fmax.reduce(values))
        if largest > 0 and abs(_sum(values) - 2 * largest) <= _ROUNDING * largest:
            row = int(np.nanargmax(values))
            if (
                np.count_nonzero(values > 0) > _FEWEST_UNLABELLED
                and np.count_nonzero(values > 0.45 * largest) == 1
            ):
                # One column is proof enough only where it is exact to many digits.
                is_exact = largest > 1e4 and abs(_sum(values) - 2 * largest) <= 1e-9 * largest
                rows[row] += 1 + is_exact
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
        if given != given:
            continue
        others = others[others == others]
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
    return total if (total := float(values.sum())) == total else float(np.nansum(values))


def _closing_with_gaps(
    columns: list[Numbers | Words], numbers: list[np.ndarray], rows: np.ndarray
) -> list[int]:
    """As AutoSum leaves a sheet: sums or averages below some columns, and nothing below the full others."""
    tail = rows[-_TAIL:]
    gaps = np.zeros(len(tail), bool)
    for column in columns:
        if (empty := column.missing(tail))[-1] and not column.missing(
            rows[: max(3, len(rows) - _TAIL)][:200]
        ).any():
            gaps |= empty
    start = len(rows) - int(np.argmin(gaps[::-1]))
    if start == len(rows) or start < 3:
        return []
    sums = np.array([_sum(values[:start]) for values in numbers])
    means = sums / [np.count_nonzero(values[:start] == values[:start]) for values in numbers]
    varies = np.array([np.nanmin(values[:start]) < np.nanmax(values[:start]) for values in numbers])
    for row in range(start, len(rows)):
        given = np.array([values[row] for values in numbers], float)
        is_sum, is_mean = _is_close(given, sums), _is_close(given, means, 1) & ((given % 1 != 0) | ~varies)
        if (
            not (is_sum | (is_mean & varies)).any()
            or 2 * (is_sum | is_mean).sum() <= np.isfinite(given).sum()
        ):
            return []
    return list(range(start, len(rows)))


def _subtotals(values: np.ndarray) -> list[int]:
    """The sums, if the whole column is runs of rows that each end in their sum. Chance never does that."""
    tail = np.sort(np.abs(np.nan_to_num(values[-30:-1])))
    if not abs(values[-1]) > 1.5 * tail[int(0.6 * len(tail))] or not abs(values[-1]) > abs(
        np.nan_to_num(values[-2])
    ):
        return []
    values = np.nan_to_num(values) * np.sign(values[-1])
    before = np.append(0, np.cumsum(values))
    for has_grand_total in (True, False):
        if has_grand_total and not _is_close(values[-1], before[-2] / 2):
            continue
        row, sums = len(values) - 1 - has_grand_total, []
        while row > 0:
            wanted = before[row] - values[row]
            slack = _ROUNDING * values[row]
            start = 0 if abs(wanted) <= slack else int(np.searchsorted(before[:row], wanted - slack))
            if start >= row or abs(before[start] - wanted) > slack:
                break
            sums.append(row)
            row = start - 1
        if row == -1 and 4 * len(sums) <= len(values):
            found = sums + [len(values) - 1] * has_grand_total
            doubles = _is_close(values[-2], before[-3]) and not has_grand_total
            data = np.delete(values, found)
            is_coarse = abs(data.mean()) < 10 and not (data % 1).any()  # small counts often add up
            is_cycle = len(sums) > 2 * len(set(values[sums].tolist()))  # as doses of 10, 20, 30 and 60 are
            if np.median(values[sums]) > (3.5 if is_coarse else 1.5) * data.max() and not (
                doubles or is_cycle
            ):
                return found
    return []


def _note(table: Table, rows: list[int], what: str) -> list[str]:
    if not rows:
        return []
    lines = ", ".join(str(table.place(row).line) for row in rows[:6])
    lines += f" and {len(rows) - 6:,} more" if rows[6:] else ""
    what = re.sub(r"^\w+", r"\g<0>s", what) + " on lines" if len(rows) > 1 else what + " on line"
    return [f"the {what} {lines} dropped"]


def _without(table: Table, rows: list[int], notes: list[str]) -> Table:
    kept = np.delete(np.arange(table.rows), rows)
    return Table(
        {name: _without_unused_words(column.take(kept)) for name, column in table.columns.items()},
        len(kept),
        table.origin,
        table.named,
        table.outputs,
        line_of=lambda row: table.place(int(kept[row])).line,
        notes=(*table.notes, *notes),
    )


def _without_unused_words(column: Numbers | Words) -> Numbers | Words:
    return column if isinstance(column, Numbers) else as_numbers_if_all_are(without_unused_words(column))
