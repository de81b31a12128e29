"""A scheduler's address -> a checked connection to Dask, and a `map` that runs on its workers."""

import asyncio
import hashlib
import io
import logging
import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any
from weakref import finalize

import dask
import numpy as np
from distributed import Client, Future, KilledWorker
from distributed.comm import CommClosedError

from nnspec.interop.dask.workers import HeldRows, Janitor, WrongVersion, call_packed, rows_name, version_fault
from nnspec.kernels.examples import Examples
from nnspec.support.diagnostics import TrainingError, error
from nnspec.support.version import VERSION

_CONNECT_SECONDS = 3
_FIRST_WORKER_SECONDS = 15
# Weights go out with every step by design, so the advice against large graphs does not apply.
_SETTINGS = {"distributed.admin.large-graph-warning-threshold": "1 TB"}


def _is_news(record: logging.LogRecord) -> bool:
    """A client that is closed in the middle of a wait logs that wait's cancellation, with a traceback."""
    cause = record.exc_info[1] if record.exc_info else None
    return not (isinstance(cause, asyncio.CancelledError) or type(cause).__name__ == "AllExit")


class Cluster:
    """Threads may share one."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.slots: int = sum(client.nthreads().values())
        self._lock = threading.Lock()
        self._names: dict[int, str] = {}  # by the id of rows that are still alive
        self._sent: set[str] = set()

    def start(self, function: Callable[..., Any], *arguments: Sequence[Any], **common: Any) -> list[Future]:
        """A task for each set of arguments. Its result stays on the worker while its future is kept."""
        return self.client.map(function, *arguments, pure=False, **common)

    def each(self, function: Callable[..., Any], *arguments: Sequence[Any], **common: Any) -> list[Any]:
        """The tasks' results, in order."""
        return self.client.gather(self.start(function, *arguments, **common))

    def map(self, function: Callable[[Any], Any], items: list[Any]) -> Iterator[Any]:
        """Results in order. Any `Examples` in the items travel once to each worker, however often used."""
        packed = [self._pack((function, item)) for item in items]
        futures = self.start(call_packed, packed, version=VERSION)
        return (future.result() for future in futures)

    def _pack(self, value: object) -> bytes:
        name_of = self._name_of

        class Packer(pickle.Pickler):
            def persistent_id(self, value: object) -> str | None:
                return name_of(value) if isinstance(value, Examples) else None

        packed = io.BytesIO()
        Packer(packed, pickle.HIGHEST_PROTOCOL).dump(value)
        return packed.getvalue()

    def _name_of(self, examples: Examples) -> str:
        with self._lock:
            if id(examples) not in self._names:
                name = rows_name(self.client.id, _digest(examples))
                if name not in self._sent:
                    self._send(examples, name)
                self._names[id(examples)] = name
                finalize(examples, self._names.pop, id(examples))
            return self._names[id(examples)]

    def _send(self, examples: Examples, name: str) -> None:
        try:
            self.client.register_plugin(HeldRows(examples), name)
        except OSError:  # a worker was lost on the way, and the others may not have been reached
            self.client.register_plugin(HeldRows(examples), name)
        self._sent.add(name)


def _digest(examples: Examples) -> str:
    digest = hashlib.sha256(repr(examples.expansion).encode())
    for array in (examples.inputs, examples.targets, examples.weights):
        if array is not None:
            digest.update(f"{array.dtype}{array.shape}".encode())
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:32]


@contextmanager
def connected(address: str) -> Iterator[Cluster]:
    """Dask's failures become nnspec's only on the way out, so that no fit mistakes one for its own."""
    for logger in ("distributed.client", "asyncio"):
        logging.getLogger(logger).addFilter(_is_news)  # for good, since the last record comes at exit
    with dask.config.set(_SETTINGS), _client(address) as client:
        try:
            _require_workers(client, address)
            _require_versions(client, address)
            client.register_plugin(Janitor())
            yield Cluster(client)
        except WrongVersion as wrong:
            raise version_fault(*wrong.args) from None
        except KilledWorker:
            raise TrainingError(
                "Several workers died on the same task, most likely for lack of memory. "
                "Give the workers more, or split the data into smaller shards."
            ) from None
        except (CommClosedError, CancelledError):
            raise TrainingError(f"The connection to the scheduler at {address} was lost.") from None


def _client(address: str) -> Client:
    fix = "start one with `dask scheduler`, and give the address that it prints, such as tcp://HOST:8786"
    if not address.strip():  # Dask would start a cluster of its own
        raise error("the scheduler's address is empty", fix=fix)
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except OSError:
        raise error(f"no Dask scheduler answers at {address}", fix=fix) from None
    except (ValueError, TypeError, RuntimeError) as failure:
        raise error(f"cannot connect to a Dask scheduler at {address}: {failure}", fix=fix) from None


def _require_workers(client: Client, address: str) -> None:
    with suppress(TimeoutError):
        client.wait_for_workers(1, timeout=_FIRST_WORKER_SECONDS)
        return
    raise error(f"the scheduler at {address} has no workers", fix=f"start one with `dask worker {address}`")


def _require_versions(client: Client, address: str) -> None:
    def installed() -> str | None:  # a local function travels by value, so it runs where nnspec is absent
        try:
            return import_module("nnspec").__version__
        except ImportError:
            return None

    found = {f"the worker at {at}": each for at, each in client.run(installed, on_error="ignore").items()}
    found[f"the scheduler at {address}"] = client.run_on_scheduler(installed)
    for who, version in found.items():
        if version != VERSION:
            raise version_fault(who, version)
