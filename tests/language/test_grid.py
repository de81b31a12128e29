from itertools import product

import pytest

from nnspec.language import SweepNeeded, candidates, parse
from nnspec.support.diagnostics import SpecError

SWEEP = "layers auto -> {} {} -> auto; regularize l2 {}; train adam rate {}"
VALUES = [("16", "32", "64"), ("relu", "tanh"), ("0", "1e-2"), ("0.1", ".01")]
TEXT = SWEEP.format(*(f"try({', '.join(values)})" for values in VALUES))


def test_each_candidate_is_the_spec_with_its_values_filled_in():
    grid = candidates(TEXT)
    assert [each.label for each in grid.settings] == ["layer 2 size", "layer 2 activation", "l2", "rate"]
    assert [each.values for each in grid.settings] == VALUES
    assert len(grid) == 24
    for index, values in enumerate(product(*VALUES)):
        assert grid.values(index) == values
        assert grid.spec(index) == parse(SWEEP.format(*values))
    with pytest.raises(IndexError):
        grid.spec(24)


def test_a_candidate_may_be_several_words():
    grid = candidates("train try(adam rate 0.1, lbfgs) epochs 5; loss try(squared, huber 2)")
    assert [each.label for each in grid.settings] == ["method", "loss"]
    assert grid.spec(1) == parse("train adam rate 0.1 epochs 5; loss huber 2")


def test_a_spec_with_no_try_is_a_grid_of_one():
    grid = candidates("train")
    assert (len(grid), grid.settings, grid.values(0), grid.spec(0)) == (1, (), (), parse("train"))


def test_a_huge_grid_can_be_sampled():
    grid = candidates("layers 1" + " -> try(1, 2, 3, 4, 5, 6, 7, 8, 9, 10)" * 15 + " -> 1")
    assert len(grid) == 10**15
    assert grid.spec(987).network.sizes[-5:] == (1, 10, 9, 8, 1)


def test_a_bad_value_is_found_before_any_training():
    with pytest.raises(SpecError, match="did you mean `tanh`"):
        candidates("layers 2 -> try(2, 3) try(relu, tahn) -> 1")


def test_parse_points_to_sweep():
    with pytest.raises(SweepNeeded, match=r"nnspec sweep s\.nn"):
        parse(TEXT, "s.nn")
