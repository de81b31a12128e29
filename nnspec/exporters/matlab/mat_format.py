"""Named arrays of numbers or text -> the bytes of a version 5 .mat file.

SciPy's writer stores text as UTF-8, of which Octave loses the end unless it is ASCII. This stores UTF-16,
as MATLAB and Octave do themselves.
"""

import struct

import numpy as np

_INT8, _INT32, _UINT32, _DOUBLE, _MATRIX, _UTF16 = 1, 5, 6, 9, 14, 17  # types of elements
_CELL_CLASS, _CHAR_CLASS, _DOUBLE_CLASS = 1, 4, 6
_HEADER = b"MATLAB 5.0 MAT-file, written by nnspec".ljust(116) + bytes(8) + b"\x00\x01IM"


def mat_bytes(arrays: dict[str, np.ndarray]) -> bytes:
    """A vector becomes a row, numbers become doubles, one text a char array, and several a cell array."""
    return _HEADER + b"".join(_variable(name, array) for name, array in arrays.items())


def _variable(name: str, array: np.ndarray) -> bytes:
    if array.dtype.kind == "U" and not array.ndim:
        return _text(name, str(array))
    array = np.atleast_2d(array)
    if array.dtype.kind != "U":
        return _matrix(name, _DOUBLE_CLASS, array.shape, _element(_DOUBLE, array.astype("<f8").tobytes("F")))
    return _matrix(
        name, _CELL_CLASS, array.shape, b"".join(_text("", text) for text in array.ravel("F").tolist())
    )


def _text(name: str, text: str) -> bytes:
    encoded = text.encode("utf-16-le")
    return _matrix(name, _CHAR_CLASS, (1, len(encoded) // 2), _element(_UTF16, encoded))


def _matrix(name: str, kind: int, shape: tuple[int, ...], content: bytes) -> bytes:
    flags, sizes = (
        _element(_UINT32, struct.pack("<II", kind, 0)),
        _element(_INT32, struct.pack("<ii", *shape)),
    )
    return _element(_MATRIX, flags + sizes + _element(_INT8, name.encode()) + content)


def _element(kind: int, content: bytes) -> bytes:
    return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)
