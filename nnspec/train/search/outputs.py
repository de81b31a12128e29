"""The training rows' outputs -> the clauses that a bare `train` adds: `floor 0`, and perhaps `log`."""

from dataclasses import replace

import numpy as np

from nnspec.dataset import Dataset
from nnspec.ir.columns import Column, EncodingClause
from nnspec.ir.writer import column_statement
from nnspec.maths.losses import SQUARED
from nnspec.support.findings import Finding
from nnspec.tables.cells.values import numbers_of
from nnspec.train.search.candidates import stated_training
from nnspec.train.validation import Validation

_FLOOR, _LOG = EncodingClause("floor", (0.0,)), EncodingClause("log")
_SKEWED = 0.7


def with_floors(dataset: Dataset) -> tuple[Dataset, tuple[Finding, ...]]:
    """A quantity that was never negative is never predicted to be. A finding's text is its statement."""
    if dataset.train is None or dataset.spec.trained:
        return dataset, ()
    outputs, findings = [], []
    for column in dataset.schema.outputs:
        if column.categories is None and not column.encodings:
            values = _values(dataset, column, with_validation=stated_training(dataset.spec).refit)
            if values.min() >= 0:
                column = column.with_clause(_FLOOR)
                findings.append(_floor_finding(str(column.name), values))
        outputs.append(column)
    return _with_outputs(dataset, outputs), tuple(findings)


def _floor_finding(name: str, values: np.ndarray) -> Finding:
    def statement(floor: float) -> str:
        return column_statement(Column(name, encodings=(EncodingClause("floor", (floor,)),)))

    far_below = -float(f"{10 * max(float(values.max()), 1):.1g}")
    evidence = {"lowest": float(values.min()), "rows": len(values)}
    return Finding("floor", statement(0.0), statement(far_below), (name,), evidence, quiet=True)


def with_log(dataset: Dataset) -> Dataset | None:
    """With `log` in place of the floor, for a single positive output with a long tail."""
    [column, *others] = dataset.schema.outputs
    is_stated = column.center is not None or column.scale is not None or _states_encoding(dataset, column)
    # Under any other loss, the logarithm would change what is asked for.
    if others or column.encodings != (_FLOOR,) or is_stated or dataset.network.loss != SQUARED:
        return None
    values = _values(dataset, column, with_validation=True)
    if not 0 < values.min() < values.max():
        return None
    if _skew(values / values.max()) < max(_SKEWED, abs(_skew(np.log(values)))):
        return None
    return _with_outputs(dataset, [replace(column, encodings=(_LOG,))])


def is_logged(dataset: Dataset) -> bool:
    return any(column.clause("log") for column in dataset.schema.outputs)


def smearing(validation: Validation, z: np.ndarray) -> float:
    """What to add to the held-out z, so that a logarithm that nnspec chose gives the mean, not the median."""
    column = validation.given.pipeline.outputs[0]
    if column.encodings != (_LOG,) or _states_encoding(validation.given.dataset, column):
        return 0.0
    return validation.targets.mean_loss(z) * (column.scale or 1.0)


def _values(dataset: Dataset, column: Column, with_validation: bool) -> np.ndarray:
    tables = (dataset.train, dataset.validate if with_validation else None)
    return np.concatenate([numbers_of(table, column) for table in tables if table], dtype=float)


def _states_encoding(dataset: Dataset, column: Column) -> bool:
    return any(each.encodings and each.name == column.name for each in dataset.spec.columns.described)


def _skew(values: np.ndarray) -> float:
    return float(np.mean(((values - values.mean()) / (values.std() + 1e-300)) ** 3))


def _with_outputs(dataset: Dataset, outputs: list[Column]) -> Dataset:
    return replace(dataset, schema=replace(dataset.schema, outputs=tuple(outputs)))
