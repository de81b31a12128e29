import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import reference

import nnspec
from nnspec.course.trace import tracing
from nnspec.maths.formula import PRIMITIVES, Tape, evaluate, formula_of
from nnspec.report.notation import LATEX, TEXT
from nnspec.train.trainer import starting_model

ROWS = "data { 0.5 -1 2 -> 0.1 0.9; 1 0.3 -0.4 -> 0.8 0.3; -2 1 0.1 -> 0.4 0.6 }\n"
CLASSES = "data { 0.5 -1 -> 1; 1 0.3 -> 2; -2 1 -> 3; 0 0 -> 3 }\n"
SPECS = [
    ROWS + "layers 3 -> 2 -> 2 sigmoid; regularize l2 0.7; train gd rate 0.4 epochs 2",
    ROWS + "layers 3 -> 9 tanh -> 7 relu -> 2 linear; loss huber 0.5; freeze Theta1; train gd epochs 2",
    ROWS
    + "activation m(z) = z * tanh(softplus(z)); layers 3 -> 2 m -> 2 tanh; scale none; train gd epochs 2",
    CLASSES + "layers 2 -> 3 silu -> 3 softmax; weigh classes; train gd momentum 0.8 decay 0.1 epochs 2",
    ROWS + "layers 3 -> 2 -> 2 sigmoid; bias none; regularize l2 1; train gd epochs 2",
    CLASSES + "layers 2 -> 3 softmax; loss squared; train gd rate 2 schedule cosine epochs 2",
]
AWKWARD = ["weight [kg]", r"\input{/x} $a_b^c$ & 5% #~", "<script>|`*", "größe é ą 重さ 🐧"]


def trace(dataset, **options):
    return tracing.trace(dataset, starting_model(dataset), **options)


def traced(text, **options):
    return trace(nnspec.parse(text).dataset(), **options)


def equations(text):
    """Each one's sides."""
    lines = re.sub(r"\n {8}(?! |column)", " ", text).splitlines()
    return [re.split(" :?= ", line.strip()) for line in lines if line.startswith("  ") and " = " in line]


def values(text):
    """The last number that the trace gives for each symbol."""
    sides = [(each[0], each[-1].removesuffix(" (frozen)")) for each in equations(text)]
    return {symbol: float(number) for symbol, number in sides if re.fullmatch(r"[-\d.e]+", number)}


def awkward_problem():
    names = ", ".join(f'"{name}"' for name in AWKWARD)
    data = f"inputs {names}\ndata {{ 1 2 3 4 -> 0; 2 1 0 1 -> 1 }}\n"
    return nnspec.parse(
        data + "activation mé_1(z) = abs(z)^1.5 / pi; layers 4 -> 8 mé_1 -> 1; regularize l2 1"
    ).dataset()


@pytest.mark.slow
def test_mazurs_numbers(specs):
    dataset = nnspec.load(specs / "mazur.nn").dataset()
    text = trace(dataset)
    published = "0.3775 0.593269992 0.596884378 1.105905967 0.75136507 0.772928465 0.274811083 0.298371109"
    for number in [*published.split(), "0.082167041", "0.000438568", "0.35891648", "0.149780716"]:
        assert f"= {number}\n" in text
    assert values(trace(dataset, steps=10_000))["J"] == pytest.approx(3.510e-5, abs=1e-8)


@pytest.mark.parametrize(("format", "suffix"), [("text", "txt"), ("markdown", "md"), ("latex", "tex")])
def test_golden(specs, golden, format, suffix):
    dataset = nnspec.load(specs / "mazur.nn").dataset()
    golden(Path(__file__).parent / "golden" / f"mazur.{suffix}", trace(dataset, format=format))


@pytest.mark.slow
@pytest.mark.parametrize("spec", SPECS)
@pytest.mark.parametrize("w_and_b", [False, True])
def test_the_arithmetic_on_the_page_is_true(spec, w_and_b):
    checked = 0
    for sides in equations(traced(spec, row=2, steps=2, digits=12, w_and_b=w_and_b)):
        for side in sides[1:-1]:
            side = re.sub(r"\[\d+ more: (.*?)\]", r"\1", side)
            side = re.sub(r"\|(.*?)\|", r"abs(\1)", side)
            if re.search(r"\d", side) and not re.search(r"\[|\bg\(|others|\bj\b|loss", side):
                network = nnspec.parse(f"activation f(z) = z + {side}\nlayers 1 -> 1 f").spec.network
                value = evaluate(network.layers[0].activation.formula, z=0)
                assert value == pytest.approx(float(sides[-1]), abs=1e-9), sides
                checked += 1
    assert checked > 45


@pytest.mark.parametrize("spec", SPECS)
def test_the_steps_are_those_of_training(spec):
    found, thetas = values(traced(spec, steps=2, digits=12)), nnspec.parse(spec).train().weights
    places = {key: re.findall(r"\d+", key) for key in found if re.match(r"Theta\S+]$", key)}
    assert len(places) >= 9
    for key, (layer, i, j) in places.items():
        assert found[key] == pytest.approx(thetas[int(layer) - 1][int(i) - 1, int(j)], abs=1e-10)


def test_the_gradient_is_that_of_all_rows():
    spec = ROWS + "layers 3 -> 2 -> 2 sigmoid; regularize l2 0.7; scale none"
    rows, thetas = nnspec.parse(spec).spec.sources.data, nnspec.parse(spec).model().weights
    x, y = np.array(rows.inputs), np.array(rows.outputs)
    gradients = reference.cost_and_gradient(thetas, ["sigmoid"] * 2, "cross_entropy", x, y, 0.7)[1]
    found = values(traced(spec, row=3))
    for layer, gradient in enumerate(gradients, 1):
        for (i, j), slope in np.ndenumerate(gradient):
            assert found[f"D({layer})[{i + 1},{j}]"] == pytest.approx(slope, abs=1e-9)


def test_a_spec_with_no_data_gets_its_forward_pass():
    text = traced("layers 2 -> 2 -> 1; weights AND,NOR | OR", row=2)
    assert "z(2)[1] = -30 + 20*0 + 20*1 = -10" in text
    assert values(text)["h[1]"] == pytest.approx(0.000045, abs=1e-6)
    assert "delta" not in text


def test_it_says_how_the_specs_own_training_differs():
    text = " ".join(traced(ROWS + "layers 3 -> 4 -> 2; dropout 10%; train adam").split())
    for words in ("trains with adam", "leaves out dropout", "float32", "after scaling", "all 3 rows"):
        assert words in text


def test_a_held_out_row_is_not_counted(specs):
    text = " ".join(trace(nnspec.load(specs / "penguins.nn").dataset(), row=2).split())
    assert re.search(r"training row 2 of 275 \(penguins.csv:\d+\)", text)


def test_big_layers_are_abridged():
    text = traced("layers 400 -> 300 -> 10")
    assert "[397 more:" in text
    assert len(text) < 5000


def test_divergence_ends_the_trace():
    text = traced(ROWS + "layers 3 -> 2 linear; train gd rate 1e6", steps=500)
    assert "no longer finite" in text


@pytest.mark.parametrize("options", [{"row": 0}, {"row": 4}, {"steps": 0}, {"digits": 99}, {"format": "pdf"}])
def test_bad_options_are_refused(options):
    with pytest.raises(nnspec.SpecError, match="fix: "):
        traced(SPECS[0], **options)


def grids(text):
    """Each matrix by its name, as it last stands."""
    found = {}
    for block in text.split("\n\n"):
        header, *rows = block.splitlines()
        if "j = " in header:
            cells = [re.sub(r"^\s*(row|i =) \d+", "", row).split() for row in rows]
            found[header.split()[0]] = np.array(cells, float)
    return found


def test_the_matrix_form_obeys_its_own_equations():
    spec = ROWS + "layers 3 -> 4 -> 2 sigmoid; regularize l2 0.7; scale none; train gd rate 0.4 epochs 1"
    text = traced(spec, matrix=True, digits=12)
    found, (first, second) = grids(text), nnspec.parse(spec).model().weights
    assert "Z(2) = A(1)*(Theta(1))'  (3 x 4)" in text
    assert found["A(1)"][0].tolist() == [1, 0.5, -1, 2]
    assert found["Z(2)"] == pytest.approx(found["A(1)"] @ first.T)
    assert found["H"] == pytest.approx(1 / (1 + np.exp(-found["A(2)"] @ second.T)))
    a = found["A(2)"][:, 1:]
    assert found["delta(2)"] == pytest.approx((found["H"] - found["Y"]) @ second[:, 1:] * a * (1 - a))
    gradient = found["delta(2)"].T @ found["A(1)"] / 3 + 0.7 / 3 * first * [0, 1, 1, 1]
    assert found["D(1)"] == pytest.approx(gradient)
    assert found["Theta(1)"] == pytest.approx(nnspec.parse(spec).train().weights[0])


def test_the_matrix_form_is_abridged_and_serves_a_truth_table(specs):
    text = trace(nnspec.load(specs / "penguins.nn").dataset(), matrix=True, row=100)
    assert "row 100" in text and "row 99" not in text and len(text) < 15_000
    found = grids(traced("layers 2 -> 2 -> 1; weights AND,NOR | OR", matrix=True))
    assert found["H"].round().ravel().tolist() == [1, 0, 0, 1]


def test_a_typed_row_gets_the_slopes_of_its_output():
    text = traced("layers 2 -> 1; weights [-3 2 -3]", row="-1, -2", digits=2)
    assert [values(text)[key] for key in ("h[1]", "d h[1]/d x[1]", "d h[1]/d x[2]")] == [0.73, 0.39, -0.59]
    assert grids(text)["D(1)"].tolist() == [[0.2, -0.2, -0.39]]


@pytest.mark.parametrize("ending", ["3 softmax", "3 sigmoid"])
def test_input_slopes_equal_differences(ending):
    spec = CLASSES + f"layers auto -> 4 tanh -> {ending}; polynomial 2; scale standard"
    model, x, nudges = nnspec.parse(spec).model(), np.array([[0.3, -0.7]]), 1e-5 * np.eye(2)
    unit = model.outputs(x).argmax()
    for row, value in (
        ("0.3 -0.7", lambda at: model.outputs(at)[0, unit]),
        ("0.3 -0.7 -> 2", lambda at: model.cost(at, [2])),
    ):
        shown = [float(line.split()[1]) for line in traced(spec, row=row).splitlines()[-2:]]
        assert shown == pytest.approx([(value(x + e) - value(x - e)) / 2e-5 for e in nudges], abs=2e-6)


@pytest.mark.parametrize("row", ["1", "1 2 3 4", "1 2 3 -> 1", "1 2 3 -> 1 -> 0", "1 2 red", ""])
def test_a_typed_row_that_does_not_fit_is_refused(row):
    with pytest.raises(nnspec.SpecError):
        traced(SPECS[0], row=row)


def test_float32_weights_are_shown_as_they_were_written():
    text = traced("data { 0.4 0.1 -> 0.3 }; layers 2 -> 1; weights [0.4 0.1 0.2]; train adam")
    assert "z(2)[1] = 0.4 + 0.1*0.4 + 0.2*0.1 = 0.46\n" in text


def test_a_model_of_several_members_says_which_is_worked():
    model = nnspec.parse(ROWS + "layers 3 -> 2 -> 2; train gd epochs 1 average 3").train().model
    text = tracing.trace(nnspec.parse(ROWS + "layers 3 -> 2 -> 2").dataset(), model)
    assert "first of the model's 3 members" in " ".join(text.split())


def test_every_primitive_has_a_notation():
    for name, operands in PRIMITIVES.items():
        tape = Tape()
        formula = tape.apply(name, *[tape.variable("z")] * operands).formula()
        assert "z" in LATEX.formula(formula, z="z")
    assert TEXT.formula(formula_of(lambda z: (1 - z) / (z * 2) - (z + 1), "z"), z=-3.0) == (
        "(1 - (-3))/((-3)*2) - (-3 + 1)"
    )


def test_names_stay_text_in_markdown():
    text = trace(awkward_problem(), format="markdown")
    assert r"&lt;script&gt;\|\`\*" in text
    assert "$a" not in text


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_compiles(tmp_path):
    problems = [awkward_problem(), *(nnspec.parse(spec).dataset() for spec in SPECS)]
    first, *others = (trace(dataset, steps=5, format="latex") for dataset in problems)
    others += [trace(problems[1], format="latex", matrix=True), trace(problems[4], row="1 2", format="latex")]
    bodies = [text.split(r"\begin{document}")[1].removesuffix("\\end{document}\n") for text in others]
    (tmp_path / "trace.tex").write_text(first.replace(r"\end{document}", "".join(bodies) + r"\end{document}"))
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "trace.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout[-2000:]
    assert first.isascii()
    assert "Missing character" not in (tmp_path / "trace.log").read_text(errors="replace")


def specialization_step():
    """A spec, and its matrices as the Deep Learning Specialization computes them."""
    spec = ROWS + "layers 3 -> 4 tanh -> 2 sigmoid; regularize l2 0.7; scale none; precision float64"
    rows, thetas = nnspec.parse(spec).spec.sources.data, nnspec.parse(spec).model().weights
    x, y = np.array(rows.inputs).T, np.array(rows.outputs).T
    (w1, b1), (w2, b2) = ((theta[:, 1:], theta[:, :1]) for theta in thetas)
    a1 = np.tanh(w1 @ x + b1)
    z2 = w2 @ a1 + b2
    dz2 = 1 / (1 + np.exp(-z2)) - y
    dz1 = w2.T @ dz2 * (1 - a1**2)
    found = {"A[1]": a1, "Z[2]": z2, "dZ[2]": dz2, "dZ[1]": dz1}
    for layer, (w, b, dz, a) in enumerate([(w1, b1, dz1, x), (w2, b2, dz2, a1)], 1):
        dw, db = (dz @ a.T + 0.7 * w) / 3, dz.mean(axis=1, keepdims=True)
        found |= {
            f"dW[{layer}]": dw,
            f"db[{layer}]": db,
            f"W[{layer}]": w - 0.1 * dw,
            f"b[{layer}]": b - 0.1 * db,
        }
    return spec, found


def test_w_and_b_weight_by_weight():
    spec, matrices = specialization_step()
    text = traced(spec, row=2, w_and_b=True)
    found = values(text)
    for name, matrix in matrices.items():
        for (i, j), value in np.ndenumerate(matrix):
            if "W" in name:
                assert found[f"{name}[{i + 1},{j + 1}]"] == pytest.approx(value, abs=1e-8)
            elif "b" in name or j == 1:
                assert found[f"{name.lower()}[{i + 1}]"] == pytest.approx(value, abs=1e-8)
    assert "z[1][i] = sum_j W[1][i,j]*a[0][j] + b[1][i]" in text


def test_w_and_b_as_matrices_with_a_column_per_example():
    spec, matrices = specialization_step()
    text = traced(spec, matrix=True, w_and_b=True)
    tables = {block.split()[0]: block.splitlines()[1:] for block in text.split("\n\n") if " i = 1 " in block}
    for name, matrix in matrices.items():
        assert np.array([line.split()[3:] for line in tables[name]], float) == pytest.approx(matrix, abs=1e-8)
    assert "dZ[1] = ((W[2])'*dZ[2]) .* g'(Z[1])  (4 x 3)" in text


@pytest.mark.parametrize("spec", SPECS)
def test_w_and_b_leaves_no_theta(spec):
    for options in ({}, {"matrix": True}, {"format": "latex"}):
        assert not re.search(r"Theta|delta\(|\\delta|\bD\b|j = 0", traced(spec, w_and_b=True, **options))
