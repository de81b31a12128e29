"""What a Dask worker is sent, with no cluster."""

from types import SimpleNamespace

import numpy as np

from nnspec.interop.dask import workers
from nnspec.interop.dask.client import Cluster
from nnspec.kernels.examples import Examples


def test_equal_rows_travel_once_however_many_tasks_use_them(monkeypatch):
    sent = []
    client = SimpleNamespace(
        id="me",
        nthreads=lambda: {"worker": 1},
        register_plugin=lambda plugin, name: sent.append((name, plugin)),
        map=lambda call, items, pure, **common: [
            SimpleNamespace(result=lambda item=item: call(item, **common)) for item in items
        ],
    )
    monkeypatch.setattr(workers, "get_worker", lambda: SimpleNamespace(plugins=dict(sent)))
    rows = [Examples(np.ones((count, 2)), np.zeros((count, 1))) for count in (3, 3, 5)]
    assert list(Cluster(client).map(len, rows * 2)) == [3, 3, 5] * 2
    assert len(sent) == 2
