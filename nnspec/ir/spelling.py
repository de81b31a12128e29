"""Names, numbers, matrices and formulas -> the text that reads back as exactly them."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal

import numpy as np

from nnspec.ir.columns import Cell, Reference
from nnspec.ir.network import Precision
from nnspec.ir.spec import Figure
from nnspec.maths.formula import Formula, Step
from nnspec.maths.logic import OPERATORS
from nnspec.support.wording import listing

LINE_WIDTH = 100
# Words that mean something else in a place where a name may stand.
_QUOTED_WORDS = {"NONE", *OPERATORS}
_NEEDS_QUOTES = re.compile(r"^\W|[０-９]")  # outside quotes, these digits read as 0 to 9


def write_text(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def write_name(name: Reference) -> str:
    """A column's name, in quotes where it needs them, or its position."""
    if not isinstance(name, str):
        return str(name)
    is_bare = name.isidentifier() and (name.isascii() or not _NEEDS_QUOTES.search(name))
    return name if is_bare and name.upper() not in _QUOTED_WORDS else write_text(name)


def write_number(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def write_percent(fraction: float) -> str:
    return format(Decimal(write_number(fraction)), "%")


def write_cell(cell: Cell) -> str:
    return write_text(cell) if isinstance(cell, str) else write_number(cell)


def write_list(items: Iterable[str]) -> str:
    """With commas, after which a long list goes on to further lines."""
    lines: list[list[str]] = [[]]
    width = 0
    for item in items:
        if lines[-1] and width + len(item) > LINE_WIDTH:
            lines.append([])
            width = 0
        lines[-1].append(item)
        width += len(item) + 2
    return ",\n  ".join(map(", ".join, lines))


def write_digits(figure: Figure) -> str | None:
    """The figure with the digits that imply its tolerance, if any do."""
    _, digits, exponent = Decimal(repr(float(figure.tolerance))).normalize().as_tuple()
    if digits != (5,) or not isinstance(exponent, int):
        return None
    value, last = Decimal(write_number(figure.value)), exponent + 1
    text = f"{value:.{-last}f}" if last <= 0 else f"{value.scaleb(-last):.0f}e{last}"
    return text if float(text) == figure.value else None


_LARGE_MATRIX = 100  # numbers


def write_matrix(values: np.ndarray, precision: Precision | None) -> str:
    """A large matrix of rounded weights is written as whole numbers over a power of two, in half the room."""
    if values.size >= _LARGE_MATRIX and (divisor := _divisor(values)) > 1:
        return f"{write_matrix(values * divisor, precision)} / {divisor}"
    rows, columns = values.shape
    whole = np.all(np.abs(values) < 1e9) and np.all(values == np.rint(values))
    row = " ".join(["%d" if whole else "%.9g" if precision == "float32" else "%r"] * columns)
    lines = [row % tuple(unit.tolist()) for unit in (values.astype(int) if whole else values)]
    if rows == 1:
        return f"[{lines[0]}]"
    return "\n  ".join(["[", *lines[:-1], f"{lines[-1]}\n]"])


def _divisor(values: np.ndarray) -> int:
    """The least power of two that makes every number whole, in up to six digits; or else 1."""
    bits = 20 - math.frexp(float(np.abs(values).max()))[1]
    if not 0 < bits < 50:
        return 1
    scaled = values.astype(float) * 2.0**bits
    if not np.array_equal(scaled, np.rint(scaled)):
        return 1
    used = int(np.bitwise_or.reduce(scaled.astype(np.int64), axis=None))
    return max(2**bits // (used & -used), 1) if used else 1


# How tightly each form binds, as in the grammar.
_SUM, _PRODUCT, _SIGNED, _POWER, _OPERAND = range(5)
# Primitive -> its sign, how tightly it binds, and how tightly its left and right sides must.
_INFIX = {
    "add": (" + ", _SUM, _SUM, _PRODUCT),
    "sub": (" - ", _SUM, _SUM, _PRODUCT),
    "mul": (" * ", _PRODUCT, _PRODUCT, _SIGNED),
    "div": (" / ", _PRODUCT, _PRODUCT, _SIGNED),
    "pow": ("^", _POWER, _OPERAND, _SIGNED),
}
_Piece = str | tuple[int, int]  # text, or a step and how tightly it must bind


def write_formula(formula: Formula) -> str:
    written: list[str] = []
    pending: list[_Piece] = [(len(formula.steps) - 1, _SUM)]
    while pending:
        piece = pending.pop()
        if isinstance(piece, str):
            written.append(piece)
        else:
            binding, pieces = _pieces(formula.steps[piece[0]], formula)
            pending += reversed(pieces if binding >= piece[1] else ["(", *pieces, ")"])
    return "".join(written)


def _pieces(step: Step, formula: Formula) -> tuple[int, list[_Piece]]:
    operation, operands, value = step
    if isinstance(value, str):
        return _OPERAND, [write_text(value) if value.lower() == "pi" else write_name(value)]
    if value is not None:
        text = "pi" if value == math.pi else write_number(value)
        return (_SIGNED if value < 0 else _OPERAND), [text]
    if operation in _INFIX:
        sign, binding, left, right = _INFIX[operation]
        return binding, [(operands[0], left), sign, (operands[1], right)]
    # A minus before a number would read back as part of that number.
    if operation == "neg" and formula.steps[operands[0]].operation != "number":
        return _SIGNED, ["-", (operands[0], _SIGNED)]
    pieces: list[_Piece] = [f"{operation}("]
    for operand in operands:
        pieces += [(operand, _SUM), ", "]
    return _OPERAND, [*pieces[:-1], ")"]


def name_listing(names: Iterable[str | int], most: int = 6) -> str:
    """The first few columns, as a spec writes their names, and a count of the rest."""
    return listing(list(map(write_name, names)), most)


def quoted(text: str) -> str:
    """As a spec writes text, cut short if it is long."""
    return write_text(text if len(text) <= 60 else text[:57] + "...")
