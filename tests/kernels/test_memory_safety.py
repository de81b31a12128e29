"""The kernels work on raw memory. Here every buffer ends, or starts, at a page that cannot be touched."""

import ctypes
import mmap
import sys

import numpy as np
import pytest
import reference
from networks import names, network_of, random_case, random_cells, random_examples, random_thetas

from nnspec.ir.network import unroll
from nnspec.kernels import arena
from nnspec.kernels.backprop import Backprop
from nnspec.kernels.examples import Examples, Expansion
from nnspec.kernels.forward import Forward
from nnspec.kernels.rescale import Rescale, column_ranges
from nnspec.kernels.stepper import Stepper, Update

PAGE = mmap.PAGESIZE


def guarded_bytes(size, at_end):
    inner = arena.round_up(size, PAGE)
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * PAGE), np.uint8)
    for offset in (0, PAGE + inner):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(arena.address_of(memory) + offset), PAGE, 0) == 0
    start = PAGE + (inner - size if at_end else 0)
    return memory[start : start + size]


@pytest.fixture(params=[True, False], ids=["guard after", "guard before"])
def guard(request, monkeypatch):
    """Guards the arenas' buffers, and gives a function that guards a copy of an array."""
    if sys.platform == "win32":
        pytest.skip("needs mprotect")

    def take(self, size):
        self._chunks.append(memory := guarded_bytes(size, request.param))
        return arena.Buffer(arena.address_of(memory), memory)

    def guarded(array):
        if array is None:
            return None
        copy = guarded_bytes(array.nbytes, request.param).view(array.dtype).reshape(array.shape)
        copy[...] = array
        return copy

    monkeypatch.setattr(arena.Arena, "take", take)
    return guarded


def scaling(columns, softness=0.0):
    return Rescale(*(np.full(columns, value) for value in (1.0, 0.5, 3.0, softness, -100.0, 100.0)))


@pytest.mark.parametrize("seed", range(100, 140))
def test_awkward_sizes_stay_inside_their_buffers(seed, guard):
    network, thetas, plain = random_case(seed, "float32" if seed % 3 else "float64")
    targets = plain.targets.astype(np.int32) if plain.targets.ndim == 1 else plain.targets
    examples, theta = Examples(guard(plain.inputs), guard(targets), guard(plain.weights)), unroll(thetas)
    backprop = Backprop(network, examples)
    assert np.isfinite(backprop.sums(theta)[1]).all()
    seeds = np.ones((len(examples), network.sizes[-1]))[-3:]
    assert np.isfinite(backprop.jacobian(theta, slice(-3, None), seeds)).all()
    for batch in (3, 70, 1000):
        stepper = Stepper(network, examples, theta, Update("adam", batch, 0.9, penalty=1, dropout=0.2))
        assert np.isfinite(stepper.advance(np.full(min(stepper.steps_per_epoch + 1, 20), 1e-4))).all()
    rescale = scaling(network.inputs)
    scaled, _ = rescale.apply(examples.inputs, network.precision, out=guard(plain.inputs))
    outputs = Forward(network, thetas, rescale).outputs(examples.inputs)
    assert np.array_equal(outputs, Forward(network, thetas).outputs(scaled))
    assert np.array_equal(column_ranges(examples.inputs)[0], plain.inputs.min(axis=0))


@pytest.mark.parametrize("hidden", [1, 41, 100])
def test_cells_and_skipped_zeros_stay_inside_their_buffers(hidden, guard):
    expansion, random = (
        Expansion(("ramps", "value", "one_hot", "ramps"), (7, 1, 300, 30)),
        np.random.default_rng(0),
    )
    network = network_of([338, hidden, 66, 2], ["relu", "relu", "linear"], precision="float32")
    thetas, cells = random_thetas(network, random), random_cells(expansion, 301, random).astype("float32")
    cells[:2, [0, 2, 3]] = [[1e30], [-1e30]]
    listed = Examples(guard(cells), guard(np.ones((301, 2), "float32")), expansion=expansion)
    for examples in (listed, Examples(guard(expansion.units(cells)), listed.targets)):
        assert np.isfinite(Backprop(network, examples).sums(unroll(thetas))[1]).all()
        assert np.isfinite(Forward(network, thetas, None, examples.expansion).outputs(examples.inputs)).all()
        stepper = Stepper(network, examples, unroll(thetas), Update("adam", 50, 0.9))
        stepper.advance(np.full(8, 1e-4))
        assert np.isfinite(stepper.theta).all()


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("sizes", [[401, 25, 3], [209, 65, 3], [1001, 9], [401, 401, 2]])
def test_halved_inputs_stay_inside_their_buffers(sizes, precision, guard):
    random = np.random.default_rng(0)
    network = network_of(sizes, [*["relu"] * (len(sizes) - 2), "linear"], precision=precision)
    plain = random_examples(network, 131, random)
    examples = Examples(guard(plain.inputs), guard(plain.targets))
    stepper = Stepper(network, examples, unroll(random_thetas(network, random)), Update("adam", 65, 0.9))
    assert stepper._runner.job.half
    assert np.isfinite(stepper.advance(np.full(4, 1e-4))).all()


def unaligned(array):
    copy = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


FORMS = {
    "fortran": np.asfortranarray,
    "every other column": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "every other row": lambda x: np.repeat(x, 2, axis=0)[::2],
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": lambda x: np.broadcast_to(x, x.shape),
    "big-endian": lambda x: x.astype(">f8"),
    "unaligned": unaligned,
    **{
        name: lambda x, name=name: x.astype(name)
        for name in ("int64", "uint8", ">i2", "float16", "longdouble")
    },
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_any_array_of_numbers_gives_the_same_answers(form):
    network, random = network_of([9, 5, 2], ["tanh", "linear"]), np.random.default_rng(0)
    thetas, (x, y) = (
        random_thetas(network, random),
        (random.integers(9, size=(30, n)).astype(float) for n in (9, 2)),
    )
    cost, _ = reference.cost_and_gradient(thetas, names(network), "squared", x, y)
    assert Backprop(network, Examples(form(x), form(y))).loss(unroll(thetas)) / 30 == pytest.approx(
        cost, rel=1e-12
    )
    expected = reference.forward(thetas, names(network), (x - 1) / 2)[1][-1]
    for rows in (1, 30):
        outputs = Forward(network, thetas, scaling(9)).outputs(form(x)[:rows])
        np.testing.assert_allclose(outputs, expected[:rows], atol=1e-13)
    assert np.array_equal(scaling(9).apply(form(x), "float64")[0], (x - 1) / 2)


@pytest.mark.parametrize(
    "examples",
    [
        Examples(np.zeros((4, 2)), np.zeros(4, int)),
        Examples(np.zeros(3), np.zeros(3, int)),
        Examples(np.zeros((0, 3)), np.zeros(0, int)),
        Examples(np.zeros((2, 3)), np.array([0, 2])),
        Examples(np.zeros((2, 3)), np.array([-1, 0])),
        Examples(np.zeros((2, 3)), np.array([0, 2**32])),
        Examples(np.zeros((2, 3)), np.array([0.0, np.nan])),
        Examples(np.zeros((2, 3)), np.zeros(1, int)),
        Examples(np.zeros((2, 3)), np.zeros((2, 3))),
        Examples(np.zeros((2, 3)), np.zeros(2, int), np.ones(1)),
        Examples(np.zeros((2, 3)), np.zeros(2, int), np.array([1, np.nan])),
    ],
)
def test_bad_rows_never_reach_the_kernels(examples):
    with pytest.raises(ValueError, match=r"expected|labels"):
        Backprop(network_of([3, 2], ["softmax"], "cross_entropy"), examples)


def test_wrong_shapes_are_refused():
    network, random = network_of([3, 2], ["linear"]), np.random.default_rng(0)
    thetas, examples = random_thetas(network, random), random_examples(network, 5, random)
    for call in (
        lambda: Backprop(network, examples).sums(np.zeros(7)),
        lambda: Backprop(network, examples).jacobian(np.zeros(8), slice(5), np.zeros((4, 2))),
        lambda: Forward(network, [np.zeros((2, 3))]),
        lambda: Forward(network, thetas, scaling(2)),
        lambda: Forward(network, thetas).outputs(np.zeros((1, 4))),
        lambda: scaling(3).apply(examples.inputs, "float64", out=np.zeros((4, 3))),
    ):
        with pytest.raises(ValueError, match=r"expected|network|out"):
            call()
    assert Forward(network, thetas).outputs(np.zeros((0, 3))).shape == (0, 2)


def test_rescaling_fills_clips_and_flags():
    x = np.array([[1.0, np.nan, 5], [-7, 2, 3]])
    u = (np.where(np.isnan(x), 3, x) - 1) / 2
    scaled, unusual = scaling(3, softness=0.25).apply(x, "float64")
    np.testing.assert_allclose(scaled, u / np.sqrt(1 + u * u / 4), rtol=1e-15)
    assert unusual
    flags = [scaling(1).apply(np.array([[value]]), "float32")[1] for value in (100, 101, -101, np.inf)]
    assert flags == [False, True, True, True]
    lowest, highest, missing = column_ranges(np.column_stack([x, [np.nan, np.nan]]))
    np.testing.assert_array_equal(
        [lowest, highest, missing], [[-7, 2, 3, np.nan], [1, 2, 5, np.nan], [0, 1, 0, 2]]
    )
