"""The model that a bare `train` keeps is not stale, underfitted, or worse for the outputs beside it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import nnspec
from nnspec.ir.checks import numbers_in
from nnspec.ir.recipe import Training
from nnspec.train.trainer import train

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::nnspec.DataWarning")]

ORDERED = "outputs y; order by t; "


def rising(rows=200):
    """The last fifth has a new level, and a new shop."""
    random, t = np.random.default_rng(0), np.arange(rows)
    shop = np.where((t >= 0.85 * rows) & (t % 3 == 0), "new", np.where(t % 2, "a", "b"))
    y = 50 + 0.1 * t + 20 * (shop == "a") + 200 * (shop == "new") + random.normal(size=rows)
    return pd.DataFrame({"t": t, "shop": shop, "y": y})


def rmse(model, rows, name="y"):
    return float(np.sqrt(np.mean((np.ravel(model.predict(rows)) - rows[name]) ** 2)))


def on_all_rows(findings):
    return [each.evidence for each in findings if each.kind == "all_rows"]


@pytest.mark.parametrize(
    "held",
    [
        "order by t; test 20%",
        "order by t; validate 20%",
        "order by t; test 10%; validate 20%",
        "order by t; test 20%; validate 3 folds",
        "order by t; test 20%; layers auto -> 1 linear",
        "order by t; test 20%; budget 300 weights",
        "test last 20%",
    ],
)
def test_in_order_the_model_is_scored_and_then_fitted_to_all_the_rows(held):
    rows = rising()
    result = nnspec.parse(f"outputs y; {held}; train").run(rows)
    [found], model = on_all_rows(result.findings), result.final_model
    assert found["rows"] == 200 and found["scored_rows"] == result.scores["train"].rows < 200
    assert rmse(nnspec.Model(model), rows[-30:]) < 10
    assert result.scores["test" if "test" in held else "validate"].rmse > 50
    assert "new" in model.pipeline.inputs[-1].categories
    assert "new" not in result.model.pipeline.inputs[-1].categories
    assert numbers_in(model) <= 300 if "budget" in held else model.errors


def test_the_test_rows_change_nothing_that_is_scored_or_expected():
    rows, spec = rising(), nnspec.parse(ORDERED + "test 20%; train; expect test rmse < 10")
    result, other = spec.run(rows), spec.run(rows.assign(y=np.where(rows.t >= 160, -rows.y, rows.y)))
    assert not result.ok and result.model == other.model
    assert nnspec.Model(other.final_model).predict(rows[-30:]).min() < -50  # its floor is gone


def test_a_test_file_a_named_method_and_a_random_share_stay_out(tmp_path):
    rows = rising()
    rows[160:].to_csv(tmp_path / "later.csv", index=False)
    run = train(nnspec.parse(ORDERED + 'test "later.csv"; train', tmp_path).dataset(rows[:160]))
    assert on_all_rows(run.findings) == [{"rows": 160, "scored_rows": 160}] and run.model is run.scored_model
    for text in (ORDERED + "test 20%; train lbfgs epochs 20", "outputs y; order by none; test 20%; train"):
        run = train(nnspec.parse(text).dataset(rows))
        assert not on_all_rows(run.findings) and run.model is run.scored_model


def test_a_stated_width_keeps_its_labels():
    spec = nnspec.parse(ORDERED + "test 20%; layers 3 -> 1 linear; train")
    assert train(spec.dataset(rising())).model.pipeline.inputs[-1].categories == ("a", "b")


def test_a_sweeps_winner_is_fitted_to_all_the_rows():
    rows = rising()
    swept = nnspec.sweep(ORDERED + "test 20%; seed try(1, 2); train", rows)
    assert rmse(swept.model, rows[-30:]) < 10 < 50 < swept.result.scores["test"].rmse


def test_an_interrupt_in_the_fit_to_all_the_rows_leaves_the_scored_model():
    dataset, calls = nnspec.parse(ORDERED + "test 20%; train").dataset(rising()), []
    whole = train(dataset, calls.append, map)

    def watch(_):
        if calls.pop() and len(calls) == 1:
            raise KeyboardInterrupt

    run = train(dataset, watch, map)
    assert run.interrupted and run.model == whole.scored_model and not on_all_rows(run.findings)


@pytest.mark.parametrize("seed", range(6))
def test_the_model_fits_its_training_rows_no_worse_than_a_line(seed):
    random, t = np.random.default_rng(seed), np.arange(240)
    y = 100 + np.cumsum(random.normal(2, 8, 240)) + 30 * np.sin(t * np.pi / 6)
    rows = pd.DataFrame({"t": t, "season": np.sin(t * np.pi / 6), "y": y})
    spec = ORDERED + "regularize l2 0; test 20%; "
    bare, line = (nnspec.parse(spec + each).run(rows) for each in ("train", "layers auto -> 1 linear; train"))
    assert bare.scores["train"].rmse <= 1.001 * line.scores["train"].rmse
    assert rmse(nnspec.Model(bare.final_model), rows) <= 1.001 * rmse(nnspec.Model(line.final_model), rows)


def beams(rows, seed):
    random = np.random.default_rng(seed)
    length, height = random.uniform(1, 5, rows), random.uniform(0.05, 0.3, rows)
    others = {"noisy": length + random.normal(size=rows) - 3, "straight": 2 * length - height}
    return pd.DataFrame({"length": length, "height": height, "sag": length**3 / height**3, **others})


def test_each_of_several_outputs_is_predicted_as_it_would_be_alone(tmp_path):
    rows, new, names = beams(200, 0), beams(50, 1), ["sag", "noisy", "straight"]
    text = "inputs length, height; outputs {}; train"
    nnspec.parse(text.format(", ".join(names))).train(rows).save(tmp_path / "model.nn")
    together = np.asarray(nnspec.load(tmp_path / "model.nn").model().predict(new))
    for place, name in enumerate(names):
        alone = np.ravel(nnspec.parse(text.format(name)).train(rows).predict(new))
        assert together[:, place] == pytest.approx(alone, rel=1e-3, abs=0.02)
    assert np.abs(together[:, 0] / new.sag - 1).mean() < 0.01


def test_a_straight_output_on_a_long_tail_stays_straight_beside_another():
    rows = beams(200, 0).assign(tail=np.exp(3 * np.random.default_rng(1).normal(size=200)))
    spec = nnspec.parse("inputs length, height, tail; outputs total, noisy; train")
    scores = spec.run(rows.assign(total=2 * rows["tail"] + rows.length)).scores
    assert scores["validate"].outputs["total"].r2 > 0.9999


def test_a_model_of_several_outputs_learns_further():
    rows, new = beams(200, 0), beams(200, 1)
    new = new.assign(noisy=new.noisy + 1, sag=new.sag * 1.2)
    model = nnspec.parse("inputs length, height; outputs sag, noisy; train").train(rows)
    for _ in range(2):
        spec = nnspec.parse(model.text()).spec
        further = nnspec.Spec(replace(spec, recipe=replace(spec.recipe, train=Training()))).train(new)
        before, after = (
            np.abs(each.predict(new) - new[["sag", "noisy"]].to_numpy()) for each in (model, further)
        )
        assert (np.mean(after, axis=0) < np.mean(before, axis=0)).all()
        model, new = further, new.assign(noisy=new.noisy + 1, sag=new.sag * 1.2)


def test_outputs_that_share_their_networks_each_get_their_own_log():
    run = train(
        nnspec.parse("inputs length, height; outputs noisy, sag; train average 2").dataset(beams(200, 0))
    )
    assert [bool(each.clause("log")) for each in run.model.pipeline.outputs] == [False, True]


@pytest.mark.parametrize("stage", ["Trying networks", "Trying a smooth curve", "Training"])
def test_an_interrupt_leaves_a_model_of_every_output(stage):
    def watch(progress):
        if progress.stage == stage:
            raise KeyboardInterrupt

    rows = beams(200, 0)
    run = train(nnspec.parse("inputs length, height; outputs sag, noisy; train").dataset(rows), watch)
    assert run.interrupted and np.shape(nnspec.Model(run.model).predict(rows)) == (200, 2)


@pytest.mark.parametrize("points", [12, 19, 80])
@pytest.mark.parametrize(
    "curve",
    [lambda x: np.exp(14 - 3800 / (360 * x + 171)), lambda x: 2 + np.sin(6 * x), lambda x: 1 / (x + 0.1)],
)
def test_exact_points_are_fitted_exactly(curve, points):
    x = np.linspace(0, 1, points)
    rows = pd.DataFrame({"x": x, "y": [float(f"{each:.5g}") for each in curve(x)]})
    model = nnspec.parse("outputs y; train").train(rows)
    assert np.abs(np.ravel(model.predict(rows)) / curve(x) - 1).max() < 0.001


@pytest.mark.parametrize("seed", range(4))
def test_a_few_noisy_points_are_not_passed_through(seed):
    x = np.linspace(0, 1, 25)
    rows = pd.DataFrame({"x": x, "y": np.sin(6 * x) + np.random.default_rng(seed).normal(0, 0.1, 25)})
    assert 0.03 < rmse(nnspec.parse("outputs y; train").train(rows), rows) < 0.25


def test_a_trained_model_gets_held_out_predictions_for_its_threshold_but_no_score():
    x = np.random.default_rng(0).normal(size=(200, 2))
    rows = pd.DataFrame({"a": x[:, 0], "y": np.where(x.sum(axis=1) > 0, "yes", "no")})
    text = nnspec.parse("outputs y; layers 1 -> 1; decide yes recall 90%; train").train(rows).text()
    spec = nnspec.parse(text).spec
    result = nnspec.Spec(replace(spec, recipe=replace(spec.recipe, train=Training()))).run(rows)
    assert result.run.held_out.table.rows == 200 and list(result.scores) == ["train"]
