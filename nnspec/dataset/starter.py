"""A data file -> the text of a short, commented spec that was found to suit it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from nnspec.dataset.dataset import Dataset
from nnspec.dataset.fitting import Fitted, describe, fit_pipeline
from nnspec.dataset.infer.outputs import likely_kind, likely_outputs
from nnspec.dataset.infer.splitting import doubtful_subject, likely_order
from nnspec.dataset.loading import load_rows
from nnspec.dataset.preparing import prepare
from nnspec.dataset.roles import assign_roles, name_columns
from nnspec.ir.columns import Column, Columns, Reference
from nnspec.ir.recipe import Recipe, Training
from nnspec.ir.spec import File, Share, Sources, SpecIR
from nnspec.ir.writer import write
from nnspec.support.diagnostics import SpecError, error
from nnspec.support.wording import plural
from nnspec.tables.formats.files import read_arrays
from nnspec.tables.layout.parts import arrays_of
from nnspec.tables.matching import find_columns
from nnspec.tables.table import Table

_TEST_SHARE = Share(0.2)
_LEAST_ROWS_FOR_TEST = 50


def starter_text(file: File, folder: Path, outputs: Sequence[str] = ()) -> str:
    """`folder` is where the spec will be. `outputs` are names or positions; with none, they are guessed."""
    sources = _with_arrays(file, folder)
    base = SpecIR(sources=sources, recipe=Recipe(Training()), folder=folder)
    assert sources.data
    table = load_rows(replace(base, columns=Columns(outputs=tuple(outputs))), sources.data)
    if not table.rows:
        raise error(f"{table.origin} has no rows")
    chosen = _references(table, outputs)
    if not (outputs or table.outputs):
        chosen = tuple(_reference(table, name) for name in likely_outputs(table))
    spec = _with_kinds(replace(base, columns=Columns(outputs=chosen)), table)
    roles = assign_roles(spec, table)
    order, group = (
        _reference(table, column.name) if column else None
        for column in (likely_order(table, roles), doubtful_subject(table, roles))
    )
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


def _with_arrays(file: File, folder: Path) -> Sources:
    """Where the file has arrays named like x_train and y_test, with those as the data and the test rows."""
    if file.reading.arrays or Path(file.path).suffix.lower() not in (".mat", ".npz"):
        return Sources(data=file)
    names = read_arrays(folder / file.path)
    train, test = (
        replace(file, reading=replace(file.reading, arrays=arrays)) if arrays else None
        for arrays in (arrays_of("train", names), arrays_of("test", names))
    )
    return Sources(data=train or file, test=test)


def _with_kinds(spec: SpecIR, table: Table) -> SpecIR:
    """With a `column` line for each output of a few whole numbers, which could be either kind."""
    table = name_columns(spec, table)
    outputs = assign_roles(spec, table).outputs
    references = spec.columns.outputs or [column.name for column in outputs]
    kinds = [likely_kind(table, column) for column in outputs]
    described = tuple(Column(name, kind) for name, kind in zip(references, kinds, strict=True) if kind)
    return replace(spec, columns=replace(spec.columns, described=described))


def _text(spec: SpecIR, table: Table, fitted: Fitted, guessed: bool) -> str:
    columns, sources = spec.columns, spec.sources
    roles = describe(fitted.pipeline, (each for each in fitted.findings if each.kind == "left_out"))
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
