"""Arithmetic on LLVM vectors with Python's operators, and the formulas' primitives built from it.

numba has no vector exp or log. Each such function here reduces its argument to a short interval and evaluates
a polynomial, whose coefficients are worked out as the routine compiles. They are good to a few units in the
last place.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.polynomial import Chebyshev, Polynomial

from nnspec.kernels.source.memory import call_llvm
from nnspec.maths.formula import Formula

INDEX = ir.IntType(32)
# Constants in two parts: the first has so few bits that its product with a whole number is exact.
_LN2_FLOAT32 = 0.693359375, math.log(2) - 0.693359375
_LN2_FLOAT64 = 0.6931471803691238, 1.9082149292705877e-10
_PI_BEYOND_DOUBLE = 1.2246467991473532e-16


def vector_type(precision: str, count: int) -> Any:
    return ir.VectorType(ir.FloatType() if precision == "float32" else ir.DoubleType(), count)


def constants(element: Any, values: Any) -> Any:
    values = list(values)
    return ir.Constant(ir.VectorType(element, len(values)), values)


def broadcast(builder: Any, scalar: Any, count: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, count), None)
    return builder.shuffle_vector(
        builder.insert_element(empty, scalar, INDEX(0)), empty, constants(INDEX, [0] * count)
    )


def split(builder: Any, vector: Any, count: int) -> list[Any]:
    starts = range(0, vector.type.count, count)
    return [
        builder.shuffle_vector(vector, vector, constants(INDEX, range(start, start + count)))
        for start in starts
    ]


def joined(builder: Any, pieces: list[Any]) -> Any:
    while len(pieces) > 1:
        both = constants(INDEX, range(2 * pieces[0].type.count))
        pieces = [builder.shuffle_vector(*pieces[i : i + 2], both) for i in range(0, len(pieces), 2)]
    return pieces[0]


def suffix(vector: Any) -> str:
    """How LLVM's intrinsics name this vector type."""
    return f"v{vector.count}{vector.element.intrinsic_name}"


@dataclass(frozen=True)
class Lanes:
    """An LLVM vector. Using an operator on it writes the instruction."""

    builder: Any
    value: Any
    constant: float | None = None  # every lane's value, where it is known

    @property
    def is_float32(self) -> bool:
        return isinstance(self.value.type.element, ir.FloatType)

    def like(self, other: Lanes | float) -> Lanes:
        if isinstance(other, Lanes):
            return other
        kind = self.value.type
        rounded = float("inf") * other if self.is_float32 and abs(other) > 3.4028234e38 else float(other)
        return Lanes(self.builder, constants(kind.element, [rounded] * kind.count), other)

    def _binary(self, operation: str, other: Lanes | float) -> Lanes:
        return Lanes(self.builder, getattr(self.builder, operation)(self.value, self.like(other).value))

    def __add__(self, other: Lanes | float) -> Lanes:
        return self._binary("fadd", other)

    def __sub__(self, other: Lanes | float) -> Lanes:
        return self._binary("fsub", other)

    def __mul__(self, other: Lanes | float) -> Lanes:
        return self._binary("fmul", other)

    def __truediv__(self, other: Lanes | float) -> Lanes:
        return self._binary("fdiv", other)

    def __neg__(self) -> Lanes:
        return Lanes(self.builder, self.builder.fneg(self.value))

    def llvm(self, name: str, *others: Lanes | float) -> Lanes:
        """One of LLVM's own functions, such as sqrt."""
        operands = [self.value, *(self.like(other).value for other in others)]
        kind = self.value.type
        return Lanes(self.builder, call_llvm(self.builder, f"llvm.{name}.{suffix(kind)}", kind, *operands))

    def times_plus(self, factor: Lanes | float, addend: Lanes | float) -> Lanes:
        return self.llvm("fmuladd", factor, addend)

    def where(
        self, comparison: str, other: Lanes | float, then: Lanes | float, otherwise: Lanes | float
    ) -> Lanes:
        """`then` where the comparison holds, which it never does for NaN."""
        holds = self.builder.fcmp_ordered(comparison, self.value, self.like(other).value)
        return Lanes(
            self.builder, self.builder.select(holds, self.like(then).value, self.like(otherwise).value)
        )

    # Both keep a NaN in self, so that relu does not hide a divergence.
    def at_least(self, other: Lanes | float) -> Lanes:
        return self.like(other).where(">", self, other, self)

    def at_most(self, other: Lanes | float) -> Lanes:
        return self.like(other).where("<", self, other, self)

    def on_bits(self, operation: str, operand: Lanes | int) -> Lanes:
        """An integer instruction on the numbers' bit patterns."""
        kind = self.value.type
        element = ir.IntType(32 if self.is_float32 else 64)
        bits = ir.VectorType(element, kind.count)
        if isinstance(operand, Lanes):
            right = self.builder.bitcast(operand.value, bits)
        else:
            right = constants(element, [operand] * kind.count)
        result = getattr(self.builder, operation)(self.builder.bitcast(self.value, bits), right)
        return Lanes(self.builder, self.builder.bitcast(result, kind))


def _format(x: Lanes) -> tuple[int, int]:
    """The bits of the fraction, and the exponent's bias."""
    return (23, 127) if x.is_float32 else (52, 1023)


def _horner(x: Lanes, polynomial: Any) -> Lanes:
    coefficients = polynomial.convert(kind=Polynomial).coef.tolist()
    total = x.like(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total.times_plus(x, coefficient)
    return total


def _series(
    x: Lanes, term: Callable[[int], float], interval: tuple[float, float], degrees: tuple[int, int]
) -> Lanes:
    """A power series, shortened to the degree for float32 or float64 by dropping Chebyshev terms."""
    whole = Polynomial([term(power) for power in range(22)]).convert(domain=interval, kind=Chebyshev)
    return _horner(x, whole.cutdeg(degrees[0] if x.is_float32 else degrees[1]))


def _round_product(x: Lanes, factor: float, offset: int = 0) -> tuple[Lanes, Lanes]:
    """n = round(x * factor), and a number whose lowest bits are n + offset."""
    shifter = 1.5 * 2 ** _format(x)[0] + offset
    shifted = x.times_plus(factor, shifter)
    return shifted - shifter, shifted


def _exp_parts(x: Lanes) -> tuple[Lanes, Lanes]:
    """2^n and e^r - 1, where x = n ln 2 + r."""
    fraction_bits, bias = _format(x)
    n, shifted = _round_product(x, 1 / math.log(2), bias)
    high, low = _LN2_FLOAT32 if x.is_float32 else _LN2_FLOAT64
    r = n.times_plus(-low, n.times_plus(-high, x))
    tail = _series(r, lambda k: 1 / math.factorial(k + 2), (-0.35, 0.35), (4, 10))
    return shifted.on_bits("shl", fraction_bits), (r * r).times_plus(tail, r)


def exp(x: Lanes) -> Lanes:
    bias = _format(x)[1]
    # At these bounds 2^n is exactly 0 and infinity.
    power, rest = _exp_parts(x.at_least(-bias * math.log(2)).at_most((bias + 1) * math.log(2)))
    return power * (rest + 1)


def tanh(x: Lanes) -> Lanes:
    power, rest = _exp_parts((x + x).at_least(-40).at_most(40))
    exp_minus_one = power.times_plus(rest, power - 1)
    return exp_minus_one / (exp_minus_one + 2)


def _log_one_plus(t: Lanes) -> Lanes:
    """For t in [-1/2, 1], as 2 atanh(t / (2 + t))."""
    s = t / (t + 2)
    square = s * s
    return s * square.times_plus(_series(square, lambda k: 2 / (2 * k + 3), (0, 1 / 9), (3, 9)), 2)


def log(x: Lanes) -> Lanes:
    fraction_bits, bias = _format(x)
    tiny = 2.0 ** (1 - bias)
    normal = x.where("<", tiny, x * 2.0**fraction_bits, x)
    # x = 2^n m with m in [3/4, 3/2): adding half the fraction's range carries into the exponent at 3/2.
    exponent = normal.on_bits("add", 1 << (fraction_bits - 1)).on_bits("lshr", fraction_bits)
    m = normal.on_bits("sub", exponent.on_bits("sub", bias).on_bits("shl", fraction_bits))
    n = exponent.on_bits("or_", x.like(2.0**fraction_bits)) - (2.0**fraction_bits + bias)
    n = x.where("<", tiny, n - fraction_bits, n)
    high, low = _LN2_FLOAT32 if x.is_float32 else _LN2_FLOAT64
    finite = n.times_plus(high, n.times_plus(low, _log_one_plus(m - 1)))
    return x.where(">", 0, x.where("<", math.inf, finite, x), x.where("==", 0, -math.inf, math.nan))


def log1p(x: Lanes) -> Lanes:
    return x.llvm("fabs").where("<", 0.5, _log_one_plus(x), log(x + 1))


def atan(x: Lanes) -> Lanes:
    size = x.llvm("fabs")
    low = size.where(">", 1, x.like(1) / size, size)
    bend = math.tan(math.pi / 8)
    r = low.where(">", bend, (low - 1) / (low + 1), low)
    tail = _series(r * r, lambda k: (-1) ** (k + 1) / (2 * k + 3), (0, 0.172), (4, 11))
    angle = (r * r * r).times_plus(tail, r) + low.where(">", bend, math.pi / 4, 0)
    return size.where(">", 1, x.like(math.pi / 2) - angle, angle).llvm("copysign", x)


def softplus(x: Lanes) -> Lanes:
    return x.at_least(0) + _log_one_plus(exp(-x.llvm("fabs")))


def _sine(x: Lanes, half_turns: float) -> Lanes:
    """sin(x + half_turns * pi)."""
    n, shifted = _round_product(x + half_turns * math.pi, 1 / math.pi)
    r, rest = x, math.pi
    for bits in (8, 20, 53) if x.is_float32 else (26, 53):
        piece = round(rest * 2**bits) / 2**bits
        r = (n - half_turns).times_plus(-piece, r)
        rest = rest - piece
    r = (n - half_turns).times_plus(-_PI_BEYOND_DOUBLE, r).at_least(-1.6).at_most(1.6)
    square = r * r
    tail = _series(square, lambda k: (-1) ** (k + 1) / math.factorial(2 * k + 3), (0, 2.56), (4, 8))
    odd = shifted.on_bits("shl", 31 if x.is_float32 else 63)
    return (r * square).times_plus(tail, r).on_bits("xor", odd)


def erf(x: Lanes) -> Lanes:
    size = x.llvm("fabs").at_most(6)
    square = size * size
    near = _series(
        square,
        lambda k: 2 / math.sqrt(math.pi) * (-1) ** k / math.factorial(k) / (2 * k + 1),
        (0, 1),
        (6, 12),
    )

    # From 1 to 6, erfc(x) exp(x^2) is close to a polynomial in u = (2.4 / x) - 1.4.
    def scaled_tail(u: np.ndarray) -> np.ndarray:
        return np.array([math.erfc(each) * math.exp(each * each) for each in 2.4 / (u + 1.4)])

    fitted = Chebyshev.interpolate(scaled_tail, 9 if x.is_float32 else 24)
    far = x.like(1) - exp(-square) * _horner(x.like(2.4) / size - 1.4, fitted)
    return size.where("<", 1, size * near, far).llvm("copysign", x)


def _power(base: Lanes, exponent: Lanes) -> Lanes:
    if exponent.constant is None or not float(exponent.constant).is_integer():
        return exponent.where("==", 0, 1, exp(exponent * log(base)))
    result = base.like(1)
    for bit in f"{abs(int(exponent.constant)):b}":  # whole powers of a negative base are real
        result = result * result * base if bit == "1" else result * result
    return result if exponent.constant >= 0 else base.like(1) / result


def _folding(operation: Callable[..., Any]) -> Callable[..., Lanes]:
    """Keeps track of constants, so that a derivative's z^(3 - 1) is still a whole power."""

    def apply(*operands: Lanes) -> Lanes:
        known = [operand.constant for operand in operands]
        if None in known:
            return operation(*operands)
        with np.errstate(all="ignore"):
            return operands[0].like(float(operation(*map(np.float64, known))))

    return apply


PRIMITIVES: dict[str, Callable[..., Lanes]] = {
    "neg": _folding(lambda x: -x),
    "abs": lambda x: x.llvm("fabs"),
    "sqrt": lambda x: x.llvm("sqrt"),
    "exp": exp,
    "log": log,
    "log1p": log1p,
    "atan": atan,
    "sin": lambda x: _sine(x, 0),
    "cos": lambda x: _sine(x, 0.5),
    "erf": erf,
    "sigmoid": lambda x: x.like(1) / (exp(-x) + 1),
    "tanh": tanh,
    "softplus": softplus,
    "step": lambda x: x.where(">=", 0, 1, x.where("<", 0, 0, x)),
    "add": _folding(lambda a, b: a + b),
    "sub": _folding(lambda a, b: a - b),
    "mul": _folding(lambda a, b: a * b),
    "div": _folding(lambda a, b: a / b),
    "pow": _power,
    "max": lambda a, b: b.at_least(a) if a.constant is not None else a.at_least(b),
    "min": lambda a, b: b.at_most(a) if a.constant is not None else a.at_most(b),
    "pick": lambda condition, a, b: condition.where(">", 0, a, b),
}


def evaluate(formula: Formula, **variables: Lanes) -> Lanes:
    return formula.fold(PRIMITIVES | {"number": next(iter(variables.values())).like}, **variables)
