"""Times nnspec beside its peers, through the calls that users make: `python benchmarks/speed.py [PART ...]`.

Every ratio comes from this one run. Use a quiet machine.
"""

import argparse
import compileall
import os
import subprocess
import sys
import tempfile
from bisect import bisect_left
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import peers
from measuring import best_of_each, best_seconds, fma_peak, peak_megabytes
from threadpoolctl import threadpool_limits
from workloads import MEMBERS, OTHER_INPUTS, SMOOTH, STANDARD, Workload, drawn

import nnspec
from nnspec.kernels import threads
from nnspec.kernels.host import host

HAS_TORCH = find_spec("torch") is not None
COURSE = Workload("course", (400, 25, 10), 5000, 5000, 1)
COURSE_SPEC = "layers 400 -> 25 -> 10; weights random 0.12; regularize l2 1"
ONLY_AVX2 = {
    "NNSPEC_ISA": "avx2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
}


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(title, *columns):
    print(f"\n{title}\n")
    row(*columns)
    row("---", *["--:"] * (len(columns) - 1))


def on_best_thread_count(function, limit=threadpool_limits, **timing):
    seconds = []
    for count in {1, threads.allowed()}:
        with limit(count):
            seconds.append(best_seconds(function, **timing))
    return min(seconds)


def slow_peer_seconds(training, workload, X, y):
    """From a fifth of the epochs, since these peers take the same time for each."""
    shorter = replace(workload, epochs=max(workload.epochs // 5, 1))
    return (
        on_best_thread_count(training(shorter, X, y), rounds=1, budget=0) * workload.epochs / shorter.epochs
    )


def training_table(title, workloads, options):
    """Returns the ratios."""
    slow_peers = {"scikit-learn": peers.sklearn_training} | (
        {"PyTorch": peers.torch_training} if HAS_TORCH else {}
    )
    slow_peers = slow_peers if options.all_peers else {}
    columns = "nnspec", "JAX", *slow_peers, "Ratio", "FMA peak", "Memory, MB"
    heading(f"{title}: ms per epoch of the whole `spec.train(X, y)` call", "Workload", "Batch", *columns)
    ratios = []
    for workload in workloads:
        X, y = workload.data()
        train = partial(nnspec.parse(workload.spec()).train, X, y)
        ours, *theirs = best_of_each(train, peers.jax_training(workload, X, y))
        theirs += [workload.members * slow_peer_seconds(each, workload, X, y) for each in slow_peers.values()]
        ratios.append(min(theirs) / ours)
        times = [f"{seconds / workload.epochs * 1e3:.3g}" for seconds in (ours, *theirs)]
        share, megabytes = workload.flops / ours / options.peak, peak_megabytes(train)
        row(workload.name, workload.batch, *times, f"{ratios[-1]:.2f}", f"{share:.0%}", f"{megabytes:.1f}")
    return ratios


def training(options):
    *six, no_zeros, pixels = training_table("The six workloads", [*STANDARD, *OTHER_INPUTS], options)
    means = map(geometric_mean, (six, [*six[:4], no_zeros, six[5]], [*six[:5], pixels]))
    print(
        "\nGeometric mean: {:.2f}; with no zeros in mnist {:.2f}; with pixels in wide {:.2f}".format(*means)
    )


def shapes(options):
    ratios = training_table(f"Ten shapes drawn with seed {options.seed}", drawn(options.seed), options)
    print(f"\nGeometric mean: {geometric_mean(ratios):.2f}")


def smooth(options):
    print(f"\nGeometric mean: {geometric_mean(training_table('Smooth activations', SMOOTH, options)):.2f}")


def members(options):
    training_table("Many members, beside JAX with `vmap`", [MEMBERS], options)


def encodings(_):
    """An epoch's time is the difference between a long run and a short one, which leaves the encoding out."""
    random, rows, epochs = np.random.default_rng(0), 16_384, (1, 41)
    table = {f"x{number}": random.normal(size=rows) for number in range(20)}
    table["y"] = sum(table.values()) + random.normal(size=rows)

    def trainings(kind, count):
        cells = random.integers(count, size=rows) if kind == "labels" else random.normal(size=rows)
        column = f"column c {'categories' if kind == 'labels' else f'bins {count}'}"
        text = f"outputs y; {column}; layers auto -> 64 relu -> 64 relu -> 1; train adam batch 128 epochs"
        return [partial(nnspec.parse(f"{text} {each}").train, table | {"c": cells}) for each in epochs]

    heading(
        "One wide column beside 20 plain ones, into 64-64-1: ms per epoch",
        "Column",
        "Threads",
        "Of 8",
        "Wide",
        "Ratio",
    )
    for (kind, count), limit in product((("labels", 2_000), ("bins", 64)), sorted({1, threads.allowed()})):
        threads.set_limit(limit)
        seconds = np.reshape(best_of_each(*trainings(kind, 8), *trainings(kind, count), budget=0.1), (2, 2))
        narrow, wide = (seconds[:, 1] - seconds[:, 0]) / (epochs[1] - epochs[0]) * 1e3
        row(f"{count:,} {kind}", limit, f"{narrow:.3g}", f"{wide:.3g}", f"{wide / narrow:.2f}")
    threads.set_limit(None)


def compare(work, peer, ours, theirs):
    row(work, peer, *(f"{float(f'{each * 1e3:.3g}'):,g}" for each in (ours, theirs)), f"{theirs / ours:.2f}")


def course(_):
    import jax
    from sklearn.neural_network import MLPClassifier

    heading("The course's network, 400-25-10 in float64: ms", "Work", "Peer", "nnspec", "Peer's", "Ratio")
    X, y = COURSE.data()
    X, Y = X.astype(np.float64) / 4, np.eye(10)[y]
    spec = nnspec.parse(COURSE_SPEC)
    model = spec.model(X, y)
    in_numpy = on_best_thread_count(partial(peers.course_cost, np, model.weights, X, Y, 1.0))
    with jax.enable_x64():
        compiled, arrays = (
            jax.jit(partial(peers.course_cost, jax.numpy)),
            jax.device_put((model.weights, X, Y, 1.0)),
        )
        in_jax = best_seconds(lambda: jax.block_until_ready(compiled(*arrays)))
    ours = best_seconds(partial(model.cost_and_gradient, X, y))
    compare(
        "Cost and gradient, 5,000 rows", "NumPy" if in_numpy < in_jax else "JAX", ours, min(in_numpy, in_jax)
    )

    # With a column per class, scikit-learn minimises the course's own cost.
    estimator = MLPClassifier((25,), "logistic", solver="lbfgs", alpha=1, max_iter=100, tol=0, random_state=0)
    theirs = on_best_thread_count(partial(peers.fit_quietly, estimator, X, Y), rounds=2, budget=0)

    def lbfgs(epochs):
        return partial(nnspec.parse(f"{COURSE_SPEC}; train lbfgs epochs {epochs}").train, X, y)

    epochs = 1 + bisect_left(
        range(1, 256), True, key=lambda each: lbfgs(each)().cost(X, y) <= estimator.loss_
    )
    compare(
        f"`lbfgs` to cost {estimator.loss_:.4f}, in {epochs} epochs",
        "scikit-learn",
        best_seconds(lbfgs(epochs)),
        theirs,
    )

    if HAS_TORCH:
        ours = best_seconds(partial(spec.gradcheck, X[:100], y[:100], everything=True))
        theirs = best_seconds(peers.torch_gradcheck(model.weights, X[:100], Y[:100], 1.0), rounds=1, budget=0)
        compare("Full gradient check, 100 rows", "PyTorch", ours, theirs)


def prediction(options):
    import onnxruntime

    def session(path, count):
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = count
        return onnxruntime.InferenceSession(path, settings)

    def repeated(call, times):
        return lambda: [call() for _ in range(times)]

    columns = "20,000 rows, ms", "onnxruntime", "Ratio", "FMA peak", "One row, µs", "onnxruntime", "Ratio"
    heading("`model.outputs`, beside onnxruntime on the layers alone", "Workload", *columns)
    ratios = {20_000: [], 1: []}
    for workload in [*STANDARD, *drawn(options.seed)]:
        X, y = workload.data(20_000)
        model, cells = nnspec.parse(replace(workload, epochs=1).spec()).train(X, y), []
        graph = peers.onnx_layers(model.weights).SerializeToString()
        for rows, unit, repeats in ((20_000, 1e3, 1), (1, 1e6, 200)):
            calls = [partial(model.outputs, X[:rows])]
            calls += (
                partial(session(graph, count).run, None, {"x": X[:rows]}) for count in {1, threads.allowed()}
            )
            ours, *others = best_of_each(*(repeated(call, repeats) for call in calls), budget=0.06)
            ours, theirs = ours / repeats, min(others) / repeats
            ratios[rows].append(theirs / ours)
            cells += f"{ours * unit:.3g}", f"{theirs * unit:.3g}", f"{theirs / ours:.2f}"
            if rows > 1:
                cells.append(
                    f"{2 * rows * sum(theta.size for theta in model.weights) / ours / options.peak:.0%}"
                )
        row(workload.name, *cells)
    many, one = map(geometric_mean, ratios.values())
    print(f"\nGeometric means of the ratios: {many:.2f} on 20,000 rows and {one:.2f} on one")


def start(_):
    # Installed packages, the peer too, have their bytecode compiled.
    compileall.compile_dir(Path(nnspec.__file__).parent, quiet=1)

    def run(*command, cache=None):
        with tempfile.TemporaryDirectory() as empty:
            environment = os.environ | {"NNSPEC_CACHE": cache or empty}
            subprocess.run(command, env=environment, check=True, capture_output=True)

    heading("`nnspec run`, the whole process: ms", "Run", "Peer", "nnspec", "Peer's", "Ratio")
    program = Path(sys.executable).with_name("nnspec"), "run"
    xnor = *program, Path(__file__).parent.parent / "specs" / "xnor.nn"
    peer, theirs = (
        "A scikit-learn XOR script",
        best_seconds(partial(run, sys.executable, "-c", peers.XOR_SCRIPT)),
    )
    with tempfile.TemporaryDirectory() as kept:
        widths, spec = iter(range(3, 1000)), Path(kept, "xor.nn")

        def new_shape():
            spec.write_text(f"layers 2 -> {next(widths)} -> 1; data truth x1 XOR x2; train lbfgs")
            run(*program, spec, cache=kept)

        compare("`xnor.nn`", peer, best_seconds(partial(run, *xnor, cache=kept)), theirs)
        compare("Training XOR on a shape never run before", peer, best_seconds(new_shape), theirs)
    compare("`xnor.nn` with an empty cache", peer, best_seconds(partial(run, *xnor), rounds=2), theirs)


PARTS = {
    part.__name__: part for part in (training, shapes, smooth, members, encodings, course, prediction, start)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; the default is all"
    )
    parser.add_argument("--seed", type=int, default=0, help="draws the ten shapes")
    parser.add_argument("--all-peers", action="store_true", help="also train with scikit-learn and PyTorch")
    parser.add_argument("--avx2", action="store_true", help="keep nnspec and its training peers from AVX-512")
    options = parser.parse_args()
    # These are read as the libraries load. An inherited OPENBLAS_CORETYPE would handicap the peers' BLAS.
    wanted = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    wanted |= ONLY_AVX2 if options.avx2 else {}
    if wanted != dict(os.environ):
        sys.exit(subprocess.run([sys.executable, *sys.argv], env=wanted, check=False).returncode)
    options.peak = fma_peak()
    machine = f"{host().cpu}, {threads.allowed()} threads, {host().vector_bytes * 8}-bit vectors"
    print(f"{machine}; float32 FMA peak {options.peak / 1e9:.0f} GFLOP/s")
    for name in options.parts or PARTS:
        PARTS[name](options)


if __name__ == "__main__":
    main()
