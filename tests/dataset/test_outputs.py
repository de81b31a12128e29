import numpy as np
import pytest
from tabular import (
    column_of,
    csv_text,
    dataset_in,
    dataset_of,
    encoder_of,
    saved,
    saved_encoder,
    scores_of,
)

from nnspec.dataset import fit_pipeline, model_of, suited_to
from nnspec.inference.predictor import Predictor
from nnspec.support.diagnostics import SpecError
from nnspec.tables.formats.objects import from_python


def fitted(spec, y):
    return dataset_of(spec, np.arange(len(y)) / 7, y)


@pytest.mark.parametrize(
    ("spec", "y", "size", "activation", "labels"),
    [
        ("seed 0", ["b", "a"], 1, "sigmoid", ("a", "b")),
        ("seed 0", ["b", "a", "c"], 3, "softmax", ("a", "b", "c")),
        ("layers 1 -> auto", ["b", "a", "c"], 3, "sigmoid", ("a", "b", "c")),
        ("layers 1 -> 2", [5, 7], 2, "sigmoid", ("5", "7")),
        ("layers 1 -> auto softmax", [0, 1], 2, "softmax", ("0", "1")),
        ("layers 1 -> 3", [10, 2, 0.5], 3, "sigmoid", ("0.5", "2", "10")),
        ("layers 1 -> 4", [1, 3, 2], 4, "sigmoid", ("1", "2", "3", "4")),
        ("layers 1 -> 4", [0, 3], 4, "sigmoid", ("0", "1", "2", "3")),
        ("layers 1 -> 1", [1], 1, "sigmoid", ("0", "1")),
        ("column y categories", [3, 4, 5], 3, "softmax", ("3", "4", "5")),
        ("layers 1 -> 1", [3, 4, 5], 1, "linear", None),
        ("layers 1 -> 1 linear", [0, 1], 1, "linear", None),
        ("column y quantity", [0, 1], 1, "linear", None),
        ("seed 0", [0.5, 1.5, 9], 1, "linear", None),
        ("seed 0", list(range(21)), 1, "linear", None),
        ("layers 1 -> 1; weights zeros", [0.5, 1.5, 9], 1, "linear", None),
        ("layers 1 -> 1; weights [1 1]", [0.1, 0.5, 0.9], 1, "sigmoid", None),
        ("loss cross_entropy", [0.1, 0.5, 0.9], 1, "sigmoid", None),
        ("seed 0", [[0, 0.5], [1, 2.5], [1, 9]], 2, "linear", None),
    ],
)
def test_classes_or_a_quantity(spec, y, size, activation, labels):
    dataset = fitted(spec, y)
    last = dataset.network.layers[-1]
    assert (last.size, last.activation.name) == (size, activation)
    assert dataset.schema.outputs[0].categories == labels
    assert dataset.network.loss.name == ("squared" if activation == "linear" else "cross_entropy")


@pytest.mark.parametrize(
    ("spec", "y", "message"),
    [
        ("seed 0", [3, 4, 5], "`column y categories` or `column y quantity`"),
        ("layers 1 -> 3", [0.5, 1.5, 2.5, 3.5], "(?s)3 units, but y is one quantity.*with 1 or `auto`"),
        ("layers 1 -> 2", ["a", "b", "c"], "y has 3 classes"),
        ("layers 1 -> 1 linear", ["a", "b"], "holds text"),
        ("layers 1 -> 1 sigmoid", [0.5, 0.7, 2], r"(?s)<spec>:1.*y is 2 at X, row 3.*`linear`"),
        ("layers 1 -> 1 relu", [0.5, 0.7, -2], "gives only 0 and above"),
        ("layers 1 -> 2 softmax", [[0, 1], [1, 1], [0, 0]], "row 2.*add up to 1"),
        ("seed 0", ["a", "a"], "nothing to tell apart"),
        ("seed 0", [f"name {n}" for n in range(30)], "too many to be classes"),
        ("seed 0", [0.5, np.inf, 2], 'row 2.*"inf"'),
        ("seed 0", [0.5, 1e308, 1.1e308], "row 2.*too large"),
        ("seed 0", [np.nan, np.nan], "no row has a value for y"),
    ],
)
def test_outputs_that_cannot_be_fitted(spec, y, message):
    with pytest.raises(SpecError, match=message):
        fit_pipeline(fitted(spec, y))


def test_mazurs_row_reaches_the_network_untouched():
    dataset = dataset_of(
        "data { 0.05 0.10 -> 0.01 0.99 }; layers 2 -> 2; weights [.6 .4 .45; .6 .5 .55]; loss squared"
    )
    examples = encoder_of(dataset).examples(dataset.train, "float64")
    assert (examples.inputs.tolist(), examples.targets.tolist()) == ([[0.05, 0.10]], [[0.01, 0.99]])


@pytest.mark.parametrize(
    ("activation", "y", "targets"),
    [
        ("tanh", [0, 1], [0, 1]),
        ("tanh", [-1, 1], [-1, 1]),
        ("tanh", ["no", "yes"], [-1, 1]),
        ("sigmoid", [-1, 1], [0, 1]),
        ("linear", [0, 1], [0, 1]),
    ],
)
def test_two_values_become_targets_within_reach_and_come_back(activation, y, targets):
    dataset = fitted(f"layers 1 -> 1 {activation}", y)
    encoder = encoder_of(dataset)
    units = encoder.examples(dataset.train, "float64").targets
    assert units.ravel().tolist() == targets
    assert encoder.predictions(units).tolist() == y


@pytest.mark.parametrize("activation", ["linear", "relu", "softplus"])
def test_a_fitted_quantity_is_scaled_and_comes_back(activation):
    y = np.array([1.5e5, 2.25e5, 7.125e5])
    dataset = fitted(f"layers 1 -> 1 {activation}", y)
    encoder = encoder_of(dataset)
    units = encoder.examples(dataset.train, "float64").targets
    assert np.abs(units).max() < 2 and (activation == "linear" or units.min() > 0)
    np.testing.assert_allclose(encoder.predictions(units), y, rtol=1e-14)
    np.testing.assert_allclose(encoder.values(units)[:, 0], y, rtol=1e-14)


def test_labels_sort_as_numbers_and_spellings_of_one_number_are_one_class(tmp_path):
    labels = [*range(10, 0, -1)]
    dataset = dataset_in(
        tmp_path,
        'data "f.csv"; test "t.csv"; layers 1 -> 10',
        f=csv_text(x=labels, y=labels),
        t=csv_text(x=[1, 2], y=["1.0", "10.0"]),
    )
    encoder = encoder_of(dataset)
    assert encoder.decode(np.eye(10))["y"].tolist() == [str(n) for n in range(1, 11)]
    targets = encoder.examples(dataset.test, "float32").targets
    assert targets.tolist() == [0, 9] and targets.dtype == np.int32


@pytest.mark.parametrize(
    ("cells", "written", "typed"),
    [
        (["007", "010"], ["007", "010"], ["007", "010"]),
        (["1.0", "2.50"], ["1.0", "2.50"], [1.0, 2.5]),
        (["TRUE", "FALSE"], ["FALSE", "TRUE"], [False, True]),
        (["Yes", "no", "yes", "Yes"], ["no", "Yes"], ["no", "Yes"]),
    ],
)
def test_labels_are_kept_as_the_file_writes_them(tmp_path, cells, written, typed):
    text = csv_text(x=np.arange(len(cells)) / 3, y=cells)
    encoder = saved_encoder(dataset_in(tmp_path, 'data "f.csv"', f=text))
    outputs = np.array([[0.49], [0.5]])
    assert encoder.decode(outputs)["y"].tolist() == written
    assert repr(encoder.predictions(outputs).tolist()) == repr(typed)


def test_an_unseen_test_label_is_refused_before_training_with_the_alias_that_mends_it(tmp_path):
    files = {"f": csv_text(x=[1, 2], y=[">50K", "low"]), "t": csv_text(x=[1, 2], y=["low", ">50K."])}
    spec = 'data "f.csv"; test "t.csv"'
    with pytest.raises(SpecError, match=r't\.csv:3(?s:.*)`column y alias ">50K\." ">50K"`'):
        dataset_in(tmp_path, spec, **files)
    dataset = dataset_in(tmp_path, spec + '; column y alias ">50K." ">50K"')
    assert saved_encoder(dataset).examples(dataset.test, "float64").targets.tolist() == [[1], [0]]


@pytest.mark.parametrize("spec", ["layers 1 -> 3", "seed 0"])
def test_one_hot_columns_count_as_classes_even_in_a_saved_model(spec):
    dataset = fitted(spec, np.eye(3)[[0, 1, 1, 2]])
    encoder = saved_encoder(dataset)
    outputs = np.array([[0.4, 0.1, 0.1], [0.6, 0.7, 0.1], [0.1, 0.2, 0.1], [0.3, 0.2, 0.1]])
    assert encoder.examples(dataset.train, "float64").targets.tolist() == [0, 1, 1, 2]
    assert encoder.predictions(outputs).tolist() == np.eye(3)[[0, 1, 1, 0]].tolist()
    scores = scores_of(encoder, dataset.train, outputs)
    assert (scores.accuracy, scores.baseline.accuracy) == (0.75, 0.5)


def test_several_outputs_are_scored_one_by_one():
    dataset = dataset_of("data { 0 0 -> 0 0; 0 1 -> 1 0; 1 0 -> 1 0; 1 1 -> 0 1 }; outputs sum, carry")
    scores = scores_of(encoder_of(dataset), dataset.train, np.array([[0, 0], [1, 0], [0, 0], [0, 1.0]]))
    assert {name: each.accuracy for name, each in scores.outputs.items()} == {"sum": 0.75, "carry": 1}
    assert scores.accuracy == 0.875


def test_the_baseline_guesses_from_the_training_rows():
    encoder = saved_encoder(fitted("seed 0", [1.5, 2.5, 8]))
    scores = scores_of(encoder, from_python([0, 1, 2], [10, np.nan, 12]), np.zeros((2, 1)))
    assert (scores.rows, scores.baseline.mae) == (2, 7)
    encoder = saved_encoder(fitted("seed 0", ["a", "b", "b"]))
    assert scores_of(encoder, from_python([0, 1], ["a", "a"]), np.zeros((2, 1))).baseline.accuracy == 0


@pytest.mark.parametrize(
    ("spec", "outputs", "labels"),
    [
        ("layers 2 -> 2 -> 1; weights AND,NOR | OR", ("y",), ("0", "1")),
        ("layers 2 -> 3; weights AND,NOR,OR", ("y1", "y2", "y3"), ("0", "1")),
        ("layers 2 -> 3", ("y",), ("1", "2", "3")),
        ("layers 2 -> 2 softmax", ("y",), ("1", "2")),
        ("layers 2 -> 1 linear", ("y",), None),
    ],
)
def test_a_network_with_no_data_gets_default_columns(spec, outputs, labels):
    dataset = dataset_of(spec)
    assert dataset.train is None
    assert (dataset.schema.input_names, dataset.schema.output_names) == (("x1", "x2"), outputs)
    assert column_of(dataset, outputs[0]).categories == labels
    assert encoder_of(dataset).units(from_python([[3.0, -4]]), "float64").tolist() == [[3, -4]]


@pytest.mark.parametrize(
    ("y", "targets"),
    [
        ([1, 3], [[1, 0, 0], [0, 0, 1]]),
        ([0, 2], [[1, 0, 0], [0, 0, 1]]),
        ([[1, 0, 0], [0, 0, 1]], [[1, 0, 0], [0, 0, 1]]),
        ([[0.1, 0.2, 0.3]] * 2, [[0.1, 0.2, 0.3]] * 2),
    ],
)
def test_a_network_with_no_data_takes_any_targets_that_fit_it(y, targets):
    table = from_python([5, 6], y)
    encoder = Predictor(suited_to(model_of(saved(dataset_of("layers 1 -> 3"))), table)).encoder
    examples = encoder.examples(encoder.labelled(table), "float64")
    assert examples.dense_targets(3).tolist() == targets


def test_weights_come_from_a_file_and_their_shapes_are_checked(tmp_path):
    thetas = {"Theta1": np.arange(12.0).reshape(4, 3), "Theta2": np.ones((1, 5))}
    np.savez(tmp_path / "w.npz", **thetas)
    for layers in ("", "layers 2 -> 4 -> 1", "layers auto -> 4 -> auto"):
        network = fit_pipeline(dataset_in(tmp_path, f'weights "w.npz"; {layers}')).network
        assert network.sizes == (2, 4, 1)
        np.testing.assert_array_equal(network.thetas[0], thetas["Theta1"])
    with pytest.raises(SpecError, match=r":2:.*Theta1 in w\.npz is 4 x 3, but its layer needs 5 x 3"):
        dataset_in(tmp_path, 'layers 2 -> 5 -> 1\nweights "w.npz"')
    with pytest.raises(SpecError, match="has no Theta3"):
        dataset_in(tmp_path, 'layers 2 -> 4 -> 1 -> 1\nweights "w.npz"')
