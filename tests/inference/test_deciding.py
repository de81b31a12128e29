import numpy as np
import pandas as pd
import pytest

import nnspec
from nnspec.results.advice import advise

LOGISTIC = "layers auto -> 1; train lbfgs"


def loans(count, seed):
    random = np.random.default_rng(seed)
    x = pd.DataFrame(random.normal(size=(count, 3)), columns=list("abc"))
    chance = 1 / (1 + np.exp(3.3 - 1.3 * x.a - 0.5 * x.b))
    return x.assign(default=np.where(random.random(count) < chance, "bad", "good"))


GIVEN, FRESH = loans(4000, 0), loans(20_000, 1)


def cost_of(model):
    flagged, bad = model.predict(FRESH) == "bad", FRESH.default == "bad"
    return (flagged & ~bad).sum() + 10 * (~flagged & bad).sum()


@pytest.mark.parametrize(
    "text",
    [
        LOGISTIC,
        f"validate 30%; {LOGISTIC}",
        f"validate 5 folds; {LOGISTIC} average 2",
        "layers auto -> 2 softmax; train lbfgs",
    ],
)
def test_a_recall_that_is_asked_for_holds_on_fresh_rows_and_in_the_saved_model(text):
    model = nnspec.parse(f'decide "bad" recall 80%; {text}').train(GIVEN)
    assert 'decide "bad" recall 80% above 0.0' in model.text()
    assert nnspec.parse(model.text()).model().evaluate(FRESH)["recall"] == pytest.approx(0.8, abs=0.07)


@pytest.mark.parametrize("weigh", ["", "weigh classes;"])
def test_a_cost_gives_nearly_the_cheapest_threshold(weigh):
    best = nnspec.parse(f'decide "bad" above {1 / 11}; {LOGISTIC}').train(GIVEN)
    found = nnspec.parse(f'{weigh} decide "bad" cost 10; {LOGISTIC}').train(GIVEN)
    assert cost_of(found) < 1.08 * cost_of(best) < 0.8 * cost_of(nnspec.parse(LOGISTIC).train(GIVEN))


def test_decide_names_the_positive_class_and_leaves_the_probabilities_alone():
    plain, decided = (nnspec.parse(each + LOGISTIC).train(GIVEN) for each in ("", 'decide "good" above 0.9;'))
    np.testing.assert_array_equal(plain.outputs(FRESH), decided.outputs(FRESH))
    assert (plain.evaluate(FRESH)["positive"], decided.evaluate(FRESH)["positive"]) == ("bad", "good")


def test_advice_on_a_rare_class_is_a_threshold_that_helps():
    text = f"test 30%; {LOGISTIC}"
    before = nnspec.parse(text).run(GIVEN)
    [advice] = advise(before)
    after = nnspec.parse(f"{advice.split('`')[1]}; {text}").run(GIVEN)
    assert "weigh" not in advice and advise(after) == []
    assert before.scores["test"].recall < 0.2 < 0.7 < after.scores["test"].recall


def test_scores_honour_row_weights():
    rows = pd.DataFrame({"x": np.arange(40.0) % 7, "w": np.arange(40) % 4, "y": np.arange(40.0) ** 0.5})
    result = nnspec.parse("outputs y; weigh by w; test last 50%; layers 1 -> 1 linear; train lbfgs").run(rows)
    errors = (nnspec.Model(result.model).predict(rows) - rows.y)[20:]
    assert result.scores["test"].rmse == pytest.approx(np.average(errors**2, weights=rows.w[20:]) ** 0.5)


def test_a_threshold_cannot_be_found_without_training():
    with pytest.raises(nnspec.SpecError, match="add `train`"):
        nnspec.parse('layers 2 -> 1; weights AND; decide "1" recall 80%').run()


@pytest.mark.slow
def test_a_model_that_is_trained_further_finds_its_threshold_again():
    model = nnspec.parse(f'decide "bad" recall 80%; {LOGISTIC}').train(GIVEN)
    moved = FRESH.assign(c=FRESH.c + 3 * (FRESH.default == "bad"))
    again = nnspec.parse(model.text()).train(moved[:2900])
    assert again.model.pipeline.decisions[0].recall == 0.8
    assert again.evaluate(moved[8000:])["recall"] == pytest.approx(0.8, abs=0.07)
    good = again.outputs(moved[8000:]).ravel()[moved.default[8000:] == "bad"]
    assert np.mean(1 - good >= model.model.pipeline.decisions[0].above) > 0.9
