"""A spec + its rows -> the columns that group and order them for every split, where it states none."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nnspec.dataset.dataset import Dataset
from nnspec.dataset.infer.evidence import explained, hint_in, hint_of, label_count, measures, name_words
from nnspec.dataset.infer.formats import holds_dates, with_format
from nnspec.dataset.infer.kinds import is_text
from nnspec.dataset.infer.subjects import Subject, find_subjects, is_forecast
from nnspec.dataset.roles import Roles, as_quantity, split_role_names
from nnspec.ir.columns import Column
from nnspec.ir.spec import Folds, Rows, Share, SpecIR
from nnspec.ir.spelling import write_name
from nnspec.support.diagnostics import Span, SpecError, error
from nnspec.support.findings import Finding
from nnspec.tables.cells.values import cells_of, distinct_values, numbers_of, tally
from nnspec.tables.table import Numbers, Table, Words

_NOT_OF_THE_ROW = {"birth", "birthday", "birthdate", "born", "dob", "expiry", "expires", "expiration"}
_COUNTED_UPWARD = (["date"], ["timestamp"], ["year"])  # `days` or `time` may count down to something
_ORDERLY = 0.66  # the share of its steps from row to row that a time keeps to one direction
_DATED_SHARE = 0.9  # of the rows, which a column must give a time to order them
_SHORTEST_SERIES = 3  # rows, on average
_FEWEST_DATES = 10  # for a starter spec to be ordered by them
_MOST_SEARCHED = 20  # columns, for one that starts again under any name
_CYCLES = ((0, 23), (1, 24), (0, 59), (1, 12), (0, 6), (1, 7))  # hours, minutes, months and weekdays


def with_split_roles(spec: SpecIR, table: Table, roles: Roles, findings: list[Finding]) -> Roles:
    """With the order and the groups that the rows call for, where the spec states none."""
    sources = spec.sources
    order = _order(spec, table, roles.order, (*roles.inputs, *roles.unused), findings)
    if order or roles.weight:
        weight = _weight(spec, table, roles.weight) if roles.weight else None
        roles = roles._replace(order=order, weight=weight)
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
    findings.append(_grouping(table, subjects[0], roles.outputs))
    return roles._replace(
        group=group, subjects=tuple(str(each.column.name) for each in subjects if each.is_named)
    )


def _grouping(table: Table, subject: Subject, outputs: Sequence[Column]) -> Finding:
    name, statement = str(subject.column.name), "group by none"
    evidence = {
        "groups": label_count(subject.codes),
        "rows": table.rows,
        "is_named_as_an_id": subject.is_named,
        "share_of_target": round(max(explained(subject.codes, each) for each in measures(table, outputs)), 3),
    }
    note = f"the rows of each {write_name(name)} stay on one side of every split; `{statement}` undoes this"
    return Finding("group", note, statement, (name,), evidence)


def _holds_rows_out(spec: SpecIR) -> bool:
    shares, training = (spec.sources.test, spec.sources.validate), spec.recipe.train
    return any(isinstance(each, Share | Folds) for each in shares) or bool(training and not training.method)


def with_stated_roles(dataset: Dataset, findings: list[Finding]) -> Dataset:
    """For a trained model, whose columns keep their roles."""
    spec, table, inputs = dataset.spec, dataset.train, dataset.schema.inputs
    assert table is not None
    known = {column.name: column for column in inputs}
    weight, group, order = (
        known.get(name, Column(name)) if name else None for name in split_role_names(spec, table)
    )
    return replace(dataset, weight=weight, group=group, order=_order(spec, table, order, inputs, findings))


def _lasts(spec: SpecIR) -> list[str]:
    shares = {"test": spec.sources.test, "validate": spec.sources.validate}
    return [keyword for keyword, share in shares.items() if isinstance(share, Share) and share.last]


def _order(
    spec: SpecIR, table: Table, stated: Column | None, columns: Sequence[Column], findings: list[Finding]
) -> Column | None:
    if stated:
        return _as_order(table, stated, spec.place("order"))
    lasts = _lasts(spec)
    if spec.sources.order is not None or not lasts:
        return None
    # `last` means the latest rows, which in a file sorted by store or newest first are not its last.
    found, place = _time_columns(table, columns), spec.place(*lasts)
    if not found:
        if table.named and table.rows > 2:
            _refuse_series(table, columns, place)
        return None
    orderliness, order = found[0]
    name = write_name(order.name)
    if orderliness < _ORDERLY:
        cause = f"`last` holds out the latest rows, but the rows are not in the order of {name}"
        raise error(cause, place, f"write `order by {name}`, or `order by none` to keep the file's order")
    note = f"the last rows are the latest by {name}"
    evidence = {"steps_in_order": round(orderliness, 3)}
    findings.append(Finding("order", note, "order by none", (str(order.name),), evidence))
    return order


def likely_order(table: Table, roles: Roles) -> Column | None:
    """For a starter spec, which is ordered by its dates even where nothing asks for the last rows."""
    columns = (column for _, column in _time_columns(table, roles.inputs))
    return next((column for column in columns if len(tally(table, column)) >= _FEWEST_DATES), None)


def doubtful_subject(table: Table, roles: Roles) -> Column | None:
    """Where `train` would ask, a starter spec takes the answer that cannot flatter."""
    subjects = find_subjects(table, roles.inputs, roles.unused, roles.outputs)
    return subjects[0].column if subjects and subjects[0].is_doubtful else None


def _weight(spec: SpecIR, table: Table, column: Column) -> Column:
    column = with_format(table, as_quantity(column))
    if column.format.dates:
        cause = f"`weigh by` needs numbers, but {write_name(column.name)} holds dates"
        raise error(cause, spec.place("weigh"), "name a column of weights")
    return column


def _as_order(table: Table, column: Column, place: Span | None) -> Column:
    """The column of `order by`, with the format that reads it as numbers."""
    if holds_dates(table, column):
        is_packed = isinstance(table.columns[str(column.name)], Numbers)
        column = column.with_options(dates=column.format.dates or ("ymd" if is_packed else None))
    elif is_text(cells_of(table, column)):
        cause = f"`order by` needs dates or numbers, but {write_name(column.name)} holds text"
        raise error(cause, place, "name another column, or sort the file and write `test last`")
    return with_format(table, replace(column, kind="quantity"))


def times_of(table: Table, order: Column | None) -> np.ndarray:
    """NaN where a row has none. With no column, the rows are in order as they stand."""
    if order is None:
        return np.arange(table.rows, dtype=np.float64)
    return numbers_of(table, order).astype(np.float64)


def _time_columns(table: Table, columns: Sequence[Column]) -> list[tuple[float, Column]]:
    """The columns that could say when each row came about, the most orderly first.

    Each comes with the share of its steps from row to row that keep to one direction.
    """
    found = []
    for column in columns:
        is_dated = holds_dates(table, column)
        if not (is_dated or (hint_in(table, column.name) == "time")):
            continue
        try:
            order = _as_order(table, column, None)
            times = times_of(table, order)
        except SpecError:  # where it is an input, this is reported with its kind
            continue
        known = times[np.isfinite(times)]
        if len(known) < _DATED_SHARE * table.rows or len(distinct_values(known)) < 3:
            continue
        rising = np.count_nonzero(known[1:] > known[:-1])
        falling = np.count_nonzero(known[1:] < known[:-1])
        is_event = not falling or _NOT_OF_THE_ROW.isdisjoint(name_words(column.name))
        is_newest_first = not rising and name_words(column.name)[-1:] in _COUNTED_UPWARD
        if is_event and (
            is_dated
            or is_newest_first
            or _restarts_for_each_series(table, times if rising >= falling else -times)
        ):
            found.append((float(max(rising, falling) / (rising + falling)), order))
    return sorted(found, key=lambda each: -each[0])


def _restarts_for_each_series(table: Table, times: np.ndarray, any_name: bool = False) -> bool:
    """As weeks 1 to 52 do for each store. Months that restart for each year are in order already."""
    restarts = times[1:] < times[:-1]
    if not 0 < np.count_nonzero(restarts) <= table.rows / _SHORTEST_SERIES:
        return False
    for name, cells in table.columns.items():
        hint = hint_of(name)
        is_label = not cells.dates if isinstance(cells, Words) else bool(hint) or any_name
        if hint != "time" and is_label:
            values = cells.codes if isinstance(cells, Words) else cells.values
            changes = values[1:] != values[:-1]
            if (
                changes[restarts].all()
                and np.count_nonzero(changes) < len(distinct_values(values)) <= table.rows / _SHORTEST_SERIES
            ):
                return True
    return False


def _refuse_series(table: Table, columns: Sequence[Column], place: Span | None) -> None:
    """A column of any name that rises and starts again may be the time, or a sweep, or a row's place."""
    for column in columns[:_MOST_SEARCHED]:
        cells = table.columns[str(column.name)]
        if isinstance(cells, Words) or np.mean(cells.values[1:] > cells.values[:-1]) < _ORDERLY:
            continue
        is_cycle = (cells.values.min(), cells.values.max()) in _CYCLES
        if _restarts_for_each_series(table, cells.values, any_name=not is_cycle):
            name = write_name(column.name)
            cause = f"`last` holds out the latest rows, but {name} starts again several times in the file"
            raise error(cause, place, f"write `order by {name}` if it is the time, or else `order by none`")
