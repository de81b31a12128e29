"""A spec + its shards -> roles and encodings, from the summaries that the workers send back."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nnspec.dataset import Dataset, prepare
from nnspec.dataset.bound import is_scaled
from nnspec.dataset.loading import load_weights
from nnspec.dataset.roles import assign_roles
from nnspec.diagnostics import plural
from nnspec.distributed.client import Cluster
from nnspec.distributed.shards_reading import (
    Facts,
    Shard,
    census_of,
    facts_of,
    present_values,
    sample_of,
    stamp_of,
)
from nnspec.features.findings import Findings
from nnspec.features.learning import Moments, learn_categories, learn_fitted, learn_quantities
from nnspec.features.primitives import ONE_HOT, by_role
from nnspec.features.scaling import Survey, sample_rows
from nnspec.features.targets import with_targets
from nnspec.ir.columns import Column
from nnspec.ir.sources import File
from nnspec.ir.spec import Spec
from nnspec.ir.spelling import write_name
from nnspec.limits import CLASSES
from nnspec.tables.cells import tally
from nnspec.tables.readers.joining import join
from nnspec.tables.spelling import Key, key_of, label_order, listing
from nnspec.tables.table import Table


@dataclass(frozen=True)
class Sharded:
    dataset: Dataset  # its `train` is only a sample; its columns hold all that the shards have to teach
    shards: list[Shard]  # those that have rows with targets
    rows: list[int]  # of each


def learn_from_shards(cluster: Cluster, spec: Spec, paths: Sequence[Path]) -> Sharded:
    spec = load_weights(spec)
    stamps = list(map(stamp_of, paths))
    size = max(1, sum(stamp[0] for stamp in stamps))
    shards = [
        Shard(path.absolute(), stamp, stamp[0] / size, spec)
        for path, stamp in zip(paths, stamps, strict=True)
    ]
    sharded = _settle(cluster, spec, shards)
    total, dataset = sum(sharded.rows), sharded.dataset
    quantities = [column for column in by_role(dataset.spec.columns)[0] if column.kind != "categories"]
    # The very rows that one machine would look at, so that both learn the same scaling.
    wanted = sample_rows(total, max(len(quantities), 1))
    places = _shared_out(np.arange(total) if isinstance(wanted, slice) else wanted, sharded.rows)
    facts = cluster.each(facts_of, sharded.shards, places, settled=dataset.spec)
    if spec.trained:
        return sharded
    findings, notes = Findings(), list[str]()
    for own in facts:
        findings.filled.update(own.missing)
    inputs = _learn_inputs(cluster, sharded, facts, quantities, findings, notes)
    described = (*inputs, *_learn_outputs(sharded, facts, spec))
    learned = replace(dataset.spec, columns=replace(dataset.spec.columns, described=described))
    dataset = replace(dataset, spec=learned, notes=(*dataset.notes, *notes, *findings.lines()))
    return replace(sharded, dataset=dataset)


def _settle(cluster: Cluster, spec: Spec, shards: list[Shard]) -> Sharded:
    """Roles, kinds and labels come from a sample, and from each row that has a label which it lacks."""
    assert isinstance(spec.sources.data, File)
    origin = str(spec.folder / spec.sources.data.path)
    samples = cluster.each(sample_of, shards)
    sample = join(samples)
    outputs = assign_roles(spec, sample).outputs
    labels = {str(column.name): _few_values(sample, column) for column in outputs}
    censuses = cluster.each(census_of, shards, labels=labels)
    witnesses = [replace(each.witnesses, notes=()) for each in censuses if each.witnesses]
    sample = replace(join([*samples, *witnesses]), origin=origin)
    if (kept := with_targets(sample, outputs)) is not None:
        sample = sample.take(kept)

    total, notes = sum(each.rows for each in censuses), []
    if unlabelled := sum(each.unlabelled for each in censuses):
        notes.append(f"{origin}: {plural(unlabelled, 'row')} with no target dropped")
    votes = Counter[str]()
    for census in censuses:
        votes.update(dict.fromkeys(census.counters, census.rows))
    if sample.rows < total and (counters := [name for name, rows in votes.items() if rows > total / 2]):
        ignored = (*spec.columns.ignored, *counters)
        spec = replace(spec, columns=replace(spec.columns, ignored=ignored))
        notes.append(f"left out {listing(list(map(write_name, counters)))}: row ids")
    dataset = prepare(spec, sample)
    notes.append(f"{plural(total, 'row')} in {plural(len(shards), 'shard')}, kept on the workers")
    used = [(shard, each.rows) for shard, each in zip(shards, censuses, strict=True) if each.rows]
    dataset = replace(dataset, notes=(*notes, *dataset.notes))
    return Sharded(dataset, [shard for shard, _ in used], [rows for _, rows in used])


def _few_values(sample: Table, column: Column) -> tuple[str, ...] | None:
    values = tuple(tally(sample, column))
    return values if len(values) <= min(CLASSES, max(sample.rows / 2, 100)) else None


def _shared_out(places: np.ndarray, counts: Sequence[int]) -> list[np.ndarray]:
    """Sorted places among all the shards' items -> the places within each shard."""
    ends = np.cumsum(counts)
    parts = np.split(places, places.searchsorted(ends[:-1]))
    return [part - start for part, start in zip(parts, ends - counts, strict=True)]


def _learn_inputs(
    cluster: Cluster,
    sharded: Sharded,
    facts: list[Facts],
    quantities: list[Column],
    findings: Findings,
    notes: list[str],
) -> list[Column]:
    dataset = sharded.dataset
    spec, learned = dataset.spec, {}
    if quantities:
        may_clip = dataset.open_layers or len(spec.network.layers) > 1
        survey = _survey(cluster, sharded, facts, quantities)
        learned = {
            each.name: each for each in learn_quantities(survey, quantities, is_scaled(spec), may_clip)
        }
    inputs = by_role(spec.columns)[0]
    for column in inputs:
        if column.kind == "categories":
            counts = _tally(facts, column)
            rows = sum(counts.values()) + findings.filled[str(column.name)]
            learned[column.name] = learn_categories(counts, rows, column, findings, notes)
    return [learned[column.name] for column in inputs]


def _survey(cluster: Cluster, sharded: Sharded, facts: list[Facts], quantities: list[Column]) -> Survey:
    lowest = np.fmin.reduce([own.lowest for own in facts])
    highest = np.fmax.reduce([own.highest for own in facts])
    sample = np.concatenate([own.sample for own in facts], axis=1)
    sparse: dict[int, list[np.ndarray]] = {}  # a mostly empty column is sampled among its own cells
    for index, column in enumerate(quantities):
        present = [
            rows - own.missing.get(str(column.name), 0) for rows, own in zip(sharded.rows, facts, strict=True)
        ]
        if not sum(present):
            sample[index] = lowest[index] = highest[index] = float(column.fill or 0)
        elif sum(present) < sum(sharded.rows) / 2 or np.isnan(sample[index]).all():
            spaced = np.linspace(0, sum(present) - 1, min(sum(present), sample.shape[1]))
            sparse[index] = _shared_out(spaced.round().astype(np.intp), present)
    if sparse:
        places = [{quantities[index]: own[at] for index, own in sparse.items()} for at in range(len(facts))]
        found = cluster.each(present_values, sharded.shards, places, settled=sharded.dataset.spec)
        for index, parts in zip(sparse, zip(*found, strict=True), strict=True):
            values = np.concatenate(parts)
            sample[index] = np.nan
            sample[index, : len(values)] = values
    return Survey(lowest, highest, sample)


def _tally(facts: list[Facts], column: Column) -> dict[str, int]:
    """As `tally` gives it: in order, and each value under its commonest spelling."""
    spellings = Counter[str]()
    for own in facts:
        spellings.update(own.tallies[str(column.name)])
    labels: dict[Key, str] = {}
    totals = Counter[str]()
    for text, count in sorted(spellings.items(), key=lambda pair: (-pair[1], pair[0])):
        totals[labels.setdefault(key_of(text), text)] += count
    return {label: totals[label] for label in sorted(totals, key=label_order)}


def _learn_outputs(sharded: Sharded, facts: list[Facts], stated: Spec) -> list[Column]:
    spec = sharded.dataset.spec
    outputs = by_role(spec.columns)[1]
    if outputs[0].categories == ONE_HOT:
        ones = [_by_key(_tally(facts, column)).get(1.0, ("1", 0))[1] for column in outputs]
        return [replace(each, fill="1" if n == np.argmax(ones) else None) for n, each in enumerate(outputs)]
    listed = {column.categories for column in stated.columns.described}
    learned = []
    for column in outputs:
        if column.categories:
            # The sample keeps a number's value but not its spelling, such as 007.
            seen = _by_key(_tally(facts, column))
            labels, counts = zip(
                *(seen.get(key_of(each), (each, 0)) for each in column.categories), strict=True
            )
            labels = column.categories if column.categories in listed else labels
            learned.append(replace(column, categories=labels, fill=column.fill or labels[np.argmax(counts)]))
        else:
            moments = merged([own.moments[str(column.name)] for own in facts], sharded.rows)
            learned.append(learn_fitted(spec, column, moments, is_scaled(spec)))
    return learned


def _by_key(counts: dict[str, int]) -> dict[Key, tuple[str, int]]:
    return {key_of(label): (label, count) for label, count in counts.items()}


def merged(parts: Sequence[Moments], rows: Sequence[int]) -> Moments:
    total = sum(rows)
    shares = [(part, count / total) for part, count in zip(parts, rows, strict=True)]
    mean = math.fsum(part.mean * share for part, share in shares)
    deviation = math.hypot(
        *(math.hypot(part.deviation, part.mean - mean) * share**0.5 for part, share in shares)
    )
    low, high = min(part.low for part in parts), max(part.high for part in parts)
    return Moments(low, high, mean, deviation, all(part.zeros_and_ones for part in parts))
