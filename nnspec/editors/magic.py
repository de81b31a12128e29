"""The `%%nnspec` cell magic: a cell -> its run, shown as the diagram and the scores."""

from dataclasses import dataclass
from html import escape
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, magics_class
from IPython.core.magic_arguments import argument, magic_arguments, parse_argstring

from nnspec import language
from nnspec.api.model import Model
from nnspec.api.spec import Spec
from nnspec.ir.writer import expect_statement
from nnspec.report.diagram import draw
from nnspec.report.summary import figure, title_of
from nnspec.results.result import Result
from nnspec.support.diagnostics import SpecError, TrainingError

_Table = list[list[str]]  # its heading first


@dataclass(frozen=True, repr=False)
class Shown:
    """What a cell gives."""

    result: Result
    model: Model

    def _tables(self) -> list[_Table]:
        result, tables = self.result, []
        if sets := {name: scores.measures for name, scores in result.scores.items()}:
            measures = dict.fromkeys(name for each in sets.values() for name in each)
            tables.append([["", *sets], ["rows", *(f"{each.rows:,}" for each in result.scores.values())]])
            for name in measures:
                figures = (figure(name, each[name]) if name in each else "" for each in sets.values())
                tables[-1].append([title_of(name), *figures])
        if (truth := result.truth_table) and len(truth.inputs) <= 32:
            rows = zip(truth.inputs.tolist(), truth.outputs.tolist(), strict=True)
            tables.append([[*truth.names, "h"]])
            tables[-1] += [[*map(str, bits), " ".join(f"{h:.3f}" for h in values)] for bits, values in rows]
        if result.verdicts:
            tables.append([["", "expectation", "found"]])
            for verdict in result.verdicts:
                mark = "pass" if verdict.ok else "FAIL"
                tables[-1].append([mark, expect_statement(verdict.expectation), verdict.found])
        return tables

    def _remarks(self) -> list[str]:
        result = self.result
        cost = [] if result.cost is None else [f"cost J = {result.cost:.6g}"]
        stopped = ["The training was interrupted."] * result.interrupted
        return [*cost, *result.columns, *(result.run.remarks if result.run else ()), *stopped]

    def __repr__(self) -> str:
        rows = ["  ".join(row).strip() for table in self._tables() for row in table]
        return "\n".join([repr(self.model), *rows, *self._remarks()])

    def _repr_html_(self) -> str:
        diagram = draw(self.result.model, self.result.truth_table, self.result.source.spec)
        parts = [f'<div style="max-width: {round(diagram.box[2])}px">{diagram.svg()}</div>']
        for heading, *rows in self._tables():
            lines = [_html_row(heading, "th"), *(_html_row(row, "td") for row in rows)]
            parts.append(f"<table>{''.join(lines)}</table>")
        parts.append(f"<p>{'<br>'.join(map(escape, self._remarks()))}</p>")
        # The classes keep a notebook from reading the dollar signs in a user's labels as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _html_row(cells: list[str], tag: str) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"


@magics_class
class NnspecMagics(Magics):
    @magic_arguments()
    @argument("name", nargs="?", help="A variable to hold the model.")
    @argument("--data", nargs="+", metavar="VARIABLE", help="A table, or X and y, in place of `data`.")
    @cell_magic
    def nnspec(self, line: str, cell: str) -> Shown:
        """Run the spec in this cell, and show its diagram and scores."""
        options = parse_argstring(self.nnspec, line)
        variables: dict[str, Any] = self.shell.user_ns if self.shell else {}
        names = options.data or []
        if len(names) > 2 or not set(names) <= variables.keys():
            raise UsageError("--data takes the name of a table, or the names of X and y")
        if options.name and not options.name.isidentifier():
            raise UsageError(f"{options.name!r} cannot be a variable's name")
        try:
            result = Spec(language.parse(cell, "<cell>")).run(*(variables[name] for name in names))
        except (SpecError, TrainingError) as fault:
            lines = str(fault).splitlines()
            fault._render_traceback_ = lambda: lines  # type: ignore[union-attr]
            raise
        shown = Shown(result, Model(result.model, result.run.choices if result.run else ()))
        if options.name:
            variables[options.name] = shown.model
        return shown
