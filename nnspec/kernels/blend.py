"""A model's members and rows of inputs -> h = g(the sum of each member's share times its last z)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nnspec.ir.model import Member
from nnspec.kernels.expansion import Expansion
from nnspec.kernels.forward import Forward
from nnspec.kernels.rescale import Rescale
from nnspec.maths.activations import LINEAR


class Blend:
    """Safe to call from several threads. It takes raw numbers with `rescale`, or cells with `expansion`."""

    def __init__(
        self, members: Sequence[Member], rescale: Rescale | None = None, expansion: Expansion | None = None
    ) -> None:
        self._expansion, self._shares = expansion, [member.share for member in members]
        networks = [member.network for member in members]
        self._activate = None
        if len(networks) > 1:
            last = networks[0].layers[-1]
            alone = replace(networks[0], inputs=last.size, layers=(last,))
            self._activate = Forward(alone, [np.eye(*alone.shapes[0], 1)])
            networks = [
                replace(each, layers=(*each.layers[:-1], replace(each.layers[-1], activation=LINEAR)))
                for each in networks
            ]
        self._passes = [Forward(network, network.thetas, rescale) for network in networks]

    def outputs(self, inputs: np.ndarray) -> np.ndarray:
        return self.checked_outputs(inputs)[0]

    def checked_outputs(self, inputs: np.ndarray) -> tuple[np.ndarray, bool]:
        """Also whether `rescale` met an unusual cell."""
        if self._expansion:
            inputs = self._expansion.units(inputs)
        outputs, unusual = self._passes[0].checked_outputs(inputs)
        if self._activate is None:
            return outputs, unusual
        outputs *= self._shares[0]
        for share, each in zip(self._shares[1:], self._passes[1:], strict=True):
            outputs += share * each.outputs(inputs)
        return self._activate.outputs(outputs), unusual
