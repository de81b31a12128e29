"""A spec -> its rows, read and split, and the spec with all that they settle."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nnspec.dataset.dataset import Dataset, divide, hold_out
from nnspec.dataset.defaults import settle_without_rows
from nnspec.dataset.input_kinds import is_text, settle_inputs
from nnspec.dataset.loading import load_rows, load_weights
from nnspec.dataset.output_kinds import FEW_VALUES, last_layer, settle_outputs
from nnspec.dataset.roles import Roles, assign_roles, name_columns
from nnspec.diagnostics import plural
from nnspec.features.primitives import by_role
from nnspec.features.targets import read_targets, with_targets
from nnspec.ir.columns import Column
from nnspec.ir.sources import File, Folds, Share, Weighing
from nnspec.ir.spec import Spec
from nnspec.maths.activations import LINEAR, SOFTMAX
from nnspec.tables.cells import cells_of, distinct_values, numbers_of, refuse_infinite
from nnspec.tables.matching import align
from nnspec.tables.table import Table, Words

_SEEN_BEFORE = (
    "no random share is held out, since the model may have been trained on those rows; "
    "give a test file for an honest score"
)


def prepare(spec: Spec, data: Table | None = None, test: Table | None = None) -> Dataset:
    """A given table takes the place of the spec's `data` or `test`."""
    spec = load_weights(spec)
    open_layers = not spec.network.layers
    notes: list[str] = []
    if spec.trained:
        spec = _without_random_shares(spec, notes)
    sources = spec.sources
    if data is None and sources.data is not None:
        data = load_rows(spec, sources.data)
    if test is None and isinstance(sources.test, File):
        test = load_rows(spec, sources.test)
    validate = load_rows(spec, sources.validate) if isinstance(sources.validate, File) else None
    share = sources.test if test is None and isinstance(sources.test, Share) else None

    if spec.trained and spec.columns.inputs:
        spec = settle_without_rows(spec)
        data = _checked(spec, data, notes)
        if data is not None and share:
            data, test = divide(spec, data, share, "test", ())
    elif data is not None:
        spec, data, held = _settle(spec, data, share, notes)
        test = test if held is None else held
    elif test is not None:  # nothing is trained, so these rows may name the columns and labels
        spec, test, _ = _settle(spec, test, None, notes)
        test = replace(test, notes=())
    else:
        spec = settle_without_rows(spec)

    validate, test = _checked(spec, validate, notes), _checked(spec, test, notes)
    dataset = Dataset(spec, data, validate, test, tuple(dict.fromkeys(notes)), open_layers)
    if data is not None and isinstance(sources.validate, Share):
        return hold_out(dataset, sources.validate)
    return dataset


def _without_random_shares(spec: Spec, notes: list[str]) -> Spec:
    sources = spec.sources
    if isinstance(sources.test, Share) and not sources.test.last:
        sources = replace(sources, test=None)
    validate = sources.validate
    if isinstance(validate, Folds) or (isinstance(validate, Share) and not validate.last):
        sources = replace(sources, validate=None)
    if sources != spec.sources:
        notes.append(_SEEN_BEFORE)
    return replace(spec, sources=sources)


def _settle(
    spec: Spec, table: Table, share: Share | None, notes: list[str]
) -> tuple[Spec, Table, Table | None]:
    """The test rows are taken out first, so that they settle nothing."""
    table = name_columns(spec, table)
    roles = assign_roles(spec, table)
    table, test = _labelled(table, roles.outputs, notes), None
    if share:
        classes = [column for column in roles.outputs if _may_be_classes(spec, table, column)]
        table, test = divide(spec, table, share, "test", classes)
    outputs, network = settle_outputs(spec, table, roles.outputs)
    inputs, left_out = settle_inputs(spec, table, roles.inputs)
    notes += left_out
    spec = _with_columns(replace(spec, network=network), replace(roles, inputs=tuple(inputs)), outputs, table)
    return spec, replace(table, named=True), test and replace(test, named=True)


def _with_columns(spec: Spec, roles: Roles, outputs: list[Column], table: Table) -> Spec:
    described = (*roles.inputs, *outputs)
    names, layout = tuple(column.name for column in described), tuple(table.columns)
    count = len(roles.inputs)
    # The layout is kept only where a file with no names could not be read without it.
    header = None if layout == names else layout
    columns = replace(
        spec.columns,
        inputs=names[:count],
        outputs=names[count:],
        ignored=(),
        described=described,
        header=header,
    )
    sources = replace(spec.sources, weigh=Weighing(roles.weight)) if roles.weight else spec.sources
    return replace(spec, columns=columns, sources=sources)


def _may_be_classes(spec: Spec, table: Table, column: Column) -> bool:
    """Whether to stratify by this output, before its kind is settled."""
    last = last_layer(spec.network)
    cells = cells_of(table, column)
    if column.kind == "categories":
        return True
    if isinstance(cells, Words) and is_text(cells):
        return len(cells.words) <= max(FEW_VALUES, 0.9 * table.rows)
    if column.kind == "quantity" or last.activation == LINEAR:
        return False
    values = distinct_values(numbers_of(table, column))
    if last.activation == SOFTMAX:
        return len(values) <= table.rows / 2
    is_whole = last.size != 1 and (values == np.floor(values)).all()
    return len(values) <= max(FEW_VALUES if is_whole else 2, last.size or 0)


def _labelled(table: Table, outputs: Sequence[Column], notes: list[str]) -> Table:
    notes += (f"{table.origin}: {note}" for note in table.notes)
    kept = with_targets(table, outputs)
    if kept is None:
        return table
    notes.append(f"{table.origin}: {plural(table.rows - len(kept), 'row')} with no target dropped")
    return table.take(kept)


def _checked(spec: Spec, table: Table | None, notes: list[str]) -> Table | None:
    """Rows that settle nothing, under the spec's names. Their faults show now, not after training."""
    if table is None:
        return None
    inputs, outputs = by_role(spec.columns)
    table = _labelled(align(table, spec.columns, with_outputs=True), outputs, notes)
    read_targets(table, outputs)
    for column in inputs:
        is_loose = table.matrix is None or isinstance(table.columns[str(column.name)], Words)
        if is_loose and column.kind != "categories":
            refuse_infinite(table, column, numbers_of(table, column))
    return table
