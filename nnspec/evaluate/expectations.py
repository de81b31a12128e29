"""`expect` statements + what a run found -> a verdict on each."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import singledispatchmethod

import numpy as np

from nnspec.diagnostics import SpecError, error
from nnspec.evaluate.evaluator import Evaluator
from nnspec.evaluate.misfits import no_rows, output_called, positions_of, require_row_fits
from nnspec.evaluate.scores import Scores
from nnspec.evaluate.truth_table import boolean_rows
from nnspec.gradient_check.check import GradientCheck
from nnspec.ir.expectations import (
    Comparison,
    Expectation,
    ExpectCost,
    ExpectGradients,
    ExpectMeasure,
    ExpectRow,
    ExpectTruth,
    Figure,
)
from nnspec.ir.sources import Rows
from nnspec.ir.spelling import write_digits
from nnspec.tables.readers import from_rows
from nnspec.tables.spelling import key_of, listing
from nnspec.tables.table import Table

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_FALSE_AND_TRUE = ((0, 1), (-1, 1), ("no", "yes"))


@dataclass(frozen=True)
class Verdict:
    expectation: Expectation
    ok: bool
    found: str  # what the network gave, in words


def _holds(value: float, comparison: Comparison, figure: Figure) -> bool:
    if comparison == "=":  # the slack keeps a value that is exactly half a digit off from failing by rounding
        return abs(value - figure.value) <= figure.tolerance * (1 + 1e-9)
    return _ORDERINGS[comparison](value, figure.value)


@dataclass(frozen=True)
class Judge:
    evaluator: Evaluator
    scores: Mapping[str, Scores]
    cost: float | None
    gradient_check: GradientCheck | None

    def verdict(self, expectation: Expectation, lenient: bool = False) -> Verdict:
        """An expectation that does not fit the network is an error or, if `lenient`, a failure."""
        try:
            return Verdict(expectation, *self._judge(expectation))
        except SpecError as fault:
            if lenient:
                return Verdict(expectation, False, fault.diagnostics[0].cause)
            raise SpecError(*(replace(each, span=expectation.span) for each in fault.diagnostics)) from None

    @singledispatchmethod
    def _judge(self, expectation: Expectation) -> tuple[bool, str]:
        raise NotImplementedError(expectation)

    @_judge.register
    def _gradients(self, _: ExpectGradients) -> tuple[bool, str]:
        check = self.gradient_check
        if check is None:
            raise error("there are no rows to check the gradient on", fix="add `data`")
        if not check.checked:
            return False, "no weight could be checked, since every step crossed a kink"
        return check.ok, f"relative difference {check.relative_difference:.1e}"

    @_judge.register
    def _cost(self, expectation: ExpectCost) -> tuple[bool, str]:
        if self.cost is None:
            raise error("there are no rows to take the cost of", fix="add `data`")
        return _holds(self.cost, expectation.comparison, expectation.figure), f"{self.cost:.9g}"

    @_judge.register
    def _measure(self, expectation: ExpectMeasure) -> tuple[bool, str]:
        rows, measure = expectation.rows, expectation.measure
        if rows not in self.scores:
            raise no_rows(rows)
        measures = self.scores[rows].measures
        if measure not in measures:
            raise error(
                f"{measure} does not apply to these {rows} rows", fix=f"use {listing(list(measures))}"
            )
        value = measures[measure]
        found = f"{value:.2%}" if measure == "accuracy" else f"{value:.6g}"
        return _holds(value, expectation.comparison, expectation.figure), found

    @_judge.register
    def _row(self, expectation: ExpectRow) -> tuple[bool, str]:
        require_row_fits(expectation, self.evaluator.spec)
        names = map(str, self.evaluator.spec.columns.inputs)
        cells = from_rows(Rows((expectation.inputs,), ((),)), "expect").columns.values()
        values = self.evaluator.outputs(Table(dict(zip(names, cells, strict=True)), 1, "expect"))
        predicted = [column[0] for column in self.evaluator.encoder.decode(values).values()]
        units = values.shape[1]
        if len(expectation.outputs) != len(predicted):  # one class, written a unit at a time
            predicted = [str(int(unit == values.argmax())) for unit in range(units)]
        if len(predicted) == units and any(map(_speaks_of_h, expectation.outputs, predicted)):
            predicted = list(self.evaluator.encoder.quantities(values)[0])
        found = " ".join(each if isinstance(each, str) else f"{each:.10g}" for each in predicted)
        return all(map(_agrees, expectation.outputs, predicted)), found

    @_judge.register
    def _truth(self, expectation: ExpectTruth) -> tuple[bool, str]:
        names = tuple(map(str, self.evaluator.spec.columns.inputs))
        rows = boolean_rows(names)
        assert rows.matrix is not None
        bits = rows.matrix.astype(np.intp)
        used = bits[:, positions_of(expectation.variables, names)]
        wanted = np.array(expectation.values)[used @ (1 << np.arange(used.shape[1])[::-1])]
        predicted = self.evaluator.encoder.decode(self.evaluator.outputs(rows))
        output = output_called(expectation.output, tuple(predicted))
        wrong = np.flatnonzero(_truth_values(predicted[output]) != wanted)
        if not len(wrong):
            return True, f"all {len(wanted):,} rows agree"
        first = f"{' '.join(map(str, bits[wrong[0]]))} should give {int(wanted[wrong[0]])}"
        return False, f"{len(wrong):,} of {len(wanted):,} rows differ: {first}"


def _speaks_of_h(wanted: Figure | str, label: str | float) -> bool:
    """Where the labels are 0 and 1, as in `expect 0 0 -> 0.99995` and `expect 0 0 -> 1 within 0.01`."""
    if isinstance(wanted, str) or label not in ("0", "1"):
        return False
    return 0 < wanted.value < 1 or write_digits(wanted) is None


def _agrees(wanted: Figure | str, predicted: str | float) -> bool:
    if isinstance(predicted, str):
        return key_of(predicted) == (key_of(wanted) if isinstance(wanted, str) else wanted.value)
    return isinstance(wanted, Figure) and _holds(predicted, "=", wanted)


def _truth_values(predicted: np.ndarray) -> np.ndarray:
    if predicted.dtype.kind != "U":
        return predicted >= 0.5
    labels, codes = np.unique(predicted, return_inverse=True)
    keys = [key_of(label) for label in labels.tolist()]
    for pair in _FALSE_AND_TRUE:
        if all(key in pair for key in keys):
            return np.array([key == pair[1] for key in keys])[codes]
    raise error(f"the output gives {listing(labels.tolist())}, which are not false and true")
