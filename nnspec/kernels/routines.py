"""A routine's name and settings -> the address of its machine code, from memory, the cache or numba."""

import ctypes
import os
import platform
import sys
import threading
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any

from nnspec.kernels import cache as disk
from nnspec.kernels.host import host, llvm

ENTRY = "nnspec_routine"
# Where loading stored code is tested. Elsewhere each process compiles its own.
LOADS_STORED_CODE = sys.platform == "linux" and platform.machine() == "x86_64"

# The routines that Python calls -> how many arguments each takes.
_ARGUMENTS = {
    "passes.predict": 1,
    "passes.jacobian": 5,
    "learning.learn": 3,
    "lazy.catch_up": 4,
    "sparse.running_sums": 4,
    "rescaling.rescale": 6,
    "rescaling.ranges": 7,
}

_addresses: dict[tuple[Hashable, ...], int] = {}
_owners: list[Any] = []  # machine code lives as long as its owner
_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def routine(name: str, *settings: Hashable) -> int:
    """`name` is "module.function" in kernels.source; that function takes the host and the settings."""
    request = (name, *settings)
    if (address := _addresses.get(request)) is None:
        with _lock:
            address = _addresses[request] = _addresses.get(request) or _obtain(name, settings)
    return address


def callable_routine(name: str, *settings: Hashable) -> Callable[..., int]:
    """For routines that take and return integers. A call releases the GIL."""
    return _callable_at(routine(name, *settings), _ARGUMENTS[name])


@cache
def _callable_at(address: int, arguments: int) -> Callable[..., int]:
    return ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * arguments)(address)


def _obtain(name: str, settings: tuple[Hashable, ...]) -> int:
    key = disk.key_of(repr((name, settings, host())))
    if LOADS_STORED_CODE and (code := disk.read(key)) and (address := _link(key, code)):
        return address
    from nnspec.kernels.source import building

    if LOADS_STORED_CODE:
        code = building.object_code(name, settings, host(), ENTRY)
        if address := _link(key, code):
            disk.write(key, code)
            return address
    _owners.append(building.in_process(name, settings, host()))
    return _owners[-1].address


@cache
def _linker() -> Any:
    return llvm().create_lljit_compiler(suppress_errors=True)


def _link(key: str, code: bytes) -> int | None:
    """None if the code needs a symbol that this process lacks. MCJIT would load it and crash later."""
    library = llvm().JITLibraryBuilder().add_object_img(code).add_current_process().export_symbol(ENTRY)
    try:
        _owners.append(library.link(_linker(), f"{key}.{os.urandom(4).hex()}"))
    except RuntimeError:
        return None
    return _owners[-1][ENTRY]
