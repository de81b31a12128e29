"""`nnspec lsp`: a language server on standard input and output."""

from typing import Annotated

import typer

from nnspec.cli.options import Threads
from nnspec.support.diagnostics import require


def lsp(
    stdio: Annotated[bool, typer.Option("--stdio", hidden=True)] = True,  # some editors always pass it
    threads: Threads = None,
) -> None:
    """Serve an editor: errors while typing, completion, help, formatting and colours. It never trains.

    \b
    Examples, as the command in your editor's settings for .nn files:
      nnspec lsp
      python -m nnspec lsp
    """
    require("pygls", "lsp", "the language server")
    from nnspec.editors.server import serve

    serve()
