"""Mutates specs at random. Each must be refused with a SpecError, or else be taken by stock Lark
and survive both the writer and the formatter.

For a long run: python tests/spec_fuzzer.py SECONDS [SEED]
"""

import random
import re
import sys
import time
from functools import cache
from itertools import pairwise
from pathlib import Path

from lark import Lark, UnexpectedInput

from nnspec.ir.writer import write
from nnspec.language import candidates, parse
from nnspec.language.formatter import format_spec
from nnspec.language.highlighting import highlights
from nnspec.language.syntax import read_any
from nnspec.support.diagnostics import SpecError

ROOT = Path(__file__).resolve().parent.parent
# Valid specs count several times, since their mutants get furthest.
FILES = sorted([*ROOT.glob("specs/*.nn"), *ROOT.glob("tests/golden/*.ir")]) * 4
FILES += sorted(ROOT.glob("tests/invalid/*.nn"))
EVERY_STATEMENT = """\
data "d.csv" encoding "gbk" separator tab decimal "," skip 2 sheet "Q" missing -2, "x" arrays X, y
header a, b, "c d", y; inputs a, 2; outputs y; ignore "c d"; scale auto; weigh by w
column a quantity center 1 scale 2 clip 3 fill 0 range -1 1 missing 9
column y categories ["p", q, 1] alias "P" "p"
test "t.csv" skip 1; validate 5 folds; dropout try(10%, 0.2); seed 3; precision float32
layers auto -> try(4, 8) try(relu, tanh) -> 3 -> auto softmax; weights random 0.1 | zeros | "w.mat"
loss huber 1; regularize l2 try(0, 1); freeze biases, Theta1
train adam rate 0.1 momentum 0.9 batch 8 epochs 2 schedule cosine decay 0 smoothing 1% patience 2 refit
expect validate r2 = 90% within 1%; expect 1 "a" -> "p" 2.0 within 0.1; expect cost < 1e-3
column p log bins 2 [0, 1, 5] indicator unit "kg" decimal "," grouping "."
column d calendar ["hour"] dates "dmy"
group by g; order by 4; polynomial try(2, 3); decide "p" recall 80%; budget 2000 weights; forbid logic, gate
expect layers 2 -> 3 relu -> 1; expect test cost = 3.85; expect test f1 > 0.5; expect train mape < 120%"""
MODEL = """\
format 2
inputs a, "b c"
outputs y
column a quantity unit "" bins 2 [0, 1.5, 3] center 1 scale 2 fill 1 range 0 3
column y quantity log floor 0 center 1 scale 2 fill 3
polynomial 1 center [0, 1] scale [1, 2]
activation f(z) = max(z, -z^2 / 10)
bias none
precision float32
member 25% { layers 2 -> 1 linear; weights [1 2] }
member 75% {
  layers 2 -> 2 f -> 1 linear
  regularize l2 1
  weights [
    1 -2.5e-1  # the first unit
    3 4
  ] | [1, 2]
}
errors y [-1, 0, 2] by y [1, 2] [0.5, 2] by "b c" ["p", "q"] [1, 1.5]
end"""
LAID_OUT = """\
logic y = (a AND (NOT b OR "c d")) XOR a
activation f(z) = max(-z ^ 2 + 1, (z - 1) * 2)
data { 0, 0, 1 -> "p"; -1, 1, 0 -> "q" }
train try(adam rate 0.1, lbfgs)
column a categories ["x", "y"]"""
SEEDS = [path.read_text(encoding="utf-8") for path in FILES]
SEEDS += EVERY_STATEMENT.splitlines() * 10 + [EVERY_STATEMENT] * 10 + [MODEL] * 40 + [MODEL[9:-3]] * 20
SEEDS += [LAID_OUT] * 20
SEEDS += ["data moons 50 noise 0.1; scale standard; decide 1 above 0.5; train"] * 5
PIECE = re.compile(r'"[^"\n]*"|[\w.%]+|->|\s+|.')
WORDS = sorted({piece for seed in SEEDS for piece in PIECE.findall(seed)})
ODD = [
    *"\"'#;,|()[]{}=<>-+*/^%.\\\n\r\t\0\x0c\x1c\x85\xa0\u2028\ufeff\ud800→–−，；“”≥é٣²ſ２｜（）【】。、》＃％",
    *('""', "0", "-0", "-1", "0.5", "1e308", "1e999", "1e-999", "5e-324", "0e400", "9" * 40, "1e39", "1_0"),
    *("nan", "inf", "auto", "try(", "try(1, 2)", "[]", "{}", "()", "format 1\n", "\nend"),
]


GAPS = ["", " ", "\t", "\n", "\r\n", "\r", ";", ",", " # a, [b\n", "\n# c\n\n", "\u3000"]
FULL_WIDTH = str.maketrans(
    "0123456789|,;()[]{}=>-+*/%.", "０１２３４５６７８９｜，；（）【】｛｝＝＞－＋＊／％．"
)


def respell(pieces, rng):
    """Changes of layout alone, which leave many specs valid."""
    for at in rng.choices(range(len(pieces)), k=rng.randint(1, 2)):
        piece = pieces[at]
        spellings = [piece.swapcase(), piece.translate(FULL_WIDTH), piece + rng.choice(GAPS)]
        pieces[at] = rng.choice(GAPS if piece.isspace() else spellings)
    return "".join(pieces)


def mutate(text, rng):
    pieces = PIECE.findall(re.sub("(?m)^#.*\n", "", text)) or [""]
    if rng.random() < 0.4:
        return respell(pieces, rng)
    for _ in range(rng.choice([1, 1, 1, 2, 3, 6])):
        at, other = rng.randrange(len(pieces)), rng.randrange(len(pieces))
        changes = [
            "",
            rng.choice(WORDS),
            rng.choice(ODD),
            pieces[other],
            pieces[at] + rng.choice(ODD),
            f"{pieces[at]} {rng.choice(WORDS)}",
            "".join(pieces[at : at + 6]) * 2,
        ]
        if rng.random() < 0.25:
            pieces.append("\n" + rng.choice(rng.choice(SEEDS).splitlines() or [""]))
        else:
            pieces[at] = rng.choice(changes)
    text = "".join(pieces)
    return text[: rng.randrange(len(text) + 1)] if rng.random() < 0.05 else text


@cache
def stock_parser():
    with (ROOT / "grammars" / "nnspec.lark").open(encoding="utf-8") as grammar:
        return Lark(grammar, parser="lalr")


def stock_accepts(text):
    try:
        stock_parser().parse(text)
    except UnexpectedInput:
        return False
    return True


def parts_of(tree):
    if not hasattr(tree, "children"):
        return getattr(tree, "text", tree)
    return [str(tree.data), *map(parts_of, tree.children)]


def comments_in(text):
    return [text[start + 1 : end].rstrip() for start, end, kind in highlights(text) if kind == "comment"]


def accepted(text):
    assert all(a.start < a.end <= b.start for a, b in pairwise(highlights(text)))
    try:
        grid = candidates(text)
        spec = grid.spec(len(grid) - 1)
    except SpecError as refusal:
        assert all(each.span and each.fix for each in refusal.diagnostics)
        assert "error: " in str(refusal)
        # Only the grammar makes a statement broken, apart from a name that is no identifier.
        unread = [each for each in read_any(text).broken if not each.fault]
        assert not (unread and stock_accepts(text))
        return False
    trees = stock_parser().parse(text.removeprefix("\ufeff")).children
    assert [parts_of(each.tree) for each in grid.syntax.statements] == list(map(parts_of, trees))
    assert parse(write(spec)) == spec
    formatted = format_spec(text)
    assert format_spec(formatted) == formatted
    assert candidates(formatted).spec(len(grid) - 1) == spec
    assert sorted(comments_in(formatted)) == sorted(comments_in(text))
    return True


def fuzz(seed, rounds):
    """The number of mutants that were valid."""
    rng, valid = random.Random(seed), 0
    for _ in range(rounds):
        text = mutate(rng.choice(SEEDS), rng)
        try:
            valid += accepted(text)
        except Exception as failure:
            failure.add_note(f"the spec was {text!r}")
            raise
    return valid


if __name__ == "__main__":
    deadline, first = time.monotonic() + float(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 1
    batches = valid = 0
    while time.monotonic() < deadline:
        valid += fuzz(f"{first} {batches}", 1000)
        batches += 1
    print(f"{batches * 1000:,} specs, {valid:,} of them valid, no faults")
