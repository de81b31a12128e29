import numpy as np
import onnx
import pandas as pd
import pytest
from exported import CASES, OWN, assert_agrees, model_of, onnx_session, random_model, run_onnx

import nnspec
from nnspec.api.model import export
from nnspec.maths.formula import PRIMITIVES

pytestmark = [pytest.mark.filterwarnings("ignore::nnspec.DataWarning"), pytest.mark.slow]


def test_the_sample_activations_use_every_primitive():
    model = model_of(OWN + "layers 1 -> 1 wave -> 1 bent -> 1 mish")
    used = {step.operation for each in model.members[0].network.activations for step in each.formula.steps}
    assert used >= set(PRIMITIVES)


@pytest.mark.parametrize("seed", range(3 * len(CASES)))
def test_onnxruntime_agrees_with_predict(seed, tmp_path):
    model, X = random_model(seed)
    session = onnx_session(model, tmp_path / "m.onnx")
    is_rounded = any(each.type == "tensor(float)" for each in session.get_inputs())
    tolerance = 1e-6 if is_rounded and model.model.precision == "float64" else None
    assert_agrees(model, X, *run_onnx(session, X), tolerance)


@pytest.mark.parametrize("activation", ["wave", "bent", "mish", "leaky_relu", "silu", "sigmoid", "softplus"])
def test_float64_activations_are_exact_far_from_zero_too(activation, tmp_path):
    model = model_of(f"{OWN} layers 1 -> 1 {activation}; weights [0 1]; column y quantity")
    X = pd.DataFrame({"x1": [-800, -40, -6, -2.5, -(2**-20), 0, 0.125, 1, 3, 5.5, 40, 800]})
    assert_agrees(model, X, *run_onnx(onnx_session(model, tmp_path / "m.onnx"), X), 1e-12)


def test_a_plain_network_is_standard_operators_on_one_float32_matrix(tmp_path):
    model = model_of("layers 3 -> 4 relu -> 4 tanh -> 3 softmax; precision float32")
    [given] = onnx_session(model, tmp_path / "m.onnx").get_inputs()
    assert (given.name, given.type, given.shape) == ("X", "tensor(float)", ["rows", 3])
    saved = onnx.load(tmp_path / "m.onnx")
    assert [node.op_type for node in saved.graph.node[:6]] == [
        "Gemm",
        "Relu",
        "Gemm",
        "Tanh",
        "Gemm",
        "Softmax",
    ]
    assert (saved.ir_version, [(each.domain, each.version) for each in saved.opset_import]) == (8, [("", 17)])


@pytest.mark.parametrize(
    ("offset", "unit", "given"),
    [(1e9, 1, "double"), (0, 1e-12, "float"), (2007, 1, "float"), (0, 1e-60, "double")],
)
def test_a_float32_model_keeps_the_signal_of_extreme_values(offset, unit, given, tmp_path):
    level = np.arange(40) % 2
    X = pd.DataFrame({"t": offset + unit * (level + 1.0), "same": 14.62})
    model = nnspec.parse("layers auto -> 3 tanh -> 1; train adam rate 0.05").train(X, level)
    session = onnx_session(model, tmp_path / "m.onnx")
    outputs, predictions = run_onnx(session, X)
    assert session.get_inputs()[0].type == f"tensor({given})"
    assert list(predictions[0]) == list(level)
    assert_agrees(model, X, outputs, predictions)


def test_columns_may_have_the_names_of_the_graphs_own_values(tmp_path):
    model = model_of("""inputs weights1, outputs, "a [kg]"; outputs gemm5
        column outputs categories ["u", "v"]; layers 4 -> 1""")
    X = pd.DataFrame({"weights1": [1.0, 2], "outputs": ["u", "v"], "a [kg]": [0.5, 3]})
    assert_agrees(model, X, *run_onnx(onnx_session(model, tmp_path / "m.onnx"), X))


def test_an_alias_from_a_word_to_a_number_is_left_to_the_caller_with_a_note(tmp_path):
    model = model_of('layers 1 -> 1; column x1 quantity alias "trace" "0.01"')
    assert 'x1 is given as a number: pass 0.01 for "trace"' in export(model, tmp_path / "m.onnx")
