"""What Dask costs per task and per sharded step, and from those an estimate of where 100 workers would pay.

    python benchmarks/cluster.py [--scheduler ADDRESS --folder SHARED]

With no address it starts two worker processes on loopback, so a real network's delays are not in the figures.
"""

import argparse
import logging
import statistics
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
from distributed import LocalCluster

import nnspec
from nnspec.dataset import prepare
from nnspec.interop.dask.running import connect
from nnspec.interop.dask.shards_learning import learn_from_shards
from nnspec.interop.dask.shards_sums import ShardSums
from nnspec.ir.network import unroll
from nnspec.ir.recipe import with_defaults
from nnspec.kernels import threads
from nnspec.kernels.backprop import Backprop
from nnspec.kernels.examples import Examples
from nnspec.tables.formats.objects import from_python
from nnspec.train.candidate import Job
from nnspec.train.methods.fitting import fit
from nnspec.train.splits import Split
from nnspec.train.trainer import starting_model

WORKERS, INPUTS, HIDDEN = 100, 50, 64
LAYERS = f"layers {INPUTS} -> {HIDDEN} tanh -> 1"
RANDOM = np.random.default_rng(0)


def median_seconds(function, repeats):
    function()
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def task_seconds(cluster, count=200):
    """Of a fit so small that sending it, scheduling it and fetching its weights are all that it costs."""
    rows = RANDOM.normal(size=(16, INPUTS + 1))
    spec = nnspec.parse(f"{LAYERS}; train gd epochs 1").spec
    split = Split(prepare(spec, from_python(rows[:, :-1], rows[:, -1])))
    recipe = replace(spec.recipe, train=with_defaults(spec.recipe.train))
    job = Job(replace(split.network, precision="float64"), recipe, split.examples("float64")[0])
    return median_seconds(lambda: list(cluster.map(fit, [job] * count)), 3) / count


def step_seconds(cluster, folder, count):
    """Of one cost and gradient over shards so small that their own sums take no time."""
    paths = [folder / f"{count}-{number}.csv" for number in range(count)]
    for path in paths:
        np.savetxt(path, RANDOM.normal(size=(16, INPUTS + 1)), delimiter=",")
    sharded = learn_from_shards(cluster, nnspec.parse(f'data "{count}-*.csv"; {LAYERS}', folder).spec, paths)
    model = starting_model(sharded.dataset)
    network = model.members[0].network
    sums, theta = ShardSums(cluster, sharded.shards, model.pipeline, network), unroll(network.thetas)
    return median_seconds(lambda: sums.sums(theta), 15)


def rows_per_second(rows=100_000):
    """Of cost and gradient, on one core."""
    threads.set_limit(1)
    network = nnspec.parse(LAYERS).model().members[0].network
    backprop = Backprop(network, Examples(RANDOM.normal(size=(rows, INPUTS)), RANDOM.random((rows, 1))))
    return rows / median_seconds(lambda: backprop.sums(unroll(network.thetas)), 5)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scheduler", help="a cluster of your own")
    parser.add_argument("--folder", help="for the shards; that cluster's workers must see it")
    settings = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=settings.folder)))
        address = settings.scheduler
        if address is None:
            private = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
            address = stack.enter_context(LocalCluster(2, 1, **private)).scheduler_address
        with connect(address) as cluster:
            task = task_seconds(cluster)
        with connect(address) as cluster:
            few, many = step_seconds(cluster, folder, 2), step_seconds(cluster, folder, 50)
    per_shard, pace = (many - few) / 48, rows_per_second()
    fixed = few - 2 * per_shard
    step = fixed + WORKERS * per_shard
    print(f"Measured, with {LAYERS}:")
    print(f"  a task             {1e3 * task:.1f} ms")
    print(f"  a sharded step     {1e3 * fixed:.1f} ms, and {1e3 * per_shard:.1f} ms more for each shard")
    print(f"  one core sums      {pace:,.0f} rows a second")
    print(f"Estimated, for {WORKERS} workers of one core, if Dask's costs were all paid one after another:")
    print(f"  a sweep keeps them busy when each fit takes over {WORKERS * task:.2g} s")
    print(f"  shards beat one core past {step * pace / (1 - 1 / WORKERS):,.0f} rows")
    print(f"  shards keep them busy half the time past {step * pace * WORKERS:,.0f} rows")


if __name__ == "__main__":
    main()
