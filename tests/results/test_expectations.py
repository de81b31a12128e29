import pytest

import nnspec
from nnspec.results import driver as running

XNOR = "layers 2 -> 2 -> 1; weights AND,NOR | OR"
LINE = "layers 1 -> 1 linear; weights [1 2]"
CLASSES = 'data { 0 -> "a"; 1 -> "b"; 2 -> "c" }; layers 1 -> 3 softmax; weights [5 -10; 0 0; -15 10]'
IMPLIES = "inputs p, q; outputs r; layers 2 -> 1; weights [10 -20 20]"
ADDER = "logic sum = a XOR b; logic carry = a AND b"


@pytest.mark.parametrize(
    ("network", "holds", "fails"),
    [
        (XNOR, "0 0 -> 1", "0 0 -> 0"),
        (XNOR, "0 0 -> 0.99995", "0 0 -> 0.99990"),
        (XNOR, "0 0 -> 1 within 1e-3", "0 0 -> 1 within 1e-6"),
        (XNOR, "truth a XNOR b", "truth a XOR b"),
        (XNOR, "truth h = x1 XNOR x2", "truth x1"),
        (LINE, "1.26 -> 3.5", "1.26 -> 3.50"),
        (LINE, "1 -> 3.2 within 0.3", '1 -> "three"'),
        (CLASSES, '2 -> "C"', '2 -> "b"'),
        (CLASSES, "2 -> 0 0 1", "2 -> 0 1 0"),
        (CLASSES, "train accuracy = 100%", "train accuracy < 1"),
        (CLASSES, "cost < 0.01", "cost = 0.0001"),
        (IMPLIES, "truth q OR NOT p", "truth p OR NOT q"),
        (IMPLIES, "truth r = x2 OR NOT x1", "truth x1 OR NOT x2"),
        (ADDER, "truth carry = b AND a", "truth sum = a AND b"),
        (ADDER, "1 1 -> 0 1", "1 1 -> 1 0"),
        (XNOR, "truth a1 = x1 AND x2", "truth a2 = x1 XNOR x2"),
        (XNOR, "layers 2 -> 2 -> 1", "layers 2 -> 1"),
        (XNOR, "layers 2 -> 2 sigmoid -> 1", "layers 2 -> 2 relu -> 1"),
        ("layers 2 -> 2; weights AND, OR", "truth h2 = x1 OR x2", "truth y1 = x1 OR x2"),
        (f"{LINE}; data {{ 0 -> 2; 1 -> 3 }}; regularize l2 1", "train cost = 0.2500", "cost = 0.2500"),
        (f"{LINE}; data {{ 0 -> 1; 1 -> 3; 2 -> 7 }}; test last 34%", "test cost = 2.000", "train cost > 0"),
        ("data { 0 -> -1; 1 -> 1 }; layers 1 -> 1 tanh; weights [-5 10]", "truth x1", "truth NOT x1"),
    ],
)
def test_verdicts(network, holds, fails):
    result = nnspec.parse(f"{network}\nexpect {holds}\nexpect {fails}").run()
    assert [verdict.ok for verdict in result.verdicts] == [True, False] and not result.ok


def test_a_failed_truth_table_names_its_first_wrong_row():
    [verdict] = nnspec.parse(f"{XNOR}; expect truth x1 AND x2").run().verdicts
    assert verdict.found == "1 of 4 rows differ: 0 0 should give 0"


@pytest.mark.parametrize(
    ("statement", "said"),
    [
        ("1 2 3 -> 1", "3 inputs"),
        ("1 2 -> 1 0 1", "3 outputs"),
        ("truth x1 AND z", "input"),
        ("truth banana = x1 OR x2", "no output or unit banana"),
        ("truth a9 = x1 OR x2", "no output or unit a9"),
        ("truth banana OR apple", "no input banana"),
        ("truth x3 OR x4", "no input x3"),
        ("truth b AND NOT a", "no input b"),
        ("test cost < 1", "no test rows"),
        ("train rmse < 1", "predicts classes"),
        ("test accuracy > 0.5", "test"),
    ],
)
def test_an_expectation_that_cannot_fit_is_refused_before_training(statement, said):
    rows = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 1]  # which the spec alone does not show
    dataset = nnspec.parse(f"layers auto -> 2 -> auto; train\nexpect {statement}").dataset(*rows)
    with pytest.raises(nnspec.SpecError, match=said) as refusal:
        running.run(dataset, True, trainer=lambda *_: pytest.fail("it trained"))
    assert refusal.value.diagnostics[0].span.line == 2


def test_a_truth_table_needs_inputs_that_can_be_0_and_1():
    with pytest.raises(nnspec.SpecError, match="not 0 and 1"):
        nnspec.parse('data { "red" -> 0; "blue" -> 1 }; train; expect truth x1').run()


def test_an_output_that_is_not_a_number_is_no_class():
    text = "activation f(z) = log(z); layers 1 -> 1 f -> 1; weights [-5 1] | [0 1]"
    key = nnspec.parse("expect 0 -> 0; expect truth x1 AND NOT x1").spec.expectations
    assert [each.ok for each in running.run(nnspec.parse(text).dataset(), False, key).verdicts] == [False] * 2


def test_a_key_that_does_not_fit_merely_fails():
    key = nnspec.parse("expect 1 -> 0; expect 1 1 -> 1; expect cost < 1").spec.expectations
    result = running.run(nnspec.parse(XNOR).dataset(), False, key)
    assert [verdict.ok for verdict in result.verdicts] == [False, True, False]
