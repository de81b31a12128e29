import numpy as np
import pytest

import nnspec as library

NO_ROWS = ("ex4weights.mat", "ex4weights-octave.txt", "testhdf5_7.4_GLNX86.mat")


def test_the_starter_runs_as_it_is_and_is_never_overwritten(nnspec, folder):
    assert nnspec("new", "penguins.csv", "--output", "SPECIES").status == 0
    text = (folder / "penguins.nn").read_text()
    statements = [line for line in text.splitlines() if line and not line.startswith("#")]
    assert statements == ['data "penguins.csv"', "outputs species", "test 20%", "train"]
    assert nnspec("run", "penguins.nn", "--json").objects[0]["metrics"]["test"]["accuracy"] > 0.9
    assert nnspec("new", "penguins.csv").status == 2 and (folder / "penguins.nn").read_text() == text


@pytest.mark.parametrize(
    ("header", "row", "wanted"),
    [
        ("", "{n}.5,{k}.1,car {n}", "outputs 1"),
        ("a,rating\n", "{n}.5,{k}", "column rating quantity"),
        ("a,class\n", "{n}.5,{k}", "column class categories"),
        ("a,Y1,Y2\n", "{k},{n}.5,{n}.1", "outputs Y1, Y2"),
        ("a,target,b\n", "{k},{n}.5,{n}.1", "outputs target"),
        ('a,"it\'s ""x"""\n', '{n}.5,"line\ntrain {k}"', 'outputs "it\'s ""x"""'),
    ],
)
def test_the_guess_suits_the_file(nnspec, write, folder, header, row, wanted):
    write("rows.csv", header + "".join(row.format(n=n, k=n % 4) + "\n" for n in range(60)))
    (folder / "sub").mkdir()
    assert nnspec("new", "rows.csv", "-o", "sub/s.nn").status == 0
    assert wanted in (folder / "sub/s.nn").read_text().splitlines()
    assert library.load("sub/s.nn").dataset().test.rows == 12


def test_arrays_named_for_training_and_testing_are_found(nnspec):
    x = np.random.default_rng(0).normal(size=(30, 2))
    np.savez("d.npz", x_train=x[:20], y_train=x[:20, 0], x_test=x[20:], y_test=x[20:, 0])
    nnspec("new", "d.npz")
    dataset = library.load("d.nn").dataset()
    assert (dataset.train.rows, dataset.test.rows) == (20, 10)


def test_a_wrong_column_writes_nothing(nnspec, folder):
    ran = nnspec("new", "penguins.csv", "--output", "specie")
    assert ran.status == 2 and "did you mean `species`" in ran.err and not (folder / "penguins.nn").exists()


def test_every_real_file_gets_a_spec_that_suits_it(nnspec, shared_data):
    files = [*shared_data.glob("raw/*"), *shared_data.glob("course/*")]
    for number, file in enumerate(each for each in files if each.name not in NO_ROWS):
        assert nnspec("new", file, "-o", f"{number}.nn").status == 0, file
        assert library.load(f"{number}.nn").model().weights, file
