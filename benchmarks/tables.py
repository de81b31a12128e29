"""Reading and encoding a mixed table, beside pandas with a scikit-learn ColumnTransformer.

    python benchmarks/tables.py [--rows N] [--repeats N]

The table is generated: 12 columns of decimals, 3 of whole numbers, 4 of categories and a label, with some
cells missing. Each side goes from the CSV file to a dense float32 matrix, filled, scaled and one-hot, with
the missing cells marked, in a process of its own. The time is the best of the repeats and leaves out imports;
the memory is the peak.
"""

import argparse
import importlib
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

CATEGORY_COUNTS = (2, 4, 8, 12)
TARGET_SPEEDUP = 2


def generate(path, rows):
    import pyarrow as pa
    from pyarrow import csv

    random = np.random.default_rng(0)

    def with_gaps(values, index):
        return pa.array(values, mask=random.random(rows) < (0.02 if index % 3 == 0 else 0))

    columns = {f"measure{n}": with_gaps(random.normal(n, 1 + n, rows).round(3), n) for n in range(12)}
    columns |= {f"count{n}": random.poisson(10**n, rows) for n in range(3)}
    for n, count in enumerate(CATEGORY_COUNTS):
        words = np.array([f"kind_{letter}" for letter in "abcdefghijkl"[:count]])
        columns[f"group{n}"] = with_gaps(random.choice(words, rows), n)
    columns["label"] = random.choice(["no", "yes"], rows)
    csv.write_csv(pa.table(columns), path, csv.WriteOptions(quoting_style="none"))


def nnspec_side():
    from nnspec.dataset import fit_pipeline, prepare
    from nnspec.features.encoder import Encoder
    from nnspec.language import parse

    importlib.import_module("pyarrow.csv")  # nnspec would import it only once the clock has started

    def encode(path):
        dataset = prepare(parse(f'data "{path.name}"', folder=path.parent))
        pipeline, network, *_ = fit_pipeline(dataset)
        # Training takes a column of categories as one cell, where pandas must spread it over its units.
        return len(Encoder(pipeline, network.layers[-1]).features(dataset.train, "float32")), network.inputs

    return encode


def pandas_side():
    import pandas as pd
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    def encode(path):
        frame = pd.read_csv(path)
        pd.factorize(frame.pop("label"), sort=True)
        numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
        words = make_pipeline(
            SimpleImputer(strategy="constant"), OneHotEncoder(sparse_output=False, dtype=np.float32)
        )
        transformer = make_column_transformer(
            (numbers, make_column_selector(dtype_include="number")),
            (words, make_column_selector(dtype_exclude="number")),
        )
        return transformer.fit_transform(frame).astype(np.float32).shape

    return encode


SIDES = {"nnspec": nnspec_side, "pandas": pandas_side}


def measure(side, path):
    encode = SIDES[side]()
    started = time.perf_counter()
    shape = encode(path)
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"seconds": seconds, "megabytes": peak / 1e6, "shape": shape}


def in_own_process(*arguments):
    command = [sys.executable, __file__, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def compare(rows, repeats):
    best = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        # A child inherits its parent's peak memory, so this process never holds the table.
        in_own_process("--step", "generate", "--file", path, "--rows", rows)
        print(f"{rows:,} rows, 20 columns, {path.stat().st_size / 1e6:.0f} MB")
        for side in SIDES:
            runs = [json.loads(in_own_process("--step", side, "--file", path)) for _ in range(repeats)]
            best[side] = run = min(runs, key=lambda run: run["seconds"])
            print(f"{side:8}{run['seconds']:7.2f} s{run['megabytes']:7.0f} MB   matrix {run['shape']}")
    ours, theirs = best["nnspec"], best["pandas"]
    speedup, memory = theirs["seconds"] / ours["seconds"], ours["megabytes"] / theirs["megabytes"]
    print(f"nnspec is {speedup:.1f} times as fast, in {memory:.2f} of the memory")
    return ours["shape"] == theirs["shape"] and speedup >= TARGET_SPEEDUP and memory <= 1


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--step", choices=["generate", *SIDES], help=argparse.SUPPRESS)
    parser.add_argument("--file", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step == "generate":
        generate(options.file, options.rows)
    elif options.step:
        print(json.dumps(measure(options.step, options.file)))
    elif not compare(options.rows, options.repeats):
        sys.exit(
            f"the target is {TARGET_SPEEDUP} times as fast in no more memory, with matrices of one shape"
        )


if __name__ == "__main__":
    main()
