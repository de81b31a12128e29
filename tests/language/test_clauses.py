"""Optional clauses of statements read into the IR and are written back as they were."""

import pytest

from nnspec.ir.columns import Decision
from nnspec.ir.writer import write
from nnspec.language import parse
from nnspec.support.diagnostics import SpecError


@pytest.mark.parametrize(
    ("text", "decision"),
    [
        ('decide "yes" recall 80% above 0.276', Decision("yes", 0.276, recall=0.8)),
        ('decide "yes" cost 10 above 0.09', Decision("yes", 0.09, cost=10)),
    ],
)
def test_a_decision_keeps_its_aim_beside_its_threshold(text, decision):
    spec = parse(text)
    assert spec.columns.decisions == (decision,) and write(spec) == text + "\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('decide "y" recall 80% above 2', "from 0 to 1"),
        ('decide "y" recall 80% cost 2', "cost"),
    ],
)
def test_a_wrong_clause_is_refused(text, cause):
    with pytest.raises(SpecError, match=cause):
        parse('data "d.csv"\n' + text)
