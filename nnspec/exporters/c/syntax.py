"""Text, numbers and activations -> C that means exactly them, in any locale, and as C++ too."""

import math
import re
from collections.abc import Callable, Iterable

import numpy as np

from nnspec.maths.formula import Formula

# A question mark could start a trigraph, a star beside a slash a comment, and a dollar a placeholder.
_SPECIAL = re.compile(r'["\\$]|\?(?=\?)|(?<=\?)\?|\*(?=/)|(?<=/)\*|[^ -~]')
_PER_LINE = 6
# An operand is always a variable, and {f} is the suffix of libm's float functions.
_PRIMITIVES = {
    **{name: name + "{f}({0})" for name in ("sqrt", "exp", "log", "sin", "cos", "erf", "tanh")},
    "neg": "-{0}",
    "abs": "fabs{f}({0})",
    "sigmoid": "1 / (1 + exp{f}(-{0}))",
    "softplus": "({0} > 0 ? {0} : 0) + log1p{f}(exp{f}(-fabs{f}({0})))",
    "step": "{0} >= 0 ? 1 : 0",
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "pow": "pow{f}({0}, {1})",
    "max": "{0} > {1} ? {0} : {1}",
    "min": "{0} < {1} ? {0} : {1}",
    "pick": "{0} > 0 ? {1} : {2}",
}


def _octal(match: re.Match[str]) -> str:
    return "".join(f"\\{byte:03o}" for byte in match[0].encode())


def string(text: str) -> str:
    """A literal that holds the text as UTF-8."""
    return f'"{_SPECIAL.sub(_octal, text)}"'


def remark(text: str) -> str:
    """The same for a comment, where letters of any script stay readable."""

    def escape(match: re.Match[str]) -> str:
        return match[0] if match[0].isprintable() and not match[0].isascii() else _octal(match)

    return f'"{_SPECIAL.sub(escape, text)}"'


def number(value: float | None, precision: str = "float64") -> str:
    if value is None or math.isnan(value):
        return "NAN"
    if precision == "float64":
        return repr(float(value))
    with np.errstate(over="ignore"):
        return f"{np.float32(value):#.9g}f".replace("inff", "INFINITY")


def numbers(values: np.ndarray) -> str:
    """An initializer, in the array's own precision, of finite values."""
    item = "%#.9gf," if values.dtype == np.float32 else "%r,"
    lines, rest = divmod(values.size, _PER_LINE)
    template = ("  " + f" {item}" * _PER_LINE + "\n") * lines + ("  " + f" {item}" * rest + "\n") * bool(rest)
    return "{\n" + template.replace("   ", "    ") % tuple(values.ravel().tolist()) + "}"


def braced(items: Iterable[object]) -> str:
    return "{" + ", ".join(map(str, items)) + "}"


def rows(items: Iterable[str]) -> str:
    return "{\n" + "".join(f"    {item},\n" for item in items) + "}"


def function_body(formula: Formula, real: str, precision: str) -> str:
    """Statements that return the formula's value at z. `real` is the name of its type."""
    lines: list[str] = []

    def assign(expression: str) -> str:
        lines.append(f"    const {real} t{len(lines)} = {expression};")
        return f"t{len(lines) - 1}"

    def primitive(template: str) -> Callable[..., str]:
        return lambda *operands: assign(template.format(*operands, f="f" * (precision == "float32")))

    table = {name: primitive(template) for name, template in _PRIMITIVES.items()}
    result = formula.fold({**table, "number": lambda value: assign(number(value, precision))}, z="z")
    return "\n".join([*lines, f"    return {result};"])
