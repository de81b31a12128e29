"""A dense network in another program's file -> a Model that computes the same function."""

from os import PathLike
from pathlib import Path

from nnspec.diagnostics import Span, SpecError
from nnspec.extras import require
from nnspec.ir.model import Model


def import_model(path: str | PathLike[str]) -> Model:
    """A file that ends in .net is FANN's, and any other is ONNX."""
    file = Path(path)
    try:
        if file.suffix.lower() == ".net":
            from nnspec.importers.fann import read_net

            return read_net(file)
        require("onnx", "onnx", "reading ONNX")
        from nnspec.importers.onnx.reading import read_model

        return read_model(file)
    except SpecError as fault:
        raise fault.at(Span(str(path))) from None
