"""The kinds of network that a bare `train` blends, and how large and long each is on a given table.

They differ in what they find easy to learn, so their errors partly cancel. Limits count work, never seconds.
"""

import math
from dataclasses import replace

from nnspec.ir.network import Layer, Network
from nnspec.ir.recipe import Recipe, Training
from nnspec.kernels.examples import Examples
from nnspec.maths.activations import ACTIVATIONS
from nnspec.train.jobs import Job, Style

# Follows steps and fine detail.
SHARP = Style("sharp", depth=3, width=128, bins=128, rate=0.006, ramp_gain=6, spread=1.0, dropout=0.05)
# Suits most tables.
STEADY = Style("steady", depth=2, width=64, bins=48, rate=0.006, ramp_gain=3)
# Spreads its trust over the columns.
SMOOTH = Style(
    "smooth",
    depth=2,
    width=128,
    bins=8,
    rate=0.01,
    decay=0.3,
    first_rate=1,
    gain_rate=2,
    swaps=0.1,
    patience=20,
)
# Decay shrinks every weight and only the useful gains make up for it, so a few columns are left to interact.
SPARSE = Style(
    "sparse",
    depth=3,
    width=64,
    bins=24,
    rate=0.01,
    decay=3,
    dropout=0,
    first_rate=1,
    gain_rate=5,
    ramp_gain=1.5,
    patience=30,
)
# The same where the rows are too few for bins to pay.
LEAN = replace(SPARSE, name="lean", bins=0, decay=1)
# Fits a function with little noise closely.
LONG = Style(
    "long",
    depth=3,
    width=128,
    bins=0,
    rate=0.01,
    decay=0.05,
    first_rate=1,
    gain_rate=1,
    spread=1.0,
    dropout=0.0,
    patience=0,
    effort=2,
)
# The same for classes, which a long run grows too sure of unless the labels are smoothed.
FIRM = replace(LONG, name="firm", depth=2, decay=0.1, gain_rate=0, dropout=0.1, smoothing=0.05, effort=1)
FIRM_AND_DEEP = replace(FIRM, depth=3, dropout=0.05, effort=1.5)
# Starts out folded many times, for patterns that no column shows alone.
LOCAL = replace(LONG, name="local", spread=8.0)

_WORK = 6e9  # of one fit on 8,000 rows, in about a processor's cycles; it grows as the rows' square root
_LEAST_EPOCHS, _MOST_EPOCHS = 4, 150
_FIRST_WEIGHTS = 200_000


def bounded(style: Style) -> Style:
    """On the bins alone, which level off beyond the training rows. A logarithm magnifies a straight run."""
    return replace(style, value_gain=0.01, ramp_gain=max(style.ramp_gain, 3))


def job_of(style: Style, stated: Network, examples: Examples, rows: int, seed: int) -> Job:
    """`rows` counts all the training rows, so that every fold and the last fit get the same network."""
    units = sum(examples.expansion.widths) if examples.expansion else examples.inputs.shape[1]
    outputs = stated.layers[-1].size or 1
    widest = (
        32 if rows < 200 else 64 if rows < 500 else max(_FIRST_WEIGHTS // (units + outputs) // 16, 1) * 16
    )
    width = min(style.width, widest)
    batch = min(max(rows // 10, 16), 128) if rows < 16_000 else 256 if rows < 200_000 else 512
    hidden = (Layer(width, ACTIVATIONS["silu"]),) * style.depth
    network = replace(stated, inputs=units, layers=hidden + stated.layers, penalty=0.0, precision="float32")
    cells = examples.inputs.shape[1]
    row_work = width * (0.2 * (width * (style.depth - 1) + outputs) + 3 * style.depth + 0.3 * cells)
    row_work += 1.7 * width * min(units / batch, 4 * cells)
    affordable = _WORK * math.sqrt(rows / 8000) / (rows * row_work)
    epochs = round(style.effort * min(max(affordable, _LEAST_EPOCHS), _MOST_EPOCHS))
    training = Training("adam", style.rate, 0.9, batch, epochs, decay=style.decay, smoothing=style.smoothing)
    return Job(network, Recipe(training, style.dropout, seed=seed), examples, style=style)
