"""Stopping, restarts, averaging, folds, Ctrl-C and threads."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from training_runs import (
    blobs,
    dataset_of,
    held_out_scores,
    network_in,
    outputs_on,
    scores_of,
    starting_network,
    trained,
    waves,
)

from nnspec.dataset import folds, prepare
from nnspec.ir.network import Layer, Network, Random, initial_thetas
from nnspec.ir.writer import write_model
from nnspec.kernels import threads
from nnspec.language import parse
from nnspec.maths.activations import RELU, SIGMOID
from nnspec.support.diagnostics import SpecError, TrainingError
from nnspec.train.trainer import train

NOISY = waves(60, noise=0.4) + "layers 2 -> 20 tanh -> 1\n"
XNOR = "data truth x1 XNOR x2; layers 2 -> 2 -> 1\n"


def validation_cost(run):
    return (scores_of(run, "validate").rmse / run.model.pipeline.outputs[-1].scale) ** 2 / 2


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
    assert starting_network(text) == network_in(trained(text))


@pytest.mark.parametrize("method", ["lbfgs", "lm", "adam rate 0.05 batch 8"])
def test_patience_stops_and_restores_the_best_weights(method):
    run = trained(NOISY + f"validate 30%; train {method} epochs 2000 patience 15")
    curve = run.validation_curve
    best = curve.epochs[np.argmin(curve.costs)]
    assert run.epochs == best + 15
    assert validation_cost(run) == pytest.approx(min(curve.costs), rel=1e-4)
    assert "validation cost had not improved for 15 epochs" in run.stop and f"epoch {best}." in run.stop


@pytest.mark.slow
def test_validation_alone_changes_no_epoch():
    dataset = dataset_of(NOISY + "validate 30%; train lbfgs epochs 200")
    run = train(dataset)
    assert run.epochs == 200 and run.model.members == train(replace(dataset, validate=None)).model.members
    assert validation_cost(run) == pytest.approx(run.validation_curve.costs[-1])
    assert validation_cost(run) > min(run.validation_curve.costs)


@pytest.mark.parametrize("method", ["lbfgs", "adam; dropout 30%"])
def test_both_curves_show_the_plain_loss(method):
    run = trained(NOISY + f"validate 30%; regularize l2 5; train {method}")
    loss = (scores_of(run).rmse / run.model.pipeline.outputs[0].scale) ** 2 / 2
    assert run.training_curve.costs[-1] == pytest.approx(loss, rel=1e-4)
    assert run.training_curve.epochs == run.validation_curve.epochs


def test_patience_watches_the_training_cost_when_nothing_is_held_out():
    run = trained(NOISY + "train sgd rate 0.1 batch 4 epochs 5000 patience 3")
    assert run.epochs < 5000 and run.stop.startswith("The training cost had not improved")


@pytest.mark.parametrize("method", ["lbfgs", "gd rate 1"])
def test_zero_weights_stay_identical_and_a_plateau_is_not_called_converged(method):
    run = trained(XNOR + f"weights zeros; train {method}")
    assert "converge" not in run.stop.lower()
    assert any("stay identical" in note for note in run.remarks)


@pytest.mark.parametrize("settings", ["gd rate 50 epochs 20", "sgd rate 1e6", "gd rate 1e300 epochs 3"])
def test_divergence_names_the_epoch_and_a_fix(settings):
    with pytest.raises(TrainingError, match=r"^Diverged at epoch \d+: .* smaller rate"):
        trained(waves() + f"layers 2 -> 8 relu -> 1; train {settings}")


@pytest.mark.slow
def test_restarts_keep_the_lowest_cost_and_report_all():
    run = trained(XNOR + "train lbfgs restarts 12")
    costs = run.restart_costs
    assert len(costs) == 12 and costs[0] < 1e-6 < costs[-1]
    assert run.training_curve.costs[-1] == costs[0]


def test_average_gives_members():
    run = trained(blobs() + "layers 2 -> 4 relu -> 5 relu -> 3; train adam rate 0.05 average 3 restarts 2")
    assert [(each.network.sizes, each.share) for each in run.model.members] == [((2, 4, 5, 3), 1 / 3)] * 3
    assert scores_of(run).accuracy > 0.8


@pytest.mark.slow
def test_folds_score_unseen_rows_and_then_all_rows_are_fitted():
    text = blobs() + "layers 2 -> 3 softmax; regularize l2 1; train lbfgs\n"
    run = trained(text + "validate 3 folds")
    assert network_in(run) == network_in(trained(text))
    by_hand = []
    for fold in folds(dataset_of(text), 3):
        alone = train(replace(fold, validate=None))
        by_hand.append(scores_of(replace(alone, dataset=fold), "validate").accuracy)
    assert held_out_scores(run).accuracy == pytest.approx(np.mean(by_hand))
    assert np.bincount(run.held_out.folds).tolist() == [30] * 3
    assert held_out_scores(run).confusion.counts.sum() == held_out_scores(run).rows == 90


def test_refit_trains_on_all_rows_for_the_epochs_that_patience_chose():
    first = trained(NOISY + "validate 30%; train lbfgs patience 10")
    run = trained(NOISY + "validate 30%; train lbfgs patience 10 refit")
    assert network_in(run) == network_in(trained(NOISY + f"train lbfgs epochs {first.epochs - 10}"))
    assert held_out_scores(run).rmse == scores_of(first, "validate").rmse
    assert (run.dataset.train.rows, run.dataset.validate) == (60, None)


@pytest.mark.slow
def test_regularize_auto_follows_the_noise():
    clean, noisy = (
        trained(waves(60, noise) + "layers 2 -> 8 tanh -> 1; regularize auto; train lbfgs epochs 60")
        for noise in (0, 0.5)
    )
    assert network_in(noisy).penalty > 10 * network_in(clean).penalty > 0
    assert noisy.dataset.train.rows == 60


@pytest.mark.parametrize("method", ["lbfgs", "adam rate 0.05"])
def test_ctrl_c_keeps_the_best_weights_so_far(method):
    run = trained(NOISY + f"validate 30%; train {method} epochs 100000 patience 5000", watch=interrupt_at(60))
    assert run.interrupted and run.stop.startswith("Interrupted after")
    assert validation_cost(run) == pytest.approx(min(run.validation_curve.costs), rel=1e-4)


@pytest.mark.slow
def test_ctrl_c_ends_every_parallel_run():
    run = trained(XNOR + "train gd rate 2 epochs 1000000000 restarts 4", watch=interrupt_at(3))
    assert run.interrupted and 0 < run.epochs < 10**9


def test_ctrl_c_early_in_a_refit_falls_back_on_the_validated_fit():
    text = NOISY + "validate 30%; train lbfgs epochs 30 refit"
    run = trained(text, watch=interrupt_at(1, "Training"))
    assert run.interrupted and (run.epochs, run.dataset.validate.rows) == (30, 18)


def test_progress_runs_to_the_end_of_each_stage():
    seen = []
    trained(NOISY + "validate 3 folds; train adam epochs 40", watch=seen.append)
    for stage in ("Validating", "Training"):
        fractions = [progress.fraction for progress in seen if progress.stage == stage]
        assert fractions == sorted(fractions) and fractions[-1] == 1


@pytest.mark.slow
@pytest.mark.parametrize("method", ["adam epochs 2 average 2", "lbfgs epochs 5", "lm epochs 3"])
def test_the_thread_count_changes_no_bit(method):
    dataset, texts = dataset_of(waves(3000) + f"layers 2 -> 20 tanh -> 20 tanh -> 1; train {method}"), set()
    try:
        for count in (1, 2):
            threads.set_limit(count)
            texts.add(write_model(train(dataset).model))
    finally:
        threads.set_limit(None)
    assert len(texts) == 1


def test_work_survives_pickling():
    def elsewhere(function, items):
        results = [pickle.loads(pickle.dumps(function))(pickle.loads(pickle.dumps(item))) for item in items]
        return pickle.loads(pickle.dumps(results))

    text = NOISY + "validate 3 folds; train adam epochs 5 restarts 2"
    assert trained(text, map=elsewhere, watch=lambda _: None).model == trained(text).model
    text = NOISY + "validate 25%; train lbfgs epochs 9"
    assert np.array_equal(trained(text, map=elsewhere).held_out.values, trained(text).held_out.values)


@pytest.mark.slow
@pytest.mark.parametrize(
    "method", ["lm epochs 40", "adam rate 0.05 schedule cosine", "adam epochs 1", "adam average 2"]
)
def test_a_trained_model_goes_on_and_ends_no_worse(method):
    first = trained(waves() + f"layers 2 -> 6 tanh -> 1; train {method}")
    dataset = prepare(parse(write_model(first.model)), first.dataset.train)
    second = train(dataset)
    assert len(second.model.members) == len(first.model.members)
    assert scores_of(second).rmse <= scores_of(first).rmse
    assert second.held_out is None and second.dataset.validate is None
    assert train(dataset, interrupt_at(3)).dataset.validate is None
    assert second.model.pipeline == first.model.pipeline
    assert outputs_on(second.model, second.dataset.train).dtype == first.model.precision


def test_smoothing_a_quantity_is_refused():
    with pytest.raises(SpecError, match="smoothing"):
        trained(waves() + "train adam smoothing 0.1")
