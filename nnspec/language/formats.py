"""A trained model's `format` and `end`, which show a cut-off or newer file, and the older format."""

from dataclasses import replace
from typing import Any

from nnspec.ir.column_checks import unused_options
from nnspec.ir.spec import SpecIR
from nnspec.language.syntax import Syntax
from nnspec.language.tokens import Fault
from nnspec.language.values import whole_of
from nnspec.support.version import MODEL_FORMAT, VERSION


def format_of(syntax: Syntax) -> int | None:
    opening = next((each for each in syntax.statements if each.keyword.word == "format"), None)
    return whole_of(opening.tokens[1], "the format") if opening else None


def check_envelope(syntax: Syntax) -> None:
    """These faults come alone, since whatever else is wrong with such a file follows from them."""
    statements = syntax.statements
    words = [statement.keyword.word for statement in statements]
    broken = [each.tokens[0] for each in syntax.broken if each.tokens]
    broken_words = [token.word for token in broken]
    if (number := format_of(syntax)) is None:
        if "end" in words and not (syntax.broken and syntax.broken[0].start < statements[0].keyword.start):
            cause = "`end` closes a trained model, but no `format` opens one"
            raise Fault(cause, statements[words.index("end")].keyword, "remove it, or restore the first line")
        return
    opening = statements[words.index("format")]
    if number > MODEL_FORMAT:
        cause = f"this model has format {number}, but nnspec {VERSION} reads only up to format {MODEL_FORMAT}"
        raise Fault(cause, opening.tokens[1], "upgrade nnspec")
    if words[0] != "format":
        raise Fault("`format` must be the first statement", opening.keyword, "move the others after it")
    has_end = "end" in words or "end" in broken_words or syntax.text[-20:].split()[-1:] == ["end"]
    if not has_end and syntax.whole:
        last = max([statements[-1].keyword, *broken], key=lambda token: token.start)
        raise Fault("this model is cut off: it has no `end`", last, "copy or train it again")
    if "end" in words[:-1]:
        after = statements[words.index("end") + 1].keyword
        raise Fault(
            "nothing may follow `end`", after, "remove `format` and `end` to make it an ordinary spec"
        )


def keep_names_as_written(syntax: Syntax) -> None:
    """Format 1 did not put quotes around a name with full-width digits."""
    if format_of(syntax) == 1 and not syntax.text.isascii():
        for token in (token for each in syntax.statements for token in each.tokens if token.type == "NAME"):
            token.plain, token.word = token.text, token.text.lower()


def migrated(spec: SpecIR, number: int | None) -> SpecIR:
    """Format 1 kept options that did nothing, and are now errors. Its cell formats stay unknown."""
    if number != 1:
        return spec
    described, outputs = [], set(spec.columns.outputs)
    for column in spec.columns.described:
        dropped: dict[str, Any] = dict.fromkeys(unused_options(column, column.name in outputs))
        described.append(column.with_options(**dropped) if dropped else column)
    return replace(spec, columns=replace(spec.columns, described=tuple(described)))
