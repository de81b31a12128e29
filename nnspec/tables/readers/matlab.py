"""A .mat file, as MATLAB or Octave saves it, goes in; its arrays of numbers and text come out, unloaded."""

import math
import re
import struct
import zlib
from functools import partial
from typing import Any, BinaryIO

import numpy as np

from nnspec.diagnostics import Span, error
from nnspec.extras import require
from nnspec.tables.readers.arrays import Stored
from nnspec.tables.readers.numeric_text import matrix_of_lines

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_DTYPES = {"double": "f8", "single": "f4", "logical": "u1", "sparse": "f8"} | {
    name: name for name in _INTEGERS
}
_COMPRESSED, _DATA_TYPES = 15, {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}  # tags of version 5
_SPARSE, _CHAR, _COMPLEX = 5, 4, 0x800  # in an array's flags
_OCTAVE_NUMBERS = re.compile(r"(?:global )?(?:(?:float |bool |u?int\d+ )?(?:matrix|scalar)|bool)")


def stored_in_mat(stream: BinaryIO) -> dict[str, Stored]:
    """Versions 4 to 7."""
    from scipy.io import loadmat, whosmat

    _check_tags(stream)

    def load(name: str, kind: str) -> np.ndarray:
        stream.seek(0)
        array = loadmat(stream, variable_names=[name])[name]
        if hasattr(array, "toarray"):
            array = array.tocsc()
            array.check_format()
            array = array.toarray()
        # MATLAB stores whole doubles as small integers.
        return array if kind == "char" or array.dtype.kind == "c" else array.astype(_DTYPES[kind], order="C")

    return {
        name: Stored(
            2 * math.prod(shape) * np.dtype(_DTYPES.get(kind, "U64")).itemsize, partial(load, name, kind)
        )
        for name, shape, kind in whosmat(stream)
        if kind in _DTYPES or kind == "char"
    }


def _check_tags(stream: BinaryIO) -> None:
    """SciPy uses a tag's type as an index without checking it, and crashes on a damaged one."""
    header = stream.read(128)
    tag = struct.Struct("<II" if header.endswith(b"IM") else ">II")
    while b"\0" not in header[:4] and len(top := stream.read(8)) == 8:  # version 4 has no tags
        kind, size = tag.unpack(top)
        start = stream.read(min(size, 2**16))
        stream.seek(size - len(start), 1)
        body = zlib.decompressobj().decompress(start, 2**16)[8:] if kind == _COMPRESSED else start
        flags, at = tag.unpack_from(body, 8)[0] if len(body) >= 16 else 0, 16
        if not _CHAR <= flags & 0xFF <= 15:  # cells, structs and objects are never loaded
            continue
        # The shape, the name and the values; then any imaginary parts and sparse indices.
        for _ in range(3 + bool(flags & _COMPLEX) + 2 * (flags & 0xFF == _SPARSE)):
            if at + 8 > len(body) and (len(body) >= 2**16 - 8 or size > len(start)):
                break
            kind, length = tag.unpack_from(body, at)
            if kind & 0xFFFF not in _DATA_TYPES:
                raise ValueError("an array has an unknown type")
            at += 8 if kind >> 16 else 8 + (length + 7) // 8 * 8
    stream.seek(0)


def stored_in_hdf5(stream: BinaryIO) -> dict[str, Stored]:
    """Version 7.3."""
    h5py = require("h5py", "hdf5", "reading a MATLAB v7.3 file")
    file = h5py.File(stream, "r")
    # Links and external storage could reach into other files.
    items = {name: file[name] for name in file if isinstance(file.get(name, getlink=True), h5py.HardLink)}
    return {
        name: Stored(2 * item.size * item.dtype.itemsize, partial(_load_dataset, item))
        for name, item in items.items()
        if isinstance(item, h5py.Dataset)
        and item.dtype.kind in "biuf"
        and not (item.external or item.is_virtual)
    }


def _load_dataset(dataset: Any) -> np.ndarray:
    kind = dataset.attrs.get("MATLAB_class")
    if dataset.attrs.get("MATLAB_empty"):
        return np.empty((0, 0))
    if kind is None:
        return np.asarray(dataset[()])
    array = np.ascontiguousarray(dataset[()].T)  # MATLAB's order is column-major
    return array.astype(np.uint32).view(f"U{array.shape[1]}")[:, 0] if kind == b"char" else array


def stored_in_octave(text: str, origin: str) -> dict[str, Stored]:
    """Octave's text format: each variable is a few `# key: value` lines, then its numbers."""
    lines = text.split("\n")
    starts = [index for index, line in enumerate(lines) if line.startswith("# name: ")]
    stored = {}
    members = 0  # of a cell array or struct, which look like variables
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=True):
        keys = dict(re.findall(r"^# (\w+): (.*)", "\n".join(lines[start:end][:8]), re.M))
        name, kind = keys["name"].strip(), keys.get("type", "").strip()
        member = members > 0 and name != "<cell-element>"
        members += (int(keys.get("length", 0)) if "struct" in kind else 0) - member
        if not member and name != "<cell-element>" and _OCTAVE_NUMBERS.fullmatch(kind):
            body = [
                (n, line) for n, line in enumerate(lines[start:end], start + 1) if line.strip()[:1] not in "#"
            ]
            stored[name] = Stored(0, partial(_load_octave, keys, body, Span(origin, start + 1)))
    return stored


def _load_octave(keys: dict[str, str], body: list[tuple[int, str]], span: Span) -> np.ndarray:
    shape = [int(keys.get("rows", 1)), int(keys.get("columns", 1))]
    if "ndims" in keys and body:
        shape, body = [int(size) for size in body[0][1].split()], body[1:]
    values = matrix_of_lines([(number, line.replace("NA", "NaN")) for number, line in body], span.file)
    if values.size != math.prod(shape):
        size = " x ".join(map(str, shape))
        raise error(
            f"{keys['name']} should be {size}, but holds {values.size:,} numbers", span, "save it again"
        )
    return values.reshape(shape, order="F" if "ndims" in keys else "C")
