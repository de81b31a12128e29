"""All that one run of a spec found. Commands, reports and advice render it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from nnspec.dataset import Dataset
from nnspec.evaluate.evaluator import Evaluator
from nnspec.evaluate.expectations import Verdict
from nnspec.evaluate.scores import Scores
from nnspec.evaluate.truth_table import TruthTable
from nnspec.gradient_check.check import GradientCheck
from nnspec.ir.writer import expect_statement
from nnspec.train import Run


@dataclass(frozen=True, eq=False)
class Result:
    source: Dataset  # as the spec gave it; `outcome.dataset` has the split that training used
    evaluator: Evaluator  # of the final weights
    outcome: Run | None = None
    columns: tuple[str, ...] = ()  # each column's role, and what was dropped or filled
    scores: Mapping[str, Scores] = field(default_factory=dict)  # of "train", "validate" and "test"
    cost: float | None = None  # on the training rows or, with none, the test rows
    truth_table: TruthTable | None = None
    gradient_check: GradientCheck | None = None
    verdicts: tuple[Verdict, ...] = ()

    @property
    def dataset(self) -> Dataset:
        return self.outcome.dataset if self.outcome else self.source

    @property
    def interrupted(self) -> bool:
        """Then expectations are not judged, and large sets are not scored."""
        return self.outcome is not None and self.outcome.interrupted

    @property
    def ok(self) -> bool:
        is_gradient_ok = self.gradient_check is None or self.gradient_check.ok
        return is_gradient_ok and not self.interrupted and all(verdict.ok for verdict in self.verdicts)

    def as_dict(self) -> dict[str, Any]:
        """The object that --json prints, less its "spec"."""
        result: dict[str, Any] = {"ok": self.ok, "layers": list(self.evaluator.network.sizes)}
        if self.cost is not None:
            result["cost"] = _finite(self.cost)
        if self.scores:
            result["metrics"] = {name: scores.as_dict() for name, scores in self.scores.items()}
        if outcome := self.outcome:
            result["training"] = _outcome_as_dict(outcome)
            if outcome.held_out and outcome.held_out.spread and "validate" in self.scores:
                result["metrics"]["validate"]["spread"] = outcome.held_out.spread
        if table := self.truth_table:
            rows = zip(table.inputs.tolist(), table.outputs.tolist(), strict=True)
            result["truth_table"] = [
                {"inputs": row, "outputs": list(map(_finite, values))} for row, values in rows
            ]
        if self.verdicts:
            result["expectations"] = [_verdict_as_dict(verdict) for verdict in self.verdicts]
        if check := self.gradient_check:
            difference = _finite(check.relative_difference)
            result["gradcheck"] = {
                "relative_difference": difference,
                "checked": check.checked,
                "skipped": check.skipped,
            }
        return result


def _outcome_as_dict(outcome: Run) -> dict[str, Any]:
    keys = "method", "epochs", "seconds", "stop", "interrupted"
    found = {key: getattr(outcome, key) for key in keys} | {"choices": list(outcome.choices)}
    return found | (
        {"restart_costs": list(map(_finite, outcome.restart_costs))} if outcome.restart_costs else {}
    )


def _verdict_as_dict(verdict: Verdict) -> dict[str, Any]:
    span = verdict.expectation.span
    place = {"file": span.file, "line": span.line} if span else {}
    return {
        **place,
        "ok": verdict.ok,
        "statement": expect_statement(verdict.expectation),
        "found": verdict.found,
    }


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
