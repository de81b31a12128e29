"""One shard's file -> a bounded summary of its rows. All of this runs on a worker.

Each pass reads the file again, so that a worker keeps nothing but encoded rows.
"""

import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nnspec.dataset import load_rows
from nnspec.dataset.input_kinds import settle_inputs
from nnspec.dataset.roles import assign_roles, name_columns
from nnspec.diagnostics import Span, SpecError, error
from nnspec.distributed.workers import require_version
from nnspec.features.findings import Findings
from nnspec.features.learning import Moments, moments_of, refuse_out_of_reach, survey_of
from nnspec.features.primitives import by_role
from nnspec.features.targets import read_targets, with_targets
from nnspec.ir.columns import Column
from nnspec.ir.sources import File
from nnspec.ir.spec import Spec
from nnspec.limits import CLASSES
from nnspec.tables.cells import UNSEEN, absent_rows, codes_of, numbers_of, tally
from nnspec.tables.matching import align
from nnspec.tables.table import Numbers, Table, Words
from nnspec.version import VERSION

SAMPLE_ROWS = 8192  # over all the shards
_SAMPLE_CELLS = 2**20
_MOST_TALLIED = 5_000  # categories of one column in one shard


@dataclass(frozen=True)
class Shard:
    path: Path  # absolute, and the same on every machine
    stamp: tuple[int, int]  # the file's size and time when the run began
    share: float  # of all the shards' bytes
    spec: Spec  # as the spec gives it, for its reading options
    version: str = VERSION  # the client's

    def read(self) -> Table:
        require_version(self.version)
        if not self.path.exists():
            fix = "put the shards where every worker finds them under the same path, such as a shared drive"
            raise error("a worker cannot find this shard", Span(str(self.path)), fix)
        assert isinstance(self.spec.sources.data, File)
        table = load_rows(self.spec, replace(self.spec.sources.data, path=str(self.path)))
        if stamp_of(self.path) != self.stamp:
            cause = "this shard changed during the run, or a worker has another file under its name"
            raise error(
                cause, Span(str(self.path)), "run the command again; if you copy shards, keep their times"
            )
        return table

    def labelled(self, settled: Spec) -> Table:
        """The rows that have targets, under the spec's names."""
        table = align(self.read(), settled.columns, with_outputs=True)
        kept = with_targets(table, by_role(settled.columns)[1])
        return table if kept is None else table.take(kept)


def stamp_of(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, int(status.st_mtime)


def named(spec: Spec, table: Table) -> Table:
    if spec.trained and spec.columns.inputs:
        return align(table, spec.columns, with_outputs=True)
    return name_columns(spec, table)


def sample_of(shard: Shard) -> Table:
    """The shard's share of the sample, and a row for each column that those rows would leave empty."""
    table = named(shard.spec, shard.read())
    return _portable(table, _sampled_rows(shard, table))


def _sampled_rows(shard: Shard, table: Table) -> np.ndarray:
    wanted = math.ceil(shard.share * min(SAMPLE_ROWS, max(_SAMPLE_CELLS // len(table.columns), 1024)))
    if wanted >= table.rows:
        return np.arange(table.rows)
    rows = np.random.default_rng(table.rows).choice(table.rows, wanted, replace=False)
    for cells in table.columns.values():
        absent = absent_rows(cells)
        if absent[rows].all() and not absent.all():
            rows = np.append(rows, absent.argmin())
    return np.sort(rows)


def _portable(table: Table, rows: np.ndarray) -> Table:
    """These rows, with no tie to the rest or to the file."""
    columns: dict[str, Numbers | Words] = {}
    for name, cells in table.columns.items():
        if isinstance(cells, Numbers):
            columns[name] = Numbers(cells.values[rows])
            continue
        used = np.unique(cells.codes[rows])
        used = used[used >= 0]
        codes = np.where(cells.codes[rows] < 0, -1, used.searchsorted(cells.codes[rows])).astype(np.int32)
        words = tuple(cells.words[code] for code in used.tolist())
        columns[name] = Words(codes, words, cells.numbers[used], cells.dates)
    return Table(
        columns, len(rows), table.origin, table.named, table.outputs, source_rows=rows, notes=table.notes
    )


@dataclass(frozen=True)
class Census:
    rows: int  # that have targets
    unlabelled: int
    witnesses: Table | None = None  # rows whose outputs are unlike any in the sample
    counters: Collection[str] = ()  # inputs that number the rows, which shows only when they are all seen


def census_of(shard: Shard, labels: dict[str, tuple[str, ...] | None]) -> Census:
    """`labels` holds each output's values in the sample, or None where they are too many to be classes."""
    whole, spec = named(shard.spec, shard.read()), shard.spec
    if not whole.rows:
        return Census(0, 0)
    spec = replace(spec, columns=replace(spec.columns, outputs=tuple(labels)))
    roles = assign_roles(spec, whole)
    try:
        kept = with_targets(whole, roles.outputs)
    except SpecError:  # there are none
        return Census(0, whole.rows)
    kept = np.arange(whole.rows) if kept is None else kept
    table = whole if len(kept) == whole.rows else whole.take(kept)
    unusual = [np.zeros(0, np.intp), _first_not_one_hot(table, roles.outputs)]
    for column, known in zip(roles.outputs, labels.values(), strict=True):
        if known is not None:
            codes, words = codes_of(table, column, known)
            unseen = np.flatnonzero(codes == UNSEEN)
            unusual.append(unseen[np.unique(words.codes[unseen], return_index=True)[1][: CLASSES + 1]])
    rows = np.setdiff1d(kept[np.concatenate(unusual)], _sampled_rows(shard, whole))
    counters = _counters(spec, table, roles.inputs)
    return Census(
        table.rows, whole.rows - table.rows, _portable(whole, rows) if len(rows) else None, counters
    )


def _first_not_one_hot(table: Table, outputs: tuple[Column, ...]) -> np.ndarray:
    cells = [table.columns[str(column.name)] for column in outputs]
    values = [each.values for each in cells if isinstance(each, Numbers)]
    return np.flatnonzero(np.sum(values, axis=0) != 1)[:1] if len(values) > 1 else np.zeros(0, np.intp)


def _counters(spec: Spec, table: Table, inputs: tuple[Column, ...]) -> list[str]:
    with suppress(SpecError):  # one shard is too little to refuse anything by
        kept = {column.name for column in settle_inputs(spec, table, inputs)[0]}
        left_out = {str(each.name): table.columns[str(each.name)] for each in inputs if each.name not in kept}
        return [
            name
            for name, cells in left_out.items()
            if isinstance(cells, Numbers) and not absent_rows(cells).all()
        ]
    return []


@dataclass(frozen=True)
class Facts:
    """What encodings are learned from."""

    lowest: np.ndarray  # of each input quantity; NaN where this shard has none
    highest: np.ndarray
    sample: np.ndarray  # input quantities x the rows that were asked for
    missing: dict[str, int]  # cells of each input
    tallies: dict[str, dict[str, int]]  # of each column of categories or classes, the commonest
    moments: dict[str, Moments]  # of each output quantity


def facts_of(shard: Shard, rows: np.ndarray, settled: Spec) -> Facts:
    table, findings = shard.labelled(settled), Findings()
    inputs, outputs = by_role(settled.columns)
    quantities = [column for column in inputs if column.kind != "categories"]
    lowest, highest, _ = survey_of(table, quantities, findings) if quantities else np.zeros((3, 0))
    is_empty = [findings.filled[str(column.name)] == table.rows for column in quantities]
    sample = np.array([numbers_of(table, column)[rows] for column in quantities], np.float64)
    tallies, moments = {}, {}
    for column in (*inputs, *outputs):
        if column.kind == "categories":
            counts = tally(table, column)
            findings.filled[str(column.name)] = table.rows - sum(counts.values())
            commonest = sorted(counts, key=counts.__getitem__, reverse=True)[:_MOST_TALLIED]
            tallies[str(column.name)] = {category: counts[category] for category in commonest}
    for column, values in zip(outputs, read_targets(table, outputs), strict=False):
        if not column.categories:
            refuse_out_of_reach(settled, table, column, values)
            moments[str(column.name)] = moments_of(values)
    lowest, highest = np.where(is_empty, np.nan, lowest), np.where(is_empty, np.nan, highest)
    return Facts(lowest, highest, sample, dict(+findings.filled), tallies, moments)


def present_values(shard: Shard, places: dict[Column, np.ndarray], settled: Spec) -> list[np.ndarray]:
    """For each column, those of its cells that stand at these places among the ones that are not missing."""
    table = shard.labelled(settled)
    columns = (numbers_of(table, column) for column in places)
    return [values[values == values][own] for values, own in zip(columns, places.values(), strict=True)]
