"""The C export against emlearn's and FANN's code for the same network: time on this machine, and
instructions and bytes on a Cortex-M0 and a Cortex-M4F.

    python benchmarks/embedded.py [--fann FOLDER]

It needs emlearn, gcc, arm-none-eabi-gcc and qemu-system-arm. FOLDER is the `src` folder of FANN 2.2, as from
`apt-get source libfann`. Every contender is built with -O2, and its answers are checked before it is timed.
QEMU counts instructions, not cycles.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import emlearn
import numpy as np
from sklearn.neural_network import MLPRegressor

import nnspec
from nnspec.sklearn import from_estimator

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
import boards

NETWORKS = [((4, 16, 1), "tanh"), ((16, 32, 32, 4), "tanh"), ((64, 128, 64, 10), "tanh")]
NETWORKS += [(sizes, "relu") for sizes, _ in NETWORKS]
ROWS = 16
BOARD = "mps2-an386"  # it runs a Cortex-M0's code too, and has room for FANN's heap
INSTRUCTIONS_PER_TICK = 40  # of its 25 MHz SysTick
FANN_DECIMAL_POINT = 12  # the most with which these networks' products fit 32 bits


class Contender(NamedTuple):
    name: str
    code: str  # defines `cell`, `rows`, `setup()`, and `run(row)`, which gives the first output
    real: str = "x"  # that output as a real number
    options: tuple[str, ...] = ()


def array(kind: str, name: str, values: np.ndarray) -> str:
    items = ", ".join(f"{value:.9e}f" if kind == "float" else str(round(value)) for value in values.ravel())
    return f"const {kind} {name}[] = {{{items}}};\n"


def ours(model: nnspec.Model, X: np.ndarray, precision: str, folder: Path) -> Contender:
    nnspec.export(model, folder / f"{precision}.h", prefix="m", precision=precision, data=X)
    is_fixed = precision == "int16"
    cells = (f"M_NUMBER_{n}({x})" if is_fixed else f"{x}f" for row in X[:ROWS] for n, x in enumerate(row))
    code = f"""#include "{precision}.h"
        typedef m_number cell;
        const cell rows[] = {{{", ".join(cells)}}};
        m_result result;
        static void setup(void) {{}}
        static cell run(const cell *row) {{ return m_predict(row, &result) ? 0 : result.values[0]; }}"""
    return Contender(f"nnspec {precision}", code, "M_VALUE_0(x)" if is_fixed else "x")


def emlearns(mlp: MLPRegressor, X: np.ndarray) -> Contender:
    activations = [mlp.activation] * (len(mlp.coefs_) - 1) + ["identity"]
    code = emlearn.net.c_generate_net_loadable(activations, mlp.coefs_, mlp.intercepts_, prefix="net")
    code += f"""\ntypedef float cell; {array("float", "rows", X[:ROWS])}
        static void setup(void) {{}}
        static cell run(const cell *row) {{
            float out[{mlp.n_outputs_}];
            return eml_net_regress(&net, row, {X.shape[1]}, out, {mlp.n_outputs_}) ? 0 : out[0];
        }}"""
    return Contender("emlearn", code, options=(f"-I{emlearn.includedir}",))


def fanns(mlp: MLPRegressor, X: np.ndarray, source: Path, is_fixed: bool) -> Contender:
    kind, one = ("int", 2**FANN_DECIMAL_POINT) if is_fixed else ("float", 1)
    sizes = [X.shape[1], *map(len, mlp.intercepts_)]
    weights = np.concatenate(
        [np.vstack(layer).T.ravel() for layer in zip(mlp.coefs_, mlp.intercepts_, strict=True)]
    )
    point = f"ann->decimal_point = {FANN_DECIMAL_POINT}; ann->multiplier = {one}; fann_update_stepwise(ann);"
    code = f"""#include "{"fixedfann" if is_fixed else "floatfann"}.c"
        typedef fann_type cell; {array(kind, "rows", X[:ROWS] * one)} {array(kind, "weights", weights * one)}
        struct fann *ann;
        static void setup(void) {{
            ann = fann_create_standard({len(sizes)}, {", ".join(map(str, sizes))});
            {point * is_fixed}
            fann_set_activation_function_hidden(ann, FANN_SIGMOID_SYMMETRIC);
            fann_set_activation_function_output(ann, FANN_LINEAR);
            fann_set_activation_steepness_hidden(ann, {one});
            fann_set_activation_steepness_output(ann, {one});
            memcpy(ann->weights, weights, sizeof weights);
        }}
        static cell run(const cell *row) {{ KEEP(weights); return fann_run(ann, (cell *)row)[0]; }}"""
    options = (f"-I{source}", f"-I{source / 'include'}", "-w")
    return Contender("FANN fixed" if is_fixed else "FANN float", code, f"x / {one}", options)


def program(contender: Contender, width: int, main: str) -> str:
    return f"""#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")
        {contender.code}
        __attribute__((noipa)) static cell predict(int row) {{ return run(rows + row * {width}); }}
        {main}"""


def on_host(contender: Contender, width: int, expected: np.ndarray, folder: Path) -> tuple[float, float]:
    """Nanoseconds for a row, at best of nine runs; and its largest error as a share of the output's range."""
    main = f"""#include <stdio.h>
        #include <time.h>
        int main(void) {{
            setup();
            for (int row = 0; row < {ROWS}; row++) {{
                const double x = predict(row);
                printf("%.9g ", {contender.real});
            }}
            double best = 1e9;
            for (int run = 0; run < 9; run++) {{
                long count = 0;
                const clock_t start = clock();
                for (; clock() - start < CLOCKS_PER_SEC / 50; count += 400)
                    for (int n = 0; n < 400; n++) predict(n % {ROWS});
                const double time = 1e9 * (clock() - start) / CLOCKS_PER_SEC / count;
                if (time < best) best = time;
            }}
            printf("%g", best);
        }}"""
    (folder / "host.c").write_text(program(contender, width, main))
    subprocess.run(["gcc", "-O2", *contender.options, "host.c", "-lm", "-o", "host"], cwd=folder, check=True)
    *answers, time = map(float, subprocess.check_output([folder / "host"]).split())
    error = np.abs(answers - expected[:ROWS]).max() / np.ptp(expected)
    assert error < 0.2, f"{contender.name} computes something else"
    return time, error


def on_core(contender: Contender, width: int, core: str, folder: Path) -> tuple[int, int, int]:
    """Instructions for a row, and the bytes of flash and of RAM that predicting adds to an empty program."""
    options = ("-O2", *contender.options)
    main = f"""#include <malloc.h>
        int main(void) {{
            volatile uint32_t *const timer = (uint32_t *)0xE000E010;
            setup();
            timer[1] = 0xFFFFFF; timer[2] = 0; timer[0] = 5;
            for (int row = 0; row < {ROWS}; row++) predict(row);
            report(0xFFFFFF - timer[2]);
            report(mallinfo().uordblks);
            return 0;
        }}"""
    boards.cross_compile(folder, program(contender, width, main), core, BOARD, *options)
    ticks, heap = boards.emulate(folder, BOARD)
    sizes = []
    for call in ("KEEP(rows)", "predict(0)"):  # FANN's code for building a network is left out, in its favour
        main = f"int main(void) {{ {call}; return 0; }}"
        boards.cross_compile(folder, program(contender, width, main), core, BOARD, *options)
        sizes.append(boards.flash_and_ram(folder))
    flash, ram = np.subtract(sizes[1], sizes[0]).tolist()
    return ticks * INSTRUCTIONS_PER_TICK // ROWS, flash, ram + heap


def fitted(sizes: tuple[int, ...], activation: str) -> tuple[MLPRegressor, np.ndarray]:
    random = np.random.default_rng(0)
    X = random.uniform(-1, 1, (500, sizes[0])).round(3)
    y = np.sin(X @ random.normal(0, 2 / sizes[0] ** 0.5, (sizes[0], sizes[-1]))).squeeze()
    with warnings.catch_warnings(action="ignore"):
        return MLPRegressor(
            hidden_layer_sizes=sizes[1:-1], activation=activation, max_iter=30, random_state=0
        ).fit(X, y), X


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--fann", type=Path, metavar="FOLDER", help="FANN's source; without it FANN is left out"
    )
    parser.add_argument("--only", default="", metavar="TEXT", help="only the rows that hold this text")
    arguments = parser.parse_args()
    print("| Network | Code | Error | PC, ns | M0 | M4F | M0 flash | M4F flash | RAM |")
    print("|---|---|--:|--:|--:|--:|--:|--:|--:|")
    for sizes, activation in NETWORKS:
        mlp, X = fitted(sizes, activation)
        model, title = from_estimator(mlp), f"{'-'.join(map(str, sizes))} {activation}"
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            contenders = [
                ours(model, X, "int16", folder),
                ours(model, X, "float32", folder),
                emlearns(mlp, X),
            ]
            if arguments.fann and activation == "tanh":  # FANN 2.2 has no relu
                contenders += [
                    fanns(mlp, X, arguments.fann.resolve(), is_fixed) for is_fixed in (False, True)
                ]
            for each in (each for each in contenders if arguments.only in f"{title} {each.name}"):
                time, error = on_host(each, sizes[0], mlp.predict(X).reshape(len(X), -1)[:, 0], folder)
                m0, m4f = (on_core(each, sizes[0], core, folder) for core in boards.CORES)
                figures = " | ".join(
                    f"{figure:,.0f}" for figure in (time, m0[0], m4f[0], m0[1], m4f[1], m4f[2])
                )
                print(f"| {title} | {each.name} | {error:.2%} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
