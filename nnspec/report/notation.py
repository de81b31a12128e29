"""Symbols, numbers and formulas -> mathematics in plain text, LaTeX or HTML."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from nnspec.ir.network import Network
from nnspec.ir.writer import layers_statement
from nnspec.maths.formula import PRIMITIVES, Formula

DIGITS = 9  # decimal places
_LONGEST_FORMULA = 600  # in characters; a formula that reuses its parts can double at each step
_SUM, _PRODUCT, _POWER, _OPERAND = range(4)  # how tightly a form binds

# In the notation with W and b: what has a letter for the weights and another for the biases, ...
_OF_WEIGHTS = {"Theta": ("W", "b"), "D": ("dW", "db"), "v": ("vW", "vb")}
# ... and what belongs to a layer of units, which it counts from 0.
_OF_UNITS = {"z": "z", "a": "a", "Z": "Z", "A": "A", "delta": "dz"}
_LAYER_BEFORE = {"l+1": "l", "l": "l-1"}


class _Part(NamedTuple):
    text: str
    binding: int = _OPERAND

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


class _FormulaTooLong(Exception):
    pass


@dataclass(frozen=True)
class Notation:
    """Each field is a template. The rest of an equation, such as + - = ( ), is the same in all."""

    letters: Mapping[str, str]
    layer: str
    index: str
    both: str  # of the letter, the layer and the index
    product: str
    fraction: str
    ratio: str  # a fraction of two short parts, as a factor
    power: str
    scientific: str
    function: str
    words: str
    total: str  # a sum over an index
    digits: int = DIGITS
    w_and_b: bool = False

    def with_w_and_b(self) -> "Notation":
        """As the Deep Learning Specialization writes, with the layer in square brackets."""
        square = str.maketrans("()", "[]")
        return replace(
            self, layer=self.layer.translate(square), both=self.both.translate(square), w_and_b=True
        )

    def layer_number(self, layer: int) -> int:
        """`layer` is 0 for the inputs."""
        return layer if self.w_and_b else layer + 1

    def symbol(self, name: str, layer: int | str | None = None, *indices: int | str) -> str:
        """It is asked for in Theta's notation, where a last index of 0 means the bias."""
        if self.w_and_b and name in _OF_WEIGHTS:
            is_bias = indices[-1:] == (0,)
            name, indices = _OF_WEIGHTS[name][is_bias], indices[:-1] if is_bias else indices
        elif self.w_and_b and name in _OF_UNITS and layer is not None:
            name, layer = _OF_UNITS[name], layer - 1 if isinstance(layer, int) else _LAYER_BEFORE[layer]
        letter, index = self.letters.get(name, name), ",".join(map(str, indices))
        if layer is None:
            return self.index.format(letter, index) if indices else letter
        return self.both.format(letter, layer, index) if indices else self.layer.format(letter, layer)

    def number(self, value: float) -> str:
        if not math.isfinite(value):
            return self.words.format(value)
        text = f"{value + 0.0:.{self.digits}f}".rstrip("0").removesuffix(".")
        if value and not 0 < abs(float(text)) < 1e12:
            mantissa, exponent = f"{value:.{2 if abs(value) < 1 else self.digits}e}".split("e")
            return self.scientific.format(mantissa.rstrip("0").removesuffix("."), int(exponent))
        return text

    def operand(self, value: float) -> str:
        """In brackets where it is negative."""
        return f"({self.number(value)})" if value < 0 else self.number(value)

    def times(self, *factors: str | float) -> str:
        return self.product.join(each if isinstance(each, str) else self.operand(each) for each in factors)

    def transposed(self, matrix: str) -> str:
        return f"({matrix})'"

    def derivative(self, of: str, along: str) -> str:
        d = self.letters.get("d", "d ")
        return self.fraction.format(d + of, d + along)

    def call(self, name: str, *arguments: str) -> str:
        return f"{self.function.format(name)}({', '.join(arguments)})"

    def formula(self, formula: Formula, **variables: str | float) -> str | None:
        """With symbols or numbers for its variables. None where it is too long to read."""
        parts = {
            name: _Part(value) if isinstance(value, str) else self._number(value)
            for name, value in variables.items()
        }
        try:
            return formula.fold(self._table(), **parts).text
        except _FormulaTooLong:
            return None

    def _number(self, value: float) -> _Part:
        text = self.number(value)
        if value < 0:
            return _Part(text, _SUM)
        return _Part(text, _OPERAND if text.replace(".", "").isdigit() else _PRODUCT)

    def _table(self) -> dict[str, Callable[..., _Part]]:
        def called(name: str) -> Callable[..., _Part]:
            return lambda *parts: _Part(self.call(name, *(part.text for part in parts)))

        def power(a: _Part, b: _Part) -> _Part:
            return _Part(self.power.format(a.within(_OPERAND), b.within(_OPERAND)), _POWER)

        def product(a: _Part, b: _Part) -> _Part:
            if a == b:
                return power(a, _Part("2"))
            return _Part(self.times(a.within(_PRODUCT), b.within(_PRODUCT)), _PRODUCT)

        def pick(condition: _Part, a: _Part, b: _Part) -> _Part:
            when, otherwise = self.words.format(" if "), self.words.format(", else ")
            sign = self.letters.get(">", ">")
            return _Part(f"({a.text}{when}{condition.text} {sign} 0{otherwise}{b.text})")

        def limited(write: Callable[..., _Part]) -> Callable[..., _Part]:
            def checked(*parts: Any) -> _Part:
                part = write(*parts)
                if len(part.text) > _LONGEST_FORMULA:
                    raise _FormulaTooLong
                return part

            return checked

        table = {name: called(name) for name in PRIMITIVES}
        table |= {
            "number": lambda value: _Part(self.symbol("pi")) if value == math.pi else self._number(value),
            "neg": lambda a: _Part(f"-{a.within(_PRODUCT)}", _SUM),
            "abs": lambda a: _Part(f"|{a.text}|"),
            "add": lambda a, b: _Part(f"{a.text} + {b.within(_PRODUCT)}", _SUM),
            "sub": lambda a, b: a if b.text == "0" else _Part(f"{a.text} - {b.within(_PRODUCT)}", _SUM),
            "mul": product,
            "div": lambda a, b: _Part(self.fraction.format(a.within(_PRODUCT), b.within(_POWER)), _PRODUCT),
            "pow": power,
            "pick": pick,
        }
        return {name: limited(write) for name, write in table.items()}


_GREEK = {"Theta": "Θ", "delta": "δ", "alpha": "α", "lambda": "λ", "mu": "μ", "pi": "π"}

TEXT = Notation(
    letters={},
    layer="{}({})",
    index="{}[{}]",
    both="{}({})[{}]",
    product="*",
    fraction="{}/{}",
    ratio="({}/{})",
    power="{}^{}",
    scientific="{}e{}",
    function="{}",
    words="{}",
    total="sum_{} ",
)
LATEX = Notation(
    letters={name: f"\\{name}" for name in _GREEK}
    | {"loss": r"\mathrm{loss}", "d": r"\partial ", ".*": r"\odot"},
    layer="{}^{{({})}}",
    index="{}_{{{}}}",
    both="{}^{{({})}}_{{{}}}",
    product=r" \cdot ",
    fraction="{} / {}",
    ratio=r"\frac{{{}}}{{{}}}",
    power="{{{}}}^{{{}}}",
    scientific=r"{} \times 10^{{{}}}",
    function=r"\mathrm{{{}}}",
    words=r"\text{{{}}}",
    total=r"\sum_{{{}}} ",
)
HTML = Notation(
    letters=_GREEK | {">": "&gt;", "d": "∂", ".*": "⊙"},
    layer="{}<sup>({})</sup>",
    index="{}<sub>{}</sub>",
    both='{}<span class="scripts"><sup>({})</sup><sub>{}</sub></span>',
    product="\u202f·\u202f",
    fraction="{}/{}",
    ratio="({}/{})",
    power="{}<sup>{}</sup>",
    scientific="{}×10<sup>{}</sup>",
    function="{}",
    words="{}",
    total="∑<sub>{}</sub> ",
)


def outline(network: Network) -> str:
    """The network in one line, for a sentence or a title."""
    return layers_statement(network).removeprefix("layers ").replace("->", "→")
