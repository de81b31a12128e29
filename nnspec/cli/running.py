"""A spec -> its result, on this machine or on a cluster, with a progress bar."""

from collections.abc import Sequence

from nnspec import driver
from nnspec.cli.rendering.progress import progress_bar
from nnspec.dataset import prepare
from nnspec.evaluate.result import Result
from nnspec.ir.expectations import Expectation
from nnspec.ir.spec import Spec


def run_spec(spec: Spec, key: Sequence[Expectation] = (), scheduler: str | None = None) -> Result:
    """Trains if the spec has `train`."""
    training = spec.recipe.train is not None
    with progress_bar() as watch:
        if scheduler is None:
            return driver.run(prepare(spec), training, key, watch)
        from nnspec.distributed.running import run_on_cluster

        return run_on_cluster(spec, scheduler, training, key, watch)
