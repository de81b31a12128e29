"""An ONNX file of a plain dense network -> a Model that computes the same function."""

from os import PathLike
from pathlib import Path

from nnspec.api.model import Model
from nnspec.diagnostics import Span, SpecError
from nnspec.extras import require


def import_onnx(path: str | PathLike[str]) -> Model:
    require("onnx", "onnx", "reading ONNX")
    from nnspec.importers.onnx.reading import read_model

    try:
        return read_model(Path(path))
    except SpecError as fault:
        raise fault.at(Span(str(path))) from None
