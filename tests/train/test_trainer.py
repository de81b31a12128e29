"""Stopping, restarts, averaging, folds, Ctrl-C and threads."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from networks import network_of, random_thetas
from training_runs import blobs, outputs_on, problem_of, scores_of, trained, waves

from nnspec.dataset import folds
from nnspec.diagnostics import SpecError, TrainingError
from nnspec.ir.network import Layer, Network, Random
from nnspec.ir.writer import write
from nnspec.kernels import threads
from nnspec.kernels.forward import Forward
from nnspec.maths.activations import RELU, SIGMOID
from nnspec.train import fit, initial_thetas, job_of, starting_spec, train
from nnspec.train.joining import join

NOISY = waves(60, noise=0.4) + "layers 2 -> 20 tanh -> 1\n"
XNOR = "data truth x1 XNOR x2; layers 2 -> 2 -> 1\n"


def validation_cost(outcome):
    return (scores_of(outcome, "validate").rmse / outcome.spec.columns.described[-1].scale) ** 2 / 2


def interrupt_at(call, stage=None):
    calls = []

    def watch(progress):
        calls.extend([progress] * (stage in (None, progress.stage)))
        if len(calls) >= call:
            raise KeyboardInterrupt

    return watch


def test_starting_weights_suit_the_activation_and_the_seed():
    network = Network(400, (Layer(25, SIGMOID), Layer(50, RELU), Layer(90, RELU, Random(0.01))))
    bounds = [abs(theta).max() for theta in initial_thetas(network, 0)]
    assert bounds == pytest.approx([0.12, (6 / 25) ** 0.5, 0.01], rel=0.02)
    assert not np.array_equal(initial_thetas(network, 0)[0], initial_thetas(network, 1)[0])


def test_training_starts_from_the_starting_program():
    text = waves() + "seed 3; train sgd rate 1e-30 epochs 1"
    assert starting_spec(problem_of(text)).network == trained(text).spec.network


@pytest.mark.parametrize("method", ["lbfgs", "lm", "adam rate 0.05 batch 8"])
def test_patience_stops_and_restores_the_best_weights(method):
    outcome = trained(NOISY + f"validate 30%; train {method} epochs 2000 patience 15")
    curve = outcome.validation_curve
    best = curve.epochs[np.argmin(curve.costs)]
    assert outcome.epochs == best + 15
    assert validation_cost(outcome) == pytest.approx(min(curve.costs), rel=1e-4)
    assert (
        "validation cost had not improved for 15 epochs" in outcome.stop and f"epoch {best}." in outcome.stop
    )


def test_the_epoch_limit_keeps_the_best_weights_too():
    outcome = trained(NOISY + "validate 30%; train lbfgs epochs 200")
    assert outcome.epochs == 200
    assert validation_cost(outcome) == pytest.approx(min(outcome.validation_curve.costs))
    assert validation_cost(outcome) < outcome.validation_curve.costs[-1]


def test_patience_watches_the_training_cost_when_nothing_is_held_out():
    outcome = trained(NOISY + "train sgd rate 0.1 batch 4 epochs 5000 patience 3")
    assert outcome.epochs < 5000 and outcome.stop.startswith("The training cost had not improved")


@pytest.mark.parametrize("method", ["lbfgs", "gd rate 1"])
def test_zero_weights_stay_identical_and_a_plateau_is_not_called_converged(method):
    outcome = trained(XNOR + f"weights zeros; train {method}")
    assert "converge" not in outcome.stop.lower()
    assert any("stay identical" in note for note in outcome.notes)


@pytest.mark.parametrize("settings", ["gd rate 50 epochs 20", "sgd rate 1e6", "gd rate 1e300 epochs 3"])
def test_divergence_names_the_epoch_and_a_fix(settings):
    with pytest.raises(TrainingError, match=r"^Diverged at epoch \d+: .* smaller rate"):
        trained(waves() + f"layers 2 -> 8 relu -> 1; train {settings}")


def test_restarts_keep_the_lowest_cost_and_report_all():
    outcome = trained(XNOR + "train lbfgs restarts 12")
    costs = outcome.restart_costs
    assert len(costs) == 12 and costs[0] < 1e-6 < costs[-1]
    assert outcome.training_curve.costs[-1] == costs[0]


@pytest.mark.parametrize("sizes", [[3, 2], [3, 4, 2], [3, 4, 5, 2], [3, 4, 1, 6, 2]])
def test_a_joined_network_gives_the_mean_of_its_members(sizes):
    random = np.random.default_rng(0)
    network = network_of(sizes, ["tanh"] * (len(sizes) - 2) + ["linear"])
    members = [network.with_thetas(random_thetas(network, random)) for _ in range(3)]
    x = random.normal(size=(7, 3))
    joined, *each = (Forward(one, one.thetas).outputs(x) for one in (join(members), *members))
    assert joined == pytest.approx(np.mean(each, axis=0), abs=1e-12)


def test_average_gives_one_wider_network():
    outcome = trained(
        blobs() + "layers 2 -> 4 relu -> 5 relu -> 3; train adam rate 0.05 average 3 restarts 2"
    )
    assert outcome.spec.network.sizes == (2, 12, 15, 3)
    assert scores_of(outcome).accuracy > 0.8


def test_folds_score_unseen_rows_and_then_all_rows_are_fitted():
    text = blobs() + "layers 2 -> 3 softmax; regularize l2 1; train lbfgs\n"
    outcome = trained(text + "validate 3 folds")
    assert outcome.spec.network == trained(text).spec.network
    by_hand = []
    for fold in folds(problem_of(text), 3):
        alone = train(replace(fold, validate=None))
        by_hand.append(scores_of(replace(alone, dataset=fold), "validate").accuracy)
    assert outcome.held_out.scores.accuracy == pytest.approx(np.mean(by_hand))
    assert outcome.held_out.spread["accuracy"] == pytest.approx(np.std(by_hand, ddof=1))
    assert outcome.held_out.scores.confusion.counts.sum() == outcome.held_out.scores.rows == 90


def test_refit_trains_on_all_rows_for_the_epochs_that_patience_chose():
    first = trained(NOISY + "validate 30%; train lbfgs patience 10")
    outcome = trained(NOISY + "validate 30%; train lbfgs patience 10 refit")
    assert outcome.spec.network == trained(NOISY + f"train lbfgs epochs {first.epochs - 10}").spec.network
    assert outcome.held_out.scores == scores_of(first, "validate")
    assert (outcome.dataset.train.rows, outcome.dataset.validate) == (60, None)


def test_regularize_auto_follows_the_noise():
    clean, noisy = (
        trained(waves(60, noise) + "layers 2 -> 8 tanh -> 1; regularize auto; train lbfgs epochs 60")
        for noise in (0, 0.5)
    )
    assert noisy.spec.network.penalty > 10 * clean.spec.network.penalty > 0
    assert noisy.dataset.train.rows == 60


@pytest.mark.parametrize("method", ["lbfgs", "adam rate 0.05"])
def test_ctrl_c_keeps_the_best_weights_so_far(method):
    outcome = trained(NOISY + f"validate 30%; train {method} epochs 100000", watch=interrupt_at(60))
    assert outcome.interrupted and outcome.stop.startswith("Interrupted after")
    assert validation_cost(outcome) == pytest.approx(min(outcome.validation_curve.costs), rel=1e-4)


def test_ctrl_c_ends_every_parallel_run():
    outcome = trained(XNOR + "train gd rate 2 epochs 1000000000 restarts 4", watch=interrupt_at(3))
    assert outcome.interrupted and 0 < outcome.epochs < 10**9


def test_ctrl_c_early_in_a_refit_falls_back_on_the_validated_fit():
    text = NOISY + "validate 30%; train lbfgs epochs 30 refit"
    outcome = trained(text, watch=interrupt_at(1, "Training"))
    assert outcome.interrupted and (outcome.epochs, outcome.dataset.validate.rows) == (30, 18)


def test_progress_runs_to_the_end_of_each_stage():
    seen = []
    trained(NOISY + "validate 3 folds; train adam epochs 40", watch=seen.append)
    for stage in ("Validating", "Training"):
        fractions = [progress.fraction for progress in seen if progress.stage == stage]
        assert fractions == sorted(fractions) and fractions[-1] == 1


@pytest.mark.parametrize("method", ["adam epochs 2 average 2", "lbfgs epochs 5", "lm epochs 3"])
def test_the_thread_count_changes_no_bit(method):
    dataset, texts = problem_of(waves(3000) + f"layers 2 -> 20 tanh -> 20 tanh -> 1; train {method}"), set()
    try:
        for count in (1, 2):
            threads.set_limit(count)
            texts.add(write(train(dataset).spec))
    finally:
        threads.set_limit(None)
    assert len(texts) == 1


def test_work_survives_pickling():
    def elsewhere(function, items):
        results = [pickle.loads(pickle.dumps(function))(pickle.loads(pickle.dumps(item))) for item in items]
        return pickle.loads(pickle.dumps(results))

    text = NOISY + "validate 3 folds; train adam epochs 5 restarts 2"
    assert trained(text, map=elsewhere, watch=lambda _: None).spec == trained(text).spec
    text = NOISY + "validate 25%; train lbfgs epochs 9"
    [done] = elsewhere(fit, [job_of(problem_of(text))])
    assert done.network == trained(text).spec.network
    assert done.validation_cost == pytest.approx(validation_cost(trained(text)))


@pytest.mark.parametrize("method", ["lm epochs 40", "adam rate 0.05 schedule cosine", "adam epochs 1"])
def test_a_trained_model_goes_on_and_ends_no_worse(method):
    first = trained(waves() + f"layers 2 -> 6 tanh -> 1; train {method}")
    model = replace(first.spec, trained=True, recipe=replace(first.spec.recipe, train=None))
    second = train(replace(first.dataset, spec=model))
    assert scores_of(second).rmse <= scores_of(first).rmse
    assert second.held_out is None and second.dataset.validate is None
    assert train(replace(first.dataset, spec=model), interrupt_at(3)).dataset.validate is None
    assert second.spec.columns == first.spec.columns
    assert outputs_on(second.spec, second.dataset.train).dtype == first.spec.network.precision


def test_smoothing_a_quantity_is_refused():
    with pytest.raises(SpecError, match="smoothing"):
        trained(waves() + "train adam smoothing 0.1")
