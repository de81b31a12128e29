"""The statements that describe rows and columns -> the draft. Each takes what follows its keyword."""

import re
from collections.abc import Callable
from typing import Any

from nnspec.ir.columns import (
    DATE_ORDERS,
    DATE_PARTS,
    UNKNOWN_FORMAT,
    Cell,
    Decision,
    EncodingClause,
    Polynomial,
)
from nnspec.ir.network import Matrix
from nnspec.ir.spec import File, Folds, Generated, Rows, Share, Weighing
from nnspec.ir.spelling import write_text
from nnspec.language.draft import Draft
from nnspec.language.formulas import formula_of, truth_of
from nnspec.language.grammar import Node
from nnspec.language.matrices import divided, rows_of
from nnspec.language.tokens import Fault, Token, shown, unknown
from nnspec.language.values import (
    NOT_NEGATIVE,
    NOT_ZERO,
    PART,
    POSITIVE,
    SHARE,
    Range,
    cell_of,
    decimal_of,
    distinct,
    encoding_of,
    number_in,
    number_of,
    path_of,
    reading_of,
    reference_of,
    split_row,
    text_of,
    whole_of,
)
from nnspec.maths.formula import Formula
from nnspec.support.limits import GENERATED_ROWS, POLYNOMIAL_DEGREE, POLYNOMIAL_TERMS
from nnspec.support.wording import plural

_PROBABILITY = Range(lambda value: 0 <= value <= 1, "from 0 to 1", percent=True)
_MISS_COST = Range(lambda value: 1e-9 <= value <= 1e9, "from 1e-9 to 1e9")


def source(draft: Draft, node: Node | Token) -> None:
    """`data`, `test` or `validate`."""
    keyword = draft.current.keyword.word
    if isinstance(node, Token):
        draft.sources[keyword] = rows_of(node)
    elif node.data == "truth":
        draft.truth = truth_of(node)
    else:
        draft.sources[keyword] = _SOURCES[node.data](*node.children)


def _rows(*rows: Node) -> Rows:
    sides: dict[str, list[tuple[Cell, ...]]] = {"input": [], "output": []}
    for row in rows:
        for (side, read), cells in zip(sides.items(), split_row(row.children), strict=True):
            if read and len(cells) != len(read[0]):
                cause = f"this row has {plural(len(cells), side)} but the first has {len(read[0]):,}"
                raise Fault(cause, cells[0], "give every row the same columns", cells[-1])
            read.append(tuple(map(cell_of, cells)))
    return Rows(tuple(sides["input"]), tuple(sides["output"]))


def _generated(shape: Token, rows: Token, *noise: Token) -> Generated:
    count = whole_of(rows, "the number of rows", 2, GENERATED_ROWS, f"write it like `data {shape.word} 200`")
    return Generated(shape.word, count, number_in(NOT_NEGATIVE, noise[1], "`noise`") if noise else None)


def _folds(count: Token, word: Token) -> Folds:
    return Folds(whole_of(count, "the number of folds", least=2, fix="write it like `validate 5 folds`"))


_SOURCES: dict[str, Callable[..., object]] = {
    "file": lambda path, *options: File(path_of(path), reading_of(options)),
    "rows": _rows,
    "generated": _generated,
    "share": lambda *words: Share(number_in(PART, words[-1], "the share of rows"), last=len(words) > 1),
    "folds": _folds,
}


def weigh(draft: Draft, way: Token, column: Token | None = None) -> None:
    draft.sources["weigh"] = Weighing(reference_of(column) if column else None)


def split_by(draft: Draft, by: Token, *columns: Token) -> None:
    """`group`, `order` or `series`."""
    draft.sources[draft.current.keyword.word], *then = distinct(columns, reference_of)
    if then:
        draft.sources["then"] = tuple(then)


def header(draft: Draft, *names: Token) -> None:
    draft.columns["header"] = () if [each.word for each in names] == ["none"] else distinct(names, text_of)


def encoding(draft: Draft, name: Token) -> None:
    draft.columns["encoding"] = encoding_of(name)


def role(draft: Draft, *columns: Token) -> None:
    """`inputs`, `outputs` or `ignore`."""
    keyword = draft.current.keyword.word
    draft.columns["ignored" if keyword == "ignore" else keyword] = distinct(columns, reference_of)


def scale(draft: Draft, scaling: Token) -> None:
    draft.columns["scale"] = scaling.word


def polynomial(draft: Draft, degree: Token, *scaling: Any) -> None:
    centers, scales = (each.children for each in scaling[1::2]) if scaling else ((), ())
    if len(centers) != len(scales):
        cause = f"there are {plural(len(centers), 'center')} but {plural(len(scales), 'scale')}"
        raise Fault(cause, scaling[2], "give each product one of each")
    if len(centers) > POLYNOMIAL_TERMS:
        raise Fault(
            f"`polynomial` may have at most {POLYNOMIAL_TERMS:,} products", degree, "lower the degree"
        )
    draft.columns["polynomial"] = Polynomial(
        whole_of(degree, "the degree", most=POLYNOMIAL_DEGREE),
        tuple(map(number_of, centers)),
        tuple(number_in(NOT_ZERO, each, "a scale") for each in scales),
    )


def decide(draft: Draft, *parts: Token) -> None:
    *output, label = (each for each in parts[:2] if each.type != "KEYWORD")
    words, name = parts[len(output) + 1 :], output[0].plain if output else None
    earlier = draft.columns.get("decisions", ())
    if any((each.output or "").casefold() == (name or "").casefold() for each in earlier):
        raise Fault(
            "`decide` is given twice for one output",
            parts[0],
            'name each output, as in `decide churn "yes" above 0.2`',
        )
    allowed = {"above": _PROBABILITY, "recall": SHARE, "cost": _MISS_COST}
    rules = zip(words[::2], words[1::2], strict=True)
    figures = {rule.word: number_in(allowed[rule.word], figure, rule) for rule, figure in rules}
    draft.columns["decisions"] = (*earlier, Decision(label.plain, output=name, **figures))


def _range(low: Token, high: Token) -> tuple[float, float]:
    least = number_of(low)
    return least, number_in(Range(least.__le__, "no less than the lowest"), high, "the highest value")


def _dates(order: Token) -> str:
    if order.plain.lower() not in DATE_ORDERS:
        raise unknown(f"{order} is not an order of day, month and year", order, map(write_text, DATE_ORDERS))
    return order.plain.lower()


def _since(start: Token) -> str:
    if not re.fullmatch(r"[12]\d{3}(-(0[1-9]|1[0-2]))?", start.plain, re.A):
        raise Fault(f"{start} is not a year, or a year and a month", start)
    return start.plain


def _zone(*zones: Token) -> tuple[str, ...]:
    for zone in zones:
        is_word = zone.plain in ("", "local") and len(zones) == 1
        if not (is_word or re.fullmatch(r"[+-]([01]\d|2[0-3]):[0-5]\d", zone.plain, re.A)):
            raise Fault(f"{zone} is not an offset from UTC", zone)
    return distinct(zones, text_of)


def _part(part: Token, of: Token, dates: Token) -> tuple[str, str]:
    if part.plain not in DATE_PARTS:
        raise unknown(f"{part} is not a part of a date", part, map(write_text, DATE_PARTS))
    return part.plain, dates.plain


def _grouping(mark: Token) -> str:
    if len(mark.plain) > 1 or mark.plain.isalnum():
        raise Fault(f"{mark} cannot stand between thousands", mark)
    return mark.plain


# A field of CellFormat, or of Column -> how the values after its keyword are read.
_FORMAT_FIELDS: dict[str, Callable[..., Any]] = {
    "missing": lambda *words: distinct(words, text_of),
    "decimal": decimal_of,
    "grouping": _grouping,
    "unit": text_of,
    "dates": _dates,
    "since": _since,
    "zone": _zone,
}
_COLUMN_FIELDS: dict[str, Callable[..., Any]] = {
    "center": number_of,
    "scale": lambda token: number_in(NOT_ZERO, token, "`scale`"),
    "clip": lambda token: number_in(POSITIVE, token, "`clip`"),
    "fill": cell_of,
    "range": _range,
    "rising": lambda: True,
}
_EXCLUSIVE = {"quantity": "kind", "categories": "kind", "increasing": "trend", "decreasing": "trend"}


def column(draft: Draft, reference: Token, *options: Any) -> None:
    name = reference_of(reference)
    draft.statements.setdefault(f"column {name}", draft.current)
    fields = draft.described.setdefault(name, {})
    earlier = fields.get("format", UNKNOWN_FORMAT)  # a column may have several lines
    aliases, of_format = dict(earlier.aliases), {}
    for option in options:
        if isinstance(option, Token) or option.data not in ("column_option", "encoding"):
            fields["formula"] = _computed(draft, reference, option, "formula" in fields)
            continue
        keyword, *values = option.children
        word = keyword.word
        setting = _EXCLUSIVE.get(word, word)
        if draft.options.setdefault((name, setting), keyword) is not keyword and word != "alias":
            what = setting if word in _EXCLUSIVE else f"`{word}`"
            raise Fault(f"this column's {what} is given twice", keyword, "remove one")
        if word == "fill" and len(values) > 1:
            fields["part"] = _part(*values)
        elif word in _COLUMN_FIELDS:
            fields[word] = _COLUMN_FIELDS[word](*values)
        elif word in _FORMAT_FIELDS:
            of_format[word] = _FORMAT_FIELDS[word](*values)
        elif setting == "trend":
            fields["trend"] = word
        elif setting == "kind":
            fields.update(kind=word, categories=distinct(values[0].children, text_of) if values else None)
        elif word == "alias":
            if values[0].plain in aliases:
                raise Fault(
                    f"{shown(values[0].plain)} already has an alias", keyword, "remove one", values[1]
                )
            aliases[values[0].plain] = values[1].plain
        else:
            fields["encodings"] = (*fields.get("encodings", ()), _clause(draft, word, values))
    fields["format"] = earlier._replace(aliases=tuple(aliases.items()), **of_format)


def _computed(draft: Draft, name: Token, body: Node | Token, has_one: bool) -> Formula:
    if has_one or name.type == "NUMBER":
        raise Fault(
            "a computed column has one formula, and a name of its own",
            name,
            "write it as in `column bmi = mass / height^2`",
        )
    formula = formula_of(body, name, draft.activations)
    if not formula.variables:
        raise Fault(f"{name} is the same in every row", name, "use other columns in its formula")
    return formula


def _clause(draft: Draft, keyword: str, values: list[Any]) -> EncodingClause:
    if keyword == "text" and values:
        return EncodingClause(keyword, (), (values[0].plain,), Matrix(divided(values[1:], draft.matrices)))
    settings = tuple(number_of(each) for each in values if isinstance(each, Token))
    learned = tuple(map(cell_of, values[-1].children)) if len(values) > len(settings) else None
    return EncodingClause(keyword, settings, learned)
