"""The first rows of a sheet or text file go in; out come the columns' names and where the data starts."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from nnspec.support.diagnostics import Span, error
from nnspec.support.wording import plural
from nnspec.tables.cells.columns import ragged
from nnspec.tables.cells.text import PLAIN_NUMBER, Spelling, mark_shown
from nnspec.tables.layout.head import Head, Row
from nnspec.tables.names import distinct_names, folded, input_names


@dataclass(frozen=True)
class Heading:
    names: dict[int, str]  # by position; a position without a name is padding
    named: bool
    width: int  # cells in a data row, padding included
    body: Sequence[Row]  # the data rows among those given
    header: Row | None  # the row of names
    above: Row | None  # the last row that is not data
    notes: tuple[str, ...]

    def spellings(self, spelling: Spelling, stored: bool = False) -> dict[int, Spelling]:
        """A column's own cells give its decimal mark; failing that, the other columns, if they agree.

        `stored` says that plain numbers have a point whatever their owner writes, as in a workbook.
        """
        if spelling.decimal:
            return dict.fromkeys(self.names, spelling)
        rows = [row.cells for row in self.body if len(row.cells) == self.width]
        if not any("," in "".join(cells) for cells in rows):
            rows = rows[: 1 + 1000 // self.width]  # a glance is enough to see points
        if stored:
            rows = [["" if PLAIN_NUMBER.fullmatch(cell) else cell for cell in cells] for cells in rows]
        marks = {position: mark_shown({cells[position] for cells in rows}) for position in self.names}
        shown_marks = set(marks.values()) - {None}
        common = shown_marks.pop() if len(shown_marks) == 1 else None
        by_mark = {mark: replace(spelling, decimal=mark or common) for mark in (None, ".", ",")}
        return {position: by_mark[mark] for position, mark in marks.items()}


def find_heading(
    rows: Sequence[Row],
    origin: str,
    spelling: Spelling,
    header: tuple[str, ...] | None,
    known: Collection[str],
    in_use: Collection[int] = (),
) -> Heading:
    """`in_use` holds the positions that are known to be filled somewhere below `rows`."""
    if not rows:
        raise error("the file holds no rows", Span(origin))
    head = Head(rows, spelling)
    index = None if header == () else head.row_of_names(header or known)
    if index is None and header != ():
        index = head.row_of_words()
        if index is None and header is None:
            index = head.likely_header(bool(known))
    if header and index is not None and not head.repeats(rows[index], header):
        index = None
    start = head.titles() if index is None else index + 1
    skipped = start if index is None else index
    notes = [f"{plural(skipped, 'line')} above the table skipped"] if skipped else []
    if index is not None and head.is_rule(start):
        notes.append(f"the rule on line {rows[start].line} skipped")
        start += 1
    written = [] if index is None else head.names_in(rows[index])
    if index is not None and head.holds_more_names(start, written):
        notes.append(f"the second row of the header, on line {rows[start].line}, is not read as data")
        written = _joined(written, head.names_in(rows[start]))
        start += 1
    if index is not None and head.holds_units(start):
        notes.append(f"the row of units on line {rows[start].line} skipped")
        start += 1
    elif index is not None:
        head.refuse_second_header(start, origin)
    body, width = rows[start:], head.width
    if index is None and body and len(body[0].cells) != width:
        raise ragged(len(body[0].cells), width, Span(origin, body[0].line))

    used = {*in_use, *(position for row in body for position, cell in enumerate(row.cells) if cell)}
    if index is None:
        count = max((position + 1 for position in used if position < width), default=0)
        # An empty last column is a trailing separator, unless the caller expects that column.
        expected = [len(header)] if header else [n for n in range(count, width + 1) if f"x{n}" in known]
        count = max([count, *(n for n in expected if n <= width)])
        named = header is not None and len(header) == count
        names = dict(enumerate(distinct_names(header) if header and named else input_names(count)))
    else:
        positions = [position for position, name in enumerate(written) if name or position in used]
        given = [written[position] for position in positions]
        if not header and not set(map(folded, known)) & set(map(folded, given)):
            _refuse_table_beside(positions, body, Span(origin, rows[index].line))
        if header:
            given, own = _renamed(given, header), given
            if list(map(folded, given)) != list(map(folded, own)):
                notes.append(f"the names on line {rows[index].line} replaced by those of `header`")
        names, named = dict(zip(positions, distinct_names(given), strict=True)), True
    own_header, above = None if index is None else rows[index], rows[start - 1] if start else None
    return Heading(names, named, width, body, own_header, above, tuple(notes))


def _joined(upper: list[str], lower: list[str]) -> list[str]:
    """A name that stands over several columns, as `sales` does over 2022 and 2023, takes each one's own."""
    spread = list(upper)
    for position in range(1, len(spread)):
        spread[position] = spread[position] or spread[position - 1]
    return [
        f"{wide} {own}".strip() if own and (not name or spread.count(wide) > 1) else name
        for name, wide, own in zip(upper, spread, lower, strict=True)
    ]


def _refuse_table_beside(positions: list[int], body: Sequence[Row], span: Span) -> None:
    """Past an empty column, columns that end well before the others are no part of the same rows."""
    for gap in (position for position, following in pairwise(positions) if following > position + 1):
        left, right = (
            max((n for n, row in enumerate(body, 1) if any(row.cells[side])), default=0)
            for side in (slice(gap + 1), slice(gap + 1, None))
        )
        if 0 < min(left, right) < max(left, right) - 2:
            raise error(
                f"a second table seems to stand beside the first, past the empty column {gap + 2}",
                span,
                "give each table a file or sheet of its own, or name the columns with `inputs` and `outputs`",
            )


def _renamed(written: list[str], header: tuple[str, ...]) -> list[str]:
    """`header` renames by position, unless the file has one of its names in another place."""
    places = {folded(name): position for position, name in enumerate(header)}
    found = [places.get(folded(name)) for name in written]
    if len(written) == len(header) and all(place in (None, own) for own, place in enumerate(found)):
        return list(header)
    return [name if place is None else header[place] for name, place in zip(written, found, strict=True)]
