import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import reference
from networks import names, network_of, random_examples, random_thetas
from threadpoolctl import threadpool_info, threadpool_limits

from nnspec.ir.model import Member
from nnspec.ir.network import unroll
from nnspec.kernels import threads
from nnspec.kernels.forward import Blend, Forward
from nnspec.kernels.rescale import Rescale
from nnspec.kernels.stepper import Stepper, Update

RANDOM = np.random.default_rng(0)
NETWORK = network_of([100, 200, 200, 5], ["relu", "relu", "softmax"], "cross_entropy", "float32")
THETAS, EXAMPLES = random_thetas(NETWORK, RANDOM), random_examples(NETWORK, 2000, RANDOM, labelled=True)
PREDICTOR = Forward(NETWORK, THETAS)


@pytest.fixture(autouse=True)
def two_threads(limit_threads):
    limit_threads(2)


def train_and_predict(_=None):
    stepper = Stepper(NETWORK, EXAMPLES, unroll(THETAS), Update("adam", 64, 0.9))
    stepper.advance(np.full(20, 1e-3))
    return stepper.theta.tobytes(), PREDICTOR.outputs(EXAMPLES.inputs).tobytes()


@pytest.mark.slow
def test_concurrent_callers_get_what_one_would():
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(train_and_predict, range(8))) == {train_and_predict()}
        rows = list(pool.map(lambda row: PREDICTOR.outputs(row[None])[0], EXAMPLES.inputs))
    assert np.array_equal(rows, PREDICTOR.outputs(EXAMPLES.inputs))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.slow
def test_a_forked_child_gets_what_its_parent_does():
    expected = train_and_predict()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(train_and_predict).get(60) == expected


def test_a_helper_that_never_starts_delays_nothing(monkeypatch):
    expected = train_and_predict()
    monkeypatch.setattr(threads, "enlist", lambda tasks: None)
    assert train_and_predict() == expected


def test_a_map_keeps_order_shares_threads_and_raises_the_first_failure():
    results = threads.parallel_map(lambda item: (item, threads.allowed()), range(50))
    assert [item for item, _ in results] == list(range(50))
    assert sum(share for _, share in results) <= 51  # only the last to finish may have had both threads
    with pytest.raises(KeyError, match="3"):
        threads.parallel_map(lambda item: {0: 0, 1: 1, 2: 2}[item], range(50))
    assert threads.allowed() == 2


@pytest.mark.parametrize("slow_item", [0, 1])
def test_a_maps_last_item_gets_a_helper_from_those_that_have_finished(slow_item):
    both_began, helped = threading.Barrier(2), threading.Event()

    def work(item):
        planned = threads.allowed(), threads.worth_planning_for()
        both_began.wait(30)
        if item == slow_item:
            deadline = time.monotonic() + 30
            while threads.allowed() == 1 and time.monotonic() < deadline:
                time.sleep(0.001)
            threads.enlist([helped.set])
            assert threads.allowed() == 2 and helped.wait(30)
        return planned

    assert threads.parallel_map(work, range(2)) == [(1, 2), (1, 2)]


@pytest.mark.slow
def test_ctrl_c_inside_a_long_step_leaves_whole_steps():
    network = network_of([500, 1000, 1000, 2], ["tanh", "tanh", "linear"])
    row = random_examples(network, 1, RANDOM)
    wide = type(row)(np.repeat(row.inputs, 20_000, axis=0), np.repeat(row.targets, 20_000, axis=0))
    theta = unroll(random_thetas(network, RANDOM))
    stepper = Stepper(network, wide, theta, Update("sgd", len(wide)))
    stepper.advance(np.zeros(0))
    threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        stepper.advance(np.full(10, 1e-4))
    again = Stepper(network, row, theta, Update("sgd", 1))
    again.advance(np.full(stepper.step, 1e-4))
    np.testing.assert_allclose(stepper.theta, again.theta, atol=1e-12)


def test_blas_is_held_to_one_thread_whichever_thread_held_it_before():
    def blas_threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    def held():
        with threads.single_threaded_blas():
            return blas_threads()

    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other:
        before = blas_threads()
        assert [other.submit(held).result(), held(), other.submit(held).result()] == [{1}] * 3
        assert blas_threads() == before


@pytest.mark.parametrize("rows", [15, 16, 49, 20_001])
def test_narrow_blends_give_numpys_outputs_and_every_threads_unusual_cells(limit_threads, rows):
    random = np.random.default_rng(rows)
    shapes = [
        ([7, 11, 5, 3], ["tanh", "relu", "linear"]),
        ([7, 32, 3], ["relu", "linear"]),
        ([7, 3], ["linear"]),
    ]
    networks = [network_of(*each) for each in shapes]
    members = [Member(each.with_thetas(random_thetas(each, random)), 1 / 3) for each in networks]
    one, x = np.ones(7), random.normal(size=(rows, 7))
    blend = Blend(members, Rescale(one, 2 * one, 0 * one, 0 * one, -9 * one, 9 * one))
    each_own = [reference.forward(each.network.thetas, names(each.network), 2 * (x - 1)) for each in members]
    for count in (1, 4):
        limit_threads(count)
        outputs, unusual = blend.checked_outputs(x)
        np.testing.assert_allclose(outputs, np.mean([a[-1] for _, a in each_own], axis=0), atol=1e-12)
        assert not unusual
        assert np.array_equal(outputs[-1:], blend.outputs(x[-1:]))
        for row in random.integers(rows, size=10):
            assert blend.checked_outputs(np.where(np.arange(rows)[:, None] == row, np.nan, x))[1]
