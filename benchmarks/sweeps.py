"""A sweep of 24 candidates on 5 folds, beside GridSearchCV over MLPClassifier; then two threads beside one.

    python benchmarks/sweeps.py [--epochs N] [--batch N] [--repeats N]

Both sides get scikit-learn's digits in float32, the same sizes, rates, penalties, batches and epochs, scaling
per fold, all the cores, and a refit of the winner. Each is warm. The repeats are nnspec's alone,
since GridSearchCV takes minutes; the quickest counts.
"""

import argparse
import os
import shutil
import tempfile
import time
import warnings

import numpy as np
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nnspec.api.sweep import sweep
from nnspec.kernels import threads
from nnspec.support import cache

SIZES, RATES, PENALTIES, FOLDS = (16, 32, 64, 128), (0.001, 0.003, 0.01), (0.01, 1), 5


def nnspec_sweep(X, y, settings):
    shutil.rmtree(cache.folder() / "trials", ignore_errors=True)  # or the sweep would merely resume
    spec = f"""
        layers auto -> try{SIZES} relu -> auto softmax
        regularize l2 try{PENALTIES}
        train adam rate try{RATES} batch {settings.batch} epochs {settings.epochs}
        validate {FOLDS} folds
    """
    return sweep(spec, X, y).trials[0].scores["accuracy"]


def grid_search(X, y, settings):
    network = MLPClassifier(
        batch_size=settings.batch, max_iter=settings.epochs, n_iter_no_change=settings.epochs, random_state=0
    )
    # scikit-learn divides its penalty by the batch, and nnspec by all the training rows.
    per_batch = settings.batch / (len(X) * (1 - 1 / FOLDS))
    grid = {
        "mlpclassifier__hidden_layer_sizes": [(size,) for size in SIZES],
        "mlpclassifier__learning_rate_init": RATES,
        "mlpclassifier__alpha": [penalty * per_batch for penalty in PENALTIES],
    }
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=0)
    search = GridSearchCV(make_pipeline(StandardScaler(), network), grid, cv=folds, n_jobs=threads.cores())
    return search.fit(X, y).best_score_


def timed(name, search, repeats, X, y, settings):
    search(X, y, argparse.Namespace(batch=settings.batch, epochs=1))
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        accuracy = search(X, y, settings)
        times.append(time.perf_counter() - started)
    print(f"{name:<28}{min(times):8.2f} s   best accuracy {accuracy:.2%}", flush=True)
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=100)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--repeats", type=int, default=2)
    settings = parser.parse_args()
    X, y = load_digits(return_X_y=True)
    given = X.astype(np.float32), y, settings
    warnings.simplefilter("ignore", ConvergenceWarning)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["NNSPEC_CACHE"] = scratch
        seconds, cores = {}, threads.cores()
        for count in sorted({1, min(2, cores), cores}):
            threads.set_limit(count)
            seconds[count] = timed(f"nnspec, threads: {count}", nnspec_sweep, settings.repeats, *given)
    peer = timed(f"GridSearchCV, n_jobs: {cores}", grid_search, 1, *given)
    print(f"nnspec is {peer / seconds[cores]:.1f} times as fast as GridSearchCV")
    if 2 in seconds:
        print(f"two threads are {seconds[1] / seconds[2]:.2f} times as fast as one")


if __name__ == "__main__":
    main()
