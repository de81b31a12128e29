import re
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

import nnspec
from nnspec.inference.gate_names import FormulaFinder, gates_of, name_gates, spelled
from nnspec.ir.spelling import write_matrix
from nnspec.maths.logic import input_rows


def named(text):
    result = nnspec.parse(text).run()
    return name_gates(result.truth_table, result.model, result.dataset.spec)


def truth_of(formula, names):
    rows = nnspec.parse(f"inputs {', '.join(names)}\ndata truth {formula}\ntrain").spec.sources.data
    return np.ravel(rows.outputs) == 1


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("layers 2 -> 2 -> 1; weights AND,NOR | OR", ["a1 = x1 AND x2", "a2 = x1 NOR x2", "h = x1 XNOR x2"]),
        ("layers 2 -> 2; weights AND, OR", ["h1 = x1 AND x2", "h2 = x1 OR x2"]),
        ("layers 3 -> 1; weights NAND", ["h = NOT (x1 AND x2 AND x3)"]),
        ("layers 2 -> 1; weights [-10 20 -20]", ["h = x1 AND NOT x2"]),
        ("layers 2 -> 1; weights [10 0 0]", ["h is always 1"]),
        ("layers 2 -> 1; weights zeros", ["h is not a clean gate: it is 0.5 on every row"]),
        (
            "layers 2 -> 1; weights [-1 4 4]",
            ["h is not a clean gate: one row gives 0.27; rounded, it is x1 OR x2"],
        ),
        ("layers 2 -> 1 tanh -> 1; weights AND | [0 20]", ["a1 = x1 AND x2", "h = x1 AND x2"]),
        (
            "layers 2 -> 2 relu -> 1 linear; weights [0 1 1; -1 1 1] | [0 1 -2]",
            ["a1 is not a clean gate: its values run from 0 to 2", "a2 = x1 AND x2", "h = x1 XOR x2"],
        ),
        ('inputs a1, "not"; layers 2 -> 1 -> 1; weights OR | NOT', ['u1 = a1 OR "not"', 'h = a1 NOR "not"']),
    ],
)
def test_units_are_named(text, lines):
    assert named(text) == lines


def test_learned_weights_are_named(specs):
    assert named((specs / "xnor_learned.nn").read_text())[-1] == "h = x1 XNOR x2"


def test_a_label_other_than_one_is_named():
    rows = '0 0 -> "no"; 0 1 -> "no"; 1 0 -> "no"; 1 1 -> "yes"'
    assert named(f"data {{ {rows} }}; outputs both; layers 2 -> 1; weights AND") == ["[both=yes] = x1 AND x2"]


@pytest.mark.slow
def test_every_function_of_three_inputs_has_its_formula():
    names = ["a", "b", "c"]
    finder = FormulaFinder(names, input_rows(3))
    for bits in input_rows(8)[1:-1]:
        assert np.array_equal(truth_of(spelled(finder.find(bits)), names), bits)


@given(st.integers(0, 10**6))
@pytest.mark.slow
def test_each_formula_has_its_units_truth_table(seed):
    random = np.random.default_rng(seed)
    sizes = [int(random.integers(1, 8)), *random.integers(1, 6, random.integers(1, 4)).tolist()]
    thetas = [random.normal(size=(b, a + 1)) * random.choice([3, 50]) for a, b in pairwise(sizes)]
    weights = " | ".join(write_matrix(theta, None) for theta in thetas)
    result = nnspec.parse(f"layers {' -> '.join(map(str, sizes))}; weights {weights}").run()
    values = reference.forward(thetas, ["sigmoid"] * len(thetas), input_rows(sizes[0]))[1]
    inputs, layers = result.truth_table.names, gates_of(result.truth_table, result.model)
    assert list(map(len, layers)) == sizes[1:]
    for number, gates in enumerate(layers):
        for gate, column in zip(gates, values[number + 1].T, strict=True):
            assert gate.clean == (abs(column - column.round()).max() <= 0.1)
            if gate.formula and "x" in gate.formula:
                assert np.array_equal(truth_of(gate.formula, inputs), column >= 0.5)
            elif gate.formula:
                table = truth_of(gate.formula, [each.name for each in layers[number - 1]])
                rows = (values[number] >= 0.5) @ 2 ** np.arange(sizes[number])[::-1]
                assert np.array_equal(table[rows], column >= 0.5)


@pytest.mark.slow
def test_sixteen_inputs():
    parity = " XOR ".join(f"x{number}" for number in range(1, 17))
    assert named(f"logic odd = {parity}")[-1] == f"odd = {parity}"
    vote = "[-170" + " 20" * 16 + "]"
    assert named(f"layers 16 -> 1 -> 1; weights {vote} | NOT") == [
        "a1 is on in 26,333 of the 65,536 rows, and has no short formula",
        "h = NOT a1",
    ]


def test_a_wide_layer_is_cut_short():
    lines = named("layers 2 -> 5000 -> 1; weights random 30")
    assert len(lines) == 18
    assert lines[16] == "... and 4,984 more units in layer 2"


@pytest.mark.slow
def test_nothing_heavy_is_imported():
    code = "import sys, nnspec.inference.gate_names, nnspec.results.advice; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not re.search(r"\b(numba|scipy|pyarrow|matplotlib|jinja2)\b", modules)
