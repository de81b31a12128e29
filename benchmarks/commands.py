"""Each command as a whole process, on a generated table and on ones with more rows, columns or classes.

python benchmarks/commands.py [TABLE ...] [--only predict,report]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

SWEEP = """data "rows.csv"; layers auto -> try(16, 64) relu -> auto; validate 3 folds
train adam batch 128 epochs 10 rate try(0.003, 0.01)"""
TABLES = {  # rows, columns and classes
    "usual": (10_000, 20, 0),
    "rows": (100_000, 20, 0),
    "columns": (10_000, 200, 0),
    "wide": (1_000, 5_000, 0),
    "classes": (14_000, 20, 1_000),
}
COMMANDS = {
    "new": "new rows.csv -o rows.nn",
    "train": "train rows.nn",
    "eval": "eval rows.trained.nn --data rows.csv",
    "predict": "predict rows.trained.nn rows.csv -o out.csv",
    "predict --interval --flags": "predict rows.trained.nn rows.csv --interval 90% --flags -o out.csv",
    "explain": "explain rows.trained.nn rows.csv",
    "explain --row": "explain rows.trained.nn rows.csv --row 7",
    "report": "report rows.trained.nn --data rows.csv -o rows.html",
    "export to ONNX": "export rows.trained.nn -o rows.onnx",
    "export to C": "export rows.trained.nn -o rows.h",
    "sweep": "sweep sweep.nn",
}


def write_table(path, rows, columns, classes):
    """Quantities, some with blanks, three columns of labels and a date."""
    import numpy as np
    import pandas as pd

    random = np.random.default_rng(rows)
    x = random.normal(size=(rows, columns - 4)).round(3)
    labels = {f"label{count}": random.integers(count, size=rows) for count in (3, 12, 300)}
    day = random.integers(1500, size=rows)
    y = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + (x[:, 3] > 1) + np.sin(labels["label300"]) + (day % 7 == 0)
    x[:, -4:][random.random((rows, 4)) < 0.05] = np.nan
    frame = pd.DataFrame(x, columns=[f"amount{n}" for n in range(columns - 4)])
    frame = frame.assign(**{name: np.char.add("k", codes.astype(str)) for name, codes in labels.items()})
    frame = frame.assign(day=np.datetime64("2020-01-01") + day, y=(y + random.normal(0, 0.3, rows)).round(3))
    if classes:
        frame["y"] = pd.qcut(frame["y"].rank(method="first"), classes, labels=False).map("c{}".format)
    frame.to_csv(path, index=False)


def measure(words, folder):
    """Seconds, and the peak memory in MB."""
    started = time.perf_counter()
    command, quiet = [sys.executable, "-m", "nnspec", *words.split()], subprocess.DEVNULL
    process = subprocess.Popen(command, cwd=folder, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"`nnspec {words}` failed")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", help=", ".join(TABLES))
    parser.add_argument("--only", default="", help="commands besides new and train, with commas between")
    settings = parser.parse_args()
    wanted = ("new", "train", *settings.only.split(","))
    cells = {name: [] for name in COMMANDS if name.startswith(wanted)}
    tables = settings.tables or list(TABLES)
    for table in tables:
        with tempfile.TemporaryDirectory() as folder:
            with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts from its parent's
                pool.submit(write_table, Path(folder, "rows.csv"), *TABLES[table]).result()
            # A new seed each time, so that no trial is kept from an earlier sweep.
            Path(folder, "sweep.nn").write_text(f"{SWEEP}\nseed {time.time_ns() % 10**9}")
            for name, row in cells.items():
                words = COMMANDS[name].replace("--interval 90%", "") if TABLES[table][2] else COMMANDS[name]
                seconds, megabytes = measure(words, folder)
                row.append(f"{seconds:.1f} s, {megabytes:,.0f} MB")
    print("| Command |", *(f"{table} |" for table in tables))
    print("|---|" + "--:|" * len(tables))
    for name, row in cells.items():
        print(f"| `{name}` | {' | '.join(row)} |")


if __name__ == "__main__":
    main()
