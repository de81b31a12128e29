import numpy as np
import pandas as pd
import pytest

import nnspec
from nnspec.train.trainer import train

LINE = "layers auto -> 1 linear; validate 5 folds; train lbfgs"
NOISES = {
    "even": lambda x: np.ones(len(x)),
    "rising": lambda x: 0.05 + 2 * (x.b + 1),
    "valley": lambda x: 0.05 + 3 * x.b**2,
    "by label": lambda x: np.where(x.kind == "wild", 5, 0.5),
}


def rows(count, noise, seed):
    random = np.random.default_rng(seed)
    x = pd.DataFrame(random.uniform(-1, 1, (count, 6)), columns=list("abcdef"))
    x["kind"] = random.choice(["calm", "still", "wild"], count)
    return x.assign(y=5 * x.a + NOISES[noise](x) * random.normal(size=count))


def covered(model, fresh, level=0.9):
    low, high = model.interval(fresh, level)
    return (low <= fresh.y) & (fresh.y <= high)


@pytest.mark.parametrize("noise", NOISES)
def test_intervals_hold_their_share_everywhere(noise):
    model, fresh = nnspec.parse(LINE).train(rows(1500, noise, 0)), rows(9000, noise, 1)
    inside = covered(model, fresh)
    assert 0.88 < inside.mean() < 0.92
    assert inside.groupby(pd.cut(fresh.b, 3), observed=True).mean().min() > 0.85
    assert inside.groupby(fresh.kind).mean().min() > 0.85
    assert covered(model, fresh, 0.5).mean() == pytest.approx(0.5, abs=0.04)


def test_even_noise_gives_the_normal_width_and_no_factor():
    model = nnspec.parse(LINE).train(rows(1500, "even", 0))
    low, high = model.interval(rows(50, "even", 1))
    np.testing.assert_allclose(high - low, 2 * 1.645, rtol=0.06)
    assert model.model.errors[0].factors == ()


def test_a_saved_model_gives_the_same_intervals_row_by_row():
    model, fresh = nnspec.parse(LINE).train(rows(600, "by label", 0)), rows(10, "by label", 1)
    again = nnspec.parse(model.text()).model()
    alone = [again.interval(fresh[row : row + 1]) for row in range(10)]
    np.testing.assert_allclose(np.hstack(alone), model.interval(fresh), rtol=1e-12)


def test_a_log_output_has_positive_intervals_in_the_units_of_the_data():
    given, fresh = (
        each.assign(y=np.exp(each.y / 2)) for each in (rows(800, "even", 0), rows(4000, "even", 1))
    )
    model = nnspec.parse(f"outputs y; column y log; {LINE}").train(given)
    assert model.interval(fresh)[0].min() > 0
    assert 0.87 < covered(model, fresh).mean() < 0.93


def test_several_members_and_outputs():
    given = rows(400, "even", 0).assign(z=lambda x: 100 * x.y)
    model = nnspec.parse(f"outputs y, z; {LINE.replace('1 linear', '2 linear')} average 2").train(given)
    low, high = model.interval(given)
    assert low.shape == (400, 2)
    np.testing.assert_allclose((high - low).mean(axis=0), [3.3, 330], rtol=0.15)


@pytest.mark.parametrize(
    ("text", "count", "level", "said"),
    [
        ("layers auto -> 1 linear; train lbfgs", 100, 0.9, "validate 5 folds"),
        (f"budget 100 weights; {LINE}", 100, 0.9, "no `budget`"),
        (LINE, 39, 0.99, "up to 95%"),
        (LINE, 100, 90, "between 0 and 1"),
        (LINE, 100, "90%", "use 0.9"),
        ("outputs kind; layers auto -> auto; validate 20%; train lbfgs", 100, 0.9, "--scores"),
    ],
)
def test_a_model_that_cannot_give_an_interval_says_why(text, count, level, said):
    given = rows(count, "even", 0)
    with pytest.raises(nnspec.SpecError, match=said):
        nnspec.parse(text).train(given).interval(given, level)


def test_training_again_drops_errors_that_no_longer_hold():
    model = nnspec.parse(LINE).train(rows(100, "even", 0))
    assert model.model.errors
    again = train(nnspec.parse(model.text()).dataset(rows(100, "rising", 1)))
    assert not again.model.errors and any("intervals" in each for each in again.remarks)


def test_an_interval_of_skewed_errors_holds_the_prediction_and_no_more_than_its_share():
    given, fresh = (
        each.assign(y=each.y + 40 * (each.c > 0.8)) for each in (rows(1500, "even", 0), rows(4000, "even", 1))
    )
    model = nnspec.parse(f"inputs a; outputs y; {LINE}").train(given)
    low, high = model.interval(fresh, 0.5)
    assert ((low <= model.predict(fresh)) & (model.predict(fresh) <= high)).all()
    assert covered(model, fresh, 0.5).mean() == pytest.approx(0.5, abs=0.04)


@pytest.mark.slow
def test_the_rows_of_one_group_do_not_vouch_for_each_other():
    def sites(count, random):
        site, centres = np.repeat(np.arange(count), 8), random.normal(size=(count, 6))
        X = centres[site] + random.normal(0, 0.05, (len(site), 6))
        y = (centres[:, 0] + random.normal(size=count))[site] + random.normal(0, 0.1, len(site))
        return {**{f"c{n}": X[:, n] for n in range(6)}, "site": site, "y": y}

    spec, covered = nnspec.parse("group by site; layers auto -> 1; validate 5 folds; train lbfgs"), []
    for random in map(np.random.default_rng, range(4)):
        model, new = spec.train(sites(60, random)), sites(500, random)
        low, high = model.interval(new, 0.9)
        covered.append(np.mean((low <= new["y"]) & (new["y"] <= high)))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.04)
