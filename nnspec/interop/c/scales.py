"""A column's range -> the integers that stand for its numbers in a fixed-point header."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nnspec.features.primitives import InputPrimitive, Ramps, Scaled
from nnspec.features.transforms import transform_of
from nnspec.interop.c.integers import LARGEST
from nnspec.interop.c.rendering import wave_of
from nnspec.interop.lookups import number_codes
from nnspec.interop.samples import known_range
from nnspec.ir.columns import Column
from nnspec.ir.spelling import write_name
from nnspec.support.diagnostics import SpecError, error

MISSING = -(2**31)
_MOST_DECIMALS = 18  # a power of ten, and an offset, must be an integer literal

ROUNDING = """\
#define ${P}_MISSING (-2147483647L - 1)

/* Half of v: rounded, held within 32 bits, and missing for NAN. In C it evaluates v more than once. */
#define ${P}_HALVED(v) ((int32_t)((v) != (v) ? ${P}_MISSING : (v) > 4294960000LL ? 2147483647L : \\
    (v) < -4294960000LL ? -2147483647L : (int32_t)(((v) + ((v) < 0 ? -1 : 1)) / 2)))
#ifdef __cplusplus
extern "C++" { template <typename T> static inline int32_t ${p}_half(T v) { return ${P}_HALVED(v); } }
#define ${P}_HALF(v) ${p}_half(v)
#else
#define ${P}_HALF(v) ${P}_HALVED(v)
#endif
"""


class Scale(NamedTuple):
    """integer = (number - offset) * 10^decimals"""

    decimals: int = 0
    offset: int = 0

    @property
    def step(self) -> float:
        return 10.0**-self.decimals

    def exact(self, numbers: Sequence[float] | np.ndarray) -> np.ndarray:
        return (np.asarray(numbers, np.float64) - self.offset) * 10.0**self.decimals

    def integers(self, numbers: Sequence[float] | np.ndarray, largest: int = 2**31 - 1) -> np.ndarray:
        return np.nan_to_num(np.clip(np.rint(self.exact(numbers)), -largest, largest), nan=MISSING).astype(
            np.int64
        )

    def numbers(self, integers: np.ndarray) -> np.ndarray:
        return integers / 10.0**self.decimals + self.offset

    def __str__(self) -> str:
        steps = [f"{'minus' if self.offset > 0 else 'plus'} {abs(self.offset)}"] * bool(self.offset)
        steps += [f"{'times' if self.decimals > 0 else 'over'} {10 ** abs(self.decimals)}"] * bool(
            self.decimals
        )
        return ", then ".join(steps) or "as it is"

    def twice_integer(self) -> str:
        """An expression in x, of any arithmetic type. Twice, so that it can be rounded with no fraction."""
        x = f"((x) - {self.offset}LL)" if self.offset else "(x)"
        return (
            f"{x} / {10**-self.decimals // 2}LL" if self.decimals < 0 else f"{x} * {2 * 10**self.decimals}LL"
        )

    def from_integer(self) -> str:
        """The body of a macro of n, which computes in the type of n."""
        n = f"(n) {'/' if self.decimals > 0 else '*'} {_long(10 ** abs(self.decimals))}"
        return f"({n} + {_long(self.offset)})" if self.offset else f"({n})"


def _long(value: int) -> str:
    return f"{value}L" if abs(value) < 2**31 else f"{value}LL"


def widened(low: float, high: float, share: float = 1.0) -> tuple[float, float]:
    margin = share * ((high - low) or max(abs(high), 1))
    return low - margin, high + margin


def scale_for(name: str, low: float, high: float, step: float) -> Scale:
    """The coarsest scale that has this step, or else the finest whose integers hold the range."""

    def fitting(offset: float) -> int:
        return math.floor(math.log10(LARGEST / max(abs(low - offset), abs(high - offset))))

    if not (math.isfinite(high - low) and high > low and step > 0):
        raise _unfit(name)
    wanted = math.ceil(-math.log10(step))
    scale = Scale(min(max(wanted, 0), fitting(0)))
    if scale.decimals < wanted - 1:  # an offset is a nuisance, so it must be worth two digits
        round_figure = 10 ** max(math.floor(math.log10(high - low)), 0)
        offset = round((low + high) / 2 / round_figure) * round_figure
        if fitting(offset) > scale.decimals + 1:
            scale = Scale(min(wanted, fitting(offset)), offset)
    if abs(scale.decimals) > _MOST_DECIMALS or abs(scale.offset) > 10**_MOST_DECIMALS:
        raise _unfit(name)
    return scale


def input_scale(column: Column, primitives: Sequence[InputPrimitive]) -> Scale:
    """Fine enough for the steepest of the column's primitives."""
    name = str(column.name)
    if column.kind == "categories":
        keys = np.array(list(number_codes(column)))
        for scale in map(Scale, range(10)):
            if (scale.numbers(scale.integers(keys)) == keys).all():
                return scale
        raise _unfit(name)
    low, high = known_range(column)
    wide = widened(low, high)
    steps = [(wide[1] - wide[0]) / 2**15]
    for each in primitives:
        if isinstance(each, Ramps):
            steps.append(float(np.diff(each.edges).min()) / 4096)
        elif isinstance(each, Scaled) and (wave := wave_of(each.formula)):
            steps.append(abs(wave[0]) / 4096)
        elif isinstance(each, Scaled) and not each.formula:
            steps.append(abs(each.scale) / 2048)
    # A logarithm needs the digits of the least number as much as those of the greatest.
    least = low if transform_of(column) and low > 0 else math.inf
    scale = scale_for(name, *wide, min(*steps, least / 2048))
    if scale.step > least / 4:
        raise _unfit(name)
    return scale


def _unfit(name: str) -> SpecError:
    cause = f"the numbers of {write_name(name)} are too large, too small or too far apart for 32-bit integers"
    return error(cause, fix="use --precision float32, or give the column in other units and train again")
