"""gradcheck, trace, report, export and import. What they compute is tested with their own packages."""

import numpy as np
import pytest

import nnspec as library
from nnspec.ir.network import unroll
from nnspec.kernels.backprop import Objective


def test_gradcheck_shows_both_values_of_each_weight(nnspec):
    ran = nnspec("gradcheck", "gradient_check.nn")
    rows = {line.split()[0]: line.split()[1:3] for line in ran.out.splitlines() if "Theta" in line}
    assert ran.status == 0 and len(rows) == 38
    assert list(map(float, rows["Theta1(2,1)"])) == pytest.approx([0.0088991] * 2, abs=1e-7)
    assert list(map(float, rows["Theta2(1,2)"])) == pytest.approx([0.11868] * 2, abs=1e-5)
    [found] = nnspec("gradcheck", "gradient_check.nn", "--json").objects
    assert found["gradcheck"]["relative_difference"] < 1e-9 and found["gradcheck"]["checked"] == 38


def test_gradcheck_says_when_it_sampled_or_made_rows_up(nnspec, write):
    spec = write("big.nn", "layers 40 -> 30 -> 2")
    shown = nnspec("gradcheck", spec).out
    assert "weights were sampled" in shown and "made-up rows" in shown
    assert "Checked 1,292 of 1,292" in nnspec("gradcheck", spec, "--all").out
    assert nnspec("gradcheck", spec, "--epsilon", "0").status == 2


def test_a_planted_wrong_gradient_fails_and_stops_the_training(nnspec, monkeypatch, folder):
    right = Objective.cost_and_gradient

    def wrong(self, theta):
        cost, gradient = right(self, theta)
        return cost, gradient + 1e-3 * (np.arange(len(theta)) == 3)

    monkeypatch.setattr(Objective, "cost_and_gradient", wrong)
    ran = nnspec("gradcheck", "mazur.nn")
    assert ran.status == 1
    assert [line.split()[0] for line in ran.out.splitlines() if line.endswith("wrong")] == [
        "Theta1(2,2)",
        "FAIL",
    ]
    [found] = nnspec("train", "mazur.nn", "--json").objects
    assert [each["ok"] for each in found["expectations"]] == [False, False] and "training" not in found
    assert not (folder / "mazur.trained.nn").exists()


def test_gradcheck_against_a_file(nnspec):
    spec = library.load("gradient_check.nn")
    rows = spec.spec.sources.data
    gradient = unroll(spec.model().gradient(rows.inputs, rows.outputs))
    np.savetxt("right.txt", gradient), np.savetxt("wrong.txt", -gradient)
    assert nnspec("gradcheck", "gradient_check.nn", "--against", "right.txt").status == 0
    ran = nnspec("gradcheck", "gradient_check.nn", "--against", "wrong.txt", "--json")
    assert ran.status == 1 and "sign" in ran.objects[0]["gradcheck"]["mistake"]
    assert "no rows" in nnspec("gradcheck", "xnor.nn", "--against", "right.txt").err


def test_trace(nnspec):
    assert "0.593269992" in nnspec("trace", "mazur.nn", "--digits", "9").out
    assert "\\begin{" in nnspec("trace", "mazur.nn", "--format", "latex").out
    assert nnspec("trace", "mazur.nn", "--row", "2").status == 2


@pytest.mark.slow
def test_report(nnspec, folder):
    assert nnspec("report", "xnor.nn", "-o", "net.svg").status == 0
    assert "<svg" in (folder / "net.svg").read_text()
    assert nnspec("report", "xnor.nn").status == 0 and "XNOR" in (folder / "xnor.html").read_text()
    for output in ("net.pdf", "and.nn"):
        assert nnspec("report", "xnor.nn", "-o", output).status == 2


@pytest.mark.slow
def test_export_and_import(nnspec, write):
    assert nnspec("export", "xnor.nn", "-o", "x.onnx").status == 0
    assert nnspec("import", "x.onnx", "-o", "back.nn").status == 0
    rows = np.array([[0, 0], [0, 1], [1, 1]])
    before, after = (library.load(name).model().outputs(rows) for name in ("xnor.nn", "back.nn"))
    np.testing.assert_allclose(after, before, atol=1e-6)
    assert "weights are random" in nnspec("export", "quick.nn", "-o", "q.h").err
    assert "not a trained model" in nnspec("import", "x.onnx", "-o", "and.nn").err
