"""A network on Boolean inputs -> every row of its truth table, with each unit's value."""

from dataclasses import dataclass

import numpy as np

from nnspec import limits
from nnspec.diagnostics import error
from nnspec.evaluate.evaluator import Evaluator
from nnspec.features.primitives import by_role
from nnspec.tables.table import Numbers, Table

_MOST_CELLS = 20_000_000
_MOST_INPUTS_WITH_DATA = 6


@dataclass(frozen=True, eq=False)
class TruthTable:
    names: tuple[str, ...]  # of the inputs
    inputs: np.ndarray  # 0 and 1, counting up in binary
    hidden: list[np.ndarray]  # a, for each hidden layer
    outputs: np.ndarray  # in the data's units


def boolean_rows(names: tuple[str, ...]) -> Table:
    if len(names) > limits.TRUTH_TABLE_INPUTS:
        raise error(f"a truth table has at most {limits.TRUTH_TABLE_INPUTS} inputs, not {len(names):,}")
    bits = np.arange(2 ** len(names))[:, None] >> np.arange(len(names))[::-1] & 1
    matrix = bits.astype(np.float64)
    return Table(
        dict(zip(names, map(Numbers, matrix.T), strict=True)), len(matrix), "truth table", matrix=matrix
    )


def truth_table(evaluator: Evaluator, train: Table | None) -> TruthTable | None:
    """None unless the network is small, and any rows that it has seen are Boolean."""
    inputs, _ = by_role(evaluator.spec.columns)
    if len(inputs) > (limits.TRUTH_TABLE_INPUTS if train is None else _MOST_INPUTS_WITH_DATA):
        return None
    if 2 ** len(inputs) * sum(evaluator.network.sizes) > _MOST_CELLS:
        return None
    if any(column.categories or column.range not in (None, (0, 1)) for column in inputs):
        return None
    names = tuple(str(column.name) for column in inputs)
    if train is not None and not all(_is_boolean(train, name) for name in names):
        return None
    if train is None and any(column.center or column.fill not in (None, 0, 0.5, 1) for column in inputs):
        return None
    rows = boolean_rows(names)
    assert rows.matrix is not None
    *hidden, outputs = evaluator.activations(rows)
    return TruthTable(names, rows.matrix.astype(int), hidden, evaluator.encoder.quantities(outputs))


def _is_boolean(table: Table, name: str) -> bool:
    cells = table.columns.get(name)
    return isinstance(cells, Numbers) and bool(((cells.values == 0) | (cells.values == 1)).all())
