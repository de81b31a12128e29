"""Generated series and sensor logs."""

import numpy as np
import pandas as pd


def sales(stores=8, months=72, seed=0):
    random, month = np.random.default_rng(seed), np.arange(months)
    dates = pd.date_range("2015-01-01", periods=months, freq="MS")
    season = 1 + 0.3 * np.sin(month * np.pi / 6)
    amounts = (
        10 ** random.uniform(1, 5) * (1 + month / 100) * season * random.normal(1, 0.05, months)
        for _ in range(stores)
    )
    parts = [pd.DataFrame({"store": f"s{n}", "date": dates, "sales": own}) for n, own in enumerate(amounts)]
    return pd.concat(parts, ignore_index=True)


def gestures(recordings=24, rows=300, seed=0):
    """Only the speed of the wave tells the gesture."""
    random, t, parts = np.random.default_rng(seed), np.arange(rows), []
    for number in range(recordings):
        name, speed = [("slow", 0.25), ("brisk", 0.5), ("fast", 1.1)][number % 3]
        x, y = (
            random.uniform(0.5, 2) * np.sin(speed * t + random.uniform(0, 7)) + random.normal(0, 0.1, rows)
            for _ in "xy"
        )
        parts.append(
            pd.DataFrame({"take": number, "t": t, "x": x.round(3), "y": (y + 50).round(3), "gesture": name})
        )
    return pd.concat(parts, ignore_index=True)
