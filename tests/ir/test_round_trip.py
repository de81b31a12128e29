import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from programs import AWKWARD_NAMES, formulas, models, recipes_with_data

from nnspec.ir.columns import Column, Columns
from nnspec.ir.model import Member, ModelIR
from nnspec.ir.network import Layer, Matrix, Network
from nnspec.ir.spec import SpecIR
from nnspec.ir.spelling import write_formula, write_name
from nnspec.ir.writer import layers_statement, train_statement, write
from nnspec.language import load, parse
from nnspec.maths.activations import SIGMOID
from nnspec.support.diagnostics import SpecError

busy_machine = settings(suppress_health_check=[HealthCheck.too_slow], phases=[Phase.generate])


def model(theta, precision=None, columns=None):
    layer = Layer(len(theta), SIGMOID, Matrix(theta, precision or "float64"))
    network = Network(len(theta[0]) - 1, (layer,), precision=precision)
    return SpecIR(network, columns or Columns(), trained=True)


@pytest.mark.slow
@busy_machine
@given(recipes_with_data() | models, st.lists(st.text(), max_size=2))
def test_any_program_reads_back(spec, comments):
    assert parse(write(spec, comments)) == spec


@pytest.mark.slow
@busy_machine
@given(formulas())
def test_any_formula_reads_back(formula):
    spec = parse(f"activation f(z) = {write_formula(formula)}; layers 1 -> 1 f")
    assert spec.network.layers[0].activation.formula == formula


def test_the_empty_program_reads_back():
    assert parse(write(SpecIR())) == SpecIR()


def test_awkward_names_survive_a_file(tmp_path):
    names = tuple(AWKWARD_NAMES)
    described = tuple(Column(name, "categories", categories=names, fill=name) for name in names)
    spec = model([[0, 1]], columns=Columns(inputs=names, described=described, header=names))
    path = tmp_path / "model.nn"
    path.write_bytes(write(spec, names).encode())
    assert load(path) == spec


@pytest.mark.parametrize("name", AWKWARD_NAMES)
def test_awkward_names_stand_in_formulas(name):
    written = write_name(name)
    spec = parse(f"logic out = NOT {written}\nexpect truth out = NOT ({written})\nheader {written}")
    assert spec.columns.inputs == spec.columns.header == spec.expectations[0].variables == (name,)
    assert parse(write(spec)) == spec


@pytest.mark.parametrize(("precision", "bits"), [("float32", np.uint32), ("float64", np.uint64)])
def test_weights_keep_every_bit(precision, bits):
    theta = np.random.default_rng(0).integers(0, np.iinfo(bits).max, (100, 100), bits).view(precision)
    theta = np.where(np.isfinite(theta), theta, -0.0).astype(precision)
    (read,) = parse(write(model(theta, precision))).network.thetas
    assert read.tobytes() == theta.tobytes()


@pytest.mark.slow
def test_a_model_cut_at_any_byte_is_refused(tmp_path):
    columns = Columns(inputs=("é\nend", "end"), described=(Column('a"\nend', fill="\nend\n"),))
    content = write(model([[0.25, 1.5, 2], [3, 4, 5]], columns=columns), ["end", "\nend"]).encode()
    path = tmp_path / "model.nn"
    for length in range(len(content)):
        path.write_bytes(content[:length])
        with pytest.raises(SpecError):
            load(path)


def test_comments_go_under_the_format_line():
    text = write(model([[0, 1]]), ["one\ntrain", "\x1b[31m"])
    assert text.splitlines()[:4] == ["format 3", "# one", "# train", "#  [31m"]


def test_parts_are_written_as_people_type_them():
    layers, train = "layers auto -> 8 relu -> auto", "train adam rate 0.001 batch 32 schedule cosine refit"
    spec = parse(f"{layers}; {train}")
    assert (layers_statement(spec.network), train_statement(spec.recipe.train)) == (layers, train)


@pytest.mark.parametrize(("line", "count"), [("", 9), ("bias none", 6)])
def test_parameters_are_the_weights_that_a_spec_would_write(line, count):
    network = parse(f"layers 2 -> 2 -> 1; {line}").network
    assert network.parameter_count == count
    assert ModelIR(None, (Member(network),)).weight_count == count
