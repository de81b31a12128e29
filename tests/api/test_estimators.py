import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from exported import model_of
from scipy.sparse import csr_array
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import nnspec
from nnspec import DataWarning, SpecError
from nnspec.sklearn import NNClassifier, NNRegressor, from_estimator

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]
EXPECTED_FAILURES = {
    f"check_sample_weight_equivalence_on_{kind}_data": (
        "a repeated row, unlike a heavier one, also changes the scaling, the batches and the validation rows"
    )
    for kind in ("dense", "sparse")
}
QUICK = "layers auto -> 6 tanh -> auto; train lbfgs epochs 40"
X = np.random.default_rng(0).normal(size=(90, 3))
CODES = X.argmax(axis=1)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])


@pytest.mark.parametrize(("kind", "y"), [(NNClassifier, CODES), (NNRegressor, X[:, 0])])
def test_the_default_is_a_bare_train_that_learns(kind, y):
    assert kind().fit(X[:60], y[:60]).score(X[60:], y[60:]) > 0.75


@pytest.mark.parametrize("kind", [NNClassifier, NNRegressor])
def test_scikit_learns_own_checks(kind):
    estimator = kind("train adam rate 0.01 epochs 30")  # the checks fit hundreds of times
    results = check_estimator(estimator, expected_failed_checks=EXPECTED_FAILURES)
    assert sum(result["status"] == "passed" for result in results) > 40


def test_a_whole_weight_is_a_repeated_row_where_nothing_else_depends_on_the_rows():
    counts = np.arange(len(X)) % 4
    estimator = NNClassifier("layers 3 -> 4 -> 3 softmax; scale none; train gd epochs 30")
    weighed = estimator.fit(X, CODES, counts).predict_proba(X)
    repeated = estimator.fit(X.repeat(counts, axis=0), CODES.repeat(counts)).predict_proba(X)
    np.testing.assert_allclose(weighed, repeated, atol=1e-10)


def test_sample_weights_leave_no_trace_in_the_model():
    estimator = NNClassifier(f"ignore b; {QUICK}").fit(FRAME, CODES, CODES > 0)
    assert "sample_weight" not in estimator.model_.text()
    assert not estimator.predict_proba(FRAME)[:, 0].any()
    assert set(estimator.predict(FRAME)) == {1, 2}


def test_a_parallel_search_over_a_pipeline_and_pickling():
    specs = ["layers auto -> 1 -> auto softmax; train gd epochs 1", QUICK]
    pipeline = make_pipeline(StandardScaler(), NNClassifier())
    search = GridSearchCV(pipeline, {"nnclassifier__spec": specs}, cv=2, n_jobs=2).fit(X, CODES)
    assert search.best_params_ == {"nnclassifier__spec": QUICK}
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(search)).predict_proba(X), search.predict_proba(X)
    )


@pytest.mark.parametrize(
    "labels",
    [
        np.array([10, 2, 1]),
        np.array([1.0, 2.0, -3.0]),
        np.array(["10", "9", "007"]),
        np.array(["yes", "Yes", " yes"], object),
        np.array(["NA", "", "?"]),
        np.array([2**60, 2**60 + 1, 5]),
        np.array([True, False, False]),
        np.array(["2020-01-01", "2021-01-01", "2019-01-01"], "datetime64[D]"),
    ],
)
def test_labels_of_any_type_come_back_as_they_were(labels):
    y = labels[CODES]
    estimator = NNClassifier(QUICK).fit(X, y)
    predicted, shares = estimator.predict(X), estimator.predict_proba(X)
    assert predicted.dtype == y.dtype and (predicted == y).mean() > 0.95
    assert (estimator.classes_[shares.argmax(axis=1)] == predicted).all()
    np.testing.assert_allclose(shares.sum(axis=1), 1, rtol=1e-12)
    assert nnspec.parse(estimator.model_.text()).model().model == estimator.model_.model


@pytest.mark.parametrize(
    "kind", [pd.DataFrame, pl.DataFrame, lambda cells: list(zip(*cells.values(), strict=True))]
)
def test_text_columns_and_missing_cells(kind):
    colours = [None if row == 5 else ["red", "green", "blue"][code] for row, code in enumerate(CODES)]
    rows = kind({"colour": colours, "size": [None, *X[1:, 0].tolist()]})
    assert NNClassifier(QUICK).fit(rows, CODES).score(rows, CODES) > 0.95


def test_a_column_that_is_left_out_is_reported_and_arrays_still_line_up():
    frame = FRAME.assign(id=np.arange(len(X)))[["id", "a", "b", "c"]]
    with pytest.warns(DataWarning, match="left out id"):
        estimator = NNClassifier(QUICK).fit(frame, pd.Series(CODES, name="kind"))
    assert estimator.model_.model.pipeline.output_names == ("kind",)
    np.testing.assert_array_equal(estimator.predict_proba(frame.to_numpy()), estimator.predict_proba(frame))


@pytest.mark.parametrize(("rows", "inputs"), [(X, "3, 1, 2"), (FRAME, "c, a, b"), (X, "p, q, r")])
def test_inputs_may_reorder_or_name_the_columns(rows, inputs):
    estimator = NNClassifier(f"inputs {inputs}; outputs kind; {QUICK}").fit(rows, CODES)
    assert estimator.score(rows, CODES) == estimator.score(X, CODES) > 0.95


def test_several_quantities_and_whole_numbers_are_regressed():
    y = pd.DataFrame({"few": CODES, "large": 1000 + 50 * X[:, 0]})
    estimator = NNRegressor(f"outputs large, few; {QUICK}").fit(X, y)
    assert estimator.predict(X).shape == y.shape and estimator.score(X, y) > 0.8
    assert len(set(NNRegressor(QUICK).fit(X, CODES > 0).predict(X))) > 2


def test_random_state_takes_the_place_of_the_seed():
    def shares(seed="", **options):
        return NNClassifier(f"{seed}\n{QUICK}", **options).fit(X, CODES).predict_proba(X).tolist()

    assert shares() == shares(random_state=0) != shares("seed 3") == shares("seed 1", random_state=3)
    assert shares(random_state=np.random.RandomState(1)) == shares(random_state=np.random.RandomState(1))


def test_data_test_and_expect_are_set_aside():
    spec = f'data "absent.csv"; test 50%; expect test accuracy >= 100%; {QUICK}'
    assert NNClassifier(spec).fit(X, CODES).model_.model == NNClassifier(QUICK).fit(X, CODES).model_.model


def test_a_trained_model_goes_on_from_its_weights():
    first = NNClassifier(QUICK).fit(FRAME, CODES)
    again = NNClassifier(first.model_.text()).fit(FRAME, CODES)
    assert again.model_.cost(FRAME, CODES) <= first.model_.cost(FRAME, CODES)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("test last 20%", "TimeSeriesSplit"),
        ("outputs a", "also a column of X"),
        ("column y quantity", "use NNRegressor"),
        ("weigh classes", "sample_weight"),
    ],
)
def test_specs_that_contradict_the_estimator_are_refused(spec, message):
    with pytest.raises(SpecError, match=message):
        NNClassifier(spec).fit(FRAME, CODES, CODES + 1)


@pytest.mark.parametrize(
    ("mlp", "y"),
    [
        (MLPClassifier((4, 3)), np.array(["b", "a", "c"])[CODES]),
        (MLPClassifier((4,), "logistic"), CODES > 0),
        (MLPClassifier((4,), "tanh"), (X > 0).astype(int)),
        (MLPRegressor(hidden_layer_sizes=(4,), activation="identity"), X[:, :2]),
        (MLPRegressor(hidden_layer_sizes=()), X[:, 0]),
    ],
)
@pytest.mark.parametrize(
    "scalers",
    [[], [StandardScaler(with_mean=False), MinMaxScaler((-1, 2))], [RobustScaler(), MaxAbsScaler()]],
)
def test_a_fitted_network_is_converted(mlp, y, scalers):
    rows = (FRAME * 3 + 1).rename(columns={"a": "y"})
    mlp.set_params(max_iter=5, random_state=0)
    fitted = (make_pipeline(*scalers, mlp) if scalers else mlp).fit(rows, y)
    model = model_of(from_estimator(fitted).text())
    if isinstance(mlp, MLPClassifier):
        outputs = model.outputs(rows)
        np.testing.assert_array_equal(model.predict(rows), fitted.predict(rows))
        np.testing.assert_allclose(outputs, fitted.predict_proba(rows)[:, -outputs.shape[1] :], atol=1e-12)
    else:
        np.testing.assert_allclose(model.predict(rows), fitted.predict(rows), atol=1e-12)


def test_other_steps_are_refused():
    with pytest.raises(SpecError, match="PCA"):
        from_estimator(make_pipeline(PCA(), MLPRegressor(max_iter=1)).fit(X, CODES))


@pytest.mark.parametrize(
    ("spec", "fix"), [("my model.nn", "not its path"), ("seed try(1, 2)", "nnspec.sweep")]
)
def test_what_is_not_one_spec_is_named(spec, fix):
    with pytest.raises(ValueError, match=fix):
        NNClassifier(spec).fit([[0], [1]], [0, 1])


def test_a_sparse_matrix_gives_what_the_dense_one_does():
    thin = X * (X > 0)
    sparse, dense = (NNClassifier(QUICK).fit(each, CODES) for each in (csr_array(thin), thin))
    np.testing.assert_array_equal(sparse.predict_proba(csr_array(thin)), dense.predict_proba(thin))


@pytest.mark.parametrize("spec", [QUICK, "train"])
def test_several_labels_for_each_row(spec):
    flags = (X > 0).astype(int)
    estimator = NNClassifier(spec).fit(X, flags)
    assert estimator.predict_proba(X).shape == flags.shape
    assert (estimator.predict(X) == flags).mean() > 0.95
