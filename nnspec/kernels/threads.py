"""How many threads to use, and the helpers that join in.

These are plain Python threads around code that releases the GIL. numba's own pools abort on concurrent
calls and after a fork.
"""

import ctypes
import math
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class _Scope(threading.local):
    """What the current thread was given by whoever handed it its work."""

    mapping: "_Map | None" = None


class _Shared:
    """What all threads of this process share."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.requests: SimpleQueue[Callable[[], Any]] = SimpleQueue()
        self.helpers = 0
        self.blas_holders = 0
        self.blas_limits: list[Any] = []


_scope, _shared = _Scope(), _Shared()
_NEVER = ctypes.c_int64()  # work outside a map is stopped by KeyboardInterrupt itself
_limit: int | None = None
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.__init__)  # type: ignore[misc]  # helpers do not survive a fork


@cache
def _quota() -> float:
    """The cores that a container may use, under cgroup v2 or v1."""
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            text = " ".join(Path("/sys/fs/cgroup", file).read_text() for file in files)
            quota, period = map(int, text.split())
            if quota > 0:
                return math.ceil(quota / period)
    return math.inf


def cores() -> int:
    present = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return int(min(present, _quota()))


def set_limit(threads: int | None) -> None:
    """Cap the threads of all later work in this process. None restores the default."""
    global _limit
    _limit = threads


def allowed() -> int:
    if _scope.mapping:
        return _scope.mapping.share
    # joblib and Dask set this variable in their workers, so that together they do not crowd the cores.
    inherited = os.environ.get("OMP_NUM_THREADS", "")
    wanted = _limit or (int(inherited) if inherited.isdecimal() else 0)
    return min(wanted, cores()) if wanted > 0 else cores()


def worth_planning_for() -> int:
    """A map's last items are lent the threads of those that have finished. Planning for more costs memory."""
    return min(_scope.mapping.threads, 2 * allowed()) if _scope.mapping else allowed()


def stop_flag() -> ctypes.c_int64:
    return _scope.mapping.stop if _scope.mapping else _NEVER


def stop_requested() -> bool:
    return bool(stop_flag().value)


@cache
def pause() -> int:
    """The address of the system's function that gives the core to another thread."""
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def _serve(requests: SimpleQueue[Callable[[], Any]]) -> None:
    while True:
        requests.get()()


def enlist(tasks: list[Callable[[], Any]]) -> None:
    """Offer tasks to the helpers. One may start late or never, so the caller must not depend on it."""
    # Within a map, helpers are running its items, and the thread that began it may only be waiting.
    wanted = len(tasks)
    if tasks and _scope.mapping:
        wanted = max(wanted, _scope.mapping.helpers)
    if _shared.helpers < wanted:
        with _shared.lock, suppress(RuntimeError):  # no more threads can be started
            while _shared.helpers < wanted:
                threading.Thread(target=_serve, args=(_shared.requests,), name="nnspec", daemon=True).start()
                _shared.helpers += 1
    for task in tasks[: _shared.helpers]:
        _shared.requests.put(task)


class _Map:
    """One call of `parallel_map`: its items, its results and the threads at work on it."""

    def __init__(self, function: Callable[[Any], Any], items: list[Any], threads: int) -> None:
        self.function, self.threads = function, threads
        self.helpers: int = _scope.mapping.helpers if _scope.mapping else threads
        self.unfinished = set(range(len(items)))
        self.results: list[Any] = [None] * len(items)
        self.waiting = list(enumerate(items))[::-1]
        self.failures: dict[int, BaseException] = {}
        self.stop: ctypes.c_int64 = _scope.mapping.stop if _scope.mapping else ctypes.c_int64()
        self.helping = 0
        self.changed = threading.Condition(threading.Lock())

    @property
    def share(self) -> int:
        """The threads that each running item may use."""
        return max(self.threads // (len(self.unfinished) or 1), 1)

    def work(self) -> None:
        outer = _scope.mapping
        _scope.mapping = self
        try:
            while not self.failures:
                try:
                    index, item = self.waiting.pop()
                except IndexError:
                    return
                try:
                    self.results[index] = self.function(item)
                except BaseException as failure:
                    self.fail(index, failure)
                self.unfinished.discard(index)
        finally:
            _scope.mapping = outer

    def fail(self, index: int, failure: BaseException) -> None:
        self.failures[index] = failure
        # Items before a failed one run to their end, so the failure that is raised does not depend on timing.
        if isinstance(failure, KeyboardInterrupt):
            self.stop.value = 1

    def help(self) -> None:
        with self.changed:
            self.helping += 1
        self.work()
        with self.changed:
            self.helping -= 1
            self.changed.notify()

    def finish(self, take_part: bool) -> list[Any]:
        while True:
            try:
                if take_part:
                    self.work()
                with self.changed:
                    while self.helping or (self.waiting and not self.failures):
                        self.changed.wait(0.1)  # Windows delivers no Ctrl-C to an endless wait
                break
            except KeyboardInterrupt as interruption:
                self.fail(-1, interruption)
        if self.failures:
            raise self.failures[min(self.failures)]
        return self.results


def parallel_map(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """Results in order. The caller takes part, and the threads that it was allowed are shared out."""
    items = list(items)
    threads = allowed() if len(items) > 1 else 1
    if threads == 1:
        return [function(item) for item in items]
    mapping = _Map(function, items, threads)
    enlist([mapping.help] * (min(threads, len(items)) - 1))
    return mapping.finish(take_part=True)


def interruptibly(function: Callable[[], _Result]) -> _Result:
    """Run a long kernel call on another thread, so that this one can hear Ctrl-C and raise the stop flag."""
    if threading.current_thread() is not threading.main_thread():
        return function()
    mapping = _Map(lambda _: function(), [None], allowed())
    threading.Thread(target=mapping.help, name="nnspec", daemon=True).start()
    return mapping.finish(take_part=False)[0]


@cache
def _blas_libraries(with_scipy: bool) -> Any:
    """Finding them takes milliseconds. SciPy brings a BLAS of its own when it is imported."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """BLAS's own threads change the last bits of a sum. Import SciPy's modules before entering."""
    libraries = _blas_libraries("scipy.linalg" in sys.modules)
    with _shared.lock, _in_control_of(libraries):
        _shared.blas_limits.append(libraries.limit(limits=1))
        _shared.blas_holders += 1
    try:
        yield
    finally:
        with _shared.lock, _in_control_of(libraries):
            _shared.blas_holders -= 1
            while _shared.blas_limits and _shared.blas_holders <= 0:
                _shared.blas_limits.pop().restore_original_limits()


@contextmanager
def _in_control_of(libraries: Any) -> Iterator[None]:
    """From 3.8, threadpoolctl ignores every thread but the first that set OpenBLAS's limit, until told."""

    def release() -> None:
        for library in libraries.lib_controllers:
            if hasattr(library, "clear_controlling_thread"):
                library.clear_controlling_thread(force=True)

    release()
    try:
        yield
    finally:
        release()
