"""Each encoding against plain NumPy, and the same pipeline from one chunk as from many."""

import itertools
from dataclasses import replace
from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nnspec.features import pipeline
from nnspec.features.encoder import Encoder
from nnspec.features.encoding import Chunk, Settings
from nnspec.ir.columns import Column, Decision, EncodingClause, Pipeline, Polynomial
from nnspec.ir.network import Layer
from nnspec.ir.writer import column_statement
from nnspec.language import parse
from nnspec.maths.activations import LINEAR, SIGMOID, SOFTMAX
from nnspec.support.diagnostics import SpecError
from nnspec.tables.formats.objects import from_python

AUTO, STANDARD, NONE = (Settings(scale, True, LINEAR) for scale in ("auto", "standard", "none"))
Y = Column("y", "quantity")


def quantity(name, keyword=None, *settings, **fields):
    return Column(
        name, "quantity", encodings=(EncodingClause(keyword, settings),) if keyword else (), **fields
    )


def fit(inputs, cells, settings=AUTO, output=Y, **fields):
    table = from_python({"y": np.arange(len(next(iter(cells.values())))) + 1.0} | cells)
    fitted, _ = pipeline.learn(Pipeline(tuple(inputs), (output,), **fields), table, settings)
    return Encoder(fitted, Layer(1, LINEAR)), table


def units(encoder, **cells):
    return encoder.units(from_python({name: np.array(values) for name, values in cells.items()}), "float64")


def test_bins_rise_from_one_quantile_to_the_next():
    encoder, _ = fit([quantity("x", "bins", 4)], {"x": np.arange(101.0)}, NONE)
    assert encoder.pipeline.inputs[0].clause("bins").learned == (0, 25, 50, 75, 100)
    assert units(encoder, x=[-5.0, 30, 75, 120]).tolist() == [
        [-5, 0, 0, 0, 0],
        [30, 1, pytest.approx(0.2), 0, 0],
        [75, 1, 1, 1, 0],
        [120, 1, 1, 1, 1],
    ]


@pytest.mark.parametrize(("values", "width"), [([0, 0, 0, 0, 0, 0, 0, 1.0], 2), ([3.0] * 8, 1)])
def test_tied_values_make_fewer_bins(values, width):
    encoder, _ = fit([quantity("x", "bins", 4)], {"x": np.array(values)})
    assert pipeline.input_width(encoder.pipeline) == width == units(encoder, x=values).shape[1]


def test_log_is_scaled_in_place_of_the_value_and_its_fill_stays_in_the_datas_units():
    x = np.exp(np.linspace(-6, 6, 201))
    encoder, _ = fit([quantity("x", "log")], {"x": x})
    column = encoder.pipeline.inputs[0]
    assert column.fill == pytest.approx(1) and column.range == (x[0], x[-1]) and 3 < column.scale < 4
    assert units(encoder, x=x)[:, 0] == pytest.approx((np.log(x) - column.center) / column.scale)


def test_a_logged_output_comes_back_in_the_datas_units():
    y = np.exp(np.linspace(0, 9, 50))
    encoder, table = fit([quantity("x")], {"x": np.arange(50.0), "y": y}, output=quantity("y", "log"))
    targets = encoder.examples(table, "float64").targets
    assert np.diff(targets[:, 0], 2) == pytest.approx(0, abs=1e-12)
    assert encoder.predictions(targets) == pytest.approx(y)


def test_log_refuses_what_is_not_positive_in_training_and_in_new_rows():
    with pytest.raises(SpecError, match=r"row 2.*x is 0, which has no `log`"):
        fit([quantity("x", "log")], {"x": np.array([1.0, 0, 2])})
    encoder, _ = fit([quantity("x", "log")], {"x": np.array([1.0, 3, 2])})
    with pytest.raises(SpecError, match="x is -1, which has no `log`"):
        units(encoder, x=[2.0, -1])


@pytest.mark.parametrize("order", [1, -1])
def test_a_floor_is_in_the_datas_units_wherever_it_is_written(order):
    clauses = (EncodingClause("floor", (2.0,)), EncodingClause("log"))[::order]
    encoder, _ = fit([quantity("x")], {"x": np.arange(5.0)}, NONE, replace(Y, encodings=clauses))
    assert encoder.predictions(np.array([[0.0], [1.0]])) == pytest.approx([2, np.e])


def test_an_indicator_tells_a_blank_from_its_fill():
    encoder, _ = fit([quantity("x", "indicator")], {"x": np.array([1, 2, 3, np.nan])}, NONE)
    assert units(encoder, x=[2, np.nan]).tolist() == [[2, 0], [2, 1]]


@pytest.mark.parametrize(
    ("step", "count", "cycles"),
    [
        (1, 800, ("weekday", "year")),
        (1, 100, ("weekday",)),
        (7, 200, ("year",)),
        (1 / 24, 100, ("hour",)),
        (1 / 4, 2000, ("hour", "weekday", "year")),
    ],
)
def test_a_calendar_has_the_cycles_that_the_rows_go_round(step, count, cycles):
    encoder, _ = fit([quantity("day", "calendar")], {"day": 19_000 + step * np.arange(count)})
    assert encoder.pipeline.inputs[0].clause("calendar").learned == cycles


def test_a_calendar_repeats_each_week_and_tells_all_weekdays_apart():
    days = 19_000.0 + np.arange(70)
    week = units(fit([quantity("day", "calendar")], {"day": days})[0], day=days)[:, 1:]
    assert week[7:] == pytest.approx(week[:-7], abs=1e-9)
    assert np.linalg.matrix_rank(np.c_[np.ones(7), week[:7]]) == 7


def test_polynomial_gives_the_courses_order_and_scales_afterwards():
    a, b = np.random.default_rng(0).normal(size=(2, 30))
    products = np.c_[a, b, a**2, a * b, b**2, a**3, a**2 * b, a * b**2, b**3]
    for settings, wanted in (
        (NONE, products),
        (STANDARD, (products - products.mean(0)) / products.std(0, ddof=1)),
    ):
        encoder, _ = fit([quantity("a"), quantity("b")], {"a": a, "b": b}, settings, polynomial=Polynomial(3))
        assert units(encoder, a=a, b=b) == pytest.approx(wanted)
        assert encoder.lowered.input_units[:5] == ["a", "b", "a^2", "a b", "b^2"]


def test_polynomial_refuses_too_many_products_before_making_them():
    cells = {f"x{n}": np.arange(3.0) for n in range(200)}
    with pytest.raises(SpecError, match="the limit is 5,000"):
        fit(map(quantity, cells), cells, polynomial=Polynomial(30))


def test_scale_standard_is_unrounded_and_leaves_the_target():
    x = np.array([1, 2, 4, 1000.0])
    encoder, _ = fit([quantity("x")], {"x": x}, STANDARD)
    assert units(encoder, x=x)[:, 0] == pytest.approx((x - x.mean()) / x.std(ddof=1), rel=1e-14)
    assert encoder.pipeline.outputs[0].scale is None


def test_what_is_not_stated_is_learned():
    x = {"x": np.linspace(3000, 5000, 50)}
    assert 500 < fit([quantity("x", center=4000.0)], x)[0].pipeline.inputs[0].scale < 700
    assert fit([quantity("x", scale=10.0)], x)[0].pipeline.inputs[0].center == 4000


@pytest.mark.parametrize(
    ("last", "labels", "decision", "outputs", "wanted"),
    [
        (Layer(1, SIGMOID), "ny", Decision("y", 0.25), [[0.24], [0.25]], "ny"),
        (Layer(1, SIGMOID), "ny", Decision("n", 0.25), [[0.75], [0.76]], "ny"),
        (Layer(2, SOFTMAX), "ny", Decision("y", 0.25), [[0.76, 0.24], [0.75, 0.25]], "ny"),
        (Layer(3, SOFTMAX), "abc", Decision("b", 0.75), [[0.1, 0.7, 0.2], [0.125, 0.75, 0.125]], "cb"),
    ],
)
def test_a_decision_predicts_its_class_from_the_threshold_up(last, labels, decision, outputs, wanted):
    fitted = Pipeline(
        (quantity("x"),), (Column("y", "categories", categories=tuple(labels)),), decisions=(decision,)
    )
    assert "".join(Encoder(fitted, last).predictions(np.array(outputs))) == wanted


@pytest.mark.parametrize(
    ("column", "role", "cause"),
    [
        (quantity("x", "bins", 1e9), "input", "from 1 to 256"),
        (quantity("x", "bins", 2.5), "input", "whole number"),
        (quantity("x", "bins", 4), "output", "is for an input"),
        (quantity("x", "floor", 0), "input", "is for an output"),
        (quantity("x", "log", 10), "input", "not `10`"),
        (replace(quantity("x", "log"), kind="categories"), "input", "holds categories"),
        (Column("x", encodings=(EncodingClause("bins", (2,), (1.0, 1.0)),)), None, "numbers that rise"),
        (Column("x", encodings=(EncodingClause("calendar", (), ("moon",)),)), None, "list of its cycles"),
    ],
)
def test_a_clause_that_could_not_work_is_refused(column, role, cause):
    with pytest.raises(SpecError, match=cause):
        parse(f"{role}s x\n{column_statement(column)}" if role else column_statement(column))


def every_encoding():
    random, rows = np.random.default_rng(0), 20_000
    cells = {
        "plain": random.normal(size=rows),
        "sparse": np.where(np.arange(rows) % 997 == 0, random.normal(size=rows), np.nan),
        "logged": random.lognormal(size=rows),
        "binned": np.where(random.random(rows) < 0.1, np.nan, random.gamma(2, size=rows)),
        "day": 19_000.0 + np.arange(rows) // 40,
        "colour": np.sort(random.choice(["blue", "green", "red"], rows)),
        "y": random.lognormal(size=rows),
    }
    inputs = [quantity("plain"), quantity("sparse", "indicator"), quantity("logged", "log")]
    inputs += [quantity("binned", "bins", 8), quantity("day", "calendar"), Column("colour", "categories")]
    return Pipeline(tuple(inputs), (quantity("y", "log"),)), from_python(cells)


@pytest.mark.slow
@given(st.sets(st.integers(1, 19_999), max_size=4))
def test_shards_learn_what_one_machine_learns(cuts):
    stated, table = every_encoding()
    ends = [0, *sorted(cuts), table.rows]
    chunks = (Chunk(table.take(slice(a, b)), AUTO, a, table.rows) for a, b in itertools.pairwise(ends))
    merged = reduce(pipeline.merge, (pipeline.summarise(stated, chunk) for chunk in chunks))
    (sharded, notes), (whole, own_notes) = (
        pipeline.finish(stated, merged, AUTO),
        pipeline.learn(stated, table, AUTO),
    )
    assert sharded.inputs == whole.inputs and notes == own_notes
    assert sharded.outputs[0].fill == pytest.approx(whole.outputs[0].fill)
    assert replace(sharded.outputs[0], fill=0) == replace(whole.outputs[0], fill=0)
