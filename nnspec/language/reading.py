"""The options after a data file's path, in a spec or on the command line -> a checked Reading."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from nnspec.diagnostics import Diagnostic, SpecError
from nnspec.ir.sources import Reading
from nnspec.ir.spelling import write_text
from nnspec.language.arguments import Arguments
from nnspec.language.tokens import Fault, Token

_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def _encoding(arguments: Arguments) -> str:
    name = arguments.value()
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        fix = 'use a name such as "utf-8", "utf-16", "cp1252" or "gbk"'
        raise Fault(f"{arguments.last} is not a text encoding", arguments.last, fix) from None
    return name


def _separator(arguments: Arguments) -> str:
    written = arguments.take("a character in quotes, `tab` or `space`", "TEXT", "WORD").plain
    separator = _NAMED_SEPARATORS.get(written.lower(), written)
    if len(separator) != 1 or separator in '"\r\n\0':
        fix = 'use one character, such as ";", or `tab` or `space`'
        raise Fault(f"{arguments.last} cannot separate cells", arguments.last, fix)
    return separator


def _decimal(arguments: Arguments) -> str:
    mark = arguments.take('"," or "." in quotes', "TEXT").plain
    if mark not in (",", "."):
        raise Fault(f"{arguments.last} is not a decimal mark", arguments.last, 'use "," or "."')
    return mark


def _arrays(arguments: Arguments) -> tuple[str, ...]:
    names = arguments.listed(arguments.name)
    if len(names) > 2 or not all(names):
        fix = "name the inputs' array and then the outputs', as in `X, y`"
        raise Fault("`arrays` takes one or two names", arguments.last, fix)
    return names


# Each is a field of Reading.
_OPTIONS: dict[str, Callable[[Arguments], Any]] = {
    "encoding": _encoding,
    "separator": _separator,
    "decimal": _decimal,
    "skip": lambda arguments: arguments.whole("`skip`", least=0),
    "sheet": Arguments.value,
    "missing": lambda arguments: arguments.listed(arguments.value),
    "arrays": _arrays,
}
_INHERITED = ("encoding", "separator", "decimal", "missing")


def reading_of(arguments: Arguments) -> Reading:
    names = arguments.options("an option of a data file", _OPTIONS)
    return Reading(**{name: _OPTIONS[name](arguments) for name in names})


def inherit(reading: Reading, data: Reading) -> Reading:
    """The options of a `test` or `validate` file, with those of `data` where it gives none."""
    return replace(reading, **{name: getattr(reading, name) or getattr(data, name) for name in _INHERITED})


def parse_reading(
    *,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    skip: int | None = None,
    sheet: str | None = None,
    missing: Sequence[str] | None = None,
    arrays: str | None = None,
) -> Reading:
    """From the values of command-line options: one spelling in each of `missing`, and `arrays` as "X,y"."""
    given: dict[str, Sequence[str | int | None]] = {
        "encoding": [encoding],
        "separator": [separator],
        "decimal": [decimal],
        "skip": [skip],
        "sheet": [sheet],
        "missing": [missing] if isinstance(missing, str) else list(dict.fromkeys(missing or ())),
        "arrays": [] if arrays is None else [name.strip() for name in arrays.split(",")],
    }
    options, faults = {}, []
    for name, values in given.items():
        tokens = [each for value in values if value is not None for each in (_COMMA, _token(value))][1:]
        try:
            if tokens:
                options[name] = _OPTIONS[name](Arguments(_token(name), tokens, "--skip 2"))
        except Fault as fault:
            faults.append(Diagnostic(f"--{name}: {fault.cause}", fix=fault.fix))
    if faults:
        raise SpecError(*faults)
    return Reading(**options)


_COMMA = Token("COMMA", ",", 0)


def _token(value: str | int) -> Token:
    return Token("TEXT", write_text(value), 0) if isinstance(value, str) else Token("NUMBER", str(value), 0)
