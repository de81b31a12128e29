"""`nnspec import`: a dense network in ONNX or from FANN -> a model file."""

from pathlib import Path
from typing import Annotated

import typer

from nnspec.api.model import Model
from nnspec.cli.model_files import check_model_path, model_path
from nnspec.cli.options import Threads
from nnspec.cli.rendering.terminal import say, styled
from nnspec.interop import model_files
from nnspec.ir.writer import layers_statement


def import_model(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A dense network in an .onnx file, or FANN's .net.")
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", metavar="MODEL", help="Where to save. The default is NAME.trained.nn."
        ),
    ] = None,
    threads: Threads = None,
) -> None:
    """Turn a plain dense network, as PyTorch, skl2onnx and FANN write them, into a model.

    \b
    Example:
      nnspec import network.onnx -o network.nn
    """
    path = output or model_path(file)
    if output is None and path.exists():  # it is likely to be the model that FILE was exported from
        path = model_path(path)
    check_model_path(path, [file])
    model = model_files.import_model(file)
    Model(model, [f"Imported from {file.name}"]).save(path)
    say(*(layers_statement(each.network) for each in model.members), styled(f"Saved {path}", bold=True))
