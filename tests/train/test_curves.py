"""A `formula` with no `net`: its values and standard errors, against SciPy, NIST and textbook formulas."""

import json

import numpy as np
import pytest
from scipy.optimize import curve_fit

import nnspec

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(0, 4, 200)
Y = 2500 * np.exp(-1.3 * X) + 0.5 + 10 * RANDOM.normal(size=200)
DECAY = "formula y = a * exp(-k * x) + c; parameter a = 100; parameter k = 1; parameter c = 1"


def fitted(model):
    return np.array([[each["value"], each["error"]] for each in model.parameters.values()], float).T


@pytest.mark.parametrize("rows", [200, 60_000])
def test_values_and_errors_are_scipys(rows):
    x = np.resize(X, rows)
    y = np.resize(Y, rows) + np.random.default_rng(1).normal(size=rows)
    values, errors = fitted(nnspec.parse(f"{DECAY}; train").train({"x": x, "y": y}))
    theirs, covariance = curve_fit(lambda x, a, k, c: a * np.exp(-k * x) + c, x, y, (2000, 1, 1), xtol=1e-14)
    np.testing.assert_allclose(values, theirs, 1e-5)
    np.testing.assert_allclose(errors, np.sqrt(covariance.diagonal()), 1e-4)


def test_a_logistic_curve_has_the_errors_of_its_information():
    y = np.random.default_rng(2).random(200) < 1 / (1 + np.exp(2 - X))
    spec = nnspec.parse("formula y = sigmoid(a + b * x); parameter a = 0; parameter b = 0; train")
    values, errors = fitted(spec.train({"x": X, "y": y.astype(int)}))
    design = np.column_stack([np.ones(200), X])
    p = 1 / (1 + np.exp(-design @ values))
    np.testing.assert_allclose(design.T @ (p - y), 0, atol=1e-6)
    np.testing.assert_allclose(errors**2, np.linalg.inv(design.T * p * (1 - p) @ design).diagonal(), 1e-4)


def test_parameters_that_the_rows_do_not_determine_are_named():
    spec = nnspec.parse("formula y = a * b * x + c; parameter a = 1; parameter b = 2; parameter c = 0; train")
    result = spec.run({"x": X, "y": Y}).as_dict()
    [finding] = [each for each in result["findings"] if each["kind"] == "undetermined"]
    assert finding["evidence"]["parameters"] == ["a", "b"]
    assert [each["error"] is None for each in result["parameters"].values()] == [True, True, False]


def test_a_saved_curve_keeps_its_parameters():
    model = nnspec.parse(f"{DECAY}; train").train({"x": X, "y": Y})
    again = nnspec.parse(model.text()).model()
    assert again.parameters == model.parameters
    assert np.array_equal(again.predict({"x": X}), model.predict({"x": X}))


@pytest.mark.slow
def test_nists_certified_values_from_both_starts(shared_data):
    folder = shared_data / "curves"
    for name, problem in json.loads((folder / "certified.json").read_text(encoding="utf-8")).items():
        own = problem["parameters"]
        for start in ("start1", "start2"):
            lines = "".join(f"parameter {key} = {each[start]}; " for key, each in own.items())
            text = f'data "{name}.csv"; formula y = {problem["formula"]}; {lines}train'
            values, errors = fitted(nnspec.parse(text, folder).train())
            np.testing.assert_allclose(values, [each["value"] for each in own.values()], 1e-6, err_msg=name)
            np.testing.assert_allclose(errors, [each["error"] for each in own.values()], 1e-3, err_msg=name)


def test_a_loss_with_a_kink_does_not_stall_at_a_start_of_zero():
    y = 5 * np.exp(-0.4 * 3 * X) + 1 + np.random.default_rng(3).normal(0, 0.05, 200)
    text = DECAY.replace("100", "1").replace("c = 1", "c = 0")
    values, _ = fitted(nnspec.parse(f"{text}; loss absolute; train").train({"x": 3 * X, "y": y}))
    assert values == pytest.approx([5, 0.4, 1], 0.03)


def test_a_fit_that_stopped_early_has_no_errors():
    result = nnspec.parse(f"{DECAY}; train adam epochs 2").run({"x": X, "y": Y}).as_dict()
    assert "unfinished" in [each["kind"] for each in result["findings"]]
    assert {each["error"] for each in result["parameters"].values()} == {None}
