"""The steps up to a forecast's origin -> a plain forecast of each later step, and features to correct it.

The plain forecast is a smoothed level, half of the long trend and the season. All else is counted from it,
in the series' own usual change over a season, so that one network serves series of any size. Models hold the
features' names, so their meanings must never change.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nnspec.ir.columns import Forecast

AHEAD = "steps ahead"
# Whole forecasts, which a weighted mean can choose among. The first is the seasonal naive one.
RIVALS: tuple[str, ...] = (
    "season ago",
    "walk",
    "walk with drift",
    "smooth walk",
    "average",
    "long line",
    "short line",
)
RIVALS += ("season ago with growth", "late season")
OF_KNOWN_INPUTS = ("over now", "over level", "over season ago")
_LEVEL_RATES = np.array([0.95, 0.6, 0.35, 0.18, 0.08, 0.02])  # of exponential smoothing, for each step
_TREND_RATES = np.array([0.7, 0.35, 0.15, 0.02])  # over the root of the season
_SLOW, _FAST = 0.85, 0.5  # what a season counts beside the next
_RECENT, _STRETCHES, _SEASONS = 8, 6, 3
_SOFT, _HARD = 6.0, 50.0  # limits on a feature and on a rival


class Ahead(NamedTuple):
    """One for each pair of an origin and a later step."""

    features: dict[str, np.ndarray]
    plain: np.ndarray
    size: np.ndarray  # a forecast is plain + size x the network's output
    naive: np.ndarray


def least_back(forecast: Forecast) -> int:
    season = forecast.seasons[0]
    return max(_SEASONS * season, _RECENT, _STRETCHES * max(season // 2, 2))


def _mean(values: np.ndarray, otherwise: np.ndarray | float = 0.0) -> np.ndarray:
    """Along the last axis, without the NaN."""
    is_known = ~np.isnan(values)
    counts = np.count_nonzero(is_known, axis=-1)
    return np.where(counts, values.sum(axis=-1, where=is_known) / counts, otherwise)


class LookBack:
    """`past` has a row for each origin, which is its last step. Steps before the series began are NaN."""

    @np.errstate(all="ignore")
    def __init__(self, past: np.ndarray, forecast: Forecast) -> None:
        self._past, self._forecast, season = past, forecast, forecast.seasons[0]
        self._is_known = ~np.isnan(past)
        self._count = np.count_nonzero(self._is_known, axis=1)
        self._changes, level = np.abs(past[:, season:] - past[:, :-season]), _mean(np.abs(past))
        size, steps = _mean(self._changes), _mean(np.abs(np.diff(past)), level / 10)
        size = np.where(self._count >= season + max(2, season // 2), size, steps)
        self._size = np.maximum(size, steps / 100) + 1e-9 * level + 1e-100
        self._is_positive = np.nanmin(past, axis=1) > 0  # then the season multiplies, and otherwise it adds
        self._take_out_season(season)
        self._smooth(season)

    def _take_out_season(self, season: int) -> None:
        past, origins = self._past, len(self._past)
        size, is_positive = self._size[:, None], self._is_positive[:, None]
        self._slow = self._fast = np.zeros((origins, season))
        self._strength = np.zeros(origins)
        if season > 1:
            trend = self._trend(season)
            parts = np.where(is_positive, past / trend - 1, (past - trend) / size).reshape(
                origins, -1, season
            )
            is_known = ~np.isnan(parts)
            parts[~is_known] = 0
            weights = np.power.outer([_SLOW, _FAST], np.arange(parts.shape[1])[::-1])
            means = np.nan_to_num((weights @ parts) / (weights @ is_known))
            self._slow, self._fast = np.moveaxis(means - means.mean(axis=2, keepdims=True), 1, 0)
            # The season is shrunk by the share of it that noise would give.
            cycles = self._count / season
            misfit = np.square(parts - self._slow[:, None]).sum(axis=(1, 2), where=is_known)
            noise = misfit / ((cycles - 1) * season * np.minimum(cycles, 6))
            strength = np.clip(1 - noise / (np.square(self._slow).mean(axis=1) + 1e-30), 0, 1)
            self._strength = np.where(cycles > 1.2, strength, 0)
        shrunk = self._slow * self._strength[:, None]
        self._factors = np.where(is_positive, np.maximum(1 + shrunk, 0.02), 1)
        self._terms = np.where(is_positive, 0, shrunk * size)
        adjusted = (past.reshape(origins, -1, season) - self._terms[:, None]) / self._factors[:, None]
        self._adjusted = adjusted.reshape(origins, -1)

    def _trend(self, season: int) -> np.ndarray:
        """A centred moving average, which is held at its start and goes on at half its slope at the end."""
        sums = np.pad(np.nan_to_num(self._past), ((0, 0), (1, 0))).cumsum(axis=1)
        means = (
            np.where(self._is_known[:, : 1 - season], sums[:, season:] - sums[:, :-season], np.nan) / season
        )
        if season % 2 == 0:
            means = (means[:, 1:] + means[:, :-1]) / 2
        first, last = np.take_along_axis(means, np.isnan(means).argmin(axis=1)[:, None], 1), means[:, -1:]
        slope = np.nan_to_num(last - means[:, -1 - season, None]) / season / 2
        ending = last + slope * np.arange(1, season // 2 + 1)
        ending = np.where(self._is_positive[:, None], np.maximum(ending, last / 2), ending)
        return np.hstack([first.repeat(season // 2, axis=1), np.where(np.isnan(means), first, means), ending])

    def _smooth(self, season: int) -> None:
        """Levels by exponential smoothing, and lines by least squares with such weights."""
        ages = np.arange(self._past.shape[1])[::-1, None]
        self._last = self._adjusted[:, -1]
        values, is_known = np.nan_to_num(self._adjusted - self._last[:, None]), self._is_known.astype(float)
        self._weights = np.exp(np.maximum(np.log1p(-_LEVEL_RATES) * ages, -60))
        self._levels = (values @ self._weights) / (is_known @ self._weights) + self._last[:, None]
        self._level = self._levels[:, :4].mean(axis=1)
        weights = np.exp(np.maximum(np.log1p(-_TREND_RATES / max(season, 3) ** 0.5) * ages, -60))
        total = is_known @ weights
        age, square = (is_known @ (weights * ages**power) / total for power in (1, 2))
        value, product = (values @ (weights * ages**power) / total for power in (0, 1))
        self._slopes = (value * age - product) / (square - age**2 + 0.1)
        self._lines = value + self._slopes * age + self._last[:, None]
        self._drift = _mean(np.diff(self._adjusted))

    @np.errstate(all="ignore")
    def rows(self, origins: np.ndarray, ahead: np.ndarray) -> Ahead:
        season = self._forecast.seasons[0]
        phase, size = (ahead - 1) % season, self._size[origins]
        factor, term, slopes = (
            self._factors[origins, phase],
            self._terms[origins, phase],
            self._slopes[origins],
        )
        plain = (self._level[origins] + slopes[:, -1] * ahead / 2) * factor + term
        last, lines, naive = self._last[origins], self._lines[origins], self._past[origins, phase - season]
        naive = np.where(np.isnan(naive), self._past[origins, -1], naive)
        levels = (
            last,
            last + self._drift[origins] * ahead,
            self._levels[origins, 3],
            _mean(self._adjusted)[origins],
            lines[:, -1] + slopes[:, -1] * ahead,
            lines[:, 1] + slopes[:, 1] * ahead,
        )
        # These two follow a season that changes its shape.
        whole, earlier = (_mean(self._past[:, -season * count :]) for count in (1, 2))
        growth = (2 * (whole - earlier) / season)[origins]
        late = whole[origins] + growth * (ahead + season / 2) / 2
        late += self._fast[origins, phase] * np.where(self._is_positive[origins], late, size)
        grown = naive + growth * (ahead - phase + season - 1)
        rivals = zip(RIVALS, (naive, *(level * factor + term for level in levels), grown, late), strict=True)
        features = {name: np.clip((each - plain) / size, -_HARD, _HARD) for name, each in rivals}
        features |= {name: _softened(each)[origins] for name, each in self._of_origins()}
        features |= {name: _softened(each) for name, each in self._of_steps(origins, ahead, plain)}
        return Ahead(features, plain, size, naive)

    def _of_origins(self) -> Iterator[tuple[str, np.ndarray]]:
        forecast, size, count = self._forecast, self._size, self._count
        season, adjusted = forecast.seasons[0], self._adjusted
        stretch = max(season // 2, 2)
        earlier = adjusted[:, -stretch * (_STRETCHES + 1) : -stretch]
        earlier = earlier[:, earlier.shape[1] % stretch :].reshape(len(adjusted), -1, stretch)
        heights = {
            "level": self._levels,
            "line": self._lines,
            "recent": adjusted[:, : -1 - _RECENT : -1],
            "stretch": _mean(earlier, np.nan)[:, ::-1],
        }
        for name, values in heights.items():
            for number, line in enumerate((values.T - self._level) / size, 1):
                yield f"{name} {number}", line
        for number, slope in enumerate(self._slopes.T, 1):
            yield f"trend {number}", slope * forecast.steps / size / 2
        steps = np.diff(adjusted) / size[:, None]
        surprises = np.nan_to_num(steps - (self._drift / size)[:, None])
        squares, weights = np.square(surprises).sum(axis=1), self._weights[1:, 3]
        yield "drift", self._drift * forecast.steps / size / 2
        yield "highest", (np.nanmax(adjusted, axis=1) - self._level) / size / 3
        yield "lowest", (np.nanmin(adjusted, axis=1) - self._level) / size / 3
        for lag in (1, 2):
            yield f"echo {lag}", (surprises[:, lag:] * surprises[:, :-lag]).sum(axis=1) / (squares + 1e-9)
        yield "roughness", np.log(_mean(np.abs(steps)) + 0.02)
        yield (
            "late roughness",
            np.log(np.abs(surprises) @ weights / (self._is_known[:, :-1] @ weights) + 0.02),
        )
        yield "noise", np.log(np.sqrt(squares / (count - 1)) + 0.02)
        yield "rising", _mean(np.clip(1000 * steps, -1, 1))
        yield "late changes", _mean(self._changes[:, -max(season, 3) :]) / size
        yield "height", np.arcsinh(self._level / size) / 2
        yield "length", np.log(count / adjusted.shape[1])
        if season > 1:
            yield "seasonality", self._strength

    def _of_steps(
        self, origins: np.ndarray, ahead: np.ndarray, plain: np.ndarray
    ) -> Iterator[tuple[str, np.ndarray]]:
        forecast, size, level = self._forecast, self._size[origins], self._level[origins]
        season, adjusted = forecast.seasons[0], self._adjusted
        yield "far", 2 * ahead / forecast.steps - 1
        yield "near", 1 / ahead
        for number, slope in enumerate(self._slopes[origins].T, 1):
            yield f"rise {number}", slope * ahead / size / 2
        for cycle in forecast.seasons[1:]:
            span = np.minimum(-(-ahead // cycle) * cycle, adjusted.shape[1] - 1)
            then = adjusted[origins, np.minimum(ahead - span, 0) - 1]
            yield "cycle ago", (then - level) / size
            yield "cycle change", (then - adjusted[origins, -1 - span]) / size
        if season == 1:
            return
        phase, unit = (ahead - 1) % season, np.where(self._is_positive[origins], level / size, 1)
        before, own, after = (self._slow[origins, (phase + step) % season] for step in (-1, 0, 1))
        yield "season", own * unit / 2
        yield "season factor", self._factors[origins, phase] - 1
        yield "season doubt", (self._strength[origins] - 1) * own * unit
        yield "season shift", (self._fast[origins, phase] - own) * unit
        yield "season bend", (before + after - 2 * own) * unit / 4
        yield "season since", (self._slow[origins, -1] - own) * unit / 4
        yield "same phase", (phase == season - 1).astype(float)
        for number in range(2, _SEASONS + 1):
            yield f"{number} seasons ago", (self._past[origins, phase - number * season] - plain) / size
        for number in (1, 2):
            before, own, after = (
                adjusted[origins, (phase + step) % season - number * season] for step in (-1, 0, 1)
            )
            yield f"spike {number}", (own - (before + after) / 2) / size


def _softened(values: np.ndarray) -> np.ndarray:
    """What the past is too short to give is 0."""
    values = np.nan_to_num(values, posinf=1e9, neginf=-1e9)
    return values / np.sqrt(1 + np.square(values / _SOFT))


def known_features(
    past: np.ndarray, values: np.ndarray, origins: np.ndarray, ahead: np.ndarray, season: int
) -> dict[str, np.ndarray]:
    """How a known input's `values` differ from those under which the series had its level and its season."""
    weights = np.exp(np.maximum(np.log1p(-_LEVEL_RATES[3]) * np.arange(past.shape[1])[::-1], -60))
    with np.errstate(all="ignore"):
        level = np.nan_to_num(past) @ weights / (~np.isnan(past) @ weights)
    earlier = past[origins, -1], level[origins], past[origins, (ahead - 1) % season - season]
    return {name: np.nan_to_num(values - each) for name, each in zip(OF_KNOWN_INPUTS, earlier, strict=True)}
