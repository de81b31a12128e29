"""`window`: its splits, its answers for each row, and its header for a device."""

from functools import cache

import numpy as np
import pytest
from compiled import SANITIZED, build
from exported import run
from logs import gestures

import nnspec
from nnspec.dataset import folds
from nnspec.ir.checks import numbers_in
from nnspec.support.diagnostics import SpecError

pytestmark = [pytest.mark.filterwarnings("ignore::nnspec.DataWarning"), pytest.mark.slow]

SPEC = "series by take; order by t; window 40"
LOG, NEW = gestures(), gestures(6, 100, seed=1)


@cache
def model(more="train"):
    return nnspec.parse(f"{SPEC}; {more}").train(LOG)


def test_it_tells_what_one_row_cannot_and_waits_for_a_whole_window():
    found = nnspec.parse(model().text()).model().predict(NEW)
    assert [each is None for each in found] == (NEW.t < 39).tolist()
    assert (found == NEW.gesture)[NEW.t >= 39].mean() == model().evaluate(NEW)["accuracy"] > 0.97


def test_an_answer_depends_on_its_own_window_alone():
    wanted, shuffled = model().predict_proba(NEW), NEW.sample(frac=1, random_state=0)
    np.testing.assert_allclose(model().predict_proba(shuffled), wanted[shuffled.index], atol=1e-5)
    np.testing.assert_allclose(model().predict_proba(NEW[130:170][["x", "y"]])[-1], wanted[169], atol=1e-5)


@pytest.mark.parametrize(
    "text",
    [
        f"{SPEC}; test 20%",
        f"{SPEC}; test last 20%",
        "window 40; inputs x, y; test 20%",
        "window 120; inputs x; test 30%",
    ],
)
def test_no_two_windows_that_share_a_row_are_parted(text):
    dataset = nnspec.parse(text).dataset(LOG)
    size = dataset.schema.past.statement.rows
    for first, second in [
        (dataset.train, dataset.test),
        *((each.train, each.validate) for each in folds(dataset, 3)),
    ]:
        assert np.abs(first.source_rows[:, None] - second.source_rows).min() >= size
    if "series" in text:
        assert LOG.t[dataset.train.source_rows].min() >= size - 1


def test_a_clock_is_no_signal_and_subjects_stay_whole():
    rows = LOG.drop(columns="t")
    rows.insert(0, "millis", 20 * np.arange(len(rows)))
    rows.insert(0, "subject", rows["take"] // 3)
    dataset = nnspec.parse("series by take; window 40; test 25%").dataset(rows)
    assert dataset.schema.past.statement.of == ("x", "y")
    assert {"subject", "millis"}.isdisjoint(dataset.schema.input_names)
    assert set(rows.subject[dataset.train.source_rows]).isdisjoint(rows.subject[dataset.test.source_rows])


def test_a_quantity_is_learned_from_its_window_and_has_intervals():
    rows = LOG.drop(columns="gesture").assign(power=LOG.groupby("take").x.rolling(40).std().to_numpy())
    trained = nnspec.parse(f"{SPEC}; train").train(rows)
    assert trained.evaluate(rows)["r2"] > 0.99
    assert np.isnan(trained.interval(rows)[0]).tolist() == (rows.t < 39).tolist()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("order by t; window 40; train", "name their column in `series by`"),
        (f"{SPEC}0; train", "too few windows"),
    ],
)
def test_what_cannot_be_trained_is_named(text, cause):
    with pytest.raises(SpecError, match=cause):
        nnspec.parse(text).train(LOG)


def test_a_budget_counts_the_buffer():
    small = model("budget 600 weights; train")
    assert small.model.weight_count + 80 < numbers_in(small.model) <= 600
    assert small.evaluate(NEW)["accuracy"] > 0.95


@pytest.mark.parametrize("precision", [None, "float32", "int16"])
@pytest.mark.parametrize("language", ["c", "c++"])
def test_a_header_takes_a_sample_at_a_time(precision, language, tmp_path):
    trained = nnspec.parse(
        f"{SPEC} statistics bands samples; layers auto -> 6 tanh -> 3 softmax; regularize l2 3; train lbfgs"
    )
    trained, rows = trained.train(LOG), NEW.assign(x=NEW.x.where(NEW.index % 37 > 0))
    nnspec.export(trained, tmp_path / "m.h", self_test=True, precision=precision)
    cells = ", ".join(f"{{{t}, {x}, {y}}}" for t, x, y in rows[["t", "x", "y"]].to_numpy()).replace(
        "nan", "(double)NAN"
    )
    x, y = (
        f"M_SAMPLE_{n}(rows[i][{n + 1}])" if precision == "int16" else f"(m_number)rows[i][{n + 1}]"
        for n in (0, 1)
    )
    body = f"""static const double rows[][3] = {{{cells}}};
        static m_window window; static m_result result;
        if (m_self_test()) return 2;
        for (int i = 0; i < {len(rows)}; i++) {{
            const m_number sample[] = {{{x}, {y}}};
            if (rows[i][0] < 0.5) window.count = 0;
            if (m_push(&window, sample) == (m_predict_window(&window, &result) != 0)) return 3;
            if (window.count == M_WINDOW)
                printf("%.9g\\n", {"M_OUTPUT" * (precision == "int16")}((double)result.outputs[0]));
        }}"""
    printed = run(tmp_path, build(tmp_path, ["m"], body, language, *SANITIZED))
    wanted = trained.outputs(rows)[rows.t >= 39, 0]
    np.testing.assert_allclose(
        np.array(printed.split(), float), wanted, atol=0.01 if precision == "int16" else 2e-4
    )


def test_other_formats_refuse_it_by_name(tmp_path):
    with pytest.raises(SpecError, match="cannot hold `window`"):
        nnspec.export(model(), tmp_path / "m.onnx")


def test_a_few_recordings_are_held_out_whole():
    dataset = nnspec.parse(f"{SPEC}; test 30%").dataset(gestures(6))
    assert set(dataset.train.source_rows // 300).isdisjoint(dataset.test.source_rows // 300)
    assert "shared_groups" in [each.kind for each in nnspec.parse(SPEC).dataset(gestures(3)).findings]


def test_a_log_with_the_newest_row_first_is_turned_round():
    spec = nnspec.parse("series by take; window 40; layers auto -> 3 softmax; train lbfgs epochs 5")
    assert [each.name for each in spec.dataset(LOG[::-1]).schema.past.order] == ["t"]


def test_a_far_sample_is_asked_about_by_its_own_column():
    rows = LOG.assign(x=LOG.x.where(LOG.index % 500 != 7, -9999))
    with pytest.raises(SpecError, match='column x missing "-9999"'):
        nnspec.parse(SPEC).dataset(rows)
    assert nnspec.parse(f'{SPEC}; column x missing ""').dataset(rows).schema.past.columns[0].range[0] == -9999
