"""A spec's statements on its columns -> those that are written wrongly or could have no effect.

The language asks as far as the spec tells each column's kind and use, and a data set asks again once the
rows have told the rest.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from nnspec.ir.checks import Conflict
from nnspec.ir.columns import CYCLES, Column, EncodingClause, Kind, Reference
from nnspec.ir.spelling import quoted, write_name, write_number
from nnspec.support import limits

Use = Literal["input", "output", "weigh by", "group by", "order by", "unused"]
_Faults = Iterator[tuple[str, str]]  # each cause with its fix

_SCALING = ("center", "scale", "clip", "range", "rising")
_OF_UNITS = (*_SCALING, "fill", "categories", "trend")
_OF_NUMBERS = ("decimal", "grouping", "unit")
_OF_DATES = ("dates", "since", "zone")
# The options that do nothing for a column which gives the network no units.
_UNUSED_BY = {
    "weigh by": (*_OF_UNITS, *_OF_DATES),
    "group by": (*_OF_UNITS, *_OF_NUMBERS, *_OF_DATES),
    "order by": _OF_UNITS,
}


def _calendar(clause: EncodingClause) -> _Faults:
    if not set(clause.learned or ()) <= set(CYCLES):
        fix = 'write `calendar` alone, or as in `calendar ["hour", "weekday", "year"]`'
        yield "`calendar` takes only a list of its cycles", fix


def _bins(clause: EncodingClause) -> _Faults:
    count = clause.settings[0]
    if count % 1 or not 1 <= count <= limits.BINS:
        yield f"`bins` takes a whole number from 1 to {limits.BINS}", "write it as in `bins 16`"
    if clause.learned is None:
        return
    edges = [edge for edge in clause.learned if not isinstance(edge, str)]
    if len(edges) < len(clause.learned) or any(not 0 < b - a < math.inf for a, b in pairwise(edges)):
        yield "the edges of `bins` must be numbers that rise", "write them as in `bins 2 [0, 5, 9]`"
    if not 1 <= len(edges) <= count + 1:
        cause = f"`bins {count:g}` has from 1 to {count + 1:g} edges, not {len(edges):,}"
        yield cause, "change the count, or remove the list to have the edges learned"


def _text(clause: EncodingClause) -> _Faults:
    if clause.learned and clause.weights:
        terms, count = str(clause.learned[0]).count(" ") + 1, clause.weights.values.shape[1]
        if terms != count:
            yield f"`text` has {terms:,} terms, but weights for {count:,}", "write `text` alone to learn both"


class ClauseRule(NamedTuple):
    kinds: tuple[Kind, ...] = ("quantity",)
    uses: tuple[Use, ...] = ("input",)
    faults: Callable[[EncodingClause], _Faults] | None = None  # in its values, beyond what the grammar sees


CLAUSES = {
    "bins": ClauseRule(faults=_bins),
    "calendar": ClauseRule(faults=_calendar),
    "floor": ClauseRule(uses=("output",)),
    "indicator": ClauseRule(kinds=("quantity", "categories")),
    "log": ClauseRule(uses=("input", "output")),
    "text": ClauseRule(kinds=("categories",), faults=_text),
}


def unused_options(column: Column, is_output: bool, learns: bool = False) -> dict[str, str]:
    """The options that can have no effect on a column of this kind and role, each with the reason.

    An output's `fill` is the constant guess that a model's scores are set against, so only a spec that
    `learns` its weights from the start has no use for it.
    """
    reasons: dict[str, str] = {}
    if column.kind == "categories":
        reasons |= dict.fromkeys(
            (*_SCALING, *_OF_NUMBERS, *_OF_DATES), "is for a quantity, but {} holds categories"
        )
    if is_output:
        reasons |= dict.fromkeys(("clip", "rising"), "is for an input, but {} is an output")
    if is_output and learns:
        reasons["fill"] = "is for an input, but {} is an output, and a row without it is left out"
    return {option: reason for option, reason in reasons.items() if _is_set(column.option(option))}


def _is_set(value: object) -> bool:
    return value is not None and value is not False


def _conflict(column: Column, option: str | None, cause: str, fix: str = "remove it") -> Conflict:
    return Conflict(cause, fix, f"column {column.name}", option)


def stated_conflicts(column: Column, use: Use | None, learns: bool, name: str) -> Iterator[Conflict]:
    """Those that a spec shows by itself. `use` is None where it is still open; `name` is for messages."""
    for clause in column.encodings:
        if fault := next(_clause_faults(column, clause, use), None):
            yield _conflict(column, clause.keyword, *fault)
    for option, reason in unused_options(column, use == "output", learns).items():
        yield _conflict(column, option, f"`{option}` {reason.format(name)}")
    if column.formula:
        options = _given(column, ("fill", "part", "aliases", "missing", *_OF_NUMBERS, *_OF_DATES))
        options += [each.keyword for each in column.encodings if each.keyword not in ("log", "bins")]
        for option in [*options, *(["kind"] if column.kind == "categories" else [])]:
            cause = f"{name} is a computed quantity, so it has no cells for this to describe"
            yield _conflict(column, option, cause, "describe the columns of its formula instead")
    if column.trend and (column.kind == "categories" or use == "output" or column.clause("text")):
        yield _conflict(column, "trend", f"`{column.trend}` is for an input that holds a quantity")
    elif column.trend and column.clause("calendar"):
        yield _conflict(column, "trend", "the cycles of `calendar` rise and fall", "remove one of the two")
    if column.kind == "quantity" and isinstance(column.fill, str):
        yield _conflict(column, "fill", "a quantity cannot be filled with text", "write `fill` with a number")
    if column.part and (column.kind == "categories" or use == "output"):
        yield _conflict(column, "fill", "only an input quantity can be filled from a date")
    if column.format.decimal and column.format.decimal == column.format.grouping:
        cause = "one mark cannot stand both before the decimals and between the thousands"
        yield _conflict(column, "grouping", cause, "change one of the two")


def _clause_faults(column: Column, clause: EncodingClause, use: Use | None) -> _Faults:
    rule, name = CLAUSES[clause.keyword], write_name(column.name)
    if rule.faults:
        yield from rule.faults(clause)
    if clause.keyword == "text" and (column.kind == "quantity" or column.categories not in (None, ("?",))):
        yield f"`text` is for free text, but {name} has another kind", "remove one of the two"
    elif clause.keyword != "text" and column.clause("text") and "categories" not in rule.kinds:
        yield f"`{clause.keyword}` is for a quantity, but {name} is free text", "remove one of the two"
    elif column.kind and column.kind not in rule.kinds:
        cause = f"`{clause.keyword}` is for a quantity, but {name} holds categories"
        yield cause, f"remove it, or write `column {name} quantity` if these are amounts"
    if use and use not in rule.uses:
        yield f"`{clause.keyword}` is for an {rule.uses[0]}, but {name} is an {use}", "remove it"


def typed_conflicts(column: Column, use: Use, learns: bool, is_dated: bool) -> Iterator[Conflict]:
    """All of them, once the column's use is known and, for an input or an output, its kind."""
    name = write_name(column.name)
    if use not in ("input", "output"):
        yield from _unencoded_conflicts(column, use)
        return
    yield from stated_conflicts(column, use, learns, name)
    fill = write_number(column.fill) if isinstance(column.fill, float) else column.fill
    if column.categories and fill is not None and fill not in column.categories:
        cause = f"the fill {quoted(fill)} is not one of the categories of {name}"
        yield _conflict(column, "fill", cause, "add it to the list, or fill with another")
    if is_dated:
        yield from _no_effect(column, _given(column, _OF_NUMBERS), "which holds dates", "remove it")
    else:
        yield from _no_effect(column, _given(column, _OF_DATES), "which holds no dates", "remove it")
    if use == "output" and is_dated:
        cause = f"{name} holds dates, which cannot be predicted"
        yield _conflict(column, None, cause, "predict a number of days instead")
    if use == "output" and learns:
        fix = "remove it; `floor` sets a lowest prediction"
        yield from _no_effect(column, _given(column, ["range"]), "which is an output", fix)


def _unencoded_conflicts(column: Column, use: Use) -> Iterator[Conflict]:
    name = write_name(column.name)
    if use == "unused":
        cause = f"`column {name}` has no effect, since {name} is neither an input nor an output"
        yield _conflict(column, None, cause, "remove the line, or make the column an input")
        return
    options = [*_given(column, _UNUSED_BY[use]), *(clause.keyword for clause in column.encodings)]
    if column.kind == ("quantity" if use == "group by" else "categories"):
        options.append(str(column.kind))
    fix = f"remove it, or list {name} in `inputs`"
    yield from _no_effect(column, options, f"which serves only `{use}`", fix)


def _given(column: Column, options: Sequence[str]) -> list[str]:
    return [each for each in options if _is_set(value := column.option(each)) and value not in ("", ())]


def _no_effect(column: Column, options: Sequence[str], why: str, fix: str) -> Iterator[Conflict]:
    for option in options:
        yield _conflict(column, option, f"`{option}` has no effect on {write_name(column.name)}, {why}", fix)


def output_in_formula(name: str) -> tuple[str, str]:
    """The cause and the fix."""
    cause = f"this formula uses {write_name(name)}, which is an output, and so would give the answer away"
    return cause, "use only columns that new rows will have"


def in_two_roles(roles: Mapping[str, Sequence[Reference]]) -> tuple[Reference, str, str] | None:
    """The first column that these statements name twice, with the earlier keyword and the later."""
    seen: dict[Reference, str] = {}
    for keyword, names in roles.items():
        for name in names:
            if name in seen:
                return name, seen[name], keyword
            seen[name] = keyword
    return None


def product_count(quantities: int, degree: int) -> int:
    return math.comb(quantities + degree, degree) - 1


def polynomial_conflicts(quantities: int, degree: int) -> Iterator[Conflict]:
    count = product_count(quantities, degree)
    if count > limits.POLYNOMIAL_TERMS:
        cause = f"`polynomial {degree}` makes {count:,} products of these {quantities:,} inputs"
        cause += f"; the limit is {limits.POLYNOMIAL_TERMS:,}"
        yield Conflict(cause, "lower it, or use fewer inputs", "polynomial")
