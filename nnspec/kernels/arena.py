"""Zeroed, aligned memory for the kernels."""

from typing import NamedTuple

import numpy as np

from nnspec.kernels.host import CACHE_LINE

_CHUNK_BYTES = 1 << 16
_PAGE = 4096
# Between what two threads write. A core fetches ahead of itself, and would take the other's memory from it.
APART = 2 * _PAGE + 3 * CACHE_LINE


def divide_up(count: int, divisor: int) -> int:
    return -(-count // divisor)


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def address_of(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


class Buffer(NamedTuple):
    address: int
    memory: np.ndarray  # of bytes

    def matrix(self, dtype: str, rows: int, columns: int, stride: int, offset: int = 0) -> np.ndarray:
        return np.ndarray((rows, columns), dtype, self.memory, offset, (stride, np.dtype(dtype).itemsize))


class Arena:
    """Owns its buffers: addresses are good for as long as the arena lives."""

    def __init__(self) -> None:
        self._chunks: list[np.ndarray] = []
        self._base = self._used = self._size = 0

    def take(self, size: int) -> Buffer:
        if self._used + size > self._size:
            chunk = np.zeros(max(size, _CHUNK_BYTES) + _PAGE + CACHE_LINE, np.uint8)
            self._chunks.append(chunk)
            self._base, self._size = address_of(chunk), len(chunk)
            # Buffers that are walked together must not start at the same place in a page.
            self._used = (len(self._chunks) * 11 * CACHE_LINE - self._base) % _PAGE
        start = self._used
        self._used += round_up(size, CACHE_LINE)
        return Buffer(self._base + start, self._chunks[-1][start : start + size])
