"""What several explanations ask of the data: its sets of rows, a sample, and whether it is scaled."""

from nnspec.evaluate.columns import sampled_rows
from nnspec.features.primitives import Lowered, Scaled
from nnspec.tables.table import Table

# From the rows that say most about new data to those that say least.
SETS = {"test": "test", "validate": "validation", "train": "training"}


def sample(table: Table, most: int) -> Table:
    return table if table.rows <= most else table.take(sampled_rows(table.rows, most))


def scales_inputs(lowered: Lowered) -> bool:
    numbers = (each for each in lowered.inputs if isinstance(each, Scaled))
    return any((each.center, each.scale, each.clip) != (0, 1, None) for each in numbers)
