"""On a cluster too, a bare `train` in order ends with a fit to all the rows."""

import pytest
from clusters import cluster, processes  # noqa: F401
from training_runs import dataset_of, waves

from nnspec.interop.dask.running import run_on_cluster
from nnspec.language import parse
from nnspec.train.trainer import train


@pytest.mark.slow
def test_the_fit_to_all_the_rows_is_the_same_as_on_threads(cluster):  # noqa: F811
    text = waves(80, 0.1) + "test last 25%; train"
    there = run_on_cluster(parse(text), cluster.address)
    assert there.final_model == train(dataset_of(text)).model != there.model
