"""Small files that invite a wrong model or a flattering score, from the file to the prediction."""

import numpy as np
import openpyxl
import pytest
from tabular import csv_text

import nnspec
from nnspec.dataset import load_rows, model_of
from nnspec.inference.predictor import Predictor
from nnspec.ir.spec import File
from nnspec.language import parse
from nnspec.support.diagnostics import SpecError

pytestmark = pytest.mark.slow

LINE = "layers auto -> 1 linear; train lbfgs"
CLASSES = "layers auto -> auto softmax; train lbfgs epochs 60"
A, B = np.random.default_rng(0).uniform(0, 10, (2, 40)).round(2)


@pytest.fixture
def run(tmp_path):
    def run(spec, text, options=""):
        (tmp_path / "rows.csv").write_text(text)
        return nnspec.parse(f'data "rows.csv" {options}; {spec}', tmp_path).run()

    return run


@pytest.fixture
def predict(tmp_path):
    """With the model as it is saved."""

    def predict(spec, text, new, options=""):
        (tmp_path / "rows.csv").write_text(text)
        (tmp_path / "new.csv").write_text(new)
        model = nnspec.parse(f'data "rows.csv" {options}; {spec}', tmp_path).train()
        saved = parse(model.text(), folder=tmp_path)
        predictor = Predictor(model_of(saved))
        return predictor.encoder.predictions(predictor.outputs(load_rows(saved, File("new.csv")))).tolist()

    return predict


def test_a_model_remembers_its_decimal_mark(predict):
    text = "length;y\n" + "".join(
        f"{n},5;{(n + 0.5) / 5:.1f}\n".replace(".", ",") for n in range(100, 900, 20)
    )
    assert predict(LINE, text, "length\n1.250\n", 'decimal ","') == pytest.approx([250], abs=0.01)


@pytest.mark.parametrize(
    ("text", "new", "message"),
    [
        (csv_text(mass=[f"{a} kg" for a in A], y=2 * A), "mass\n110.2 lbs\n", "in kg.*in lb"),
        (csv_text(**{"power (mW)": A}, b=B, y=2 * A), "power (MW),b\n1,2\n", r"(?s)\(mW\).*\(MW\)"),
        (csv_text(a=A, b=B, y=2 * A).split("\n", 1)[1], "id,a,b\n1,9.25,2\n", "id"),
    ],
    ids=["units", "units in names", "no header"],
)
def test_new_rows_that_mean_something_else_are_refused(predict, text, new, message):
    with pytest.raises(SpecError, match=message):
        predict(LINE, text, new)


@pytest.mark.parametrize(
    "labels",
    [
        ["APAC", "EU", "NA"],
        ["1.1", "2.0-rc", "1.10"],
        ["001", "1E2", "100", "1", "01"],
        ["10001", "00501", "94110", "02134"],
        ["1:40", "1:10", "1:20"],
        ["< 1 year", "1 year", "10+ years", "2 years", "5 years"],
    ],
    ids=" ".join,
)
def test_each_label_has_its_own_effect(predict, labels):
    effects = [40, 10, 100, 70, 25][: len(labels)]
    text = csv_text(k=labels * 8, y=np.array(effects * 8) + A[: 8 * len(labels)] / 100)
    assert predict(LINE, text, csv_text(k=labels)) == pytest.approx(effects, abs=0.2)


@pytest.mark.parametrize("labels", [["mV", "MV", "kV"], ["5 mg", "10 mg", "placebo"]], ids=" ".join)
def test_classes_come_back_as_the_file_spells_them(predict, labels):
    text = csv_text(x=np.tile([0, 10, 20], 10) + A[:30] / 10, y=labels * 10)
    assert predict(CLASSES, text, "x\n0.5\n10.5\n20.5\n") == labels


def test_what_a_column_line_leaves_open_is_learned(run):
    mass = run(f"column mass center 4000; {LINE}", csv_text(mass=3000 + 200 * A, y=B)).model.pipeline.inputs[
        0
    ]
    assert mass.center == 4000 and mass.scale == pytest.approx(200 * A.std(), rel=0.2)


def test_a_blank_that_is_the_signal_is_learned(run):
    text = csv_text(children=["", 1, 2, 2, 3] * 8, z=A, y=["declined", *["answered"] * 4] * 8)
    assert run(f"test 25%; {CLASSES}", text).scores["test"].accuracy == 1


def test_a_swept_input_is_no_id(run):
    text = csv_text(temperature=range(1, 41), load=A, y=2 * np.arange(40) + A / 10)
    assert run(f"test 25%; {LINE}", text).scores["test"].r2 > 0.99


def test_labels_drawn_by_coin_toss_score_about_half(run):
    random, who = np.random.default_rng(0), np.repeat(np.arange(100), 4)
    x = random.normal(size=(100, 5))[who] + random.normal(size=(400, 5)) / 30
    text = csv_text(
        patient_id=who, **dict(zip("abcde", x.T, strict=True)), y=random.choice(["ill", "well"], 100)[who]
    )
    spec = "ignore patient_id; test 40%; layers 5 -> 40 tanh -> 1; train lbfgs epochs 150"
    scores = run(spec, text).scores
    assert scores["train"].accuracy > 0.99 and scores["test"].accuracy < 0.7


def test_every_stores_last_days_are_forecast(run):
    day, store = np.tile(np.arange(40), 3), np.repeat(np.arange(3), 40)
    sales = 100 + 80 * store + day / 2 + 9 * (day % 7 == 5)
    text = csv_text(store=np.array(list("ABC"))[store], day=np.datetime64("2024-01-01") + day, sales=sales)
    result = run(f"test last 20%; {LINE}", text)
    assert (
        set(day[result.dataset.test.source_rows]) == set(range(32, 40)) and result.scores["test"].rmse < 0.1
    )


@pytest.mark.parametrize(("cell", "value"), [("<0.1", 0.1), ("(2)", -2)])
def test_a_bound_and_an_accountants_minus_are_numbers(run, cell, value):
    text = csv_text(a=[cell] * 5 + A[5:].tolist(), y=2 * np.r_[[value] * 5, A[5:]])
    assert run(LINE, text).scores["train"].max_error < 1e-3


def test_null_is_no_class(run):
    result = run(CLASSES, csv_text(a=A, churn=["NULL"] * 6 + (A[6:] > 5).astype(int).tolist()))
    assert result.model.pipeline.outputs[0].categories == ("0", "1") and result.scores["train"].rows == 34


def sales(after_each_region, at_the_end):
    lines, units = ["region,units,sales"], np.random.default_rng(0).integers(10, 60, (3, 15))
    for region, sold in zip(["North", "South", "West"], units, strict=True):
        lines += [f"{region},{n},{3 * n}" for n in sold]
        lines += after_each_region(region, sold.sum())
    return "\n".join([*lines, at_the_end(units.sum()), ""])


@pytest.mark.parametrize(
    ("text", "count"),
    [
        (sales(lambda name, n: [f"{name} Total,{n},{3 * n}"], lambda n: f"Grand Total,{n},{3 * n}"), 45),
        (sales(lambda name, n: [], lambda n: f",,{3 * n}"), 45),
        ("sales,sales,profit\n2022,2023,2023\n" + csv_text(a=A, b=B, y=2 * A).split("\n", 1)[1], 40),
    ],
    ids=["subtotals", "a sum under the target", "a header of years"],
)
def test_rows_that_are_no_data_are_not_trained_on(run, text, count):
    scores = run(LINE, text).scores["train"]
    assert scores.rows == count and scores.rmse < 1e-3


def test_a_header_whose_word_recurs_below_is_a_header(run):
    text = csv_text(smoker=["smoker", "non-smoker"] * 20, sex=list("fmmf") * 10, outcome=["ill", "well"] * 20)
    assert run(CLASSES, text).scores["train"].rows == 40


def test_merged_cells_fill_their_rows_and_formulas_without_values_are_named(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["site", "temp", "y"])
    for row, temp in enumerate(A):
        book.active.append(["ABCD"[row // 10], temp, 30 * (row // 10) + temp])
    for first in range(2, 42, 10):
        book.active.merge_cells(f"A{first}:A{first + 9}")
    book.save(tmp_path / "rows.xlsx")
    spec = nnspec.parse(f'data "rows.xlsx"; {LINE}', tmp_path)
    assert spec.run().scores["train"].r2 > 0.9999
    for row in range(2, 42):
        book.active[f"C{row}"] = f"=B{row}*2"
    book.save(tmp_path / "rows.xlsx")
    with pytest.raises(SpecError, match="formulas"):
        spec.run()
