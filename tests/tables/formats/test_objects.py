import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from reader_samples import cells

from nnspec.ir.spec import Rows
from nnspec.support.diagnostics import SpecError
from nnspec.tables.formats.objects import from_python, from_rows

DAY = datetime.date(2024, 1, 31)
COLUMNS = {"n": [1, None, 3], "w": ["a", None, " b"], "flag": [True, False, None], "day": [DAY, None, DAY]}
GRID = np.arange(12).reshape(3, 4)


@pytest.mark.parametrize(
    "X",
    [GRID, GRID.astype(">f4"), GRID[::-1, ::2], GRID > 5, GRID.astype("f2"), np.broadcast_to(1.0, (3, 2))],
)
def test_a_numeric_array_is_not_copied(X):
    table = from_python(X, [0, 1, 0])
    assert np.shares_memory(table.matrix, X)
    assert list(cells(table).values()) == [*X.T.tolist(), [0, 1, 0]]
    assert (table.named, table.outputs, list(table.columns)[-2:]) == (False, 1, [f"x{X.shape[1]}", "y"])


def test_shapes():
    assert from_python(np.zeros((5, 2, 3))).matrix.shape == (5, 6)
    assert list(from_python([1, 2], [[1, 0], [0, 1]]).columns) == ["x1", "y1", "y2"]
    assert from_python(np.zeros((0, 2))).rows == 0
    assert cells(from_python(np.ma.masked_equal([1, 2], 2))) == {"x1": [1, None]}
    assert cells(from_python([[1, "a"], [np.nan, "b"]])) == {"x1": [1, None], "x2": ["a", "b"]}


@pytest.mark.parametrize(
    "make",
    [
        dict,
        pd.DataFrame,
        lambda columns: pd.DataFrame(columns, index=[9, 8, 7]).convert_dtypes(),
        lambda columns: pd.DataFrame(columns).convert_dtypes(dtype_backend="pyarrow"),
        lambda columns: pd.DataFrame(columns).astype({"w": "category", "day": "M8[ns]"}),
        lambda columns: pd.DataFrame(columns).to_dict("records"),
        pl.DataFrame,
        lambda columns: pl.DataFrame(columns).cast({"w": pl.Categorical}),
        pa.table,
        pa.record_batch,
        lambda columns: pa.concat_tables([pa.table(columns)] * 2).slice(3),
        lambda columns: pa.concat_tables([pa.table(columns).slice(0, 1), pa.table(columns).slice(1)]),
    ],
)
def test_frames_read_alike(make):
    table = from_python(make(COLUMNS))
    assert cells(table) == {
        "n": [1, None, 3],
        "w": ["a", None, "b"],
        "flag": ["True", "False", None],
        "day": ["2024-01-31", None, "2024-01-31"],
    }
    assert table.named and table.columns["day"].dates


@pytest.mark.parametrize(
    ("y", "name"),
    [
        (pd.Series(["a", "b"], name="kind", index=[5, 3]), "kind"),
        (pl.Series("kind", ["a", "b"]), "kind"),
        (pd.Series(["a", "b"], name="0"), "0_2"),
        (pd.Categorical(["a", "b"]), "y"),
        (pa.array(["a", "b"]), "y"),
        (pa.chunked_array([["a"], ["b"]]), "y"),
        (np.array([b"a", b"b"]), "y"),
    ],
)
def test_outputs(y, name):
    assert cells(from_python(pd.DataFrame(np.eye(2)), y)) == {"0": [1, 0], "1": [0, 1], name: ["a", "b"]}


def test_columns_named_like_a_frames_attributes():
    frame = pd.DataFrame({"name": ["a"], "toarray": [1], "column_names": [2]})
    assert list(from_python(frame).columns) == ["name", "toarray", "column_names"]


@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        ([[1, 2], [3]], None, "row 2.*1 cell"),
        (GRID, [1, 2], "3 rows, but y has 2"),
        ({"a": [1], "b": [1, 2]}, None, '"b" has 2 rows'),
        (GRID * 1j, None, "complex"),
        (pa.table({"a": [[1]]}), None, '"a" holds list'),
        ("file.csv", None, "single str"),
        (None, None, "single NoneType"),
        ({}, None, "no columns"),
    ],
)
def test_faults(X, y, cause):
    with pytest.raises(SpecError, match=cause):
        from_python(X, y)


def test_rows_of_a_spec():
    table = from_rows(Rows(((0.0, "a"), (1.5, "b")), ((1.0,), ("no",))), "x.nn")
    assert cells(table) == {"x1": [0, 1.5], "x2": ["a", "b"], "y": ["1", "no"]}
    assert (table.outputs, table.named, str(table.place(1))) == (1, False, "x.nn, row 2")
