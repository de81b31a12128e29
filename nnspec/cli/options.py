"""The arguments and options that several commands share."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer


def _limit_threads(threads: int | None) -> int | None:
    if threads is None:
        return None
    # Libraries that load later read these. Those that are loaded already have to be told.
    for library in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
        os.environ[f"{library}_NUM_THREADS"] = str(threads)
    os.environ["VECLIB_MAXIMUM_THREADS"] = os.environ["ARROW_IO_THREADS"] = str(threads)
    # These load NumPy, which --help does without.
    from threadpoolctl import threadpool_limits

    from nnspec.kernels.threads import cores, set_limit

    set_limit(threads)
    threadpool_limits(min(threads, cores()))
    if arrow := sys.modules.get("pyarrow"):
        arrow.set_cpu_count(threads)
    return threads


Specs = Annotated[
    list[Path], typer.Argument(metavar="SPEC", readable=False, help="Specs or trained models (.nn).")
]
OneSpec = Annotated[Path, typer.Argument(metavar="SPEC", help="A spec or a trained model (.nn).")]
OneModel = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A trained model, or a spec that states its weights.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one line of JSON for each spec.")]
Threads = Annotated[
    int | None,
    typer.Option("--threads", min=1, metavar="N", callback=_limit_threads, help="Use at most N threads."),
]
Data = Annotated[
    Path | None, typer.Option("--data", metavar="FILE", help="Rows to use in place of the spec's `data`.")
]
Scored = Annotated[
    Path | None, typer.Option("--data", metavar="FILE", help="Rows to score, shown as `test`.")
]
Scheduler = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="Train on the Dask cluster at this address."),
]
ModelOutput = Annotated[
    Path | None,
    typer.Option("-o", "--output", metavar="MODEL", help="Where to save. The default is NAME.trained.nn."),
]
