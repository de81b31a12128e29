"""A model + rows -> its outputs. A row's output depends on the model and on that row alone."""

from functools import cached_property

import numpy as np

from nnspec.features.counts import CellCounts
from nnspec.features.encoder import Encoder
from nnspec.ir.model import ModelIR
from nnspec.kernels.forward import Blend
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
        """The last layer's h, a row for each of the table's."""
        return self.from_features.outputs(self.encoder.features(table, self.precision, counts))

    def values(self, table: Table, counts: CellCounts | None = None) -> np.ndarray:
        """The same in float64, with each quantity in the data's units."""
        return self.encoder.values(self.outputs(table, counts))
