"""Rows that are not data are left out, and every real row is kept."""

import io
import itertools

import numpy as np
import openpyxl
import pytest
import scipy.io
from reader_samples import cells, workbook

from nnspec.support.diagnostics import SpecError
from nnspec.support.findings import notes_of
from nnspec.tables.formats.files import stream_table

CHANCE = np.random.default_rng(0)
HEADER = ["region", "units", "sales"]
GROUPS = {
    region: [[region, int(CHANCE.integers(5, 50)), round(CHANCE.uniform(20, 150), 2)] for _ in range(8)]
    for region in ("North", "South", "East")
}
ROWS = [row for rows in GROUPS.values() for row in rows]


def text_of(rows):
    return "".join(",".join("" if cell is None else str(cell) for cell in row) + "\n" for row in rows)


def summary(label, rows=ROWS, statistic=np.sum, blank=()):
    figures = [round(float(statistic([row[n] for row in rows])), 2) for n in (1, 2)]
    return [label, *(None if n in blank else figure for n, figure in enumerate(figures, 1))]


def below_each(label, **options):
    return [row for name, rows in GROUPS.items() for row in (*rows, summary(label(name), rows, **options))]


def above_each(label):
    return [row for name, rows in GROUPS.items() for row in (summary(label(name), rows), *rows)]


LAYOUTS = {
    "Excel's subtotals": [*below_each("{} Total".format), summary("Grand Total")],
    "one label": below_each(lambda _: "Subtotal"),
    "no label": [*below_each(lambda _: None), summary(None)],
    "the group's own name": below_each(str),
    "another language": below_each("{} yhteensä".format),
    "one column summed": below_each(lambda _: None, blank=[1]),
    "averages of groups": below_each("{} Average".format, statistic=np.mean),
    "above their groups": [summary("Total"), *above_each("Total {}".format)],
    "a pivot table": [*above_each(str), summary("Grand Total")],
    "on top": [summary("All regions"), *ROWS],
    "AutoSum": [*ROWS, summary(None, blank=[1])],
    "an average with no label": [*ROWS, summary(None, statistic=np.mean, blank=[1])],
    "both with no label": [*ROWS, summary(None), summary(None, statistic=np.mean)],
    "an average alone": [*ROWS, summary("Mean", statistic=np.mean)],
    "statistics": [
        *ROWS,
        [],
        *(summary(f.__name__, statistic=f) for f in (np.min, np.max, np.median, np.std)),
    ],
    "out of date": [*ROWS, summary("TOTAL:", ROWS[3:])],
    "notes": [*ROWS, summary("Total"), [], ["Source: a survey", None, None]],
    "mid-way": [*ROWS[:10], summary("Total", ROWS[:10]), *ROWS[10:]],
    "numbered columns": [["(1)", "(2)", "(3)"], *ROWS],
    "years": [[None, 2022, 2023], *ROWS],
}


@pytest.mark.parametrize("save", [text_of, lambda rows: workbook(Data=rows)], ids=["CSV", "Excel"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_rows_that_are_not_data_are_dropped_and_reported(table_from, layout, save):
    table = table_from(save([HEADER, *LAYOUTS[layout]]))
    assert cells(table) == dict(zip(HEADER, map(list, zip(*ROWS, strict=True)), strict=True))
    assert (
        notes_of(table.findings) and table.place(table.rows - 1).line == LAYOUTS[layout].index(ROWS[-1]) + 2
    )


@pytest.mark.parametrize("label", ["Total", "Total Care", "Average", "Max", "All", None])
@pytest.mark.parametrize("places", [[0], [2], [23], range(0, 24, 3)])
def test_a_real_row_is_kept_whatever_it_is_called(table_from, label, places):
    rows = [[label, *row[1:]] if n in places else row for n, row in enumerate(ROWS)]
    assert table_from(text_of([HEADER, *rows])).rows == len(ROWS)


@pytest.mark.slow
def test_chance_does_not_make_totals_or_headers(table_from):
    chance = np.random.default_rng(1)
    draws = [chance.poisson, chance.exponential, chance.pareto, lambda mean, n: chance.integers(-3, 4, n)]
    for _ in range(300):
        rows, width = chance.integers(4, 60), chance.integers(2, 6)
        values = np.column_stack([draws[chance.integers(4)](1.0, rows).round(2) for _ in range(width)])
        assert table_from(text_of(values.tolist())).rows == rows


def test_a_label_among_numbers_goes_with_its_row(table_from):
    table = table_from("year,n\n2021,5\n2022,6\n2023,9\nTotal,20\n")
    assert table.columns["year"].values.tolist() == [2021, 2022, 2023]


@pytest.mark.parametrize(
    ("top", "names"),
    [
        ("sales,sales,profit\n2022,2023,2023\n", ["sales 2022", "sales 2023", "profit"]),
        ("a,b,c\n2021,2022,2023\n", ["a", "b", "c"]),
        ("2019,2021,2023\n", ["2019", "2021", "2023"]),
        ("400,450,500\n", ["400", "450", "500"]),
        ("30,20,10\n", ["30", "20", "10"]),
    ],
)
def test_a_header_of_numbers(table_from, top, names):
    table = table_from(top + text_of(np.random.default_rng(0).random((20, 3)).round(2).tolist()))
    assert (list(table.columns), table.rows) == (names, 20)


def test_years_may_be_data(table_from):
    assert table_from("land,1990,2005\n" + "".join(f"l{n},{n}00,{n}70\n" for n in range(1, 90))).rows == 89
    assert table_from("built,sold\n" + "".join(f"{1990 + n},{2000 + n}\n" for n in range(9))).rows == 9


@pytest.mark.parametrize("top", ["smoker,sex,outcome", "smoker,gender,ill?"])
def test_a_name_may_also_be_a_label(table_from, top):
    body = "smoker,f,ill\nnon-smoker,m,well\n" * 150
    assert list(table_from(f"{top}\n{body}").columns) == top.split(",")
    assert table_from(body).rows == 300
    assert table_from("smoker\nsmoker\nno\n", known=("smoker", "y")).rows == 2


@pytest.mark.parametrize(
    "text",
    [
        text_of([HEADER, *ROWS, [], ["city", "staff", "rent"], *ROWS[:3]]),
        text_of([HEADER, *ROWS, ["city", "staff", "rent"], *ROWS]),
        text_of([HEADER, *ROWS, [], ["region", "share", None], ["North", 0.4, None]]),
        "a,b\n" + "p,q\nr,s\n" * 12 + "\nc,d\np,q\n",
        text_of(
            [
                [*HEADER, None, "k", "v"],
                *([*row, None, *[n if n < 3 else None] * 2] for n, row in enumerate(ROWS)),
            ]
        ),
    ],
    ids=["below", "touching", "narrower", "of text", "beside"],
)
def test_a_second_table_is_refused(table_from, text):
    with pytest.raises(SpecError, match="second table"):
        table_from(text)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("a,b\n,\n1,2\n,\n2,3\nTotal,5\n,\n", 6),
        ("a,b\n1,2\n\n3,4\n\n", 2),
        ("a,b\n,\n", 1),
        ("a\n\n1\n\n2\n\n\n", 4),
        ("a\r\n1\r\n\r\n2\r\n", 3),
    ],
)
def test_predictions_get_every_row(text, rows):
    batches = stream_table(io.BytesIO(text.encode()), known=("a", "b"), every_row=True)
    assert sum(batch.rows for batch in batches) == rows


def test_predictions_get_every_row_of_a_sheet(table_from):
    table = table_from(workbook(A=[["a", "b"], ["p", 2], [], ["q", 3], ["Total", 5]]), every_row=True)
    assert cells(table) == {"a": ["p", None, "q", "Total"], "b": [2, None, 3, 5]}


def measured(count=40):
    random = np.random.default_rng(1)
    return [[f"R{n // 10}", *random.uniform(5, 50, 3).round(1)] for n in range(count)]


def figures(label, rows, statistic):
    return [label, *statistic(np.array([row[1:] for row in rows]), axis=0).round(1)]


MEASURED = measured()


@pytest.mark.parametrize(
    "rows",
    [
        [*MEASURED[:19], figures("World", MEASURED, np.sum), *MEASURED[19:]],
        [*MEASURED, figures("Gemiddelde", MEASURED, np.mean), figures("Écart", MEASURED, np.std)],
        [figures("Median", MEASURED, np.median), *MEASURED],
        [
            row
            for n in range(0, 40, 10)
            for row in (*MEASURED[n : n + 10], figures(None, MEASURED[n : n + 10], np.mean))
        ],
    ],
    ids=["a sum in the middle", "another language", "first", "unlabelled group means"],
)
def test_a_summary_is_known_by_its_numbers_whatever_its_label(table_from, rows):
    assert cells(table_from(text_of([["region", "a", "b", "c"], *rows])))["a"] == [row[1] for row in MEASURED]


def test_the_middle_point_of_a_grid_is_no_average(table_from):
    rows = [[0, 0, 5], *([a, b, 5 + a + b] for a in range(-2, 3) for b in range(-2, 3))]
    assert table_from(text_of([["a", "b", "y"], *rows])).rows == 26


def test_the_centre_point_that_closes_a_design_is_no_average(table_from):
    runs = [*itertools.product((100, 200), (10, 30), (1.5, 2.5), (40, 80)), (150, 20, 2, 60)]
    assert table_from(text_of([list("abcdy"), *([*run, sum(run)] for run in runs)])).rows == 17


def test_a_second_table_under_a_header_of_years_is_refused(table_from):
    with pytest.raises(SpecError, match=r':43: .*second table.*"2020"'):
        table_from(
            text_of([["a", "b", "c"], *(row[1:] for row in MEASURED), [], [2020, 2021, 2022], [1, 2, 3]])
        )


@pytest.mark.parametrize(
    "amounts", [["110.2 lbs"], ["< 1 year", "1 year", "10+ years", "2 years", "5 years"]]
)
def test_one_name_over_amounts_with_units_is_one_column(table_from, amounts):
    table = table_from("\n".join(["size", *amounts]))
    assert (list(table.columns), table.rows) == (["size"], len(amounts))


def test_a_json_key_that_turns_up_late_does_not_become_the_last_column(table_from):
    table = table_from('{"a": 1, "y": 2}\n' * 3 + '{"a": 1, "note": "x", "y": 2}\n{"a": 1, "y": 2, "z": 0}\n')
    assert list(table.columns) == ["a", "note", "z", "y"]


def test_a_cycle_of_doses_and_a_brand_called_total_are_data(table_from):
    doses = [[row[1], dose] for row, dose in zip(MEASURED, [10, 20, 30, 60] * 10, strict=True)]
    assert table_from(text_of([["a", "dose"], *doses])).rows == 40
    assert table_from("brand,n,y\nShell,10,1.5\nBP,12,1.7\nEsso,9,1.2\nAral,8,1.1\nTotal,13,9.9\n").rows == 5


def test_banners_over_blocks_of_rows_are_refused(table_from):
    book = openpyxl.Workbook()
    for row in [["a", "b", "y"], ["Site 1"], [1, 2, 3], [2, 4, 5], ["Site 2"], [3, 1, 9], [4, 4, 8]]:
        book.active.append(row)
    for cells_merged in ("A2:C2", "A5:C5"):
        book.active.merge_cells(cells_merged)
    book.save(saved := io.BytesIO())
    with pytest.raises(SpecError, match=r":2: .*heads a block"):
        table_from(saved.getvalue())


def test_a_cell_array_of_labels_beside_the_only_matrix_is_the_output(table_from):
    labels = np.array(["a", "b", "a"], object)[:, None]
    scipy.io.savemat(saved := io.BytesIO(), {"data": np.eye(3), "labels": labels})
    table = table_from(saved.getvalue())
    assert table.outputs == 1 and cells(table)["y"] == ["a", "b", "a"]


def procedures(count=60):
    random = np.random.default_rng(2)
    kinds = random.choice(["Cataract", "Appendectomy"], count)
    return [[kind, *map(int, random.integers((20, 0, 900), (90, 2, 9000)))] for kind in kinds]


PATIENTS = procedures()
COST = sum(row[3] for row in PATIENTS)
SPARSE = [["p", 0, 0, 0]] * 20 + [["p", 1, 1, 0]] + [["p", 0, 0, 0]] * 20


@pytest.mark.parametrize(
    "rows",
    [
        [*PATIENTS, ["Total knee replacement", 70, sum(row[2] for row in PATIENTS), 45_000]],
        [*PATIENTS, ["Total", 70, 1, 30_000]],
        [*PATIENTS, ["Cataract", 85, 1, COST]],
        [*PATIENTS, ["Cataract", "inf", "inf", "inf"]],
        [*PATIENTS, [None, None, None, "inf"]],
        [*PATIENTS, [None, 999_999, 999_999, 999_999]],
        [*SPARSE, ["p", 1, 1, 0]],
        [*SPARSE[:20], [None, 3, 2.5, 7]],
        [["MIN" if n % 7 == 6 else "NYY", 9 - n // 10, 0, 0] for n in range(90)],
        [*(["p", n % 11, n % 11, (n + n // 11 % 2) % 11] for n in range(99)), ["p", 5, 5, 5]],
    ],
    ids=[
        "a word and a sum",
        "a word and an outlier",
        "one equal sum",
        "inf",
        "inf and gaps",
        "a code",
        "a sparse twin",
        "the only row",
        "a team",
        "a middling answer",
    ],
)
def test_a_word_or_a_coincidence_costs_no_row(table_from, rows):
    assert table_from(text_of([["kind", "a", "b", "c"], *rows])).rows == len(rows)


def test_a_real_row_does_not_go_with_the_subtotals_around_it(table_from):
    rows = below_each("{} Total".format)
    rows[12] = ["All Saints", *rows[12][1:]]
    assert cells(table_from(text_of([HEADER, *rows])))["units"] == [row[1] for row in ROWS]


@pytest.mark.parametrize("label", ["Max", "Average", None])
def test_many_rows_that_show_nothing_do_not_prove_one_another(table_from, label):
    flags = (np.random.default_rng(0).random((400, 9)) < 0.1).astype(int)
    rows = [[label if n % 7 == 3 else "p", *row] for n, row in enumerate(flags)]
    assert table_from(text_of([list("abcdefghij"), *rows])).rows == 400


def test_a_category_called_total_stays_when_the_total_goes(table_from):
    rows = [["Total hip", *row[1:]] if n % 5 == 2 else row for n, row in enumerate(ROWS)]
    assert table_from(text_of([HEADER, *rows, summary("Total")])).rows == len(ROWS)


@pytest.mark.parametrize("label", ["{} Total", "{}", ""])
def test_subtotals_of_several_levels_and_many_groups(table_from, label):
    values, rows = np.random.default_rng(0).integers(5, 500, (30, 10, 4, 2)), []
    for land, towns in enumerate(values):
        for town, shops in enumerate(towns):
            rows += [[f"T{land}-{town}", *shop] for shop in shops]
            rows.append([label.format(f"T{land}-{town}"), *shops.sum(0)])
        rows += [[label.format(f"L{land}"), *towns.sum((0, 1))]] if label != "{}" else []
    rows.append(["Grand Total", *values.sum((0, 1, 2))])
    assert cells(table_from(text_of([HEADER, *rows])))["units"] == values[..., 0].ravel().tolist()


@pytest.mark.parametrize("top", ["sqft,lot\n", ""])
@pytest.mark.parametrize("count", [30, 190])
def test_a_first_row_that_looks_like_years_is_data(table_from, top, count):
    rows = np.random.default_rng(0).integers((900, 2500), (1850, 9000), (count, 2)).tolist()
    assert table_from(top + text_of([[1950, 2000], *rows])).rows == count + 1


def test_years_head_even_a_few_rows(table_from):
    table = table_from("country,1999,2000\nPeru,745,2666\nBrazil,37737,80488\nChina,212258,213766\n")
    assert list(table.columns) == ["country", "1999", "2000"]


ANSWERS = [[("Yes", "No")[n % 2], ("Often", "Never", "Daily")[n % 3], 20 + n] for n in range(30)]
ASKED = ["Do you smoke?", "How often do you run?", "What is your age?"]


@pytest.mark.parametrize(
    ("top", "width"),
    [
        ([ASKED], 3),
        ([ASKED], 2),
        ([ASKED, [f'"{{""ImportId"":""QID{n}""}}"' for n in range(3)]], 3),
        ([["Response", "Response", "Open-Ended Response"]], 3),
        ([["Response", "Response"]], 2),
        ([["Bitte geben Sie an ob Sie rauchen", "Wie oft laufen Sie", "Alter"]], 3),
        ([["Smoker", "Running", "Age"]], 3),
        ([["你吸烟吗？", "你多久跑一次步？"]], 2),
    ],
)
def test_a_surveys_questions_are_no_answers(table_from, top, width):
    table = table_from(text_of(row[:width] for row in [["Q1", "Q2", "Q3"], *top, *ANSWERS]))
    assert (list(table.columns), table.rows) == (["Q1", "Q2", "Q3"][:width], 30)
    assert [each.rows for each in table.findings if each.kind == "second_header"] == [(2,), (3,)][: len(top)]


def test_boxes_to_tick_are_named_by_their_choices(table_from):
    rows = [[n, "Cat" * (n % 2), "Dog" * (n % 3 > 0), row[0]] for n, row in enumerate(ANSWERS)]
    table = table_from(text_of([["id", "Pets", None, "Smoker"], [None, "Cat", "Dog", "Response"], *rows]))
    assert (list(table.columns), table.rows) == (["id", "Pets Cat", "Pets Dog", "Smoker"], 30)


@pytest.mark.parametrize(
    "first", [["Prefer not to say"] * 2, ["Why do you ask?", "Often"], ["Maybe", "Weekly"], ["Response", 54]]
)
def test_an_unusual_first_answer_is_kept(table_from, first):
    assert table_from(text_of(row[:2] for row in [["Q1", "Q2"], first, *ANSWERS])).rows == 31


@pytest.mark.parametrize(
    ("text", "known", "name"),
    [
        ('# of baths,"a, b"\n1.5,2\n2.5,3\n', (), "# of baths"),
        ("# rooms,a\n1,2\n2,3\n", (), "# rooms"),
        ("# size,a\n1.5,2\n2.5,3\n", (), "size"),
        ("# size,a\n1.5,2\n2.5,3\n", ("# size",), "# size"),
        ("# of rooms,a\n1,2\n2,3\n", ("of rooms",), "of rooms"),
    ],
)
def test_a_hash_that_means_number_is_part_of_the_name(table_from, text, known, name):
    table = table_from(text, known=known)
    assert (next(iter(table.columns)), table.rows) == (name, 2)
