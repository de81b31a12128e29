"""Each feature of a window, against its definition in plain NumPy."""

import numpy as np
import pytest

from nnspec.features.windows import feature_values, rolling, window_features
from nnspec.ir.columns import Column

COLUMNS = [Column(name, fill=3.0, range=(0, 1e-9)) for name in "ab"]


def defined(a, b):
    size, lag = len(a), max(len(a) // 10, 1)
    half, steps = size // 2, a[max(size // 20, 1) :] - a[: -max(size // 20, 1)]
    x, y = (a - a.mean()) / a.std(), (b - b.mean()) / b.std()
    found = {
        "a mean": a.mean(),
        "a spread": a.std(),
        "a lowest": a.min(),
        "a highest": a.max(),
        "a now": a[-1],
        "a change": a[-half:].mean() - a[-2 * half : -half].mean(),
        "a jolt": (steps * abs(steps)).sum() / (steps**2).sum(),
        "a with b": np.corrcoef(a, b)[0, 1],
        "a after b": (x[lag:] * y[:-lag] - y[lag:] * x[:-lag]).mean() / 2,
        "a 0 ago": a[-max(size // 32, 1) :].mean(),
    }
    for rows in (each for each in (1, 2, 8, 32) if 2 * each <= size):
        band = np.abs(np.convolve(a, np.repeat([1, -1], rows) / rows, "valid")).mean()
        found |= {f"a band {2 * rows}": band, f"a share {2 * rows}": band / a.std()}
    return found


@pytest.mark.parametrize("size", [2, 3, 16, 50, 100])
def test_each_feature_is_what_its_name_says(size):
    signals = np.random.default_rng(size).normal(size=(2, 333)).cumsum(axis=1)
    features, ends = window_features("ab", size), np.arange(size - 1, 333, 7)
    found = dict(
        zip(features, feature_values(list(features.values()), COLUMNS, signals, size, ends), strict=True)
    )
    for place, end in enumerate(ends):
        wanted = defined(*signals[:, end + 1 - size : end + 1])
        assert {name: found[name][place] for name in wanted} == pytest.approx(wanted, rel=1e-5, abs=1e-6)


def test_a_huge_value_leaves_no_trace_once_it_has_passed():
    values = np.append(1e30, np.arange(40.0))
    assert rolling(np.add, values, 7)[7:].tolist() == np.convolve(values[1:], np.ones(7), "valid").tolist()
