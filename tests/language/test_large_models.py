"""A large model is read from its file in batches. It must come out as if its text had been read whole."""

import random
import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from spec_fuzzer import ODD

from nnspec.ir.columns import Column, Pipeline
from nnspec.ir.model import Member, ModelIR
from nnspec.ir.network import Layer, Matrix, Network
from nnspec.ir.writer import spec_of, write_model
from nnspec.language import large_models, load, parse
from nnspec.maths.activations import SIGMOID
from nnspec.support.diagnostics import SpecError

pytestmark = pytest.mark.slow


def model_of(sizes, precision="float32", members=3, biases=True):
    generator = np.random.default_rng(0)

    def layer(fan_in, units):
        theta = generator.normal(size=(units, fan_in + 1)) * 10.0 ** generator.integers(-6, 2, fan_in + 1)
        theta[:, 0] *= biases
        return Layer(units, SIGMOID, Matrix(theta + 0, precision))

    networks = [
        Network(sizes[0], tuple(layer(*pair) for pair in pairwise(sizes)), precision=precision, biases=biases)
        for _ in range(members)
    ]
    pipeline = Pipeline((Column("体重 😀", "quantity"),), (Column("y", "quantity"),))
    return ModelIR(pipeline, tuple(Member(network, 1 / members) for network in networks))


def outcome(read, source):
    try:
        return read(source)
    except SpecError as refusal:
        return [(each.cause, each.span.line) for each in refusal.diagnostics]


@pytest.mark.parametrize(("precision", "biases"), [("float32", True), ("float64", True), ("float32", False)])
def test_it_reads_back_exactly_in_less_than_twice_its_size(tmp_path, precision, biases):
    model, path = model_of([200, 150, 2], precision, biases=biases), tmp_path / "model.nn"
    path.write_text(write_model(model), encoding="utf-8")
    parse("layers 1 -> 1")
    tracemalloc.start()
    try:
        spec, (_, peak) = load(path), tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert spec == spec_of(model)
    assert peak < 2 * path.stat().st_size


def test_a_cut_or_damaged_file_gives_what_its_text_gives(tmp_path, monkeypatch):
    monkeypatch.setattr(large_models, "_SMALL_BYTES", 0)
    monkeypatch.setattr(large_models, "_BATCH", 50)
    text, path, rng = write_model(model_of([3, 4, 2], members=2)), tmp_path / "model.nn", random.Random(0)
    damage = [each for each in ODD if each != "\ud800"] + ["", "\n\n", "[\n", "\n]"] * 5
    sound = 0
    for _ in range(300):
        at = rng.randrange(len(text))
        damaged = text[:at] + rng.choice(damage) + text[at + rng.choice([0, 1, 1, 12, 60]) :]
        for changed in (damaged, text[:at]):
            path.write_bytes(changed.encode())
            assert outcome(load, path) == outcome(parse, changed)
        assert isinstance(outcome(parse, text[:at]), list)
        sound += not isinstance(outcome(parse, damaged), list)
    assert 5 < sound < 150


@pytest.mark.parametrize(
    "text",
    [
        'inputs "a [\n1 2\n]"\nlayers 1 -> 1\nweights [\n1 2\n]',
        "# weights [\nlayers 1 -> 1\nweights [\n1 2\n]",
        'inputs "\nprecision float32\n"\nlayers 1 -> 1\nweights [\n0.1 0.2\n]',
        "layers 1 -> 1\nweights [\n0.1 0.2\n]\nprecision float32",
        "column a categories [\n1\n]\nlayers 1 -> 2\r\nweights [\r\n1 2\r\n3 4\r\n]\r\nexpect 1 -> 1 1",
    ],
)
def test_lines_that_only_look_like_weights(tmp_path, text):
    text += "\n# " + "a large file " * 10_000
    (tmp_path / "a.nn").write_bytes(text.encode())
    assert load(tmp_path / "a.nn") == parse(text)


def test_a_model_without_its_first_and_last_lines_is_a_spec():
    model = model_of([3, 4, 2])
    spec = parse("\n".join(write_model(model).splitlines()[1:-1]))
    assert (spec.members, spec.trained) == (model.members, False)


def test_a_matrix_may_be_written_over_a_divisor():
    [theta] = parse("layers 2 -> 1; weights [3 -1 12] / 64").network.thetas
    assert theta.tolist() == [[3 / 64, -1 / 64, 12 / 64]]
    with pytest.raises(SpecError, match="divisor"):
        parse("layers 2 -> 1; weights [3 -1 12] / 0")


@pytest.mark.parametrize("units", [20, 9000])
def test_rounded_weights_are_written_as_whole_numbers_and_read_back_exactly(tmp_path, units):
    model = model_of((40, units, 2), members=1)
    network = model.members[0].network
    thetas = [np.random.default_rng(0).integers(-99, 99, shape) / 256 for shape in network.shapes]
    text = write_model(ModelIR(model.pipeline, (Member(network.with_thetas(thetas)),)))
    assert "] / 256" in text
    (tmp_path / "m.nn").write_text(text, encoding="utf-8")
    for read, written in zip(load(tmp_path / "m.nn").network.thetas, thetas, strict=True):
        np.testing.assert_array_equal(read, written)
