"""A bare `train`: what it picks, what it leaves alone, and that its choices reproduce it."""

import itertools

import numpy as np
import pytest
from training_runs import (
    blobs,
    data_block,
    held_out_scores,
    network_in,
    outputs_on,
    scores_of,
    trained,
    wave_rows,
    waves,
)

from nnspec.ir.writer import write_model

MIXED = (
    "data {\n" + "\n".join(f'{n % 7} "{"abcd"[n % 3 if n else 3]}" -> {n % 2}' for n in range(40)) + "\n}\n"
)
SPECS = {
    "classes": blobs(),
    "noisy": waves(80, 0.3) + "seed 5\n",
    "smooth": waves(110),
    "a rare category": MIXED,
    "given validation": blobs() + "validate 20%; dropout 5%\n",
    "given folds": waves(40, 0.3) + "validate 3 folds; regularize l2 1; precision float64\n",
    "estimated penalty": blobs(30) + "regularize auto\n",
    "ordered": waves(60, 0.3) + "test last 20%\n",
    "given layers": blobs() + "layers 2 -> 3 -> 3; weigh classes\n",
    "no biases": waves(60, 0.3) + "bias none\n",
    "truth table": "data truth x1 XNOR x2\n",
    "two outputs": data_block(wave_rows()[0], wave_rows(seed=1)[0]),
}


def model_text(run):
    return write_model(run.scored_model)


@pytest.mark.slow
@pytest.mark.parametrize("name", SPECS)
def test_the_choices_reproduce_the_model(name):
    bare = trained(SPECS[name] + "train")
    assert model_text(trained(SPECS[name] + "\n".join(bare.choices))) == model_text(bare)
    assert bool(bare.held_out or bare.dataset.validate) == (name != "truth table")


@pytest.mark.slow
def test_stated_options_are_kept_and_reproduce_too():
    text = blobs() + "layers 2 -> 4 -> 3\n"
    bare = trained(text + "train batch 9 patience 4")
    assert "batch 9" in bare.choices[-1] and "patience 4" in bare.choices[-1]
    assert model_text(trained(text + "\n".join(bare.choices))) == model_text(bare)


@pytest.mark.slow
def test_stated_layers_and_penalty_get_no_other_regulariser():
    run = trained(blobs() + "layers 2 -> 5 relu -> 3; regularize l2 0.5; train")
    assert (network_in(run).sizes, network_in(run).penalty) == ((2, 5, 3), 0.5)
    assert (run.recipe.dropout, run.recipe.train.decay, run.recipe.train.smoothing) == (None,) * 3


@pytest.mark.slow
def test_a_smooth_function_gets_lm_and_a_noisy_one_does_not():
    smooth, noisy = (trained(waves(300, noise) + "test 20%; train") for noise in (0, 0.3))
    assert smooth.method == "lm" and scores_of(smooth, "test").rmse < 1e-3
    assert noisy.method == "adam" and scores_of(noisy, "test").rmse < 0.4


@pytest.mark.slow
def test_test_rows_change_nothing_in_the_model_that_they_score():
    x, y = wave_rows(80, 0.2)
    changed = np.concatenate([y[:60], 100 - y[60:]])
    first, second = (trained(data_block(x, each) + "test last 25%; train") for each in (y, changed))
    assert model_text(first) == model_text(second)


@pytest.mark.slow
def test_the_held_out_score_of_random_labels_is_chance():
    random = np.random.default_rng(0)
    run = trained(data_block(random.normal(size=(200, 30)), random.integers(2, size=200)) + "train")
    assert held_out_scores(run).rows == 200
    assert held_out_scores(run).accuracy < 0.6


@pytest.mark.slow
def test_xnor_is_fitted_on_every_seed():
    restarted = 0
    for seed in range(100):
        run = trained(f"layers 2 -> 2 -> 1; data truth x1 XNOR x2; seed {seed}; train")
        assert outputs_on(run.model, run.dataset.train).ravel() == pytest.approx([1, 0, 0, 1], abs=0.1)
        restarted += bool(run.restart_costs)
    assert 0 < restarted < 100


@pytest.mark.parametrize("bits", [1, 3, 7])
def test_parity_is_fitted(bits):
    x = np.array(list(itertools.product((0, 1), repeat=bits)))
    assert scores_of(trained(data_block(x, x.sum(axis=1) % 2) + "train")).accuracy == 1


def test_a_truth_table_that_cannot_be_fitted_says_so():
    run = trained("layers 2 -> 1; data truth x1 XOR x2; train")
    assert any("not fitted" in note for note in run.remarks)


@pytest.mark.slow
@pytest.mark.parametrize("rows", [1, 2, 3, 5])
def test_a_few_rows_train(rows):
    run = trained(waves(rows) + "outputs y; column y quantity; train")
    assert run.dataset.train.rows == rows
    assert run.held_out or any("too few rows" in note for note in run.remarks)


@pytest.mark.slow
@pytest.mark.parametrize("refits", [True, False])
def test_large_data_holds_out_one_share_and_the_largest_is_not_fitted_twice(monkeypatch, refits):
    monkeypatch.setattr("nnspec.train.validation.SMALL_ROWS", 100)
    monkeypatch.setattr("nnspec.train.validation.LARGE_ROWS", 201 if refits else 200)
    text = blobs(200) + "layers 2 -> 4 -> 3\n"
    run = trained(text + "train")
    assert run.dataset.train.rows == (200 if refits else 190)
    assert held_out_scores(run).rows == (20 if refits else 10)
    assert model_text(trained(text + "\n".join(run.choices))) == model_text(run)
