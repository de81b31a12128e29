"""A spec's candidates + data -> a score for each on the same held-out rows, and the winner refitted."""

from nnspec.results.sweeps.ranking import SettingCurve, Sweep, Trial
from nnspec.results.sweeps.running import Workers, run_sweep

__all__ = ["SettingCurve", "Sweep", "Trial", "Workers", "run_sweep"]
