"""A formula + values at which it is not a finite number -> the step that left its domain, in words."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from nnspec.maths.formula import NUMPY, Formula

_FAULTS = {
    "log": "takes the logarithm of {0:g}",
    "log1p": "takes log1p of {0:g}",
    "sqrt": "takes the square root of {0:g}",
    "div": "divides {0:g} by {1:g}",
    "pow": "raises {0:g} to the power {1:g}",
    "exp": "takes exp of {0:g}, which is too large",
}


def fault_of(formula: Formula, values: Mapping[str, Any]) -> str | None:
    """None where every step has a finite value."""
    with np.errstate(all="ignore"):
        results = formula.fold_all(NUMPY, {name: np.float64(values[name]) for name in formula.variables})
    for step, result in zip(formula.steps, results, strict=True):
        if not math.isfinite(result):
            operands = (float(results[index]) for index in step.operands)
            return _FAULTS.get(step.operation, "gives a number that is too large").format(*operands)
    return None
