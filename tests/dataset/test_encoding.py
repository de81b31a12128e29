import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from tabular import (
    column_of,
    csv_text,
    dataset_in,
    dataset_of,
    encoder_of,
    saved,
    saved_encoder,
)

from nnspec.dataset import fit_pipeline, load_rows, prepare, row_weights
from nnspec.dataset.infer.doubts import doubts_about
from nnspec.features.counts import CellCounts
from nnspec.features.primitives import Blank, OneHot
from nnspec.ir.columns import Column
from nnspec.ir.spec import File
from nnspec.support import limits, memory
from nnspec.support.diagnostics import SpecError
from nnspec.support.findings import notes_of
from nnspec.tables.formats.objects import from_python

COLUMNS = {
    "kind": ["cat", "dog", "cat", "dog", "cat"],
    "size": [1.5, 2.5, 3.0, 4.0, 9.0],
    "colour": ["red", "red", "blue", "red", "green"],
    "note": [7, 7, 8, 8, 7],
    "mass": [10, 30, 20, 50, 40],
}


@pytest.fixture
def dataset(tmp_path):
    spec = 'data "f.csv" missing -200, "n.a."; outputs kind; ignore note'
    return dataset_in(tmp_path, spec, f=csv_text(**COLUMNS))


@pytest.fixture
def encode(dataset, tmp_path):
    """The text of a file -> its inputs under the saved model."""
    model = saved(dataset, tmp_path)

    def encode(text, findings=None):
        (tmp_path / "new.csv").write_text(text)
        return saved_encoder(dataset).units(load_rows(model, File("new.csv")), "float64", findings)

    return encode


def test_a_saved_model_encodes_as_training_did(dataset, encode):
    encoder = encoder_of(dataset)
    trained = encoder.units(dataset.train, "float64")
    np.testing.assert_array_equal(encode(csv_text(**COLUMNS)), trained)
    assert encoder.lowered.input_units == ["size", "colour=blue", "colour=green", "colour=red", "mass"]
    assert trained[:, 1:4].argmax(axis=1).tolist() == [2, 2, 0, 2, 1]


def test_columns_may_be_reordered_added_or_in_another_case(encode):
    other = {"MASS": COLUMNS["mass"], "extra": range(5), "Colour": COLUMNS["colour"], "size": COLUMNS["size"]}
    np.testing.assert_array_equal(encode(csv_text(**other)), encode(csv_text(**COLUMNS)))


@pytest.mark.parametrize("absent", [(), ("kind",), ("kind", "note")])
def test_a_file_with_no_names_is_matched_by_position(encode, absent):
    text = csv_text(**{name: cells for name, cells in COLUMNS.items() if name not in absent})
    np.testing.assert_array_equal(encode(text.split("\n", 1)[1]), encode(csv_text(**COLUMNS)))


def test_a_missing_column_is_named(encode):
    with pytest.raises(SpecError, match=r"(?s)there is no column mass.*rename it mass"):
        encode("size,colour,masss\n1,red,2\n")


def test_cells_missing_only_in_new_rows_are_filled_and_counted(encode):
    findings = CellCounts()
    filled = encode("size,colour,mass\n,,-200\nn.a.,red,30\n", findings)
    np.testing.assert_array_equal(filled, encode("size,colour,mass\n3,red,30\n3,red,30\n"))
    assert findings.lines() == ["4 missing cells filled: size (2), colour (1), mass (1)"]


def test_unseen_categories_and_far_numbers_are_encoded_and_reported_over_batches(encode):
    findings = CellCounts()
    for size in (900, 40):
        inputs = encode(f"size,colour,mass\n{size},mauve,55\n", findings)
    assert not inputs[0, 1:4].any()
    assert findings.lines() == [
        'colour: 2 rows with a category not learned in training: "mauve" (2)',
        "size: 2 numbers far outside the 1.5 to 9 seen in training, reaching 900",
    ]


def test_findings_stay_small():
    findings = CellCounts()
    for batch in range(100):
        findings.add_unseen(f"c{batch % 10}", {f"{batch} {n}": 1 for n in range(100)})
    assert findings.unseen.total() == 10_000
    assert max(map(len, findings.unseen_values.values())) <= 20 and len(findings.lines()) == 5


@pytest.mark.parametrize(("cell", "cause"), [("inf", '"inf"'), ("big", '"big"'), ("1e200", "too large")])
def test_unusable_cells_in_new_rows_are_errors(encode, cell, cause):
    with pytest.raises(SpecError, match=rf"new\.csv:3: .*size.*{cause}"):
        encode(f"size,colour,mass\n1,red,2\n{cell},red,2\n")


def test_a_row_with_no_target_is_predicted_but_not_trained_on():
    encoder = encoder_of(dataset_of("seed 0", [1.5, 2, 3], [0, 1, 1]))
    table = from_python([1.5, 2, 3], [0, np.nan, 1])
    assert (len(encoder.units(table, "float32")), encoder.labelled(table).rows) == (3, 2)


@pytest.mark.parametrize("width", [1, 3, 4])
def test_an_array_of_the_wrong_width_is_refused(width):
    encoder = encoder_of(dataset_of("seed 0", np.eye(2), [0, 1]))
    with pytest.raises(SpecError, match="the network takes 2"):
        encoder.units(from_python(np.ones((5, width))), "float64")


def test_an_array_is_read_as_in_training_when_its_columns_were_picked():
    X = np.arange(12.0).reshape(4, 3) ** 2
    for picked in ([2, 0], [2, 1, 0]):
        spec = f"scale none; inputs {', '.join(str(n + 1) for n in picked)}"
        encoder = saved_encoder(dataset_of(spec, X, [0, 1, 0, 1]))
        np.testing.assert_array_equal(encoder.units(from_python(X), "float64"), X[:, picked])
        assert encoder.rescale is None


def test_raw_values_in_the_right_precision_are_not_copied():
    X = np.random.default_rng(0).normal(size=(9, 3))
    dataset = dataset_of("layers 3 -> 1; weights zeros", X, X[:, 0])
    assert np.shares_memory(encoder_of(dataset).examples(dataset.train, "float64").inputs, X)


def test_what_a_column_line_states_is_kept():
    dataset = dataset_of(
        'column a center 1 scale 2 fill 9; column b categories ["z", "x", "w"] alias "y" "z"',
        {"a": [3, 5, None], "b": ["x", "y", "z"]},
        [0, 1, 0],
    )
    inputs = encoder_of(dataset).units(dataset.train, "float64")
    assert inputs.tolist() == [[1, 0, 1, 0], [2, 1, 0, 0], [4, 1, 0, 0]]


def test_an_often_missing_category_gets_its_own_unit():
    dataset = dataset_of("seed 0", {"deck": ["a", "b", None] * 20}, [0, 1] * 30)
    np.testing.assert_array_equal(saved_encoder(dataset).units(dataset.train, "float64")[:3], np.eye(3))


def test_many_categories_take_bounded_units(monkeypatch):
    monkeypatch.setattr(limits, "CATEGORIES", 200)
    shops = [f"shop {n}" for n in range(1000)] * 3 + ["shop 999"]
    dataset = dataset_of("seed 0", {"shop": shops}, np.arange(len(shops)) % 2)
    categories = column_of(dataset, "shop").categories
    assert len(categories) == 200 and "shop 999" in categories
    assert "800 of its 1,000 categories" in notes_of(fit_pipeline(dataset).findings)[0]


def test_an_encoding_too_large_for_memory_is_refused(monkeypatch):
    dataset = dataset_of("seed 0", {"shop": [f"s{n}" for n in range(200)] * 100}, np.arange(20_000) % 2)
    monkeypatch.setattr(memory, "available_memory", lambda: 2**10)
    monkeypatch.setattr(memory, "_ALWAYS_FITS", 0)
    with pytest.raises(SpecError, match=r"(?s)20,000 rows as 1 input.*shards"):
        encoder_of(dataset).units(dataset.train, "float64")


def test_a_long_mixed_table_encodes_as_its_lowered_steps_say():
    random, rows = np.random.default_rng(0), 30_000
    columns = {"a": random.standard_cauchy(rows), "c": random.choice(list("pqrstuvw"), rows)}
    columns["a"][::97] = np.nan
    dataset = dataset_of("seed 0", columns, random.integers(0, 2, rows))
    encoder, expected = encoder_of(dataset), []
    for step in encoder.lowered.inputs:
        values = columns[step.name]
        if isinstance(step, OneHot):
            expected += [values == category for category in step.categories]
        elif isinstance(step, Blank):
            expected.append(np.isnan(values))
        else:
            u = (
                np.where(np.isnan(values), column_of(dataset, step.name).fill, values) - step.center
            ) / step.scale
            expected.append(u / np.sqrt(1 + (u / step.clip) ** 2))
    np.testing.assert_allclose(encoder.units(dataset.train, "float64"), np.transpose(expected), atol=1e-12)


CELLS = st.floats(-1e12, 1e12, allow_subnormal=False) | st.sampled_from([0, 1, np.nan])


@given(arrays(np.float64, st.tuples(st.integers(2, 12), st.integers(1, 4)), elements=CELLS))
@pytest.mark.slow
def test_any_matrix_encodes_to_finite_numbers_as_its_columns_do_and_as_a_saved_model_does(X):
    X[0] = np.nan_to_num(X[0])
    y = np.arange(len(X)) % 2
    dataset = dataset_of("seed 0", X, y)
    inputs = encoder_of(dataset).units(dataset.train, "float32")
    assert np.isfinite(inputs).all()
    names = dataset.schema.input_names
    named = dict(zip(names, X.T, strict=True))
    assume(not doubts_about(from_python(named), list(map(Column, names))))  # as 9999 is asked about
    by_column = dataset_of(f"inputs {', '.join(names)}", named, y)
    assert saved(by_column).columns == saved(dataset).columns
    np.testing.assert_array_equal(saved_encoder(dataset).units(by_column.train, "float32"), inputs)


def test_a_trained_model_keeps_its_encodings_on_other_rows(dataset):
    model = saved(dataset)
    grown = from_python({**COLUMNS, "size": [100, 200, 300, 400, 500], "colour": ["pink"] * 5})
    assert fit_pipeline(prepare(model, grown)).pipeline == fit_pipeline(dataset).pipeline


@pytest.mark.parametrize(
    ("statement", "weights"),
    [("weigh classes", [2 / 3, 2 / 3, 2 / 3, 2]), ("weigh by w", [0.375, 1.125, 1.5])],
)
def test_row_weights_average_one(statement, weights):
    dataset = dataset_of(statement, {"x": [1.5, 2, 3, 4], "w": [0, 10, 30, 40]}, list("aaab"))
    np.testing.assert_allclose(row_weights(dataset, dataset.train), weights)


@pytest.mark.parametrize(
    ("statement", "message"), [("weigh classes", "needs classes"), ("weigh by w", "row 2.*negative")]
)
def test_weights_that_make_no_sense_are_refused(statement, message):
    dataset = dataset_of(statement, {"x": [1.5, 2, 3], "w": [1, -1, 1]}, [0.5, 1.5, 4])
    with pytest.raises(SpecError, match=message):
        row_weights(dataset, dataset.train)
