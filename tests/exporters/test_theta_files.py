import numpy as np
import pytest
from exported import CASES, model_of, random_model, run, tool
from scipy.io import loadmat, savemat

import nnspec
from nnspec.api.exporting import export
from nnspec.maths.numeric import evaluate
from nnspec.tables.readers import from_python

pytestmark = pytest.mark.filterwarnings("ignore::nnspec.DataWarning")


@pytest.fixture(scope="module")
def trained():
    X = np.random.default_rng(0).normal([100, -3, 1e9, 0], [10, 0.01, 1, 1e-12], (60, 4))
    y = 500 + X[:, 0] + 10 * (X[:, 2] - 1e9)
    return nnspec.parse("layers 4 -> 3 -> 1 linear; train lbfgs epochs 20").train(X, y), X


@pytest.mark.parametrize("name", ["m.mat", "m.npz"])
def test_weights_reads_an_export_back_and_needs_no_scaling(name, trained, tmp_path):
    model, X = trained
    export(model, tmp_path / name)
    again = nnspec.parse(f'layers 4 -> 3 -> 1 linear; weights "{name}"', tmp_path).model()
    np.testing.assert_allclose(again.predict(X), model.predict(X), rtol=1e-7)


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


@pytest.mark.parametrize("seed", CASES)
def test_the_stored_arrays_reproduce_any_model(seed, tmp_path):
    model, X = random_model(seed)
    notes = " ".join(export(model, tmp_path / "m.npz"))
    saved, encoder = dict(np.load(tmp_path / "m.npz")), model.evaluator.encoder
    a = encoder.inputs(from_python(X), "float64").copy()
    for step in encoder.steps.inputs:
        if getattr(step, "clip", None) or getattr(step, "center", 0) or getattr(step, "scale", 1) != 1:
            a[:, step.unit] = X[step.name].fillna(saved["input_fill"][step.unit])
    if "input_clip" in saved:
        a = (a - saved["input_center"]) / saved["input_scale"]
        a /= np.sqrt(1 + (a / saved["input_clip"]) ** 2)
    for number, activation in enumerate(model.members[0].network.activations, 1):
        z = np.column_stack([np.ones(len(a)), a]) @ saved[f"Theta{number}"].T
        a = evaluate(activation.formula, z=z) if activation.formula else np.exp(z) / np.exp(z).sum(1)[:, None]
    found = a * saved.get("output_scale", 1) + saved.get("output_center", 0)
    np.testing.assert_allclose(found, encoder.quantities(model.outputs(X)), rtol=1e-4, atol=1e-5)
    assert all(name in notes for name in saved if name.endswith(("_clip", "_scale", "_center", "_fill")))


def test_a_course_network_is_exported_as_it_is(tmp_path):
    export(model_of("layers 2 -> 2 -> 1; weights AND,NOR | OR"), tmp_path / "m.mat")
    saved = loadmat(tmp_path / "m.mat")
    assert saved["Theta1"].tolist() == [[-30, 20, 20], [10, -20, -20]]
    assert saved["Theta2"].tolist() == [[-10, 20, 20]]
