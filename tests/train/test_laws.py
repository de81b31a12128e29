"""A `formula` around a network, computed columns, and the losses for counts, costs and quantiles."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from compiled import build, printing
from exported import assert_agrees, onnx_session, run, run_onnx
from sklearn import metrics

import nnspec
from nnspec.support.diagnostics import SpecError

pytestmark = [pytest.mark.filterwarnings("ignore::nnspec.DataWarning"), pytest.mark.slow]

LAW = "formula y = t * exp(net) + c; parameter c = 1; layers auto -> 4 tanh -> auto"
MEASURES = {
    "poisson": metrics.mean_poisson_deviance,
    "gamma": metrics.mean_gamma_deviance,
    "tweedie 1.3": partial(metrics.mean_tweedie_deviance, power=1.3),
    "quantile 90%": partial(metrics.mean_pinball_loss, alpha=0.9),
    "mine(h, y) = log(1 + (h - y)^2)": lambda y, h: np.log1p((h - y) ** 2).mean(),
}


def rows(count=400, seed=0, noise=0.05):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.uniform(0.5, 2, (count, 3)), columns=["a", "b", "t"])
    return X, (X.t * np.exp(X.a / X.b) + 3).to_numpy() * random.lognormal(0, noise, count)


@pytest.mark.parametrize("loss", ["squared", "huber 1", *MEASURES])
def test_a_law_passes_the_gradient_check_under_every_loss(loss):
    assert nnspec.parse(f"{LAW}; loss {loss}").gradcheck(*rows(30)).ok


@pytest.mark.parametrize(
    "method",
    [
        "gd rate 0.1 epochs 3000",
        "sgd rate 0.02 momentum 0.9 epochs 400",
        "adam rate 0.02 epochs 200",
        "cg",
        "lbfgs",
        "lm",
    ],
)
def test_every_method_fits_a_law(method):
    model = nnspec.parse(f"{LAW}; train {method}").train(*rows(noise=0))
    X, y = rows(seed=1, noise=0)
    assert metrics.r2_score(y, model.predict(X)) > 0.97
    assert not model.weights[-1][1, 1:].any()
    if method == "lm":
        assert model.parameters["c"]["value"] == pytest.approx(3, abs=0.05)


def test_a_laws_cost_is_that_of_plain_numpy():
    X, y = rows(20)
    text = "inputs a, b; formula y = t * exp(net) + c; parameter c = 2; layers 2 -> 1; weights [0.5 1 -1]"
    model, h = nnspec.parse(text).model(), X.t * np.exp(0.5 + X.a - X.b) + 2
    np.testing.assert_allclose(model.predict(X), h)
    assert model.cost(X, y) == pytest.approx(np.mean((h - y) ** 2) / 2)


@pytest.mark.parametrize("loss", MEASURES)
def test_a_bare_train_learns_and_its_deviance_is_scikit_learns(loss):
    model, (X, y) = nnspec.parse(f"loss {loss}; train").train(*rows()), rows(seed=1)
    scores = model.evaluate(X, y)
    assert scores["deviance"] == pytest.approx(MEASURES[loss](y, model.predict(X)), 1e-4)
    assert scores["deviance"] < 0.3 * scores["baseline"]["deviance"]


def test_a_count_is_never_zero_and_follows_its_exposure():
    X, _ = rows(600)
    y = np.random.default_rng(0).poisson(X.t * (X.a > 1.5))
    plain, law = (
        nnspec.parse(f"{each}loss poisson; train").train(X, y) for each in ("", "formula y = t * exp(net); ")
    )
    assert (plain.predict(pd.concat([X, X.assign(a=-1e4)])) > 0).all()
    np.testing.assert_allclose(law.predict(X.assign(t=X.t / 100)), law.predict(X) / 100, 1e-5)


def test_a_quantile_covers_its_share_in_every_third():
    model, (X, y) = nnspec.parse("loss quantile 90%; train").train(*rows(4000, 0, 0.3)), rows(9000, 1, 0.3)
    h = model.predict(X)
    assert [part.mean() for part in np.split((y <= h)[h.argsort()], 3)] == pytest.approx([0.9] * 3, abs=0.03)


def test_a_computed_column_is_as_good_as_one_in_the_file():
    X, y = rows()
    recipe = "inputs q, t; layers auto -> 3 tanh -> 1; train lbfgs epochs 20"
    computed = nnspec.parse(f"column r = a / b; column q = log(r); {recipe}").train(X, y)
    given = X.assign(q=np.log(X.a / X.b))
    wanted = nnspec.parse(recipe).train(given, y).predict(given)
    np.testing.assert_allclose(nnspec.parse(computed.text()).model().predict(X), wanted, 1e-6)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("column q = 1 / a", r"(?s):3.*the formula of q divides 1 by 0"),
        ("formula y = log(a) + net", r"(?s):3.*takes the logarithm of 0"),
        ("column q = a * y", "output"),
        ("loss gamma; outputs a", r"(?s):3.*`loss gamma` needs more than 0"),
        ("formula y = k * a + net", "add `parameter k = 1`"),
    ],
)
def test_a_formula_with_no_value_names_its_row(text, cause, tmp_path):
    (tmp_path / "t.csv").write_text("a,b,y\n1.5,2,3.5\n0,1,2.5\n2.5,7,1.5\n3.5,4,0.5\n4.5,3,6.5\n")
    with pytest.raises(SpecError, match=cause):
        nnspec.parse(f'data "t.csv"; {text}; train', tmp_path).train()


@pytest.mark.parametrize(
    "text",
    [
        f"{LAW}; column q = atan(a / b); train lbfgs epochs 20",
        "formula y = t * exp(net); column q = log1p(a / b); column q increasing; inputs q; loss gamma; train",
        "formula y = k * t * a^p / b; parameter k = 1; parameter p = 1; train",
    ],
)
def test_onnx_and_c_give_the_same_answers(text, tmp_path):
    model, X = nnspec.parse(text).train(*rows()), rows(20, 1)[0].astype("float32").astype(float)
    X = X[list(model.model.pipeline.input_names)]
    assert_agrees(model, X, *run_onnx(onnx_session(model, tmp_path / "m.onnx"), X), 1e-4)
    nnspec.export(model, tmp_path / "m.h")
    printed = run(tmp_path, build(tmp_path, ["m"], printing("m", X)))
    np.testing.assert_allclose(
        [float(line.split("\t")[2]) for line in printed.splitlines()], model.predict(X), 1e-4
    )
    with pytest.raises(SpecError, match="formula"):
        nnspec.export(model, tmp_path / "m.mat")


def test_a_rare_label_with_no_claim_is_not_priced_at_nothing():
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {"area": random.choice(list("abcde"), 2000, p=[0.245] * 4 + [0.02]), "t": random.random(2000)}
    )
    y = random.poisson(0.1 * X.t) * (X.area != "e")
    model = nnspec.parse("formula y = t * exp(net); loss poisson; train").train(X, y)
    assert model.predict({"area": "e", "t": 1}) > 0.02
    assert (model.interval(X)[0] >= 0).all()
    with pytest.raises(SpecError, match="is negative"):
        model.predict({"area": "a", "t": -1})
    with pytest.raises(SpecError, match=r"(?s)row 2.*has no value"):
        model.evaluate(X[:2].assign(t=[1, 0]), [0, 1])


def test_impossible_mixtures_do_not_stop_an_explanation(tmp_path):
    X, _ = rows()
    X = pd.DataFrame({"lo": 10 * X.a, "hi": 10 * X.a + X.b})
    y = np.log(X.hi - X.lo).to_numpy()
    model = nnspec.parse("column gap = log(hi - lo); layers auto -> 1; train lbfgs").train(X, y)
    assert min(model.explain(X)["importance"].values()) > 0
    model.report(tmp_path / "r.html", X, y)
    with pytest.raises(SpecError, match="after a blank hi was filled"):
        model.predict({"lo": 20, "hi": None})


def test_a_column_called_net_is_not_hidden():
    X, y = rows(20)
    with pytest.raises(SpecError, match="has such a column"):
        nnspec.parse("formula y = net * t; train").train(X.assign(net=X.a), y)
