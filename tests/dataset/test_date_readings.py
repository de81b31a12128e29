"""A century, a zone or a decimal comma is read only where one reading fits, and the model keeps it."""

import re
from datetime import date, datetime, timedelta

import numpy as np
import pytest

import nnspec
from nnspec.dataset import fit_pipeline, model_of
from nnspec.inference.drift import Drift
from nnspec.ir.writer import write
from nnspec.support.diagnostics import SpecError
from nnspec.tables.cells.values import numbers_of
from nnspec.tables.formats.objects import from_python
from tests.tabular import column_of, csv_text, dataset_in, dataset_of, saved, saved_encoder


def dated(cells, spec="seed 0", **others):
    return dataset_of(spec, {"when": list(cells), **others}, np.linspace(0.1, 9.3, len(cells)))


def read(dataset, *cells):
    """As the saved model reads them."""
    column = model_of(saved(dataset)).pipeline.inputs[0]
    days = numbers_of(from_python({"when": list(cells)}), column)
    return [str(np.datetime64(round(day * 1440), "m")).removesuffix("T00:00") for day in days]


def offered(make):
    with pytest.raises(SpecError) as refusal:
        make()
    return re.findall(r"`(column \w+ [^`]+)`", refusal.value.diagnostics[0].fix)


def days_between(first, last, step):
    start = date(first, 1, 13)
    return [start + timedelta(n) for n in range(0, (date(last, 12, 31) - start).days, step)]


@pytest.mark.parametrize("form", ["%m/%d/%y", "%d.%m.%y", "%d-%b-%y", "%m/%d/%y %H:%M"])
@pytest.mark.parametrize(
    "years",
    [(1945, 1968), (1945, 1999), (1960, 1974), (1999, 2001), (1925, 2005), (2027, 2038), (2019, 2024)],
)
def test_years_of_two_digits_keep_together(form, years):
    days = days_between(*years, 97)
    cells = [day.strftime(form) for day in days]
    assert read(dated(cells), *cells) == list(map(str, days))


def test_a_model_reads_short_years_by_its_training_dates():
    births = days_between(1940, 1990, 200)
    assert read(dated(list(map(str, births))), "13 Jan 46", "13 Jan 01") == [
        "1946-01-13",
        "2001-01-13",
    ]
    mixed = ["13 Jan 1921", "13 Jan 25", "13 Jan 30", "13 Jan 1924"]
    assert read(dated(mixed), "13 Jan 25") == ["1925-01-13"]


@pytest.mark.parametrize(
    ("years", "firsts"),
    [((2030, 2060), {"1930", "2030"}), ((1925, 1949), {"1925", "2025"}), ((1920, 2019), None)],
)
def test_a_century_in_doubt_is_asked_for(years, firsts):
    cells = [day.strftime("%d %b %y") for day in days_between(*years, 150)]
    statements = offered(lambda: dated(cells))
    found = {min(read(dated(cells, statement), *cells))[:4] for statement in statements}
    assert len(found) == 2 and firsts in (None, found)


def test_a_model_with_no_century_or_zone_reads_as_before():
    model = nnspec.parse(
        'format 2\ninputs when\noutputs y\ncolumn when quantity dates "mdy" range 0 9\n'
        "column y quantity\nlayers 1 -> 1 linear\nweights [0 1]\nend"
    ).model()
    days = model.predict({"when": ["01/01/68", "1970-01-01 18:00+06:00", "Feb-70"]})
    assert days.tolist() == [(date(2068, 1, 1) - date(1970, 1, 1)).days, 0.5, 31]


@pytest.mark.parametrize("step", [1, -1])
def test_days_with_no_year_are_days(step):
    cells = [f"{month}-{day:02}" for month in ("Nov", "Dec", "Jan") for day in range(1, 28)][::step]
    assert read(dated(cells), "Nov-01", "Jan-05", "3 Feb") == ["1970-11-01", "1971-01-05", "1971-02-03"]
    with pytest.raises(SpecError, match="Jan-31"):
        read(dated(cells), "2024-01-05")


@pytest.mark.parametrize("years", [(2001, 2024), (2019, 2023), (1995, 2003), (2024, 2024)])
def test_months_with_short_years_are_months(years):
    months = [date(year, month, 1) for year in range(years[0], years[1] + 1) for month in range(1, 13)]
    cells = [month.strftime("%b-%y") for month in months]
    assert read(dated(cells), *cells) == list(map(str, months))


def test_days_or_months_are_asked_for_where_both_fit():
    cells = [f"Mar-{number:02}" for number in range(5, 21)]
    statements = offered(lambda: dated(cells))
    assert [read(dated(cells, each), "Mar-05")[0][5:] for each in statements] == ["03-05", "03-01"]


def hours(*zones):
    start = datetime(2024, 5, 1)
    return [f"{start + timedelta(hours=n):%Y-%m-%d %H:%M}{zones[n // 24 % len(zones)]}" for n in range(96)]


def test_a_time_with_no_zone_is_on_the_training_clock():
    cells = ("2024-05-20 14:00+09:00", "2024-05-20 05:00Z", "2024-05-20 14:00", "20 May 2024 2pm")
    assert read(dated(hours("+09:00")), *cells) == ["2024-05-20T05:00"] * 4


@pytest.mark.parametrize("zones", [("+01:00", "+02:00"), ("+09:00", "-05:00"), (" EST", " EDT")])
def test_several_offsets_keep_the_local_hour(zones):
    dataset = dated(hours(*zones))
    assert read(dataset, *(f"2024-05-20 14:00{zone}" for zone in (*zones, ""))) == ["2024-05-20T14:00"] * 3
    with pytest.raises(SpecError, match=r"is at \+00:00"):
        read(dataset, "2024-05-20 14:00Z")


def test_a_zone_is_not_guessed_where_training_had_none():
    cell = "2024-05-20 14:00+09:00"
    with pytest.raises(SpecError, match="name no zone"):
        read(dated(hours("")), cell)
    assert read(dated(hours(""), 'column when zone "local"'), cell) == ["2024-05-20T14:00"]
    assert read(dated(hours(""), 'column when zone "+00:00"'), cell) == ["2024-05-20T05:00"]
    assert read(dated(["2024-05-01", "2024-05-02", "2024-05-03"]), "2024-05-20 00:00+09:00") == ["2024-05-20"]


def test_utc_beside_one_offset_is_asked_about():
    cells = hours("Z", "+09:00")
    readings = [read(dated(cells, each), "2024-05-20 14:00+09:00") for each in offered(lambda: dated(cells))]
    assert readings == [["2024-05-20T05:00"], ["2024-05-20T14:00"]]


@pytest.mark.parametrize(
    ("cells", "cycles"),
    [
        (np.arange("2000-01", "2005-01", dtype="M8[M]"), ("year",)),
        (np.arange("2000-01", "2009-01", 3, dtype="M8[M]").astype("M8[D]") - 1, ("year",)),
        (np.arange("2000-01-03", "2003-01-01", 7, dtype="M8[D]"), ("year",)),
        (np.arange("2000", "2020", dtype="M8[Y]").astype("M8[D]"), ()),
        (np.arange("2000-01-03", "2002-01-01", 2, dtype="M8[D]"), ("weekday", "year")),
        (np.arange("2000-01-03", "2000-02-01", 6, dtype="M8[h]").astype("M8[m]"), ("hour", "weekday")),
    ],
)
def test_a_calendar_has_only_the_cycles_that_its_step_can_show(cells, cycles):
    assert column_of(dated(cells.astype(str).tolist()), "when").clause("calendar").learned == cycles


@pytest.mark.parametrize("other", [["0.5", "1.25"], ["3", "7"]])
@pytest.mark.parametrize("lists", [["1,2", "1,3", "2,3", "1", "3"], ["1,2", "2", "1,2,4"] + ["4", "1"] * 9])
def test_lists_of_answers_are_not_taken_for_decimals(tmp_path, other, lists):
    text = csv_text(a=other * 210, picked=[f'"{each}"' for each in (lists * 99)[:420]], y=np.arange(420) / 7)
    labels, _ = offered(lambda: dataset_in(tmp_path, 'data "d.csv"', d=text))
    assert set(column_of(dataset_in(tmp_path, f'data "d.csv"; {labels}'), "picked").categories) == set(lists)


@pytest.mark.parametrize(
    ("other", "cells", "spec"),
    [
        ("0.5", ["1,2", "2,3", "3,0"], ""),
        ("0,05", ["1,2", "2,3", "3"], ""),
        ("0.5", ["1,2", "2,3", "3"], 'column v decimal ","'),
    ],
)
def test_decimal_commas_are_read_where_nothing_else_fits(tmp_path, other, cells, spec):
    text = "a;v;y\n" + "".join(f"{other if n % 2 else 1};{cells[n % 3]};{n}\n" for n in range(30))
    assert column_of(dataset_in(tmp_path, f'data "d.csv"; {spec}', d=text), "v").range == (1.2, 3)


PARTS = {
    "Jahr": lambda day: day.year,
    "Monat": lambda day: day.month,
    "Tag": lambda day: day.day,
    "q": lambda day: (day.month + 2) // 3,
    "kw": lambda day: day.isocalendar().week,
    "doy": lambda day: day.timetuple().tm_yday,
    "dow": date.weekday,
    "iso": date.isoweekday,
}


def with_parts(days):
    return {"when": list(map(str, days)), **{name: list(map(of, days)) for name, of in PARTS.items()}}


def parts_dataset(spec="seed 0"):
    columns = with_parts(days_between(2017, 2020, 11))
    spec += "".join(f"; column {name} quantity" for name in PARTS)
    return dataset_of(spec, columns, np.linspace(0.1, 9.3, len(columns["when"])))


@pytest.mark.parametrize("blank", [tuple(PARTS), ("Monat",), ("when",), ("when", "kw")])
def test_a_date_and_its_parts_fill_each_other(blank):
    encoder, whole = saved_encoder(parts_dataset()), with_parts([date(2021, 1, 2), date(2019, 12, 30)])
    blanks = whole | {name: [None, None] for name in blank}
    units = [encoder.units(from_python(each), "float64") for each in (whole, blanks)]
    np.testing.assert_allclose(*units)


def test_blanks_in_training_do_not_hide_a_part_of_a_date():
    columns = with_parts(days_between(2017, 2020, 11))
    columns["when"][3] = columns["Monat"][7] = None
    dataset = dataset_of("column Monat quantity", columns, np.linspace(0.1, 9.3, len(columns["when"])))
    assert column_of(dataset, "Monat").part == ("month", "when")


def test_a_stated_fill_overrides_the_part_of_a_date():
    [finding] = [each for each in fit_pipeline(parts_dataset()).findings if each.kind == "date_parts"]
    assert set(finding.columns) == set(PARTS)
    assert not any(each.part for each in fit_pipeline(parts_dataset(finding.statement)).pipeline.inputs)
    with pytest.raises(SpecError, match="cannot be filled from Tag"):
        fit_pipeline(parts_dataset('column Monat fill "month" of Tag'))


def test_later_rows_are_not_out_of_range():
    model = nnspec.parse(write(saved(parts_dataset()))).model()
    later, earlier = (with_parts(days_between(year, year + 1, 23)) for year in (2035, 2015))
    model.predict(later)  # a warning would be an error
    assert set(model.flags(later)) == {""}
    assert not Drift(model.model.pipeline).add(from_python(later)).moved()
    assert model.flags(earlier)[0].startswith("when out of range")
