"""A spec + its shards -> roles and encodings, from the summaries that the workers send back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate
from pathlib import Path

from nnspec.dataset import Dataset, prepare, settings_of, stated_pipeline
from nnspec.dataset.preparing import no_target_finding
from nnspec.dataset.roles import assign_roles
from nnspec.features.pipeline import finish, merge
from nnspec.features.targets import with_targets
from nnspec.interop.dask.client import Cluster
from nnspec.interop.dask.shards_reading import Shard, census_of, sample_of, stamp_of, summary_of
from nnspec.ir.columns import Column
from nnspec.ir.sources import File
from nnspec.ir.spec import SpecIR
from nnspec.support.findings import Finding
from nnspec.support.limits import CLASSES
from nnspec.support.wording import plural
from nnspec.tables.cells.values import tally
from nnspec.tables.formats.joining import join
from nnspec.tables.table import Table


@dataclass(frozen=True)
class Sharded:
    dataset: Dataset  # its `train` is only a sample; its pipeline holds all that the shards have to teach
    shards: list[Shard]  # those that have rows with targets
    rows: list[int]  # of each


def learn_from_shards(cluster: Cluster, spec: SpecIR, paths: Sequence[Path]) -> Sharded:
    stamps = list(map(stamp_of, paths))
    size = max(1, sum(stamp[0] for stamp in stamps))
    shards = [
        Shard(path.absolute(), stamp, stamp[0] / size, spec)
        for path, stamp in zip(paths, stamps, strict=True)
    ]
    sharded = _sampled(cluster, spec, shards)
    if spec.trained:
        return sharded
    dataset, (*starts, total) = sharded.dataset, accumulate([0, *sharded.rows])
    stated, settings = stated_pipeline(dataset), settings_of(dataset)
    summaries = cluster.each(
        summary_of, sharded.shards, starts, total=total, stated=stated, settings=settings
    )
    pipeline, findings = finish(stated, reduce(merge, summaries), settings)
    dataset = replace(dataset, pipeline=pipeline, findings=(*dataset.findings, *findings))
    return replace(sharded, dataset=dataset)


def _sampled(cluster: Cluster, spec: SpecIR, shards: list[Shard]) -> Sharded:
    """Roles, kinds and labels come from a sample, and from each row that has a label which it lacks."""
    assert isinstance(spec.sources.data, File)
    origin = str(spec.folder / spec.sources.data.path)
    samples = cluster.each(sample_of, shards)
    sample = join(samples)
    outputs = assign_roles(spec, sample).outputs
    labels = {str(column.name): _few_values(sample, column) for column in outputs}
    censuses = cluster.each(census_of, shards, labels=labels)
    witnesses = [replace(each.witnesses, findings=()) for each in censuses if each.witnesses]
    sample = with_targets(replace(join([*samples, *witnesses]), origin=origin), outputs)

    total, findings = sum(each.rows for each in censuses), []
    if unlabelled := sum(each.unlabelled for each in censuses):
        findings.append(no_target_finding(origin, outputs, unlabelled))
    dataset = prepare(spec, sample)
    note = f"{plural(total, 'row')} in {plural(len(shards), 'shard')}, kept on the workers"
    findings.append(Finding("shards", note, evidence={"rows": total, "shards": len(shards)}))
    used = [(shard, each.rows) for shard, each in zip(shards, censuses, strict=True) if each.rows]
    dataset = replace(dataset, findings=(*findings, *dataset.findings))
    return Sharded(dataset, [shard for shard, _ in used], [rows for _, rows in used])


def _few_values(sample: Table, column: Column) -> tuple[str, ...] | None:
    values = tuple(tally(sample, column))
    return values if len(values) <= min(CLASSES, max(sample.rows / 2, 100)) else None
