"""A bare `train` beside scikit-learn's default network: test error and seconds, over three seeds.

    python benchmarks/accuracy.py TASKS [NAME...]

TASKS holds a folder per task, with train.csv and test.csv, and a baselines.json that gives each task's
`target` and `kind` ("classes" or "quantity"), and may give the `score` of `realmlp` and `boosting`.
Error is the RMSE, or 1.01 minus the accuracy. Both sides are timed from the file to the fitted model.
"""

import argparse
import json
import time
import warnings
from pathlib import Path
from statistics import fmean, geometric_mean

import numpy as np
import pandas as pd
from sklearn.compose import TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from nnspec.dataset import prepare
from nnspec.features.encoder import Encoder
from nnspec.ir.spelling import write_name, write_text
from nnspec.kernels.forward import Forward
from nnspec.language import parse
from nnspec.train import train

SEEDS = (0, 1, 2)
SYNTHETIC = "franke"  # a noise-free function, reported apart from the real tasks


def error_of(score, task):
    return 1.01 - score if task["kind"] == "classes" else score


def run_nnspec(folder, task, seed):
    target = write_name(task["target"])
    spec = f"""
        data {write_text(str(folder / "train.csv"))}
        test {write_text(str(folder / "test.csv"))}
        outputs {target}
        column {target} {"categories" if task["kind"] == "classes" else "quantity"}
        seed {seed}
        train
    """
    started = time.perf_counter()
    outcome = train(prepare(parse(spec)))
    seconds = time.perf_counter() - started
    network, encoder, test = outcome.spec.network, Encoder(outcome.spec), outcome.dataset.test
    outputs = Forward(network, network.thetas).outputs(encoder.inputs(test, network.precision))
    scores = encoder.score(test, outputs)
    score = scores.accuracy if task["kind"] == "classes" else scores.rmse
    return error_of(score, task), seconds, outcome.choices


def run_sklearn(folder, task, seed):
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    words = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")), remainder=words
    )
    if task["kind"] == "classes":
        network = MLPClassifier(random_state=seed)
    else:
        network = TransformedTargetRegressor(MLPRegressor(random_state=seed), transformer=StandardScaler())
    started = time.perf_counter()
    rows = pd.read_csv(folder / "train.csv")
    targets = rows.pop(task["target"])
    model = make_pipeline(columns, network).fit(rows, targets)
    seconds = time.perf_counter() - started
    rows = pd.read_csv(folder / "test.csv")
    truth = rows.pop(task["target"]).to_numpy()
    predicted = model.predict(rows)
    if task["kind"] == "classes":
        return error_of(np.mean(predicted == truth), task), seconds
    return np.sqrt(np.mean((predicted - truth) ** 2)), seconds


def measure(folder, task):
    ours = [run_nnspec(folder, task, seed) for seed in SEEDS]
    theirs = [run_sklearn(folder, task, seed) for seed in SEEDS]
    return {
        "nnspec": fmean(run[0] for run in ours),
        "scikit-learn": fmean(run[0] for run in theirs),
        **{peer: error_of(task[peer]["score"], task) for peer in ("realmlp", "boosting") if peer in task},
        "nnspec s": fmean(run[1] for run in ours),
        "scikit-learn s": fmean(run[1] for run in theirs),
        "choices": "; ".join(ours[0][2]),
    }


def summarise(results):
    real = {name: row for name, row in results.items() if name != SYNTHETIC}
    for peer in ("scikit-learn", "realmlp", "boosting"):
        if ratios := [row["nnspec"] / row[peer] for row in real.values() if peer in row]:
            print(f"Error over {peer}'s, geometric mean of {len(ratios)} tasks: {geometric_mean(ratios):.3f}")
    ratio, worst = max((row["nnspec"] / row["scikit-learn"], name) for name, row in results.items())
    print(f"Largest error over scikit-learn's: {ratio:.3f} ({worst})")
    if SYNTHETIC in results:
        print(f"RMSE on {SYNTHETIC}: {results[SYNTHETIC]['nnspec']:.6f}")
    ours, theirs = (sum(row[key] for row in results.values()) for key in ("nnspec s", "scikit-learn s"))
    print(
        f"Seconds for all tasks: {ours:.1f} against scikit-learn's {theirs:.1f}, or {ours / theirs:.2f} times"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("names", nargs="*", help="only these tasks")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    tasks = json.loads((arguments.tasks / "baselines.json").read_text(encoding="utf-8"))
    columns = ("nnspec", "scikit-learn", "realmlp", "boosting", "nnspec s", "scikit-learn s")
    print(f"{'task':20}" + "".join(f"{column:>15}" for column in columns))
    results = {}
    for name in arguments.names or tasks:
        row = results[name] = measure(arguments.tasks / name, tasks[name])
        cells = "".join(f"{row[column]:15.5g}" if column in row else " " * 15 for column in columns)
        print(f"{name:20}{cells}\n    {row['choices']}", flush=True)
    summarise(results)
    fitted = 0
    for seed in range(100):
        outcome = train(prepare(parse(f"layers 2 -> 2 -> 1; data truth x1 XNOR x2; seed {seed}; train")))
        network, encoder = outcome.spec.network, Encoder(outcome.spec)
        examples = encoder.examples(outcome.dataset.train, network.precision)
        outputs = Forward(network, network.thetas).outputs(examples.inputs)
        fitted += bool(np.abs(outputs - examples.targets).max() < 0.1)
    print(f"2 -> 2 -> 1 fits XNOR on {fitted} of 100 seeds")


if __name__ == "__main__":
    main()
