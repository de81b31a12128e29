import numpy as np
import pytest
from exported import CASES, model_of, random_model, run, tool
from scipy.io import loadmat, savemat
from scipy.special import softmax

import nnspec
from nnspec.api.model import export
from nnspec.interop.samples import given
from nnspec.maths.formula import evaluate
from nnspec.tables.cells.labels import MISSING
from nnspec.tables.formats.objects import from_python

pytestmark = pytest.mark.filterwarnings("ignore::nnspec.DataWarning")


@pytest.fixture(scope="module")
def trained():
    X = np.random.default_rng(0).normal([100, -3, 1e9, 0], [10, 0.01, 1, 1e-12], (60, 4))
    y = 500 + X[:, 0] + 10 * (X[:, 2] - 1e9)
    return nnspec.parse("layers 4 -> 3 -> 1 linear; train lbfgs epochs 20").train(X, y), X


@pytest.mark.parametrize("name", ["m.mat", "m.npz"])
@pytest.mark.slow
def test_weights_reads_an_export_back_and_needs_no_scaling(name, trained, tmp_path):
    model, X = trained
    export(model, tmp_path / name)
    again = nnspec.parse(f'layers 4 -> 3 -> 1 linear; weights "{name}"', tmp_path).model()
    np.testing.assert_allclose(again.predict(X), model.predict(X), rtol=1e-7)


@pytest.mark.slow
def test_octave_reproduces_the_predictions_with_the_courses_forward_pass(trained, tmp_path):
    model, X = trained
    export(model, tmp_path / "m.mat")
    labelled = model_of(
        'outputs y; column y categories ["été", "b", "c c"]; layers 1 -> 3; weights [1 0; 0 0; 0 0]'
    )
    export(labelled, tmp_path / "labelled.mat")
    savemat(tmp_path / "rows.mat", {"X": X})
    script = """load m.mat; load rows.mat; m = size(X, 1);
        a2 = 1 ./ (1 + exp(-[ones(m, 1) X] * Theta1'));
        printf('%.17g\\n', [ones(m, 1) a2] * Theta2');
        printf('%s\\n', activations{:}); load labelled.mat; printf('%s\\n', labels{:});"""
    lines = run(tmp_path, tool("octave-cli"), "--norc", "--no-history", "--eval", script).splitlines()
    np.testing.assert_allclose(np.array(lines[: len(X)], float), model.predict(X), rtol=1e-7)
    assert lines[len(X) :] == ["sigmoid", "linear", "été", "b", "c c"]


def raw_matrix(model, X):
    """A column for each quantity, and a 0 or 1 for each category. A missing cell is NaN."""
    parts = []
    for column, cells in zip(
        model.model.pipeline.inputs, given(model.model, from_python(X), len(X)), strict=True
    ):
        ones = np.where(
            cells[:, None] == MISSING, np.nan, cells[:, None] == range(len(column.categories or ()))
        )
        parts.append(ones if column.categories else cells)
    return np.column_stack(parts)


@pytest.mark.parametrize("seed", range(2 * len(CASES)))
@pytest.mark.slow
def test_the_stored_arrays_reproduce_any_model(seed, tmp_path):
    model, rows = random_model(seed)
    notes = " ".join(export(model, tmp_path / "m.npz"))
    saved, X = dict(np.load(tmp_path / "m.npz")), raw_matrix(model, rows)
    blank = np.isnan(X)
    X = np.where(blank, saved.get("input_fill", 0), X)
    X = eval(str(saved.get("input_expansion", "X")), {"np": np, "X": X, "blank": blank})
    X = (X - saved.get("input_center", 0)) / saved.get("input_scale", 1)
    X /= np.sqrt(1 + (X / saved.get("input_clip", np.inf)) ** 2)
    activations = {g.name: g.formula for member in model.members for g in member.network.activations}
    total = 0
    for own in [f"member{n + 1}_" for n in range(saved.get("members", 0))] or [""]:
        a = X
        for number, name in enumerate(saved[f"{own}activations"], 1):
            z = np.column_stack([np.ones(len(a)), a]) @ saved[f"{own}Theta{number}"].T
            a = activations[name] and evaluate(activations[name], z=z)
        total += z
    h = evaluate(activations[name], z=total) if activations[name] else softmax(total, axis=1)
    h = h * saved.get("output_scale", 1) + saved.get("output_center", 0)
    found = eval(str(saved.get("output_formula", "h")), {"np": np, "h": h})
    np.testing.assert_allclose(found, model.predictor.values(from_python(rows)), rtol=1e-4, atol=1e-4)
    assert all(
        name in notes for name in saved if name.startswith(("input_", "output_")) and "names" not in name
    )


@pytest.mark.slow
def test_octave_expands_the_inputs_of_an_average_and_restores_its_output(tmp_path):
    X = np.random.default_rng(0).uniform(1, 9, (60, 2))
    model = nnspec.parse("""column x1 bins 4 indicator; column x2 log; column y log
        layers auto -> 3 -> 2 -> 1 linear; train lbfgs epochs 5 average 3""").train(X, X.prod(axis=1))
    export(model, tmp_path / "m.mat")
    X[0, 0] = np.nan
    savemat(tmp_path / "rows.mat", {"X": X})
    script = """load m.mat; load rows.mat; m = size(X, 1); g = @(z) 1 ./ (1 + exp(-z));
        blank = isnan(X); fills = repmat(input_fill, m, 1); X(blank) = fills(blank);
        X = eval(input_expansion);
        h = [ones(m, 1) g([ones(m, 1) g([ones(m, 1) X] * Theta1')] * Theta2')] * Theta3';
        printf('%.17g\\n', eval(output_formula));"""
    lines = run(tmp_path, tool("octave-cli"), "--norc", "--no-history", "--eval", script).splitlines()
    assert len(model.members) == 3
    np.testing.assert_allclose(np.array(lines, float), model.predict(X), rtol=1e-5)


def test_a_course_network_is_exported_as_it_is(tmp_path):
    export(model_of("layers 2 -> 2 -> 1; weights AND,NOR | OR"), tmp_path / "m.mat")
    saved = loadmat(tmp_path / "m.mat")
    assert saved["Theta1"].tolist() == [[-30, 20, 20], [10, -20, -20]]
    assert saved["Theta2"].tolist() == [[-10, 20, 20]]
