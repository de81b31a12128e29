"""The first rows of a table go in; out come verdicts on which are titles, names, units and data."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from nnspec.diagnostics import Span, error
from nnspec.tables.readers.cell_text import DATE, MEASURES, Spelling, is_number, number
from nnspec.tables.readers.names import folded

HEAD_ROWS = 200
_JUDGED_COLUMNS = 100  # at each end of a wide table
_COMMENT_MARKS = ("#", "%", "//", "```")
_RULE = re.compile(r"(?=.*[-=]{3})[-=+:| ]+")
_MEASURE = re.compile(rf"\(.*\)|\[.*\]|[-–%$€£]|\w{{1,3}}/\w{{1,3}}|{MEASURES}")


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]  # tidy; at least one is filled

    @cached_property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def comment(self) -> bool:
        return self.cells[0].startswith(_COMMENT_MARKS)


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest count of cells. Lone cells may be titles, so they count only if nothing else does."""
    plain = [row for row in rows if not row.comment] or rows
    counts = Counter(len(row.cells) for row in plain if len(row.cells) > 1)
    if len(counts) > 1 and len(plain) > 1 and counts[last := len(plain[-1].cells)] == max(counts.values()):
        tied = [row for row in plain if counts[len(row.cells)] == counts[last]]
        if len(tied[0].filled) == len(plain[-1].filled):  # they differ by a trailing separator
            return last
    return counts.most_common(1)[0][0] if counts else 1


class Head:
    """Judges rows by how they compare with the rows below them."""

    def __init__(self, rows: Sequence[Row], spelling: Spelling) -> None:
        self.rows, self.missing = rows, spelling.missing_words
        self.no_number = spelling.missing_among_numbers
        self.width = width = usual_width(rows)
        self.regular = [row for row in rows if len(row.cells) == width]
        self.most_filled = max((len(row.filled) for row in self.regular), default=1)
        below = self.regular[max(1, len(self.regular) // 2) :][-30:]
        judged = [p for p in range(width) if p < _JUDGED_COLUMNS or p >= width - _JUDGED_COLUMNS]
        self.numeric = [p for p in judged if self._mostly_values([row.cells[p] for row in below])]
        self.dated = {p for p in self.numeric if any(DATE.fullmatch(row.cells[p]) for row in below[-5:])}

    def row_of_names(self, expected: Collection[str]) -> int | None:
        """The row that holds the most of the expected names, if nothing above it is data."""
        wanted = set(map(folded, expected))
        best, most = None, 0
        for index in self._candidates() if wanted else ():
            row = self.rows[index]
            cells = self.names_in(row)
            held = {folded(cell): p for p, cell in enumerate(cells) if cell and folded(cell) in wanted}
            # A number or a category may equal a name by chance.
            sure = len(held) == len(wanted) == len(row.filled) > 1 or any(
                not is_number(name) and not self._recurs(row, p) for name, p in held.items()
            )
            if sure and len(held) > most and (self._full(row) or 2 * len(held) >= len(row.filled) > 1):
                best, most = index, len(held)
        if best is not None and most == 1 and (words := self.row_of_words()) is not None:
            return max(best, words) if words != best + 1 else best
        return best

    def row_of_words(self) -> int | None:
        """The row with words where the rows below have numbers."""
        found = None
        for index in self._candidates():
            row = self.rows[index]
            if not (self._full(row) and self._has_words_over_numbers(row)):
                continue
            if found is not None:
                earlier = self.rows[found]
                apart = row.line > earlier.line + index - found
                if not (apart or earlier.comment or len(set(row.filled)) > len(set(earlier.filled))):
                    break
            found = index
        return found

    def likely_header(self, expects_names: bool) -> int | None:
        """The first row, where it counts the columns or is text unlike the text below."""
        index = self.titles()
        if index == len(self.rows) or not self._fits(row := self.rows[index]):
            return None
        if self._counts_columns(row) or self._marks_a_scale(row):
            return index
        if any(map(self._is_value, row.filled)) or not self.missing.isdisjoint(row.filled):
            return None
        if index + 1 == len(self.rows):
            return None if expects_names else index
        if self.numeric and not any(self.names_in(row)[p] for p in self.numeric) and self.numeric != [0]:
            return None  # a data row whose numbers are missing
        return None if any(self._recurs(row, p) for p in range(min(self.width, _JUDGED_COLUMNS))) else index

    def titles(self) -> int:
        """How many of the first rows cannot be data: comments, and words alone on their line."""
        for index, row in enumerate(self.rows):
            if len(row.cells) == self.width:
                words, values = self._words_and_values(row)
                title = words and not values and (row.comment or (len(row.filled) == 1 and self.width > 1))
            else:
                title = row.comment or (len(row.cells) == 1 and not self._is_value(row.cells[0]))
            if not title:
                return index
        return 0

    def repeats(self, row: Row, header: tuple[str, ...]) -> bool:
        """Whether `header` should give way to this row, or rename it, rather than read it as data."""
        held = {*map(folded, row.filled)} & {*map(folded, header)}
        return len(held) >= min(2, len(row.filled)) or self._has_words_over_numbers(row)

    def is_rule(self, index: int) -> bool:
        """Whether the row only underlines the header, as SQL tools and Markdown do."""
        return index < len(self.rows) and _RULE.fullmatch(" ".join(self.rows[index].filled)) is not None

    def holds_units(self, index: int) -> bool:
        if index == len(self.rows) or not self._fits(row := self.rows[index]):
            return False
        measures = all(map(_MEASURE.fullmatch, row.filled)) and self.missing.isdisjoint(row.filled)
        return measures and self._has_words_over_numbers(row)

    def refuse_second_header(self, index: int, origin: str) -> None:
        if index < len(self.rows) and self._fits(row := self.rows[index]):
            words, values = self._words_and_values(row)
            if words > 1 and not values and self._has_words_over_numbers(row):
                raise error(
                    "this row holds words, such as units or more names, where the rows below hold numbers",
                    Span(origin, row.line),
                    f"delete it, or write `skip {row.line}` after the file's name and name the columns with "
                    "`header`; if the words stand for missing cells, list them after `missing`",
                )

    def names_in(self, row: Row) -> list[str]:
        cells = (row.cells + [""] * self.width)[: self.width]
        return [cells[0].removeprefix("# "), *cells[1:]]  # as NumPy writes a header

    def _candidates(self) -> list[int]:
        """The rows that could be the header: those that fit, down to the first row of data."""
        indices = []
        for index, row in enumerate(self.rows):
            if self._fits(row):
                indices.append(index)
            if self._is_data(row):
                break
        return indices

    def _is_data(self, row: Row) -> bool:
        if row.filled[0].endswith(":") or (row.comment and len(row.cells) != self.width):
            return False
        if is_number(row.filled[0]) and (len(row.filled) > 1 or len(row.cells) < self.width):
            return True
        if not (self._fits(row) and self._full(row)):
            return False
        words, values = self._words_and_values(row)
        return values > 0 or not (words or row.comment)

    def _fits(self, row: Row) -> bool:
        """A header may have a trailing separator that the data lacks, or lack the data's."""
        if len(row.cells) >= self.width:
            return not any(row.cells[self.width :])
        return not any(any(other.cells[len(row.cells) :]) for other in self.regular)

    def _full(self, row: Row) -> bool:
        unnamed_index = not row.cells[0] and all(row.cells[1:])
        return 2 * len(row.filled) > self.most_filled or unnamed_index

    def _is_value(self, cell: str) -> bool:
        return is_number(cell) or DATE.fullmatch(cell) is not None

    def _mostly_values(self, cells: list[str]) -> bool:
        present = [cell for cell in cells if cell not in self.no_number]
        return 2 * sum(map(self._is_value, present)) > len(present)

    def _words_and_values(self, row: Row) -> tuple[int, int]:
        """How many of each the row has in the columns of numbers and dates."""
        cells = self.names_in(row)
        present = [p for p in self.numeric if cells[p] not in self.no_number]
        values = sum(self._is_value(cells[p]) if p in self.dated else is_number(cells[p]) for p in present)
        return len(present) - values, values

    def _has_words_over_numbers(self, row: Row) -> bool:
        words, values = self._words_and_values(row)
        cells = self.names_in(row)
        if any(cells[p] not in self.missing and self._recurs(row, p) for p in self.numeric) and not values:
            return False  # such as "null"
        return words > values or (words > 0 and self._counts_columns(row))

    def _recurs(self, row: Row, position: int) -> bool:
        cell = row.cells[position] if position < len(row.cells) else ""
        others = (other for other in self.regular if other.line > row.line and other.cells != row.cells)
        return bool(cell) and any(other.cells[position] == cell for other in others)

    def _marks_a_scale(self, row: Row) -> bool:
        """Whether the row alone has rising numbers, such as wavelengths, and has a word of its own too."""

        def rises(cells: list[str]) -> bool:
            values = [number(cells[p], ".") for p in self.numeric if is_number(cells[p])]
            return len(values) >= 4 and all(a < b for a, b in pairwise(values))

        cells, below = self.names_in(row), [other.cells for other in self.regular if other.line > row.line]
        if len(below) < 10 or not rises(cells) or any(map(rises, below)):
            return False
        words = [p for p, cell in enumerate(cells) if cell not in self.missing and not self._is_value(cell)]
        return any(2 * len({c[p] for c in below}) < len(below) and not self._recurs(row, p) for p in words)

    def _counts_columns(self, row: Row) -> bool:
        """Whether the row names columns 0, 1, 2, as pandas does, or by years."""
        cells = self.names_in(row)
        counted = {p: int(cell) for p, cell in enumerate(cells) if cell.isdecimal() and len(cell) < 7}
        numbers = list(counted.values())
        if len(numbers) < 2 or any(b != a + 1 for a, b in pairwise(numbers)):
            return False
        words, _ = self._words_and_values(row)
        if any(is_number(cell) for p, cell in enumerate(cells) if p not in counted):
            return False
        if words or (numbers[0] == 0 and not cells[0] and self.numeric[:1] == [0]):
            return numbers[0] <= 1 or numbers[0] >= 1900
        below = [[other.cells[p] for other in self.regular if other.line > row.line] for p in counted]
        if len(numbers) < 3 or len(below[0]) < 3:
            return False
        if 1900 <= numbers[0] <= 2100:
            return not any(len(c) == 4 and "1900" <= c <= "2100" and c.isdecimal() for c in below[0])
        fractions = all(2 * sum(cell.isdecimal() for cell in column) < len(column) for column in below[:-1])
        return numbers[0] == 0 and (fractions or (len(numbers) >= 16 and below[0][0] != str(len(numbers))))
