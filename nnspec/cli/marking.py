"""A class's specs + a key's expectations -> a row of marks for each."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import typer

from nnspec import language
from nnspec.cli.batch import expand, or_failure
from nnspec.cli.failures import FINE, Failure
from nnspec.cli.rendering.results import mark, status_of
from nnspec.cli.rendering.terminal import joined, say, section, styled, table
from nnspec.diagnostics import Span, error
from nnspec.evaluate.result import Result
from nnspec.ir.expectations import Expectation, ExpectCost, ExpectMeasure
from nnspec.ir.sources import File
from nnspec.ir.spec import Spec
from nnspec.ir.writer import expect_statement


def read_key(path: Path) -> Spec:
    key = language.load(path)
    if key.expectations:
        return key
    raise error("this key has no `expect` lines", Span(str(path)), "add one, such as `expect 0 1 -> 1`")


def with_rows_of(key: Spec, spec: Spec) -> Spec:
    """A key's figures are about its rows: its test file always, and its data where the spec has none."""
    if not any(isinstance(each, ExpectMeasure | ExpectCost) for each in key.expectations):
        return spec
    data, test = (
        replace(each, path=str((key.folder / each.path).absolute())) if isinstance(each, File) else each
        for each in (key.sources.data, key.sources.test)
    )
    own = spec.sources
    sources = replace(own, data=own.data or data, test=test if isinstance(test, File) else own.test or test)  # type: ignore[arg-type]
    return replace(spec, sources=sources)


def submissions(specs: Sequence[Path], key: Path) -> list[Path]:
    """Without the key, which a wildcard may have matched. Given alone, it is checked against itself."""
    paths = expand(specs)
    return [path for path in paths if path.resolve() != key.resolve()] or paths


def mark_class(
    paths: Sequence[Path], key: Sequence[Expectation], result_of: Callable[[Path], Result]
) -> NoReturn:
    rows, remarks, statuses = [], [], []
    for path in paths:
        result = or_failure(result_of, path)
        if isinstance(result, Failure):
            result.show()
            status, marks = result.status, [*["-"] * len(key), f"0/{len(key)}"]
            remark = f"error: {result.diagnostics[0].cause}"
        elif result.interrupted:
            raise KeyboardInterrupt
        else:
            passes = [verdict.ok for verdict in result.verdicts[-len(key) :]]
            status, marks = status_of(result), [*map(mark, passes), f"{sum(passes)}/{len(key)}"]
            remark = _remark(result, len(key))
        rows.append([str(path), *marks])
        remarks.append(remark)
        statuses.append(status)
    numbers = [str(number + 1) for number in range(len(key))]
    heading, *lines = table([["spec", *numbers, "mark"], *rows])
    lines = [joined(line, remark and f"  {remark}") for line, remark in zip(lines, remarks, strict=True)]
    say(*section("Key", [f"{n}  {expect_statement(each)}" for n, each in zip(numbers, key, strict=True)]))
    say(
        *section("Marks", [heading, *lines]),
        styled(f"{statuses.count(FINE):,} of {len(paths):,} pass", bold=True),
    )
    raise typer.Exit(max(statuses))


def _remark(result: Result, count: int) -> str:
    """On the first failure. The key's `count` verdicts come after the spec's own."""
    own, keyed = result.verdicts[:-count], result.verdicts[-count:]
    remarks = [f"for {number}, found: {each.found}" for number, each in enumerate(keyed, 1) if not each.ok]
    remarks += [f"its own `{expect_statement(each.expectation)}` fails" for each in own if not each.ok]
    return remarks[0] if remarks else ""
