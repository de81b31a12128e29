"""The `format` and `end` around a trained model, which tell a whole file from a cut-off or newer one."""

from nnspec.language.arguments import Arguments
from nnspec.language.draft import Draft, Form
from nnspec.language.syntax import Syntax
from nnspec.language.tokens import Fault
from nnspec.version import MODEL_FORMAT, VERSION


def check_envelope(syntax: Syntax) -> None:
    """These faults come alone, since whatever else is wrong with such a file follows from them."""
    statements = syntax.statements
    words = [statement.keyword.word for statement in statements]
    broken = [token.word for token in syntax.broken]
    if "format" not in words:
        if "end" in words and "format" not in broken:
            fix = "remove it, or restore the model's first line"
            raise Fault(
                "`end` closes a trained model, but no `format` opens one",
                statements[words.index("end")].keyword,
                fix,
            )
        return
    opening = statements[words.index("format")]
    version = Arguments(opening.keyword, opening.arguments, f"format {MODEL_FORMAT}")
    if (number := version.whole("the format")) > MODEL_FORMAT:
        cause = f"this model has format {number}, but nnspec {VERSION} reads only up to format {MODEL_FORMAT}"
        raise Fault(cause, version.last, "upgrade nnspec")
    if words[0] != "format":
        raise Fault("`format` must be the first statement", opening.keyword, "move the others after it")
    if "end" not in words and "end" not in broken and syntax.whole:
        last = max([statements[-1].keyword, *syntax.broken], key=lambda token: token.start)
        raise Fault("this model is cut off: it has no `end`", last, "copy or train it again")
    if "end" in words[:-1]:
        after = statements[words.index("end") + 1].keyword
        raise Fault(
            "nothing may follow `end`", after, "remove `format` and `end` to make it an ordinary spec"
        )


def _format(arguments: Arguments, draft: Draft) -> None:
    arguments.accept("NUMBER")


ENVELOPE_FORMS = {"format": Form(_format, f"format {MODEL_FORMAT}"), "end": Form(lambda *_: None, "end")}
