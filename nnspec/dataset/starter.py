"""A data file -> the text of a short, commented spec that was found to suit it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from nnspec.dataset.describing import describe
from nnspec.dataset.fitting import Fitted, fit_pipeline
from nnspec.dataset.loading import load_rows
from nnspec.dataset.outputs import FEW_VALUES
from nnspec.dataset.preparing import prepare
from nnspec.dataset.roles import assign_roles, name_columns
from nnspec.diagnostics import SpecError, error, plural
from nnspec.ir.columns import Column, Columns, Reference
from nnspec.ir.recipe import Recipe, Training
from nnspec.ir.sources import File, Share, Sources
from nnspec.ir.spec import Spec
from nnspec.ir.writer import write
from nnspec.tables.cells import absent_rows, distinct_values
from nnspec.tables.matching import find_columns
from nnspec.tables.readers import read_arrays
from nnspec.tables.table import Numbers, Table, Words

_TEST_SHARE = Share(0.2)
_LEAST_ROWS_FOR_TEST = 50
_MOST_GUESSES = 8
_OUTPUT_NAMES = ("label", "outcome", "output", "target")
_NUMBERED_OUTPUT = re.compile(r"(y|output|target)_?\d+", re.I)
_CLASS_NAME = re.compile(
    r".*(categor|class|cluster|digit|group|kind|label|species|target|type).*|[xy]\d*", re.I
)


def starter_text(file: File, folder: Path, outputs: Sequence[str] = ()) -> str:
    """`folder` is where the spec will be. `outputs` are names or positions; with none, they are guessed."""
    sources = _with_arrays(file, folder)
    base = Spec(sources=sources, recipe=Recipe(Training()), folder=folder)
    assert sources.data
    table = load_rows(replace(base, columns=Columns(outputs=tuple(outputs))), sources.data)
    if not table.rows:
        raise error(f"{table.origin} has no rows")
    choices = [_references(table, outputs)] if outputs else list(_guesses(table))
    test = sources.test or (_TEST_SHARE if table.rows >= _LEAST_ROWS_FOR_TEST else None)
    faults = []
    for chosen in choices:
        for held in dict.fromkeys([test, None]):
            spec = replace(base, columns=Columns(outputs=chosen), sources=replace(sources, test=held))
            try:
                spec = _with_kinds(spec, table)
                return _text(spec, table, fit_pipeline(prepare(spec, table)), guessed=not outputs)
            except SpecError as fault:
                faults.append(fault)
    raise faults[0]


def _references(table: Table, names: Sequence[str]) -> tuple[Reference, ...]:
    found = find_columns(names, table)
    return tuple(found.get(name) or (int(name) if name.isdecimal() else name) for name in names)


def _guesses(table: Table) -> Iterator[tuple[Reference, ...]]:
    """The outputs that the file marks, numbers or names so; else the last column, the first, and so on."""
    names = list(table.columns)
    numbered = [name for name in names if _NUMBERED_OUTPUT.fullmatch(name)]
    if table.outputs:
        yield ()
    elif table.named and 1 < len(numbered) < len(names) and numbered == names[-len(numbered) :]:
        yield tuple(numbered)
    named_so = [name for name in reversed(names) if name.lower() in _OUTPUT_NAMES]
    order = list(dict.fromkeys([*named_so, names[-1], names[0], *reversed(names)]))[:_MOST_GUESSES]
    for name in sorted(order, key=lambda name: _is_unlikely(table.columns[name])):
        yield (name if table.named else names.index(name) + 1,)


def _is_unlikely(cells: Numbers | Words) -> bool:
    absent = absent_rows(cells)
    is_free_text = isinstance(cells, Words) and len(cells.words) > max(FEW_VALUES, len(absent) / 2)
    return is_free_text or (isinstance(cells, Words) and cells.dates) or bool(absent.mean() > 0.5)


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


def _with_kinds(spec: Spec, table: Table) -> Spec:
    """With a `column` line for each output of a few whole numbers, which could be either kind."""
    table, described = name_columns(spec, table), []
    outputs = assign_roles(spec, table).outputs
    for column, reference in zip(
        outputs, spec.columns.outputs or [each.name for each in outputs], strict=True
    ):
        cells = table.columns[str(column.name)]
        values = distinct_values(cells.values if isinstance(cells, Numbers) else cells.numbers)
        if 3 <= len(values) <= FEW_VALUES and (values == values.round()).all():
            is_class = isinstance(cells, Words) or _CLASS_NAME.fullmatch(str(column.name))
            described.append(Column(reference, "categories" if is_class else "quantity"))
    return replace(spec, columns=replace(spec.columns, described=tuple(described)))


def _text(spec: Spec, table: Table, fitted: Fitted, guessed: bool) -> str:
    columns, sources = spec.columns, spec.sources
    roles = describe(fitted.pipeline, (note for note in fitted.notes if note.startswith("left out")))
    size = f"{plural(table.rows, 'row')} and {plural(len(table.columns), 'column')}"
    to_predict = "What to predict; this is a guess." if guessed else "What to predict."
    parts = [
        (
            [f"{size}, read as:", *(f"  {line}" for line in roles)],
            Spec(sources=Sources(sources.data)),
        ),
        (
            [f"{to_predict} The other columns are inputs, unless `ignore` names them."],
            Spec(columns=Columns(outputs=columns.outputs)),
        ),
        (
            ["Whole numbers can be `categories`, in no order, or a `quantity`. Change this if it is wrong."],
            Spec(columns=Columns(described=columns.described)),
        ),
        (["Rows that are only scored, never trained on."], Spec(sources=Sources(test=sources.test))),
        (
            ["nnspec picks the network and how to train it, and prints its choices."],
            Spec(recipe=spec.recipe),
        ),
    ]
    return "\n".join(write(part, comments) for comments, part in parts if part != Spec())
