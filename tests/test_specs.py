"""Every example runs, and its own `expect` lines hold."""

from pathlib import Path

import pytest

import nnspec

EXAMPLES = [
    path
    for path in sorted((Path(__file__).parent.parent / "specs").glob("*.nn"))
    if ".trained." not in path.name
]


@pytest.mark.slow
@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_its_expectations_hold(path):
    result = nnspec.load(path).run()
    assert result.verdicts
    assert result.ok, [verdict for verdict in result.verdicts if not verdict.ok]
