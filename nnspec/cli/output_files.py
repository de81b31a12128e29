"""A path that a command is to write -> an error, before any long work, if it cannot or must not be."""

import itertools
import os
import re
from collections.abc import Iterable
from pathlib import Path

from nnspec.support.diagnostics import Span, error
from nnspec.support.saving import refuse_to_overwrite

_MODEL_SUFFIX = ".trained.nn"


def check_output(path: Path, inputs: Iterable[Path]) -> None:
    refuse_to_overwrite(path, inputs)
    folder, place = path.resolve().parent, Span(str(path))
    if path.is_dir():
        raise error("this is a folder", place, "name a file")
    if not folder.is_dir():
        raise error(f"there is no folder {path.parent}", place, "create it, or choose another name")
    is_device = path.exists() and not path.is_file()
    if not all(os.access(each, os.W_OK) for each in (path, path if is_device else folder) if each.exists()):
        raise error("cannot write this file: Permission denied", place, "choose another name with -o")


def check_other_output(path: Path, inputs: Iterable[Path]) -> None:
    """For a file that is not a model."""
    check_output(path, inputs)
    if any(each.suffix.lower() == ".nn" for each in (path, path.resolve())) and path.exists():
        raise error(
            "this is a spec or a model, so it is not overwritten", Span(str(path)), "choose another name"
        )


def check_model_path(path: Path, inputs: Iterable[Path]) -> None:
    from nnspec.api.model import refuse_unless_model  # slow to import, and `run` saves no model

    check_output(path, inputs)
    refuse_unless_model(path)


def model_path(spec_file: Path) -> Path:
    """NAME.trained.nn. Going on from that gives the first of NAME.2.trained.nn, NAME.3... that is free."""
    if not spec_file.name.lower().endswith(_MODEL_SUFFIX):
        return spec_file.with_name(spec_file.stem + _MODEL_SUFFIX)
    name = re.sub(r"\.\d+$", "", spec_file.name[: -len(_MODEL_SUFFIX)])
    paths = (spec_file.with_name(f"{name}.{number}{_MODEL_SUFFIX}") for number in itertools.count(2))
    return next(path for path in paths if not path.exists())
