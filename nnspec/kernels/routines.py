"""A routine's name and settings -> the address of its machine code, from memory, the cache or numba."""

import ctypes
import gc
import hashlib
import os
import threading
import time
from collections.abc import Callable, Hashable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from nnspec.kernels.host import host, llvm
from nnspec.support import cache as disk

# The routines that Python calls -> how many arguments each takes.
_ARGUMENTS = {
    "passes.predict": 2,
    "passes.jacobian": 5,
    "learning.learn": 3,
    "updating.catch_up": 6,
    "sparse.running_sums": 4,
    "moving.rescale": 6,
    "moving.ranges": 7,
}

_addresses: dict[tuple[Hashable, ...], int] = {}
coming: dict[str, Callable[[], bool]] = {}  # a key -> whether another process is still compiling it
_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def routine(name: str, *settings: Hashable) -> int:
    """`name` is "module.function" in kernels.source; that function takes the host and the settings."""
    request = (name, *settings)
    address = _addresses.get(request)
    if address is None:
        with _lock:
            if request not in _addresses:
                _addresses[request] = _obtain(name, settings)
            address = _addresses[request]
    return address


def callable_routine(name: str, *settings: Hashable) -> Callable[..., int]:
    """For routines that take and return integers. A call releases the GIL."""
    return _callable_at(routine(name, *settings), _ARGUMENTS[name])


@cache
def _callable_at(address: int, arguments: int) -> Callable[..., int]:
    return ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * arguments)(address)


def _obtain(name: str, settings: tuple[Hashable, ...]) -> int:
    key = key_of_routine(name, *settings)
    entry = f"nnspec_{key}"
    while (code := disk.read(key)) is None and key in coming and coming[key]():
        time.sleep(0.01)
    if code is None:
        code = _compile(name, settings, entry)
        disk.write(key, code)
    return _load(entry, code)


def _compile(name: str, settings: tuple[Hashable, ...], entry: str) -> bytes:
    collecting = gc.isenabled()
    gc.disable()  # searching numba's many objects for cycles would take a fifth of the time
    try:
        from nnspec.kernels.source import building  # numba is slow to load

        return building.object_code(name, settings, host(), entry)
    finally:
        if collecting:
            gc.enable()


@cache
def _engine() -> Any:
    """The loader that numba uses on every platform. It owns the machine code."""
    return llvm().create_mcjit_compiler(llvm().parse_assembly(""), host().machine())


def _load(entry: str, code: bytes) -> int:
    _engine().add_object_file(llvm().ObjectFileRef.from_data(code))
    _engine().finalize_object()
    return _engine().get_function_address(entry)


@cache
def _toolchain() -> bytes:
    """A digest of all the code that decides what a kernel compiles to."""
    package = Path(__file__).parent
    files = sorted(package.rglob("*.py")) + sorted((package.parent / "maths").rglob("*.py"))
    # Reading the version files spares a warm start the import of numba.
    for library in ("numba", "llvmlite"):
        found = find_spec(library)
        assert found and found.origin
        files += Path(found.origin).parent.glob("_version.py")
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).digest()


def key_of_routine(name: str, *settings: Hashable) -> str:
    return key_of(repr((name, settings, host())))


def key_of(description: str) -> str:
    return hashlib.sha256(_toolchain() + description.encode()).hexdigest()[:40]
