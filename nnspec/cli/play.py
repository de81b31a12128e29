"""`nnspec play`: a spec -> a live page, served to this machine's browser."""

import asyncio
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from nnspec.cli.options import Threads
from nnspec.cli.rendering.terminal import say, tell
from nnspec.course.play.folder import Folder
from nnspec.support.diagnostics import require


def play(
    spec: Annotated[
        Path | None, typer.Argument(metavar="[SPEC]", help="The spec to open, inside the working folder.")
    ] = None,
    port: Annotated[
        int, typer.Option("--port", min=0, max=65535, metavar="N", help="The default is any free one.")
    ] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
    threads: Threads = None,
) -> None:
    """Edit, train and step through a network in a live page. It reads and writes only in this folder.

    \b
    Examples:
      nnspec play
      nnspec play xnor.nn --port 8000 --no-browser
    """
    require("aiohttp", "play", "the live page")
    from nnspec.course.play.server import Server

    folder, name = Folder(Path.cwd().resolve()), ""
    if spec:
        folder.read(str(spec))
        name = folder.spec_path(str(spec)).relative_to(folder.root).as_posix()
    server = Server(folder.root, name, port)

    def started() -> None:
        say(server.address)
        tell("Press Ctrl-C to stop.")
        if not no_browser:
            threading.Thread(target=webbrowser.open, args=[server.address], daemon=True).start()

    with suppress(KeyboardInterrupt):
        asyncio.run(server.serve(started))
