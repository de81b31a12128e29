"""A setting that is given to a bare `train` changes that setting, and nothing else."""

import numpy as np
import pytest
from training_runs import blobs, data_block, held_out_scores, scores_of, trained, waves

from nnspec.ir.writer import write_model

pytestmark = pytest.mark.slow
NOISY = waves(200, 0.2) + "test 25%\n"


def jobs_of(text):
    """With the run. A `map` sees every job, as a cluster would."""
    jobs = []

    def spy(function, items):
        jobs.extend(job for _, job in items)
        return [function(item) for item in items]

    return trained(text, map=spy), jobs


@pytest.fixture(scope="module")
def bare():
    return jobs_of(NOISY + "train")


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("epochs", 50),
        ("rate", 0.004),
        ("momentum", 0.8),
        ("batch", 20),
        ("decay", 0.2),
        ("schedule", "cosine"),
        ("patience", 20),
        ("restarts", 2),
    ],
)
def test_an_option_is_fixed_in_every_candidate_that_has_it(bare, option, value):
    run, jobs = jobs_of(NOISY + f"train {option} {value}")
    adam = [job for job in jobs if job.training.method == "adam"]
    assert adam and all(getattr(job.training, option) == value for job in adam)
    usual = {(job.network, job.averaging): job.training for job in bare[1]}
    free = {option: None, "average": None}  # the last fit's number of members follows from the scores
    for job in adam:
        assert vars(job.training) | free == vars(usual[job.network, job.averaging]) | free
    assert run.choices[-1] == f"train {option} {value}"
    assert scores_of(run, "test").rmse < 1.15 * scores_of(bare[0], "test").rmse


@pytest.mark.parametrize(
    ("statement", "holds"),
    [
        ("dropout 2%", lambda job: job.recipe.dropout == 0.02 or job.training.method == "lbfgs"),
        ("regularize l2 0.01", lambda job: job.network.penalty == 0.01),
        ("loss absolute", lambda job: job.network.loss.name == "absolute"),
        ("loss huber 0.5", lambda job: job.network.loss.setting == 0.5),
        ("scale standard", lambda job: job.examples.targets.std() < 0.7),
    ],
)
def test_a_statement_is_fixed_in_every_candidate(bare, statement, holds):
    run, jobs = jobs_of(NOISY + f"{statement}; train")
    assert all(map(holds, jobs)) and len(run.model.members) > 1
    assert scores_of(run, "test").rmse < 1.15 * scores_of(bare[0], "test").rmse


@pytest.mark.parametrize("text", ["train refit", "regularize auto; train"])
def test_asking_for_what_it_does_anyway_changes_no_byte(bare, text):
    assert write_model(trained(NOISY + text).model) == write_model(bare[0].model)


@pytest.mark.parametrize("budget", ["", "budget 150 weights"])
def test_refit_makes_the_same_choice_and_then_trains_on_the_validation_rows_too(budget):
    first, again = (trained(NOISY + f"{budget}\nvalidate 30%; train {word}") for word in ("", "refit"))
    # A student's columns are those that matter to its teacher, which `refit` has changed.
    assert again.held_out.values == pytest.approx(first.held_out.values, abs=0.15 if budget else 0)
    assert (first.dataset.train.rows, again.dataset.train.rows, again.dataset.validate) == (105, 150, None)
    assert scores_of(again, "test").rmse < 1.05 * scores_of(first, "test").rmse


@pytest.mark.parametrize("count", [1, 2, 11])
def test_average_gives_the_number_of_members(count):
    run = trained(NOISY + f"train average {count}")
    assert len(run.model.members) == count and scores_of(run, "test").rmse < 0.3


def test_classes_are_blended_under_another_loss():
    run = trained(blobs(150) + "loss squared; train smoothing 0.1")
    assert run.model.members[0].network.loss.name == "squared" and held_out_scores(run).accuracy > 0.8


def test_the_absolute_loss_predicts_the_median():
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (400, 1))
    y = np.sin(3 * x[:, 0]) + np.where(random.random(400) < 0.25, 5, 0.05 * random.normal(size=400))
    run = trained(data_block(x, y) + "loss absolute; train")
    assert np.abs(run.held_out.values[:, 0] - np.sin(3 * x[:, 0])).mean() < 0.1


def test_the_last_fit_is_stopped_as_the_folds_were_where_no_checkpoints_are_kept(monkeypatch, bare):
    monkeypatch.setattr("nnspec.train.methods.stopping._MOST_Z", 0)  # as with hundreds of classes
    run = trained(NOISY + "train")
    assert run.epochs > 5 and scores_of(run, "test").rmse < 1.15 * scores_of(bare[0], "test").rmse
