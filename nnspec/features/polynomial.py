"""`polynomial 6`: the input quantities become their products, in the course's order, and are then scaled.

It has the four steps of an encoding, but it belongs to the whole pipeline and not to one column.
"""

import operator
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import combinations_with_replacement

import numpy as np

from nnspec.features.encoding import Chunk, Settings
from nnspec.features.primitives import Scaled
from nnspec.features.summaries import Moments
from nnspec.features.transforms import apply_formula, transformed_term
from nnspec.ir.column_checks import polynomial_conflicts, product_count
from nnspec.ir.columns import Column, Polynomial
from nnspec.ir.spelling import write_name
from nnspec.maths.formula import Tape
from nnspec.support.diagnostics import error
from nnspec.tables.cells.values import numbers_of


def summarise(chunk: Chunk, inputs: Sequence[Column], polynomial: Polynomial) -> list[Moments]:
    """Of each product, over the rows that have all its factors."""
    products = lower(inputs, Polynomial(polynomial.degree))
    numbers = {index: numbers_of(chunk.table, inputs[index]) for index in _quantities(inputs)}
    summary = []
    for product in products:
        assert product.formula
        values = apply_formula(product.formula, [numbers[index] for index in product.columns])
        if (too_large := np.abs(values) > 1e150).any():
            cause = f"{product.name} is too large to compute with"
            raise error(cause, chunk.table.place(int(too_large.argmax())), "lower the degree of `polynomial`")
        summary.append(Moments.of(values[~np.isnan(values)]))
    return summary


def finish(summary: list[Moments], polynomial: Polynomial, settings: Settings) -> Polynomial:
    if polynomial.centers or polynomial.scales or settings.scale == "none":
        return polynomial
    centers, scales = zip(*(moments.standard for moments in summary), strict=True)
    return replace(polynomial, centers=centers, scales=scales)


def lower(inputs: Sequence[Column], polynomial: Polynomial) -> list[Scaled]:
    indices = _quantities(inputs)
    count = product_count(len(indices), polynomial.degree)
    _check(inputs, indices, polynomial, count)
    terms = (
        Counter(factors)
        for degree in range(1, polynomial.degree + 1)
        for factors in combinations_with_replacement(indices, degree)
    )
    scalings = zip(polynomial.centers or [0.0] * count, polynomial.scales or [1.0] * count, strict=True)
    return [_product(inputs, powers, *scaling) for powers, scaling in zip(terms, scalings, strict=True)]


def _quantities(inputs: Sequence[Column]) -> list[int]:
    return [index for index, column in enumerate(inputs) if column.kind != "categories"]


def _check(inputs: Sequence[Column], indices: list[int], polynomial: Polynomial, count: int) -> None:
    if not indices:
        raise error("`polynomial` multiplies quantities, but no input is one", fix="remove it")
    for conflict in polynomial_conflicts(len(indices), polynomial.degree):
        raise error(conflict.cause, fix=conflict.fix)
    if {len(polynomial.centers), len(polynomial.scales)} - {0, count}:
        cause = (
            f"`polynomial {polynomial.degree}` needs a center and a scale for each of its {count:,} products"
        )
        raise error(cause, fix="remove the lists to have them learned")
    for column in (inputs[index] for index in indices):
        if (column.center, column.scale, column.clip) != (None,) * 3:
            cause = f"scaling comes after `polynomial`, so {write_name(column.name)} cannot have its own"
            raise error(cause, fix="remove its `center`, `scale` and `clip`")


def _product(inputs: Sequence[Column], powers: Counter[int], center: float, scale: float) -> Scaled:
    tape, factors, names = Tape(), [], []
    for place, (index, power) in enumerate(powers.items()):
        factors += [transformed_term(inputs[index], tape.variable(f"x{place}"))] * power
        names.append(f"{inputs[index].name}^{power}".removesuffix("^1"))
    return Scaled(" ".join(names), tuple(powers), reduce(operator.mul, factors).formula(), center, scale)
