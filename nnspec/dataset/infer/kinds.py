"""One column's cells -> whether they are labels or numbers, and which labels are stray spellings."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from nnspec.dataset.infer.evidence import SIGNIFICANT, difference, measures
from nnspec.dataset.infer.names import hint_of
from nnspec.ir.columns import Column
from nnspec.ir.spelling import quoted, write_name
from nnspec.support.wording import listing, plural
from nnspec.tables.cells.spelling import EXACT_BELOW, Key, key_of
from nnspec.tables.cells.text import CODE
from nnspec.tables.cells.values import cells_of, code_among, codes_of, distinct_values, tally
from nnspec.tables.table import Numbers, Table, Words

FEW_VALUES = 20
_LETTERED_CODE = re.compile(r".*[A-Z].*\d.*|.*\d[A-Z]+|[A-Z]+", re.A)
_ZERO_DECIMALS = re.compile(r"(?<=\d)\.0+$")
_PREFIXED = re.compile(r"[mp](bits?|bps|b/s|ohms?|bar|pa|hz|wh|ev|mol|cal)", re.I)
_LETTER_PAIRS = ({"y", "n"}, {"m", "f"}, {"t", "f"}, {"m", "w"})
_MOST_ROWS_TO_SPELL = 200_000  # fetching the text of numbers reads the file again


def is_text(cells: Numbers | Words) -> bool:
    """False for numbers, even with stray words among them."""
    if isinstance(cells, Numbers):
        return False
    counts = cells.counts()
    is_number = ~np.isnan(cells.numbers)
    numbers, words = counts[is_number], counts[~is_number]
    if not numbers.any():
        return True
    share, values = words.sum() / counts.sum(), int(np.count_nonzero(numbers))
    if values <= 10 and words.max(initial=0) >= 3 and share >= 0.1:
        return True  # a scale such as 1, 2, 3, "more"
    if share <= 0.1 or np.count_nonzero(words) <= min(5, values):
        return False
    if share > 0.5 or values <= FEW_VALUES:
        return True
    some = list(compress(cells.words, (~is_number & (counts > 0)).tolist()))[:100]
    return 2 * sum(bool(_LETTERED_CODE.fullmatch(word[:40])) for word in some) > len(some)


def are_codes(table: Table, column: Column) -> bool:
    """Whether leading zeros, or more digits than a float holds, show that the numbers are labels.

    A rare 07 among 7, 31 and 102 is a slip.
    """
    cells = table.columns[str(column.name)]
    if isinstance(cells, Numbers) and cells.written and np.fmax.reduce(cells.values) >= EXACT_BELOW:
        return all(map(str.isdecimal, cells.written().words[:100]))
    if code_among(table, column) is None:
        return False
    counts = tally(table, column)
    padded = {label: count for label, count in counts.items() if CODE.fullmatch(label)}
    is_amount = any("." in label or "," in label for label in counts if label[0].isdigit())
    has_one_width = len(set(map(len, counts))) == 1 and len(next(iter(counts))) > 2
    return not is_amount and (has_one_width or sum(padded.values()) > max(2, table.rows / 100))


def are_versions(table: Table, column: Column, others: Sequence[Column]) -> bool:
    """Whether two spellings of a number, such as 1.1 and 1.10, stand for different things."""
    cells, is_named_so = cells_of(table, column), hint_of(column.name) == "version"
    if (
        isinstance(cells, Words)
        or not cells.written
        or (table.rows > _MOST_ROWS_TO_SPELL and not is_named_so)
    ):
        return False
    for values in (cells.values[:200], cells.values):
        distinct = distinct_values(values)
        if len(distinct) > FEW_VALUES * (10 if is_named_so else 1) or not np.array_equal(
            distinct, distinct.round(2)
        ):
            return False
    if not ((distinct > 0) & (distinct > np.floor(distinct)) & (distinct == distinct.round(1))).any():
        return False
    counts = tally(table, column)
    pairs = [labels[:2] for labels in _spellings(counts).values() if len(labels) > 1]
    return any(
        (is_named_so and _plainly(pair[0]) != _plainly(pair[1]))
        or _differ(table, column, tuple(counts), pair, others)
        for pair in pairs
    )


def with_aliases(table: Table, column: Column, others: Sequence[Column], notes: list[str]) -> Column:
    """With an `alias` for each spelling that the rows show to be a variant of a commoner label.

    `others` are the columns in which rows of different labels would differ.
    """
    counts = tally(table, column)
    spellings = _spellings(counts)
    varied = [labels for labels in spellings.values() if len(labels) > 1]
    if not varied:
        return column
    # Rows from two sources spell every label in two ways.
    is_habit = 2 * len(varied) > len(spellings) > 1
    aliases = []
    for common, *variants in varied:
        for variant in variants:
            is_rare = 5 * counts[variant] <= counts[common]
            if _is_same_word(variant, common, set(spellings)) or (
                _is_restyled(variant, common)
                and (is_rare or is_habit)
                and not _differ(table, column, tuple(counts), [variant, common], others)
            ):
                aliases.append((variant, common))
    if aliases:
        shown = [f"{quoted(old)} as {quoted(new)} ({plural(counts[old], 'row')})" for old, new in aliases]
        notes.append(f"{write_name(column.name)}: read {listing(shown)}")
    return replace(column, aliases=(*column.aliases, *aliases))


def _spellings(counts: dict[str, int]) -> dict[Key, list[str]]:
    """The labels that differ only in letter case or in how they spell a number, commonest first."""
    spellings: dict[Key, list[str]] = {}
    for label in sorted(counts, key=counts.__getitem__, reverse=True):
        spellings.setdefault(key_of(label), []).append(label)
    return spellings


def _plainly(label: str) -> str:
    return _ZERO_DECIMALS.sub("", label.lower())


def _is_same_word(variant: str, common: str, keys: set[Key]) -> bool:
    """Where the other labels leave one meaning: yes and no, true and false, m and f, or plain numbers."""
    if keys <= {"yes", "no", "maybe", "unknown"} or keys in _LETTER_PAIRS:
        return True
    if keys <= {0, 1} and (variant.isalpha() or common.isalpha()):
        return True
    return _plainly(variant) == _plainly(common) and all(isinstance(k, float) and k % 1 == 0 for k in keys)


def _is_restyled(variant: str, common: str) -> bool:
    """The case of a symbol may be its meaning, as in mV, Co, mbit and Mbit. That of a word is style."""
    if not isinstance(key_of(common), str):
        return _plainly(variant) == _plainly(common)
    styles = {style(common) for style in (str.lower, str.upper, str.title, str.capitalize)}
    return (
        {variant, common} <= styles and sum(map(str.isalpha, common)) > 2 and not _PREFIXED.fullmatch(common)
    )


def _differ(
    table: Table, column: Column, labels: tuple[str, ...], pair: list[str], others: Sequence[Column]
) -> bool:
    codes, _ = codes_of(table, replace(column, unit=column.unit or ""), labels)
    first, second = (codes == labels.index(label) for label in pair)
    rows = np.flatnonzero(first | second)
    # A few rows cannot be many standard errors from anything, so less is asked of them.
    enough = min(SIGNIFICANT, max(2.8, 0.8 * np.sqrt(len(rows))))
    return difference(first[rows], second[rows], measures(_part(table, others, rows), others)) > enough


def _part(table: Table, columns: Sequence[Column], rows: np.ndarray) -> Table:
    kept = {str(column.name): table.columns[str(column.name)] for column in columns}
    return replace(table, columns=kept, matrix=None).take(rows)
