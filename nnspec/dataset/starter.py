"""A data file -> the text of a short, commented spec that was found to suit it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from nnspec.dataset.dataset import Dataset
from nnspec.dataset.describing import describe
from nnspec.dataset.fitting import Fitted, fit_pipeline
from nnspec.dataset.infer.evidence import label_codes
from nnspec.dataset.infer.ids import find_subjects, is_row_id
from nnspec.dataset.infer.kinds import FEW_VALUES, are_codes, is_text
from nnspec.dataset.infer.names import hint_of
from nnspec.dataset.infer.time_order import time_columns
from nnspec.dataset.loading import load_rows
from nnspec.dataset.preparing import prepare
from nnspec.dataset.roles import assign_roles, name_columns
from nnspec.ir.columns import Column, Columns, Reference
from nnspec.ir.recipe import Recipe, Training
from nnspec.ir.sources import File, Share, Sources
from nnspec.ir.spec import SpecIR
from nnspec.ir.writer import write
from nnspec.support.diagnostics import SpecError, error
from nnspec.support.wording import plural
from nnspec.tables.cells.values import cells_of, distinct_values, tally
from nnspec.tables.formats.files import read_arrays
from nnspec.tables.matching import find_columns
from nnspec.tables.table import Table, Words

_TEST_SHARE = Share(0.2)
_LEAST_ROWS_FOR_TEST = 50
_LEAST_DATES = 10
_OUTPUT_NAMES = ("label", "outcome", "output", "target")
_NUMBERED_OUTPUT = re.compile(r"(y|output|target)_?\d+", re.I)
_CLASS_NAME = re.compile(
    r".*(categor|class|cluster|digit|group|kind|label|species|target|type).*|[xy]\d*", re.I
)


def starter_text(file: File, folder: Path, outputs: Sequence[str] = ()) -> str:
    """`folder` is where the spec will be. `outputs` are names or positions; with none, they are guessed."""
    sources = _with_arrays(file, folder)
    base = SpecIR(sources=sources, recipe=Recipe(Training()), folder=folder)
    assert sources.data
    table = load_rows(replace(base, columns=Columns(outputs=tuple(outputs))), sources.data)
    if not table.rows:
        raise error(f"{table.origin} has no rows")
    chosen = _references(table, outputs) if outputs else _guess(table)
    spec = _with_kinds(replace(base, columns=Columns(outputs=chosen)), table)
    order, group = _date_column(spec, table), _doubtful_subject(spec, table)
    test = sources.test or (_TEST_SHARE if table.rows >= _LEAST_ROWS_FOR_TEST else None)
    faults = []
    # A share may not be had, as when the latest rows hold a class that the others lack.
    for held in dict.fromkeys([test, None]):
        spec = replace(spec, sources=replace(sources, test=held, group=group, order=order))
        try:
            dataset = prepare(spec, table)
            return _text(_with_group(dataset, table), table, fit_pipeline(dataset), guessed=not outputs)
        except SpecError as fault:
            faults.append(fault)
    raise faults[-1]


def _reference(table: Table, name: Reference) -> Reference:
    return name if table.named else list(table.columns).index(str(name)) + 1


def _date_column(spec: SpecIR, table: Table) -> Reference | None:
    for _, column in time_columns(table, assign_roles(spec, table).inputs):
        if len(tally(table, column)) >= _LEAST_DATES:
            return _reference(table, column.name)
    return None


def _doubtful_subject(spec: SpecIR, table: Table) -> Reference | None:
    """Where `train` would ask, the starter takes the answer that cannot flatter."""
    roles = assign_roles(spec, table)
    subjects = find_subjects(table, roles.inputs, roles.unused, roles.outputs)
    return _reference(table, subjects[0].column.name) if subjects and subjects[0].is_doubtful else None


def _with_group(dataset: Dataset, table: Table) -> SpecIR:
    """A column that stays an input is left to the default, since `group by` would take it out."""
    spec, group = dataset.spec, dataset.group
    if (
        group is None
        or group.name in dataset.schema.input_names
        or spec.sources.test not in (None, _TEST_SHARE)
    ):
        return spec
    return replace(spec, sources=replace(spec.sources, group=_reference(table, group.name)))


def _references(table: Table, names: Sequence[str]) -> tuple[Reference, ...]:
    found = find_columns(names, table)
    return tuple(found.get(name) or (int(name) if name.isdecimal() else name) for name in names)


def _guess(table: Table) -> tuple[Reference, ...]:
    """The outputs that the file marks, numbers or names so; else the last column, the first, and so on."""
    names = list(table.columns)
    numbered = [name for name in names if _NUMBERED_OUTPUT.fullmatch(name)]
    if table.outputs:
        return ()
    if table.named and 1 < len(numbered) < len(names) and numbered == names[-len(numbered) :]:
        return tuple(numbered)
    named_so = [name for name in reversed(names) if name.lower() in _OUTPUT_NAMES]
    (last,) = assign_roles(SpecIR(), table).outputs if not named_so else (Column(named_so[0]),)
    order = [str(last.name), names[0], *reversed(names)]
    return (_reference(table, next((name for name in order if not _is_unlikely(table, name)), order[0])),)


def _is_unlikely(table: Table, name: str) -> bool:
    """Ids, dates, remarks and constants. A column of numbers is not passed over for its faults."""
    cells = cells_of(table, Column(name))
    codes = label_codes(cells)
    values = len(distinct_values(codes[codes >= 0]))
    if isinstance(cells, Words) and is_text(cells):
        is_remark = values > max(FEW_VALUES, table.rows / 2) or np.mean(codes < 0) > 0.5
        if cells.dates or is_remark:
            return True
    return values < 2 or hint_of(name) in ("id", "subject") or is_row_id(table, name)


def _with_arrays(file: File, folder: Path) -> Sources:
    """Where the file has arrays named like x_train and y_test, with those as the data and the test rows."""
    if file.reading.arrays or Path(file.path).suffix.lower() not in (".mat", ".npz"):
        return Sources(data=file)
    names = {name.lower().replace("_", ""): name for name in read_arrays(folder / file.path)}
    train, test = (
        replace(file, reading=replace(file.reading, arrays=(names[x], names[y])))
        if {x, y} <= names.keys()
        else None
        for x, y in (("xtrain", "ytrain"), ("xtest", "ytest"))
    )
    return Sources(data=train or file, test=test)


def _with_kinds(spec: SpecIR, table: Table) -> SpecIR:
    """With a `column` line for each output of a few whole numbers, which could be either kind."""
    table, described = name_columns(spec, table), []
    outputs = assign_roles(spec, table).outputs
    for column, reference in zip(
        outputs, spec.columns.outputs or [each.name for each in outputs], strict=True
    ):
        cells = cells_of(table, column)
        if isinstance(cells, Words) or are_codes(table, column):
            continue
        values = distinct_values(cells.values)
        if 3 <= len(values) <= FEW_VALUES and (values == values.round()).all():
            is_class = _CLASS_NAME.fullmatch(str(column.name))
            described.append(Column(reference, "categories" if is_class else "quantity"))
    return replace(spec, columns=replace(spec.columns, described=tuple(described)))


def _text(spec: SpecIR, table: Table, fitted: Fitted, guessed: bool) -> str:
    columns, sources = spec.columns, spec.sources
    roles = describe(fitted.pipeline, (note for note in fitted.notes if note.startswith("left out")))
    size = f"{plural(table.rows, 'row')} and {plural(len(table.columns), 'column')}"
    to_predict = "What to predict; this is a guess." if guessed else "What to predict."
    parts = [
        (
            [f"{size}, read as:", *(f"  {line}" for line in roles)],
            SpecIR(sources=Sources(sources.data)),
        ),
        (
            [f"{to_predict} The other columns are inputs, unless `ignore` names them."],
            SpecIR(columns=Columns(outputs=columns.outputs)),
        ),
        (
            ["Whole numbers can be `categories`, in no order, or a `quantity`. Change this if it is wrong."],
            SpecIR(columns=Columns(described=columns.described)),
        ),
        (
            ["All the rows of one of these stay on one side of each split."],
            SpecIR(sources=Sources(group=sources.group)),
        ),
        (
            ["Held-out rows are later than the rows that predict them."],
            SpecIR(sources=Sources(order=sources.order)),
        ),
        (["Rows that are only scored, never trained on."], SpecIR(sources=Sources(test=sources.test))),
        (
            ["nnspec picks the network and how to train it, and prints its choices."],
            SpecIR(recipe=spec.recipe),
        ),
    ]
    return "\n".join(write(part, comments) for comments, part in parts if part != SpecIR())
