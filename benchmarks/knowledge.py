"""Losses, constraints and curves beside their peers. Each part takes a table with the named output.

python benchmarks/knowledge.py loss FILE OUTPUT poisson|gamma|tweedie|quantile [--splits N]
python benchmarks/knowledge.py trends [--splits N]     generated tables in which each trend is true
python benchmarks/knowledge.py curves [--rows N]       beside SciPy's curve_fit with its Jacobian
"""

import argparse
import time
import warnings
from statistics import fmean

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.model_selection import train_test_split

import nnspec
from nnspec.ir.spelling import write_name

LOSSES = {  # the statement, scikit-learn's measure and LightGBM's settings
    "poisson": ("poisson", metrics.mean_poisson_deviance, {}),
    "gamma": ("gamma", metrics.mean_gamma_deviance, {}),
    "tweedie": ("tweedie 1.5", lambda y, h: metrics.mean_tweedie_deviance(y, h, power=1.5), {}),
    "quantile": ("quantile 90%", lambda y, h: metrics.mean_pinball_loss(y, h, alpha=0.9), {"alpha": 0.9}),
}
TRENDS = {  # the function of columns in -2..2, the columns that it rises with, and the noise
    "smooth": (lambda x: np.tanh(2 * x[0]) * (2 + np.sin(2 * x[2])) + np.exp(x[1]) / 2 + x[3] ** 2, 2, 0.3),
    "steps": (lambda x: np.floor(x[0]) + (x[1] > 0.5) * (1 + x[2] ** 2) + np.abs(x[3]), 2, 0.3),
    "product": (lambda x: (x[0] + 2.1) * np.sqrt(x[1] + 2) * np.log(x[2] + 4) + np.cos(2 * x[3]), 3, 0.5),
    "least": (lambda x: np.minimum(x[0], x[1]) + np.maximum(x[2], x[3]) + x[4] / 3, 5, 0.2),
    "noisy": (lambda x: x[0] + np.maximum(x[1], 0) * (x[2] > 0) + x[3] * x[4] / 2, 2, 1.5),
}
CURVES = {  # the formula, its parameters, their starts, and its value and Jacobian in NumPy
    "decay": (
        "b1 * exp(-b2 * x) + b3",
        (2.5, 1.3, 0.5),
        (1, 1, 1),
        lambda x, a, b, c: a * np.exp(-b * x) + c,
        lambda x, a, b, c: [e := np.exp(-b * x), -a * x * e, np.ones_like(x)],
    ),
    "saturation": (
        "b1 * x / (b2 + x)",
        (200, 0.7),
        (100, 1),
        lambda x, a, b: a * x / (b + x),
        lambda x, a, b: [q := x / (b + x), -a * q / (b + x)],
    ),
    "peak": (
        "b1 * exp(-((x - b2) / b3)^2) + b4",
        (3, 2.2, 0.6, 1),
        (2, 2, 1, 0.5),
        lambda x, a, b, c, d: a * np.exp(-(((x - b) / c) ** 2)) + d,
        lambda x, a, b, c, d: [
            e := np.exp(-((u := (x - b) / c) ** 2)),
            s := 2 * a * e * u / c,
            s * u,
            np.ones_like(x),
        ],
    ),
}


def loss(arguments):
    from lightgbm import LGBMRegressor

    statement, measure, settings = LOSSES[arguments.loss]
    x = pd.read_csv(arguments.file).dropna(subset=arguments.output)
    x, y = x.drop(columns=arguments.output), x[arguments.output]
    x = x.astype(dict.fromkeys(x.select_dtypes(exclude="number"), "category"))
    spec = nnspec.parse(f"outputs {write_name(arguments.output)}; loss {statement}; train")
    errors, thirds = [], []
    for seed in range(arguments.splits):
        known, unseen, targets, truth = train_test_split(x, y, random_state=seed)
        own = spec.train(known, targets).predict(unseen)
        peer = LGBMRegressor(objective=arguments.loss, verbose=-1, **settings).fit(known, targets)
        errors.append((measure(truth, own), measure(truth, peer.predict(unseen))))
        thirds.append([part.mean() for part in np.array_split((truth.to_numpy() <= own)[own.argsort()], 3)])
    print("nnspec {:.5g}, LightGBM {:.5g}".format(*np.mean(errors, axis=0)))
    if arguments.loss == "quantile":
        print(
            "under it, in each third of the predictions: {:.1%}, {:.1%}, {:.1%}".format(
                *np.mean(thirds, axis=0)
            )
        )


def trends(arguments):
    from catboost import CatBoostRegressor

    print("| Table | Rows | RMSE over the free model's | Over constrained CatBoost's |\n|---|--:|--:|--:|")
    for name, (function, count, noise) in TRENDS.items():
        for rows in (500, 5000):
            errors = []
            for seed in range(arguments.splits):
                random = np.random.default_rng(seed)
                x = random.uniform(-2, 2, (rows + 5000, 6))
                y = function(x.T) + noise * random.normal(size=len(x))
                stated = "".join(f"column x{place + 1} increasing; " for place in range(count))
                models = [nnspec.parse(f"{lines}train").train(x[:rows], y[:rows]) for lines in (stated, "")]
                peer = CatBoostRegressor(
                    monotone_constraints=[1] * count + [0] * (6 - count), verbose=0, allow_writing_files=False
                )
                models.append(peer.fit(x[:rows], y[:rows]))
                errors.append(
                    [metrics.root_mean_squared_error(y[rows:], each.predict(x[rows:])) for each in models]
                )
            own, free, theirs = map(fmean, zip(*errors, strict=True))
            print(f"| {name} | {rows:,} | {own / free:.3f} | {own / theirs:.3f} |", flush=True)


def best_time(work):
    times = []
    for _ in range(5):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def curves(arguments):
    from scipy.optimize import curve_fit

    random = np.random.default_rng(0)
    x = random.uniform(0, 4, arguments.rows)
    print("| Curve | nnspec, ms | curve_fit | Ratio |\n|---|--:|--:|--:|")
    for name, (formula, values, starts, function, jacobian) in CURVES.items():
        y = function(x, *values) + 0.1 * random.normal(size=len(x))
        lines = "".join(f"parameter b{place + 1} = {start}; " for place, start in enumerate(starts))
        spec = nnspec.parse(f"formula y = {formula}; {lines}train")

        def ours(spec=spec, y=y):
            return [each["value"] for each in spec.train({"x": x, "y": y}).parameters.values()]

        def theirs(function=function, jacobian=jacobian, y=y, starts=starts):
            return curve_fit(function, x, y, starts, jac=lambda *given: np.array(jacobian(*given)).T)[0]

        np.testing.assert_allclose(ours(), theirs(), rtol=1e-6)
        own, peer = best_time(ours), best_time(theirs)
        print(f"| {name} | {1000 * own:.0f} | {1000 * peer:.0f} | {peer / own:.1f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["loss", "trends", "curves"])
    for name in ("file", "output", "loss"):
        parser.add_argument(name, nargs="?")
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--rows", type=int, default=1_000_000)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    {"loss": loss, "trends": trends, "curves": curves}[arguments.part](arguments)


if __name__ == "__main__":
    main()
