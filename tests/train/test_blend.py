"""A bare `train` with no `layers`: what it finds, how honest its score is, and `budget`."""

import pickle
import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import nnls
from training_runs import (
    data_block,
    dataset_of,
    held_out_scores,
    network_in,
    scores_of,
    trained,
    wave_rows,
    waves,
)

from nnspec.dataset import prepare
from nnspec.inference.predictor import Predictor
from nnspec.ir.checks import numbers_in
from nnspec.ir.writer import write_model
from nnspec.kernels import threads
from nnspec.language import parse
from nnspec.maths.activations import ACTIVATIONS, LINEAR
from nnspec.maths.losses import CROSS_ENTROPY, SQUARED, Loss
from nnspec.support.diagnostics import SpecError
from nnspec.train.search.stacking import best_of, stack
from nnspec.train.splits import Split
from nnspec.train.targets import Targets
from nnspec.train.trainer import train

slow = pytest.mark.slow
NOISY = waves(200, 0.2) + "test 25%; train"


@pytest.fixture(scope="module")
def blended():
    return trained(NOISY)


def linear_targets(y, loss=SQUARED):
    return Targets(LINEAR, loss, y[:, None], np.ones(len(y)))


def test_the_weights_are_least_squares_above_zero(monkeypatch):
    monkeypatch.setattr("nnspec.train.search.stacking._EVEN_PULL", 0.0)
    random = np.random.default_rng(0)
    z = random.normal(size=(3, 400))
    y = np.array([0.9, 0.4, -0.5]) @ z + random.normal(size=400)
    y -= y.mean()
    weights, _ = stack(z[:, :, None], linear_targets(y), np.arange(400) % 5, 3)
    assert weights == pytest.approx(nnls(z.T, y)[0])


@pytest.mark.parametrize("activation", ["sigmoid", "softmax"])
def test_the_blend_calibrates_a_candidate_that_is_too_sure(activation):
    random = np.random.default_rng(0)
    z = random.normal(size=(4000, 3))
    chosen = np.eye(3)[(z + random.gumbel(size=z.shape)).argmax(axis=1)]
    y = chosen if activation == "softmax" else 1.0 * (z + random.logistic(size=z.shape) > 0)
    weights, _ = stack(
        4 * z[None], Targets(ACTIVATIONS[activation], CROSS_ENTROPY, y, np.ones(4000)), np.arange(4000) % 5, 1
    )
    assert weights == pytest.approx([0.25], abs=0.02)


def test_the_weights_minimise_the_stated_loss():
    random = np.random.default_rng(0)
    z = random.normal(size=(2, 4000))
    y = np.array([0.8, 0.3]) @ z + 0.1 * random.normal(size=4000)
    y[::10] = 5 * z[1, ::10]  # which least squares follows, and least absolute errors do not
    weights = {
        loss.name: stack(z[:, :, None], linear_targets(y, loss), np.arange(4000) % 5, 2)[0]
        for loss in (SQUARED, Loss("absolute"))
    }
    assert weights["absolute"] == pytest.approx([0.8, 0.3], abs=0.03) and weights["squared"][1] > 0.6


def test_a_part_does_not_choose_for_itself():
    y, parts = np.zeros(6), np.arange(6) // 2
    options = [np.array([[0, 0, 1, 1, 1, 1.0]]).T, np.array([[9, 9, 0, 0, 0, 0.0]]).T]
    best, z = best_of(options, linear_targets(y), parts)
    assert best == 0 and z.ravel().tolist() == [9, 9, 1, 1, 1, 1]


@slow
@pytest.mark.parametrize("bins", [0, 5, 100])
def test_coarser_bins_fold_into_the_first_layer(bins):
    split = Split(dataset_of(waves(100) + "train"), {"x1": 12, "x2": 12})
    few, every = (split.examples("float32", count)[0].expanded().inputs for count in (bins, 12))
    theta = np.random.default_rng(0).normal(size=(1, 1 + few.shape[1]))
    [wide] = split.coarse(bins).widened(split.network.with_thetas([theta])).thetas
    assert few.shape[1] == 2 + 2 * min(bins, 12)
    assert every @ wide[:, 1:].T == pytest.approx(few @ theta[:, 1:].T, abs=1e-5)


@slow
@pytest.mark.parametrize(("noise", "farthest"), [(0, 5), (1, 5), (0, 100)])
def test_a_line_comes_back_as_a_line(noise, farthest):
    random = np.random.default_rng(0)
    x = random.uniform(-5, 5, (80, 1))
    x[:3, 0] = farthest, -farthest, farthest / 2
    y = 2 * x + 1 + noise * random.normal(size=x.shape)
    run = trained(data_block(x, y) + "train")
    assert network_in(run).sizes == (1, 1)
    fitted = np.polyval(np.polyfit(x[:, 0], y[:, 0], 1), x)
    assert Predictor(run.model).values(run.dataset.train) == pytest.approx(fitted, abs=0.1 * noise + 1e-6)


@slow
@pytest.mark.parametrize("labels", ["apart", "random"])
def test_classes_that_need_no_network_get_none(labels):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(100, 4)), random.integers(2, size=100)
    assert network_in(trained(data_block(x + 5 * y[:, None] * (labels == "apart"), y) + "train")).sizes == (
        4,
        1,
    )


@slow
def test_a_blend_saves_loads_and_scores_every_row_out_of_fold(blended):
    assert len(blended.model.members) > 1 and scores_of(blended, "test").rmse < 0.27
    assert np.bincount(blended.held_out.folds).tolist() == [30] * 5
    assert 0.18 < held_out_scores(blended).rmse < 0.27
    assert parse(write_model(blended.model)).members == blended.model.members
    assert all(line.startswith("# ") for line in blended.choices[:-1]) and len(blended.choices) < 10


@slow
def test_threads_and_other_processes_change_no_byte(blended):
    def elsewhere(function, items):
        return [pickle.loads(pickle.dumps(function(pickle.loads(pickle.dumps(item))))) for item in items]

    try:
        threads.set_limit(1)
        assert write_model(trained(NOISY, map=elsewhere).model) == write_model(blended.model)
    finally:
        threads.set_limit(None)


@slow
def test_a_blend_is_trained_further_without_harm(blended):
    further = train(prepare(parse(write_model(blended.model)), blended.dataset.train))
    assert len(further.model.members) == len(blended.model.members)
    assert (
        scores_of(replace(further, dataset=blended.dataset), "test").rmse
        < 1.05 * scores_of(blended, "test").rmse
    )


@slow
@pytest.mark.parametrize("stage", ["Trying networks", "Training"])
def test_ctrl_c_leaves_a_model(stage):
    def watch(progress):
        if progress.stage == stage and progress.fraction > 0.5:
            raise KeyboardInterrupt

    run = trained(NOISY, watch=watch)
    assert run.interrupted and scores_of(run, "test").r2 > 0.3


@slow
def test_the_specs_own_validation_rows_are_never_trained_on():
    run = trained(waves(120, 0.2) + "validate 25%; precision float64; train")
    assert (run.dataset.train.rows, run.held_out.table.rows, run.model.precision) == (90, 30, "float64")


@slow
def test_a_large_table_holds_out_one_share_and_is_fitted_once(monkeypatch):
    monkeypatch.setattr("nnspec.train.validation.SMALL_ROWS", 30)
    monkeypatch.setattr("nnspec.train.validation.LARGE_ROWS", 150)
    run = trained(waves(150, 0.2) + "train")
    assert (run.dataset.train.rows, run.dataset.validate.rows) == (120, 30)
    assert scores_of(run, "validate").r2 > 0.4


@slow
def test_repeated_subjects_do_not_flatter_the_score():
    random = np.random.default_rng(0)
    subjects = np.repeat(np.arange(40), 4)
    x = random.normal(size=(40, 10))[subjects] + 0.01 * random.normal(size=(160, 10))
    text = data_block(np.column_stack([subjects, x]), random.integers(2, size=40)[subjects])
    assert held_out_scores(trained(text + "group by x1; train")).accuracy < 0.7


@slow
def test_islands_that_no_column_shows_alone_are_found():
    x = np.random.default_rng(0).uniform(size=(480, 2)).round(3)
    run = trained(data_block(x, (4 * x).astype(int).sum(axis=1) % 2) + "test 25%; train")
    assert scores_of(run, "test").accuracy > 0.9


@slow
def test_two_spirals_are_told_apart(shared_data):
    path = shared_data / "raw" / "two-spiral"
    assert scores_of(trained(f'data "{path}.train"; test "{path}.test"; train'), "test").accuracy > 0.9


@slow
def test_prices_get_a_logarithm():
    random = np.random.default_rng(0)
    x = random.normal(size=(300, 3))
    run = trained(
        data_block(x, np.exp(3 + x.sum(axis=1) + 0.25 * random.normal(size=300))) + "test 25%; train"
    )
    assert run.model.pipeline.outputs[0].clause("log") and scores_of(run, "test").mape < 0.27


@slow
@pytest.mark.parametrize("layers", ["", "layers 1 -> 1 linear"])
def test_a_positive_quantity_is_never_predicted_below_zero(layers):
    x = np.linspace(1, 9, 30)[:, None]
    run = trained(data_block(x, 2.1 * x) + f"{layers}\ntrain")
    far = dataset_of("data { -5 -> 1.5\n4 -> 2.5 }").train
    assert Predictor(run.model).values(far).ravel() == pytest.approx([0, 8.4])


@slow
def test_hundreds_of_labels_with_a_few_rows_each_are_learned():
    random = np.random.default_rng(0)
    codes, effects = random.integers(100, size=480), random.normal(size=100)
    lines = (f'"Z{code}" -> {effects[code] + 0.3 * random.normal()}' for code in codes)
    assert scores_of(trained("data {\n" + "\n".join(lines) + "\n}\ntest 20%; train"), "test").r2 > 0.75


@slow
def test_float32_keeps_a_smooth_fit_small_and_close():
    run = trained(waves(150) + "test 20%; precision float32; train")
    assert run.model.weight_count < 400 and scores_of(run, "test").rmse < 0.005


@slow
def test_a_budget_counts_every_number_and_costs_little():
    x, y = wave_rows(120, 0.15)
    noise = np.random.default_rng(1).normal(size=(120, 6))
    run = trained(data_block(np.hstack([x, noise]), y) + "test 25%; budget 90 weights; train")
    text = re.sub(r"(?m)^(format|layers|regularize) .*", "", write_model(run.model))
    assert len(re.findall(r"(?<![\w.])-?\d[\d.]*(?:e-?\d+)?", text)) == numbers_in(run.model) <= 90
    assert scores_of(run, "test").rmse < 0.3
    assert any("the budget" in line for line in run.choices)


def test_a_named_method_narrows_its_layers_to_the_budget():
    assert 100 < numbers_in(trained(waves() + "budget 150 weights; train adam epochs 1").model) <= 150


@slow
@pytest.mark.parametrize("text", ["layers 2 -> 30 -> 1; budget 125 weights", "budget 3 weights"])
def test_a_budget_that_cannot_be_met_is_refused(text):
    with pytest.raises(SpecError, match="numbers"):
        trained(waves(20, 0.1) + text + "; train")


@slow
def test_a_budget_keeps_the_commonest_labels_that_fit():
    random = np.random.default_rng(0)
    codes, effects = np.minimum(random.geometric(0.15, 400), 40), random.normal(size=41)
    lines = (f'"Z{code}" -> {effects[code] + 0.1 * random.normal()}' for code in codes)
    run = trained("data {\n" + "\n".join(lines) + "\n}\ntest 20%; budget 45 weights; train")
    assert numbers_in(run.model) <= 45 and {"Z1", "Z2"} <= set(run.model.pipeline.inputs[0].categories)
    assert scores_of(run, "test").r2 > 0.6
