"""--separator, --sheet and the other options of a data file -> one `reading` argument of a command."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

_OPTIONS: dict[str, tuple[Any, str, str]] = {
    "encoding": (str, "NAME", "The data file's text encoding, if it is not UTF-8."),
    "separator": (str, "CHAR", "What separates its cells: a character, `tab` or `space`."),
    "decimal": (str, "CHAR", "Its decimal mark."),
    "skip": (int, "N", "How many of its first lines to pass over."),
    "sheet": (str, "NAME", "Its sheet, in a workbook."),
    "missing": (list[str], "TEXT", "How it spells a missing cell. May be repeated."),
    "arrays": (str, "X,y", "Its arrays, in a .mat or .npz file."),
}


def with_reading(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command these options, in the place of its keyword-only parameter `reading`."""

    @functools.wraps(command)
    def wrapped(**arguments: Any) -> None:
        from nnspec.language import parse_reading  # it loads NumPy, which --help does without

        given = {name: arguments.pop(name, None) for name in _OPTIONS}
        command(**arguments, reading=parse_reading(**given))

    parameters: list[inspect.Parameter] = []
    for parameter in inspect.signature(command).parameters.values():
        parameters += map(_parameter, _OPTIONS) if parameter.name == "reading" else [parameter]
    wrapped.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapped.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapped


def _parameter(name: str) -> inspect.Parameter:
    kind, metavar, meaning = _OPTIONS[name]
    annotation = Annotated[kind | None, typer.Option(f"--{name}", metavar=metavar, help=meaning)]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
