"""One file's folds, restarts and candidates on a real scheduler with two worker processes."""

import shutil
import socket
import sys

import pytest
from clusters import cluster, processes, trials_folder, wait_until  # noqa: F401

import nnspec
from nnspec.api.sweep import sweep
from nnspec.interop.dask.client import Cluster
from nnspec.interop.dask.running import run_on_cluster
from nnspec.ir.writer import write_model

# ruff: noqa: F811
pytestmark = pytest.mark.slow


@pytest.fixture
def spec(specs):
    return f"""
        data "{specs / "penguins.csv"}"; outputs species; test 20%; validate 3 folds
        layers auto -> try(3, 8) tanh -> auto softmax
        train adam rate try(0.001, 0.02, 1e30) epochs 20 restarts 2
    """


def held_rows(cluster):
    found = cluster.client.run(lambda dask_worker: [name for name in dask_worker.plugins if "nnspec" in name])
    return list(found.values())


def test_a_sweep_saves_the_same_model_as_on_threads(cluster, spec, trials_folder, monkeypatch):
    here, sent, send = sweep(spec), [], Cluster._send
    shutil.rmtree(trials_folder)
    monkeypatch.setattr(
        Cluster, "_send", lambda self, rows, name: (sent.append(name), send(self, rows, name))
    )
    there = sweep(spec, scheduler=cluster.address)
    assert there.model.text() == here.model.text()
    assert there.trials == here.trials
    assert sum(bool(trial.failure) for trial in there.trials) == 2
    # 36 fits and the winner's share each fold's two parts, and all the rows.
    assert len(sent) == len(set(sent)) == 3 * 2 + 1
    wait_until(lambda: held_rows(cluster) == [[], []])


def test_training_gives_the_same_model_and_verdicts(cluster, specs):
    text = 'data "penguins.csv"; outputs species; validate 3 folds; train lbfgs epochs 20 restarts 2'
    spec, seen = nnspec.parse(text + "; expect validate accuracy > 90%", specs), []
    here, there = spec.run(), run_on_cluster(spec.spec, cluster.address, True, (), seen.append)
    assert there.model == here.model
    assert there.scores == here.scores
    assert [verdict.ok for verdict in there.verdicts] == [True]
    assert seen[-1].fraction == 1


def test_a_bare_train_gives_the_same_bytes(cluster, specs):
    spec = nnspec.parse('data "braking.csv"; train', specs)
    assert write_model(run_on_cluster(spec.spec, cluster.address).model) == write_model(spec.run().model)


@pytest.mark.parametrize(("version", "words"), [("0.0.1", "has nnspec 0.0.1"), (None, "has no nnspec")])
def test_a_worker_without_this_version_is_named(cluster, spec, version, words):
    def pretend():
        sys.modules["real nnspec"] = module = __import__("nnspec")
        sys.modules["nnspec"] = version and type(
            "Module", (), {"__version__": version, "__spec__": module.__spec__}
        )

    def restore():
        sys.modules["nnspec"] = sys.modules.pop("real nnspec")

    odd = next(iter(cluster.client.nthreads()))
    cluster.client.run(pretend, workers=[odd])
    try:
        with pytest.raises(nnspec.SpecError, match=f"the worker at {odd} {words}, but this machine has"):
            sweep(spec, scheduler=cluster.address)
    finally:
        cluster.client.run(restore, workers=[odd])


def test_killing_a_worker_changes_no_trial(cluster, spec, trials_folder):
    here = sweep(spec)
    shutil.rmtree(trials_folder)

    def kill(progress):
        if len(cluster.workers) == 2:
            assert progress.fraction < 0.7
            cluster.kill_a_worker()

    there = sweep(spec, scheduler=cluster.address, watch=kill)
    assert len(cluster.workers) == 1
    assert (there.trials, there.model.text()) == (here.trials, here.model.text())


def test_an_unreachable_scheduler_is_named_before_any_data_is_read():
    with socket.socket() as closed:  # bound, so no one else has the port, but not listening
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(
            nnspec.SpecError, match=f"no Dask scheduler answers at {address}\n.*dask scheduler"
        ):
            run_on_cluster(nnspec.parse('data "absent.csv"; train').spec, address)


def test_an_empty_address_starts_no_cluster(spec):
    with pytest.raises(nnspec.SpecError, match="address is empty"):
        sweep(spec, scheduler="")


def test_the_extra_is_named_where_dask_is_absent(spec, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(nnspec.SpecError, match=r"nnspec\[dask\]"):
        sweep(spec, scheduler="")
