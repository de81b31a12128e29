import re

import numpy as np
import pandas as pd
import pytest
from compiled import COMPILERS, SANITIZED, build, printed_rows, printing
from exported import assert_agrees, model_of, random_model, run

import nnspec
from nnspec import SpecError
from nnspec.api.model import export

pytestmark = [pytest.mark.filterwarnings("ignore::nnspec.DataWarning"), pytest.mark.slow]
SEEDS = range(22)


def quantities_of(model):
    return [n for n, column in enumerate(model.model.pipeline.outputs) if not column.categories]


def predicted_in_c(model, X, folder, precision, **options):
    notes = export(model, folder / "m.h", precision=precision, **options)
    body = "if (m_self_test()) return 2;\n" + printing(
        "m", X, quantities_of(model) if precision == "int16" else None
    )
    printed = run(folder, build(folder, ["m"], body, "c", *SANITIZED))
    return *printed_rows(model, X, "m", printed), " ".join(notes)


@pytest.fixture(scope="module")
def cases():
    return {f"m{seed}": random_model(seed, is_small=True) for seed in SEEDS}


def test_float32_agrees_with_predict_on_random_pipelines_and_has_no_double(cases, tmp_path):
    cases = {name: case for name, case in cases.items() if case[0].model.pipeline.outputs[0].center != 1e9}
    for name, (model, _) in cases.items():
        export(model, tmp_path / f"{name}.h", precision="float32")
        assert "double" not in (tmp_path / f"{name}.h").read_text(encoding="utf-8").lower()
    body = "\n".join(
        f"if ({name}_self_test()) return 2;\n{printing(name, X)}" for name, (_, X) in cases.items()
    )
    printed = run(tmp_path, build(tmp_path, cases, body, "c++", "-Wfloat-conversion"))
    for name, (model, X) in cases.items():
        assert_agrees(model, X, *printed_rows(model, X, name, printed), 2e-4)


def test_int16_keeps_its_stated_error_on_random_pipelines_and_has_no_floating_point(cases, tmp_path):
    for name, (model, _) in cases.items():
        export(model, tmp_path / f"{name}.h", precision="int16")
        assert not re.search(
            "float|double|math|alloc\\(", (tmp_path / f"{name}.h").read_text(encoding="utf-8")
        )
    body = "\n".join(
        f"if ({name}_self_test()) return 2;\n{printing(name, X, quantities_of(model))}"
        for name, (model, X) in cases.items()
    )
    printed, same = run(tmp_path, build(tmp_path, cases, body, "c", *SANITIZED)), []
    for name, (model, X) in cases.items():
        outputs, predictions = printed_rows(model, X, name, printed)
        np.testing.assert_allclose(outputs, model.outputs(X), atol=0.005, rtol=0.002, err_msg=name)
        wanted = model.predict(X).reshape(len(X), -1).T
        for column, ours, theirs in zip(model.model.pipeline.outputs, wanted, predictions, strict=True):
            if column.categories:
                same += list(ours == theirs)
            else:
                slack = 0.005 * (np.ptp(ours) if column.encodings else column.scale or 1)
                np.testing.assert_allclose(theirs, ours.astype(float), 0, slack, err_msg=name)
    assert np.mean(same) >= 0.995


@pytest.mark.parametrize("language", COMPILERS)
def test_no_integer_overflows_whatever_it_is_given(language, cases, tmp_path):
    names = [*list(cases)[language == "c" :: 4], "wide"]
    wide = model_of("layers 300 -> 200 relu -> 40 silu -> 3 softmax; weights random 0.1")
    calls = []
    for name in names:
        model, X = cases.get(name, (wide, pd.DataFrame({"x": [0.0]})))
        export(
            model,
            tmp_path / f"{name}.h",
            precision="int16",
            data=np.eye(300) * 2 - 1 if name == "wide" else None,
        )
        kinds = {X[column].dtype.kind in "fiu" for column in X}
        arguments = "x, " * (True in kinds) + "t, " * (False in kinds)
        calls.append(f"{{ static {name}_result r; answered += !{name}_predict({arguments}&r); }}")
    body = f"""static int32_t x[300]; const char *t[] = {{"", " ", "red", "\\377", NULL, "P7 ", "1"}};
        const int32_t ends[] = {{INT32_MAX, INT32_MIN + 1, INT32_MIN, 0, 1, -1}};
        uint32_t state = 1; long answered = 0; (void)t;
        for (int row = 0; row < 300; row++) {{
            for (int i = 0; i < 300; i++) {{
                state = state * 1664525u + 1013904223u;
                x[i] = row % 2 ? (int32_t)state >> row % 31 : ends[(state >> 16) % (row % 4 ? 2 : 6)];
            }}
            {" ".join(calls)}
        }}
        printf("%ld", answered);"""
    assert int(run(tmp_path, build(tmp_path, names, body, language, *SANITIZED))) > 100 * len(names)


@pytest.fixture(scope="module")
def sensor():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"clock": 1e9 + random.uniform(0, 5, 400), "volts": random.normal(2.5, 0.4, 400)})
    y = 40 * np.sin(X.clock - 1e9) + 10 * X.volts**2
    return nnspec.parse("layers auto -> 8 tanh -> 1 linear; train lbfgs epochs 60").train(X, y), X, y


def test_a_large_offset_is_refused_by_name_in_float32_and_carried_in_int16(sensor, tmp_path):
    model, X, y = sensor
    with pytest.raises(SpecError, match="float32 is too coarse for clock\n"):
        export(model, tmp_path / "m.h", precision="float32")
    assert not list(tmp_path.iterdir())
    _, [found], notes = predicted_in_c(model, X, tmp_path, "int16", data=X)
    share = np.abs(found - model.predict(X)).max() / np.ptp(y)
    stated = re.search(r"on 400 given rows it differs from the model by up to ([\d.]+)%", notes)
    assert 100 * share == pytest.approx(float(stated[1]), rel=0.05) and share < 0.001
    assert "clock minus 1000000000, then times" in notes


def test_a_number_far_beyond_its_range_is_refused(sensor, tmp_path):
    export(sensor[0], tmp_path / "m.h", precision="int16")
    body = """m_result r; const double volts[] = {2.5, 30, 1e20, -30, -1e20};
        for (int i = 0; i < 5; i++) {
            const int32_t x[] = {M_NUMBER_0(1e9 + 1), M_NUMBER_1(volts[i])};
            printf("%d", m_predict(x, &r));
        }"""
    assert run(tmp_path, build(tmp_path, ["m"], body)) == "02222"


def test_int16_refuses_a_model_that_it_cannot_carry(tmp_path):
    model = model_of(
        """layers 2 -> 2 relu -> 1 linear; weights [9000 1 0; 9000 -1 9000] | [0 1 1]
        activation fast(z) = sin(3000 * z)""".replace("1 linear", "1 fast")
    )
    with pytest.raises(SpecError, match=r"int16 is too coarse.* by up to \d+% .*the limit is 0.5%"):
        export(model, tmp_path / "m.h", precision="int16")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("activation", ["sigmoid", "step"])
def test_a_gate_has_no_ranges_so_int16_guesses_them_and_refuses_what_lies_beyond(activation, tmp_path):
    model = model_of(f"layers 2 -> 2 {activation} -> 1 {activation}; weights AND,NOR | OR")
    X = pd.DataFrame({"x1": [0, 0, 1, 1], "x2": [0, 1, 0, 1]})
    _, [found], notes = predicted_in_c(model, X, tmp_path, "int16")
    assert list(found) == [1, 0, 0, 1] and "no range for x1, x2" in notes
    body = """m_result r; const int32_t rows[][2] = {{0, M_NUMBER_1(50)}, {M_MISSING, 0}};
        for (int i = 0; i < 2; i++) printf("%d", m_predict(rows[i], &r));"""
    assert run(tmp_path, build(tmp_path, ["m"], body)) == "21"


def test_a_sure_classifier_is_carried_and_its_largest_error_is_stated(tmp_path):
    model = model_of("""layers 2 -> 1; weights [-1000 1370 900]
        column x1 quantity range 0.1 0.9; column x2 quantity range 0.1 0.9""")
    X = pd.DataFrame(np.random.default_rng(0).uniform(0.1, 0.9, (300, 2)), columns=["x1", "x2"])
    _, [found], notes = predicted_in_c(model, X, tmp_path, "int16")
    assert list(found) == list(model.predict(X))
    assert re.search(r"by up to [\d.]+% of the range of its outputs \(by up to 0\.\d+% on 99.5%", notes)


def test_int16_refuses_by_name_a_logarithm_whose_least_numbers_would_round_to_0(tmp_path):
    model = model_of("layers 1 -> 1; column x1 quantity log range 1e-7 1e6")
    with pytest.raises(SpecError, match=r"numbers of x1 are .* too far apart"):
        export(model, tmp_path / "m.h", precision="int16")


def test_int16_refuses_a_number_that_has_no_logarithm(tmp_path):
    export(model_of("layers 1 -> 1; column x1 quantity log range 1 9"), tmp_path / "m.h", precision="int16")
    body = """m_result r; const int32_t x[] = {-1, 0, M_NUMBER_0(1)};
        for (int i = 0; i < 3; i++) printf("%d", m_predict(x + i, &r));"""
    assert run(tmp_path, build(tmp_path, ["m"], body)) == "110"


@pytest.mark.parametrize("activation", ["tanh", "sigmoid"])
def test_the_quick_tanh_is_as_close_as_it_says(activation, tmp_path):
    model = model_of(f"layers 1 -> 1 {activation} -> 1 linear; weights [0 1] | [0 1]")
    X = pd.DataFrame({"x1": np.float32([*np.linspace(-20, 20, 1001), 1e29, -1e29])})
    outputs, _, _ = predicted_in_c(model, X, tmp_path, "float32")
    np.testing.assert_allclose(outputs, model.outputs(X), 0, 4e-7)


def test_a_regression_is_not_given_the_limit_for_classes_whatever_its_output_is_called(tmp_path):
    text = "outputs class; column class quantity; activation f(z) = sin(z); layers 1 -> 1 f; weights [0 1e5]"
    with pytest.raises(SpecError, match=r"range of class; the limit is 0\.5%"):
        export(nnspec.parse(text).model(), tmp_path / "wave.h", precision="int16")
