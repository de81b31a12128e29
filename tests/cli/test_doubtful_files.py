"""Files in which a name, a spelling or a coincidence could cost rows or change a value."""

import numpy as np
import pandas as pd
import pytest
from tabular import csv_text, dataset_in

import nnspec
from nnspec.dataset.starter import starter_text
from nnspec.ir.spec import File

LINE = "layers auto -> 1 linear; train lbfgs"
A, B = np.random.default_rng(0).normal(10, 2, (2, 120)).round(2)


def trained(folder, text, spec=LINE, options=""):
    (folder / "f.csv").write_text(text, encoding="utf-8")
    return nnspec.parse(f'data "f.csv" {options}; {spec}', folder).train()


def test_a_series_is_one_row():
    frame = pd.DataFrame({"a": A, "b": B, "y": 2 * A + B})
    both, one = (nnspec.parse(f"inputs {names}; {LINE}").train(frame) for names in ("a, b", "a"))
    assert both.predict(frame.iloc[3]) == pytest.approx([frame.y[3]], abs=1e-3)
    assert one.predict(frame.iloc[3]).tolist() == one.predict(frame[3:4]).tolist()


def test_na_is_a_category_of_a_categorical():
    frame = pd.DataFrame({"a": A, "y": pd.Categorical(np.resize(["NA", "K", "CL"], 120))})
    assert nnspec.parse("train lbfgs epochs 1").dataset(frame).schema.outputs[0].categories == (
        "CL",
        "K",
        "NA",
    )


def test_a_pupil_called_max_may_have_full_marks(tmp_path):
    marks = np.random.default_rng(1).integers(0, [10, 5, 20, 100], (13, 4))
    marks[-2:] = 10, 5, 20, 100
    text = csv_text(pupil=[*(f"P{n}" for n in range(12)), "Max"], **dict(zip("abcy", marks.T, strict=True)))
    assert dataset_in(tmp_path, f'data "f.csv"; {LINE}', f=text).train.rows == 13


def test_a_measurement_that_fixes_the_target_is_no_id(tmp_path):
    bore = np.random.default_rng(0).permutation(150)[:120] + 20
    text = csv_text(pipe_ID=bore, a=A, y=bore + A)
    assert dataset_in(tmp_path, 'data "f.csv"', f=text).schema.input_names == ("pipe_ID", "a")


@pytest.mark.parametrize("form", ["%d-%b", "%b %d"])
def test_days_with_no_year_are_dates(tmp_path, form):
    days = pd.date_range("2023-01-01", periods=120).strftime(form).tolist()
    model = trained(tmp_path, csv_text(day=days, y=np.arange(120) / 2))
    assert model.predict({"day": [days[100]]}) == pytest.approx([50], abs=0.01)


def test_a_point_is_not_taken_for_thousands_far_beyond_the_training_rows(tmp_path):
    model = trained(tmp_path, csv_text(a=A, y=A).replace(",", ";").replace(".", ","))
    with pytest.raises(nnspec.SpecError, match="decimals or thousands"):
        model.predict({"a": ["10.125"]})


def test_a_model_remembers_that_inf_is_missing(tmp_path):
    model = trained(tmp_path, csv_text(a=np.r_[np.inf, A[1:]], y=A), options='missing "inf"')
    with pytest.warns(nnspec.DataWarning, match="filled"):
        assert np.isfinite(model.predict({"a": [np.inf]})).all()


def test_words_in_rows_of_weight_0_decide_nothing(tmp_path):
    text = csv_text(a=["oops", *A[1:]], w=np.r_[0, np.ones(119)], y=["refused", *(2 * A[1:])])
    assert trained(tmp_path, text, f"weigh by w; {LINE}").predict({"a": 9}) == pytest.approx([18], abs=1e-3)


def test_new_writes_the_question_that_only_the_user_can_answer(tmp_path):
    text = csv_text(a=A, y=[f"{a} {'kg' if n % 2 else 'lb'}" for n, a in enumerate(A)])
    (tmp_path / "f.csv").write_text(text, encoding="utf-8")
    spec = starter_text(File("f.csv"), tmp_path, ["y"])
    assert "is in kg" in spec and nnspec.parse(spec, tmp_path).spec.columns.outputs == ("y",)


@pytest.mark.slow
def test_a_quantity_beside_a_class_is_fitted_as_it_would_be_alone():
    frame = pd.DataFrame({"a": A, "b": B, "p": np.exp(A / 2) / B, "k": np.where(A + B > 20, "good", "bad")})
    alone, beside = (nnspec.parse(f"inputs a, b; outputs {y}; train").train(frame) for y in ("p", "p, k"))
    assert beside.predict(frame)[:, 0].astype(float) == pytest.approx(alone.predict(frame), rel=0.01)
