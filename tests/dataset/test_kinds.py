"""Labels that stay apart, stray cells, and the information that default inputs keep."""

import numpy as np
import pytest
from tabular import column_of, csv_text, dataset_in, dataset_of, encoder_of

from nnspec.dataset import fit_pipeline
from nnspec.support.diagnostics import SpecError
from nnspec.support.findings import notes_of
from nnspec.tables.formats.objects import from_python


def noise(count, seed=0):
    return np.random.default_rng(seed).normal(size=count).round(3)


def cells(counts):
    return np.random.default_rng(0).permutation(np.repeat(list(counts), list(counts.values()))).tolist()


@pytest.fixture
def read(tmp_path):
    return lambda spec="", **columns: dataset_in(tmp_path, f'data "f.csv"; {spec}', f=csv_text(**columns))


APART = [
    {"1.1": 30, "1.10": 30, "1.2": 30},
    {"1.1": 80, "1.10": 8, "2.0-rc": 30},
    {"01": 12, "1": 12, "001": 12, "100": 12, "1E2": 12},
    {"02134": 10, "10001": 10, "94110": 10},
    {"02134": 2, "10001": 50, "94110": 50},
    {"250.0": 25, "250.00": 25, "401.9": 25, "038.9": 25},
    {"12345678901234567891": 20, "12345678901234567892": 20, "12345678901234567893": 20},
    {"2009-10": 20, "2010-11": 20, "2011-12": 20, "2012-13": 20},
    {"mV": 80, "MV": 4, "kV": 30},
    {"mm": 80, "Mm": 5, "km": 30},
    {"AA": 100, "Aa": 20, "aa": 3},
    {"Mbit": 90, "mbit": 3, "kbit": 20},
    {"Polish": 40, "polish": 30, "wax": 30},
    {"March": 90, "march": 15, "walk": 30},
    {"NA": 30, "EU": 30, "APAC": 30},
    {"1:10": 20, "1:20": 20, "1:40": 20},
]


@pytest.mark.parametrize("counts", APART, ids=" ".join)
def test_different_labels_stay_apart_as_inputs_and_as_classes(read, counts):
    labels = cells(counts)
    effect = [list(counts).index(label) for label in labels] + noise(len(labels)) / 20
    assert set(column_of(read(k=labels, z=noise(len(labels), 1), y=effect), "k").categories) == set(counts)
    assert set(read(x=effect, y=labels).schema.outputs[0].categories) == set(counts)


@pytest.mark.parametrize(
    ("counts", "labels"),
    [
        ({"Yes": 50, "yes": 2, "No": 40}, {"Yes", "No"}),
        ({"Yes": 30, "yes": 25, "No": 30, "no": 20}, {"Yes", "No"}),
        ({"London": 60, "LONDON": 2, "london": 1, "Paris": 40}, {"London", "Paris"}),
        ({"cat": 30, "Cat": 25, "dog": 30, "Dog": 20}, {"cat", "dog"}),
        ({"M": 50, "m": 3, "F": 40}, {"M", "F"}),
        ({"TRUE": 30, "true": 20, "FALSE": 40}, {"TRUE", "FALSE"}),
    ],
)
def test_a_stray_spelling_is_joined_and_reported_but_never_under_categories(read, counts, labels):
    words = cells(counts)
    effect = np.array([word[0].lower() < "n" for word in words]) + noise(len(words)) / 5
    for columns in ({"k": words, "y": effect}, {"x": effect, "k": words}):
        dataset = read(**columns)
        assert set(column_of(dataset, "k").categories) == labels and notes_of(dataset.findings)[0].startswith(
            "k: read "
        )
        assert set(column_of(read("column k categories", **columns), "k").categories) == set(counts)


def test_two_spellings_of_a_number_that_mean_the_same_stay_one_number(read):
    flags = cells({"0": 30, "0.0": 20, "1": 30, "1.0": 20})
    assert read(x=noise(100), y=flags).schema.outputs[0].categories == ("0", "1")
    prices = cells({"2.5": 30, "2.50": 20, "3.1": 30, "3.10": 20})
    assert column_of(read(price=prices, y=np.array(prices, float) + noise(100)), "price").kind == "quantity"


@pytest.mark.parametrize("stray", ["NULL", "-", "(50)", "07", "#N/A", "null", "<0.5"])
def test_a_stray_cell_leaves_a_quantity_a_quantity(read, stray):
    amounts = [stray, stray, *(10 * (np.arange(98) % 30))]
    assert column_of(read(a=amounts, y=noise(100)), "a").kind == "quantity"
    assert column_of(read(x=noise(100), y=amounts), "y").kind == "quantity"


def test_many_kinds_of_stray_cell_among_numbers_are_an_error_and_not_categories(read):
    amounts = [*(f"about {n}" for n in range(15)), *noise(85)]
    with pytest.raises(SpecError, match=r'f\.csv:2: .*holds numbers.*"about 0"'):
        fit_pipeline(read(a=amounts, b=noise(100), y=noise(100)))


@pytest.mark.parametrize(
    "counts",
    [
        {"0": 40, "1": 30, "unknown": 12},
        {"0": 40, "1": 30, "#DIV/0!": 12},
        {"0": 40, "1": 30, "None": 1},
        {"0": 40, "1": 30, "0.5": 1},
        {"0": 40, "1": 30, "-99": 2},
        {"yes": 40, "no": 30, "NULL": 9},
        {"yes": 40, "no": 30, "#N/A": 1},
    ],
    ids=" ".join,
)
def test_a_stray_target_is_named_and_makes_no_class(read, counts):
    labels = cells(counts)
    with pytest.raises(SpecError, match=rf"f\.csv:\d+: .*{list(counts)[-1]}"):
        read("layers 1 -> auto", x=noise(len(labels)), y=labels)


@pytest.mark.parametrize("present", ["2.5", "red", "2024-03-01"])
@pytest.mark.parametrize("blanks", [4, 50])
def test_a_blank_can_be_told_from_every_value(read, present, blanks):
    dataset = read(a=[""] * blanks + [present] * (200 - blanks), z=noise(200), y=noise(200, 1))
    units = np.delete(encoder_of(dataset).units(dataset.train, "float64"), -1, axis=1)
    assert (units[0] != units[-1]).any()


def test_blanks_add_no_unit_where_the_width_or_the_fill_is_stated_and_one_for_each_pattern():
    X = noise((60, 3))
    X[:9, :2] = np.nan
    specs = {"seed 0": 4, "layers 3 -> 1": 3, "layers 4 -> 1": 4, "weights zeros": 3}
    specs["column x1 fill 0; column x2 fill 0"] = 3
    assert {spec: fit_pipeline(dataset_of(spec, X, noise(60))).network.inputs for spec in specs} == specs


def test_among_many_columns_with_blanks_those_that_matter_get_a_unit():
    X = noise((300, 60))
    X[np.random.default_rng(1).random(X.shape) < 0.1] = np.nan
    dataset = dataset_of("seed 0", X, np.isnan(X[:, 7]))
    assert [column.name for column in dataset.schema.inputs if column.encodings] == ["x8"]


def test_free_text_counts_for_whether_it_is_there(read):
    remarks = [f"remark {n}" if n % 3 else "" for n in range(90)]
    dataset = read(remark=remarks, z=noise(90), y=[bool(remark) for remark in remarks])
    units = encoder_of(dataset).units(dataset.train, "float64")
    assert units[:, 0].tolist() == [not remark for remark in remarks]


@pytest.mark.parametrize(("name", "spelling"), [("area", "Z{}"), ("where", "{:05}"), ("zip_code", "1{:04}")])
@pytest.mark.parametrize("count", [1500, 6000])
def test_a_thousand_postal_codes_are_categories(read, name, spelling, count):
    codes = np.random.default_rng(0).integers(1200, size=count)
    columns = {
        name: map(spelling.format, codes),
        "x": noise(count),
        "y": noise(1200, 1)[codes] + noise(count),
    }
    dataset = read("test 25%", **columns)
    assert dataset.group is None and len(column_of(dataset, name).categories) > 250


def test_a_counter_that_gives_away_sorted_classes_is_asked_about():
    y = np.repeat(["a", "b", "c"], 20)
    columns = {"flower": np.arange(1, 61), "size": np.repeat([1, 2, 3], 20) + noise(60) / 2}
    with pytest.raises(SpecError, match=r"(?s)flower counts rows.*`ignore flower`.*`column flower quantity`"):
        dataset_of("seed 0", columns, y)
    assert dataset_of("seed 0", columns | {"size": noise(60)}, y).schema.input_names == ("flower", "size")


def test_an_empty_last_column_is_not_passed_over_unless_it_has_no_name(read):
    with pytest.raises(SpecError, match=r"(?s)no row has a value for price.*`outputs b`"):
        read(a=noise(9), b=noise(9, 1), price=[""] * 9)
    assert read(a=noise(9), b=noise(9, 1), **{"": [""] * 9}).schema.output_names == ("b",)


@pytest.mark.parametrize(
    ("layers", "inputs"), [(2, "size zip"), (3, "count size zip"), (12, "count day size zip")]
)
def test_a_stated_width_picks_the_reading_that_has_it(read, layers, inputs):
    days = np.datetime64("2024-01-01") + np.arange(40)
    columns = {"count": range(40), "day": days, "size": noise(40), "zip": ["01", "02", "03"] * 13 + ["01"]}
    dataset = read(f"layers {layers} -> 1", **columns, y=noise(40, 1))
    assert (
        dataset.schema.input_names == tuple(inputs.split()) and fit_pipeline(dataset).network.inputs == layers
    )


def test_a_test_files_missing_words_replace_the_datas(tmp_path):
    files = {"f": "a,y\n1,0\n3,1\n-9,1\n", "t": "a,y\n-9,0\n-1,1\n"}
    dataset = dataset_in(tmp_path, 'data "f.csv" missing -9; test "t.csv" missing -1; scale none', **files)
    assert encoder_of(dataset).units(dataset.test, "float64").tolist() == [[-9], [2]]


def test_an_id_counts_for_whether_it_is_there_and_a_gas_is_no_id(read):
    tickets = [5000 + n if n % 3 else "" for n in range(90)]
    gas = np.random.default_rng(0).permutation(900)[:90]
    dataset = read(ticket_id=tickets, NO=gas, y=20 * (np.arange(90) % 3 == 0) + gas / 100)
    units = encoder_of(dataset).units(dataset.train, "float64")
    assert units.shape == (90, 2) and units[:, 0].tolist() == [not ticket for ticket in tickets]


def test_numbers_of_any_name_are_labels_where_neighbours_have_unlike_effects(read):
    codes = np.random.default_rng(0).integers(400, size=3000)
    for effects, kind in ((noise(400, 1), "categories"), (np.sin(np.arange(400) / 9), "quantity")):
        dataset = read(postinumero=10_000 + 7 * codes, x=noise(3000), y=effects[codes] + noise(3000, 2) / 2)
        assert dataset.schema.inputs[0].kind == kind


def test_a_stated_width_may_leave_times_out(read):
    times = [f"{n % 24}:{n:02}:00" for n in range(40)]
    for width, inputs in ((1, ("x",)), (2, ("at", "x"))):
        assert (
            read(f"layers {width} -> 1", at=times, x=noise(40), y=noise(40, 1)).schema.input_names == inputs
        )


def test_where_spelling_tells_labels_apart_no_other_spelling_is_guessed(read):
    encoder = encoder_of(read("column v categories", v=["1.1", "1.10", "1.2"] * 5, y=noise(15)))
    assert encoder.units(from_python({"v": ["1.20", "1.2"]}), "float64").tolist() == [[0, 0, 0], [0, 0, 1]]
    with pytest.raises(SpecError, match=r'(?s)could be "1\.1" or "1\.10".*dtype=str'):
        encoder.units(from_python({"v": np.array([1.2, 1.1])}), "float64")


@pytest.mark.parametrize("number", [44654, 2022])
def test_a_serial_number_or_a_year_is_no_date(read, number):
    encoder = encoder_of(read(day=np.datetime64("2022-03-01") + np.arange(40), y=noise(40)))
    with pytest.raises(SpecError, match=f'holds dates.*"{number}"'):
        encoder.units(from_python({"day": np.array([number])}), "float64")
