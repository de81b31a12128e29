import re

import numpy as np

import nnspec
from nnspec.report.layers import code_blocks
from nnspec.report.scores import headlines

ONE_HOT = [" ".join(map(str, row)) for row in np.eye(8, dtype=int)]


def coder(outputs, more=""):
    rows = "; ".join(f"{left} -> {right}" for left, right in zip(ONE_HOT, outputs, strict=True))
    return nnspec.parse(f"data {{ {rows} }}; layers 8 -> 3 -> 8; {more}").run()


def test_an_autoencoder_is_right_and_shows_its_code():
    result = coder(ONE_HOT, "train")
    assert "right 100.0%" in headlines(result)[0]
    [table] = code_blocks(result)
    theta = result.model.members[0].weights[0]
    code = 1 / (1 + np.exp(-theta[:, 0] - theta[:, 1:].T))
    assert [row[0] for row in table.rows[1:]] == ONE_HOT
    np.testing.assert_allclose(np.array([row[1:] for row in table.rows[1:]], float), code, atol=0.0051)


def test_other_outputs_have_no_code():
    assert code_blocks(coder(ONE_HOT[::-1])) == []


def test_the_page_shows_how_each_layer_learns(tmp_path):
    text = "data moons 50; layers 2 -> 2 relu -> 1; weights [-99 1 0; 0 0 1] | [0 1 1]; train gd epochs 5"
    nnspec.parse(text).report(tmp_path / "page.html")
    words = " ".join(re.sub("<.*?>", " ", (tmp_path / "page.html").read_text("utf-8")).split())
    assert re.search(r"layer units gradient dead saturated 2 2 relu \S+ 50% - 3 1 sigmoid", words)
