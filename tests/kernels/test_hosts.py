"""Other processors' kernels: their shapes are run here, and their instructions are compiled."""

import struct
from dataclasses import replace

import numpy as np
import pytest
import reference
from networks import names, network_of, random_examples, random_thetas

from nnspec.ir.network import unroll
from nnspec.kernels import layout, routines
from nnspec.kernels.backprop import Backprop
from nnspec.kernels.forward import Forward
from nnspec.kernels.host import Host, host, llvm
from nnspec.kernels.source import building
from nnspec.kernels.stepper import Stepper, Update
from nnspec.kernels.tables import UpdateTerms
from nnspec.maths.activations import SOFTMAX, TANH
from nnspec.maths.losses import CROSS_ENTROPY

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("vector_bytes", "registers", "precision"), [(64, 32, "float32"), (16, 32, "float64")]
)
def test_every_vector_shape_matches_numpy(vector_bytes, registers, precision, monkeypatch):
    """LLVM splits or joins vectors to suit this machine."""
    shaped = replace(host(), vector_bytes=vector_bytes, registers=registers)
    for module in (layout, routines):
        monkeypatch.setattr(module, "host", lambda: shaped)
    if shaped != host():
        monkeypatch.setattr(routines, "_addresses", {})
    random, tolerance = np.random.default_rng(0), 2e-5 if precision == "float32" else 1e-12
    for sizes, rows in (
        ([3, 5, 2], 1),
        ([17, 33, 49, 150, 19], 29),
        ([5, 80, 65, 1 + 32], 700),
        ([9, 140, 7], 14),
        ([130, 200, 90, 2], 70),
    ):
        network = network_of(sizes, [*["relu"] * (len(sizes) - 2), "softmax"], "cross_entropy", precision)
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
    ("product.multiply", "float32", True),
    ("product.dots", "float32"),
    ("skipping.multiply", "float32", True),
    ("sparse.multiply", "float32", False),
    ("sparse.list_features", "float32"),
    ("sparse.clear", "float32"),
    ("moving.transpose", "float32"),
    ("moving.join", "float32"),
    ("moving.gather", "float32"),
    ("moving.lay_out_targets", "float32"),
    ("formulas.activate", "float32", TANH.formula, True, True),
    ("formulas.losses", "float64", SOFTMAX, CROSS_ENTROPY),
    ("updating.update", "float32", UpdateTerms(True, True, True, True)),
    ("updating.by_feature",),
    ("updating.catch_up", "float32", UpdateTerms(True, False)),
    ("updating.lazy", "float32", UpdateTerms(True, False)),
    ("moving.rescale", "float64", "float64", "float32"),
    ("passes.predict",),
    ("learning.learn",),
]
OTHERS = {
    "arm64": Host("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon", 16, 32),
    "windows": Host("x86_64-pc-windows-msvc-elf", "skylake-avx512", "+avx512f", 64, 32),
}


def undefined_symbols(code):
    """Of a 64-bit ELF object."""
    (headers,), (count,) = struct.unpack_from("<Q", code, 40), struct.unpack_from("<H", code, 60)
    sections = [struct.unpack_from("<IIQQQQI", code, headers + 64 * index) for index in range(count)]
    [(*_, start, size, names)] = [section for section in sections if section[1] == 2]
    symbols = struct.iter_unpack("<IHH16x", code[start : start + size])
    return [
        code[sections[names][4] + name :].split(b"\0")[0]
        for name, _, section in symbols
        if name and not section
    ]


@pytest.mark.parametrize("other", OTHERS.values(), ids=OTHERS)
@pytest.mark.parametrize("request_", ROUTINES, ids=lambda request: request[0])
def test_routines_compile_for_other_platforms_and_need_no_symbol(request_, other):
    llvm().initialize_all_targets()
    llvm().initialize_all_asmprinters()
    code = building.object_code(request_[0], request_[1:], other, "entry")
    assert (code[:4], code[18]) == (b"\x7fELF", 183 if other is OTHERS["arm64"] else 62)
    assert undefined_symbols(code) == []
