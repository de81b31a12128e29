"""A model of format 1 learned stored durations in their own ticks, where later ones learn seconds."""

import pyarrow as pa
import pytest

import nnspec

MODEL = """format 1
inputs wait
outputs y
column wait quantity center 0 scale 1000 fill 0 range 0 90000
column y quantity
layers 1 -> 1 linear
weights [0 1]
end"""


def test_it_still_gets_the_ticks():
    rows = pa.table({"wait": pa.array([1500, 60000], pa.duration("ms"))})
    assert nnspec.parse(MODEL).model().predict(rows) == pytest.approx([1.5, 60])
