from spec_fuzzer import EVERY_STATEMENT, accepted, fuzz


def test_the_richest_seed_is_valid():
    assert accepted(EVERY_STATEMENT)


def test_mutated_specs_are_refused_cleanly_or_read_back():
    assert 50 < fuzz(seed=0, rounds=1500) < 1400
