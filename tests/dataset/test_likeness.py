"""One test finds leaks of every kind, whatever the columns are called, and leaves other tables alone."""

import numpy as np
import pytest
from tabular import csv_text, dataset_in, dataset_of, rows

import nnspec
from nnspec.dataset import folds, hold_out
from nnspec.ir.spec import Share
from nnspec.results.advice import advise

SPLITTING = ("group", "order", "runs", "near_copies")
START = np.datetime64("2021-01-01")


def named(matrix):
    return {f"v{number}": values.round(4) for number, values in enumerate(matrix.T)}


def herd(random, subjects=100, each=6, noise=0.5):
    who = np.repeat(np.arange(subjects), each)
    x = random.normal(size=(subjects, 4))[who] + noise * random.normal(size=(len(who), 4))
    return who, named(x), random.normal(size=subjects)[who] + 0.4 * random.normal(size=len(who))


def cows(spelling="C{}", **options):
    def table(random):
        who, x, y = herd(random, **options)
        return {"Kuh": [spelling.format(n) for n in who], **x}, y, who

    return table


def uneven_cows(random):
    who, x, y = herd(random, each=random.integers(1, 12, 100))
    order = random.permutation(len(who))
    columns = {"Kuh": who * 37 % 1009, **x}
    return {name: cells[order] for name, cells in columns.items()}, y[order], who[order]


def recordings(spelling):
    def table(random):
        who, x, _ = herd(random, subjects=32, noise=0.3)
        names = [spelling.format(who=n, take=row % 6, row=row) for row, n in enumerate(who)]
        return {"file": names, **x}, random.integers(2, size=32)[who], who

    return table


def near_copies(copied=250, times=2, width=5, is_quantity=False):
    def table(random):
        source = random.permutation(np.r_[np.arange(250), np.tile(np.arange(copied), times - 1)])
        x = random.normal(size=(250, width))[source] + 0.005 * random.normal(size=(len(source), width))
        y = random.normal(size=250) if is_quantity else random.choice(["p", "q"], 250)
        return named(x), y[source], source

    return table


def log(clock=None, runs=40):
    def table(random):
        run = np.repeat(np.arange(runs), random.integers(50, 150, runs))
        x = random.normal(size=(runs, 3))[run] + 0.2 * random.normal(size=(len(run), 3))
        ticks = {"uhr": clock(np.arange(len(run)))} if clock else {}
        return ticks | named(x), np.array(["idle", "wave", "tap", "roll"])[run % 4], run

    return table


def settings(random):
    columns, _, run = log(lambda ticks: 20 * ticks)(random)
    return columns, random.normal(size=40)[run] + 0.1 * random.normal(size=len(run)), run


def speakers(random):
    who, word = np.repeat(np.arange(15), 120), random.integers(4, size=1800)
    x = random.normal(size=(15, 4, 5))[who, word] + 0.3 * random.normal(size=(1800, 5))
    return {"wer": [f"P{n}" for n in who], **named(x)}, np.array(list("abcd"))[word], who


def shuffled_log(random):
    columns, y, run = log(lambda ticks: 20 * ticks)(random)
    order = random.permutation(len(y))
    return {name: cells[order] for name, cells in columns.items()}, y[order], run[order]


def born(random):
    who, x, y = herd(random)
    return {"geboren": (START - random.permutation(20_000))[who], **x}, y, who


def numbered_takes(random):
    who, x, _ = herd(random, subjects=40, noise=0.3)
    return {"code": 10_000 + 100 * who + np.arange(240) % 6, **x}, random.integers(2, size=40)[who], who


GROUPED = {
    "a shuffled log": shuffled_log,
    "dates of birth": born,
    "numbered takes": numbered_takes,
    "large sets of near copies": near_copies(copied=250, times=20),
    "a log of a quantity": settings,
    "speakers who each say every word": speakers,
    "a name with spaces": recordings("Cow {who} visit {take}"),
    "cows": cows(),
    "numbered cows": cows("{}"),
    "few cows": cows(subjects=12, each=40),
    "pairs": cows(subjects=200, each=2),
    "cows with unlike inputs": cows(noise=50),
    "uneven, shuffled cows": uneven_cows,
    "a prefix": recordings("rec_S{who:02}_{take}"),
    "a middle": recordings("{row}-p{who}-{take}.wav"),
    "no separator": recordings("S{who}T{take}"),
    "near copies": near_copies(),
    "some near copies": near_copies(copied=40),
    "many near copies": near_copies(times=8, width=40, is_quantity=True),
    "a log": log(lambda ticks: 20 * ticks),
    "a dated log": log(lambda ticks: np.datetime64("2024-01-01T09:00:00") + ticks),
    "a log with no clock": log(),
}


def walk(clock, name="wann", shuffled=False, stores=1):
    def table(random):
        steps, store = np.tile(np.arange(600 // stores), stores), np.repeat(range(stores), 600 // stores)
        x = random.normal(size=600)
        y = random.normal(size=(stores, 600 // stores)).cumsum(axis=1).ravel() + 10 * x + 30 * store
        order = random.permutation(600) if shuffled else np.arange(600)
        columns = {"store": np.array([f"shop {n}" for n in store]), name: clock(steps), "x": x}
        return {name: cells[order] for name, cells in columns.items()}, y[order], steps[order]

    return table


def drifting(random):
    walks = random.normal(size=(600, 4)).cumsum(axis=0)
    return named(walks[:, :3]), walks[:, 3], np.arange(600)


def busy_days(random):
    day = np.sort(random.integers(100, size=1500))
    columns = {"wann": START + day, "x": random.normal(size=1500)}
    return columns, random.normal(size=100)[day] + 0.4 * random.normal(size=1500), day


ORDERED = {
    "days with an effect of their own": busy_days,
    "dates": walk(lambda steps: START + steps),
    "shuffled dates": walk(lambda steps: START + steps, shuffled=True),
    "a counter": walk(lambda steps: steps),
    "a shuffled counter": walk(lambda steps: steps, shuffled=True),
    "shuffled Unix times": walk(lambda steps: 1_600_000_000 + 3600 * steps + steps**2 % 997, shuffled=True),
    "seconds": walk(lambda steps: steps / 4),
    "stores": walk(lambda steps: START + steps, stores=10),
    "years of stores": walk(lambda steps: 1990 + steps, "year", stores=20),
    "no clock": drifting,
}


def curve(noise, count=200):
    def table(random):
        x = np.linspace(0, 12, count)
        return {"time": x}, np.sin(x) + noise * random.normal(size=count)

    return table


def spectrum(random):
    x, other = np.sort(random.uniform(0, 60, 300)).round(2), random.normal(size=300)
    return {"nm": x, "v": other}, 100 * np.sin(x / 6) * np.exp(-x / 40) + 3 * other + 2 * random.normal(
        size=300
    )


def grid(random):
    a, b = (each.ravel() for each in np.meshgrid(np.linspace(-1, 1, 30), np.linspace(-1, 1, 30)))
    return {"a": a, "b": b}, np.sin(5 * a) * np.cos(7 * b)


def ages(random):
    age = random.integers(18, 80, 700)
    follows = {"tenure": age / 2 + 3 * random.normal(size=700), "income": age + 9 * random.normal(size=700)}
    return {"age": age, **follows}, (age >= 60).astype(int)


def sorted_by_class(random):
    y = np.repeat(list("abc"), 50)
    return named(random.normal(size=(150, 4)) + np.repeat(range(3), 50)[:, None]), y


def sorted_by_target(random):
    x = random.normal(size=(500, 4))
    y = x.sum(axis=1) + random.normal(size=500)
    return named(x[y.argsort()]), np.sort(y)


def birthdays(random):
    days = random.integers(20_000, size=600)
    return {"geboren": START - days}, np.square(days / 1e4 - 1) + 0.05 * random.normal(size=600)


def dates_of_no_effect(random):
    x = random.normal(size=500)
    return {"date": START + np.arange(500), "x": x}, x**3 + random.normal(size=500)


def few_shops(random):
    shop, x = np.repeat(range(10), 60), random.normal(size=(600, 2))
    return {"shop": [f"S{n}" for n in shop], **named(x)}, random.normal(size=10)[shop] + x[:, 0]


def towns(random):
    town = random.integers(60, size=900)
    columns = {"Ort": [f"T{n}" for n in town], **named(random.normal(size=(900, 3)))}
    return columns, random.normal(size=60)[town] + 0.3 * random.normal(size=900)


def smooth(width):
    def table(random):
        x = random.uniform(-2, 2, (400, width))
        return named(x), np.sin(3 * x).prod(axis=1)

    return table


def powers(random):
    x = random.uniform(-2, 2, 300)
    return named(x[:, None] ** np.arange(1, 5)), np.sin(9 * x)


def head_count(random):
    count, x = random.integers(5, 200, 600), random.normal(size=600)
    return {"employee_num": count, "x": x}, count / 20 + x


PLAIN = {
    **{f"a curve with noise {noise}": curve(noise) for noise in (0, 0.001, 0.01, 0.03, 0.1, 0.5)},
    **{f"a smooth function of {width}": smooth(width) for width in (2, 3, 6)},
    **{each.__name__: each for each in (spectrum, grid, ages, sorted_by_class, sorted_by_target, birthdays)},
    **{each.__name__: each for each in (dates_of_no_effect, few_shops, towns, powers, head_count)},
}


def sides(dataset):
    parts = [hold_out(dataset, Share(0.2)), *folds(dataset, 4)]
    return [(rows(dataset.train), rows(dataset.test)), *((rows(p.train), rows(p.validate)) for p in parts)]


def splitting(dataset):
    return [each for each in dataset.findings if each.kind in SPLITTING]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", GROUPED)
def test_like_rows_stay_on_one_side_until_the_findings_statement_says_otherwise(name, seed):
    columns, y, groups = GROUPED[name](np.random.default_rng(seed))
    dataset = dataset_of("test 20%", columns, y)
    for kept, held in sides(dataset):
        assert np.isin(groups[held], groups[kept]).mean() < 0.03
    [finding] = splitting(dataset)
    assert splitting(dataset_of(f"test 20%; {finding.statement}", columns, y)) == []


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ORDERED)
def test_a_series_is_held_out_at_its_end(name, seed):
    columns, y, times = ORDERED[name](np.random.default_rng(seed))
    dataset = dataset_of("test 20%", columns, y)
    assert all(times[kept].max() < times[held].min() for kept, held in sides(dataset))
    [finding] = splitting(dataset)
    assert not dataset_of(f"test 20%; {finding.statement}", columns, y).is_ordered


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", PLAIN)
def test_a_table_with_no_such_likeness_is_split_at_random(name, seed):
    columns, y = PLAIN[name](np.random.default_rng(seed))
    dataset = dataset_of("test 20%", columns, y)
    assert splitting(dataset) == [] and dataset.schema.input_names == tuple(columns)


@pytest.mark.parametrize("stated", ["inputs Kuh, v0, v1, v2, v3", "column Kuh categories"])
def test_subjects_are_grouped_though_the_spec_names_their_column(stated):
    columns, y, _ = GROUPED["cows"](np.random.default_rng(0))
    assert dataset_of(f"test 20%; {stated}", columns, y).group.name == "Kuh"


def test_a_log_with_one_run_for_each_class_holds_out_stretches_of_each():
    random = np.random.default_rng(0)
    columns = {"t": np.arange(2000), **named(random.normal(size=(2000, 3)).cumsum(axis=0))}
    held = np.array(rows(dataset_of("test 20%", columns, np.repeat(list("abcd"), 500)).test))
    assert np.count_nonzero(np.diff(held) > 1) < 4 and np.bincount(held // 500).tolist() == [100] * 4


def test_subjects_who_are_numbered_class_by_class_lose_their_number():
    who, x, _ = herd(np.random.default_rng(0))
    dataset = dataset_of("test 20%", {"Tier": who, **x}, np.where(who < 50, "ill", "well"))
    assert dataset.group.name == "Tier" and "Tier" not in dataset.schema.input_names


@pytest.mark.parametrize(("held", "is_ordered"), [(slice(500, None), True), (slice(None, None, 6), False)])
def test_a_test_file_shows_whether_new_rows_are_later(tmp_path, held, is_ordered):
    columns, y, _ = ORDERED["dates"](np.random.default_rng(0))
    is_held = np.isin(np.arange(600), np.arange(600)[held])
    f, t = (csv_text(**{n: c[part] for n, c in columns.items()}, y=y[part]) for part in (~is_held, is_held))
    assert dataset_in(tmp_path, 'data "f.csv"; test "t.csv"; train', f=f, t=t).is_ordered == is_ordered


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cows", "a prefix", "near copies", "a log"])
def test_a_target_that_is_chance_scores_as_chance(tmp_path, name):
    columns, y, _ = GROUPED[name](np.random.default_rng(0))
    (tmp_path / "f.csv").write_text(csv_text(**columns, y=y), encoding="utf-8")
    scores = nnspec.parse('data "f.csv"; test 30%; train', tmp_path).run().scores["test"]
    assert scores.r2 < 0.15 if scores.accuracy is None else scores.accuracy < 0.75


@pytest.mark.slow
def test_a_log_whose_single_rows_say_little_gets_advice_on_windows(tmp_path):
    columns, y, _ = GROUPED["a log"](np.random.default_rng(0))
    (tmp_path / "f.csv").write_text(csv_text(**columns, y=y), encoding="utf-8")
    [advice] = advise(nnspec.parse('data "f.csv"; test 30%; train', tmp_path).run())
    assert "window" in advice
