"""Files as other tools write them."""

import io
from pathlib import Path

import numpy as np
import pytest

from nnspec.support.diagnostics import SpecError
from nnspec.support.findings import notes_of
from nnspec.tables.formats import delimited
from nnspec.tables.formats.files import read_table
from nnspec.tables.table import Numbers


@pytest.fixture
def read(tmp_path):
    def table_of(text, **hints):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8", newline="")
        return read_table(tmp_path / "t.csv", **hints)

    return table_of


@pytest.fixture
def small_blocks(monkeypatch):
    for name, size in (("BLOCK_BYTES", 64), ("_BYTES_PER_COLUMN", 1), ("_HEAD_BYTES", 64)):
        monkeypatch.setattr(delimited, name, size)


def shown(column):
    if isinstance(column, Numbers):
        return [None if value != value else value for value in column.values.tolist()]
    return [column.words[code] if code >= 0 else None for code in column.codes]


EXPORTS = {
    "R": '"a b" "c"\n"1" 1.5 "x"\n"2" 2.5 "y"\n"3" 4 "x"\n',
    "R with tabs": "a b\tc\nMazda\t1.5\tx\nFiat\t2.5\ty\nVolvo\t4\tx\n",
    "psql": " a b | c\n-----+---\n 1.5 | x\n 2.5 | y\n   4 | x\n(3 rows)\n\n",
    "sqlcmd": "a b,c\r\n---,-\r\n1.5,x\r\n2.5,y\r\n4,x\r\n\r\n(3 rows affected)\r\n",
    "Markdown": "| a b | c |\n|---:|:--|\n| 1.5 | x |\n| 2.5 | y |\n| 4 | x |\n",
    "joined files": "\ufeffa b,c\r\n1.5,x\r\n2.5,y\r\n\ufeffa b,c\r\n4,x\r\n",
}


@pytest.mark.parametrize("known", [(), ("a b", "c")])
@pytest.mark.parametrize("tool", EXPORTS)
def test_an_export_reads_as_a_clean_file(read, tool, known):
    columns = read(EXPORTS[tool], known=known).columns
    assert (shown(columns["a b"]), shown(columns["c"])) == ([1.5, 2.5, 4], ["x", "y", "x"])


@pytest.mark.parametrize(
    "text", ["id\ta\n1\t5\t7\n2\t6\t8\n", '"a","b"\n1,5,7\n2,6,8\n', "a\tb\n1\t5\t7\n1\t6\t8\n"]
)
def test_a_header_that_merely_lacks_a_name_is_refused(read, text):
    with pytest.raises(SpecError, match="this row has"):
        read(text)


def test_a_repeated_header_is_no_class_and_later_lines_keep_their_numbers(read):
    table = read("a,b\nx,y\nz,y\na,b\nx,w\n", known=("a", "b"))
    assert shown(table.columns["b"]) == ["y", "y", "w"] and table.place(2).line == 5
    assert notes_of(table.findings) == ["repeats of the header skipped"]


def test_nan_in_any_case_is_missing_among_numbers_and_a_word_among_words(read, small_blocks):
    table = read("n,Na,price\n" + "1,na,$1\nnan,Na,n/a\nNAN,nan,$2\n" * 40 + "N/a,K,na\n")
    assert shown(table.columns["n"]) == [1, None, None] * 40 + [None]
    assert shown(table.columns["Na"]) == ["na", "Na", "nan"] * 40 + ["K"]
    assert shown(table.columns["price"]) == [1, None, 2] * 40 + [None]


def test_savetxt_with_gaps_in_its_first_row(read):
    values, text = np.array([[np.nan, np.nan, 1], [1, 2, 3], [4, 5, 6]]), io.StringIO()
    np.savetxt(text, values)
    columns = read(text.getvalue()).columns.values()
    np.testing.assert_array_equal(np.column_stack([column.values for column in columns]), values)


def test_data_that_happens_to_add_up_is_kept(read):
    assert read("a,b\n" + "".join(f"{2**n},{3 * 2**n}\n" for n in range(20))).rows == 20
    assert read("a,b,c\n1,1,0\n" + "0,0,1\n" * 20 + "1,1,0\n").rows == 22


def test_a_workbook_with_its_header_pasted_twice_and_a_note_below_its_totals(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in [["n", "y"], [1, "p"], [2, "y"], ["n", "y"], [3, "p"], [6, "Total"], ["Source: a survey"]]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx", known=("n", "y"))
    assert (shown(table.columns["n"]), shown(table.columns["y"])) == ([1, 2, 3], ["p", "y", "p"])
    assert table.place(2).line == 5 and len(notes_of(table.findings)) == 3


@pytest.mark.slow
def test_an_old_workbook():
    """Written by xlwt, with a title above the table."""
    pytest.importorskip("fastexcel")
    table = read_table(Path(__file__).with_name("survey.xls"))
    assert {name: shown(column) for name, column in table.columns.items()} == {
        "size": [1.5, 0.1234567890123, None],
        "site": ["Zürich", "Bern", "Bern"],
        "day": ["2024-01-01", "2024-01-02", "2024-01-03"],
        "ok": ["TRUE", "FALSE", "TRUE"],
    }
    assert table.place(0).line == 4
