"""A spec + its rows -> typed columns with roles and splits, and the pipeline that they fit."""

from nnspec.dataset.dataset import Dataset, row_weights
from nnspec.dataset.fitting import (
    Fitted,
    describe,
    fit_pipeline,
    settings_of,
    stated_pipeline,
)
from nnspec.dataset.loading import header_hints, load_rows, reading_for
from nnspec.dataset.models import initial_model, model_of, suited_to
from nnspec.dataset.preparing import prepare, with_candidate
from nnspec.dataset.splits import folds, hold_out, rejoin

__all__ = [
    "Dataset",
    "Fitted",
    "describe",
    "fit_pipeline",
    "folds",
    "header_hints",
    "hold_out",
    "initial_model",
    "load_rows",
    "model_of",
    "prepare",
    "reading_for",
    "rejoin",
    "row_weights",
    "settings_of",
    "stated_pipeline",
    "suited_to",
    "with_candidate",
]
