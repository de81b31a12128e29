"""Text -> syntax -> checked Spec. The only importer of lark. It reads no data or weights files."""

from contextlib import suppress
from os import PathLike
from pathlib import Path

from nnspec.ir.spec import SpecIR
from nnspec.language.grid import TOO_LARGE, Grid, Setting, SweepNeeded
from nnspec.language.matrices import take_matrices
from nnspec.language.reading import parse_reading
from nnspec.support.diagnostics import Diagnostic, Span, error
from nnspec.support.limits import SPEC_BYTES

__all__ = ["Grid", "Setting", "SweepNeeded", "candidates", "load", "parse", "parse_reading", "read_spec"]
_UNNAMED = "<spec>"
_SMALL_BYTES = 2**16


def parse(text: str, name: str = _UNNAMED, folder: Path = Path()) -> SpecIR:
    """`name` is the file in messages, and `folder` is what the spec's paths are relative to."""
    grid = Grid(text, name, folder)
    if not grid.settings:
        return grid.spec(0)
    grid.check_values()
    cause = "`try` makes this spec a sweep over several candidates"
    fix = "give the text to `nnspec.sweep`" if name == _UNNAMED else f"run `nnspec sweep {name}`"
    raise SweepNeeded(Diagnostic(cause, grid.settings[0].span, fix))


def candidates(text: str, name: str = _UNNAMED, folder: Path = Path()) -> Grid:
    """A spec with no `try` is a grid of one."""
    grid = Grid(text, name, folder)
    grid.check_values()
    return grid


def load(path: str | PathLike[str]) -> SpecIR:
    with suppress(OSError, ValueError):  # reading it whole then finds the fault, if there is one
        if spec := _streamed(Path(path), str(path)):
            return spec
    return parse(read_spec(path), str(path), Path(path).parent)


def _streamed(path: Path, name: str) -> SpecIR | None:
    """A large model that is laid out as nnspec writes it, in little more memory than its weights take."""
    if not (path.is_file() and _SMALL_BYTES < path.stat().st_size <= SPEC_BYTES):
        return None
    with path.open(encoding="utf-8-sig", newline="") as file:
        text, matrices = take_matrices(file)
    if not matrices:
        return None
    grid = Grid(text, name, path.parent, matrices)
    spec = grid.spec(0)
    read = {token.start for each in grid.syntax.statements for token in each.tokens if token.type == "MATRIX"}
    precisions = {values.dtype.name for values in matrices.values()} - {"float64", spec.network.precision}
    return spec if read >= matrices.keys() and not (precisions or grid.settings) else None


def read_spec(path: str | PathLike[str]) -> str:
    """The file's text, with its line ends as they are, since a quoted name may hold one."""
    file, place = Path(path), Span(str(path))
    try:
        if (size := file.stat().st_size) > SPEC_BYTES:
            raise error(TOO_LARGE, place, 'if this is data, name it in a spec: `data "file.csv"`')
        with file.open("rb") as stream:
            content = stream.read() if size else stream.read(SPEC_BYTES + 1)  # a pipe has no size to ask for
    except OSError as failure:
        raise error(f"cannot read this spec: {failure.strerror or failure}", place) from failure
    if len(content) > SPEC_BYTES:
        raise error(TOO_LARGE, place)
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as failure:
        line = Span(str(path), content.count(b"\n", 0, failure.start) + 1)
        raise error("this is not UTF-8 text", line, "save the spec as UTF-8") from None
