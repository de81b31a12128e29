"""A bound spec with weights + a table -> outputs, scores, the cost and its gradient."""

from functools import cached_property

import numpy as np

from nnspec.evaluate.scores import Scores
from nnspec.features.encoder import Encoder
from nnspec.features.findings import Findings
from nnspec.ir.network import Precision, roll, unroll
from nnspec.ir.spec import Spec
from nnspec.kernels.backprop import Backprop
from nnspec.kernels.examples import Examples
from nnspec.kernels.forward import Forward, layer_values
from nnspec.kernels.objective import Objective
from nnspec.tables.table import Table


class Evaluator:
    """Threads may share one."""

    def __init__(self, spec: Spec) -> None:
        self.spec, self.network = spec, spec.network
        self.precision: Precision = self.network.precision or "float64"
        self.encoder = Encoder(spec)
        self.row_shape = (self.network.inputs,)

    @cached_property
    def _from_units(self) -> Forward:
        return Forward(self.network, self.network.thetas)

    @cached_property
    def from_numbers(self) -> Forward | None:
        """Scales a plain matrix as it goes, with no copy. None where the columns need more than scaling."""
        rescale = self.encoder.rescale
        return Forward(self.network, self.network.thetas, rescale) if rescale else None

    def outputs(self, table: Table, findings: Findings | None = None) -> np.ndarray:
        return self._from_units.outputs(self.encoder.inputs(table, self.precision, findings))

    def activations(self, table: Table) -> list[np.ndarray]:
        """a for every layer after the inputs."""
        return layer_values(self.network, self.network.thetas, self.encoder.inputs(table, self.precision))

    def examples(self, table: Table, findings: Findings | None = None, weighed: bool = False) -> Examples:
        return self.encoder.examples(table, self.precision, findings, weighed)

    def scores(self, table: Table, examples: Examples) -> Scores:
        return self.encoder.score(table, self._from_units.outputs(examples.inputs))

    @cached_property
    def theta(self) -> np.ndarray:
        return unroll(self.network.thetas)

    def cost(self, examples: Examples) -> float:
        return self.objective(Backprop(self.network, examples), len(examples)).cost(self.theta)

    def gradient(self, examples: Examples) -> list[np.ndarray]:
        objective = self.objective(Backprop(self.network, examples), len(examples))
        return roll(objective.cost_and_gradient(self.theta)[1], self.network.shapes)

    def objective(self, backprop: Backprop, rows: int) -> Objective:
        assert self.network.penalty != "auto"
        return Objective(backprop, rows, self.network.shapes, self.network.penalty or 0.0)
