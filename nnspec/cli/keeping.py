"""A training's result -> a model file, at a path that was found to be safe before the training began."""

import itertools
import os
import re
import signal
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from nnspec.api.model import Model, refuse_unless_model
from nnspec.cli.tables import figure, title_of
from nnspec.diagnostics import Span, error, plural
from nnspec.evaluate.result import Result
from nnspec.ir.sources import File, Rows
from nnspec.ir.writer import recipe_statements, sources_statements
from nnspec.saving import refuse_to_overwrite

_SUFFIX = ".trained.nn"


def model_path(spec: Path) -> Path:
    """NAME.trained.nn. Going on from that gives the first of NAME.2.trained.nn, NAME.3... that is free."""
    if not spec.name.lower().endswith(_SUFFIX):
        return spec.with_name(spec.stem + _SUFFIX)
    name = re.sub(r"\.\d+$", "", spec.name[: -len(_SUFFIX)])
    paths = (spec.with_name(f"{name}.{number}{_SUFFIX}") for number in itertools.count(2))
    return next(path for path in paths if not path.exists())


def check_output(path: Path, inputs: Iterable[Path]) -> None:
    """Finds out, before any long work, that the file could not or must not be written."""
    refuse_to_overwrite(path, inputs)
    folder, place = path.resolve().parent, Span(str(path))
    if path.is_dir():
        raise error("this is a folder", place, "name a file")
    if not folder.is_dir():
        raise error(f"there is no folder {path.parent}", place, "create it, or choose another name")
    is_device = path.exists() and not path.is_file()
    if not all(os.access(each, os.W_OK) for each in (path, path if is_device else folder) if each.exists()):
        raise error("cannot write this file: Permission denied", place, "choose another name with -o")


def check_model_path(path: Path, inputs: Iterable[Path]) -> None:
    check_output(path, inputs)
    refuse_unless_model(path)


def check_other_output(path: Path, inputs: Iterable[Path]) -> None:
    """For a file that is not a model."""
    check_output(path, inputs)
    if any(each.suffix.lower() == ".nn" for each in (path, path.resolve())) and path.exists():
        raise error(
            "this is a spec or a model, so it is not overwritten", Span(str(path)), "choose another name"
        )


def save_model(result: Result, path: Path, remarks: Sequence[str] = ()) -> None:
    """`remarks` are further comments."""
    model = Model(result.evaluator.spec, [*remarks, *_comments(result)])
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)  # a second Ctrl-C must not lose the model
    try:
        model.save(path)
    finally:
        signal.signal(signal.SIGINT, handler)


def _comments(result: Result) -> list[str]:
    """With no timings and no folders, so that the same seed gives the same bytes anywhere."""
    assert result.outcome
    outcome, program = result.outcome, result.source.spec
    sources = program.sources
    for keyword in ("data", "validate", "test"):
        source = getattr(sources, keyword)
        if isinstance(source, File | Rows):
            brief = replace(source, path=Path(source.path).name) if isinstance(source, File) else None
            sources = replace(sources, **{keyword: brief})  # type: ignore[arg-type]
    lines = [
        "Trained with:",
        *_indented(sources_statements(sources)),
        *_indented(recipe_statements(program.recipe)),
    ]
    if outcome.choices:
        lines += ["nnspec chose:", *_indented(outcome.choices)]
    lines.append(outcome.stop)
    for rows, scores in result.scores.items():
        for output, own in (scores.outputs or {"": scores}).items():
            measures = (f"{title_of(name)} {figure(name, value)}" for name, value in own.measures.items())
            lines.append(
                f"{rows}{output and ', ' + output} ({plural(scores.rows, 'row')}): {', '.join(measures)}"
            )
    return lines


def _indented(statements: Iterable[str]) -> list[str]:
    return [f"  {statement}" for statement in statements]
