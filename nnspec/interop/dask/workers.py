"""What runs on a Dask cluster's workers and scheduler to hold a client's rows and to fit on them."""

import io
import pickle
from typing import Any

from distributed import SchedulerPlugin, WorkerPlugin, get_worker

from nnspec.kernels.examples import Examples
from nnspec.support.diagnostics import SpecError, error
from nnspec.support.version import VERSION


class HeldRows(WorkerPlugin):
    """Dask sends a plugin once to each worker, present or future. Scattered data it may drop and resend."""

    def __init__(self, examples: Examples) -> None:
        self.examples = examples


class Janitor(SchedulerPlugin):
    """Frees a client's rows when it leaves, even if it was killed."""

    name = "nnspec-janitor"
    idempotent = True

    def remove_client(self, scheduler: Any, client: str) -> None:
        for name in scheduler.worker_plugins:
            if name.startswith(rows_name(client, "")):
                scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, name)


def rows_name(client: str, digest: str) -> str:
    return f"nnspec-rows-{client}-{digest}"


class _Unpacker(pickle.Unpickler):
    def persistent_load(self, name: str) -> Examples:
        plugin: Any = get_worker().plugins[name]
        return plugin.examples


def call_packed(packed: bytes, version: str) -> Any:
    """`packed` is a function and its argument from the client, with names in the place of rows."""
    require_version(version)
    function, item = _Unpacker(io.BytesIO(packed)).load()
    return function(item)


class WrongVersion(RuntimeError):
    """From a worker that joined after the client had checked them all."""


def require_version(version: str) -> None:
    if version != VERSION:
        raise WrongVersion(f"the worker at {get_worker().address}", VERSION)


def version_fault(who: str, version: str | None) -> SpecError:
    has = f"has nnspec {version}" if version else "has no nnspec"
    return error(
        f"{who} {has}, but this machine has {VERSION}",
        fix=f"install nnspec {VERSION} on the scheduler and every worker, and restart them",
    )
