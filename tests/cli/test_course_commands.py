import numpy as np
import pytest

pytestmark = pytest.mark.slow


def test_a_curve_is_that_of_ridge_regression_on_the_first_rows(nnspec, write):
    random = np.random.default_rng(0)
    x = random.normal(size=20).round(3)
    y = (2 * x + random.normal(size=20)).round(3)
    for name, rows in (("t.csv", slice(8)), ("v.csv", slice(8, None))):
        write(name, "x,y\n" + "".join(f"{a},{b}\n" for a, b in zip(x[rows], y[rows], strict=True)))
    spec = 'data "t.csv"; validate "v.csv"; layers 1 -> 1 linear; weights zeros; regularize l2 2; train lbfgs'
    [found] = nnspec("curve", write("c.nn", spec), "--json").objects
    assert [point["rows"] for point in found["curve"]] == list(range(1, 9))
    design = np.c_[np.ones(20), x]
    for point in found["curve"]:
        own = design[: point["rows"]]
        halves = (design @ np.linalg.solve(own.T @ own + np.diag([0, 2]), own.T @ y[: len(own)]) - y) ** 2 / 2
        wanted = halves[: len(own)].mean(), halves[8:].mean()
        assert (point["train"], point["validate"]) == pytest.approx(wanted, abs=1e-6)


@pytest.mark.parametrize("held", ["", "validate 3 folds", "test 20%", "validate 20%"])
def test_a_sorted_table_of_classes_gets_a_curve_that_falls(nnspec, write, held):
    spec = write(
        "c.nn", f'data "penguins.csv"; outputs species; {held}\nregularize l2 1; train lbfgs epochs 20'
    )
    first, *_, last = nnspec("curve", spec, "--points", 4, "--json").objects[0]["curve"]
    assert last["validate"] < first["validate"] < 0.5 and last["rows"] == pytest.approx(
        4 * first["rows"], abs=3
    )


def test_a_bare_train_chooses_once_for_the_whole_curve(nnspec, write):
    first, last = nnspec("curve", write("c.nn", "data blobs 40; train"), "--points", 2, "--json").objects[0][
        "curve"
    ]
    assert (first["rows"], last["rows"]) == (16, 32) and last["validate"] < 0.3


def test_a_curve_is_plotted(nnspec, folder):
    pytest.importorskip("matplotlib")
    ran = nnspec("curve", "quick.nn", "--points", 3, "-o", "c.svg")
    assert ran.status == 0 and "○ validate" in ran.out and "held out" in (folder / "c.svg").read_text()


@pytest.mark.parametrize(
    ("words", "said"),
    [(["xnor.nn"], "no rows"), (["quick.nn", "-o", "c.pdf"], ".svg or .png"), (["mazur.nn"], "error")],
)
def test_a_curve_that_cannot_be_drawn_says_why(nnspec, words, said):
    ran = nnspec("curve", *words)
    assert ran.status == 2 and said in ran.err


@pytest.mark.parametrize(("ending", "target"), [("sigmoid; loss squared", 2), ("relu", -1.5), ("tanh", 3)])
def test_a_trace_takes_any_target_that_its_loss_does(nnspec, write, ending, target):
    spec = write(
        "t.nn", f"data {{ 1 0 -> {target} }}; weights [0.4 0.1 0.2]; layers 2 -> 1 {ending}; train gd"
    )
    ran = nnspec("trace", spec)
    assert ran.status == 0 and ["y[1]", "y", str(target)] in [line.split() for line in ran.out.splitlines()]


def test_a_trace_of_a_typed_row(nnspec):
    assert "z(2)[1] = -30 + 20*1 + 20*0 = -10" in nnspec("trace", "xnor.nn", "--input", "1 0").out
    assert "d loss/d x[2]" in nnspec("trace", "xnor.nn", "--input", "1 0 -> 1", "--matrix").out
    row = "Biscoe 46.1 13.2 211 4500 female"
    assert "body_mass_g" in nnspec("trace", "quick.nn", "--input", row).out.split("as it was typed")[1]
    assert (
        nnspec("trace", "quick.nn", "--input", row).out
        != nnspec("trace", "quick.nn", "--input", row.replace("female", "male")).out
    )
    assert "no category" in nnspec("trace", "quick.nn", "--input", row.replace("Biscoe", "Crete")).err
    assert nnspec("trace", "xnor.nn", "--input", "1 0", "--row", 2).status == 2


@pytest.mark.parametrize(("epsilon", "said"), [("1e-14", "too small"), ("1", "too large")])
def test_gradcheck_fails_on_an_epsilon_that_proves_nothing(nnspec, epsilon, said):
    ran = nnspec("gradcheck", "gradient_check.nn", "--epsilon", epsilon)
    assert ran.status == 1 and said in ran.out and "wrong" not in ran.out
