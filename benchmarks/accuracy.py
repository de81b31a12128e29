"""A bare `train` beside CatBoost and LightGBM at their defaults: test error and seconds.

    python benchmarks/accuracy.py TABLES [NAME...] [--recorded] [--seeds N] [--budget N]

TABLES holds a folder for each table, with train.csv and test.csv (or .csv.gz) and the target last. A
baselines.json beside them may give each table's `kind` and the peers' recorded `error` and `seconds`.
The error is the RMSE, 1 - AUC for two classes, and the log loss for more. nnspec has all the cores, and the
peers have one thread. Each is timed from the loaded table to the fitted model.
"""

import argparse
import json
import time
import warnings
from pathlib import Path
from statistics import fmean, geometric_mean

import numpy as np
import pandas as pd
from sklearn import metrics

from nnspec.dataset import prepare
from nnspec.inference.predictor import Predictor
from nnspec.ir.checks import numbers_in
from nnspec.ir.spelling import write_name, write_text
from nnspec.language import parse
from nnspec.train.trainer import train


class Table:
    def __init__(self, folder, kind):
        self.files = [next(folder.glob(f"{name}.csv*")) for name in ("train", "test")]
        known, unseen = (pd.read_csv(file) for file in self.files)
        self.x, self.rows = pd.concat([known, unseen], ignore_index=True), len(known)
        self.target = self.x.columns[-1]
        self.y = self.x.pop(self.target)
        self.words = list(self.x.select_dtypes(exclude="number"))
        self.x[self.words] = self.x[self.words].fillna("?").astype(str).astype("category")
        self.is_quantity = kind == "quantity"
        if kind is None:
            self.is_quantity = pd.api.types.is_numeric_dtype(self.y) and self.y.nunique() > 20

    def fit(self, model, **options):
        started = time.perf_counter()
        model.fit(self.x[: self.rows], self.y[: self.rows], **options)
        seconds, x, y = time.perf_counter() - started, self.x[self.rows :], self.y[self.rows :]
        if self.is_quantity:
            return {"error": metrics.root_mean_squared_error(y, model.predict(x)), "seconds": seconds}
        return {"error": class_error(y, model.predict_proba(x), model.classes_), "seconds": seconds}


def class_error(truth, chances, labels):
    if len(labels) == 2:
        return 1 - metrics.roc_auc_score(truth == labels[1], chances[:, 1])
    return metrics.log_loss(truth, chances, labels=labels)


def catboost(table, budget):
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostRegressor if table.is_quantity else CatBoostClassifier
    return table.fit(kind(thread_count=1, verbose=0, allow_writing_files=False), cat_features=table.words)


def lightgbm(table, budget):
    from lightgbm import LGBMClassifier, LGBMRegressor

    table.x.columns = [f"x{place}" for place in range(table.x.shape[1])]  # it refuses some characters
    return table.fit((LGBMRegressor if table.is_quantity else LGBMClassifier)(n_jobs=1, verbose=-1))


def mlp(table, budget):
    """scikit-learn's, with the one hidden layer that the budget allows. Its scaling is not counted."""
    from sklearn import compose, impute, neural_network, pipeline, preprocessing

    numbers = pipeline.make_pipeline(impute.SimpleImputer(strategy="median"), preprocessing.StandardScaler())
    words = preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = compose.make_column_transformer((words, table.words), remainder=numbers)
    inputs, outputs = columns.fit_transform(table.x).shape[1], 1 if table.is_quantity else table.y.nunique()
    kind = neural_network.MLPRegressor if table.is_quantity else neural_network.MLPClassifier
    width = max((budget - outputs) // (inputs + 1 + outputs), 1)
    network = kind(hidden_layer_sizes=(width,), random_state=0)
    if table.is_quantity:
        network = compose.TransformedTargetRegressor(network, transformer=preprocessing.StandardScaler())
    return table.fit(pipeline.make_pipeline(columns, network))


def nnspec(table, seed, budget):
    target, (data, test) = write_name(table.target), (write_text(str(file)) for file in table.files)
    kind = "quantity" if table.is_quantity else "categories"
    lines = [f"data {data}", f"test {test}", f"outputs {target}", f"column {target} {kind}", f"seed {seed}"]
    dataset = prepare(parse("\n".join([*lines, f"budget {budget} weights" if budget else "", "train"])))
    started, started_cpu = time.perf_counter(), time.process_time()
    model = train(dataset).model
    seconds, cpu = time.perf_counter() - started, time.process_time() - started_cpu
    predictor, truth = Predictor(model), table.y[table.rows :]
    outputs, result = (
        predictor.outputs(dataset.test),
        {"seconds": seconds, "cpu": cpu, "size": numbers_in(model)},
    )
    if table.is_quantity:
        return result | {"error": metrics.root_mean_squared_error(truth, predictor.encoder.values(outputs))}
    [(labels, chances)] = predictor.encoder.class_scores(outputs).values()
    order, truth = np.argsort(labels), pd.read_csv(table.files[1], dtype=str)[table.target]
    wrong = np.mean(np.array(labels)[chances.argmax(axis=1)] != truth)
    return result | {"error": class_error(truth, chances[:, order], np.array(labels)[order]), "wrong": wrong}


def summarise(results, peers):
    for peer in peers:
        rows = {name: row for name, row in results.items() if peer in row}
        if not rows:
            continue
        ratios = {name: row["nnspec"]["error"] / row[peer]["error"] for name, row in rows.items()}
        worst, wins = max(ratios, key=ratios.get), sum(ratio < 1 for ratio in ratios.values())
        print(f"Error over {peer}'s: {geometric_mean(ratios.values()):.3f} in geometric mean, ", end="")
        print(f"{wins} wins in {len(rows)}, at worst {ratios[worst]:.3f} ({worst})")
        slowest = max(rows, key=lambda name: rows[name][peer]["seconds"])
        for left_out in (None, slowest):
            kept = [row for name, row in rows.items() if name != left_out]
            wall, cpu = (sum(row["nnspec"][key] for row in kept) for key in ("seconds", "cpu"))
            theirs = sum(row[peer]["seconds"] for row in kept)
            label = f"without {left_out}, its slowest" if left_out else "in all"
            print(f"  Seconds {label}: {wall:.0f} ({cpu:.0f} of CPU) against {theirs:.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", type=Path)
    parser.add_argument("names", nargs="*", help="only these tables")
    parser.add_argument("--recorded", action="store_true", help="run no peer; take baselines.json's figures")
    parser.add_argument("--seeds", type=int, default=1, help="average nnspec over this many")
    parser.add_argument("--budget", type=int, help="limit nnspec, and add scikit-learn's MLP of that size")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    listed = arguments.tables / "baselines.json"
    baselines = json.loads(listed.read_text(encoding="utf-8")) if listed.exists() else {}
    peers, results = {"catboost": catboost, "lightgbm": lightgbm}, {}
    peers = {"mlp": mlp} | peers if arguments.budget else peers
    headings = ("nnspec", *peers, "nnspec s", "CPU s", *(f"{peer} s" for peer in peers), "numbers", "wrong")
    print(f"{'table':20}" + "".join(f"{heading:>11}" for heading in headings))
    for name in arguments.names or sorted(each.name for each in arguments.tables.iterdir() if each.is_dir()):
        known = baselines.get(name, {})
        table = Table(arguments.tables / name, known.get("kind"))
        runs = [nnspec(table, seed, arguments.budget) for seed in range(arguments.seeds)]
        row = results[name] = {"nnspec": {key: fmean(run[key] for run in runs) for key in runs[0]}}
        for peer, run in peers.items():
            if peer == "mlp" or not arguments.recorded:
                row[peer] = run(table, arguments.budget)
            elif peer in known:
                row[peer] = known[peer]
        own, theirs = row["nnspec"], [row.get(peer, {}) for peer in peers]
        cells = [own["error"], *(each.get("error") for each in theirs), own["seconds"], own["cpu"]]
        cells += [*(each.get("seconds") for each in theirs), own["size"], own.get("wrong")]
        print(
            f"{name:20}" + "".join(" " * 11 if each is None else f"{each:11.5g}" for each in cells),
            flush=True,
        )
    summarise(results, peers)


if __name__ == "__main__":
    main()
