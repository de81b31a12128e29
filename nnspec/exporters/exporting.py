"""A model + a path -> a file in the format that its extension names."""

import re
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from nnspec.api.model import Model
from nnspec.diagnostics import Span, error
from nnspec.exporters.c.header import header_file
from nnspec.exporters.matlab import theta_files
from nnspec.extras import require
from nnspec.ir.spec import Spec
from nnspec.saving import refuse_to_replace_unless, replacing

_EXPORT_START = re.compile(rb".{0,250}nnspec", re.DOTALL)  # every format names its writer this near its start


class Request(NamedTuple):
    spec: Spec
    path: Path
    self_test: bool
    prefix: str | None


def _onnx(request: Request) -> tuple[bytes, list[str]]:
    require("onnx", "onnx", "writing ONNX")
    from nnspec.exporters.onnx.writing import onnx_file

    return onnx_file(request.spec)


# An extension -> the file's content, and notes for the user.
FORMATS: dict[str, Callable[[Request], tuple[bytes, list[str]]]] = {
    ".onnx": _onnx,
    ".h": lambda request: header_file(*request),
    ".mat": lambda request: theta_files.mat_file(request.spec),
    ".npz": lambda request: theta_files.npz_file(request.spec),
}


def export(
    model: Model, path: str | PathLike[str], self_test: bool = False, prefix: str | None = None
) -> list[str]:
    """Returns notes for the user. Replaces an earlier export whole or not at all, and no other file."""
    if not isinstance(model, Model):
        fix = "give `spec.train()`, `nnspec.load(path).model()`, or a fitted estimator's `model_`"
        raise error(f"only a Model can be exported, not a {type(model).__name__}", fix=fix)
    file, place = Path(path), Span(str(path))
    extension = file.suffix.lower()
    if extension not in FORMATS:
        cause = f"there is no export to {extension} files" if extension else "this name has no extension"
        raise error(cause, place, f"end the name with one of {', '.join(FORMATS)}")
    if extension != ".h" and (self_test or prefix is not None):
        raise error("only a C header takes a prefix or a self-test", place, "export to a .h file")
    refuse_to_replace_unless(file, _EXPORT_START, "an nnspec export")
    content, notes = FORMATS[extension](Request(model.spec, file, self_test, prefix))
    with replacing(file) as stream:
        stream.write(content)
    return notes
