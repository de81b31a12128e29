"""A model <-> a file of another program, in the format that its extension names."""

import re
from collections.abc import Callable
from os import PathLike
from pathlib import Path

from nnspec.ir.model import ModelIR
from nnspec.support.diagnostics import Span, SpecError, error, require
from nnspec.support.saving import refuse_to_replace_unless, replacing
from nnspec.tables.table import Table

FORMATS = (".onnx", ".h", ".mat", ".npz")
_EXPORT_START = re.compile(rb".{0,250}nnspec", re.DOTALL)  # every format names its writer this near its start


def export(
    model: ModelIR,
    path: str | PathLike[str],
    self_test: bool = False,
    prefix: str | None = None,
    precision: str | None = None,
    rows: Table | None = None,
) -> list[str]:
    """Returns notes for the user. Replaces an earlier export whole or not at all, and no other file.

    A header of a lower `precision` is measured against the model on the `rows`, or else on made-up ones.
    """
    file, place = Path(path), Span(str(path))
    extension = file.suffix.lower()
    if extension not in FORMATS:
        cause = f"there is no export to {extension} files" if extension else "this name has no extension"
        raise error(cause, place, f"end the name with one of {', '.join(FORMATS)}")
    if extension != ".h" and (self_test or prefix is not None or precision is not None):
        raise error(
            "only a C header takes a precision, a prefix or a self-test", place, "export to a .h file"
        )
    if rows is not None and precision is None:
        fix = "add `--precision float32` or `--precision int16`, or leave the rows out"
        raise error("rows serve only to measure a C header of a lower precision", place, fix)
    refuse_to_replace_unless(file, _EXPORT_START, "an nnspec export")
    if extension == ".h":
        from nnspec.interop.c.header import header_file

        content, notes = header_file(model, file, self_test, prefix, precision, rows)
    else:
        content, notes = _writer(extension)(model)
    with replacing(file) as stream:
        stream.write(content)
    return notes


def _writer(extension: str) -> Callable[[ModelIR], tuple[bytes, list[str]]]:
    if extension == ".onnx":
        require("onnx", "onnx", "writing ONNX")
        from nnspec.interop.onnx.writing import onnx_file

        return onnx_file
    from nnspec.interop import matlab as theta_files

    return theta_files.mat_file if extension == ".mat" else theta_files.npz_file


def import_model(path: str | PathLike[str]) -> ModelIR:
    """A file that ends in .net is FANN's, and any other is ONNX."""
    file = Path(path)
    try:
        if file.suffix.lower() == ".net":
            from nnspec.interop.fann import read_net

            return read_net(file)
        require("onnx", "onnx", "reading ONNX")
        from nnspec.interop.onnx.reading import read_model

        return read_model(file)
    except SpecError as fault:
        raise fault.at(Span(str(path))) from None
