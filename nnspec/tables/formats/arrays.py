"""A file of named arrays (.npz, .npy or .mat) goes in; out come its arrays, or a Table of a pair of them."""

import math
import re
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import IO, BinaryIO

import numpy as np

from nnspec.ir.sources import Reading
from nnspec.support.diagnostics import Span, error, nearest
from nnspec.support.memory import require_memory
from nnspec.tables.cells.text import Spelling
from nnspec.tables.formats.objects import paired, table_of
from nnspec.tables.table import Table

WIDEST = 1_000_000
_LABELS = "labels?|targets?|class(es)?|species|outputs?|outcomes?|responses?|groups?|categor(y|ies)"


@dataclass(frozen=True)
class Stored:
    """An array that has not been loaded yet."""

    size: int  # in bytes
    load: Callable[[], np.ndarray]
    is_array: bool = True  # False for a cell array or an object, which only counts if it is asked for


def unreadable(name: str, kind: str) -> Stored:
    """Listed all the same, so that a `y` that cannot be read is an error and is not taken for absent."""

    def load() -> np.ndarray:
        fix = f"save numbers or text, as with {name} = double({name}) or {name} = cellstr({name})"
        if re.match("(float )?(sparse|diagonal|permutation)", kind):  # in Octave's text format
            fix = f"save it after {name} = full({name}), or with `save -v7`"
        raise error(f"{name} is a {kind}, which cannot be read as rows", fix=fix)

    return Stored(0, load, False)


def stored_in_npz(stream: BinaryIO, origin: str) -> dict[str, Stored]:
    archive = zipfile.ZipFile(stream)
    return {
        name.removesuffix(".npy"): stored_in_npy(archive.open(name), origin)
        for name in archive.namelist()
        if name.endswith(".npy")
    }


def stored_in_npy(stream: IO[bytes], origin: str) -> Stored:
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)

    def load() -> np.ndarray:
        if dtype.hasobject:
            raise error(
                "the file holds pickled Python objects, which could run code and are never loaded",
                Span(origin),
                "save arrays of numbers or text, as with X.astype(float) or y.astype(str)",
            )
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)

    return Stored(math.prod(shape) * max(1, dtype.itemsize), load)


def load_arrays(stored: dict[str, Stored], names: Iterable[str], origin: str) -> dict[str, np.ndarray]:
    names = list(names)
    require_memory(1.1 * sum(stored[name].size for name in names), "the data", Span(origin))
    return {name: stored[name].load() for name in names}


def table_of_arrays(stored: dict[str, Stored], origin: str, reading: Reading) -> Table:
    names = [_find(name, stored, origin) for name in reading.arrays] or _usual_pair(stored, origin)
    arrays = load_arrays(stored, names, origin)
    X, *outputs = (arrays[name] for name in names)
    # MATLAB has no 1-D arrays: a vector is a matrix with one row or one column.
    outputs = [y.T if y.ndim == 2 and len(y) == 1 and y.size == len(X) else y for y in outputs]
    if (
        outputs
        and outputs[0].dtype.kind == "U"
        and X.ndim
        and outputs[0].size == 1 < len(X) == len(outputs[0].item())
    ):
        outputs = [np.array(list(outputs[0].item()))]  # a row of letters
    if (
        outputs
        and X.ndim == outputs[0].ndim == 2
        and len(X) == len(outputs[0]) == 1 < X.size == outputs[0].size
    ):
        X, outputs = X.T, [y.T for y in outputs]
    spelling = Spelling.of(reading)
    for name, array in zip(names, [X, *outputs], strict=True):
        if array.ndim and math.prod(array.shape[1:]) > WIDEST:
            raise error(f"{name} has more than the limit of {WIDEST:,} columns", Span(origin))
        if array.ndim and X.ndim and len(array) != len(X):
            raise error(
                f"{names[0]} has the shape {X.shape}, but {name} has {array.shape}",
                Span(origin),
                "give both one row for each example; transpose an array that has a column for each",
            )
    table = table_of(X, origin, spelling)
    if outputs:
        table = paired(table, table_of(outputs[0], origin, spelling))
    return replace(table, origin=origin)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(list(names)[:20]) or "no arrays of numbers or text"


def _find(name: str, stored: dict[str, Stored], origin: str) -> str:
    matches = [name] if name in stored else [own for own in stored if own.casefold() == name.casefold()]
    if len(matches) != 1:
        near = nearest(name, stored)
        fix = f"did you mean {near}? It holds {_listed(stored)}" if near else f"it holds {_listed(stored)}"
        raise error(f"the file has no array {name}", Span(origin), fix)
    return matches[0]


def _usual_pair(stored: dict[str, Stored], origin: str) -> list[str]:
    """X and y; or the only two names that differ so; or the only array that can be X, with any labels."""
    names = [
        name for name, own in stored.items() if own.is_array or re.search("^[xy]|[xy]$", name, re.I)
    ] or list(stored)
    inputs = [name for name in names if re.search(r"^x|[_.]x$", name, re.I) or name.endswith("X")]
    pairs = [[x, y] for x in inputs for y in names if re.sub(r"^x|x$", "y", x.lower(), count=1) == y.lower()]
    plain = [pair for pair in pairs if len(pair[0]) == 1] or [[x] for x in inputs if len(x) == 1]
    for found in (plain, pairs, [names] if len(names) == 1 else []):
        if len(found) == 1 or (found and found is plain):
            labels = [name for name in stored if re.fullmatch(_LABELS, name, re.I) and name not in found[0]]
            return found[0] + labels if len(found[0]) == 1 == len(labels) else found[0]
    example = ", ".join(next((p for p in pairs if "train" in p[0]), pairs[0]) if pairs else names[:2])
    raise error(
        f"it is not clear which arrays are the inputs and outputs: the file holds {_listed(names)}",
        Span(origin),
        f"name them after its path, as in arrays {example}" if names else "save arrays named X and y",
    )
