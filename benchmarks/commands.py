"""Each command as a whole process, on a generated table and on one ten times as long.

python benchmarks/commands.py [--rows 10000] [--only predict,report]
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


def write_table(path, rows):
    """Sixteen quantities, some with blanks, three columns of labels and a date."""
    import numpy as np
    import pandas as pd

    random = np.random.default_rng(rows)
    x = random.normal(size=(rows, 16)).round(3)
    labels = {f"label{count}": random.integers(count, size=rows) for count in (3, 12, 300)}
    day = random.integers(1500, size=rows)
    y = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + (x[:, 3] > 1) + np.sin(labels["label300"]) + (day % 7 == 0)
    x[:, 12:][random.random((rows, 4)) < 0.05] = np.nan
    frame = pd.DataFrame(x, columns=[f"amount{n}" for n in range(16)])
    frame = frame.assign(**{name: np.char.add("k", codes.astype(str)) for name, codes in labels.items()})
    frame = frame.assign(day=np.datetime64("2020-01-01") + day, y=(y + random.normal(0, 0.3, rows)).round(3))
    frame.to_csv(path, index=False)


def measure(words, folder):
    """Seconds, and the peak memory in MB."""
    started = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "nnspec", *words.split()], cwd=folder, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"`nnspec {words}` failed")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--only", default="", help="commands besides new and train, with commas between")
    settings = parser.parse_args()
    wanted = ("new", "train", *settings.only.split(","))
    cells = {name: [] for name in COMMANDS if name.startswith(wanted)}
    sizes = settings.rows, 10 * settings.rows
    for rows in sizes:
        with tempfile.TemporaryDirectory() as folder:
            with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts from its parent's
                pool.submit(write_table, Path(folder, "rows.csv"), rows).result()
            # A new seed each time, so that no trial is kept from an earlier sweep.
            Path(folder, "sweep.nn").write_text(f"{SWEEP}\nseed {time.time_ns() % 10**9}")
            for name, row in cells.items():
                seconds, megabytes = measure(COMMANDS[name], folder)
                row += f"{seconds:.1f}", f"{megabytes:.0f}"
    print("| Command |", *(f"{rows:,} rows, s | MB |" for rows in sizes))
    print("|---|--:|--:|--:|--:|")
    for name, row in cells.items():
        print(f"| `{name}` | {' | '.join(row)} |")


if __name__ == "__main__":
    main()
