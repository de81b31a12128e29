"""A model's members and rows of inputs -> h = g(the sum of each member's share times its last z)."""

from collections.abc import Sequence

from nnspec.ir.model import Member
from nnspec.kernels.expansion import Expansion
from nnspec.kernels.forward import Predictor
from nnspec.kernels.rescale import Rescale


class Blend(Predictor):
    def __init__(
        self, members: Sequence[Member], rescale: Rescale | None = None, expansion: Expansion | None = None
    ) -> None:
        super().__init__(
            [(each.network, each.network.thetas, each.share) for each in members], rescale, expansion
        )
