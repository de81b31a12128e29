"""`column dose increasing` -> each input unit's trend; and whether a network's weights keep it."""

from collections.abc import Iterator

import numpy as np

from nnspec.features.primitives import Lowered, Ramps, Scaled, owner_of
from nnspec.ir.network import Network
from nnspec.ir.spelling import write_name


def unit_trends(lowered: Lowered) -> tuple[np.ndarray, np.ndarray]:
    """For each input unit: 1 if the prediction must rise with it, -1 if fall, or 0; and its column."""
    columns, trends = lowered.pipeline.encoded, []
    for each in lowered.inputs:
        trend = {"increasing": 1, "decreasing": -1, None: 0}[columns[owner_of(each)].trend]
        trends.append(
            trend * np.sign(each.scale) if isinstance(each, Scaled) else trend * isinstance(each, Ramps)
        )
    widths = [each.width for each in lowered.inputs]
    return np.repeat(trends, widths), np.repeat(list(map(owner_of, lowered.inputs)), widths)


def broken_trends(lowered: Lowered, network: Network) -> Iterator[str]:
    """The columns whose trend the weights' signs do not assure. Under a law, a `net` may go either way."""
    trends, owners = unit_trends(lowered)
    for owner in np.unique(owners[trends != 0]).tolist():
        rises, falls = (trends > 0) & (owners == owner), (trends < 0) & (owners == owner)
        for theta in network.thetas:
            above, below = theta[:, 1:] > 0, theta[:, 1:] < 0
            rises, falls = above @ rises | below @ falls, above @ falls | below @ rises
        if (falls & rises if network.law else falls).any():
            yield write_name(lowered.pipeline.encoded[owner].name)
