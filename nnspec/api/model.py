"""A network with its weights and encodings: it predicts, scores and saves itself."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from nnspec.diagnostics import DataWarning
from nnspec.evaluate.evaluator import Evaluator
from nnspec.evaluate.truth_table import truth_table
from nnspec.explain.diagram import draw
from nnspec.features.findings import Findings
from nnspec.ir.network import roll
from nnspec.ir.spec import Spec
from nnspec.ir.writer import layers_statement, write
from nnspec.kernels.backprop import Backprop
from nnspec.kernels.examples import Examples
from nnspec.kernels.objective import Objective
from nnspec.saving import refuse_to_replace_unless, replacing
from nnspec.tables.readers import from_python
from nnspec.tables.readers.objects import table_of
from nnspec.tables.table import Table

_Figure = TypeVar("_Figure")
_MODEL_START = re.compile(rb"(?:\xef\xbb\xbf|\s|#.*+)*+format[ \t]+\d", re.IGNORECASE)


class Model:
    """X is an array, a list of rows, or a pandas, polars or Arrow table. Threads may share a model."""

    def __init__(self, spec: Spec, comments: Sequence[str] = ()) -> None:
        """`spec` is bound and has its weights. `comments` head the saved file."""
        self.spec = Spec(spec.network, replace(spec.columns, scale=None), trained=True)
        self.comments = tuple(comments)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.spec, self.comments)  # compiled code belongs to one process

    def __repr__(self) -> str:
        return f"<nnspec.Model: {layers_statement(self.spec.network)}>"

    def _repr_svg_(self) -> str:
        """The diagram that Jupyter shows."""
        return draw(self.spec, truth_table(self.evaluator, None)).svg()

    @cached_property
    def evaluator(self) -> Evaluator:
        return Evaluator(self.spec)

    @property
    def weights(self) -> list[np.ndarray]:
        """Theta1, Theta2, ...: a row per unit, bias first. They are read-only."""
        return self.spec.network.thetas

    def outputs(self, X: Any) -> np.ndarray:
        """The last layer's values, a row for each of X's."""
        evaluator = self.evaluator
        if self._is_plain(X) and evaluator.from_numbers:
            outputs, unusual = evaluator.from_numbers.checked_outputs(X)
            if not unusual:
                return outputs
        findings = Findings()
        outputs = evaluator.outputs(self._table(X), findings)
        _warn(findings)
        return outputs

    def predict(self, X: Any) -> np.ndarray:
        """Labels, or quantities in the data's units: a vector for one output, else a column each."""
        return self.evaluator.encoder.predictions(self.outputs(X))

    def cost(self, X: Any, y: Any = None) -> float:
        """J, with the penalty. Leave out y where X is a table that holds the outputs."""
        return self._measure(Objective.cost, X, y)

    def gradient(self, X: Any, y: Any = None) -> list[np.ndarray]:
        """The gradient of J, shaped like the weights."""
        return roll(self._measure(Objective.cost_and_gradient, X, y)[1], self.spec.network.shapes)

    def cost_and_gradient(self, X: Any, y: Any = None) -> tuple[float, list[np.ndarray]]:
        """Both from one pass, as the course's nnCostFunction gives them."""
        cost, gradient = self._measure(Objective.cost_and_gradient, X, y)
        return cost, roll(gradient, self.spec.network.shapes)

    def evaluate(self, X: Any, y: Any = None) -> dict[str, Any]:
        """The scores, under the keys that --json uses: "accuracy", "rmse", "baseline" and so on."""
        table = self._table(X, y)
        return self.evaluator.scores(table, self._examples(table, stacklevel=4)).as_dict()

    def text(self) -> str:
        return write(self.spec, self.comments)

    def save(self, path: str | PathLike[str]) -> None:
        """Replaces an earlier model whole or not at all, and never replaces any other file."""
        refuse_unless_model(Path(path))
        with replacing(Path(path)) as file:
            file.write(self.text().encode())

    def _table(self, X: Any, y: Any = None) -> Table:
        inputs = len(self.spec.columns.inputs)
        is_flat = isinstance(X, list | tuple | np.ndarray) and np.ndim(X[:1]) == 1 and len(X) == inputs > 1
        if is_flat and not isinstance(X[0], dict | np.void):  # a single row
            return from_python([X], None if y is None else [y])
        return from_python(X, y)

    def _is_plain(self, X: Any) -> bool:
        return type(X) is np.ndarray and X.shape[1:] == self.evaluator.row_shape and X.dtype.kind in "fiu"

    def _measure(self, measure: Callable[[Objective, np.ndarray], _Figure], X: Any, y: Any) -> _Figure:
        """A plain matrix is scaled as the kernels read it, unless they meet a cell that must be reported."""
        evaluator, examples = self.evaluator, None
        if self._is_plain(X) and y is not None:
            examples = evaluator.encoder.raw_examples(X, table_of(y, "y"), evaluator.precision)
        while True:
            examples = examples or self._examples(self._table(X, y), stacklevel=5)
            backprop = Backprop(evaluator.network, examples)
            figure = measure(evaluator.objective(backprop, len(examples)), evaluator.theta)
            if not backprop.met_unusual_cells:
                return figure
            examples = None

    def _examples(self, table: Table, stacklevel: int) -> Examples:
        findings = Findings()
        examples = self.evaluator.examples(table, findings)
        _warn(findings, stacklevel)
        return examples


def refuse_unless_model(path: Path) -> None:
    refuse_to_replace_unless(path, _MODEL_START, "a trained model")


def _warn(findings: Findings, stacklevel: int = 3) -> None:
    if findings:
        warnings.warn("; ".join(findings.lines()), DataWarning, stacklevel=stacklevel)
