"""90% intervals of a bare `train` beside CatBoost's quantile loss: coverage and mean width on test rows.

    python benchmarks/intervals.py TABLES [NAME...] [--models FOLDER]

TABLES holds a folder per table, with train.csv.gz and test.csv.gz and the target last, and a baselines.json
that gives each one's `kind`. Models in FOLDER are used as they are, and the missing ones are saved there.
CatBoost is fitted at its defaults with MultiQuantile. Its intervals cover too little, so they are also shown
conformalised: fitted on four fifths of the rows, and widened until they hold 90% of the other fifth.
"""

import argparse
import json
import warnings
from pathlib import Path
from statistics import fmean, geometric_mean

import numpy as np
import pandas as pd
from catboost import CatBoostRegressor

import nnspec
from nnspec.ir.spelling import write_name

LEVEL = 0.9


def nnspec_model(folder, target, saved):
    if saved and saved.exists():
        return nnspec.load(saved).model()
    name = write_name(target)
    model = nnspec.parse(
        f'data "train.csv.gz"; outputs {name}; column {name} quantity; train', folder
    ).train()
    if saved:
        model.save(saved)
    return model


def catboost_bounds(rows, targets, *others):
    words = list(rows.select_dtypes(exclude="number"))
    rows, *others = (each.fillna(dict.fromkeys(words, "")) for each in (rows, *others))
    loss = f"MultiQuantile:alpha={(1 - LEVEL) / 2:g},{(1 + LEVEL) / 2:g}"
    model = CatBoostRegressor(
        loss_function=loss, cat_features=words, verbose=False, allow_writing_files=False
    )
    model.fit(rows, targets)
    return [model.predict(each).T for each in others]


def conformalised_bounds(rows, targets, test):
    held = np.random.default_rng(0).permutation(len(rows)) < len(rows) // 5
    (low, high), bounds = catboost_bounds(rows[~held], targets[~held], rows[held], test)
    margin = np.quantile(np.maximum(low - targets[held], targets[held] - high), LEVEL, method="weibull")
    return bounds[0] - margin, bounds[1] + margin


def measure(folder, saved):
    """Each method's coverage and mean width."""
    rows, test = (pd.read_csv(folder / f"{part}.csv.gz") for part in ("train", "test"))
    target = rows.columns[-1]
    targets, truth = rows.pop(target).to_numpy(), test.pop(target).to_numpy()
    bounds = (
        nnspec_model(folder, target, saved).interval(test, LEVEL),
        catboost_bounds(rows, targets, test)[0],
        conformalised_bounds(rows, targets, test),
    )
    return [(np.mean((low <= truth) & (truth <= high)), np.mean(high - low)) for low, high in bounds]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--models", type=Path)
    given = parser.parse_args()
    kinds = json.loads((given.tables / "baselines.json").read_text())
    warnings.simplefilter("ignore", nnspec.DataWarning)
    print("| Table | nnspec covers | CatBoost covers | Width ratio | Conformalised covers | Width ratio |")
    print("|---|--:|--:|--:|--:|--:|")
    line, found = "| {} | {:.1%} | {:.1%} | {:.2f} | {:.1%} | {:.2f} |", []
    for name in given.names or [name for name, table in kinds.items() if table["kind"] == "quantity"]:
        saved = given.models and given.models / f"{name}.trained.nn"
        (ours, width), (plain, plain_width), (widened, widened_width) = measure(given.tables / name, saved)
        found.append((ours, plain, width / plain_width, widened, width / widened_width))
        print(line.format(name, *found[-1]), flush=True)
    means = fmean, fmean, geometric_mean, fmean, geometric_mean
    print(
        line.format("Mean", *(mean(each) for mean, each in zip(means, zip(*found, strict=True), strict=True)))
    )


if __name__ == "__main__":
    main()
