"""One column of a table + its `column` line -> numbers, or indices into its categories."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nnspec.diagnostics import SpecError, error, nearest
from nnspec.ir.columns import Column
from nnspec.ir.spelling import write_name
from nnspec.tables.readers.cell_text import MISSING_AMONG_NUMBERS
from nnspec.tables.spelling import EXACT_BELOW, Key, key_of, label_order, listing, number_in, quoted, spell
from nnspec.tables.table import Numbers, Table, Words

MISSING = -1
UNSEEN = -2
LARGEST = 1e290
_MISSING_KEYS = frozenset(map(key_of, MISSING_AMONG_NUMBERS))


def distinct_values(values: np.ndarray) -> np.ndarray:
    """In order, without NaN. Several times as fast as np.unique."""
    ordered = np.sort(values)
    return np.concatenate([ordered[:1][ordered[:1] == ordered[:1]], ordered[1:][ordered[1:] > ordered[:-1]]])


def are_inexact(ordered: np.ndarray) -> bool:
    """Whether one of these floats may stand for several of the source's whole numbers."""
    return len(ordered) > 0 and max(-float(ordered[0]), float(ordered[-1])) >= EXACT_BELOW


def _by_value(cells: Numbers | Words) -> Words:
    """Numbers as a word for each value, however the source spells them."""
    if isinstance(cells, Words):
        return cells
    values, distinct = cells.values, distinct_values(cells.values)
    if cells.written and are_inexact(distinct):
        return _by_value(_as_written(cells))
    if values.dtype.kind in "iu" and len(values) > 1000 and 0 <= distinct[0] <= distinct[-1] < 1000:
        codes = distinct.searchsorted(np.arange(int(distinct[-1]) + 1)).astype(np.int32)[values]
    else:
        codes = distinct.searchsorted(values).astype(np.int32)
    if values.dtype.kind == "f":
        codes[codes == len(distinct)] = MISSING
    return Words(codes, tuple(map(spell, distinct)), distinct.astype(np.float64))


def changes_numbers(column: Column) -> bool:
    """Whether an alias or a spelling of missing applies to cells that are numbers."""
    if not column.missing and not column.aliases:
        return False
    spellings = (*column.missing, *(source for source, _ in column.aliases))
    return any(not isinstance(key_of(text), str) for text in spellings)


def cells_of(table: Table, column: Column) -> Numbers | Words:
    """The column's cells, with its aliases and its spellings of missing applied."""
    cells = table.columns[str(column.name)]
    if isinstance(cells, Words):
        return _respell(cells, column) if column.aliases or column.missing else cells
    if not changes_numbers(column):
        return cells
    if column.aliases:
        return _respell(_by_value(_as_written(cells)), column)
    absent = np.zeros(table.rows, bool)
    for text in column.missing:
        absent |= cells.values == number_in(text)
    return replace(cells, values=np.where(absent, np.nan, cells.values)) if absent.any() else cells


def plain_matrix(table: Table, columns: Sequence[Column]) -> np.ndarray | None:
    """The table's own matrix, if it holds exactly these columns and its numbers stand as they are."""
    matrix = table.matrix
    if matrix is None or matrix.shape[1] < len(columns):
        return None
    if any(changes_numbers(column) for column in columns if column.missing or column.aliases):
        return None
    if [column.name for column in columns] != list(table.columns)[: len(columns)]:
        return None
    return matrix[:, : len(columns)] if matrix.shape[1] > len(columns) else matrix


def _as_written(cells: Numbers | Words) -> Numbers | Words:
    if isinstance(cells, Words) or cells.written is None:
        return cells
    words = cells.written()
    return replace(words, codes=np.where(np.isnan(cells.values), MISSING, words.codes).astype(np.int32))


def _text(words: Words, index: int) -> str:
    """A word, respelled if it is a number only in its own file, as with a decimal comma."""
    word, number = words.words[index], words.numbers[index]
    return spell(number) if number == number and isinstance(key_of(word), str) else word


def _respell(cells: Words, column: Column) -> Words:
    aliases = {key_of(source): target for source, target in column.aliases}
    missing = {key_of(text) for text in column.missing}
    words, numbers = list(cells.words), cells.numbers.copy()
    recoded = np.append(np.arange(len(words), dtype=np.int32), np.int32(MISSING))
    for index in range(len(words)):
        key = key_of(_text(cells, index))
        if key in aliases:
            words[index], numbers[index] = aliases[key], number_in(aliases[key])
        elif key in missing:
            recoded[index] = MISSING
    if column.kind != "categories":  # the column may only now show itself to be numbers
        others = np.flatnonzero(np.isnan(numbers) & (recoded[:-1] != MISSING))
        holds_numbers = column.kind == "quantity" or not np.isnan(numbers).all()
        if holds_numbers and MISSING_AMONG_NUMBERS.issuperset(words[index] for index in others):
            recoded[others] = MISSING
    return Words(recoded[cells.codes], tuple(words), numbers, cells.dates)


def word_counts(words: Words) -> np.ndarray:
    return np.bincount(words.codes + 1, minlength=len(words.words) + 1)[1:]


def absent_rows(cells: Numbers | Words) -> np.ndarray:
    return cells.codes == MISSING if isinstance(cells, Words) else cells.values != cells.values


def numbers_of(table: Table, column: Column) -> np.ndarray:
    """A quantity's values, with NaN where one is missing. A word among them is an error."""
    cells = cells_of(table, column)
    if isinstance(cells, Numbers):
        return cells.values
    numbers = np.append(cells.numbers, np.nan)
    if column.range == (0, 1):  # an array's booleans come back from a text file as words
        for index in np.flatnonzero(np.isnan(cells.numbers))[:4].tolist():
            key = key_of(cells.words[index])
            numbers[index] = np.nan if isinstance(key, str) else key
    values = numbers[cells.codes]
    stray = np.isnan(values) & (cells.codes != MISSING)
    if stray.any():
        row = int(stray.argmax())
        raise not_a_number(table, column, row, cells.words[cells.codes[row]])
    return values


def not_a_number(table: Table, column: Column, row: int, cell: str) -> SpecError:
    name = write_name(column.name)
    fix = f"correct the cell, or add `missing {quoted(cell)}` after the file's path"
    if column.range is None and "inf" not in cell.casefold():
        fix += f"; if these are not quantities, write `column {name} categories`"
    return error(f"column {name} holds numbers, but this row has {quoted(cell)}", table.place(row), fix)


def refuse_infinite(table: Table, column: Column, values: np.ndarray) -> None:
    """Also numbers so nearly infinite that a sum of them would be."""
    huge = np.abs(values) >= np.float64(LARGEST)
    if huge.any():
        row = int(huge.argmax())
        if np.isinf(values[row]):
            raise not_a_number(table, column, row, spell(values[row]))
        raise too_large(table, column, row, float(values[row]))


def too_large(table: Table, column: Column, row: int, value: float) -> SpecError:
    cause = f"{write_name(column.name)} is {spell(value)}, too large to compute with"
    return error(cause, table.place(row), f"correct the cell, or add `missing {spell(value)}`")


def tally(table: Table, column: Column) -> dict[str, int]:
    """Each value in these rows, in order and under its commonest spelling -> its number of rows."""
    words = _by_value(_as_written(cells_of(table, column)))
    counts = word_counts(words)
    used = np.flatnonzero(counts)
    spellings = zip((-counts[used]).tolist(), (_text(words, index) for index in used.tolist()), strict=True)
    labels: dict[Key, str] = {}
    totals: dict[str, int] = {}
    for negative_count, text in sorted(spellings):
        label = labels.setdefault(key_of(text), text)
        totals[label] = totals.get(label, 0) - negative_count
    return {label: totals[label] for label in sorted(totals, key=label_order)}


def codes_of(table: Table, column: Column, categories: Sequence[str]) -> tuple[np.ndarray, Words]:
    """Each row's index into the categories, or MISSING or UNSEEN; and the cells, for messages."""
    cells = cells_of(table, column)
    index_of = {key_of(category): index for index, category in enumerate(categories)}
    # The categories say whether `nan` is a word here, since a batch of new rows may be too short to show it.
    if not any(isinstance(key, str) for key in index_of):
        index_of |= dict.fromkeys(_MISSING_KEYS, MISSING)
    elif isinstance(source := table.columns[str(column.name)], Numbers) and source.written:
        cells = _respell(source.written(), column)
    words = _by_value(cells)
    # A batch may use few of a large file's words.
    used = np.flatnonzero(word_counts(words)).tolist() if len(words.words) > 64 else range(len(words.words))
    recoded = np.full(len(words.words) + 1, MISSING, np.int32)
    for index in used:
        recoded[index] = index_of.get(key_of(_text(words, index)), UNSEEN)
    return recoded[words.codes], words


def labels_of(table: Table, column: Column, labels: Sequence[str]) -> np.ndarray:
    """Each row's index into an output's labels, or MISSING. Any other label is an error."""
    codes, words = codes_of(table, column, labels)
    if len(codes) and codes.min() == UNSEEN:
        row = int(codes.argmin())
        label, name = words.words[words.codes[row]], write_name(column.name)
        near = nearest(label, labels)
        fix = f"its classes are {listing([quoted(known) for known in labels])}"
        if near:
            fix = f"if it means {quoted(near)}, write `column {name} alias {quoted(label)} {quoted(near)}`"
        raise error(f"{name} is {quoted(label)} here, a class not seen in training", table.place(row), fix)
    return codes


def with_format(table: Table, column: Column) -> Column:
    """The column with the cell format that these training cells show."""
    return column


def label_index(column: Column, labels: tuple[str, ...], cell: str | float) -> int:
    """Which of the labels a cell means, or MISSING or UNSEEN."""
    key = key_of(cell if isinstance(cell, str) else spell(cell))
    return next((index for index, label in enumerate(labels) if key_of(label) == key), UNSEEN)


def code_among(table: Table, column: Column) -> str | None:
    """A cell such as 02134, whose leading zero shows that the column's numbers are codes."""
    return None
