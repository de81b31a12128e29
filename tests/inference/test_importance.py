import itertools
import math

import numpy as np
import pandas as pd
import pytest

import nnspec
from nnspec.inference import importance

RANDOM = np.random.default_rng(0)
ROWS = pd.DataFrame(RANDOM.normal(size=(60, 3)), columns=["a", "b", "idle"])
ROWS["town"] = RANDOM.choice(["Ash", "Elm", "Oak"], 60)
Y = pd.Series(3 * ROWS.a + ROWS.a * ROWS.b + 2 * (ROWS.town == "Elm"), name="y")
BLEND = "column a bins 4; layers auto -> 6 tanh -> auto; regularize l2 0.1; train lbfgs epochs 60 average 2"


def shapley(predict, rows, row):
    """By the definition, with whole tables."""
    count = len(rows.columns)

    def worth(kept):
        return predict(rows.assign(**{name: rows[name][row] for name in kept})).mean()

    return {
        name: sum(
            (worth([*kept, name]) - worth(kept)) / (count * math.comb(count - 1, size))
            for size in range(count)
            for kept in itertools.combinations(rows.columns.drop(name), size)
        )
        for name in rows
    }


@pytest.fixture(scope="module")
def model():
    return nnspec.parse(BLEND).train(ROWS, Y)


def test_columns_are_ranked_under_their_own_names(model):
    found = model.explain(ROWS)
    assert list(found["importance"]) in (["a", "town", "b", "idle"], ["a", "b", "town", "idle"])
    town = found["effects"]["town"]
    assert town["values"] == ["Ash", "Elm", "Oak"]
    wanted = [model.predict(ROWS.assign(town=each)).mean() for each in town["values"]]
    np.testing.assert_allclose(town["predictions"], wanted)


def test_the_importance_of_a_lines_column_is_its_slope_times_its_mean_gap():
    line = nnspec.parse("inputs a, b; outputs y; layers 2 -> 1 linear; weights [1 -3 0]").model()
    gap = np.abs(np.subtract.outer(ROWS.a.to_numpy(), ROWS.a.to_numpy())).mean()
    assert line.explain(ROWS)["importance"] == pytest.approx({"a": 3 * gap, "b": 0})


@pytest.mark.filterwarnings("ignore::nnspec.DataWarning")
@pytest.mark.parametrize("text", [BLEND, "polynomial 2; layers auto -> 1 linear; train lbfgs"])
@pytest.mark.slow
def test_contributions_are_the_shapley_values(text):
    model = nnspec.parse(text).train(ROWS, Y)
    why = model.explain(ROWS, row=7)
    assert why["exact"] and why["contributions"] == pytest.approx(shapley(model.predict, ROWS, 7), abs=1e-9)
    assert (why["base"], why["prediction"]) == pytest.approx(
        (model.predict(ROWS).mean(), model.predict(ROWS)[7])
    )


def test_sampled_contributions_are_near_the_exact_ones_and_still_add_up(model, monkeypatch):
    exact = model.explain(ROWS, row=7)
    monkeypatch.setattr(importance, "_WORK", 2.5e7)
    why = model.explain(ROWS, row=7)
    assert not why["exact"] and why["contributions"] == pytest.approx(exact["contributions"], abs=0.05)
    assert why["base"] == pytest.approx(exact["base"])
    assert why["base"] + sum(why["contributions"].values()) == pytest.approx(model.predict(ROWS)[7])


@pytest.mark.filterwarnings("ignore::nnspec.DataWarning")
@pytest.mark.slow
def test_a_class_is_explained_by_its_probability():
    model = nnspec.parse(BLEND.replace("auto;", "3 softmax;")).train(
        ROWS, pd.cut(Y, [-99, -1, 2, 99], labels=["low", "mid", "top"]).astype(str)
    )
    assert model.explain(ROWS, row=0)["of"] == f"p(y={model.predict(ROWS)[0]})"
    wanted = shapley(lambda rows: model.outputs(rows)[:, 1], ROWS, 0)
    assert model.explain(ROWS, row=0, of="mid")["contributions"] == pytest.approx(wanted, abs=1e-9)
    assert next(iter(model.explain(ROWS)["importance"])) == "a"


@pytest.mark.parametrize(
    ("rows", "options", "said"),
    [
        (ROWS, {"row": 60}, "no row 60"),
        (ROWS[:1], {}, "needs several"),
        (ROWS, {"of": "z"}, 'name one of "y"'),
    ],
)
def test_refusals(model, rows, options, said):
    with pytest.raises(nnspec.SpecError, match=said):
        model.explain(rows, **options)
