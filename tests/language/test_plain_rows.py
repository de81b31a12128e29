import random

import pytest

from nnspec.language import matrices, parse
from nnspec.support.diagnostics import SpecError

NUMBERS = ["0", "-0", "1", "+2", "-3.5", ".5", "4.", "1e3", "-2.5E-07", "0.1234567890123456789"]
ODD = ["", ",", ",,", "0,5", "1e999", "1.2.3", "-", "->", '"a"', "x", "5%", "−1", "\n", "}", "#}", "1-2", ";"]


def outcome(text):
    try:
        return repr(parse(text).sources.data)
    except SpecError as refusal:
        return str(refusal)


def block(rng):
    between, end = rng.choice([" ", "\t ", ",", ", "]), rng.choice(["\n", "\r\n", "; ", " # 1 -> 2; }\n \n"])
    widths = rng.randint(1, 3), rng.randint(1, 2)
    rows = [
        rng.choice(["->", " -> "]).join(between.join(rng.choices(NUMBERS, k=width)) for width in widths)
        for _ in range(rng.randint(1, 4))
    ]
    body = rng.choice(["", " ", end]) + end.join(rows) + rng.choice(["", end])
    if rng.random() < 0.5:
        at = rng.randrange(len(body))
        body = body[:at] + rng.choice(ODD) + body[at + rng.randint(0, 1) :]
    return f"data {{{body}}}\nseed 1"


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_a_block_reads_the_same_either_way(monkeypatch):
    rng = random.Random(0)
    texts = [block(rng) for _ in range(2000)]
    by_tokens = list(map(outcome, texts))
    monkeypatch.setattr(matrices, "SHORTEST", 0)
    assert list(map(outcome, texts)) == by_tokens
    assert sum(bool(matrices.plain_rows_at(text, 5)) for text in texts) > 900
