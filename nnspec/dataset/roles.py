"""A spec + its table -> which columns are outputs and inputs, by name."""

from dataclasses import dataclass, replace
from functools import lru_cache

from nnspec.diagnostics import Span, error, nearest, plural
from nnspec.ir.columns import Column, Reference
from nnspec.ir.sources import File
from nnspec.ir.spec import Spec
from nnspec.ir.spelling import write_name
from nnspec.tables.cells import absent_rows
from nnspec.tables.matching import find_columns, rename
from nnspec.tables.spelling import listing
from nnspec.tables.table import Table


@dataclass(frozen=True)
class Roles:
    inputs: tuple[Column, ...]  # where the spec lists none, every column that could be one
    outputs: tuple[Column, ...]
    weight: Column | None


def name_columns(spec: Spec, table: Table) -> Table:
    """Where the table has no names of its own, the spec's `header`, `inputs` and `outputs` give them."""
    columns, names = spec.columns, list(table.columns)
    if not table.named and columns.header and len(columns.header) == len(names):
        return rename(table, dict(zip(names, columns.header, strict=True)))
    given: dict[str, str] = {}
    count = len(columns.outputs)
    if _are_new(columns.outputs, table) and (table.outputs == count or not (table.named or table.outputs)):
        given |= zip(names[-count:], map(str, columns.outputs), strict=False)
    if not table.named and _are_new(columns.inputs, table):
        taken = {*given, *_look_up(spec, table, "ignore", columns.ignored)}
        taken.update(() if given else _look_up(spec, table, "outputs", columns.outputs))
        free = [name for name in names[: len(names) - (table.outputs or not count)] if name not in taken]
        if len(free) == len(columns.inputs):
            given |= zip(free, map(str, columns.inputs), strict=True)
    return replace(rename(table, given), named=table.named) if given else table


def _are_new(references: tuple[Reference, ...], table: Table) -> bool:
    names = [name for name in references if isinstance(name, str)]
    return len(names) == len(references) > len(find_columns(names, table))


def assign_roles(spec: Spec, table: Table) -> Roles:
    columns, weigh = spec.columns, spec.sources.weigh
    inputs = _look_up(spec, table, "inputs", columns.inputs)
    outputs = _look_up(spec, table, "outputs", columns.outputs)
    ignored = _look_up(spec, table, "ignore", columns.ignored)
    weight = _look_up(spec, table, "weigh", (weigh.column,)) if weigh and weigh.column is not None else []
    _refuse_two_roles(spec, {"inputs": inputs, "outputs": outputs, "ignore": ignored})
    taken = {*inputs, *outputs, *ignored, *weight}
    names = list(table.columns)
    unmarked = len(names) - table.outputs
    outputs = outputs or [name for name in names[unmarked:] if name not in taken]
    outputs = outputs or _last_columns(spec, table, [name for name in names if name not in taken])
    taken.update(outputs)
    inputs = inputs or [name for name in names[:unmarked] if name not in taken]
    if not inputs or not outputs:
        cause = f"{table.origin} has no column left to be an {'input' if outputs else 'output'}"
        raise error(cause, spec.place("data"), f"its columns are {_names(table)}; is the separator right?")
    stated = _stated_columns(spec, table)
    data = spec.sources.data
    missing = data.reading.missing if isinstance(data, File) else ()

    def described(name: str) -> Column:
        if name not in stated:
            return _plain_column(name, missing)
        return as_named(stated[name], name, missing)

    return Roles(
        tuple(map(described, inputs)),
        tuple(map(described, outputs)),
        described(weight[0]) if weight else None,
    )


@lru_cache(maxsize=4096)  # a wide array's columns have the same names in every call
def _plain_column(name: str, missing: tuple[str, ...]) -> Column:
    return Column(name, missing=missing)


def as_named(column: Column, name: str, missing: tuple[str, ...] = ()) -> Column:
    """A `column` line under the table's name for it, with the kind that its other options imply."""
    kind = column.kind
    if kind is None and isinstance(column.fill, str):
        kind = "categories"
    elif kind is None and (column.center, column.scale, column.clip, column.range) != (None,) * 4:
        kind = "quantity"
    missing = tuple(dict.fromkeys(column.missing + missing))
    return replace(column, name=name, kind=kind, missing=missing, categories=column.categories or None)


def _last_columns(spec: Spec, table: Table, free: list[str]) -> list[str]:
    """The last that is not empty; or one per output unit, where `layers` accounts for every column so."""
    while len(free) > 2 and absent_rows(table.columns[free[-1]]).all():
        free = free[:-1]
    network = spec.network
    units = network.layers[-1].size if network.layers else None
    if units and network.inputs and not spec.columns.inputs and network.inputs + units == len(free):
        return free[-units:]
    return free[-1:]


def _stated_columns(spec: Spec, table: Table) -> dict[str, Column]:
    stated: dict[str, Column] = {}
    for column in spec.columns.described:
        (name,) = _look_up(spec, table, f"column {column.name}", (column.name,))
        if name in stated:
            cause = f"column {write_name(name)} is described twice"
            raise error(cause, spec.place(f"column {column.name}"), "join the two lines")
        stated[name] = column
    return stated


def _look_up(spec: Spec, table: Table, keyword: str, references: tuple[Reference, ...]) -> list[str]:
    if not references:
        return []
    found = find_columns((name for name in references if isinstance(name, str)), table)
    return [
        found[name] if name in found else _by_position(table, name, spec.place(keyword))
        for name in references
    ]


def _by_position(table: Table, reference: Reference, place: Span | None) -> str:
    if isinstance(reference, int):
        if 1 <= reference <= len(table.columns):
            return list(table.columns)[reference - 1]
        count = plural(len(table.columns), "column")
        raise error(f"there is no column {reference}: {table.origin} has {count}", place, "count from 1")
    near = nearest(reference, table.columns)
    fix = f"did you mean `{write_name(near)}`?" if near else f"its columns are {_names(table)}"
    if not table.named:
        fix = f"its {plural(len(table.columns), 'column')} have no names: give positions, or a `header` line"
    raise error(f"{table.origin} has no column {write_name(reference)}", place, fix)


def _refuse_two_roles(spec: Spec, roles: dict[str, list[str]]) -> None:
    seen: dict[str, str] = {}
    for keyword, names in roles.items():
        for name in names:
            if name in seen:
                cause = f"column {write_name(name)} is already in `{seen[name]}`"
                raise error(cause, spec.place(keyword), "give each column one role")
            seen[name] = keyword


def _names(table: Table) -> str:
    return listing([write_name(name) for name in table.columns], 12)
