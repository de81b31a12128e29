"""The options after a data file's path, in a spec or on the command line -> a checked Reading."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from nnspec.ir.sources import Reading
from nnspec.ir.spelling import write_text
from nnspec.language.grammar import Node
from nnspec.language.tokens import Fault, Token
from nnspec.language.values import distinct, options_of, text_of, whole_of
from nnspec.support.diagnostics import Diagnostic, SpecError

_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def _encoding(name: Token) -> str:
    try:
        "a".encode(name.plain)
    except (LookupError, ValueError):
        fix = 'use a name such as "utf-8", "utf-16", "cp1252" or "gbk"'
        raise Fault(f"{name} is not a text encoding", name, fix) from None
    return name.plain


def _separator(written: Token) -> str:
    separator = _NAMED_SEPARATORS.get(written.plain.lower(), written.plain)
    if len(separator) != 1 or separator in '"\r\n\0':
        fix = 'use one character, such as ";", or `tab` or `space`'
        raise Fault(f"{written} cannot separate cells", written, fix)
    return separator


def decimal_of(mark: Token) -> str:
    if mark.plain not in (",", "."):
        raise Fault(f"{mark} is not a decimal mark", mark, 'use "," or "."')
    return mark.plain


def _arrays(*tokens: Token) -> tuple[str, ...]:
    names = distinct(tokens, text_of)
    if len(names) > 2 or not all(names):
        fix = "name the inputs' array and then the outputs', as in `X, y`"
        raise Fault("`arrays` takes one or two names", tokens[-1], fix)
    return names


# A field of Reading -> how the values after its keyword are read.
_FIELDS: dict[str, Callable[..., Any]] = {
    "encoding": _encoding,
    "separator": _separator,
    "decimal": decimal_of,
    "skip": lambda count: whole_of(count, "`skip`", least=0),
    "sheet": text_of,
    "missing": lambda *words: distinct(words, text_of),
    "arrays": _arrays,
}
_INHERITED = ("encoding", "separator", "decimal", "missing")


def reading_of(options: Iterable[Node]) -> Reading:
    return Reading(**{name.word: _FIELDS[name.word](*values) for name, values in options_of(options)})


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
        try:
            if tokens := [_token(value) for value in values if value is not None]:
                options[name] = _FIELDS[name](*tokens)
        except Fault as fault:
            faults.append(Diagnostic(f"--{name}: {fault.cause}", fix=fault.fix or "write it like `--skip 2`"))
    if faults:
        raise SpecError(*faults)
    return Reading(**options)


def _token(value: str | int) -> Token:
    if isinstance(value, str):
        return Token.of("TEXT", write_text(value), 0)
    return Token.of("NUMBER", str(value), 0)
