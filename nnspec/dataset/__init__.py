"""A spec + data -> a spec with nothing left to the data, and the arrays that it trains on."""

from nnspec.dataset.bound import Bound, bind, bind_problem
from nnspec.dataset.dataset import Dataset, folds, hold_out, rejoin
from nnspec.dataset.describing import describe
from nnspec.dataset.loading import header_hints, load_rows
from nnspec.dataset.preparing import prepare

__all__ = [
    "Bound",
    "Dataset",
    "bind",
    "bind_problem",
    "describe",
    "folds",
    "header_hints",
    "hold_out",
    "load_rows",
    "prepare",
    "rejoin",
]
