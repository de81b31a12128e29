"""What students type is read as they meant it, or gets the line that they meant."""

import pytest
from spec_fuzzer import EVERY_STATEMENT, FULL_WIDTH, MODEL

from nnspec.language import candidates, parse
from nnspec.support.diagnostics import SpecError

XNOR = "layers 2 -> 2 -> 1; weights AND,NOR | OR"
BMATRIX = r"\begin{bmatrix} -30 & 20 & 20 \\ 10 & -20 & -20 \end{bmatrix}"


@pytest.mark.parametrize(
    "text",
    [
        EVERY_STATEMENT,
        MODEL,
        f"{XNOR}; expect truth (x1 XNOR x2); freeze Theta1",
        "activation f(z) = max(z * 2, z / 4 + 1); layers 1 -> 1 f; data { 0.5, -1 -> 1 }; ignore 2",
    ],
    ids=["recipe", "model", "gates", "formula"],
)
def test_full_width_digits_and_signs_mean_the_plain_ones(text):
    wide = '"'.join(part if n % 2 else part.translate(FULL_WIDTH) for n, part in enumerate(text.split('"')))
    assert wide != text
    assert candidates(wide).spec(0) == candidates(text).spec(0)


def test_the_signs_of_a_chinese_keyboard():
    typed = "layers　２ -》 ２ －＞ １；weights 【-30 20 20。0】、NOR ｜ OR ＃ 注释"
    assert parse(typed) == parse(XNOR)


def test_text_in_quotes_keeps_its_full_width_signs():
    assert parse('inputs "２｜（x１）", “【１】”, x１').columns.inputs == ("２｜（x１）", "【１】", "x1")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("layers 2 -> 2 -> 1\nTheta1 = [-30 20 20; 10 -20 -20];\nTheta2 = [-10 20 20];", XNOR),
        ("Θ(2) = [-10, 20, 20]  # OR\nΘ(1) = [-30, 20, 20\n 10, -20, -20]", XNOR),
        (f"layers 2 -> 2 -> 1; weights {BMATRIX} | OR", XNOR),
        (f"\\Theta^{{(1)}} = {BMATRIX}".replace("\\\\", "\\\\\n"), "layers 2 -> 2; weights AND, NOR"),
        ("layers 2 -> 2 -> 1\nweights np.array([[-30, 20, 20],\n [10, -20, -20]]) | OR", XNOR),
        ("layers 2 -> 3 -> 3 -> 1\nactivation tanh", "layers 2 -> 3 tanh -> 3 tanh -> 1"),
        ("layers 2 -> 3 relu -> 4\nactivation = softmax", "layers 2 -> 3 relu -> 4 softmax"),
        ("input 2\nhidden 3 relu\noutput 1", "layers 2 -> 3 relu -> 1"),
        ("inputs 2\nhidden: 3\noutputs 1", "layers 2 -> 3 -> 1"),
        ("input 2", "layers 2 -> auto"),
        ("layers [2, 2, 1]", "layers 2 -> 2 -> 1"),
        ("train gd\nalpha = 0.1", "train gd rate 0.1"),
        ("train gd lr 0.1", "train gd rate 0.1"),
        ("train gd epochs=10", "train gd epochs 10"),
        ("train gd, epochs 10", "train gd epochs 10"),
        ("lambda = 1", "regularize l2 1"),
        ("data my/rows.csv", 'data "my/rows.csv"'),
        ("data 'rows.csv'", 'data "rows.csv"'),
        ("% a remark\nseed 1", "seed 1"),
        ("test 20", "test 20%"),
        ("layers 2 -> 4 rleu -> 1", "layers 2 -> 4 relu -> 1"),
    ],
)
def test_the_first_fix_gives_the_spec_that_was_meant(typed, meant):
    with pytest.raises(SpecError) as refusal:
        parse(typed)
    edits = refusal.value.diagnostics[0].edits
    for edit in sorted(edits, key=lambda each: -each.start):
        typed = typed[: edit.start] + edit.text + typed[edit.end :]
    assert parse(typed) == parse(meant)
