"""`nnspec.export`"""

from os import PathLike
from pathlib import Path
from typing import Any

from nnspec.api.model import Model
from nnspec.dataset import header_hints
from nnspec.diagnostics import error
from nnspec.exporters import exporting
from nnspec.ir.sources import Reading
from nnspec.ir.writer import spec_of
from nnspec.tables.readers import from_python
from nnspec.tables.readers.files import read_table


def export(
    model: Model,
    path: str | PathLike[str],
    self_test: bool = False,
    prefix: str | None = None,
    precision: str | None = None,
    data: Any = None,
) -> list[str]:
    """Returns notes for the user. `data`, rows or a file of them, measures a float32 or int16 header."""
    if not isinstance(model, Model):
        fix = "give `spec.train()`, `nnspec.load(path).model()`, or a fitted estimator's `model_`"
        raise error(f"only a Model can be exported, not a {type(model).__name__}", fix=fix)
    rows = None
    if isinstance(data, str | PathLike):
        rows = read_table(Path(data), Reading(), *header_hints(spec_of(model.model)))
    elif data is not None:
        rows = from_python(data)
    return exporting.export(model.model, path, self_test, prefix, precision, rows)
