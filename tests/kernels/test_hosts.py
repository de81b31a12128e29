"""Other processors' kernels: their shapes are run here, and their instructions are compiled."""

from dataclasses import replace

import numpy as np
import pytest
import reference
from networks import names, network_of, random_examples, random_thetas

from nnspec.ir.network import unroll
from nnspec.kernels import plan, routines
from nnspec.kernels.backprop import Backprop
from nnspec.kernels.forward import Forward
from nnspec.kernels.host import Host, host, llvm
from nnspec.kernels.source import building
from nnspec.kernels.stepper import Stepper, Update
from nnspec.maths.activations import SOFTMAX, TANH
from nnspec.maths.losses import CROSS_ENTROPY


@pytest.mark.parametrize(
    ("vector_bytes", "registers", "precision", "stored"),
    [
        (64, 32, "float32", True),
        (64, 32, "float64", True),
        (32, 16, "float32", True),
        (16, 32, "float64", False),
    ],
)
def test_every_vector_shape_matches_numpy(vector_bytes, registers, precision, stored, monkeypatch):
    """LLVM splits or joins vectors to suit this machine. `stored` off is the path of other platforms."""
    shaped = replace(host(), vector_bytes=vector_bytes, registers=registers)
    for module in (plan, routines):
        monkeypatch.setattr(module, "host", lambda: shaped)
    monkeypatch.setattr(routines, "_addresses", {})
    monkeypatch.setattr(routines, "LOADS_STORED_CODE", stored and routines.LOADS_STORED_CODE)
    random, tolerance = np.random.default_rng(0), 2e-5 if precision == "float32" else 1e-12
    for sizes, rows in (
        ([3, 5, 2], 1),
        ([17, 33, 49, 150, 19], 29),
        ([5, 80, 65, 3], 700),
        ([9, 140, 7], 14),
    ):
        network = network_of(sizes, [*["tanh"] * (len(sizes) - 2), "softmax"], "cross_entropy", precision)
        thetas, examples = (
            random_thetas(network, random),
            random_examples(network, rows, random, labelled=True),
        )
        arguments = names(network), "cross_entropy", examples.inputs, examples.dense_targets(sizes[-1])
        gradient = unroll(reference.cost_and_gradient(thetas, *arguments)[1])
        np.testing.assert_allclose(
            Backprop(network, examples).sums(unroll(thetas))[1] / rows, gradient, atol=tolerance
        )
        outputs = reference.forward(thetas, names(network), examples.inputs)[1][-1]
        np.testing.assert_allclose(Forward(network, thetas).outputs(examples.inputs), outputs, atol=tolerance)
        stepper = Stepper(network, examples, unroll(thetas), Update("sgd", rows))
        stepper.advance(np.array([0.5, 0.5]))
        once = unroll(thetas) - 0.5 * gradient
        twice = once - 0.5 * Backprop(network, examples).sums(once)[1] / rows
        np.testing.assert_allclose(stepper.theta, twice, atol=tolerance)


ROUTINES = [
    ("product.multiply", "float32"),
    ("moving.transpose", "float32"),
    ("moving.gather", "float32"),
    ("activating.activate", "float32", TANH.formula, True),
    ("scoring.score", "float64", SOFTMAX, CROSS_ENTROPY),
    ("updating.update", "float32", "adam"),
    ("rescaling.rescale", "float64", "float64", "float32"),
    ("learning.learn",),
]


@pytest.mark.parametrize("request_", ROUTINES, ids=lambda request: request[0])
def test_routines_compile_for_arm64(request_):
    llvm().initialize_all_targets()
    llvm().initialize_all_asmprinters()
    arm = Host("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon", 16, 32)
    code = building.object_code(request_[0], request_[1:], arm, "entry")
    assert (code[:4], code[18]) == (b"\x7fELF", 183)  # EM_AARCH64
