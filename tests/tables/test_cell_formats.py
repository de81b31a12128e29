"""A column's format is learned from the training cells, and then alone decides what a cell means."""

import datetime
import io
import pickle
import random
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from reader_samples import workbook

from nnspec.dataset.infer.formats import with_format
from nnspec.dataset.infer.kinds import code_among
from nnspec.ir.columns import Column
from nnspec.support.diagnostics import SpecError
from nnspec.tables.cells.values import codes_of, numbers_of, tally
from nnspec.tables.formats import delimited
from nnspec.tables.formats.files import stream_table
from nnspec.tables.formats.joining import join, portable
from nnspec.tables.formats.objects import from_python
from nnspec.tables.table import Numbers

V = Column("v")
nan = np.nan
MANY = "|".join(map(str, range(20, 35)))  # enough values to be measurements


def text_of(cells):
    return "v\tw\n" + "".join(f"{cell}\t7\n" for cell in cells.split("|"))


@pytest.fixture
def column(table_from):
    return lambda cells, **options: table_from(text_of(cells), known=("v", "w"), **options)


@pytest.mark.parametrize(
    ("cells", "format", "values"),
    [
        ("1|2", (None, None, ""), [1, 2]),
        ("1.5|1,250", (".", ",", ""), [1.5, 1250]),
        ("1,5|1.250", (",", ".", ""), [1.5, 1250]),
        ("1 250,5|3", (",", " ", ""), [1250.5, 3]),
        ("1.5|2,5", (None, None, ""), [1.5, 2.5]),
        ("2 lbs|1 lb|0", (None, None, "lb"), [2, 1, 0]),
        (MANY.replace("|", " mmol/L|") + " mmol/L", (None, None, "mmol/L"), range(20, 35)),
        (MANY.replace("|", ".5g|") + ".5g", (".", None, "g"), np.arange(20.5, 35)),
        (f"7-|1.341-|{MANY}", (None, None, ""), [-7, -1.341, *range(20, 35)]),
        ("5%|12.5%", (".", None, "%"), [0.05, 0.125]),
        ("$5|7|USD 3|$ (2.50)|$ -", (".", None, "$"), [5, 7, 3, -2.5, 0]),
        ("180|(50)|(1,200.5)|12.50-", (".", ",", ""), [180, -50, -1200.5, -12.5]),
        ("1|NULL|-|#N/A|null|n.a.|.|\\N|—", (None, None, ""), [1, *[nan] * 8]),
        (f"<0.5|> 90|≤2|{MANY}", (".", None, ""), [0.5, 90, 2, *range(20, 35)]),
        ("1:30:00|00:00:05.5|26:00:00", (None, None, "h:m:s"), [5400, 5.5, 93600]),
        ("1h 30m|45m|2 h|PT1M5S|1 day, 0:00:01", (None, None, "h:m:s"), [5400, 2700, 7200, 65, 86401]),
        ("|".join(f"{n}:30" for n in range(15)), (None, None, "m:s"), [60 * n + 30 for n in range(15)]),
    ],
)
def test_the_format_is_learned(column, cells, format, values):
    table = column(cells)
    learned = with_format(table, V)
    assert isinstance(table.columns["v"], Numbers)
    assert (learned.format.decimal, learned.format.grouping, learned.format.unit) == format
    np.testing.assert_array_equal(numbers_of(table, learned), values)


@pytest.mark.parametrize(
    ("cells", "stated", "cause"),
    [
        ("1,234|5,678", {}, r':2.*"1,234" may mark decimals or thousands'),
        ("1.5|2,5|1,250", {}, r':4.*"1,250" may mark decimals or thousands'),
        ("1 kg|" + MANY.replace("|", " g|") + " g", {}, r':3.*mixes units.*"20 g".*"1 kg"'),
        (MANY.replace("|", ".5k|") + ".5M", {}, 'numbers in k.*"34.5M"'),
        (f"{MANY}|5%", {}, "mixes units"),
        ("1 kg|2 kg", {"unit": "lb"}, "in lb.*in kg"),
        ("1.5|2", {"decimal": ","}, 'says decimal ",".*"1.5"'),
        ("1 250|2", {"grouping": ","}, 'says grouping ","'),
    ],
)
def test_unclear_or_contradicting_cells_are_refused(column, cells, stated, cause):
    with pytest.raises(SpecError, match=cause):
        with_format(column(cells), V.with_options(**stated))


def test_what_a_column_states_is_kept(column):
    for cells, stated, values in [
        ("1,234|5,678", {"decimal": ","}, [1.234, 5.678]),
        ("1|2 kg", {"unit": "kg"}, [1, 2]),
        ("3 furlong|4 furlong", {"unit": "furlong", "kind": "quantity"}, [3, 4]),
        ("-|5", {"aliases": (("-", "0"),)}, [0, 5]),
        (f"<1|{MANY}", {"aliases": (("<1", "0.5"),)}, [0.5, *range(20, 35)]),
        ("9.999|1,5", {"missing": ("9999",)}, [nan, 1.5]),
    ]:
        table = column(cells)
        learned = with_format(table, V.with_options(**stated))
        assert learned == learned.with_options(**stated)
        np.testing.assert_array_equal(numbers_of(table, learned), values)


def test_a_point_that_may_group_thousands_between_semicolons_is_not_guessed(table_from):
    with pytest.raises(SpecError, match=r':2.*"4.100" may mark decimals or thousands'):
        with_format(table_from("a;v\n40;4.100\n"), V)
    for first, value in (("40,5", 4100), ("40.5", 4.1)):
        table = table_from(f"a;v\n{first};4.100\n")
        assert numbers_of(table, with_format(table, V)).tolist() == [value]


SOURCES = {
    "file": lambda read, cells: read(text_of("|".join(cells)), known=("v", "w")),
    "workbook": lambda read, cells: read(workbook(A=[["v"], *([cell] for cell in cells)]), known=("v",)),
    "list": lambda read, cells: from_python({"v": cells}),
    "pandas": lambda read, cells: from_python(pd.DataFrame({"v": cells})),
    "Arrow": lambda read, cells: from_python(pa.table({"v": cells})),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    ("training", "cell", "value"),
    [
        ("100,5|7", "1.250", 1250),
        ("100,5|7", "1,250", 1.25),
        ("100,5|7", "1.25", 1.25),
        ("100.5|7", "1,250", 1250),
        ("100.5|7", "1.250", 1.25),
        ("1 kg|2 kg", "3", 3),
        ("1 lb|2 lbs", "3lbs", 3),
        ("1:00:00|2:00:00", "5 min", 300),
    ],
)
def test_new_text_is_read_as_the_training_cells_were(table_from, column, source, training, cell, value):
    learned = with_format(column(training), V)
    assert numbers_of(SOURCES[source](table_from, [cell]), learned).tolist() == [value]


@pytest.mark.parametrize("source", ["workbook", "list"])
def test_a_real_number_is_never_taken_for_thousands(table_from, source):
    german = Column("v").with_options(decimal=",", unit="")
    assert numbers_of(SOURCES[source](table_from, [1.125, None, 2]), german)[[0, -1]].tolist() == [1.125, 2]
    assert numbers_of(SOURCES[source](table_from, [1.125, 2]), german).tolist() == [1.125, 2]


@pytest.mark.parametrize(
    ("training", "cells", "cause"),
    [
        ("1 kg|2 kg", "110.2 lbs", "in kg.*in lb"),
        ("1 kg|2 kg", "1 kg|500 g", ":3.*in kg.*in g"),
        ("1 kg|2 kg", "5 stone", 'in kg.*"5 stone"'),
        ("1 mW|2 mW", "1 MW", "in mW.*in MW"),
        (MANY.replace("|", " mmol/L|") + " mmol/L", "5 mg/dL", "in mmol/L.*in mg/dL"),
        ("$1|$2", "€3", r"in \$.*in €"),
        ("1|2", "3%", "no unit.*in %"),
        ("5%|9%", "7", "in %.*7 has no unit"),
        ("1:00:00|2:00:00", "1:30", "in h:m:s.*in m:s"),
        ("1,5|2", "1.250|2.5", "may mark decimals or thousands"),
        ("1|2", "1,250", "may mark decimals or thousands"),
    ],
)
def test_another_unit_or_mark_is_refused(column, training, cells, cause):
    table = column(training)
    learned = with_format(table, V)
    learned = replace(learned, range=(0, float(numbers_of(table, learned).max())))
    with pytest.raises(SpecError, match=cause):
        numbers_of(column(cells), learned)


def test_a_unit_in_the_name_counts_and_a_files_own_option_wins(table_from, column):
    assert numbers_of(
        table_from("mass (kg)\n5 kg\n", known=["mass (kg)"]), Column("mass (kg)").with_options(unit="")
    ).tolist() == [5]
    assert numbers_of(
        column("1.250", decimal="."), Column("v").with_options(decimal=",", unit="")
    ).tolist() == [1.25]


def test_a_table_may_set_aside_the_training_rows_words_for_missing(column):
    table, gapped = column("-1|2"), Column("v").with_options(missing=("-1",))
    own = replace(table, not_missing=("-1",))
    np.testing.assert_array_equal([numbers_of(each, gapped) for each in (table, own)], [[nan, 2], [-1, 2]])
    assert [codes_of(each, gapped, ("-1", "2"))[0][0] for each in (table, own)] == [-1, 0]


def test_with_no_format_the_file_decides_as_in_format_1(column):
    assert numbers_of(column("1.250|2,5"), V).tolist() == [1250, 2.5]
    assert numbers_of(column("5 kg"), V).tolist() == [5]


POOL = [
    *("1.250", "1,250", "2.5", "2,5", "7", "007", "1.234,5", "1,234.5", "3 kg", "3 lb", "5%", "$4", "(50)"),
    *("<0.5", "NULL", "NA", "-", "", "x", "X", "1:10", "1:10:00", "01/02/2024", "31/01/2024", "2024-01-31"),
]
LABELS = ("007", "7", "1.250", "NA", "NULL", "x", "3 kg")
MODELS = [
    *(
        Column("v").with_options(decimal=mark, unit=unit)
        for mark in (None, ".", ",")
        for unit in ("", "kg", "h:m:s")
    ),
    *(Column("v").with_options(dates=order) for order in ("ymd", "dmy", "mdy")),
    *(
        Column("v", "categories", categories=own)
        for own in (LABELS, ("3", "7"), ("7", "50", "1250"), ("2.5",))
    ),
]


def meanings(table, model):
    try:
        found = codes_of(table, model, model.categories)[0] if model.categories else numbers_of(table, model)
    except SpecError:
        return []
    return list(map(str, found.tolist()))


@pytest.mark.slow
def test_other_rows_may_cause_a_refusal_but_never_another_value(monkeypatch):
    for name, size in (
        ("BLOCK_BYTES", 16),
        ("_BYTES_PER_COLUMN", 1),
        ("_HEAD_BYTES", 16),
        ("_HEAD_LINES", 3),
    ):
        monkeypatch.setattr(delimited, name, size)
    chance, seen = random.Random(1), {}
    for _ in range(400):
        cells = chance.choices(chance.sample(POOL, chance.randint(1, 3)), k=chance.randint(1, 12))
        separator, neighbour = chance.choice("\t;"), chance.choice(["1", "1.5", "1,5"])
        text = f"v{separator}w\n" + "".join(f"{cell}{separator}{neighbour}\n" for cell in cells)
        batches = list(stream_table(io.BytesIO(text.encode()), known=("v", "w"), every_row=True))
        assert sum(batch.rows for batch in batches) == len(cells)
        starts = np.cumsum([0, *(batch.rows for batch in batches)])
        whole = [join(batches), from_python({"v": cells}), from_python(pa.table({"v": cells}))]
        for start, table in [*zip(starts, batches, strict=False), *((0, table) for table in whole)]:
            for model in MODELS:
                for cell, meaning in zip(cells[start:], meanings(table, model), strict=False):
                    assert seen.setdefault((model, cell), meaning) == meaning, (model, cell, text)
    assert len(seen) > 200


def days(*parts):
    return (datetime.datetime(*parts) - datetime.datetime(1970, 1, 1)) / datetime.timedelta(days=1)


@pytest.mark.parametrize(
    ("cells", "moment"),
    [
        *(
            (cell, (2024, 1, 31))
            for cell in (
                *("2024-01-31", "2024/1/31", "2024.01.31", "31/01/2024", "1/31/24", "31.01.2024"),
                *("31.01.24", "31-01-2024", "31. 1. 2024", "31 Jan 2024", "31-JAN-24", "31JAN2024"),
                *("Jan 31, 2024", "January 31st, 2024", "Wednesday, 31 January 2024", "2024-Jan-31"),
                *("31. Januar 2024", "31 de enero de 2024", "2024年1月31日", "2024-W05-3"),
            )
        ),
        *(
            (cell, (2024, 4, 1))
            for cell in ("2024-04", "04/2024", "Apr 2024", "2024Q2", "2024 W14", "Q2 2024", "2024M04")
        ),
        *(
            (cell, (2024, 1, 31, 22, 30))
            for cell in (
                *("2024-01-31 22:30", "2024-01-31T22:30:00.000Z", "2024-01-31T23:30:00+01:00"),
                *("20240131T223000", "2024-01-31 22:30:00 UTC", "2024-01-31 17:30 EST"),
                *("1/31/2024 10:30 PM", "31.01.2024, 22:30", "Wed, 31 Jan 2024 23:30:00 +0100"),
                *("Wed Jan 31 22:30:00 2024", "31/Jan/2024:22:30:00 +0000", "Jan 31, 2024 at 10:30 p.m."),
                *("2024-02-01 00:30:00 GMT+2",),
            )
        ),
        ("12:30 AM", (1970, 1, 1, 0, 30)),
        ("01/02/2024|13/02/2024|NULL", (2024, 2, 1)),
        ("01/02/2024|01/13/2024|NA", (2024, 1, 2)),
        ("01.02.2024|01.03.2024", (2024, 2, 1)),
        ("24-01-31|24-02-01|24-02-15", (2024, 1, 31)),
        ("31-01-24|01-02-24|15-02-24", (2024, 1, 31)),
    ],
)
def test_dates(column, cells, moment):
    table = column(cells)
    assert table.columns["v"].dates
    assert numbers_of(table, with_format(table, V))[0] == pytest.approx(days(*moment), abs=1e-9)


@pytest.mark.parametrize(
    "cells", ["1:10|1:20|1:40", "1.2.3|1.10.12", "10-20|20-30", "May|June", "3-4-3|4-4-2"]
)
def test_labels_that_are_neither_dates_nor_numbers(column, cells):
    words = column(cells).columns["v"]
    assert not words.dates and np.isnan(words.numbers).all()


def test_stored_dates_and_durations(table_from):
    moment, span = datetime.datetime(2024, 1, 31, 6), datetime.timedelta(hours=37, seconds=5)
    zoned = pd.Series([moment]).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    for cell, value in ((moment, days(2024, 1, 31, 6)), (span, 133205)):
        tables = [make(table_from, [cell]) for name, make in SOURCES.items() if name != "file"]
        tables.append(from_python({"v": pd.Series([cell]).to_numpy()}))
        tables += [from_python({"v": zoned}), from_python(pa.table({"v": zoned}))] * (cell is moment)
        assert [numbers_of(table, with_format(table, V))[0] for table in tables] == [value] * len(tables)


def test_the_order_of_day_and_month_is_asked_for_and_then_kept(column):
    table = column("01/01/2024|01/02/2024")
    with pytest.raises(SpecError, match=r'(?s):3.*"01/02/2024".*column v dates "dmy"'):
        with_format(table, V)
    day_first = with_format(table, Column("v").with_options(dates="dmy"))
    assert numbers_of(column("03/04/2024|2024-04-03"), day_first).tolist() == [days(2024, 4, 3)] * 2
    with pytest.raises(SpecError, match=r'order "dmy".*"01/31/2024"'):
        numbers_of(column("01/31/2024"), day_first)
    assert numbers_of(column("20240403"), day_first).tolist() == [days(2024, 4, 3)]
    with pytest.raises(SpecError, match=r'holds dates.*"45385"'):
        numbers_of(column("45385"), day_first)


def test_a_leading_zero_marks_a_code(column):
    assert code_among(column("10001|02134"), V) == "02134"
    assert code_among(column("94110|" * 300 + "00501"), V) == "00501"
    assert code_among(column("10|0|0.5"), V) is None


def test_samples_of_shards_keep_how_they_were_written(column):
    samples = [portable(column(cells), np.arange(2)) for cells in ("1,5 kg|2 kg|9 kg", "1.250 kg|2 kg")]
    table = join(pickle.loads(pickle.dumps(samples)))
    assert numbers_of(table, with_format(table, V)).tolist() == [1.5, 2, 1250, 2]
    assert tally(table, V) == {"1.250 kg": 1, "1,5 kg": 1, "2 kg": 2}
