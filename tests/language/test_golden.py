"""Whole files against what they should give. `pytest --refresh-goldens` rewrites the answers."""

from pathlib import Path

import pytest

from nnspec.ir.writer import write
from nnspec.language import candidates, load, parse, read_spec
from nnspec.support.diagnostics import SpecError

TESTS = Path(__file__).resolve().parent.parent
SPECS = sorted(path for path in (TESTS.parent / "specs").glob("*.nn") if ".trained" not in path.suffixes)
INVALID = sorted((TESTS / "invalid").glob("*.nn"))


@pytest.mark.parametrize("path", SPECS, ids=lambda path: path.stem)
def test_each_example_has_its_ir(path, golden):
    spec = candidates(read_spec(path), path.name, path.parent).spec(0)
    golden(TESTS / "golden" / f"{path.stem}.ir", write(spec))
    assert parse(write(spec)) == spec


@pytest.mark.parametrize("path", INVALID, ids=lambda path: path.stem)
def test_each_bad_spec_has_its_message(path, golden, monkeypatch):
    monkeypatch.chdir(path.parent)
    with pytest.raises(SpecError) as refusal:
        load(path.name)
    golden(path.with_suffix(".txt"), f"{refusal.value}\n")
    assert all(each.span and each.fix for each in refusal.value.diagnostics)
