"""New rows that are spelled unlike the training file."""

import numpy as np
import pytest
from tabular import csv_text

import nnspec as library
from nnspec.tables.formats.objects import from_python
from nnspec.tables.matching import find_columns

TRAIN = "train adam rate 0.05 epochs 60"


@pytest.mark.parametrize(
    "name", ["bill depth mm", "Bill Depth (mm)", "bill.depth..mm.", "BillDepthMm", "bill-depth-mm"]
)
def test_a_name_matches_whatever_its_punctuation(name):
    assert find_columns(["bill_depth_mm"], from_python({name: [1]})) == {"bill_depth_mm": name}


@pytest.mark.parametrize(
    ("wanted", "names"), [("x1_1", ["x11"]), ("t 1", ["t-1"]), ("a", ["a%"]), ("a_b", ["a b", "a.b"])]
)
def test_names_that_may_differ_in_meaning_do_not_match(wanted, names):
    assert find_columns([wanted], from_python({name: [1] for name in names})) == {}


@pytest.mark.slow
def test_a_row_is_predicted_alike_alone_and_among_others(nnspec, write):
    rows = csv_text(
        ion=["Na", "K", "K"] * 20, grade_no=[1, 1, 1, 2] * 15, size=[1, "nan", 3] * 20, y=["p", "q", "q"] * 20
    )
    write("t.csv", rows)
    assert nnspec("train", write("t.nn", f'data "t.csv"; column grade_no categories; {TRAIN}')).status == 0
    new = ["Na,nan,n/a\n", "K,other,2\n"]

    def predicted(*lines):
        path = write("n.csv", "ion,grade no,size\n" + "".join(lines))
        return nnspec("predict", "t.trained.nn", path, "--scores").out.splitlines()[1]

    assert predicted(new[0]) == predicted(*new) == predicted("Na,,\n", new[1])
    assert predicted(new[0]) != predicted(",,\n", "NA,NA,NA\n")


@pytest.mark.parametrize("first", [2**53, -(2**62), 10**24])
@pytest.mark.parametrize(("count", "kind"), [(2, ""), (3, "column y categories")])
def test_long_whole_labels_stay_apart(nnspec, write, first, count, kind):
    x = list(range(count)) * 20
    y = [first + value for value in x]
    write("t.csv", csv_text(x=x, y=y))
    assert nnspec("train", write("t.nn", f'data "t.csv"\n{kind}\n{TRAIN}')).status == 0
    assert nnspec("predict", "t.trained.nn", "t.csv").out.split() == ["y", *map(str, y)]
    assert "100" in nnspec("eval", "t.trained.nn", "--data", "t.csv").out
    model = library.parse(f"{kind}\n{TRAIN}").train({"x": x}, np.array(y))
    assert list(map(int, model.predict({"x": x}))) == y


def test_long_codes_stay_apart_as_categories(nnspec, write):
    write("t.csv", csv_text(code=[10**18, 10**18 + 1] * 20, y=["p", "q"] * 20))
    assert nnspec("train", write("t.nn", f'data "t.csv"; column code categories; {TRAIN}')).status == 0
    assert nnspec("predict", "t.trained.nn", "t.csv").out.split() == ["y", *["p", "q"] * 20]


@pytest.mark.parametrize("options", ['missing "NULL"', '; column x missing "NULL"'])
def test_nan_is_missing_beside_a_models_own_spelling_of_missing(nnspec, write, options):
    write("t.csv", csv_text(x=[1.5, 2, 3, "NULL", "nan"] * 4, y=["p", "q"] * 10))
    assert nnspec("train", write("t.nn", f'data "t.csv" {options}; {TRAIN}')).status == 0
    ran = nnspec("predict", "t.trained.nn", write("n.csv", "x\nNULL\nnan\nNA\n"), "--scores")
    assert len(set(ran.out.splitlines()[1:])) == 1 and "3 missing cells filled" in ran.err
