"""A run's held-out predictions -> the model's threshold for `decide`, and the errors for its intervals."""

from collections.abc import Iterator
from dataclasses import replace

from nnspec.ir.writer import decide_statement
from nnspec.support.findings import Finding
from nnspec.train.finishing.errors import with_errors
from nnspec.train.finishing.thresholds import needs_held_out, with_threshold
from nnspec.train.run import Run

__all__ = ["finish", "needs_held_out"]


def finish(run: Run) -> Run:
    run = with_errors(with_threshold(run))
    return replace(run, findings=(*run.findings, *_outdated(run)))


def _outdated(run: Run) -> Iterator[Finding]:
    """What a trained model learned from held-out rows holds for its earlier weights alone."""
    spec = run.dataset.spec
    decision = spec.columns.decision
    if spec.trained and decision and decision.above is not None:
        text = (
            f"`{decide_statement(decision)}` is kept from the earlier weights, so its recall may differ now; "
            "to find it anew, train the original spec on all the rows"
        )
        yield Finding("threshold", text, evidence={"above": decision.above})
    if spec.errors and not run.model.errors:
        text = "the intervals were of the earlier weights, and are dropped; train the original spec anew"
        yield Finding("intervals", text)
