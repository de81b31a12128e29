"""A spec -> its data set: the rows, read and split, and each column's role and kind."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nnspec.dataset.dataset import Dataset, may_have_been_seen
from nnspec.dataset.infer.inputs import typed_inputs
from nnspec.dataset.infer.kinds import FEW_VALUES, is_text
from nnspec.dataset.infer.outputs import last_layer, typed_outputs
from nnspec.dataset.infer.split_roles import (
    check_groups_apart,
    with_index,
    with_split_roles,
    with_stated_roles,
)
from nnspec.dataset.loading import load_rows, load_weights
from nnspec.dataset.roles import Roles, assign_roles, check_column_lines, name_columns
from nnspec.dataset.splits import hold_out, rows_of, sides_of
from nnspec.dataset.stated import stated_schema
from nnspec.features.targets import read_targets, with_targets
from nnspec.ir.column_checks import Use
from nnspec.ir.columns import Column, Reference, Schema
from nnspec.ir.sources import File, Share
from nnspec.ir.spec import SpecIR
from nnspec.maths.activations import LINEAR, SOFTMAX
from nnspec.support.wording import plural
from nnspec.tables.cells.values import cells_of, distinct_values, numbers_of, refuse_infinite
from nnspec.tables.matching import align
from nnspec.tables.table import Table, Words

_SEEN_BEFORE = (
    "no random share is held out, since the model may have been trained on those rows; "
    "give a test file for an honest score"
)


def prepare(spec: SpecIR, data: Table | None = None, test: Table | None = None) -> Dataset:
    """A given table takes the place of the spec's `data` or `test`."""
    sources, network = spec.sources, load_weights(spec, spec.network)
    loaded = spec if network is spec.network else replace(spec, network=network)
    is_seen = may_have_been_seen(spec, sources.test)
    notes = [_SEEN_BEFORE] if is_seen or may_have_been_seen(spec, sources.validate) else []
    if data is None and sources.data is not None:
        data = load_rows(spec, sources.data)
    if test is None and isinstance(sources.test, File):
        test = load_rows(spec, sources.test)
    validate = load_rows(spec, sources.validate) if isinstance(sources.validate, File) else None
    share = sources.test if test is None and isinstance(sources.test, Share) and not is_seen else None

    if (spec.trained and spec.columns.inputs) or (data is None and test is None):
        dataset = Dataset(spec, *stated_schema(loaded), None)
        if data := _checked(dataset.schema, data, notes):
            dataset = _with_test(with_stated_roles(replace(dataset, train=data), notes), share, (), notes)
    elif data is not None:
        dataset = _typed(loaded, data, share, notes)
    elif test is not None:  # nothing is trained, so these rows may name the columns and labels
        dataset = _typed(loaded, test, None, notes)
        dataset, test = replace(dataset, train=None), dataset.train and replace(dataset.train, notes=())

    for keyword, table in (("validate", validate), ("test", test)):
        if table and dataset.train and dataset.group:
            check_groups_apart(dataset, dataset.train, table, keyword, notes)
    validate, test = (_checked(dataset.schema, each, notes) for each in (validate, test or dataset.test))
    dataset = replace(dataset, spec=spec, validate=validate, test=test, notes=tuple(dict.fromkeys(notes)))
    if data is not None and isinstance(dataset.validation, Share):
        return hold_out(dataset, dataset.validation)
    return dataset


def with_candidate(dataset: Dataset, spec: SpecIR) -> Dataset:
    """The same rows, columns and splits under another spec. Raises SpecError if its network does not suit."""
    assert dataset.train is not None
    loaded = replace(spec, network=load_weights(spec, spec.network))
    _, network = typed_outputs(loaded, dataset.train, dataset.schema.outputs)
    seed = dataset.spec.recipe.seed if dataset.seed is None else dataset.seed
    return replace(dataset, spec=spec, network=network, seed=seed)


def _typed(spec: SpecIR, table: Table, share: Share | None, notes: list[str]) -> Dataset:
    """The test rows are taken out first, so that they decide no column's kind."""
    table = name_columns(spec, table)
    layout = tuple(table.columns)
    table, roles = with_index(table, assign_roles(spec, table))
    table = _labelled(table, roles.outputs, notes)
    roles = with_split_roles(spec, table, roles, notes)
    untyped = Schema(roles.inputs, roles.outputs)
    dataset = Dataset(
        spec, untyped, spec.network, table, weight=roles.weight, group=roles.group, order=roles.order
    )
    if share:
        classes = [column for column in roles.outputs if _may_be_classes(spec, table, column)]
        dataset = _with_test(dataset, share, classes, notes)
        table = dataset.train or table
    outputs, network = typed_outputs(spec, table, roles.outputs, roles.inputs, notes)
    inputs, on_inputs = typed_inputs(spec, table, roles, outputs)
    notes += on_inputs
    _check_column_lines(spec, roles, inputs, outputs)
    # The layout is kept only where a file with no names could not be read without it.
    is_evident = layout == tuple([each.name for each in inputs + outputs])
    schema = Schema(inputs, outputs, () if is_evident else layout)
    test = dataset.test and replace(dataset.test, named=True, notes=())
    return replace(dataset, schema=schema, network=network, train=replace(table, named=True), test=test)


def _with_test(dataset: Dataset, share: Share | None, classes: Sequence[Column], notes: list[str]) -> Dataset:
    table = dataset.train
    if share is None or table is None:
        return dataset
    kept, held = sides_of(dataset, table, share, "test", classes)
    if lost := int(np.count_nonzero(~(kept | held))):
        notes.append(
            f"{plural(lost, 'row')} dropped, which neither side of the test split could take without a leak"
        )
    return replace(dataset, train=rows_of(table, kept), test=rows_of(table, held))


def _check_column_lines(
    spec: SpecIR, roles: Roles, inputs: Sequence[Column], outputs: Sequence[Column]
) -> None:
    if not roles.stated:
        return
    uses: dict[Reference, tuple[Use, Column | None]] = {}
    others: dict[Use, Column | None] = {
        "weigh by": roles.weight,
        "order by": roles.order,
        "group by": roles.group,
    }
    uses |= {column.name: (use, None) for use, column in others.items() if column}
    uses |= {column.name: ("input", column) for column in inputs}
    uses |= {column.name: ("output", column) for column in outputs}
    check_column_lines(
        spec, ((line, *uses.get(name, ("unused", None))) for name, line in roles.stated.items())
    )


def _may_be_classes(spec: SpecIR, table: Table, column: Column) -> bool:
    """Whether to stratify by this output, before its kind is known."""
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
    if kept is not table:
        notes.append(f"{table.origin}: {plural(table.rows - kept.rows, 'row')} with no target dropped")
    return kept


def _checked(schema: Schema, table: Table | None, notes: list[str]) -> Table | None:
    """Rows that decide nothing, under the schema's names. Their faults show now, not after training."""
    if table is None:
        return None
    inputs, outputs = schema.inputs, schema.outputs
    table = _labelled(align(table, schema, with_outputs=True), outputs, notes)
    read_targets(table, outputs)
    for column in inputs:
        is_loose = table.matrix is None or isinstance(table.columns[str(column.name)], Words)
        if is_loose and column.kind != "categories":
            refuse_infinite(table, column, numbers_of(table, column))
    return table
