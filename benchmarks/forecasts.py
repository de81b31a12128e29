"""A bare `train` with `forecast`, beside statsforecast's AutoETS and AutoTheta.

python benchmarks/forecasts.py FOLDER...    each has past.csv.gz and future.csv.gz: series, date and value
    --no-peers    only nnspec
    --alone N     a model for each of N series, beside the seasonal naive forecast
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import nnspec


def mase(past, future, values, season):
    """For each series, over the mean change of its past in a season."""
    changes = past.groupby("series").value.diff(season).abs().groupby(past.series).mean()
    return ((future.value - values).abs().groupby(future.series).mean() / changes).dropna()


def own_forecast(past, steps):
    """The values, the ends of their 90% intervals, and the season."""
    model = nnspec.parse(f"series by series; order by date; forecast {steps}; train").train(past)
    return (
        model.predict(past).value.to_numpy(),
        *model.interval(past),
        model.model.pipeline.forecast.seasons[0],
    )


def peer_forecast(name, past, steps, season):
    from statsforecast import models

    model = getattr(models, name)(season_length=season)
    return np.concatenate(
        [
            model.forecast(each.to_numpy(), steps)["mean"]
            for _, each in past.groupby("series", sort=False).value
        ]
    )


def timed(work, *arguments):
    started = time.process_time()
    return work(*arguments), time.process_time() - started


def together(name, past, future, steps, has_peers):
    (values, low, high, season), seconds = timed(own_forecast, past, steps)
    cells = [
        name,
        f"{mase(past, future, values, season).mean():.3f}",
        f"{seconds:.1f}",
        f"{future.value.between(low, high).mean():.1%}",
    ]
    for peer in ("AutoETS", "AutoTheta") if has_peers else ():
        values, seconds = timed(peer_forecast, peer, past, steps, season)
        cells += [f"{mase(past, future, values, season).mean():.3f}", f"{seconds:.1f}"]
    return cells


def alone(name, past, future, steps, count):
    found = []
    for series in past.series.unique()[:: max(past.series.nunique() // count, 1)]:
        known, unseen = past[past.series == series], future[future.series == series]
        values, low, high, season = own_forecast(known, steps)
        naive = np.resize(known.value.to_numpy()[-season:], steps)
        found.append(
            [
                *(mase(known, unseen, each, season).mean() for each in (values, naive)),
                unseen.value.between(low, high).mean(),
            ]
        )
    own, naive, covered = np.array(found).T
    return [
        name,
        f"{own.mean():.3f}",
        f"{naive.mean():.3f}",
        f"{np.mean(own <= naive):.0%}",
        f"{covered.mean():.1%}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--alone", type=int)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if arguments.alone:
        print("| Set | MASE | Seasonal naive | Series no worse | In the 90% interval |")
    else:
        print("| Set | MASE | CPU s | In the 90% interval | AutoETS | CPU s | AutoTheta | CPU s |")
    for folder in arguments.folders:
        past, future = (pd.read_csv(folder / f"{part}.csv.gz") for part in ("past", "future"))
        given = folder.name, past, future, int(future.groupby("series").size().max())
        cells = (
            alone(*given, arguments.alone) if arguments.alone else together(*given, not arguments.no_peers)
        )
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
