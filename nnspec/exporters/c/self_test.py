"""A bound spec -> a C function that checks the header against nnspec's own outputs on a few rows."""

from typing import Any

import numpy as np

from nnspec.evaluate.evaluator import Evaluator
from nnspec.exporters.c.syntax import braced, number, rows, string
from nnspec.exporters.lookups import number_codes, takes_text
from nnspec.features.primitives import Affine, InputStep, by_role
from nnspec.ir.columns import Column
from nnspec.ir.spec import Spec
from nnspec.tables.readers import from_python

_ROWS = 6
_TOLERANCES = {"float32": 1e-4, "float64": 1e-9}  # of the largest output, or of 1


def self_test_fields(spec: Spec) -> dict[str, object]:
    """For the SELF_TEST template."""
    evaluator, random = Evaluator(spec), np.random.default_rng(0)
    steps = evaluator.encoder.steps.inputs
    pairs = zip(steps, by_role(spec.columns)[0], strict=True)
    cells = {step.name: _cells(step, column, random) for step, column in pairs}
    expected = evaluator.outputs(from_python(cells)).astype(np.float64)
    expected[~np.isfinite(expected)] = np.nan
    numbers = [map(number, cells[step.name]) for step in steps if not takes_text(step)]
    texts = [map(string, cells[step.name]) for step in steps if takes_text(step)]
    tables = {
        ("double", "numbers"): numbers,
        ("char *const", "texts"): texts,
        ("double", "expected"): [map(number, unit) for unit in expected.T],
    }
    declarations = [
        f"static const {kind} {name}[{_ROWS}][{len(columns)}] = "
        f"{rows(map(braced, zip(*columns, strict=True)))};"
        for (kind, name), columns in tables.items()
        if columns
    ]
    return {
        "tables": "\n".join("    " + line for line in "\n".join(declarations).split("\n")),
        "rows": _ROWS,
        "arguments": ", ".join(["numbers[row]"] * bool(numbers) + ["texts[row]"] * bool(texts)),
        "tolerance": f"{_TOLERANCES[evaluator.precision] * np.nanmax(np.abs(expected), initial=1):.2g}",
    }


def _cells(step: InputStep, column: Column, random: np.random.Generator) -> list[Any]:
    """Likely values, and a missing one where it can be filled."""
    cells: list[Any]
    if isinstance(step, Affine):
        low, high = column.range or (-np.inf, np.inf)
        cells = np.clip(step.center + step.scale * random.uniform(-1, 1, _ROWS), low, high).tolist()
    else:
        values = step.categories if takes_text(step) else tuple(number_codes(step))
        cells = [values[index] for index in random.integers(len(values), size=_ROWS)]
    if step.fill is not None:
        cells[-1] = "" if takes_text(step) else np.nan
    return cells
