"""A run's held-out predictions -> the model's threshold for `decide`, and the errors for its intervals."""

from nnspec.run import Run
from nnspec.train.finishing.errors import with_errors
from nnspec.train.finishing.thresholds import needs_held_out, with_threshold

__all__ = ["finish", "needs_held_out"]


def finish(run: Run) -> Run:
    return with_errors(with_threshold(run))
