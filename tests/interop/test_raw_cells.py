"""Python, ONNX and C give one answer for cells as a file has them."""

import numpy as np
import pandas as pd
import pytest
from compiled import build, printed_rows, printing
from exported import onnx_session, run, run_onnx

import nnspec
from nnspec.api.model import export

pytestmark = [pytest.mark.filterwarnings("ignore::nnspec.DataWarning"), pytest.mark.slow]


def trained(folder, rows, more=""):
    rows.to_csv(folder / "rows.csv", index=False)
    spec = nnspec.parse(f'data "rows.csv"; layers auto -> auto; {more}; train lbfgs', folder)
    spec.train().save(folder / "m.nn")
    return nnspec.load(folder / "m.nn").model()


def every_answer(model, X, folder):
    export(model, folder / "m.h")
    _, [in_c] = printed_rows(model, X, "m", run(folder, build(folder, ["m"], printing("m", X))))
    _, [in_onnx] = run_onnx(onnx_session(model, folder / "m.onnx"), X)
    return [list(answers) for answers in (model.predict(X), in_c, in_onnx)]


def test_labels_that_hold_a_number_and_a_unit_are_matched_as_written(tmp_path):
    labels = ["< 1 year", "1 year", "2 years", "5 years", "10+ years"]
    model = trained(tmp_path, pd.DataFrame({"tenure": labels * 8, "y": [0.5, 10.5, 20.5, 30.5, 40.5] * 8}))
    X = pd.DataFrame({"tenure": ["5 years", "5 years ", "10+ Years", "< 1 year", "5years", "2"]})
    for answers in every_answer(model, X, tmp_path):
        assert answers == pytest.approx([30.5, 30.5, 40.5, 0.5, 30.5, 20.5], abs=0.1)


def test_labels_come_back_as_the_training_file_spelled_them(tmp_path):
    rows = pd.DataFrame({"version": ["1.1", "1.10", "01"] * 9, "dose": ["5 mg", "10 mg", "20 mg"] * 9})
    model = trained(tmp_path, rows, "column version categories; column dose categories")
    assert every_answer(model, rows[["version"]][:3], tmp_path) == [["5 mg", "10 mg", "20 mg"]] * 3


def test_an_export_says_how_it_takes_units_and_dates_and_then_agrees(tmp_path):
    days, mass = np.arange(19000, 19060), np.arange(60) % 11
    dates = np.array(days, "datetime64[D]").astype(str)
    rows = pd.DataFrame(
        {"sold": dates, "mass": [f"{n} kg" for n in mass], "share": [f"{n % 9}%" for n in days]}
    )
    model = trained(tmp_path, rows.assign(y=days % 7 + mass + days % 9 + 0.5))
    X = pd.DataFrame({"sold": days, "mass": mass, "share": days % 9 / 100})
    for name in ("m.h", "m.onnx", "m.npz"):
        notes = " ".join(export(model, tmp_path / name))
        assert all(
            words in notes for words in ("days since 1970", 'mass as a bare number, in "kg"', "0.5 for 50%")
        )
    _, [in_c] = printed_rows(model, rows, "m", run(tmp_path, build(tmp_path, ["m"], printing("m", X))))
    _, [in_onnx] = run_onnx(onnx_session(model, tmp_path / "m.onnx"), X)
    np.testing.assert_allclose([in_c, in_onnx], [model.predict(rows)] * 2, atol=1e-4)
