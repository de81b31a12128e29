"""The arguments and options that several commands share, with those that say how a data file is read."""

import functools
import inspect
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

_READING_OPTIONS: dict[str, tuple[Any, str, str]] = {
    "encoding": (str, "NAME", "The data file's text encoding, if it is not UTF-8."),
    "separator": (str, "CHAR", "What separates its cells: a character, `tab` or `space`."),
    "decimal": (str, "CHAR", "Its decimal mark."),
    "skip": (int, "N", "How many of its first lines to pass over."),
    "sheet": (str, "NAME", "Its sheet, in a workbook."),
    "missing": (list[str], "TEXT", "How it spells a missing cell. May be repeated."),
    "arrays": (str, "X,y", "Its arrays, in a .mat or .npz file."),
}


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


def with_reading(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command --separator and its like, in place of its keyword-only parameter `reading`."""

    @functools.wraps(command)
    def wrapped(**arguments: Any) -> None:
        from nnspec.language import parse_reading  # it loads NumPy, which --help does without

        given = {name: arguments.pop(name, None) for name in _READING_OPTIONS}
        command(**arguments, reading=parse_reading(**given))

    parameters: list[inspect.Parameter] = []
    for parameter in inspect.signature(command).parameters.values():
        parameters += map(_parameter, _READING_OPTIONS) if parameter.name == "reading" else [parameter]
    wrapped.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapped.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapped


def _parameter(name: str) -> inspect.Parameter:
    kind, metavar, meaning = _READING_OPTIONS[name]
    annotation = Annotated[kind | None, typer.Option(f"--{name}", metavar=metavar, help=meaning)]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
