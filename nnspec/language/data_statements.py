"""The statements that describe rows and columns -> the draft."""

from collections.abc import Callable
from typing import Any

from nnspec.diagnostics import plural
from nnspec.ir.columns import Decision, EncodingClause, Polynomial
from nnspec.ir.sources import SHAPES, Cell, File, Folds, Generated, Rows, Share, Weighing
from nnspec.language.arguments import POSITIVE, Arguments, Range, cell_of, split_row
from nnspec.language.draft import Draft, Form, NamedFormula
from nnspec.language.formulas import boolean_of
from nnspec.language.plain_rows import rows_of
from nnspec.language.reading import reading_of
from nnspec.language.tokens import Fault, Token, shown

_SHARE = Range(lambda value: 0 < value < 1, "more than 0% and less than 100%", percent=True)
_NOT_ZERO = Range(lambda value: value != 0, "other than 0")
_ROWS_EXAMPLE = "data { 0 0 -> 1; 0 1 -> 0 }"


def _data(arguments: Arguments, draft: Draft) -> None:
    if arguments.accept("TRUTH"):
        draft.truth = truth_of(arguments)
    elif block := arguments.accept("ROWS"):
        draft.sources["data"] = _rows(block)
    elif block := arguments.accept("MATRIX"):
        draft.sources["data"] = rows_of(block)
    elif arguments.at("TEXT"):
        draft.sources["data"] = File(arguments.path(), reading_of(arguments))
    elif shape := arguments.accept_word(*SHAPES):
        rows = arguments.whole("the number of rows")
        noise = arguments.number("`noise`") if arguments.accept_word("noise") else None
        draft.sources["data"] = Generated(shape, rows, noise)
    else:
        raise arguments.expected("a path in quotes, rows in `{ }` or `truth`")


def truth_of(arguments: Arguments) -> NamedFormula:
    """What follows the word `truth`."""
    *named, body = arguments.rest()
    return NamedFormula(named[0] if named else None, body, boolean_of(body))


def _rows(block: Token) -> Rows:
    if not block.rows:
        raise Fault("there are no rows here", block, f"write them like `{_ROWS_EXAMPLE}`")
    sides: dict[str, list[tuple[Cell, ...]]] = {"input": [], "output": []}
    for row in block.rows:
        for (side, rows), cells in zip(sides.items(), split_row(row, _ROWS_EXAMPLE), strict=True):
            if rows and len(cells) != len(rows[0]):
                cause = f"this row has {plural(len(cells), side)} but the first has {len(rows[0]):,}"
                raise Fault(cause, cells[0], "give every row the same columns", cells[-1])
            rows.append(tuple(map(cell_of, cells)))
    return Rows(tuple(sides["input"]), tuple(sides["output"]))


def _held_out(arguments: Arguments, draft: Draft) -> None:
    keyword = arguments.keyword.text.lower()
    source: File | Share | Folds
    if arguments.at("TEXT"):
        source = File(arguments.path(), reading_of(arguments))
    elif len(arguments.tokens) > 1 and arguments.tokens[1].word in ("fold", "folds"):
        if keyword == "test":
            raise Fault("`test` has no folds", arguments.tokens[1], "write `validate 5 folds` or `test 20%`")
        arguments.example = "validate 5 folds"
        source = Folds(arguments.whole("the number of folds", least=2))
        arguments.accept("WORD")
    else:
        last = bool(arguments.accept_word("last"))
        if not arguments.at("NUMBER"):
            raise arguments.expected("a percentage" if last else "a percentage or a path in quotes")
        source = Share(arguments.number("the share of rows", _SHARE), last)
    draft.sources[keyword] = source


def _weigh(arguments: Arguments, draft: Draft) -> None:
    by_column = arguments.choice("a way to weigh rows", ("classes", "by")) == "by"
    draft.sources["weigh"] = Weighing(arguments.reference() if by_column else None)


def _header(arguments: Arguments, draft: Draft) -> None:
    none = len(arguments.tokens) == 1 and arguments.accept_word("none")
    draft.columns["header"] = () if none else _whole_list(arguments, arguments.name)


def _references(field: str) -> Callable[[Arguments, Draft], None]:
    def read(arguments: Arguments, draft: Draft) -> None:
        draft.columns[field] = _whole_list(arguments, arguments.reference)

    return read


def _whole_list(arguments: Arguments, read: Callable[[], Any]) -> tuple[Any, ...]:
    values = arguments.listed(read)
    if arguments.next:
        raise arguments.expected("`,`", 'put commas between names, and quotes around one like "body mass"')
    return values


def _scale(arguments: Arguments, draft: Draft) -> None:
    draft.columns["scale"] = arguments.choice("a kind of scaling", ("auto", "standard", "none"))


def _by(arguments: Arguments, draft: Draft) -> None:
    arguments.choice("`by`", ("by",))
    draft.sources[arguments.keyword.text.lower()] = arguments.reference()


def _polynomial(arguments: Arguments, draft: Draft) -> None:
    degree = arguments.whole("the degree")
    lists = {f"{name}s": arguments.cells() for name in arguments.options("an option", ("center", "scale"))}
    draft.columns["polynomial"] = Polynomial(degree, **lists)


def _decide(arguments: Arguments, draft: Draft) -> None:
    label, rule = arguments.value(), arguments.choice("a way to decide", ("above", "recall", "cost"))
    figure = arguments.number(rule, Range(lambda value: value >= 0, "0 or more", True))
    draft.columns["decision"] = Decision(label, **{rule: figure})


def _clause(arguments: Arguments) -> EncodingClause:
    keyword, settings = arguments.last.text.lower(), []
    while arguments.at("NUMBER"):
        settings.append(arguments.number(keyword))
    return EncodingClause(keyword, tuple(settings), arguments.cells() if arguments.at("LIST") else None)


def _categories(arguments: Arguments) -> tuple[str, ...] | None:
    if not (group := arguments.accept("LIST")):
        return None
    items = Arguments(group, group.rows[0], 'column colour categories ["red", "green"]')
    return _whole_list(items, items.value) if items.next else ()


def _fill(arguments: Arguments) -> float | str:
    if arguments.at("TEXT"):
        return arguments.value()
    if not arguments.at("NUMBER"):
        raise arguments.expected("a number, or a category in quotes", 'write `fill 0` or `fill "red"`')
    return arguments.number("`fill`")


def _range(arguments: Arguments) -> tuple[float, float]:
    arguments.example = "column age range 18 65"
    low = arguments.number("the lowest value")
    return low, arguments.number("the highest value", Range(low.__le__, "no less than the lowest"))


# Each is a field of Column, apart from `quantity` and `alias`.
_COLUMN_OPTIONS: dict[str, Callable[[Arguments], Any]] = {
    "quantity": lambda arguments: None,
    "categories": _categories,
    "alias": lambda arguments: (arguments.value(), arguments.value()),
    "missing": lambda arguments: arguments.listed(arguments.value),
    "center": lambda arguments: arguments.number("`center`"),
    "scale": lambda arguments: arguments.number("`scale`", _NOT_ZERO),
    "clip": lambda arguments: arguments.number("`clip`", POSITIVE),
    "fill": _fill,
    "range": _range,
    **dict.fromkeys(("decimal", "grouping", "unit", "dates"), Arguments.value),
    **dict.fromkeys(("log", "bins", "calendar", "indicator", "effects", "floor", "shares"), _clause),
}


def _column(arguments: Arguments, draft: Draft) -> None:
    name = arguments.reference()
    draft.statements.setdefault(f"column {name}", draft.current)
    fields = draft.described.setdefault(name, {"aliases": {}})
    for option in arguments.options("an option of `column`", _COLUMN_OPTIONS, repeatable=("alias",)):
        token = arguments.last
        arguments.example = 'column y alias "Yes" "yes"' if option == "alias" else f"column age {option} 1"
        value = _COLUMN_OPTIONS[option](arguments)
        if isinstance(value, EncodingClause):
            fields["encodings"] = (*fields.get("encodings", ()), value)
            continue
        if option == "alias":
            if value[0] in fields["aliases"]:
                raise Fault(f"{shown(value[0])} already has an alias", token, "remove one", arguments.last)
            fields["aliases"][value[0]] = value[1]
            continue
        field = "kind" if option in ("quantity", "categories") else option
        if field in fields:
            what = "kind" if field == "kind" else f"`{field}`"
            raise Fault(f"this column's {what} is given twice", token, "remove one")
        if field == "kind":
            fields.update(kind=option, categories=value)
        else:
            fields[field] = value
        if fields.get("kind") == "quantity" and isinstance(fields.get("fill"), str):
            raise Fault("a quantity cannot be filled with text", token, "write `fill` with a number")


DATA_FORMS = {
    "data": Form(_data, 'data "penguins.csv"'),
    "test": Form(_held_out, "test 20%"),
    "validate": Form(_held_out, "validate 15%"),
    "weigh": Form(_weigh, "weigh by w"),
    "group": Form(_by, "group by patient"),
    "order": Form(_by, "order by date"),
    "polynomial": Form(_polynomial, "polynomial 6", sweepable=True),
    "decide": Form(_decide, 'decide "yes" above 0.2'),
    "header": Form(_header, "header mpg, cylinders"),
    "inputs": Form(_references("inputs"), "inputs a, b"),
    "outputs": Form(_references("outputs"), "outputs y"),
    "ignore": Form(_references("ignored"), "ignore id"),
    "column": Form(_column, "column pclass categories", repeatable=True),
    "scale": Form(_scale, "scale auto", sweepable=True),
}
