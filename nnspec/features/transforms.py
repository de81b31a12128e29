"""A quantity's clauses -> the formulas between its value and what the network sees or predicts."""

from collections.abc import Sequence
from functools import lru_cache, reduce

import numpy as np

from nnspec.features.encodings import ENCODINGS
from nnspec.ir.columns import Column, EncodingClause
from nnspec.ir.spelling import write_name
from nnspec.maths.formula import Formula, Term, evaluate, formula_of
from nnspec.support.diagnostics import error
from nnspec.tables.cells.labels import spell
from nnspec.tables.table import Table


def transformed_term(column: Column, value: Term) -> Term:
    return reduce(lambda term, clause: ENCODINGS[clause.keyword].transform(term), column.encodings, value)


def transform_of(column: Column) -> Formula | None:
    """In the variable x0. None where the value stands as it is."""
    return _transform(tuple(clause.keyword for clause in column.encodings)) if column.encodings else None


@lru_cache(maxsize=64)
def _transform(keywords: tuple[str, ...]) -> Formula | None:
    column = Column("", encodings=tuple(map(EncodingClause, keywords)))
    return _unless_plain(formula_of(lambda value: transformed_term(column, value), "x0"))


def restoring_formula(column: Column) -> Formula | None:
    """Transforms are undone first, so that the other clauses speak in the data's units."""
    clauses = sorted(column.encodings, key=lambda clause: _transform((clause.keyword,)) is None)

    def restore(value: Term) -> Term:
        return reduce(lambda term, clause: ENCODINGS[clause.keyword].restore(term, clause), clauses, value)

    return _unless_plain(formula_of(restore, "x0")) if clauses else None


def _unless_plain(formula: Formula) -> Formula | None:
    return formula if len(formula.steps) > 1 else None


def apply_formula(formula: Formula, numbers: Sequence[np.ndarray]) -> np.ndarray:
    return evaluate(formula, **{f"x{place}": values for place, values in enumerate(numbers)})


def transformed(table: Table, column: Column, values: np.ndarray) -> np.ndarray:
    """These rows' values after the column's transform. One that it cannot take is an error."""
    formula = transform_of(column)
    if formula is None:
        return values
    result = apply_formula(formula, [values])
    wrong = ~np.isfinite(result) & ~np.isnan(values)
    if wrong.any():
        row, name = int(wrong.argmax()), write_name(column.name)
        keyword = next(each.keyword for each in column.encodings if _transform((each.keyword,)))
        cause = f"{name} is {spell(values[row])}, which has no `{keyword}`"
        raise error(cause, table.place(row), f"correct the cell, or train without `column {name} {keyword}`")
    return result
