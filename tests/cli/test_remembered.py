"""A model remembers its training file's encoding, and the column that ordered its rows."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

import nnspec
from nnspec.cli.app import call
from tests.exported import onnx_session, run_onnx

pytestmark = pytest.mark.slow
LINE = "layers auto -> 1 linear; train lbfgs"


@pytest.mark.parametrize(("encoding", "name"), [("cp1252", "µS"), ("gbk", "温度"), ("utf-16-le", "x")])
def test_a_model_reads_files_like_its_own_and_in_utf8(tmp_path, capsys, encoding, name):
    text = f"{name},y\n" + "".join(f"{n % 37}.5,{2 * (n % 37) + 1}.25\n" for n in range(60))
    (tmp_path / "own.csv").write_text(text, encoding)
    (tmp_path / "utf8.csv").write_text(text, "utf-8")
    (tmp_path / "s.nn").write_text(f'data "own.csv" encoding "{encoding}"; {LINE}')
    assert call(["train", str(tmp_path / "s.nn")]) == 0
    capsys.readouterr()
    for file in ("own.csv", "utf8.csv"):
        assert call(["predict", str(tmp_path / "s.trained.nn"), str(tmp_path / file)]) == 0
        assert float(capsys.readouterr().out.split()[1]) == pytest.approx(1.25, abs=0.01)
        assert call(["eval", str(tmp_path / "s.trained.nn"), "--data", str(tmp_path / file)]) == 0
        capsys.readouterr()


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_the_first_accent_may_come_late(tmp_path, capsys, encoding):
    model = 'encoding "cp1252"; inputs town; outputs y; column town categories ["a", "é"]; '
    (tmp_path / "m.nn").write_text(model + "layers 2 -> 1 linear; weights [0 0 7]", "utf-8")
    (tmp_path / "new.csv").write_text("town\n" + "a\n" * 100_000 + "é", encoding)
    assert call(["predict", str(tmp_path / "m.nn"), str(tmp_path / "new.csv")]) == 0
    assert float(capsys.readouterr().out.split()[-1]) == 7


def test_later_values_of_the_ordering_column_are_not_out_of_range():
    rows = {"t": np.arange(60) * 1.5, "x": np.arange(60) % 7 / 3}
    model = nnspec.parse(f"order by t; {LINE}").train(rows, rows["t"] / 7 + rows["x"])
    model, later = nnspec.parse(model.text()).model(), rows | {"t": rows["t"] + 1000}
    model.predict(later)  # a warning would be an error
    assert set(model.flags(later)) == {""} and not model.drift(later)


def test_whole_months_of_days_with_no_year_are_dates():
    days = [f"{date(2023, 1, 1) + timedelta(n):%b-%d}" for n in range(90)]
    model = nnspec.parse(LINE).train({"day": days}, np.arange(90) / 4)
    assert model.predict({"day": ["Apr-01"]})[0] == pytest.approx(22.5, abs=0.01)


def test_an_export_gives_no_number_for_a_missing_part_of_a_date(tmp_path):
    days = pd.date_range("2020-01-01", periods=200, freq="5D")
    rows = pd.DataFrame({"sold": days, "day": days.day})
    model = nnspec.parse("layers auto -> 4 relu -> 1 linear; train lbfgs epochs 5").train(
        rows, np.arange(200) / 7
    )
    given = pd.DataFrame({"sold": [18262.0] * 2, "day": [1, np.nan]})
    _, [found] = run_onnx(onnx_session(model, tmp_path / "m.onnx"), given)
    np.testing.assert_allclose(found.ravel(), [model.predict(rows)[0], np.nan], rtol=1e-4)
