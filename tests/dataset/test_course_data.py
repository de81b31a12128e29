"""Generated points, products of inputs, the course's scaling, and models that are written by hand."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from tabular import dataset_in, dataset_of, encoder_of

from nnspec.dataset import fit_pipeline, model_of
from nnspec.inference.predictor import Predictor
from nnspec.ir.spec import SHAPES
from nnspec.language import parse
from nnspec.support.diagnostics import SpecError
from nnspec.tables.formats.objects import from_python

X = np.random.default_rng(0).normal(5, 2, size=(30, 2))


def points(spec):
    table = dataset_of(spec).train
    return table.matrix, table.columns["y"].values


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_is_balanced_and_learnable_and_only_blobs_part_by_a_line(shape):
    xy, classes = points(f"data {shape} 300")
    assert np.bincount(classes).tolist() == [150, 150] and np.abs(xy).max() < 1.05
    assert cross_val_score(KNeighborsClassifier(1), xy, classes, cv=3).mean() > 0.97
    assert (LogisticRegression().fit(xy, classes).score(xy, classes) > 0.95) == (shape == "blobs")


def test_the_seed_draws_the_points_and_noise_moves_them():
    clean, again, other, noisy = (
        points(f"data circles 2000 {rest}")[0] for rest in ("", "", "; seed 1", "noise 0.1")
    )
    assert np.array_equal(clean, again) and not np.array_equal(clean, other)
    assert (noisy - clean).std() == pytest.approx(0.1, rel=0.05)


@pytest.mark.parametrize("start", ["", "weights zeros;", "layers 5 -> 1; weights zeros;"])
def test_products_come_in_the_courses_order_and_are_then_standardised(start):
    a, b = X.T
    products = np.c_[a, b, a * a, a * b, b * b]
    standard = (products - products.mean(axis=0)) / products.std(axis=0, ddof=1)
    for scale, expected in (("none", products), ("standard", standard)):
        dataset = dataset_of(f"{start} polynomial 2; scale {scale}", X, a * 100)
        examples = encoder_of(dataset).examples(dataset.train, "float64")
        np.testing.assert_allclose(examples.inputs, expected, rtol=1e-12)
        np.testing.assert_array_equal(examples.targets[:, 0], a * 100)


def predictions(text, X, folder="."):
    return Predictor(model_of(parse(text, folder=folder))).values(from_python(X))[:, 0].tolist()


def test_written_weights_take_products_without_any_data():
    assert predictions("layers 5 -> 1 linear; polynomial 2; weights [0 0 0 1 0 10]", [[2.0, 3]]) == [94]


def test_with_no_bias_a_weights_file_has_no_column_for_it(tmp_path):
    np.savez(tmp_path / "w.npz", Theta1=np.array([[2.0, 3]]))
    assert predictions('layers 2 -> 1 linear; bias none; weights "w.npz"', [[1.0, 10]], tmp_path) == [32]
    with pytest.raises(SpecError, match="is 1 x 2, but its layer needs 1 x 3"):
        dataset_in(tmp_path, 'layers 2 -> 1; weights "w.npz"')


def test_members_are_blended_by_their_shares():
    text = """
        member 75% { layers 1 -> 1 linear; weights [0 4] }
        member 25% { layers 1 -> 1 relu -> 1 linear; weights [0 1] | [8 0] }
    """
    assert predictions(text, [[1.0]]) == [5]


def test_a_decision_reaches_the_pipeline_and_must_name_a_class():
    y = ["no", "yes"] * 15
    assert fit_pipeline(dataset_of('decide "yes" above 0.2', X, y)).pipeline.decisions[0].above == 0.2
    with pytest.raises(SpecError, match=r':2:.*"maybe", which is not one of the classes'):
        fit_pipeline(dataset_of('seed 0\ndecide "maybe" above 0.2', X, y))
