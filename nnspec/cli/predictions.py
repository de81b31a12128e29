"""A model + batches of rows -> pieces of CSV, with a line for every row."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from nnspec.cli.rendering import csv_text
from nnspec.features.counts import CellCounts
from nnspec.features.primitives import Argmax
from nnspec.inference.drift import Drift, row_flags
from nnspec.inference.intervals import Intervals
from nnspec.inference.predictor import Predictor
from nnspec.ir.spelling import name_listing, write_name
from nnspec.support.diagnostics import Span, error, nearest
from nnspec.tables.formats.files import verbatim
from nnspec.tables.matching import align, find_columns
from nnspec.tables.names import distinct_names
from nnspec.tables.table import Table

# Rows x units at a time, since a workbook or an array comes as one batch however large it is.
_MOST_CELLS = 4_000_000


@dataclass
class Predictions:
    predictor: Predictor
    keep: Sequence[str]
    scores: bool
    intervals: Intervals | None
    flags: bool
    # Of all the batches so far:
    drift: Drift
    rows: int = 0
    counts: CellCounts = field(default_factory=CellCounts)

    def pieces(self, batches: Iterable[Table]) -> Iterator[bytes]:
        sizes = self.predictor.model.members[0].network.sizes
        step = max(1, _MOST_CELLS // (sizes[0] + sizes[-1]))
        header = None
        for batch in batches:
            kept = self._kept(batch)
            if header is None:
                header = csv_text.header_line(self._names(kept))
            # `verbatim` works on a whole batch, so it is called once for all the parts.
            texts = [csv_text.text_cells(verbatim(batch, name)) for name in kept.values() if batch.rows]
            for start in range(0, batch.rows, step):
                part = batch if batch.rows <= step else batch.take(slice(start, start + step))
                cells = [text[start : start + step] for text in texts] + self._cells(part)
                yield header + csv_text.row_lines(cells)  # so a fault in the first rows leaves no output
                header = b""
            self.rows += batch.rows
            self.drift.add(batch)
        yield header or b""

    def _cells(self, table: Table) -> list:
        encoder, outputs = self.predictor.encoder, self.predictor.outputs(table, self.counts)
        cells = [
            csv_text.number_cells(values) if labels is None else csv_text.label_cells(labels, values)
            for _, labels, values in encoder.columns(outputs)
        ]
        if self.scores:
            for _, probabilities in encoder.class_scores(outputs).values():
                cells += map(csv_text.number_cells, probabilities.astype(outputs.dtype).T)
        if self.intervals:
            cells += [
                csv_text.number_cells(end) for ends in self.intervals.bounds(table, outputs) for end in ends
            ]
        if self.flags:
            cells.append(csv_text.label_cells(*row_flags(encoder, table)))
        return cells

    def _names(self, kept: Iterable[str]) -> list[str]:
        names = list(self.predictor.model.pipeline.output_names)
        if self.scores:
            for step in self.predictor.encoder.lowered.outputs:
                prefix = "" if isinstance(step, Argmax) and step.spread else f"{step.name}="
                names += [f"p({prefix}{label})" for label in getattr(step, "labels", ())]
        if self.intervals:
            names += [f"{each.name}_{end}" for each in self.intervals.outputs for end in ("low", "high")]
        if self.flags:
            names.append("flags")
        names = list(distinct_names(names))
        given = [f"{name}_given" if name in names else name for name in kept]
        return [*distinct_names([*names, *given])[len(names) :], *names]

    def _kept(self, batch: Table) -> dict[str, str]:
        """Each kept column's name in the output -> its name in the batch."""
        aligned = align(batch, self.predictor.model.pipeline, with_outputs=False)
        shown = batch if batch.named else aligned  # a file with no header takes the model's names
        in_batch = dict(zip(shown.columns, batch.columns, strict=True))
        wanted = [
            part.strip()
            for name in self.keep
            for part in ([name] if find_columns([name], shown) else name.split(","))
        ]
        return {name: in_batch[name] for name in (_column_called(each, shown) for each in wanted)}


def _column_called(name: str, table: Table) -> str:
    """By its name, or by its position from 1."""
    if found := find_columns([name], table):
        return found[name]
    if name.isdecimal() and 1 <= int(name) <= len(table.columns):
        return list(table.columns)[int(name) - 1]
    near, names = nearest(name, table.columns), name_listing(table.columns, 12)
    fix = f"did you mean {write_name(near)}?" if near else f"its columns are {names}"
    raise error(f"there is no column {write_name(name)} to keep", Span(table.origin), fix)
