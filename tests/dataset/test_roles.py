import numpy as np
import pytest
from tabular import (
    csv_text,
    dataset_in,
    dataset_of,
)

from nnspec.dataset import describe, fit_pipeline
from nnspec.support.diagnostics import SpecError
from nnspec.support.findings import notes_of

ROWS = 40
SIZE = np.random.default_rng(0).normal(size=ROWS).round(3)
LABEL = ["a", "b"] * (ROWS // 2)


def roles(dataset):
    return dataset.schema.input_names, dataset.schema.output_names


@pytest.mark.parametrize(
    ("statements", "inputs", "outputs"),
    [
        ("", ("a", "b", "c"), ("d",)),
        ("outputs B", ("a", "c", "d"), ("b",)),
        ("outputs 1; ignore 3", ("b", "d"), ("a",)),
        ("inputs d, a", ("d", "a"), ("c",)),
        ("ignore d", ("a", "b"), ("c",)),
        ("weigh by d", ("a", "b"), ("c",)),
        ("layers 2 -> 3 -> 2", ("a", "b"), ("c", "d")),
    ],
)
def test_roles_by_default_name_and_position(tmp_path, statements, inputs, outputs):
    text = csv_text(a=SIZE, b=SIZE + 1, c=SIZE * 2, d=SIZE**2)
    assert roles(dataset_in(tmp_path, f'data "f.csv"; {statements}', f=text)) == (inputs, outputs)


def test_names_go_to_the_columns_of_an_array():
    dataset = dataset_of("inputs width, height; outputs area", np.c_[SIZE, -SIZE], SIZE**2)
    assert roles(dataset) == (("width", "height"), ("area",))
    np.testing.assert_array_equal(dataset.train.columns["height"].values, -SIZE)


def test_a_truth_table_keeps_its_variables_whatever_they_are_called():
    table = dataset_of("data truth x2 AND NOT x1").train
    x1, x2, y = (table.columns[name].values for name in ("x1", "x2", "y"))
    np.testing.assert_array_equal(y, (x2 == 1) & (x1 == 0))


def test_an_unknown_name_points_at_its_line_and_the_near_one(tmp_path):
    with pytest.raises(SpecError, match=r"(?s):2:.*no column lable.*did you mean `label`"):
        dataset_in(tmp_path, 'data "f.csv"\noutputs lable', f=csv_text(size=SIZE, label=LABEL))


def test_a_name_and_a_position_cannot_give_a_column_two_roles(tmp_path):
    with pytest.raises(SpecError, match="already in `inputs`"):
        dataset_in(tmp_path, 'data "f.csv"; inputs size; outputs 1', f=csv_text(size=SIZE, label=LABEL))


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("PassengerId", range(1, ROWS + 1), "row ids"),
        ("customer_id", range(9000, 9000 + 37 * ROWS, 37), "row ids"),
        ("patient", range(ROWS), "row ids"),
        ("", range(ROWS), "row ids"),
        ("name", [f"person {n}" for n in range(ROWS)], "mostly unique text"),
        ("blank", [""] * ROWS, "empty"),
    ],
)
def test_useless_default_inputs_are_left_out_and_said_so(tmp_path, name, cells, reason):
    dataset = dataset_in(tmp_path, 'data "f.csv"', f=csv_text(**{name: cells}, size=SIZE, label=LABEL))
    assert dataset.schema.input_names == ("size",)
    assert f"left out {name or 'x1'}: {reason}" in describe(fit_pipeline(dataset).pipeline, dataset.findings)


@pytest.mark.parametrize("name", ["x", "t", "day", "Year", "temperature", "atomic number", "Dose (mg)"])
def test_an_axis_that_counts_is_an_input(name):
    dataset = dataset_of("seed 0", {name: np.arange(1, ROWS + 1), "size": SIZE}, SIZE)
    assert dataset.schema.input_names == (name, "size")


def test_counting_inputs_stay_when_alone_unnamed_listed_or_described():
    count = np.arange(1, ROWS + 1)
    assert roles(dataset_of("seed 0", {"dose": count}, SIZE))[0] == ("dose",)
    assert roles(dataset_of("seed 0", np.c_[count, SIZE], SIZE))[0] == ("x1", "x2")
    for spec in ("inputs id, size", "column id quantity", "layers 2 -> 1"):
        assert roles(dataset_of(spec, {"id": count, "size": SIZE}, SIZE))[0] == ("id", "size")


def test_whole_distinct_measurements_are_not_ids():
    reynolds = np.arange(ROWS) ** 2 * 13 + 2000
    assert len(roles(dataset_of("seed 0", {"Reynolds number": reynolds, "size": SIZE}, SIZE))[0]) == 2


@pytest.mark.parametrize("word", ["oops", "inf", "12..5"])
def test_a_stray_word_among_numbers_is_an_error_at_its_line(tmp_path, word):
    cells = [*SIZE[:6], word, *SIZE[7:]]
    with pytest.raises(SpecError, match=rf'f\.csv:8: error: column size holds numbers.*"{word}"'):
        fit_pipeline(dataset_in(tmp_path, 'data "f.csv"', f=csv_text(size=cells, label=LABEL)))


def test_a_stray_word_in_the_target_is_an_error_too(tmp_path):
    with pytest.raises(SpecError, match=r"f\.csv:2: error: column y holds numbers"):
        dataset_in(tmp_path, 'data "f.csv"', f=csv_text(size=SIZE, y=["none", *SIZE[1:]]))


def test_a_short_scale_that_ends_in_a_word_is_categories():
    dataset = dataset_of("seed 0", {"doors": ["2", "3", "4", "5more"] * 10}, LABEL)
    assert dataset.schema.inputs[0].kind == "categories"


def test_rows_with_no_target_are_dropped_and_counted(tmp_path):
    dataset = dataset_in(tmp_path, 'data "f.csv"', f=csv_text(size=SIZE, label=["", "NA", *LABEL[2:]]))
    assert dataset.train.rows == ROWS - 2
    assert any("2 rows with no target dropped" in note for note in notes_of(dataset.findings))


def test_a_width_that_does_not_fit_names_the_columns_and_the_fix():
    dataset = dataset_of("layers 2 -> 1", {"size": SIZE, "colour": ["r", "g", "b", "r"] * 10}, LABEL)
    with pytest.raises(SpecError, match=r"(?s)gives 4: size, colour \(3 categories\).*with 4 or `auto`"):
        fit_pipeline(dataset)


@pytest.mark.slow
def test_the_description_of_many_columns_is_brief():
    pixels = np.random.default_rng(0).normal(size=(ROWS, 784))
    pixels[0] = np.nan
    pipeline, _, notes, _ = fit_pipeline(dataset_of("seed 0", pixels, LABEL))
    text = "\n".join(describe(pipeline, notes))
    assert "784 columns" in text and "784 missing cells" in text and len(text) < 400


def test_a_header_of_numbers_and_a_word_gets_a_fix_that_works(tmp_path):
    text = "0.1,0.5,y\n" + "".join(f"{n % 3},0.{n % 7},{n}.5\n" for n in range(30))
    with pytest.raises(SpecError, match=r"if this line holds the names, write `skip 1` .* `header`"):
        dataset_in(tmp_path, 'data "d.csv"; train', d=text)
    dataset = dataset_in(tmp_path, 'data "d.csv" skip 1; header a, b, y; train')
    assert (dataset.schema.output_names, dataset.train.rows) == (("y",), 30)
