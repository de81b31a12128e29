"""What several explanations ask of the data: its sets of rows, a sample, and whether it is scaled."""

import numpy as np

from nnspec.features.primitives import Lowered, Scaled
from nnspec.tables.table import Table

# From the rows that say most about new data to those that say least.
SETS = {"test": "test", "validate": "validation", "train": "training"}


def sample(table: Table, most: int) -> Table:
    """The same rows on every run."""
    if table.rows <= most:
        return table
    return table.take(np.sort(np.random.default_rng(0).choice(table.rows, most, replace=False)))


def scales_inputs(lowered: Lowered) -> bool:
    numbers = (each for each in lowered.inputs if isinstance(each, Scaled))
    return any((each.center, each.scale, each.clip) != (0, 1, None) for each in numbers)
