"""A whole table goes in; it comes out without the rows that only summarise others, wherever they stand.

A row is a summary because its numbers are the sums or averages of its neighbours'. A label such as `Total`
lowers the proof that this takes, but a part may be called Total too.
"""

import re
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from nnspec.diagnostics import error
from nnspec.tables.readers.cell_text import MISSING_AMONG_NUMBERS
from nnspec.tables.readers.columns import as_numbers_if_all_are, is_missing, without_unused_words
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


def without_totals(table: Table) -> Table:
    if table.line_of is None or table.rows < 3:  # only text files and sheets have totals
        return table
    columns = list(table.columns.values())
    columns = columns[:_JUDGED_COLUMNS] + columns[_JUDGED_COLUMNS:][-_JUDGED_COLUMNS:]
    numeric = [column for column in columns if _holds_numbers(column)]
    numbers = [_numbers(column) for column in numeric]
    notes = _closing_notes(columns, table.rows) if numbers else []
    end, totals = table.rows - len(notes), set[int]()
    if numbers and end > 2:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")  # of a statistic over empty cells
            totals = _labelled(columns, [values[:end] for values in numbers])
            rest = np.delete(np.arange(end), list(totals)) if totals else np.arange(end)
            numbers = [values[rest] if totals else values[:end] for values in numbers]
            totals.update(rest[_unlabelled(columns, numbers, rest)].tolist())
    if totals or notes:
        said = [*_note(table, sorted(totals), "row of totals"), *_note(table, notes, "note")]
        table = _without(table, [*totals, *notes], said)
    _refuse_second_table(table)
    return table


def _holds_numbers(column: Numbers | Words) -> bool:
    if isinstance(column, Numbers):
        return True
    sample = column.codes[:: len(column.codes) // 200 + 1]
    sample = column.numbers[sample[sample >= 0]]
    return bool(2 * np.count_nonzero(sample == sample) > len(sample))


def _numbers(column: Numbers | Words) -> np.ndarray:
    return column.values if isinstance(column, Numbers) else np.append(column.numbers, np.nan)[column.codes]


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
        if code < 0 or not all(is_missing(column, slice(row, row + 1))[0] for column in columns[1:]):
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
                    misplaced |= found if column.dates or _holds_numbers(column) else set()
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
        towers = any(
            abs(values[row]) > 2 * np.nanmax(np.abs(values[:first_closing]), initial=0) > 0
            for values in numbers
        )
        is_sure = (
            labels[row] in misplaced or row - 1 in totals or (towers and _statistic(labels[row]) is np.nansum)
        )
        if uses[labels[row]] == 1 and is_sure:
            totals.add(row)
    return totals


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


def _sum(values: np.ndarray) -> float:
    return total if (total := float(values.sum())) == total else float(np.nansum(values))


def _closing_with_gaps(
    columns: list[Numbers | Words], numbers: list[np.ndarray], rows: np.ndarray
) -> list[int]:
    """As AutoSum leaves a sheet: sums or averages below some columns, and nothing below the full others."""
    tail = rows[-_TAIL:]
    gaps = np.zeros(len(tail), bool)
    for column in columns:
        if (empty := is_missing(column, tail))[-1] and not is_missing(
            column, rows[: max(3, len(rows) - _TAIL)][:200]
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
            if np.median(values[sums]) > (3.5 if is_coarse else 1.5) * data.max() and not doubles:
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


def _refuse_second_table(table: Table) -> None:
    """Its header is a row of words that stand nowhere else, in columns of numbers or of a few labels."""
    columns = list(table.columns.values())[:_JUDGED_COLUMNS]
    odd: dict[int, list[tuple[str, bool]]] = {}
    for column in columns:
        if isinstance(column, Words) and (
            (is_numeric := _holds_numbers(column)) or 4 * len(column.words) < table.rows
        ):
            once = column.counts() == 1
            once &= np.isnan(column.numbers)
            for row in (
                np.flatnonzero(np.append(once, False)[column.codes])[:200].tolist() if once.any() else ()
            ):
                if (word := column.words[column.codes[row]]) not in MISSING_AMONG_NUMBERS:
                    odd.setdefault(row, []).append((word, is_numeric))
    for row, words in sorted(odd.items()):
        cells = [column.take(slice(row, row + 1)) for column in columns]
        if not 0 < row < table.rows - 1 or any(np.isfinite(_numbers(cell)[0]) for cell in cells):
            continue
        over_numbers = len({word for word, is_numeric in words if is_numeric})
        filled = sum(not is_missing(cell, slice(None))[0] for cell in cells)
        is_apart = table.place(row).line > table.place(row - 1).line + 1 and filled > 1
        if over_numbers > 1 or (is_apart and (over_numbers or len(words) == filled)):
            names = ", ".join(f'"{word[:40]}"' for word, _ in words[:3])
            raise error(
                f"a second table seems to start here: the row holds names such as {names}, not data",
                table.place(row),
                "give each table a file or sheet of its own, or delete this row if the table goes on",
            )
