"""A claimed gradient and the right one -> where each layer differs, and what the rest rules out."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

_LISTED_WEIGHTS = 4  # of each layer


class Difference(NamedTuple):
    unit: int  # from 1
    column: int  # 0 is the bias
    claimed: float
    right: float


class LayerDifferences(NamedTuple):
    name: str
    wrong: np.ndarray  # shaped like the Theta; True where a weight's gradient differs
    telling: np.ndarray  # likewise; True where agreeing would be evidence
    largest: tuple[Difference, ...]
    has_biases: bool

    def confirms(self, columns: slice) -> bool:
        return bool(self.telling[:, columns].any() and not self.wrong[:, columns].any())

    @property
    def is_confirmed(self) -> bool:
        return self.confirms(np.s_[:])

    def lines(self) -> Iterator[str]:
        count = int(self.wrong.sum())
        if not count:
            yield f"{self.name}: all {self.wrong.size:,} agree"
            return
        biases, which = int(self.wrong[:, 0].sum()), ""
        if self.has_biases and biases == count:
            which = ", all of them biases"
        elif self.has_biases and not biases:
            which = ", none of them a bias"
        yield f"{self.name}: {count:,} of {self.wrong.size:,} differ{which}"
        for unit, column, claimed, right in self.largest:
            origin = f"weight {column}" if column else "bias"
            yield f"  unit {unit}, {origin}: yours is {claimed:.7g}, and should be {right:.7g}"


def layer_differences(
    name: str,
    has_biases: bool,
    wrong: np.ndarray,
    telling: np.ndarray,
    claimed: np.ndarray,
    right: np.ndarray,
) -> LayerDifferences:
    gaps = np.nan_to_num(np.abs(claimed - right)[wrong], nan=np.inf)
    places = np.argwhere(wrong)[np.sort(np.argsort(-gaps, kind="stable")[:_LISTED_WEIGHTS])].tolist()
    first = 0 if has_biases else 1
    largest = (Difference(i + 1, j + first, float(claimed[i, j]), float(right[i, j])) for i, j in places)
    return LayerDifferences(name, wrong, telling, tuple(largest), has_biases)


def ruled_out(layers: Sequence[LayerDifferences]) -> Iterator[str]:
    """An error spreads towards the inputs, so the last layer that differs is the place to look."""
    confirmed = [layer.name for layer in layers if layer.is_confirmed]
    if confirmed:
        yield (
            f"The gradient agrees for {' and for '.join(confirmed)}. "
            "That rules out the data, the forward pass, the output's delta and the 1/m."
        )
    for layer in layers:
        if not (layer.wrong.any() or layer.is_confirmed):
            yield f"{layer.name} agrees, but shows too little of the backward pass to rule anything out."
    index = max(index for index, layer in enumerate(layers) if layer.wrong.any())
    layer = layers[index]
    if layer.has_biases and layer.confirms(np.s_[:1]):
        yield (
            f"In {layer.name} the biases agree, which rules out its deltas. "
            "Look at its penalty, and at the a that each delta is multiplied by."
        )
    elif layer.has_biases and layer.confirms(np.s_[1:]):
        yield f"In {layer.name} only biases differ, which rules out its deltas. Look at how they are summed."
    elif any(each.is_confirmed for each in layers[:index]):
        yield (
            "An earlier layer agrees, so the deltas are right. "
            f"Look at how {layer.name} gets its gradient from them."
        )
    elif confirmed:
        yield f"The first to go wrong is {layer.name}. Look at how its deltas come back, and at g'(z)."
    else:
        yield (
            f"No layer is shown to be right, so nothing is ruled out. Start with {layer.name}: "
            "the forward pass, the labels and the output's delta."
        )
