"""`eval OLD NEW`, `predict --derivatives`, and `decide` for several outputs."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

from nnspec import load

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=80)


@pytest.mark.parametrize(("slope", "better"), [(2.0, "new"), (0.99, "old"), (-3.0, "old"), (3.0, None)])
def test_the_interval_is_that_of_a_paired_t_test(nnspec, write, slope, better):
    y = 2 * X + np.random.default_rng(1).normal(size=80)
    pd.DataFrame({"x": X, "y": y}).to_csv("rows.csv", index=False)
    for name, weight in (("old.nn", 1), ("new.nn", slope)):
        write(name, f"inputs x; outputs y; layers 1 -> 1 linear; weights [0 {weight}]")
    found = nnspec("eval", "old.nn", "new.nn", "--data", "rows.csv", "--json").objects[1]["comparison"]
    interval = ttest_rel((y - slope * X) ** 2, (y - X) ** 2).confidence_interval()
    assert np.multiply(found["interval"], found["old"] + found["new"]) == pytest.approx(interval)
    assert found["better"] == better
    words = f"The {better} model" if better else "cannot tell"
    assert words in nnspec("eval", "old.nn", "new.nn", "--data", "rows.csv").out


def test_predict_adds_the_derivatives(nnspec, write):
    write("m.nn", "formula y = k * x^2; parameter k = 3")
    ran = nnspec("predict", "m.nn", write("rows.csv", "x\n2\n-5\n"), "--derivatives")
    assert pd.read_csv(io.StringIO(ran.out)).to_dict("list") == {"y": [12, 75], "d(y)/d(x)": [12, -30]}


@pytest.mark.slow
def test_each_output_gets_its_own_threshold(nnspec, write):
    x, noise = np.random.default_rng(0).normal(size=(2, 1500, 2))
    rows = pd.DataFrame(np.where(x + noise > 1, "yes", "no"), columns=["late", "lost"])
    rows.assign(a=x[:, 0], b=x[:, 1]).to_csv("rows.csv", index=False)
    aims = 'decide late "yes" recall 95%; decide lost "yes" recall 40%'
    write("m.nn", f'data "rows.csv"; outputs late, lost; {aims}; layers 2 -> 2; train lbfgs')
    decisions = nnspec("train", "m.nn", "--json").objects[0]["decisions"]
    model = load("m.trained.nn").model()
    flagged, chances = model.predict(x) == "yes", model.predict_proba(x)
    assert [each.tolist() for each in model.classes] == [["no", "yes"]] * 2
    for place, (name, recall) in enumerate({"late": 0.95, "lost": 0.4}.items()):
        assert np.array_equal(flagged[:, place], chances[place][:, 1] >= decisions[name]["above"])
        assert flagged[rows[name] == "yes", place].mean() == pytest.approx(recall, abs=0.07)
