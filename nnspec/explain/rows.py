"""What several explanations ask of the data: its sets of rows, a sample, and whether it is scaled."""

import numpy as np

from nnspec.features.primitives import Affine, Lowered
from nnspec.tables.table import Table

# From the rows that say most about new data to those that say least.
SETS = {"test": "test", "validate": "validation", "train": "training"}


def sample(table: Table, most: int) -> Table:
    """The same rows on every run."""
    if table.rows <= most:
        return table
    return table.take(np.sort(np.random.default_rng(0).choice(table.rows, most, replace=False)))


def scales_inputs(steps: Lowered) -> bool:
    numbers = (step for step in steps.inputs if isinstance(step, Affine))
    return any((step.center, step.scale, step.clip) != (0, 1, None) for step in numbers)
