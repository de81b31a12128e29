import pytest

from nnspec.kernels import threads


@pytest.fixture
def limit_threads(monkeypatch):
    """`set_limit`, on a machine that seems to have eight cores."""
    monkeypatch.setattr(threads, "cores", lambda: 8)
    yield threads.set_limit
    threads.set_limit(None)
