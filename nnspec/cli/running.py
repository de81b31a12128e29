"""A spec -> its result, on this machine or on a cluster, with a progress bar."""

from collections.abc import Sequence

from nnspec.cli.rendering.progress import progress_bar
from nnspec.dataset import prepare
from nnspec.ir.expectations import Expectation
from nnspec.ir.spec import SpecIR
from nnspec.results import driver
from nnspec.results.result import Result


def run_spec(spec: SpecIR, key: Sequence[Expectation] = (), scheduler: str | None = None) -> Result:
    """Trains if the spec has `train`."""
    training = spec.recipe.train is not None
    with progress_bar() as watch:
        if scheduler is None:
            return driver.run(prepare(spec), training, key, watch)
        from nnspec.interop.dask.running import run_on_cluster

        return run_on_cluster(spec, scheduler, training, key, watch)
