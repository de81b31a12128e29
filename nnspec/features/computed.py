"""`column bmi = mass / height^2`: its values, and its primitives in terms of the columns that are read."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from nnspec.features.primitives import InputPrimitive, Ramps, Scaled
from nnspec.ir.columns import Column
from nnspec.ir.spelling import name_listing, write_name
from nnspec.maths.domain import fault_of
from nnspec.maths.formula import Formula, evaluate
from nnspec.support.diagnostics import SpecError, error
from nnspec.tables.cells.values import numbers_of
from nnspec.tables.table import Numbers, Table


def with_computed(table: Table, inputs: Sequence[Column], computed: Sequence[Column]) -> Table:
    """To learn their scaling from. A row that lacks one of their sources has no value."""
    sources, columns = {column.name: column for column in inputs}, dict(table.columns)
    for column in computed:
        assert column.formula
        numbers = {name: numbers_of(table, sources[name]) for name in column.formula.variables}
        values, absent = evaluate(column.formula, **numbers), np.isnan(sum(numbers.values()))
        if (wrong := ~(np.isfinite(values) | absent)).any():
            raise outside_domain(table, int(wrong.argmax()), str(column.name), column.formula, numbers)
        columns[str(column.name)] = Numbers(np.where(absent, np.nan, values))
    return replace(table, columns=columns, matrix=None)


def outside_domain(
    table: Table,
    row: int,
    name: str,
    formula: Formula,
    values: Mapping[str, np.ndarray],
    filled: Sequence[str] = (),
) -> SpecError:
    fault = fault_of(formula, {each: own[row] for each, own in values.items()}) or "has no finite value"
    cause = f"the formula of {write_name(name)} {fault} in this row"
    if filled:
        cause += f", after a blank {name_listing(filled)} was filled"
    return error(
        cause, table.place(row), "correct the row, or change the formula so that it has a value here"
    )


def from_sources(primitive: InputPrimitive, column: Column, places: Mapping[str, int]) -> InputPrimitive:
    """The primitive was lowered as if the column were read. `places` are those of the inputs."""
    assert column.formula and isinstance(primitive, Scaled | Ramps)
    names = column.formula.variables
    formula = column.formula.with_values({name: f"x{place}" for place, name in enumerate(names)})
    if primitive.formula:
        formula = primitive.formula.with_values({"x0": formula})
    return primitive._replace(
        columns=tuple(map(places.__getitem__, names)), formula=formula, computed=primitive.columns[0]
    )
