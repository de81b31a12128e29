"""A model's members and rows of inputs -> h = g(the sum of each member's share times its last z)."""

from collections.abc import Sequence

from nnspec.ir.model import Member
from nnspec.kernels.expansion import Expansion
from nnspec.kernels.forward import ForwardPass, weights_of
from nnspec.kernels.rescale import Rescale


class Blend(ForwardPass):
    """Of a model's members. It takes raw numbers with `rescale`, or features with `expansion`."""

    def __init__(
        self, members: Sequence[Member], rescale: Rescale | None = None, expansion: Expansion | None = None
    ) -> None:
        weights = [weights_of(member.network, member.network.thetas, expansion) for member in members]
        super().__init__(weights, [member.share for member in members], rescale)
