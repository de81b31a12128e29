"""A path that a command is to write -> an error, before any long work, if it cannot or must not be."""

import os
from collections.abc import Iterable
from pathlib import Path

from nnspec.support.diagnostics import Span, error
from nnspec.support.saving import refuse_to_overwrite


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
