import datetime
import decimal
import gzip
import io
import random
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reader_samples import cells, exercise, mutated, samples, saved, workbook
from scipy import sparse
from scipy.io import savemat

from nnspec.ir.spec import Reading
from nnspec.support import memory
from nnspec.support.diagnostics import SpecError
from nnspec.tables.formats import parquet
from nnspec.tables.formats.files import read_arrays, read_table, stream_table, verbatim

SAMPLES = samples()


@pytest.fixture
def file(tmp_path):
    def write(data, name="data"):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return write


def npz(**arrays):
    return saved(lambda stream: np.savez_compressed(stream, **arrays))


@pytest.mark.parametrize("name", ["plain.mat", "packed.mat", "old.mat", "new.mat"])
def test_mat(file, name):
    table = read_table(file(SAMPLES[name], name))
    assert table.matrix.tolist() == np.arange(12).reshape(4, 3).tolist()
    assert (cells(table)["y"], table.outputs, table.named) == ([0, 1, 1, 0], 1, False)


def test_mat_with_a_sparse_matrix_and_a_row_of_labels(file):
    arrays = {"X": sparse.eye(3).tocsc(), "y": np.array([1, 2, 3]), "notes": {"a": 1}}
    table = read_table(file(saved(lambda stream: savemat(stream, arrays))))
    assert cells(table) == {"x1": [1, 0, 0], "x2": [0, 1, 0], "x3": [0, 0, 1], "y": [1, 2, 3]}


@pytest.mark.slow
def test_damage_that_would_crash_a_library_is_caught_first(file):
    mat = SAMPLES["plain.mat"]
    for data in (mat.replace(b"X\0\0\0\x09", b"X\0\0\0\xf9"), b"\xd0\xcf\x11\xe0" + mat):
        with pytest.raises(SpecError, match="damaged"):
            read_table(file(data))


def test_octave_text(file):
    path = file(SAMPLES["octave.mat"], "any.txt")
    assert cells(read_table(path)) == {"x1": [1, 4], "x2": [2, None], "x3": [3, 6], "y": [7, 8]}
    assert list(read_arrays(path)) == ["X", "y"]
    with pytest.raises(SpecError, match="2 x 3"):
        read_arrays(file(SAMPLES["octave.mat"].replace(b" 1 2 3\n", b"")))


def test_plain_arrays(file):
    assert read_arrays(file(b"% weights\n1, 2\n3 4\n", "w.txt"))["w"].tolist() == [[1, 2], [3, 4]]
    assert read_arrays(file(SAMPLES["one.npy"], "w.npy"))["w"].shape == (4, 3)
    with pytest.raises(SpecError, match=r":3: .*'x' is not a number"):
        read_arrays(file(b"1 2\n\n3 x\n"))


def test_choice_of_arrays(file):
    images, labels = np.zeros((3, 2, 2), np.uint8), np.array(["a", "b", "a"])
    table = read_table(file(npz(x_train=images, y_train=labels)))
    assert (table.matrix.shape, table.matrix.dtype, cells(table)["y"]) == ((3, 4), np.uint8, list("aba"))
    assert read_table(file(npz(X=images, other=labels))).outputs == 0
    two = file(npz(Xa=images, ya=labels, Xb=images[:1], yb=labels[:1]))
    assert read_table(two, Reading(arrays=("Xb", "yb"))).rows == 1
    for arrays, cause in [((), "arrays Xa, ya"), (("Xc",), "no array Xc"), (("Xa", "yb"), "shape")]:
        with pytest.raises(SpecError, match=cause):
            read_table(two, Reading(arrays=arrays))


def test_pickles_are_never_loaded(file):
    with pytest.raises(SpecError, match="pickled"):
        read_table(file(npz(X=np.array([{}, {}]))))


def test_fann(file):
    table = read_table(file(b"2 2 2\r\n0 1 \r\n1 0\r\n\r\n1 1\r\n0 1\r\n"))
    assert cells(table) == {"x1": [0, 1], "x2": [1, 1], "y1": [1, 0], "y2": [0, 1]}
    assert (table.outputs, table.place(1).line) == (2, 5)
    for text, cause in [(b"3 2 1\n0 1\n1\n", ":1: .*promises 3"), (b"2 2 1\n0 1\n1\n1\n0\n", ":4: .*1 cell")]:
        with pytest.raises(SpecError, match=cause):
            read_table(file(text))


def test_parquet(file, monkeypatch):
    monkeypatch.setattr(parquet, "_BATCH_CELLS", 1)
    monkeypatch.setattr(parquet, "_FEWEST_ROWS", 2)
    frame = pa.table(
        {
            "id": [2**60 + 1, 5, None],
            "code": ["007", "1.50", "x"],
            "flag": [True, None, False],
            "price": [decimal.Decimal("1.50"), None, decimal.Decimal("2.00")],
            "day": [datetime.datetime(2024, 1, 31), None, datetime.datetime(2024, 2, 1, 10)],
            "kind": pa.array(["a", None, "b"]).dictionary_encode(),
            "__index_level_0__": [7, 8, 9],
        }
    )
    path = file(saved(lambda stream: pq.write_table(frame, stream)))
    table = read_table(path)
    assert cells(table) == {
        "id": [2.0**60, 5, None],
        "code": ["007", "1.50", "x"],
        "flag": ["True", None, "False"],
        "price": [1.5, None, 2],
        "day": ["2024-01-31", None, "2024-02-01 10:00:00"],
        "kind": ["a", None, "b"],
    }
    assert table.columns["day"].dates
    first, second = stream_table(io.BytesIO(path.read_bytes()))
    assert verbatim(first, "id").to_pylist() == [str(2**60 + 1), "5"]
    assert str(second.place(0)) == "standard input, row 3"


def test_excel(file):
    rows = [
        [],
        [None, "Title"],
        [None, "tiny", "text", "day", "flag", "ratio", "word", None],
        [None, 1.234567890123e-12, "007", datetime.date(2024, 1, 31), True, "#DIV/0!", "null"],
        [],
        [None, 1 / 3, "1,5", datetime.datetime(2024, 2, 1, 10), False, 2, "NA"],
        [None, 5, 1.234, None, None, "#N/A", "None"],
    ]
    table = read_table(file(workbook(Notes=[["Read me"]], Data=rows)))
    assert cells(table) == {
        "tiny": [1.234567890123e-12, pytest.approx(1 / 3, rel=1e-15), 5],
        "text": [7, 1.5, 1.234],
        "day": ["2024-01-31", "2024-02-01 10:00:00", None],
        "flag": ["TRUE", "FALSE", None],
        "ratio": ["#DIV/0!", "2", "#N/A"],
        "word": ["null", None, "None"],
    }
    assert [table.place(row).line for row in range(3)] == [4, 6, 7]
    assert verbatim(table, "text").to_pylist() == ["007", "1,5", "1.234"]


def test_thousands_points_in_a_workbook_of_decimal_commas(file):
    rows = [["length", "mass", "stored"], ["39,1", "3.750", 1.234], ["34,5", "3.475", 2.5]]
    found = cells(read_table(file(workbook(Data=rows))))
    assert found == {"length": [39.1, 34.5], "mass": [3750, 3475], "stored": [1.234, 2.5]}


def test_choice_of_sheet(file):
    path = file(workbook(Q1=[["a", "b"], [1, 2]], Q2=[["c", "d"], [3, 4]]))
    assert list(read_table(path).columns) == ["a", "b"]
    assert list(read_table(path, Reading(sheet="q2")).columns) == ["c", "d"]
    assert list(read_table(path, known=("d",)).columns) == ["c", "d"]
    with pytest.raises(SpecError, match='no sheet "Totals"'):
        read_table(path, Reading(sheet="Totals"))


def far_corner():
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1000000"] = 1
    return saved(book.save)


def promised_npz():
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive, archive.open("X.npy", "w") as member:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**9, 10)}
        np.lib.format.write_array_header_1_0(member, header)
    return stream.getvalue()


@pytest.mark.parametrize(
    "make",
    [
        far_corner,
        promised_npz,
        lambda: gzip.compress(b"0,0\n" * 3_000_000),
        lambda: b"0,0\n" * 3_000_000,
        lambda: saved(lambda s: savemat(s, {"X": np.zeros((3000, 1000))}, do_compression=True)),
        lambda: saved(lambda s: pq.write_table(pa.table({"a": np.zeros(3_000_000)}), s)),
    ],
)
@pytest.mark.slow
def test_what_would_not_fit_in_memory_is_refused(file, monkeypatch, make):
    monkeypatch.setattr(memory, "available_memory", lambda: 20 * 2**20)
    with pytest.raises(SpecError, match=r"(?s)needs about .*(--scheduler|stray cells)"):
        read_table(file(make()))


def test_the_tightest_cgroup_cap_counts(tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "a/b/memory.max").write_text("max\n")
    (tmp_path / "a/memory.max").write_text("1000\n")
    (tmp_path / "a/memory.stat").write_text("anon 300\nfile 600\n")
    (tmp_path / "self").write_text("0::/a/b\n")
    assert list(memory._left_in_cgroups(tmp_path, tmp_path / "self")) == [700]
    assert memory.available_memory() > 0


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.slow
def test_a_damaged_file_gives_a_table_or_a_spec_error(file, name):
    chance = random.Random(name)
    assert read_table(file(SAMPLES[name], name)).rows
    for _ in range(25):
        for fault in exercise(file(mutated(SAMPLES[name], chance), name)):
            assert name in fault.diagnostics[0].span.file


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((f"course/ex{n}.txt", {"header": None}) for n in ("1data1", "1data2", "2data1", "2data2")),
        *((f"raw/{n}.csv", {}) for n in ("penguins", "penguins_raw", "titanic-train", "titanic-test")),
        ("raw/winequality-red.csv", {"sep": ";"}),
        ("raw/iris.data", {"header": None}),
        ("raw/adult.data", {"header": None}),
        ("raw/adult.test", {"header": None, "skiprows": 1}),
        ("raw/auto-mpg.data", {"header": None, "sep": r"\s+"}),
        ("raw/ENB2012_data.xlsx", None),
    ],
)
@pytest.mark.slow
def test_real_tables_agree_with_pandas(shared_data, name, options):
    path = shared_data / name
    if options is None:
        frame = pd.read_excel(path).dropna(how="all").dropna(how="all", axis=1)
    else:
        frame = pd.read_csv(path, na_values="?", skipinitialspace=True, **options)
    expected = [
        [
            None if pd.isna(cell) else cell.strip() if isinstance(cell, str) else cell
            for cell in column.tolist()
        ]
        for _, column in frame.items()
    ]
    assert list(cells(read_table(path)).values()) == expected


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("raw/robot.train", (374, 51, 3)),
        ("raw/robot.test", (594, 51, 3)),
        ("raw/two-spiral.train", (193, 3, 1)),
        ("course/ex5data1.mat", (12, 2, 1)),
        ("course/ex6data2.mat", (863, 3, 1)),
    ],
)
def test_real_pairs(shared_data, name, shape):
    table = read_table(shared_data / name)
    assert (table.rows, len(table.columns), table.outputs) == shape


def test_real_arrays(shared_data):
    binary, text = (read_arrays(shared_data / f"course/ex4weights{end}") for end in (".mat", "-octave.txt"))
    for name in ("Theta1", "Theta2"):
        np.testing.assert_allclose(text[name], binary[name], rtol=1e-14)
    angles = read_arrays(shared_data / "raw/testhdf5_7.4_GLNX86.mat")["testdouble"]
    np.testing.assert_allclose(angles, [np.arange(9) * np.pi / 4])
    digits = read_table(shared_data / "mnist.npz", Reading(arrays=("x_test", "y_test"))).matrix
    assert (digits.shape, digits.dtype) == ((10_000, 784), np.uint8)
