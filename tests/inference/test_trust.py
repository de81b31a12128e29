import numpy as np
import pandas as pd
import pytest

import nnspec
from nnspec.inference.drift import Drift
from nnspec.tables.formats.objects import from_python


def houses(count, seed):
    random = np.random.default_rng(seed)
    columns = {
        "price": random.lognormal(12, 0.5, count),
        "income": random.exponential(40_000, count) * (random.random(count) < 0.9),
        "gain": random.exponential(900, count) * (random.random(count) < 0.1),
        "rooms": random.integers(1, 5, count),
        "warmth": random.normal(10, 5, count),
        "sold": random.integers(0, 2, count),
        "town": random.choice(["Ash", "Elm"], count),
    }
    return pd.DataFrame(columns | {"y": random.normal(size=count)})


def model_of(statements=""):
    return nnspec.parse(f"{statements}\nlayers auto -> 1 linear").model(houses(500, 0))


@pytest.mark.parametrize(
    "statements", ["", "scale none", "scale standard", "column warmth fill 0", "column price log"]
)
def test_rows_like_the_training_rows_have_not_moved(statements):
    model = model_of(statements)
    assert [model.drift(houses(count, count)) for count in (1, 5, 20, 21, 22, 25, 30, 60, 3000)] == [{}] * 9


@pytest.mark.parametrize(
    ("column", "change"),
    [
        ("price", lambda x: x / 1000),
        ("price", lambda x: x * 100),
        ("income", lambda x: x / 1000),  # still inside the training range
        ("warmth", lambda x: x * 1.8 + 32),
        ("warmth", lambda x: x + 8),
    ],
)
def test_a_column_that_has_moved_is_named_alone(column, change):
    model, rows = model_of(), houses(100, 1)
    rows[column] = change(rows[column])
    assert list(model.drift(rows)) == [column]
    assert model.drift(rows[:5]) == {}
    with pytest.warns(nnspec.DataWarning, match=f"{column} has moved"):
        model.predict(rows)


def test_batches_count_by_their_rows():
    ordered, drift = houses(6000, 1).sort_values("price"), Drift(model_of().model.pipeline)
    assert list(drift.add(from_python(ordered[:600])).moved()) == ["price"]
    assert drift.add(from_python(ordered[600:])).moved() == {}


def test_flags_name_each_rows_own_cells():
    rows = houses(500, 0)[:4].copy()
    rows.loc[1, "price"], rows.loc[2, "town"] = np.nan, "Oak"
    rows.loc[3, ["price", "rooms"]] = np.nan, 9
    assert model_of().flags(rows) == ["", "price filled", "town unknown", "price filled; rooms out of range"]
