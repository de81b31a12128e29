"""Columns of free text: which are found, what is learned from them, and what is saved."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from tabular import column_of, dataset_of

import nnspec
from nnspec.course.learning_curve import learning_curve
from nnspec.dataset import fit_pipeline
from nnspec.dataset.word_weights import _ridge, _Terms
from nnspec.features.words import terms_of, words_in
from nnspec.ir.columns import Column

QUICK = "layers auto -> auto; train lbfgs epochs 30"
PLAIN = ["the", "a", "it", "was", "and", "we", "they", "day", "box", "room", "came", "with", "for", "this"]
CHINESE = "我们今天这个东西已经到了然后看起来就是那样的"


def reviews(rows=400, good="splendid", bad="dreadful", plain=PLAIN, space=" ", seed=0):
    """One word among eight gives the class."""
    random = np.random.default_rng(seed)
    liked = random.random(rows) < 0.5
    words = random.choice(list(plain), (rows, 8)).astype(object)
    words[np.arange(rows), random.integers(8, size=rows)] = np.where(liked, good, bad)
    return pd.DataFrame({"review": [space.join(each) for each in words]}), pd.Series(liked * 1, name="liked")


@pytest.fixture(scope="module")
def model():
    return nnspec.parse(QUICK).train(*reviews())


def test_words_are_the_same_in_any_case_and_width():
    assert words_in("Très ＢＩＥＮ, isn't it?") == ["très", "bien", "isn", "t", "it", "?"]
    assert words_in("很好用ok") == ["很", "好", "用", "ok"]
    assert words_in("ask jo.b@example.org on (020) 555-1009") == ["ask", "@", "on", "#"]
    assert terms_of("cat") == ["<cat>", "<ca", "cat", "at>", "<cat", "cat>"]


def test_text_is_found_unasked_and_predicts_new_rows(model):
    X, y = reviews(seed=1)
    assert (model.predict(X).ravel() == y).all()


def test_a_misspelled_word_shares_in_the_known_one(model):
    X, y = reviews(good="SPLENDIDD", bad="dredful", seed=1)
    assert (model.predict(X).ravel() == y).mean() > 0.95


def test_text_without_spaces():
    options = {"good": "满意", "bad": "失望", "plain": CHINESE, "space": ""}
    X, y = reviews(seed=1, **options)
    assert (nnspec.parse(QUICK).train(*reviews(**options)).predict(X).ravel() == y).all()


def test_the_saved_model_holds_the_vocabulary(model, tmp_path):
    model.save(tmp_path / "m.nn")
    X = pd.DataFrame({"review": ['a "splendid" day', "", None, "never seen 🙂", "dreadful\nroom"]})
    np.testing.assert_array_equal(nnspec.load(tmp_path / "m.nn").model().outputs(X), model.outputs(X))


def test_explain_names_the_words(model):
    words = model.explain(reviews(seed=1)[0])["words"]
    assert (words[0]["word"], words[-1]["word"]) == ("splendid", "dreadful")


@pytest.mark.parametrize("suffix", ["onnx", "h", "mat", "npz"])
def test_exports_refuse_text_by_name(model, tmp_path, suffix):
    with pytest.raises(nnspec.SpecError, match="review"):
        nnspec.export(model, tmp_path / f"m.{suffix}")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("heading", "cell"),
    [
        ("passenger", "Aa{0}, Mrs. Bb{0} (van Ee)"),
        ("address", "{0} north aa{0} road, flat 2, bb town, cc"),
        ("name", "aa{0} bb{0} cc"),
        ("book_author", "aa{0} bb{0} cc"),
        ("where", "{0} Aa{0} Road, Springfield, IL 6{0}"),
        ("from", "Aa{0} Bb <aa{0}@example.org>"),
        ("ticket", "AB-{0}-x"),
        ("mail", "aa{0}@example.org"),
    ],
)
def test_names_and_ids_stay_out(heading, cell):
    X, y = reviews(100)
    X[heading] = [f"{cell.format(row)} {'Ann' if y[row] else 'Bob'}" for row in range(100)]
    assert fit_pipeline(dataset_of(QUICK, X, y)).pipeline.input_names == ("review",)


def test_words_that_tell_nothing_are_not_saved_and_do_not_flatter_the_score():
    X, _ = reviews()
    X["review"] += [f" rare{row // 2}" for row in range(len(X))]
    X["size"], y = np.arange(len(X)) % 7, reviews(seed=5)[1]
    assert dataset_of(QUICK, X, y).schema.input_names == ("size",)
    dataset = dataset_of(f"column review text; {QUICK}", X, y)
    assert column_of(dataset, "review").clause("text").learned == ("",)
    assert not fit_pipeline(dataset).text_scores["review"].any()


@pytest.mark.parametrize("ending", ["", " !", " as was said"])
def test_texts_that_are_told_twice_are_text_and_stay_on_one_side(ending):
    words = np.random.default_rng(0).integers(500, size=(200, 20))
    words[::2, 0] = 500
    texts = [" ".join(f"w{each}" for each in row) for row in words]
    X = pd.DataFrame({"review": texts + [text + ending for text in texts], "size": np.arange(400) % 7})
    signal = pd.Series(np.tile(words[:, 0] == 500, 2) * 1, name="y")
    dataset = dataset_of(f"test 30%; {QUICK}", X, signal)
    assert column_of(dataset, "review").clause("text")
    assert not set(dataset.train.source_rows % 200) & set(dataset.test.source_rows % 200)


def test_a_text_with_no_known_word_is_flagged(model):
    assert model.flags(pd.DataFrame({"review": ["これは最悪", "a day"]})) == ["review unknown", ""]


def test_a_learning_curve_learns_the_words_anew_for_each_size():
    points = learning_curve(dataset_of(QUICK, *reviews(100)), 40)
    assert points[0].validate > 0.5 > 0.1 > points[-1].validate


def test_the_weights_are_those_of_ridge_regression():
    X, y = reviews(120)
    terms = _Terms(dataset_of(QUICK, X, y).train, Column("review"), 1)
    matrix, targets = terms.scores(np.eye(len(terms.names))), y.to_numpy(float)[:, None] - 0.5
    [by_row], _ = _ridge(terms, targets, np.ones((120, 1)), np.array([2.0]), np.zeros(120, bool))
    wanted = Ridge(2.0, fit_intercept=False).fit(matrix, targets.ravel()).coef_
    np.testing.assert_allclose(terms.weights(by_row).ravel(), wanted, atol=1e-6)
