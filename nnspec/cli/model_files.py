"""A training's result -> a model file, at a path that was found to be safe before the training began."""

import itertools
import re
import signal
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from nnspec.api.model import Model, refuse_unless_model
from nnspec.cli.output_files import check_output
from nnspec.ir.sources import File, Rows
from nnspec.ir.writer import recipe_statements, sources_statements
from nnspec.report.summary import figure, title_of
from nnspec.results.result import Result
from nnspec.support.wording import plural

_SUFFIX = ".trained.nn"


def model_path(spec_file: Path) -> Path:
    """NAME.trained.nn. Going on from that gives the first of NAME.2.trained.nn, NAME.3... that is free."""
    if not spec_file.name.lower().endswith(_SUFFIX):
        return spec_file.with_name(spec_file.stem + _SUFFIX)
    name = re.sub(r"\.\d+$", "", spec_file.name[: -len(_SUFFIX)])
    paths = (spec_file.with_name(f"{name}.{number}{_SUFFIX}") for number in itertools.count(2))
    return next(path for path in paths if not path.exists())


def check_model_path(path: Path, inputs: Iterable[Path]) -> None:
    check_output(path, inputs)
    refuse_unless_model(path)


def save_model(result: Result, path: Path, remarks: Sequence[str] = ()) -> None:
    """`remarks` are further comments."""
    model = Model(result.model, [*remarks, *_comments(result)])
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)  # a second Ctrl-C must not lose the model
    try:
        model.save(path)
    finally:
        signal.signal(signal.SIGINT, handler)


def _comments(result: Result) -> list[str]:
    """With no timings and no folders, so that the same seed gives the same bytes anywhere."""
    assert result.run
    run, spec = result.run, result.source.spec
    sources = spec.sources
    for keyword in ("data", "validate", "test"):
        source = getattr(sources, keyword)
        if isinstance(source, File | Rows):
            brief = replace(source, path=Path(source.path).name) if isinstance(source, File) else None
            sources = replace(sources, **{keyword: brief})  # type: ignore[arg-type]
    lines = [
        "Trained with:",
        *_indented(sources_statements(sources)),
        *_indented(recipe_statements(spec.recipe)),
    ]
    if run.choices:
        lines += ["nnspec chose:", *_indented(run.choices)]
    lines.append(run.stop)
    for rows, scores in result.scores.items():
        for output, own in (scores.outputs or {"": scores}).items():
            measures = (f"{title_of(name)} {figure(name, value)}" for name, value in own.measures.items())
            lines.append(
                f"{rows}{output and ', ' + output} ({plural(scores.rows, 'row')}): {', '.join(measures)}"
            )
    return lines


def _indented(statements: Iterable[str]) -> list[str]:
    return [f"  {statement}" for statement in statements]
