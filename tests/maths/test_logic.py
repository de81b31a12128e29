from functools import reduce
from itertools import product
from operator import xor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nnspec.language import parse
from nnspec.maths.logic import gate_weights

VARIABLES = "abcde"
ROWS = np.array(list(product([False, True], repeat=len(VARIABLES))))
MEANINGS = {
    "AND": lambda values: np.all(values, axis=0),
    "OR": lambda values: np.any(values, axis=0),
    "XOR": lambda values: reduce(xor, values),
    "NAND": lambda values: ~np.all(values, axis=0),
    "NOR": lambda values: ~np.any(values, axis=0),
    "XNOR": lambda values: values[0] == values[1],
}


def forward(thetas, rows):
    values = np.asarray(rows, float)
    for theta in thetas:
        values = 0.5 + 0.5 * np.tanh((theta[:, 0] + values @ theta[:, 1:].T) / 2)
    return values


def joined(name, operands):
    texts, values = zip(*(operands if name in ("AND", "OR", "XOR") else operands[:2]), strict=True)
    return "(" + f" {name} ".join(texts) + ")", MEANINGS[name](values)


def booleans(known):
    """Pairs of a formula's text and its value on each of ROWS."""
    return st.recursive(
        st.sampled_from(known),
        lambda inner: (
            inner.map(lambda each: (f"NOT {each[0]}", ~each[1]))
            | st.builds(joined, st.sampled_from(list(MEANINGS)), st.lists(inner, min_size=2, max_size=5))
        ),
        max_leaves=20,
    )


@given(st.data())
@pytest.mark.slow
def test_logic_is_right_on_every_row(data):
    known, lines = list(zip(VARIABLES, ROWS.T, strict=True)), [f"inputs {', '.join(VARIABLES)}"]
    for number in range(data.draw(st.integers(1, 3))):
        text, values = data.draw(booleans(list(known)))
        lines.append(f"logic y{number} = {text}")
        known.append((f"y{number}", values))
    expected = np.column_stack([values for _, values in known[len(VARIABLES) :]])
    np.testing.assert_allclose(forward(parse("\n".join(lines)).network.thetas, ROWS), expected, atol=1e-3)


@given(booleans(list(zip(VARIABLES, ROWS.T, strict=True))))
def test_truth_tables_are_right_on_every_row(formula):
    rows = parse(f"inputs {', '.join(VARIABLES)}; data truth {formula[0]}").sources.data
    assert np.array_equal(rows.inputs, ROWS)
    assert np.array_equal(np.ravel(rows.outputs), formula[1])


def test_xnor_is_the_network_of_the_course():
    assert parse("logic y = x1 XNOR x2").network == parse("layers 2 -> 2 -> 1; weights AND,NOR | OR").network


@pytest.mark.parametrize("name", ["AND", "OR", "NAND", "NOR"])
def test_one_operator_is_one_gate(name):
    assert parse(f"logic y = a {name} b").network == parse(f"layers 2 -> 1; weights {name}").network


def test_common_parts_are_built_once():
    assert parse("logic sum = a XOR b; logic carry = b AND a").network.sizes == (2, 2, 2)
    assert parse("logic p = (a AND b) OR c; logic q = NOT (b AND a) AND c").network.sizes == (3, 2, 2)


@pytest.mark.parametrize("count", [100, 101, 4_900])
def test_a_wide_gate_of_gates_is_right_in_its_closest_cases(count):
    """Each input of the last gate is a little off, and these errors add up."""
    side = int(count**0.5 * 1.5) + 1
    pairs = [(i, j) for i in range(side) for j in range(i)][:count]
    formula = " OR ".join(f"x{i} AND NOT x{j}" for i, j in pairs)
    network = parse(f"inputs {', '.join(f'x{i}' for i in range(side))}; logic y = {formula}").network
    rows = [[0] * side, [1] * side, [0, 1] + [0] * (side - 2)]
    np.testing.assert_allclose(forward(network.thetas, rows).ravel(), [0, 0, 1], atol=1e-3)


def test_signals_are_carried_through_many_layers():
    lines = [f"logic y{n + 1} = y{n} XOR {'ab'[n % 2]}" for n in range(41)]
    network = parse("\n".join(["inputs y0, a, b", *lines])).network
    rows = np.array(list(product([0, 1], repeat=3)))
    assert len(network.layers) == 82
    np.testing.assert_allclose(forward(network.thetas, rows)[:, -1], rows[:, 0] ^ rows[:, 1], atol=1e-3)


def test_gates_have_the_weights_of_the_course():
    rows = [gate_weights(name, 2).tolist() for name in ("AND", "OR", "NOR", "NAND")]
    assert rows == [[-30, 20, 20], [-10, 20, 20], [10, -20, -20], [30, -20, -20]]
    assert gate_weights("NOT", 1).tolist() == [10, -20]


@pytest.mark.parametrize("name", ["AND", "OR", "NAND", "NOR"])
def test_gates_extend_to_more_inputs(name):
    outputs = forward([gate_weights(name, len(VARIABLES))[None]], ROWS).ravel()
    np.testing.assert_allclose(outputs, MEANINGS[name](ROWS.T), atol=1e-4)
