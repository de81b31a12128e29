"""A `column` line + the column's role and kind -> an error for each option that would have no effect."""

from dataclasses import replace
from typing import Literal

from nnspec.features import check_clauses
from nnspec.features.encodings.categories import fill_label
from nnspec.ir.columns import Column, unused_options
from nnspec.ir.spec import SpecIR
from nnspec.ir.spelling import quoted, write_name
from nnspec.support.diagnostics import SpecError, error

Use = Literal["input", "output", "weigh by", "group by", "order by", "unused"]

_SCALING = ("center", "scale", "clip", "range")
_NUMBER_FORMAT = ("decimal", "grouping", "unit", "dates")


def check_options(spec: SpecIR, stated: Column, use: Use, typed: Column | None = None) -> None:
    """`typed` is an input or an output with its kind."""
    try:
        if typed is None:
            _check_other(stated, use)
            return
        check_clauses(typed, "input" if use == "input" else "output")
        learns = not spec.network.has_weights
        unused = unused_options(replace(stated, kind=typed.kind), use == "output", learns)
        for option, reason in unused.items():
            raise error(f"`{option}` {reason.format(write_name(stated.name))}", fix="remove it")
        if typed.kind == "categories":
            _check_categories(stated)
        else:
            _check_quantity(stated, typed)
        if use == "output":
            _check_output(stated, typed, learns)
    except SpecError as fault:
        raise fault.at(spec.place(f"column {stated.name}")) from None


def _refuse(column: Column, options: tuple[str, ...], why: str, fix: str = "remove it") -> None:
    for option in options:
        if getattr(column, option) not in (None, "", ()):
            word = column.encodings[0].keyword if option == "encodings" else option
            raise error(f"`{word}` has no effect on {write_name(column.name)}, {why}", fix=fix)


def _check_categories(column: Column) -> None:
    fix = f"remove it, or write `column {write_name(column.name)} quantity` if these are amounts"
    _refuse(column, _NUMBER_FORMAT, "which holds categories", fix)
    fill = fill_label(column)
    if column.categories and fill is not None and fill not in column.categories:
        cause = f"the fill {quoted(fill)} is not one of the categories of {write_name(column.name)}"
        raise error(cause, fix="add it to the list, or fill with another")


def _check_quantity(column: Column, typed: Column) -> None:
    if isinstance(column.fill, str):
        cause = f"{write_name(column.name)} is a quantity, so its fill cannot be {quoted(column.fill)}"
        raise error(cause, fix="give a number")
    if typed.dates:
        _refuse(column, ("decimal", "grouping", "unit"), "which holds dates")


def _check_output(column: Column, typed: Column, learns: bool) -> None:
    if typed.dates:
        cause = f"{write_name(column.name)} holds dates, which cannot be predicted"
        raise error(cause, fix="predict a number of days instead")
    if learns:
        _refuse(column, ("range",), "which is an output", "remove it; `floor` sets a lowest prediction")


def _check_other(column: Column, use: Use) -> None:
    name = write_name(column.name)
    if use == "unused":
        cause = f"`column {name}` has no effect, since {name} is neither an input nor an output"
        raise error(cause, fix="remove the line, or make the column an input")
    why, fix = f"which serves only `{use}`", f"remove it, or list {name} in `inputs`"
    _refuse(column, (*_SCALING, "fill", "categories", "encodings"), why, fix)
    _refuse(column, {"group by": _NUMBER_FORMAT, "weigh by": ("dates",)}.get(use, ()), why, fix)
    if column.kind == ("quantity" if use == "group by" else "categories"):
        raise error(f"`{column.kind}` has no effect on {name}, {why}", fix=fix)
