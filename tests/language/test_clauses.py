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
    assert spec.columns.decision == decision and write(spec) == text + "\n"


@pytest.mark.parametrize(("clause", "part"), [('before "_" 2', ("_", 2)), ('before "-"', ("-", 1))])
def test_a_group_may_be_a_part_of_a_cell(clause, part):
    text = f'data "d.csv"\ngroup by rec {clause}\n'
    spec = parse(text)
    assert (spec.sources.group, spec.sources.group_part) == ("rec", part) and write(spec) == text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('group by rec before ""', "needs the text"),
        ('group by rec before "_" 0', "whole number"),
        ('group by none before "_"', "no cells"),
        ('column a since "45"', "not a year"),
        ('column a zone "Tokyo"', "not an offset"),
        ('column a zone "local", "+01:00"', "not an offset"),
        ('column a fill "era" of b', "not a part"),
        ('column a categories fill "day" of b', "only an input quantity"),
        ("outputs y; column y rising", "is for an input"),
        ('encoding "klingon"', "encoding"),
        ('decide "y" recall 80% above 2', "from 0 to 1"),
        ('decide "y" recall 80% cost 2', "cost"),
    ],
)
def test_a_wrong_clause_is_refused(text, cause):
    with pytest.raises(SpecError, match=cause):
        parse('data "d.csv"\n' + text)
