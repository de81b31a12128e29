"""A file with someone's gradient -> its unrolled values, and how far the digits written may be from them."""

import re
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nnspec.ir.network import unroll
from nnspec.support.diagnostics import Span, SpecError, error
from nnspec.support.wording import listing, plural
from nnspec.tables.formats.files import read_arrays
from nnspec.tables.formats.opening import opened

Shapes = Sequence[tuple[int, int]]

_NUMBER = re.compile(r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,3})?|nan|inf)", re.I)
_LABEL = re.compile(r"\s*([^\W\d][\w ()]{0,60}?)\s*[=:]")
_COLUMNS = re.compile(r"\s*Columns? (\d+)( (through|and) \d+)?:?\s*")
_FACTOR = re.compile(r"\s*1\.0*e([-+]\d{1,3})\s*\*\s*")  # MATLAB prints one above a matrix
_WRAPPING = re.compile(r"\b(?:np\.)?(?:array|tensor|float\d+)\(|dtype=[\w.]+|[#%].*", re.I)
_SAMPLED_VALUES = 1000


class Claim(NamedTuple):
    values: np.ndarray  # unrolled
    rounding: np.ndarray  # each value's last written place
    source: str  # what was read, in words
    weights: np.ndarray | None = None  # unrolled, where the file also holds Theta1, Theta2, ...


class _Array(NamedTuple):
    values: np.ndarray  # flat, in reading order
    rounding: np.ndarray
    widths: list[int]  # of its rows


def read_claim(path: Path, shapes: Shapes) -> Claim:
    with opened(path, None) as file:
        text = file.text() if file.format in ("text", "FANN") else None
    if text is None:
        arrays = {name: _stored(each) for name, each in read_arrays(path).items() if each.dtype.kind in "iuf"}
    else:
        arrays = _pasted(text, str(path), len(shapes))
    try:
        names = _choose(arrays, shapes)
        chosen = [arrays[name] for name in names]
        layers = [[shape] for shape in shapes] if len(names) > 1 else [shapes]
        orders = list(map(_order, names, chosen, layers))
    except SpecError as fault:
        raise fault.at(Span(str(path))) from None
    values = np.concatenate([array.values[order] for array, order in zip(chosen, orders, strict=True)])
    rounding = np.concatenate([array.rounding[order] for array, order in zip(chosen, orders, strict=True)])
    source = f"{', '.join(names)} in {path.name}" if names not in ([""], [path.stem]) else path.name
    if len(chosen[0].values) == 2 * len(values):
        source = f"the second column of {source}"
    return Claim(values, rounding, source, _weights(arrays, names, shapes))


def _weights(arrays: dict[str, _Array], taken: list[str], shapes: Shapes) -> np.ndarray | None:
    thetas = [arrays.get(f"Theta{number}") for number in range(1, len(shapes) + 1)]
    parts = [
        array.values.reshape(shape)
        for array, shape in zip(thetas, shapes, strict=True)
        if array and array.widths == [shape[1]] * shape[0]
    ]
    return unroll(parts) if len(parts) == len(shapes) and "Theta1" not in taken else None


def _choose(arrays: dict[str, _Array], shapes: Shapes) -> list[str]:
    """The name of the unrolled gradient, or a name for each layer."""
    if not arrays:
        raise error("the file holds no numbers", fix="save the gradient in it")
    count = sum(rows * columns for rows, columns in shapes)
    choices = [[name] for name, array in arrays.items() if len(array.values) == count or len(arrays) == 1]
    families: dict[str, list[str]] = {}
    for name in sorted(arrays, key=lambda name: (len(name), name)):
        families.setdefault(re.sub(r"\d+", "#", name), []).append(name)
    choices += [names for names in families.values() if len(names) == len(shapes) > 1]
    best = [names for names in choices if _rank(names[0]) == min(_rank(each[0]) for each in choices)]
    if len(best) == 1:
        return best[0]
    held = listing([name or "(unnamed)" for name in arrays])
    raise error(
        f"it is not clear which arrays are the gradient: the file holds {held}",
        fix=f"save {plural(count, 'number')} as grad, or a matrix per layer as Theta1_grad, Theta2_grad, ...",
    )


def _rank(name: str) -> int:
    """Lower is likelier to be the gradient. The course's numgrad is the numerical one."""
    patterns = r"grad(ient)?", r"(?!num).*grad.*", r"d_?(theta|w)?_?\(?\d*\)?", r"(?!theta|.*params).*", r".*"
    return next(rank for rank, pattern in enumerate(patterns) if re.fullmatch(pattern, name, re.I | re.S))


def _order(name: str, array: _Array, shapes: Shapes) -> np.ndarray:
    """For each unrolled weight of these layers, its place in the array."""
    sizes = [rows * columns for rows, columns in shapes]
    places = np.arange(sum(sizes))
    if array.widths == [columns for rows, columns in shapes for _ in range(rows)]:
        parts = zip(np.split(places, np.cumsum(sizes)[:-1]), shapes, strict=True)
        return unroll([part.reshape(shape) for part, shape in parts]).astype(int)
    if len(array.values) == len(places):  # a vector, or transposed matrices: both read column by column
        return places
    if array.widths == [2] * len(places):  # the course prints the numerical gradient beside one's own
        return 2 * places + 1
    needed = " and ".join(f"{rows} x {columns}" for rows, columns in shapes)
    unbiased = len(array.values) == sum(rows * (columns - 1) for rows, columns in shapes)
    held = plural(len(array.values), "number")
    raise error(
        f"{name or 'the file'} holds {held}, but {len(places):,} are needed ({needed})",
        fix="add the biases' gradient, as the first column"
        if unbiased
        else "check `layers`, and that all was saved",
    )


def _stored(array: np.ndarray) -> _Array:
    values = array.astype(np.float64).ravel()
    rounding = _rounding_of(array.ravel())
    if array.dtype == np.float16:
        rounding = np.maximum(rounding, np.abs(np.spacing(array)).ravel())
    return _Array(values, rounding, [array.shape[1]] * len(array) if array.ndim == 2 else [len(values)])


def _rounding_of(values: np.ndarray) -> np.ndarray:
    """Numbers that were rounded before they were saved in full still have a short spelling."""
    sample = values[values != 0][:: len(values) // _SAMPLED_VALUES + 1]
    return _common_rounding([Decimal(str(value)) for value in sample], values.astype(np.float64))


def _common_rounding(written: list[Decimal], values: np.ndarray) -> np.ndarray:
    """A printer keeps either so many places or so many digits, and may drop the zeros at the end."""
    parts = [number.as_tuple() for number in written if number.is_finite()]
    place = min((int(part.exponent) for part in parts), default=0)
    if place >= 0:  # whole numbers say nothing about rounding
        return np.zeros(len(values))
    digits = max(len(part.digits) for part in parts)
    with np.errstate(all="ignore"):
        by_digits = 10 ** (np.floor(np.log10(np.abs(values))) + 1 - max(digits, 2))
    return np.fmax(10.0 ** min(place, -2), np.nan_to_num(by_digits, posinf=0))


def _pasted(text: str, origin: str, layers: int) -> dict[str, _Array]:
    """As Octave, MATLAB or NumPy prints or saves arrays. Numbers under no name get the name ""."""
    # NumPy wraps long rows, so only a bracket ends one.
    is_numpy = bool(re.search(r"\[\s*\[", text)) or text.count("[") == 1 < layers
    rows: dict[str, list[list[Decimal]]] = {}
    name, exponent, is_open = "", 0, False
    resumed: list[list[Decimal]] = []  # the rows that a later "Columns 7 through 12" carries on
    for number, line in enumerate(text.replace("−", "-").splitlines(), 1):
        line = _WRAPPING.sub(" ", line)
        if columns := _COLUMNS.fullmatch(line):
            resumed = list(rows.get(name, [])) if int(columns[1]) > 1 else []
            continue
        if factor := _FACTOR.fullmatch(line):
            exponent = int(factor[1])
            continue
        if label := _LABEL.match(line):
            name, line = label[1], line[label.end() :]
            exponent, resumed, is_open = 0, [], False
        for word in re.findall(r"[;\]]|[^\s,;\[\]()]+", line):
            if word in ";]":
                is_open = False
                continue
            if not _NUMBER.fullmatch(word):
                fix = (
                    "save the whole gradient, as with np.savetxt or Octave's save" if word == "..." else None
                )
                raise error(f"{word[:40]!r} is not a number", Span(origin, number), fix)
            if not is_open:
                row = resumed.pop(0) if resumed else []
                is_open = True
                if not row:
                    rows.setdefault(name, []).append(row)
            row.append(Decimal(word).scaleb(exponent))
        is_open = is_open and is_numpy
    return {name: _written(own) for name, own in rows.items()}


def _written(rows: list[list[Decimal]]) -> _Array:
    written = [number for row in rows for number in row]
    values = np.array(written, dtype=np.float64)
    # A number typed with fewer digits than its neighbours is as exact as it looks, unless it is very short.
    own = [
        10.0 ** min(int(part.exponent), 0) if len(part.digits) > 2 and isinstance(part.exponent, int) else 0.0
        for part in map(Decimal.as_tuple, written)
    ]
    is_in_full = max(len(number.as_tuple().digits) for number in written) > 15
    common = _rounding_of(values) if is_in_full else _common_rounding(written, values)
    return _Array(values, np.maximum(common, own), list(map(len, rows)))
