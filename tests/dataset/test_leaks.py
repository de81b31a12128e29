"""Groups, copied rows and time order, in every kind of split."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tabular import csv_text, dataset_in, dataset_of, rows, saved

from nnspec.dataset import fit_pipeline, folds, hold_out, prepare, rejoin
from nnspec.ir.spec import Share, Sources
from nnspec.support.diagnostics import SpecError
from nnspec.support.findings import notes_of
from nnspec.tables.formats.objects import from_python


def random(seed=0):
    return np.random.default_rng(seed)


def splits(dataset):
    """The training and held-out rows of the test split, of a share of nnspec's own, and of its folds."""
    parts = [hold_out(dataset, Share(0.2)), *folds(dataset, 4)]
    return [(rows(dataset.train), rows(dataset.test)), *((rows(p.train), rows(p.validate)) for p in parts)]


def is_kept_together(dataset, keys):
    keys = np.asarray(keys)
    return all(set(keys[kept]).isdisjoint(keys[held]) for kept, held in splits(dataset))


def is_in_order(dataset, times):
    times = np.asarray(times)
    return all(times[kept].max() < times[held].min() for kept, held in splits(dataset))


def visits(subjects=60, each=6, noise=0.05, shuffled=False):
    """Each subject has their own measurements, and a label drawn by coin toss."""
    who = np.repeat(np.arange(subjects), each)
    who = random(1).permutation(who) if shuffled else who
    x = (random(2).normal(size=(subjects, 4))[who] + noise * random(3).normal(size=(len(who), 4))).round(3)
    return who, dict(zip("abcd", x.T, strict=True)), random(4).choice(["ill", "well"], subjects)[who]


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("ignored", [False, True])
@pytest.mark.parametrize("spelling", ["{}", "P{:03}", "{:05}"])
@pytest.mark.parametrize("name", ["patient_id", "SubjectID", "customer", "id", "well_id", "tortoise"])
def test_a_subjects_rows_stay_on_one_side_unasked(tmp_path, name, spelling, ignored, shuffled):
    who, x, y = visits(shuffled=shuffled)
    text = csv_text(**x, **{name: [spelling.format(101 + n) for n in who]}, y=y)
    dataset = dataset_in(tmp_path, f'data "f.csv"; test 25%; {f"ignore {name}" * ignored}', f=text)
    assert is_kept_together(dataset, who) and dataset.test.rows == pytest.approx(90, abs=6)
    assert (name in dataset.schema.input_names) == (name == "tortoise" and not ignored)
    assert f"the rows of each {name} stay on one side" in notes_of(dataset.findings)[0]


@pytest.mark.parametrize("name", ["user_id", "participant", "scan_id"])
def test_an_id_that_gives_the_label_away_groups_even_where_the_inputs_are_noise(name):
    who, x, y = visits(noise=50)
    dataset = dataset_of("test 25%", {name: who, **x}, y)
    assert is_kept_together(dataset, who) and dataset.schema.input_names == tuple("abcd")


@pytest.mark.parametrize(("subjects", "spelling"), [(60, "K{}"), (16, "c{}"), (60, "{}")])
def test_a_column_that_fixes_the_target_groups_rows_that_are_only_somewhat_alike(
    tmp_path, subjects, spelling
):
    who, x, y = visits(subjects, 360 // subjects, noise=1.3)
    text = csv_text(**x, Tier=map(spelling.format, who), y=y)
    assert is_kept_together(dataset_in(tmp_path, 'data "f.csv"; test 25%', f=text), who)


def test_text_that_fixes_the_target_of_unlike_rows_is_asked_about_where_rows_are_held_out():
    _, x, _ = visits(noise=50)
    who = random(5).integers(60, size=360)
    y, columns = random(6).choice(["ill", "well"], 60)[who], {"患者": [f"K{n}" for n in who], **x}
    with pytest.raises(SpecError, match=r"(?s)have one target.*`group by 患者`.*`column 患者 categories`"):
        dataset_of("test 25%", columns, y)
    for spec in ("train lbfgs", "test 25%; column 患者 categories"):
        assert dataset_of(spec, columns, y).group is None


@pytest.mark.parametrize("order", ["", "order by loaded"])
def test_copies_that_differ_only_in_their_source_stay_on_one_side(order):
    source = np.tile(np.arange(100), 3)
    columns = {f"v{n}": random(n).normal(size=100).round(2)[source] for n in range(4)}
    columns["loaded"] = np.datetime64("2024-01-01T00:00") + np.arange(300)
    columns["source"] = np.repeat(["jan", "feb", "mar"], 100)
    dataset = dataset_of(f"test 25%; {order}", columns, random(9).integers(2, size=100)[source])
    assert is_kept_together(dataset, source)


def test_a_few_ignored_machines_whose_rows_are_near_copies_group():
    who, x, y = visits(subjects=10, each=30)
    assert is_kept_together(dataset_of("ignore rig; test 25%", {"rig": who, **x}, y), who)


def test_a_long_series_of_drifting_readings_loses_no_row():
    walks = random().normal(size=(4, 6000)).cumsum(axis=1).round()
    dataset = dataset_of(
        "test last 20%",
        dict(zip("abc", walks[:3], strict=True)) | {"e": random(1).normal(size=6000)},
        walks[3] / 3,
    )
    assert (dataset.train.rows, dataset.test.rows, dataset.group) == (4800, 1200, None)


def test_an_ignored_column_of_an_array_groups_and_the_widest_id_holds_the_others():
    who, x, y = visits()
    assert is_kept_together(dataset_of("ignore 1; test 25%", np.c_[(who, *x.values())], y), who)
    dataset = dataset_of("test 25%", {"session_id": np.arange(360) // 2, "user_id": who, **x}, y)
    assert dataset.group.name == "user_id" and dataset.schema.input_names == tuple("abcd")


@pytest.mark.parametrize(
    ("name", "labels"),
    [("store_id", 40), ("zip", 100), ("city", 50), ("agent_id", 30), ("subject", 4), ("route", 50)],
)
def test_a_label_that_has_an_effect_is_an_input_and_no_group(name, labels):
    which, x = random().integers(labels, size=600), random(1).normal(size=600)
    y = random(2).normal(size=labels)[which] + x
    cells = 10_000 + which if name.endswith(("id", "zip")) else [f"k{n}" for n in which]
    dataset = dataset_of("test 25%", {name: cells, "x": x}, y)
    assert dataset.group is None and dataset.schema.inputs[0].kind == "categories"


@pytest.mark.parametrize("name", ["household", "num_student", "session_no", "pt"])
def test_a_count_with_a_name_like_a_subjects_is_a_quantity(name):
    count, x = random().integers(1, 12, 300), random(1).normal(size=300)
    dataset = dataset_of("test 25%", {name: count, "x": x}, count + x)
    assert dataset.group is None and dataset.schema.inputs[0].kind == "quantity"


def test_a_measurement_that_other_inputs_follow_is_no_group():
    age = random().integers(18, 80, 900)
    follows = {name: age + random(n).normal(size=900) for n, name in enumerate("abc", 1)}
    assert dataset_of("test 25%", {"years": age, **follows}, age / 7).group is None


@pytest.mark.parametrize(
    "statement", ["group by none", "inputs patient_id, a", "column patient_id categories"]
)
def test_a_spec_can_ask_about_known_subjects(statement):
    who, x, y = visits()
    dataset = dataset_of(f"test 25%; {statement}", {"patient_id": who, **x}, y)
    assert dataset.group is None and "patient_id" in dataset.schema.input_names


@given(st.lists(st.integers(1, 30), min_size=8, max_size=40), st.integers(0, 9))
@pytest.mark.slow
def test_a_stated_group_holds_in_every_split_whatever_its_sizes(sizes, seed):
    who = random(seed).permutation(np.repeat(np.arange(len(sizes)), sizes))
    columns = {"g": who, "x": random().normal(size=len(who))}
    dataset = dataset_of(f"group by g; test 20%; seed {seed}", columns, columns["x"] / 3)
    assert is_kept_together(dataset, who) and dataset.schema.input_names == ("x",)
    assert sorted(row for fold in folds(dataset, 4) for row in rows(fold.validate)) == rows(dataset.train)


def test_groups_keep_each_classs_share_and_a_row_with_no_group_is_its_own():
    who = np.repeat(np.arange(100.0), 4)
    who[-40:] = np.nan
    y = np.where(np.arange(400) < 40, "rare", "common")
    dataset = dataset_of("group by g; test 20%", {"g": who, "x": random().normal(size=400)}, y)
    assert (y[rows(dataset.test)] == "rare").sum() == 8 and 0 < np.isnan(who[rows(dataset.test)]).sum() < 40


def test_few_groups_give_few_folds_unless_the_spec_asks_for_more():
    columns = {"g": np.arange(60) % 3, "x": random().normal(size=60)}
    assert len(folds(dataset_of("group by g", columns, columns["x"]), 5)) == 3
    with pytest.raises(SpecError, match=r"`group by g` \(3 values\), the 60 rows cannot give 5 folds"):
        folds(dataset_of("group by g; validate 5 folds", columns, columns["x"]), 5)


def test_a_test_file_may_not_share_a_stated_group(tmp_path):
    files = {"f": "g,x,y\nA,1,1.5\nB,2,2.5\nC,3,9\n", "t": "g,x,y\nC,4,3\n"}
    with pytest.raises(SpecError, match=r'shares 1 value of g with the training rows, such as "C"'):
        dataset_in(tmp_path, 'data "f.csv"; test "t.csv"; group by g', **files)


@pytest.mark.parametrize("width", [2, 5, 300])
@pytest.mark.parametrize("times", [2, 7])
@pytest.mark.parametrize("kind", ["array", "ids", "words", "replicates"])
def test_copied_rows_stay_on_one_side(kind, times, width):
    source = random().permutation(np.repeat(np.arange(80), times))
    X, y = random(1).normal(size=(80, width))[source], random(2).integers(2, size=80)[source]
    if kind == "ids":
        X = {
            "id": np.arange(len(y)),
            "name": [f"n {n}" for n in range(len(y))],
            **{f"v{n}": x for n, x in enumerate(X.T)},
        }
    elif kind == "words":
        X = {f"v{n}": random(n).choice(list("abcd"), 80)[source] for n in range(width + 8)}
    elif kind == "replicates":
        y = y + random(3).normal(size=len(y))
    assert is_kept_together(dataset_of("test 25%", X, y), source)


@pytest.mark.parametrize("kind", ["gate", "alphabet", "grid", "survey", "towns"])
def test_rows_that_repeat_by_nature_are_split_as_any_others(kind):
    count = 2000
    if kind == "gate":
        X = random().integers(2, size=(count, 2))
        y = X[:, 0] ^ X[:, 1]
    elif kind == "alphabet":
        letters = random().integers(26, size=count)
        X, y = random(1).integers(2, size=(26, 35))[letters], [chr(97 + n) for n in letters]
    elif kind == "grid":
        X = random().integers(80, size=(count, 2))
        y = (X // 10).sum(axis=1) % 2
    elif kind == "survey":
        X = {name: random(n).choice(list("abc"), count) for n, name in enumerate("pqrs")}
        y = random(9).integers(2, size=count)
    else:
        town = random().integers(200, size=count)
        X = {name: [f"{name}{n}" for n in town] for name in ("zip", "city", "county")}
        y = (random(1).random(count) < random(2).random(200)[town]).astype(int)
    plain = dataset_of("test 25%", random().normal(size=count), y)
    assert rows(dataset_of("test 25%", X, y).test) == rows(plain.test)


def test_a_copy_under_another_subject_joins_the_two():
    who, x, y = visits()
    for values in (*x.values(), y):
        values[6::12] = values[::12]
    assert is_kept_together(dataset_of("test 25%", {"patient": who, **x}, y), who // 2)


def stores(spell=str, layout="by store"):
    day, store = np.tile(np.arange(60), 4), np.repeat(list("ABCD"), 60)
    order = {
        "by store": np.arange(240),
        "by day": np.argsort(day, kind="stable"),
        "newest first": np.argsort(-day, kind="stable"),
        "shuffled": random().permutation(240),
    }[layout]
    dates = [spell((np.datetime64("2024-01-01") + n).item()) for n in day[order]]
    return day[order], csv_text(
        store=store[order], date=dates, sales=(100 + random().normal(size=240)).round(2)
    )


@pytest.mark.parametrize("layout", ["by store", "by day", "newest first"])
@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%Y%m%d", "%j"])
@pytest.mark.parametrize(
    "statement", ["test last 20%", "test last 20%; ignore date", "order by date; test 20%"]
)
def test_the_last_rows_are_the_latest_of_every_store(tmp_path, statement, form, layout):
    day, text = stores(lambda date: date.strftime(form).lstrip("0" * (form == "%j")), layout)
    dataset = dataset_in(tmp_path, f'data "f.csv"; {statement}', f=text)
    assert sorted(day[rows(dataset.test)]) == sorted([*range(48, 60)] * 4)
    assert is_in_order(dataset, day) or dataset.order is None


def test_last_reads_excels_months_and_packed_dates_and_asks_about_any_other_restarting_column():
    step, y = np.tile(np.arange(40), 4), random().normal(size=160)
    months = (np.datetime64("2019-01") + step).tolist()
    for form in ("%b-%y", "%Y%m%d"):
        columns = {"Filiale": np.repeat(list("ABCD"), 40), "Datum": [each.strftime(form) for each in months]}
        assert set(step[rows(dataset_of("test last 20%", columns, y).test)]) == set(range(32, 40))
    with pytest.raises(SpecError, match=r"(?s)Jahr starts again.*`order by Jahr`"):
        dataset_of("test last 20%", {"Filiale": np.repeat(range(4), 40), "Jahr": 1970 + step}, y)


def test_last_stops_where_the_dates_are_in_no_order(tmp_path):
    day, text = stores(layout="shuffled")
    with pytest.raises(SpecError, match=r"(?s):2:.*not in the order of date.*`order by date`"):
        dataset_in(tmp_path, 'data "f.csv"\ntest last 20%', f=text)
    assert is_in_order(dataset_in(tmp_path, 'data "f.csv"; test last 20%; order by date'), day)
    assert rows(dataset_in(tmp_path, 'data "f.csv"; test last 20%; order by none').test) == [*range(192, 240)]


def test_hours_that_restart_each_day_are_in_order_under_any_name():
    columns = {"Tag": np.arange(120) // 24, "Stunde": np.arange(120) % 24}
    assert rows(dataset_of("test last 10%", columns, random().normal(size=120)).test) == [*range(108, 120)]


def test_months_that_restart_each_year_and_birthdays_leave_the_order_alone():
    born = [str(np.datetime64("1960-01-01") + n) for n in random().integers(9000, size=120)]
    columns = {"year": np.arange(120) // 12, "month": np.arange(120) % 12, "date_of_birth": born}
    assert rows(dataset_of("test last 10%", columns, random().normal(size=120)).test) == [*range(108, 120)]


@given(st.lists(st.integers(0, 40), min_size=30, max_size=90).filter(lambda times: len(set(times)) > 15))
@pytest.mark.slow
def test_ties_stay_together_and_every_held_out_row_is_later(times):
    x = random().normal(size=len(times))
    dataset = dataset_of("order by t; test 20%", {"t": times, "x": x}, x / 3)
    assert is_in_order(dataset, times) and dataset.train.rows + dataset.test.rows == len(times)


@pytest.mark.parametrize("spread", [3, 30, 1000])
def test_groups_and_order_hold_together_and_no_training_row_is_lost_to_validation(spread):
    who, x, y = visits()
    times = who * 5 + random().integers(spread, size=len(who))
    dataset = dataset_of("group by g; order by t; test 25%", {"g": who, "t": times, **x}, y)
    assert is_in_order(dataset, times) and is_kept_together(dataset, who)
    assert rows(rejoin(hold_out(dataset, Share(0.2))).train) == rows(dataset.train)
    lost = 360 - dataset.train.rows - dataset.test.rows
    assert (lost == 0) == (spread == 3) and (
        f"{lost} rows dropped" in "".join(notes_of(dataset.findings))
    ) == (lost > 0)


def test_in_order_subjects_are_grouped_unless_their_future_is_the_question():
    who, x, y = visits(shuffled=True)
    columns = {"customer_id": who, "t": np.arange(360), **x}
    assert is_kept_together(dataset_of("order by t; test 25%", columns, y), who)
    assert dataset_of("order by t; test 25%", columns, random().normal(size=360)).group is None


def test_a_row_with_no_time_is_never_held_out_and_text_is_no_order():
    times = np.where(np.arange(50) % 10, np.arange(50.0), np.nan)
    columns = {"t": times, "word": ["a", "b"] * 25}
    assert is_in_order(dataset_of("order by t; test 20%", columns, np.arange(50) / 7), times)
    with pytest.raises(SpecError, match="`order by` needs dates or numbers, but word holds text"):
        dataset_of("order by word", columns, np.arange(50) / 7)


def test_a_trained_model_is_tested_on_the_latest_rows():
    columns, y = {"t": np.arange(50.0)[::-1], "x": random().normal(size=50)}, np.arange(50) / 7
    model = replace(saved(dataset_of("seed 0", columns, y)), sources=Sources(test=Share(0.2), order="t"))
    dataset = prepare(model, from_python(columns, y))
    assert rows(dataset.test) == [*range(10)] and fit_pipeline(dataset).network.inputs == 2


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_copies_in_a_wide_array_stay_together(dtype):
    random = np.random.default_rng(0)
    X = np.asfortranarray(np.tile(random.integers(0, 9, (50, 140)), (2, 1)), dtype)
    if X.dtype.kind == "f":
        X[:50, 80:82], X[50:, 80:82] = (0.0, np.nan), (-0.0, -np.nan)
    dataset = dataset_of("test 30%", X, np.tile(random.normal(size=50), 2))
    assert dataset.test.rows == 30
    assert set(dataset.test.source_rows % 50).isdisjoint(dataset.train.source_rows % 50)
