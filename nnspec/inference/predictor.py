"""A model + rows -> its outputs. A row's output depends on the model and on that row alone."""

import math
from functools import cached_property

import numpy as np

from nnspec.features.counts import CellCounts
from nnspec.features.encoder import Encoder
from nnspec.ir.model import ModelIR
from nnspec.ir.spelling import write_name
from nnspec.kernels.forward import Blend
from nnspec.support.diagnostics import SpecError, error
from nnspec.tables.table import Table


class Predictor:
    """Threads may share one. Its `encoder` turns the outputs into labels and quantities."""

    def __init__(self, model: ModelIR) -> None:
        self.model, self.precision = model, model.precision
        self.encoder = Encoder(model.pipeline, model.last_layer)
        self.row_shape = (len(model.pipeline.inputs),)

    @cached_property
    def from_features(self) -> Blend:
        """Takes what `encoder.features` gives, which is also what `Examples.inputs` holds."""
        return Blend(self.model.members, expansion=self.encoder.expansion)

    @cached_property
    def from_numbers(self) -> Blend | None:
        """Scales a plain matrix as it goes, with no copy. None where the columns need more than scaling."""
        rescale = self.encoder.rescale
        return Blend(self.model.members, rescale) if rescale else None

    def outputs(self, table: Table, counts: CellCounts | None = None) -> np.ndarray:
        """The last layer's h, a row for each of the table's. A row with no finite answer is an error."""
        outputs = self.unchecked_outputs(table, counts)
        self.require_answers(table, outputs)
        return outputs

    def unchecked_outputs(self, table: Table, counts: CellCounts | None = None) -> np.ndarray:
        """For plots and checks, which cope with infinity and NaN themselves."""
        return self.from_features.outputs(self.encoder.features(table, self.precision, counts))

    def has_answers(self, outputs: np.ndarray) -> bool:
        """Whether all of them are finite, in the data's units too."""
        if len(outputs) == 1:  # with no call of NumPy, since a single row takes only a microsecond
            is_safe = math.hypot(*outputs.tolist()[0]) < self._safe_size
        else:
            is_safe = -self._safe_size < outputs.min(initial=0) and outputs.max(initial=0) < self._safe_size
        return bool(is_safe or np.isfinite(self.encoder.values(outputs)).all())

    def require_answers(self, table: Table, outputs: np.ndarray) -> None:
        if not self.has_answers(outputs):
            values = self.encoder.values(outputs)
            row, unit = np.argwhere(~np.isfinite(values))[0].tolist()
            name = [each.name for each in self.encoder.lowered.outputs if each.unit <= unit][-1]
            raise no_answer(table, row, f"the prediction of {write_name(name)} is not a finite number")

    @cached_property
    def _safe_size(self) -> float:
        """Outputs within this size are finite in the data's units, since the way back never falls."""
        ends = np.outer([-1, 1], np.ones(self.model.last_layer.size or 0))
        return next((size for size in (1e15, 50) if np.isfinite(self.encoder.values(size * ends)).all()), 0)

    def values(self, table: Table, counts: CellCounts | None = None) -> np.ndarray:
        """The unchecked outputs in float64, with each quantity in the data's units."""
        return self.encoder.values(self.unchecked_outputs(table, counts))


def no_answer(table: Table, row: int, cause: str) -> SpecError:
    fix = "look in this row for a cell far outside the training rows' range, and correct it or remove the row"
    return error(cause, table.place(row), fix)
