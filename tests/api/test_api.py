import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import nnspec

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(120, 3)) * [1, 10, 100]
LABELS = np.where(X[:, 0] + X[:, 1] / 10 > 0, "yes", "no")
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "kind": RANDOM.choice(["p", "q"], 120), "label": LABELS})
SMALL = "layers auto -> 4 tanh -> auto; train lbfgs epochs 50"


@pytest.fixture(scope="module")
def model():
    return nnspec.parse(SMALL).train(X, LABELS)


def test_a_bad_spec_raises_with_every_place():
    with pytest.raises(nnspec.SpecError) as refusal:
        nnspec.parse("layrs 2 -> 1\nseed x")
    assert [each.span.line for each in refusal.value.diagnostics] == [1, 2]


def test_written_weights_give_the_cost_and_gradient_of_plain_numpy():
    model = nnspec.parse("layers 3 -> 1; weights [0.1 0.2 -0.03 0.004]; regularize l2 2").model()
    theta, y, design = model.weights[0][0], (LABELS == "yes").astype(int), np.c_[np.ones(120), X]
    h = 1 / (1 + np.exp(-design @ theta))
    np.testing.assert_allclose(model.outputs(X)[:, 0], h)
    cost = -np.mean(y * np.log(h) + (1 - y) * np.log(1 - h)) + theta[1:] @ theta[1:] / 120
    assert model.cost(X, y) == pytest.approx(cost)
    np.testing.assert_allclose(
        model.gradient(X, y)[0][0], (design.T @ (h - y) + 2 * theta * [0, 1, 1, 1]) / 120
    )


def test_labels_come_back_as_they_were_given(model):
    assert model.evaluate(X, LABELS)["accuracy"] == (model.predict(X) == LABELS).mean() > 0.95
    numbered = nnspec.parse(SMALL).train(X, np.where(LABELS == "yes", 10, -1)).predict(X)
    assert numbered.dtype.kind == "i" and set(numbered) == {10, -1}


def test_one_row_or_a_list_of_rows(model):
    assert model.predict(list(X[0])).tolist() == model.predict(X[:1].tolist()).tolist() == [LABELS[0]]


@pytest.mark.parametrize("kind", [pl.from_pandas, pa.Table.from_pandas])
def test_any_table_gives_the_same_model(kind):
    first, second = (nnspec.parse(SMALL).train(table) for table in (FRAME, kind(FRAME)))
    assert first.text() == second.text()
    np.testing.assert_array_equal(second.predict(kind(FRAME.iloc[:, 2::-1])), first.predict(FRAME))


def test_a_saved_or_pickled_model_gives_the_same_bits(model, tmp_path):
    model.save(tmp_path / "m.nn")
    for again in (nnspec.load(tmp_path / "m.nn").model(), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(again.outputs(X), model.outputs(X))


def test_saving_never_replaces_a_spec(model, tmp_path):
    (tmp_path / "spec.nn").write_text(SMALL)
    with pytest.raises(nnspec.SpecError, match="not overwritten"):
        model.save(tmp_path / "spec.nn")
    assert (tmp_path / "spec.nn").read_text() == SMALL


def test_threads_may_share_a_model(model):
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(model.outputs, np.split(X, 40)))
    np.testing.assert_array_equal(np.vstack(parts), model.outputs(X))


def test_filled_cells_are_warned_of_and_wrong_shapes_refused(model):
    with pytest.warns(nnspec.DataWarning, match="1 missing cell filled"):
        assert np.isfinite(model.outputs(np.array([[1, np.nan, 3]]))).all()
    for call in (lambda: model.predict(X[:, :2]), lambda: model.cost(X, LABELS[:5])):
        with pytest.raises(nnspec.SpecError):
            call()


def test_the_callers_arrays_are_left_alone():
    given = X.copy()
    nnspec.parse(SMALL).train(given, LABELS).predict(given)
    np.testing.assert_array_equal(given, X)


def test_a_divergence_raises():
    with pytest.raises(nnspec.TrainingError, match="iverged"):
        nnspec.parse("layers 3 -> 1 linear; train gd rate 1000").train(X, X[:, 0])


def test_gradcheck_takes_any_function():
    assert nnspec.gradcheck(lambda t: t @ t, lambda t: 2 * t, [1.0, -2.0]).ok
    assert not nnspec.gradcheck(lambda t: t @ t, lambda t: t, [1.0, -2.0]).ok


@pytest.mark.parametrize("dtype", ["float64", "float32", "int16"])
def test_cost_and_gradient_of_a_plain_matrix_are_those_of_the_same_rows_as_lists(dtype):
    random = np.random.default_rng(0)
    X, y = (random.normal(50, 20, (300, 21))).astype(dtype), random.integers(3, size=300)
    model = nnspec.parse("layers 21 -> 9 -> 3; regularize l2 2").model(X, y)
    cost, gradient = model.cost_and_gradient(X, y)
    assert cost == model.cost(X, y) == model.cost(X.tolist(), y.tolist())
    assert all(map(np.array_equal, gradient, model.gradient(X.tolist(), y.tolist())))


def test_cost_of_a_plain_matrix_reports_what_it_fills_and_drops():
    X, y = np.arange(20.0).reshape(10, 2) ** 2, np.linspace(0.5, 9, 10)
    model = nnspec.parse("layers 2 -> 3 -> 1").model(X, y)
    assert model.cost(X, [*y[:9], np.nan]) == model.cost(X[:9], y[:9])
    X[3, 1] = np.nan
    with pytest.warns(nnspec.DataWarning, match="1 missing cell") as caught:
        assert np.isfinite(model.cost(X, y))
    assert caught[0].filename == __file__
    X[3, 1] = np.inf
    with pytest.raises(nnspec.SpecError, match="row 4"):
        model.gradient(X, y)


def test_a_blend_lists_its_members_and_has_the_cost_of_its_outputs():
    blend = nnspec.parse(f"regularize l2 3; {SMALL} average 3").train(X, LABELS)
    assert [each.share for each in blend.members] == pytest.approx([1 / 3] * 3)
    h, y = blend.outputs(X)[:, 0], LABELS == "yes"
    squares = sum(each.share * (theta[:, 1:] ** 2).sum() for each in blend.members for theta in each.weights)
    assert blend.cost(X, LABELS) == pytest.approx(-np.log(np.where(y, h, 1 - h)).mean() + 3 * squares / 240)
    for call in (lambda: blend.weights, lambda: blend.gradient(X, LABELS)):
        with pytest.raises(nnspec.SpecError, match=r"(?s)members.*layers"):
            call()


def test_activations_are_those_of_plain_numpy(model):
    inputs, hidden, last = model.activations(X)
    scaled = [
        (x - each.center) / each.scale for x, each in zip(X.T, model.model.pipeline.inputs, strict=True)
    ]
    np.testing.assert_allclose(inputs.T, scaled)
    first = model.weights[0]
    np.testing.assert_allclose(hidden, np.tanh(first[:, 0] + inputs @ first[:, 1:].T), atol=1e-6)
    np.testing.assert_allclose(last, model.outputs(X), atol=1e-6)
    with pytest.raises(nnspec.SpecError, match="blends 2 networks"):
        nnspec.parse(f"{SMALL} average 2").train(X, LABELS).activations(X)


def test_a_window_has_activations_once_it_is_whole():
    log = pd.DataFrame({"t": range(120), "x": X[:, 0], "y": X[:, 1]})
    model = nnspec.parse(f"order by t; window 5; {SMALL}").train(log)
    for layer in model.activations(log):
        assert len(layer) == 120 and np.isnan(layer[:4]).all() and np.isfinite(layer[4:]).all()


def test_the_history_is_of_the_run_that_made_the_model(model):
    assert model.history["train"]["costs"][-1] == pytest.approx(model.cost(X, LABELS))
    assert pickle.loads(pickle.dumps(model)).history == model.history
    assert nnspec.parse(model.text()).model().history == {}
    held = nnspec.parse(f"{SMALL}; validate 20%").train(X, LABELS).history["validate"]
    assert len(held["epochs"]) == len(held["costs"]) > 0
