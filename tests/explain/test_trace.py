import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import reference

import nnspec
from nnspec.explain.notation import LATEX, TEXT
from nnspec.explain.trace import trace
from nnspec.maths.formula import PRIMITIVES, Tape, formula_of
from nnspec.maths.numeric import evaluate

ROWS = "data { 0.5 -1 2 -> 0.1 0.9; 1 0.3 -0.4 -> 0.8 0.3; -2 1 0.1 -> 0.4 0.6 }\n"
CLASSES = "data { 0.5 -1 -> 1; 1 0.3 -> 2; -2 1 -> 3; 0 0 -> 3 }\n"
SPECS = [
    ROWS + "layers 3 -> 2 -> 2 sigmoid; regularize l2 0.7; train gd rate 0.4 epochs 2",
    ROWS + "layers 3 -> 9 tanh -> 7 relu -> 2 linear; loss huber 0.5; freeze Theta1; train gd epochs 2",
    ROWS
    + "activation m(z) = z * tanh(softplus(z)); layers 3 -> 2 m -> 2 tanh; scale none; train gd epochs 2",
    CLASSES + "layers 2 -> 3 silu -> 3 softmax; weigh classes; train gd momentum 0.8 decay 0.1 epochs 2",
    CLASSES + "layers 2 -> 3 softmax; loss squared; train gd rate 2 schedule cosine epochs 2",
]
AWKWARD = ["weight [kg]", r"\input{/x} $a_b^c$ & 5% #~", "<script>|`*", "größe é ą 重さ 🐧"]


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


@pytest.mark.parametrize("spec", SPECS)
def test_the_arithmetic_on_the_page_is_true(spec):
    checked = 0
    for sides in equations(traced(spec, row=2, steps=2, digits=12)):
        for side in sides[1:-1]:
            side = re.sub(r"\[\d+ more: (.*?)\]", r"\1", side)
            side = re.sub(r"\|(.*?)\|", r"abs(\1)", side)
            if re.search(r"\d", side) and not re.search(r"\[|\bg\(|others|\bj\b|loss", side):
                network = nnspec.parse(f"activation f(z) = z + {side}\nlayers 1 -> 1 f").spec.network
                value = evaluate(network.layers[0].activation.formula, z=0)
                assert value == pytest.approx(float(sides[-1]), abs=1e-9), sides
                checked += 1
    assert checked > 50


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


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_compiles(tmp_path):
    problems = [awkward_problem(), *(nnspec.parse(spec).dataset() for spec in SPECS)]
    first, *others = (trace(dataset, steps=5, format="latex") for dataset in problems)
    bodies = [text.split(r"\begin{document}")[1].removesuffix("\\end{document}\n") for text in others]
    (tmp_path / "trace.tex").write_text(first.replace(r"\end{document}", "".join(bodies) + r"\end{document}"))
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "trace.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout[-2000:]
    assert first.isascii()
    assert "Missing character" not in (tmp_path / "trace.log").read_text(errors="replace")
