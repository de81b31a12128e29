"""`nnspec ir`: a spec -> its IR, written as a spec."""

from pathlib import Path

from nnspec import language
from nnspec.cli.batch import Answer, each_spec
from nnspec.cli.options import Json, Specs, Threads
from nnspec.cli.rendering.terminal import document
from nnspec.ir.writer import write


def ir(specs: Specs, as_json: Json = False, threads: Threads = None) -> None:
    """Print a spec as the compiler understands it: gates as weights, formulas as rows, defaults filled in.

    The output is itself a spec.

    \b
    Example:
      nnspec ir xnor.nn
    """
    each_spec(specs, _ir_of, as_json)


def _ir_of(spec: Path) -> Answer:
    text = write(language.load(spec))
    return Answer(lambda: document(text), lambda: {"ok": True, "ir": text})
