import pytest

from nnspec.dataset.infer.formats import with_format
from nnspec.ir.columns import Column, Schema
from nnspec.support.diagnostics import SpecError
from nnspec.support.findings import notes_of
from nnspec.tables.cells.labels import MISSING, UNSEEN, label_index, typed_labels
from nnspec.tables.cells.values import codes_of, tally
from nnspec.tables.formats.objects import from_python
from nnspec.tables.matching import align

V = Column("v", "categories")


@pytest.fixture
def column(table_from):
    return lambda cells: table_from(
        "v\tw\n" + "".join(f"{c}\t7\n" for c in cells.split("|")), known=("v", "w")
    )


@pytest.mark.parametrize(
    ("cells", "absent"),
    [
        ("1.1|1.10|1.2", ""),
        ("001|01|1|100|1E2", ""),
        ("MV|mV|V", ""),
        ("5 mg|10 mg", ""),
        ("1,5|2,5", ""),
        ("9007199254740992|9007199254740993", ""),
        ("<18|18-30|>30", ""),
        ("+|-|null", ""),
        ("APAC|EU|NA", "|N/A"),
        ("DE|FR|NA|US", "|"),
        ("Asia|EU|NA", ""),
        ("F|M", "|NA"),
        ("NO|YES", "|NA"),
        ("female|male", "|NA"),
        ("0|1", "|NULL|-|NA"),
    ],
)
def test_labels_are_kept_as_written_and_read_back(column, cells, absent):
    table, written = column(cells + absent), cells.split("|")
    learned = with_format(table, V)
    labels = tuple(tally(table, learned))
    assert sorted(labels) == sorted(written)
    expected = [*map(labels.index, written), *[MISSING] * absent.count("|")]
    assert codes_of(table, learned, labels)[0].tolist() == expected
    assert [codes_of(column(cell), learned, labels)[0][0] for cell in written] == expected[: len(written)]
    assert len(set(typed_labels(labels).tolist())) == len(labels)


@pytest.mark.parametrize(
    ("labels", "cell", "meant"),
    [
        ("Yes|No", "YES", "Yes"),
        ("0|1", "1.0", "1"),
        ("0|1", "True", "1"),
        ("01|02", 2.0, "02"),
        ("01|1", 1.0, "1"),
        ("01|1", "001", UNSEEN),
        ("MV|mV", "mv", UNSEEN),
        ("5 mg|10 mg", "5mg", "5 mg"),
        ("5 mg|10 mg", 5.0, "5 mg"),
        ("5 mg|10 mg", "5 g", UNSEEN),
        ("1.25|1250", "1,250", UNSEEN),
        ("5|10", "<5", UNSEEN),
        ("5|10", "NULL", MISSING),
        ("a|b", "NULL", UNSEEN),
        ("a|?", "?", MISSING),
        ("a|b", float("nan"), MISSING),
    ],
)
def test_a_loose_spelling_counts_only_where_one_label_could_be_meant(labels, cell, meant):
    labels = tuple(labels.split("|"))
    index = label_index(V, labels, cell)
    assert (labels[index] if index >= 0 else index) == meant


def test_labels_of_format_1_lost_their_units_and_marks():
    labels = ("1.5", "5", "1250", "< 1 year")
    cells = ("1,5", "5 years", "1.250", "< 1 YEAR")
    assert [label_index(V, labels, cell) for cell in cells] == [0, 1, 2, 3]


def test_an_alias_for_one_spelling_leaves_the_others(column):
    table, joined = column("mV|MV|mv|x"), V.with_options(aliases=(("mv", "mV"),), missing=("X",))
    assert tally(table, joined) == {"MV": 1, "mV": 2}
    assert codes_of(table, joined, ("MV", "mV"))[0].tolist() == [1, 0, 1, MISSING]


def schema(*inputs, header=()):
    return Schema(tuple(map(Column, inputs)), (Column("y"),), header)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("bill_depth_mm", "Bill Depth (MM)"),
        ("Age", "age"),
        ("power (mW)", "Power_mW"),
        ("dose_mg", "DOSE_MG"),
    ],
)
def test_a_name_may_differ_in_case_and_punctuation(ours, theirs):
    assert list(align(from_python({theirs: [1]}), schema(ours), False).columns) == [ours]


@pytest.mark.parametrize(
    ("model", "theirs"),
    [
        (schema("power (mW)"), ["power (MW)"]),
        (schema("conc_mM"), ["conc_mm"]),
        (schema("size (MB)"), ["size (Mb)"]),
        (schema("t", header=("t", "T", "y")), ["T"]),
        (schema("ab", "AB"), ["Ab"]),
        (schema("ab"), ["Ab", "AB"]),
    ],
)
def test_a_name_that_could_mean_something_else_is_an_error_that_names_both(model, theirs):
    with pytest.raises(SpecError) as fault:
        align(from_python({name: [1] for name in theirs}), model, False)
    assert model.input_names[0] in str(fault.value) and any(name in str(fault.value) for name in theirs)


def test_a_header_is_never_matched_by_position_in_silence(table_from):
    model = schema("x1", "x2")
    with pytest.raises(SpecError, match="id, a, b"):
        align(table_from("id,a,b\n1,9,1\n"), model, False)
    aligned = align(table_from("a,b\n9,1\n"), model, False)
    assert (
        list(aligned.columns) == ["x1", "x2"] and "a, b are taken in order" in notes_of(aligned.findings)[-1]
    )
