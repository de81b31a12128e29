"""A data frame's categories are categories, its index of dates is a column, and one row of it will do."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import nnspec
from nnspec.sklearn import NNRegressor
from nnspec.tables.formats.files import read_table
from nnspec.tables.formats.objects import as_one_row

pytestmark = pytest.mark.filterwarnings("ignore::nnspec.DataWarning")

LINE = "layers auto -> 1 linear; train lbfgs"
CODES = np.tile([1, 2, 3, 4], 15)
X = np.random.default_rng(0).normal(size=60)
Y = np.array([0, 5.0, -3, 9, 1])[CODES] + X
FRAME = pd.DataFrame({"zone": pd.Categorical(CODES), "x": X})
ARROW = pa.table({"zone": pa.array(CODES).dictionary_encode(), "x": X})


def kinds(model):
    return {column.name: column.kind for column in model.model.pipeline.inputs}


@pytest.mark.parametrize(
    "table",
    [
        FRAME,
        FRAME.assign(zone=pd.Categorical(CODES.astype(float), ordered=True)),
        {"zone": pd.Categorical(CODES.astype(str)), "x": X},
        ARROW,
        pl.DataFrame({"zone": CODES.astype(str), "x": X}, {"zone": pl.Categorical, "x": float}),
        pl.DataFrame({"zone": CODES.astype(str), "x": X}, {"zone": pl.Enum(list("1234")), "x": float}),
    ],
    ids=["pandas", "floats", "a dict", "Arrow", "polars", "an enum"],
)
def test_categories_of_numbers_are_categories(table):
    model = nnspec.parse(LINE).train(table, Y)
    assert kinds(model) == {"zone": "categories", "x": "quantity"}
    assert model.predict(table) == pytest.approx(Y, abs=0.01)
    assert model.predict({"zone": CODES, "x": X}) == pytest.approx(Y, abs=0.01)


@pytest.mark.parametrize(
    ("table", "kind"),
    [
        (pa.Table.from_pandas(FRAME), "categories"),
        (ARROW, "categories"),
        (pa.table({"zone": CODES.astype(str), "x": X}), "quantity"),
    ],
    ids=["pandas", "Arrow", "plain text"],
)
def test_parquet_keeps_them(tmp_path, table, kind):
    pq.write_table(table.append_column("y", pa.array(Y)), tmp_path / "t.parquet")
    assert kinds(nnspec.parse(f'data "t.parquet"; {LINE}', tmp_path).train())["zone"] == kind


def test_a_statement_or_a_model_may_still_read_them_as_a_quantity():
    stated = nnspec.parse(f"column zone quantity; {LINE}").train(FRAME, Y)
    plain = nnspec.parse(LINE).train(FRAME.astype(float), Y)
    assert stated.predict(FRAME) == pytest.approx(plain.predict(FRAME), abs=1e-3)


@pytest.mark.parametrize("wrap", [pd.Series, lambda y: y])
def test_a_categorical_target_is_classes(wrap):
    model = nnspec.parse("train gd epochs 1").train(X, wrap(pd.Categorical(CODES)))
    assert model.model.pipeline.outputs[0].categories == ("1", "2", "3", "4")


@pytest.mark.parametrize("names", [["zone", "x"], [0, 1]])
def test_estimators_keep_categories(names):
    frame = FRAME.set_axis(names, axis=1)
    estimator = NNRegressor(LINE).fit(frame, Y)
    assert estimator.predict(frame) == pytest.approx(Y, abs=0.01)
    assert estimator.predict(frame.astype(float)) == pytest.approx(Y, abs=0.01)


DAYS = pd.date_range("2024-01-01", periods=60)
SALES = 10 * (DAYS.day_of_week.to_numpy() == 5) + X


@pytest.mark.parametrize(
    ("index", "name"),
    [
        (DAYS, "date"),
        (DAYS.rename("sold"), "sold"),
        (DAYS.to_period("D"), "date"),
        (pd.Index(DAYS.date), "date"),
        (pd.MultiIndex.from_arrays([np.arange(60), DAYS], names=[None, "sold"]), "sold"),
    ],
)
def test_an_index_of_dates_is_a_column(index, name):
    frame = pd.DataFrame({"x": X, "y": SALES}, index)
    model = nnspec.parse(LINE).train(frame[["x"]], frame["y"])
    assert list(kinds(model)) == [name, "x"] == list(kinds(nnspec.parse(LINE).train(frame)))
    for new in (frame, frame.set_axis(DAYS), {name: DAYS, "x": X}):
        assert model.predict(new) == pytest.approx(SALES, abs=0.5)


@pytest.mark.parametrize("names", [["x"], [0]])
def test_estimators_use_it(names):
    frame = pd.DataFrame(X, DAYS, names)
    estimator = NNRegressor(LINE).fit(frame, pd.Series(SALES, DAYS))
    assert estimator.predict(frame[30:]) == pytest.approx(SALES[30:], abs=0.5)


@pytest.mark.parametrize("name", [None, "sold"])
def test_it_is_read_from_the_files_that_pandas_writes(tmp_path, name):
    frame = pd.DataFrame({"x": X, "y": SALES}, DAYS.rename(name))
    frame.to_parquet(tmp_path / "t.parquet")
    frame.rename_axis(None).to_csv(tmp_path / "t.csv")
    assert list(read_table(tmp_path / "t.parquet").columns) == [name or "date", "x", "y"]
    assert nnspec.parse(f'data "t.parquet"; test "t.csv"; {LINE}', tmp_path).run().scores["test"].rmse < 0.5


def test_a_model_with_no_dates_passes_over_it():
    unnamed, named = (nnspec.parse(LINE).train(rows, 2 * X) for rows in (X, {"x": X}))
    for model in (unnamed, named):
        for new in (pd.DataFrame({"x": X}, DAYS), pd.Series(X, DAYS)):
            assert model.predict(new) == pytest.approx(2 * X, abs=0.01)


def test_one_row_may_be_a_dict_or_a_series():
    frame = FRAME.set_axis(DAYS)
    estimator = NNRegressor(LINE).fit(frame, Y)
    model, wanted = estimator.model_, pytest.approx(estimator.predict(frame)[3:4], abs=1e-4)
    row = {"date": DAYS[3], "zone": 4, "x": X[3]}
    assert model.predict(row) == wanted and estimator.predict(row) == wanted
    assert estimator.predict(frame.iloc[3]) == wanted and estimator.predict(pd.Series(row)) == wanted
    assert model.evaluate(row, [Y[3]])["rows"] == 1 and model.flags(row | {"x": None}) != [""]


def test_a_series_is_a_column_unless_it_names_the_input():
    column = pd.Series([1.0, 2.0], ["France", "Peru"])
    assert as_one_row(column, None, ["x"])[0] is column
    assert as_one_row(column, None, ["Peru"])[0].shape == (1, 2)
