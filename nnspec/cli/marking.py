"""A class's specs + a key -> a row of marks for each. They run in a process that can be ended."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn

import typer

from nnspec import language
from nnspec.cli.batch import Answer, each_spec, expand, or_failure
from nnspec.cli.failures import FAILED, FINE, Failure
from nnspec.cli.rendering.results import mark, result_lines, status_of, verdict_line
from nnspec.cli.rendering.terminal import joined, say, section, shortened, styled, table
from nnspec.cli.running import run_spec
from nnspec.course.marking.marks import Key, RuleBroken
from nnspec.ir.expectations import ExpectGradients
from nnspec.ir.writer import expect_statement
from nnspec.results import driver
from nnspec.results.expectations import Verdict
from nnspec.support.diagnostics import SpecError, TrainingError, error

# Forking spares each marking the imports, but is safe on Linux alone.
_PROCESSES: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
_LONGEST_REMARK = 200


@dataclass(frozen=True)
class Marked:
    status: int
    passes: list[bool]  # for each of the key's lines
    remark: str  # on the first failure
    lines: list[str]
    found: dict[str, Any]  # for JSON


def mark_specs(
    specs: Sequence[Path], key_path: Path, as_json: bool, seconds: float, scheduler: str | None
) -> NoReturn:
    key, paths = Key(language.load(key_path)), expand(specs)
    if scheduler and key.dataset:
        raise error("a key's rows are checked on this machine", fix="leave out --scheduler")
    # A wildcard may have matched the key. Given alone, it is checked against itself.
    paths = [path for path in paths if os.path.realpath(path) != os.path.realpath(key_path)] or paths
    is_class = len(paths) > 1 and not as_json
    with closing(_Marker(key_path, scheduler, seconds, wants_lines=not (is_class or as_json))) as marker:
        if is_class:
            _show_class(paths, key, marker)

        def answer(path: Path) -> Answer:
            marked = marker.mark(path)
            return Answer(lambda: marked.lines, lambda: marked.found, marked.status)

        each_spec(paths, answer, as_json)


def _show_class(paths: Sequence[Path], key: Key, marker: "_Marker") -> NoReturn:
    rows, remarks, statuses, count = [], [], [], len(key.expectations)
    for path in paths:
        marked = or_failure(marker.mark, path)
        if isinstance(marked, Failure):
            marked.show()
            marked = Marked(marked.status, [], f"error: {marked.diagnostics[0].cause}", [], {})
        marks = list(map(mark, marked.passes)) or ["-"] * count
        rows.append([str(path), *marks, f"{sum(marked.passes)}/{count}"])
        remarks.append(shortened(marked.remark, _LONGEST_REMARK))
        statuses.append(marked.status)
    numbers = [str(number + 1) for number in range(count)]
    heading, *lines = table([["spec", *numbers, "mark"], *rows])
    lines = [joined(line, remark and f"  {remark}") for line, remark in zip(lines, remarks, strict=True)]
    listed = [f"{n}  {expect_statement(each)}" for n, each in zip(numbers, key.expectations, strict=True)]
    say(*section("Key", listed + [f"forbid {', '.join(key.spec.forbidden)}"] * bool(key.spec.forbidden)))
    say(
        *section("Marks", [heading, *lines]),
        styled(f"{statuses.count(FINE):,} of {len(paths):,} pass", bold=True),
    )
    raise typer.Exit(max(statuses))


class _Marker:
    """One process marks answer after answer, and a new one takes over from one that hangs or dies."""

    def __init__(self, key: Path, scheduler: str | None, seconds: float, wants_lines: bool) -> None:
        self._arguments, self._seconds = (key, scheduler, wants_lines), seconds
        self._running: tuple[Any, Connection] | None = None

    def mark(self, path: Path) -> Marked:
        if self._running is None:
            ours, theirs = _PROCESSES.Pipe()
            process = _PROCESSES.Process(target=_serve, args=(theirs, *self._arguments), daemon=True)
            process.start()
            theirs.close()
            self._running = process, ours
        pipe, cause = self._running[1], "it took more memory than there is"
        with suppress(EOFError, OSError):
            pipe.send(path)
            if pipe.poll(self._seconds):
                if isinstance(reply := pipe.recv(), Marked):
                    return reply
                raise (
                    TrainingError(reply.diagnostics[0].cause)
                    if reply.status == FAILED
                    else SpecError(*reply.diagnostics)
                )
            cause = f"it did not finish in {self._seconds:g} seconds (--time-limit)"
        self.close()
        raise TrainingError(cause)

    def close(self) -> None:
        if self._running:
            (process, pipe), self._running = self._running, None
            process.kill()
            process.join()
            pipe.close()


def _serve(pipe: Connection, key_path: Path, scheduler: str | None, wants_lines: bool) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent takes Ctrl-C, and ends this process
    threading.Thread(target=_end_with_parent, daemon=True).start()
    key = Key(language.load(key_path))
    _limit_memory()
    while True:
        pipe.send(or_failure(partial(_marked, key, scheduler, wants_lines), pipe.recv()))


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _limit_memory() -> None:
    """To half of the machine's, so that a huge answer meets an error before the machine swaps."""
    if sys.platform == "linux":
        import resource

        held = int(Path("/proc/self/statm").read_text().split()[5])  # pages of data, as the limit counts them
        most = (held + os.sysconf("SC_PHYS_PAGES") // 2) * resource.getpagesize()
        with suppress(ValueError):  # a lower limit is in force
            resource.setrlimit(resource.RLIMIT_DATA, (most, most))


def _marked(key: Key, scheduler: str | None, wants_lines: bool, path: Path) -> Marked:
    spec = language.load(path)
    gradients = [each for each in key.expectations if isinstance(each, ExpectGradients)]
    try:
        if key.spec.forbidden:
            key.refuse_forbidden(list(_keywords(path)))
        dataset = key.dataset_for(spec)
        if scheduler:
            result = run_spec(spec, gradients, scheduler)
        else:
            result = driver.run(dataset, spec.recipe.train is not None, gradients)
        result = key.judged(result)
    except RuleBroken as broken:
        return _unmarked(key, str(broken))
    own = len(spec.expectations)
    keyed = result.verdicts[own:]
    remarks = [f"for {number}, found: {each.found}" for number, each in enumerate(keyed, 1) if not each.ok]
    remarks += [
        f"its own `{expect_statement(each.expectation)}` fails"
        for each in result.verdicts[:own]
        if not each.ok
    ]
    lines = result_lines(result) if wants_lines else []
    passes = [each.ok for each in keyed]
    return Marked(status_of(result), passes, next(iter(remarks), ""), lines, result.as_dict())


def _keywords(path: Path) -> Iterator[str]:
    for statement in language.candidates(language.read_spec(path)).syntax.statements:
        yield statement.keyword.word
        if statement.keyword.word == "member":
            yield from (each.keyword.word for each in statement.in_block())


def _unmarked(key: Key, rule: str) -> Marked:
    failed = [Verdict(each, False, rule) for each in key.expectations]
    lines = [
        *section("Expectations", list(map(verdict_line, failed))),
        joined(mark(False), f"  no marks: {rule}"),
    ]
    found = {"ok": False, "broken_rule": rule, "expectations": [each.as_dict() for each in failed]}
    return Marked(FAILED, [False] * len(failed), f"no marks: {rule}", lines, found)
