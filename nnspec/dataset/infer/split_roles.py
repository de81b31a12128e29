"""A spec + its rows -> the columns that weigh, group and order them, whether stated or found."""

from collections.abc import Sequence
from dataclasses import replace

from nnspec.dataset.dataset import Dataset
from nnspec.dataset.infer.ids import find_subjects, is_forecast
from nnspec.dataset.infer.inputs import as_quantity
from nnspec.dataset.infer.time_order import as_order, order_for_last, times_of
from nnspec.dataset.roles import Roles, split_role_names
from nnspec.ir.columns import Column
from nnspec.ir.sources import Folds, Rows, Share
from nnspec.ir.spec import SpecIR
from nnspec.ir.spelling import quoted, write_name
from nnspec.support.diagnostics import error
from nnspec.support.wording import plural
from nnspec.tables.cells.values import tally, with_format
from nnspec.tables.matching import find_columns
from nnspec.tables.table import Table


def with_index(table: Table, roles: Roles) -> tuple[Table, Roles]:
    """With a data frame's index among the unused columns, since it may hold a subject's id or the time."""
    if table.index is None or table.source_rows is not None:
        return table, roles
    index = {name: cells for name, cells in table.index().columns.items() if name not in table.columns}
    columns, place = list(table.columns.items()), len(table.columns) - table.outputs
    columns[place:place] = index.items()
    return replace(table, columns=dict(columns)), replace(roles, unused=(*roles.unused, *map(Column, index)))


def with_split_roles(spec: SpecIR, table: Table, roles: Roles, notes: list[str]) -> Roles:
    """With the order and the groups that the rows call for, where the spec states none."""
    sources = spec.sources
    order = _order(spec, table, roles.order, (*roles.inputs, *roles.unused), notes)
    if order or roles.weight:
        roles = replace(roles, order=order, weight=roles.weight and _weight(spec, table, roles.weight))
    is_array = not table.named and table.line_of is None
    if sources.group is not None or isinstance(sources.data, Rows) or (is_array and not roles.unused):
        return roles
    subjects = find_subjects(table, roles.inputs, roles.unused, roles.outputs)
    # Naming an id as an input asks for predictions about the subjects that are known.
    subjects = [each for each in subjects if not spec.columns.inputs or each.column in roles.unused]
    if order or "test" in _lasts(spec):
        # A reading that drifts slowly looks like a subject too.
        subjects = [each for each in subjects if each.is_named or each.column in roles.unused]
        subjects = [
            each for each in subjects if not is_forecast(table, each, times_of(table, order), roles.outputs)
        ]
    if not subjects:
        return roles
    group = subjects[0].column
    name = write_name(group.name)
    if subjects[0].is_doubtful:
        if _holds_rows_out(spec):
            cause = (
                f"all the rows of each {name} have one target, so a score could come from recognising {name}"
            )
            fix = f"write `group by {name}` to score new ones, or `column {name} categories` for known ones"
            raise error(cause, spec.place("test", "validate", "data"), fix)
        return roles
    notes.append(f"the rows of each {name} stay on one side of every split; `group by none` undoes this")
    return replace(
        roles, group=group, subjects=tuple(str(each.column.name) for each in subjects if each.is_named)
    )


def _holds_rows_out(spec: SpecIR) -> bool:
    shares, training = (spec.sources.test, spec.sources.validate), spec.recipe.train
    return any(isinstance(each, Share | Folds) for each in shares) or bool(training and not training.method)


def with_stated_roles(dataset: Dataset, notes: list[str]) -> Dataset:
    """For a trained model, whose columns keep their roles."""
    spec, table, inputs = dataset.spec, dataset.train, dataset.schema.inputs
    assert table is not None
    known = {column.name: column for column in inputs}
    weight, group, order = (
        known.get(name, Column(name)) if name else None for name in split_role_names(spec, table)
    )
    return replace(dataset, weight=weight, group=group, order=_order(spec, table, order, inputs, notes))


def _lasts(spec: SpecIR) -> list[str]:
    shares = {"test": spec.sources.test, "validate": spec.sources.validate}
    return [keyword for keyword, share in shares.items() if isinstance(share, Share) and share.last]


def _order(
    spec: SpecIR, table: Table, stated: Column | None, columns: Sequence[Column], notes: list[str]
) -> Column | None:
    if stated:
        return as_order(table, stated, spec.place("order"))
    if spec.sources.order is not None or not (lasts := _lasts(spec)):
        return None
    if order := order_for_last(table, columns, spec.place(*lasts)):
        notes.append(f"the last rows are the latest by {write_name(order.name)}")
    return order


def _weight(spec: SpecIR, table: Table, column: Column) -> Column:
    column = with_format(table, as_quantity(column))
    if column.dates:
        cause = f"`weigh by` needs numbers, but {write_name(column.name)} holds dates"
        raise error(cause, spec.place("weigh"), "name a column of weights")
    return column


def check_groups_apart(dataset: Dataset, train: Table, table: Table, keyword: str, notes: list[str]) -> None:
    """A file of held-out rows is as the user made it, so it breaks only a `group by` that they wrote."""
    assert dataset.group
    spec, group = dataset.spec, dataset.group
    if not table.named or not (found := find_columns([str(group.name)], table)):
        return
    known = set(tally(train, group))
    shared = [label for label in tally(table, replace(group, name=found.popitem()[1])) if label in known]
    if shared:
        values = f"{plural(len(shared), 'value')} of {write_name(group.name)}"
        cause = f"{table.origin} shares {values} with the training rows, such as {quoted(shared[0])}"
        if spec.sources.group is not None:
            raise error(
                cause, spec.place(keyword), "keep each one's rows in one file, or write `group by none`"
            )
        notes.append(cause)
