"""Formula -> its derivative, and the places where it has none."""

import math
from collections.abc import Callable

from nnspec.maths.formula import Formula, Tape, Term

# The derivative of f(x), from x and f. Sigmoid, tanh and softplus are written out because those that
# follow from their definitions overflow to NaN.
_DERIVATIVES: dict[str, Callable[[Term, Term], Term]] = {
    "neg": lambda x, f: x.tape.number(-1),
    "abs": lambda x, f: x.apply("pick", 1, (-x).apply("pick", -1, 0)),
    "sqrt": lambda x, f: x.tape.number(0.5) / f,
    "exp": lambda x, f: f,
    "log": lambda x, f: x.tape.number(1) / x,
    "log1p": lambda x, f: x.tape.number(1) / (x + 1),
    "atan": lambda x, f: x.tape.number(1) / (x * x + 1),
    "sin": lambda x, f: x.apply("cos"),
    "cos": lambda x, f: -x.apply("sin"),
    "erf": lambda x, f: (-(x * x)).apply("exp") * (2 / math.sqrt(math.pi)),
    "sigmoid": lambda x, f: f * (1 - f),
    "tanh": lambda x, f: 1 - f * f,
    "softplus": lambda x, f: x.apply("sigmoid"),
    "step": lambda x, f: x.tape.number(0),
}

# The partial derivatives of f(a, b) by a and by b.
_PARTIALS: dict[str, Callable[[Term, Term, Term], tuple[Term | float, Term | float]]] = {
    "add": lambda a, b, f: (1, 1),
    "sub": lambda a, b, f: (1, -1),
    "mul": lambda a, b, f: (b, a),
    "div": lambda a, b, f: (a.tape.number(1) / b, -(f / b)),
    "pow": lambda a, b, f: (b * a.apply("pow", b - 1), f.apply("abs").apply("pick", f * a.apply("log"), 0)),
}

# These can have an infinite derivative where their value is finite.
_STEEP = ("sqrt", "pow")

# A piecewise primitive takes one branch where this is positive and the other elsewhere.
_SWITCHES: dict[str, Callable[..., Term]] = {
    "max": lambda a, b: a - b,
    "min": lambda a, b: b - a,
    "pick": lambda condition, a, b: condition,
    "abs": lambda x: x,
    "step": lambda x: -x,
}


def _copy(formula: Formula) -> tuple[Tape, list[Term]]:
    tape = Tape()
    return tape, formula.fold_all(tape.table(), {name: tape.variable(name) for name in formula.variables})


def derivative(formula: Formula, variable: str) -> Formula:
    tape, terms = _copy(formula)
    zero, one = tape.number(0), tape.number(1)

    may_be_flat = len(formula.variables) > 1 or any(step.operation in _SWITCHES for step in formula.steps)

    def chain(outer: Term | float, inner: Term, operation: str) -> Term:
        outer = outer if isinstance(outer, Term) else tape.number(outer)
        if zero in (outer, inner):
            return zero
        if one in (outer, inner):
            return inner if outer == one else outer
        # Where the inner part is flat, as max(z, 0) is below 0 and x / b is at x = 0, an infinite outer one
        # must not give NaN.
        guarded = may_be_flat and operation in _STEEP
        return inner.apply("abs").apply("pick", outer * inner, 0) if guarded else outer * inner

    def plus(left: Term, right: Term) -> Term:
        if left == zero:
            return right
        return left if right == zero else left + right

    derivatives: list[Term] = []
    for step, term in zip(formula.steps, terms, strict=True):
        operands = [terms[index] for index in step.operands]
        inner = [derivatives[index] for index in step.operands]
        if all(each == zero for each in inner):
            result = one if step.operation == "variable" and step.value == variable else zero
        elif step.operation in _DERIVATIVES:
            result = chain(_DERIVATIVES[step.operation](operands[0], term), inner[0], step.operation)
        elif step.operation in _PARTIALS:
            by_left, by_right = _PARTIALS[step.operation](operands[0], operands[1], term)
            result = plus(chain(by_left, inner[0], step.operation), chain(by_right, inner[1], step.operation))
        else:
            result = _SWITCHES[step.operation](*operands).apply("pick", *inner[-2:])
        derivatives.append(result)
    return derivatives[-1].formula()


def kinks(formula: Formula) -> tuple[Formula, ...]:
    """Formulas that change sign exactly where `formula` changes branch."""
    _, terms = _copy(formula)
    return tuple(
        _SWITCHES[step.operation](*(terms[index] for index in step.operands)).formula()
        for step in formula.steps
        if step.operation in _SWITCHES
    )
