"""A real Dask scheduler and worker processes on loopback, and a record of trials that is one test's own."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from nnspec.train.sweeps import trial_cache

_PRIVATE = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def wait_until(condition, seconds=60):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.02)


class Loopback:
    def __init__(self, folder):
        self.folder, self.processes, self.workers = folder, [], []

    def _start(self, command, *arguments):
        with (self.folder / "log").open("ab") as log:
            line = [sys.executable, "-m", "dask", command, *_PRIVATE, *arguments]
            self.processes.append(subprocess.Popen(line, stdout=log, stderr=log, cwd=self.folder))
        return self.processes[-1]

    def start(self):
        from distributed import Client

        self._file = self.folder / "scheduler.json"
        self._start("scheduler", "--port", "0", "--scheduler-file", str(self._file))
        self.add_worker()
        self.add_worker()
        wait_until(lambda: self._file.exists() and self._file.read_text().rstrip().endswith("}"))
        self.address = json.loads(self._file.read_text())["address"]
        self.client = Client(self.address, set_as_default=False)

    def add_worker(self):
        options = ["--no-nanny", "--nthreads", "1", "--local-directory", str(self.folder)]
        self.workers.append(self._start("worker", "--scheduler-file", str(self._file), *options))

    def ready(self):
        while len(self.workers) < 2:
            self.add_worker()
        wait_until(lambda: len(self.client.nthreads()) == 2)
        return self

    def kill_a_worker(self):
        worker = self.workers.pop(0)
        worker.kill()
        worker.wait()


@contextmanager
def loopback(folder):
    cluster = Loopback(folder)
    try:
        cluster.start()
        with cluster.client:
            yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def processes(tmp_path_factory):
    with loopback(tmp_path_factory.mktemp("dask")) as cluster:
        yield cluster


@pytest.fixture
def cluster(processes):
    return processes.ready()


@pytest.fixture
def trials_folder(tmp_path, monkeypatch):
    """Compiled kernels stay in the usual cache, so that no test compiles them again."""
    monkeypatch.setattr(trial_cache, "_FOLDER", str(tmp_path / "trials"))
    return tmp_path / "trials"
