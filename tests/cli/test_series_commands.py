"""`predict`, `eval`, `explain` and `report` under `forecast` and `window`."""

import io

import numpy as np
import pandas as pd
import pytest
from logs import gestures, sales

from nnspec import load

pytestmark = pytest.mark.slow


def test_a_forecast_from_the_file_to_the_report(nnspec, write, folder):
    rows = sales(3).replace({"s1": "=1+1"})
    rows.to_csv("rows.csv", index=False, sep=";", decimal=",", date_format="%Y-%m")
    write("m.nn", 'data "rows.csv"; series by store; order by date; forecast 2; test 10%; train')
    assert "the seasonal naive forecast is off by" in nnspec("train", "m.nn").out
    assert nnspec("check", "m.trained.nn").status == 0
    found = pd.read_csv(io.StringIO(nnspec("predict", "m.trained.nn", "rows.csv", "--interval", "80%").out))
    assert list(found) == ["store", "date", "sales", "sales_low", "sales_high"]
    assert found[["store", "date"]][2:4].to_numpy().tolist() == [["'=1+1", "2021-01"], ["'=1+1", "2021-02"]]
    np.testing.assert_allclose(found.sales, load("m.trained.nn").model().predict(rows).sales, 1e-6)

    write("more.csv", (folder / "rows.csv").read_text() + "s2;2021-02;\n;;\ns0;2021-01;\n")
    asked = pd.read_csv(io.StringIO(nnspec("predict", "m.trained.nn", "more.csv").out))
    assert asked.to_dict("list") == found.iloc[[5, 0], :3].to_dict("list")
    assert nnspec("explain", "m.trained.nn", "more.csv", "--row", len(rows) + 1).status == 0
    assert "may have seen" in nnspec("eval", "m.trained.nn", "--data", "rows.csv").out
    pair = nnspec("eval", "m.trained.nn", "m.trained.nn", "--data", "rows.csv", "--json").objects[1]
    assert (pair["comparison"]["measure"], pair["comparison"]["difference"]) == ("mae", 0)
    assert nnspec("report", "m.nn").status == 0
    assert (folder / "m.html").read_text(encoding="utf-8").count("Forecast of store") >= 3
    assert "no export can hold `forecast`" in nnspec("export", "m.trained.nn", "-o", "m.h").err


def test_a_window_has_a_line_for_each_row(nnspec, write):
    rows = gestures(12, 80)
    rows.to_csv("rows.csv", index=False)
    write(
        "m.nn",
        'data "rows.csv"; series by take; order by t; window 30; layers auto -> 3 softmax; train lbfgs',
    )
    assert nnspec("train", "m.nn").status == 0
    found = pd.read_csv(io.StringIO(nnspec("predict", "m.trained.nn", "rows.csv").out))
    assert found.gesture.fillna("").tolist() == rows.gesture.where(rows.t >= 29, "").tolist()
    kept = nnspec("predict", "m.trained.nn", "rows.csv", "--keep", "t", "--scores").out.splitlines()
    assert kept[1] == "0,,,," and kept[30].startswith("29,slow,")
    assert "no whole window" in nnspec("explain", "m.trained.nn", "rows.csv", "--row", 29).err
    assert nnspec("train", "m.trained.nn", "--data", "rows.csv").status == 0
    assert nnspec("report", "m.nn").status == 0
