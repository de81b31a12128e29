"""A model reads the top of a new file by what it knows, so each row in gives its own line out."""

import io
import sys

import numpy as np
import pytest
from reader_samples import workbook
from tabular import csv_text

import nnspec as library

RANDOM = np.random.default_rng(0)
A, B = RANDOM.uniform(0, 3, (2, 40)).round(2)
SIZES = ["1", "2", "3", "more", "m"] * 8
COLOURS, SHAPES = ["red", "blue", "dark green", "red"] * 10, ["round", "flat"] * 20
QUESTIONS = "How many rooms do you have?,Which colour is it?\n"


def comma(values):
    return [f"{value:.2f}".replace(".", ",") for value in values]


def semicolons(**columns):
    return "".join(";".join(map(str, row)) + "\n" for row in [columns, *zip(*columns.values(), strict=True)])


TRAINING = {
    "numbers": csv_text(a=A, b=B, y=A + B),
    "three": csv_text(a=A, b=B, c=A * B, y=A + B),
    "nameless": csv_text(a=A, b=B, c=A * B, y=A + B).split("\n", 1)[1],
    "comma": semicolons(a=comma(A), y=comma(2 * A)),
    "thousands": semicolons(a=[f"{1000 * a + 1000:,.1f}" for a in A], y=2 * A),
    "sizes": csv_text(size=SIZES, fit=SIZES[::-1], y=A),
    "labels": csv_text(colour=COLOURS, shape=SHAPES, y=A),
    "colour": csv_text(colour=COLOURS, y=A),
    "years": "sales,sales,y\n2022,2023,2023\n" + csv_text(a=A, b=B, y=A + B).split("\n", 1)[1],
    "rooms": csv_text(**{"# of rooms": np.rint(A + 1).astype(int), "colour": COLOURS, "y": A}),
}
# A training file, a new file, and the rows that it holds.
NEW = [
    ("numbers", "a,b\n1950,2000\n" + "1.5,2.5\n" * 30, [[1950, 2000]] + [[1.5, 2.5]] * 30),
    ("numbers", "a,b\n(mm),(kg)\n1.5,2.5\n", [[1.5, 2.5]]),
    ("numbers", "1950,2000\n" + "1.5,2.5\n" * 30, [[1950, 2000]] + [[1.5, 2.5]] * 30),
    ("three", "a,b,c\n1,2,3\n" + "0.5,0.1,0.2\n" * 9, [[1, 2, 3]] + [[0.5, 0.1, 0.2]] * 9),
    ("nameless", "2020,2021,2022\n" + "0.5,0.1,0.2\n" * 9, [[2020, 2021, 2022]] + [[0.5, 0.1, 0.2]] * 9),
    ("nameless", "0,1,2\n" + "0.5,0.1,0.2\n" * 9, [[0.5, 0.1, 0.2]] * 9),
    ("comma", "a\n2,125\n", [[2.125]]),
    ("comma", "a\n2,125\n1,5\n0,25\n", [[2.125], [1.5], [0.25]]),
    ("comma", "2,125\n1,5\n", [[2.125], [1.5]]),
    ("comma", "New rows\na\n2,125\n1,5\n", [[2.125], [1.5]]),
    ("comma", "a,y\n2,125\n1,5\n", [[2], [1]]),
    ("comma", 'a\n""\n1,5\n', [[None], [1.5]]),
    ("comma", 'a\n""\n', [[None]]),
    ("comma", ".\n1,5\n", [[None], [1.5]]),
    ("three", "1,,\n", [[1, None, None]]),
    ("thousands", "a\n2,125\n3,500\n", [[2125], [3500]]),
    ("sizes", "size,fit\nmore,more\n1,2\n2,3\n3,1\n", [["more", "more"], [1, 2], [2, 3], [3, 1]]),
    ("sizes", "size,fit\nm,m\n1,2\n2,3\n3,1\n", [["m", "m"], [1, 2], [2, 3], [3, 1]]),
    ("sizes", "more,m\n1,2\n2,3\n3,1\n", [["more", "m"], [1, 2], [2, 3], [3, 1]]),
    ("labels", "red,round\nblue,flat\n", [["red", "round"], ["blue", "flat"]]),
    ("colour", "dark green\ndark green\n", [["dark green"]] * 2),
    ("colour", "red\nblue\n", [["red"], ["blue"]]),
    ("years", "sales,sales\n2022,2023\n2022,2023\n", [[2022, 2023]]),
    ("rooms", "# of rooms\tcolour\n2\tred\n", [[2, "red"]]),
    ("rooms", f"# of rooms,colour\n{QUESTIONS}2,red\n", [[2, "red"]]),
]


@pytest.fixture
def model(write):
    def trained(name):
        write("t.csv", TRAINING[name])
        spec = library.parse('data "t.csv"; layers auto -> 1 linear; train gd epochs 1')
        spec.train().save("m.nn")
        return library.load("m.nn").model()

    return trained


def predicted(ran):
    assert ran.status == 0, ran.err
    return list(map(float, ran.out.splitlines()[1:]))


@pytest.mark.filterwarnings("ignore::nnspec.DataWarning")
@pytest.mark.parametrize(("training", "text", "rows"), NEW, ids=lambda value: str(value)[:16])
def test_each_row_has_its_line(nnspec, write, model, monkeypatch, training, text, rows):
    wanted = pytest.approx(model(training).predict(rows).tolist(), rel=1e-4)
    assert predicted(nnspec("predict", "m.nn", write("n.csv", text))) == wanted
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    assert predicted(nnspec("predict", "m.nn", "-")) == wanted


def test_a_sheet_whose_first_row_looks_like_years(nnspec, folder, model):
    model("numbers")
    (folder / "n.xlsx").write_bytes(workbook(Data=[["a", "b"], [1950, 2000], *[[1.5, 2.5]] * 30]))
    assert len(predicted(nnspec("predict", "m.nn", "n.xlsx"))) == 31
