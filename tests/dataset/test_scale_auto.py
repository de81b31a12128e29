import numpy as np
import pytest
from tabular import (
    column_of,
    dataset_of,
    encoder_of,
)

HIDDEN = "layers auto -> 4 -> 1"


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def labelled(X, spec=HIDDEN):
    return dataset_of(spec, X, np.arange(len(X)) % 2)


def scaled(X, spec=HIDDEN):
    dataset = labelled(X, spec)
    return encoder_of(dataset).units(dataset.train, "float32")


def images(top, rows=600, columns=100):
    """Mostly background, and ever more so towards the first columns."""
    random = np.random.default_rng(0)
    is_lit = random.random((rows, columns)) < np.linspace(0, 0.6, columns)
    return is_lit * np.minimum(random.integers(1, 400, (rows, columns)), 255) * (top / 255)


@pytest.mark.parametrize("rows", [200, 50_000])
@pytest.mark.parametrize(("offset", "spread"), [(0, 1), (-70, 12), (1e9, 1), (1e-12, 1e-13), (0, 1e200)])
def test_a_bell_curve_comes_out_near_standard_at_any_magnitude(rows, offset, spread):
    inputs = scaled(offset + spread * normal(rows))[:, 0]
    assert abs(inputs.mean()) < 0.15 and 0.9 < inputs.std() < 1.2
    assert np.corrcoef(inputs, normal(rows))[0, 1] > 0.999999


def test_values_near_a_billion_that_differ_by_one_stay_apart():
    assert np.diff(scaled(1e9 + np.arange(100.0) % 4)[:4, 0]).min() > 0.5


def test_a_constant_column_is_zero():
    assert not scaled(np.full(1000, 14.62)).any()


@pytest.mark.parametrize("rows", [10, 1000])
def test_an_outlier_neither_flattens_the_rest_nor_stays_huge(rows):
    values = normal(rows)
    values[3] = 1e9
    inputs = scaled(values)[:, 0]
    assert np.delete(inputs, 3).std() > 0.5 and 3 < inputs[3] <= 4


def test_only_far_outliers_before_hidden_layers_are_clipped():
    heavy = np.exp(2 * normal(1000))
    assert column_of(labelled(heavy), "x1").clip == column_of(labelled(heavy, "seed 0"), "x1").clip == 4
    assert column_of(labelled(heavy, "layers 1 -> 1"), "x1").clip is None
    assert column_of(labelled(normal(100_000)), "x1").clip is None


@pytest.mark.parametrize("share", [0.1, 0.005])
def test_a_mostly_zero_column_is_scaled_by_its_other_values(share):
    values = np.zeros(2000)
    count = int(2000 * share)
    values[:count] = 5000 + 1000 * normal(count)
    inputs = scaled(values)[:, 0]
    assert not inputs[count:].any() and 0.8 < inputs[:count].mean() < 1.2


def test_a_sample_is_not_fooled_by_periodic_rows_and_the_range_is_exact():
    values = np.arange(2.0**16) % 16
    values[12_345] = 40
    column = column_of(labelled(values), "x1")
    assert 7 <= column.center <= 8 and 4 < column.scale < 5 and column.range == (0, 40)


def test_a_nearly_empty_column_is_learned_from_the_cells_it_has():
    values = np.full(100_000, np.nan)
    values[[11, 5001, 70_003]] = 10, 20, 60
    assert column_of(labelled(values), "x1").fill == 20


@pytest.mark.parametrize("levels", [(0, 1), (-1, 1)])
def test_switches_are_left_as_they_are(levels):
    X = np.random.default_rng(0).choice(levels, (50, 3))
    np.testing.assert_array_equal(scaled(X), X)


@pytest.mark.parametrize("top", [1, 16, 255])
def test_pixels_share_one_scale(top):
    np.testing.assert_allclose(scaled(images(top)), images(1), rtol=1e-6)


def test_other_columns_beside_pixels_keep_their_own_scale():
    inputs = scaled(np.c_[images(255), 5 + normal(600) / 1000, 1e6 * normal(600)])
    np.testing.assert_allclose(inputs[:, :100], images(1), rtol=1e-6)
    np.testing.assert_allclose(inputs[:, 100:].std(axis=0), 1, atol=0.15)


@pytest.mark.parametrize("law", ["normal", "uniform", "exponential"])
def test_many_like_columns_that_are_not_pixels_are_standardised(law):
    X = getattr(np.random.default_rng(0), law)(size=(2000, 60))
    assert 0.8 < scaled(X).std() < 1.2


@pytest.mark.parametrize(
    ("statements", "is_scaled"),
    [
        ("weights random", True),
        ("weights zeros; scale auto", True),
        ("scale none", False),
        ("weights zeros", False),
        ("weights random 0.12", False),
        ("weights [1 2]", False),
    ],
)
def test_stated_weights_mean_raw_values(statements, is_scaled):
    assert (scaled(100 + normal(50), f"layers 1 -> 1; {statements}").max() < 10) == is_scaled


def test_centres_and_scales_have_few_digits():
    column = column_of(labelled(43.21987 + 5 * normal(301)), "x1")
    assert len(repr(column.center)) <= 5 and len(repr(column.scale)) <= 4
