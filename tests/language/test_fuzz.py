import pytest
from spec_fuzzer import EVERY_STATEMENT, LAID_OUT, MODEL, accepted, fuzz

pytestmark = pytest.mark.slow


def test_the_richest_seeds_are_valid():
    assert all(map(accepted, (EVERY_STATEMENT, MODEL, LAID_OUT)))


def test_mutated_specs_are_refused_cleanly_or_read_back():
    assert 100 < fuzz(seed=0, rounds=800) < 700
