"""Numbers from Matt Mazur's "A Step by Step Backpropagation Example" and Andrew Ng's course."""

import numpy as np
import pytest
from pytest import approx

import nnspec
from nnspec.inference.truth_table import hidden_values
from nnspec.ir.network import unroll

COURSE_GRADIENT = """
-0.0092783 0.0088991 -0.0083601 0.0076281 -0.006748 -0.016768 0.039433 0.059336 0.024764 -0.032688
-0.060174 -0.031961 0.024923 0.059772 0.038641 -0.01737 -0.057566 -0.045196 0.0091459 0.05461
0.31454 0.11106 0.097401 0.11868 3.8193e-05 0.033693 0.20399 0.11715 0.07548 0.1257
-0.0040759 0.016968 0.17634 0.11313 0.086163 0.13229 -0.0045296 0.0015005
"""
MAZUR_ROW = [[0.05, 0.10]], [[0.01, 0.99]]


@pytest.fixture
def course(shared_data):
    return lambda text: nnspec.parse(text, shared_data / "course")


def gradient_of(spec):
    return spec.gradcheck().analytic


def test_xnor(specs):
    outputs = nnspec.load(specs / "xnor.nn").model().outputs([[0, 0], [1, 1], [0, 1], [1, 0]]).ravel()
    assert outputs[:2] == approx([0.99995] * 2, abs=5e-6)
    assert outputs[2:] == approx([0.000045] * 2, abs=5e-7)


def test_mazur_before_the_step(specs):
    spec = nnspec.load(specs / "mazur.nn")
    model = spec.model()
    rows = spec.dataset().train
    [hidden], outputs = hidden_values(model.predictor, rows), model.predictor.outputs(rows)
    assert hidden[0] == approx([0.593269992, 0.596884378], abs=5e-10)
    assert outputs[0] == approx([0.75136507, 0.772928465], abs=5e-10)
    assert model.cost(*MAZUR_ROW) == approx(0.298371109, abs=5e-10)


def test_mazur_after_one_step(specs):
    model = nnspec.load(specs / "mazur.nn").train()
    first, second = (theta[:, 1:].ravel() for theta in model.weights)
    assert first == approx([0.149780716, 0.19956143, 0.24975114, 0.29950229], abs=1e-8)
    assert second == approx([0.35891648, 0.408666186, 0.511301270, 0.561370121], abs=1e-8)
    assert model.cost(*MAZUR_ROW) == approx(0.2910278, abs=5e-8)


def test_mazur_after_ten_thousand_steps(specs):
    text = (specs / "mazur.nn").read_text(encoding="utf-8").replace("epochs 1\n", "epochs 10000\n")
    assert nnspec.parse(text).train().cost(*MAZUR_ROW) == approx(3.510e-5, abs=5e-9)


def test_the_gradient_check_network(specs):
    spec, wanted = nnspec.load(specs / "gradient_check.nn"), list(map(float, COURSE_GRADIENT.split()))
    X = np.sin(np.arange(1, 16)).reshape((5, 3), order="F") / 10
    assert unroll(spec.model().gradient(X, [2, 3, 1, 2, 3])) == approx(wanted, abs=5e-6)
    check = spec.gradcheck()
    assert check.numeric == approx(wanted, abs=5e-6) and check.relative_difference < 1e-9


def test_exercise_1_cost(course):
    assert course('data "ex1data1.txt"; layers 1 -> 1 linear; weights zeros').run().cost == approx(
        32.07, abs=5e-3
    )


def test_exercise_1_house_price(course):
    model = course('data "ex1data2.txt"; layers 2 -> 1 linear; train lbfgs').train()
    assert model.predict([[1650, 3]]) == approx([293081.46], abs=5e-3)


def test_exercise_2_at_zero(course):
    spec = course('data "ex2data1.txt"; layers 2 -> 1; weights zeros')
    assert spec.run().cost == approx(0.693, abs=5e-4)
    assert gradient_of(spec) == approx([-0.1000, -12.0092, -11.2628], abs=5e-5)


@pytest.mark.parametrize("training", ["train lbfgs", "train cg epochs 5000", "train"])
def test_exercise_2_converged(course, training):
    result = course(f'data "ex2data1.txt"; layers 2 -> 1; weights zeros; regularize l2 0; {training}').run()
    assert result.cost == approx(0.203, abs=5e-4) and result.scores["train"].accuracy == 0.89
    assert result.model.members[0].weights[0][0] == approx([-25.161, 0.206, 0.201], abs=5e-4)


def test_exercise_5(course):
    spec = course('data "ex5data1.mat"; layers 1 -> 1 linear; weights [1 1]; regularize l2 1')
    assert spec.run().cost == approx(303.993192, abs=5e-7)
    assert gradient_of(spec) == approx([-15.303016, 598.250744], abs=5e-7)


def test_exercise_1_with_normalised_features(course):
    network = "layers 2 -> 1 linear; weights zeros; scale standard; train gd rate 0.01 epochs 400"
    model = course(f'data "ex1data2.txt"; {network}').train()
    assert model.predict([[1650, 3]]) == approx([289314.62], abs=5e-3)


def test_exercise_2_with_polynomial_features(course):
    network = "polynomial 6; layers auto -> 1; weights zeros; regularize l2 1; train lbfgs"
    result = course(f'data "ex2data2.txt"; {network}; expect layers 27 -> 1').run()
    assert result.ok and result.cost == approx(0.5290, abs=5e-5)
    assert result.scores["train"].accuracy == approx(0.831, abs=5e-4)


@pytest.mark.parametrize(
    ("penalty", "costs"), [(3, ("4.9014", "3.8229", "3.8599")), (0.01, ("0.2215", "16.946", "15.916"))]
)
def test_exercise_5_with_polynomial_features(course, penalty, costs):
    text = f"""
        data "ex5data1.mat" arrays X, y
        validate "ex5data1.mat" arrays Xval, yval
        test "ex5data1.mat" arrays Xtest, ytest
        polynomial 8; scale standard; layers auto -> 1 linear; weights zeros
        regularize l2 {penalty}; train lbfgs
        expect train cost = {costs[0]}; expect validate cost = {costs[1]}; expect test cost = {costs[2]}
    """
    assert [(each.found, each.ok) for each in course(text).run().verdicts if not each.ok] == []


@pytest.mark.slow
@pytest.mark.parametrize("file", ["ex4weights.mat", "ex4weights-octave.txt"])
def test_exercise_4_penalty(course, file):
    """The penalty does not depend on the images, so any 5,000 rows will do."""
    X, y = np.random.default_rng(0).random((5000, 400)), np.arange(5000) % 10 + 1
    network = f'layers 400 -> 25 -> 10; weights "{file}"'
    plain, penalised = (course(f"{network}; regularize l2 {each}").model().cost(X, y) for each in (0, 1))
    assert penalised - plain == approx(0.096141, abs=5e-7)
