"""Random whole models with rows for them, and ways to run their exports."""

import shutil
import subprocess

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

import nnspec
from nnspec.exporters.exporting import export
from nnspec.maths.activations import ACTIVATIONS

# Between them they use every primitive.
OWN = """
activation wave(z) = sin(z) - cos(2 * z) / 3 + erf(z) * sigmoid(-z)
activation bent(z) = pick(z, sqrt(abs(z) + 1) - 1, max(exp(z) - 1, -0.5)) + min(log(1 + z^2), 1) * step(z)
activation mish(z) = z * tanh(softplus(z))
"""
HIDDEN = [*(name for name in ACTIVATIONS if name != "softmax"), "wave", "bent", "mish"]
# A column's statement, its number of units, and cells for it.
NUMBERS = [
    ("quantity", 1, [-1.5, 0, 0.25, 2]),
    ("quantity center 50 scale 8 fill 47", 1, [41, 55.5, 60, np.nan]),
    ("quantity center 2 scale 0.5 clip 4 fill 2.5", 1, [1, 2, 400, -1e25, np.nan]),
    ('quantity alias "9" "1" alias "1" "2" missing "-200", "-9.9" fill 0.5', 1, [9, 1, -200, -9.9, 0.25]),
    ("quantity center 3e-12 scale 1e-12 fill 3e-12", 1, [1e-12, 2e-12, 4e-12, np.nan]),
    ("quantity center 1000000002 scale 1.5 fill 1000000003", 1, [1e9, 1e9 + 1, 1e9 + 4, np.nan]),
    (
        'categories ["1", "2.5", "10"] alias "4" "10" missing "-1" fill "2.5"',
        3,
        [1, 2.5, 10, 4, -1, 7, np.nan],
    ),
    ('categories ["0", "3", "?"] fill "?"', 3, [0, 3, 5, np.nan]),
]
TEXTS = [
    (
        'categories ["Red", "sky blue", "Été"] fill "Red"',
        3,
        ["RED", "red", "Sky Blue", "ÉTÉ", "été", "x", "", "NA"],
    ),
    (
        'categories ["1", "more", "na"] alias "lots" "more" missing "none" fill "more"',
        3,
        ["1", "1.0", "true", "LOTS", "None", "na", "NA", "?", "2"],
    ),
    ('categories ["False", "True", "?"] fill "?"', 3, ["False", "TRUE", "1", "0", "N/A"]),
]
# The output columns' statements, and the last layer.
ENDINGS = [
    ({"y": "quantity center 300 scale 20"}, "1 linear"),
    ({"y": "quantity center 1000000000 scale 2", "z": "quantity scale 1e-12"}, "2 linear"),
    ({"y": "quantity scale 7"}, "1 softplus"),
    ({"y": 'categories ["no", "yes"]'}, "1 sigmoid"),
    ({"y": 'categories ["False", "True"]'}, "1 tanh"),
    ({"y": 'categories ["1", "2", "10"]'}, "3 sigmoid"),
    ({"y": 'categories ["a", "b b", "ç", "d"]'}, "4 softmax"),
    ({"y": 'categories ["0.5", "1.5"]'}, "2 softmax"),
    (dict.fromkeys("pqr", 'categories ["1"]'), "3 softmax"),
    (
        {"p": 'categories ["u", "v", "w"]', "q": "quantity center 1", "r": 'categories ["0", "1"]'},
        "5 sigmoid",
    ),
]
CASES = range(2 * len(HIDDEN))  # every activation in both precisions
TOLERANCES = {"float32": 1e-4, "float64": 1e-11}
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]


def random_model(seed):
    """A model, and a data frame whose numbers its ONNX export takes without rounding them."""
    random = np.random.default_rng(seed)
    pool = NUMBERS + TEXTS * (seed % 3 > 0)
    inputs = {f"c{n}": pool[pick] for n, pick in enumerate(random.integers(len(pool), size=1 + seed % 7))}
    outputs, last = ENDINGS[seed % len(ENDINGS)]
    hidden = [HIDDEN[seed // 2 % len(HIDDEN)], *random.choice(HIDDEN, random.integers(2))]
    layers = [
        sum(units for _, units, _ in inputs.values()),
        *(f"{random.integers(1, 9)} {g}" for g in hidden),
        last,
    ]
    statements = {name: statement for name, (statement, _, _) in inputs.items()} | outputs
    lines = [
        OWN,
        f"inputs {', '.join(inputs)}; outputs {', '.join(outputs)}",
        *(f"column {name} {statement}" for name, statement in statements.items()),
        f"layers {' -> '.join(map(str, layers))}; weights random 1; seed {seed}",
        f"precision {'float32' if seed % 2 else 'float64'}",
    ]
    X = pd.DataFrame({name: random.choice(cells, 40) for name, (_, _, cells) in inputs.items()})
    return model_of("\n".join(lines)), X


def model_of(spec):
    return nnspec.parse(spec).model()


def texts_of(X):
    return [name for name in X if X[name].dtype.kind not in "fiu"]


def assert_agrees(model, X, outputs, predictions, tolerance=None):
    """`predictions` has a column of labels or quantities for each output."""
    tolerance = tolerance or TOLERANCES[model.evaluator.precision]
    expected = model.outputs(X)
    np.testing.assert_allclose(outputs, expected, rtol=tolerance, atol=tolerance)
    wanted = model.predict(X).reshape(len(X), -1).T
    columns = model.spec.columns.described[-len(wanted) :]
    for column, ours, theirs in zip(columns, wanted, predictions, strict=True):
        if column.categories:
            assert list(theirs) == list(ours)
        else:
            center, scale = column.center or 0, column.scale or 1
            units = [(np.array(each, float) - center) / scale for each in (theirs, ours)]
            rounding = tolerance + 4e-16 * center / scale
            np.testing.assert_allclose(*units, rtol=rounding, atol=rounding)


def onnx_session(model, path):
    export(model, path)
    onnx.checker.check_model(path, full_check=True)
    return onnxruntime.InferenceSession(path)


def run_onnx(session, X):
    """The last layer's values, and the predictions."""
    types = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(string)": object}
    feed = {
        each.name: (X[[each.name]] if each.name in X else X).to_numpy(types[each.type])
        for each in session.get_inputs()
    }
    *predictions, outputs = session.run(None, feed)
    return outputs, predictions


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def run(folder, *command, **options):
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout
