"""`Model.derivatives` against central differences of the predictions."""

import numpy as np
import pandas as pd
import pytest

import nnspec

pytestmark = [pytest.mark.filterwarnings("ignore::nnspec.DataWarning"), pytest.mark.slow]

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.lognormal(size=(300, 3)) * [1, 50, 0.01], columns=["a", "b", "c"])
X["kind"] = RANDOM.choice(["p", "q"], 300)
Y = (np.sqrt(X.a * X.b) + 100 * X.c + (X.kind == "p")).to_numpy() * RANDOM.lognormal(0, 0.2, 300)
FIT = "layers auto -> 5 tanh -> auto; train lbfgs epochs 15"


@pytest.mark.parametrize(
    ("text", "y"),
    [
        ("precision float64; train", Y),
        (f"column a log; column b bins 5; column c clip 2; outputs y; column y log; {FIT}", Y),
        (f"polynomial 2; {FIT}", Y),
        (f"column r = a / b; formula y = c * exp(net) + k * r; parameter k = 1; {FIT}", Y),
        (FIT, Y > 8),
        (FIT, np.array(["low", "middle", "high"])[np.digitize(Y, [6, 12])]),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_they_are_the_slopes_of_the_predictions(text, y):
    model, rows = nnspec.parse(text).train(X, y), X[:25].assign(a=X.a * 1.01, b=X.b * 1.01, c=X.c * 1.01)
    predict = model.predict if y is Y else model.predict_proba
    names = ["y"] if y is Y else [f"p(y={label})" for label in model.classes]
    found = model.derivatives(rows)
    assert len(found) == 3 * len(names)
    for column in "abc":
        step = X[column].median() * 1e-7
        above, below = (predict(rows.assign(**{column: rows[column] + each})) for each in (step, -step))
        slopes = (above - below).reshape(25, -1).T / (2 * step)
        for name, wanted in zip(names, slopes, strict=True):
            np.testing.assert_allclose(
                found[f"d({name})/d({column})"], wanted, 1e-4, 1e-5 * abs(slopes).max()
            )


def test_a_missing_cell_has_none():
    found = nnspec.parse(FIT).train(X, Y).derivatives(X[:2].assign(a=[np.nan, 1]))
    assert np.isnan(found["d(y)/d(a)"]).tolist() == [True, False]
    assert np.isfinite(found["d(y)/d(b)"]).all()
