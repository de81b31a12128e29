from dataclasses import replace

import numpy as np
import pytest
from tabular import (
    column_of,
    csv_text,
    dataset_in,
    dataset_of,
    encoder_of,
    rows,
    saved,
)

from nnspec.dataset import fit_pipeline, folds, hold_out, prepare, rejoin
from nnspec.ir.spec import Folds, Share, Sources
from nnspec.support.diagnostics import SpecError
from nnspec.support.findings import notes_of
from nnspec.tables.formats.objects import from_python

X = np.c_[np.arange(100.0), np.arange(100.0) ** 2]
SORTED = np.repeat(["a", "b", "c", "d"], [60, 30, 8, 2])


@pytest.mark.parametrize("seed", range(5))
def test_a_file_sorted_by_class_has_every_class_on_both_sides(seed):
    dataset = dataset_of(f"test 20%; seed {seed}", X, SORTED)
    assert sorted(rows(dataset.train) + rows(dataset.test)) == list(range(100))
    counts = np.unique(SORTED[rows(dataset.test)], return_counts=True)[1]
    assert counts.sum() == 20 and len(counts) == 4 and np.abs(counts - [12, 6, 1.6, 0.4]).max() <= 1


def test_the_seed_alone_decides_the_split():
    first, again, other = (rows(dataset_of(f"test 20%; seed {seed}", X, SORTED).test) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("test", ["", "test 20%", "test last 20%"])
def test_holding_out_later_equals_a_validate_line(test):
    y = np.tile(list("abc"), 34)[:100]
    stated = dataset_of(f"{test}; validate 15%", X, y)
    later = hold_out(dataset_of(f"{test}; seed 0", X, y), Share(0.15))
    assert rows(stated.validate) == rows(later.validate)
    assert fit_pipeline(stated).pipeline == fit_pipeline(later).pipeline


def test_after_test_last_everything_is_in_order():
    dataset = dataset_of("test last 20%; validate 25%", X, X[:, 1] / 3)
    assert rows(dataset.train) + rows(dataset.validate) + rows(dataset.test) == list(range(100))
    assert (dataset.train.rows, dataset.validate.rows) == (60, 20)
    parts = folds(rejoin(dataset), 3)
    assert [(fold.train.rows, rows(fold.validate)) for fold in parts] == [
        (start, list(range(start, start + 20))) for start in (20, 40, 60)
    ]


def test_folds_are_stratified_cover_each_row_once_and_learn_their_own_encodings():
    dataset = dataset_of("validate 5 folds", X, SORTED)
    assert dataset.validate is None
    parts = folds(dataset, 5)
    assert sorted(row for fold in parts for row in rows(fold.validate)) == list(range(100))
    for fold in parts:
        assert (SORTED[rows(fold.validate)] == "a").sum() == 12
        assert column_of(fold, "x2").fill == np.median(X[rows(fold.train), 1])
        assert fit_pipeline(fold).network.sizes == (2, 4)


def test_a_class_of_one_row_stays_in_training_and_does_not_break_folds():
    y = ["rare", *["a", "b"] * 49, "a"]
    dataset = dataset_of("test 50%", X, y)
    assert 0 in rows(dataset.train)
    assert sum(len(encoder_of(fold).examples(fold.validate, "float32")) for fold in folds(dataset, 4)) == 50


def test_too_few_rows_are_refused():
    with pytest.raises(SpecError, match="no row of the 2 can be spared"):
        dataset_of("test 20%", X[:2], ["a", "b"])
    with pytest.raises(SpecError, match="3 training rows cannot make 5 folds"):
        folds(dataset_of("seed 0", X[:3], ["a", "b", "a"]), 5)


def test_rejoining_restores_the_source(tmp_path):
    text = csv_text(size=X[:, 1], colour=["r", "g", "", "b"] * 25, y=["01", "02"] * 50)
    for whole in (dataset_in(tmp_path, 'data "f.csv"', f=text), dataset_of("seed 0", X, SORTED)):
        again = rejoin(hold_out(whole, Share(0.3)))
        assert again.validate is None and again.train.place(57) == whole.train.place(57)
        assert fit_pipeline(again) == fit_pipeline(whole)
        before, after = (encoder_of(whole).examples(each.train, "float64") for each in (whole, again))
        np.testing.assert_array_equal(before.inputs, after.inputs)
        np.testing.assert_array_equal(before.targets, after.targets)


def test_a_validation_file_rejoins_after_the_training_rows(tmp_path):
    files = {"f": "a,c,y\n1.5,r,0\n2,g,1\n", "v": "Y,C,A\n1,b,7\n"}
    dataset = rejoin(dataset_in(tmp_path, 'data "f.csv"; validate "v.csv"; scale none', **files))
    inputs = encoder_of(dataset).units(dataset.train, "float64")
    assert inputs.tolist() == [[1.5, 0, 0, 1], [2, 0, 1, 0], [7, 1, 0, 0]]


@pytest.mark.parametrize("test", ["test 20%", "test last 20%"])
def test_nothing_is_decided_or_learned_from_test_rows(test):
    y = np.arange(100) % 2
    columns = {
        "size": X[:, 1].copy(),
        "colour": np.array(["red", "green"] * 50),
        "late": np.full(100, np.nan),
    }
    first = dataset_of(test, columns, y)
    expected, held = fit_pipeline(first).pipeline, rows(first.test)
    columns["size"][held], columns["colour"][held], columns["late"][held] = 1e9, "RED", 3
    assert fit_pipeline(dataset_of(test, columns, y)).pipeline == expected


def test_a_validation_file_needs_the_weights_to_rejoin_but_not_the_groups(tmp_path):
    files = {"f": "g,a,y\n1,1.5,0\n1,2,1\n2,3,0\n3,4,1\n", "v": "a,y\n7,1\n"}
    assert (
        len(folds(rejoin(dataset_in(tmp_path, 'data "f.csv"; validate "v.csv"; group by g', **files)), 2))
        == 2
    )
    with pytest.raises(SpecError, match=r"v\.csv has no column g to weigh by"):
        rejoin(dataset_in(tmp_path, 'data "f.csv"; validate "v.csv"; weigh by g'))


def test_a_test_file_inherits_reading_options_but_not_skip(tmp_path):
    files = {"f": "junk\na|y\n1,5|0\n2,5|1\n", "t": "a|y\n1,250|0\n-9|1\n"}
    spec = 'data "f.csv" separator "|" decimal "," skip 1 missing -9; test "t.csv"; scale none'
    dataset = dataset_in(tmp_path, spec, **files)
    assert encoder_of(dataset).units(dataset.test, "float64").tolist() == [[1.25], [2]]


@pytest.mark.parametrize(
    "sources", [Sources(test=Share(0.2)), Sources(validate=Share(0.2)), Sources(validate=Folds(3))]
)
def test_no_random_share_is_held_out_from_a_trained_model(sources):
    model = replace(saved(dataset_of("seed 0", X, SORTED)), sources=sources)
    dataset = prepare(model, from_python(X, SORTED))
    assert (dataset.train.rows, dataset.validate, dataset.test) == (100, None, None)
    assert dataset.validation is None and "give a test file" in notes_of(dataset.findings)[0]


def test_too_few_groups_for_the_folds_are_told_how_many_they_give():
    X = {"k": [n % 3 for n in range(30)], "a": [n / 7 for n in range(30)], "y": [n / 3 for n in range(30)]}
    with pytest.raises(SpecError, match=r"(?s)cannot give 5 folds\n.*fix: write `validate 3 folds`"):
        folds(dataset_of("group by k; validate 5 folds", X), 5)
    assert len(folds(dataset_of("group by k; validate 3 folds", X), 3)) == 3
