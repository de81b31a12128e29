"""The candidates for a blend, and how large and long each is on a given table.

They differ in what they find easy to learn, so their errors partly cancel. Limits count work, never seconds.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

from nnspec.ir.network import Layer, Network, Precision
from nnspec.ir.recipe import Recipe, Training
from nnspec.maths.activations import TANH
from nnspec.train.candidate import Averaging, Candidate
from nnspec.train.search.candidates import LM_WEIGHTS, SILU, candidate_of, hidden_layers
from nnspec.train.splits import Split
from nnspec.train.validation import Validation

_WORK = 6e9  # of one fit on 8,000 rows, in about a processor's cycles; it grows as the rows' square root
_LINE_WORK, _CURVE_WORK = 3e8, 4e10
_LEAST_EPOCHS, _USUAL_EPOCHS = 4, 150
_FIRST_WEIGHTS = 200_000
_PLAIN_ROWS = 20_000  # enough to judge the few weights of a line or a curve


def _network(
    name: str,
    depth: int,
    width: int,
    bins: int,
    averaging: Averaging,
    rate: float = 0.01,
    decay: float = 0.05,
    dropout: float = 0.1,
    smoothing: float | None = None,
    epochs: int = _USUAL_EPOCHS,
) -> Candidate:
    """At its widest and longest, and without its last layer. `sized` suits it to a table."""
    training = Training("adam", rate, epochs=epochs, decay=decay, smoothing=smoothing)
    return Candidate(
        Network(layers=(Layer(width, SILU),) * depth), Recipe(training, dropout), name, bins, averaging
    )


_SELECTIVE = Averaging(first_rate=1, gain_rate=5, ramp_gain=1.5, patience=30)
_CLOSE = Averaging(first_rate=1, gain_rate=1, spread=1.0, patience=20)
# With smoothed labels the loss levels off early, while the classes still come out better.
_TO_THE_END = Averaging(first_rate=1, gain_rate=0, spread=1.0, patience=0, keeps_last=True)

# Follows steps and fine detail.
SHARP = _network("sharp", 3, 128, 128, Averaging(ramp_gain=6, spread=1.0), rate=0.006, dropout=0.05)
# Suits most tables.
STEADY = _network("steady", 2, 64, 48, Averaging(ramp_gain=3), rate=0.006)
# Spreads its trust over the columns.
SMOOTH = _network(
    "smooth", 2, 128, 8, Averaging(first_rate=1, gain_rate=2, swaps=0.1, patience=20), decay=0.3
)
# Decay shrinks every weight and only the useful gains make up for it, so a few columns are left to interact.
SPARSE = _network("sparse", 3, 64, 24, _SELECTIVE, decay=3, dropout=0)
# The same where the rows are too few for bins to pay.
LEAN = _network("lean", 3, 64, 0, _SELECTIVE, decay=1, dropout=0)
# Fits a function with little noise closely.
LONG = _network("long", 3, 128, 0, _CLOSE, dropout=0, epochs=300)
# Starts out folded many times, for patterns that no column shows alone.
LOCAL = _network("local", 3, 128, 0, replace(_CLOSE, spread=8.0, patience=0), dropout=0, epochs=300)
# For classes, which a long run grows too sure of unless the labels are smoothed.
FIRM = _network("firm", 2, 128, 0, _TO_THE_END, decay=0.1, smoothing=0.05)
FIRM_AND_DEEP = _network("firm", 3, 128, 0, _TO_THE_END, decay=0.1, dropout=0.05, smoothing=0.05, epochs=225)
FIRM_ON_NOISE = replace(FIRM, averaging=replace(_TO_THE_END, patience=25, keeps_last=False))


def bounded(candidate: Candidate) -> Candidate:
    """On the bins alone, which level off beyond the training rows. A logarithm magnifies a straight run."""
    settings = candidate.averaging
    if not (settings and candidate.bins):
        return candidate
    return replace(
        candidate, averaging=replace(settings, value_gain=0.01, ramp_gain=max(settings.ramp_gain, 3))
    )


def sized(largest: Candidate, given: Split) -> Candidate:
    """By all the training rows, so that every fold and the last fit get the same network."""
    rows, outputs, coarse = given.rows, given.network.sizes[-1], given.coarse(largest.bins)
    depth, width = len(largest.network.layers), largest.network.layers[0].size or 0
    if rows < 500:
        width = min(width, 32 if rows < 200 else 64)
    else:
        width = min(width, max(_FIRST_WEIGHTS // (coarse.units + outputs) // 16, 1) * 16)
    batch = min(max(rows // 10, 16), 128)
    if rows >= 16_000:
        batch = 256 if rows < 200_000 else 512
    features = len(coarse.columns)
    row_work = width * (0.2 * (width * (depth - 1) + outputs) + 3 * depth + 0.3 * features)
    row_work += 1.7 * width * min(coarse.units / batch, 4 * features)
    affordable = _WORK * math.sqrt(rows / 8000) / (rows * row_work)
    effort = (largest.training.epochs or 0) / _USUAL_EPOCHS
    epochs = round(effort * min(max(affordable, _LEAST_EPOCHS), _USUAL_EPOCHS))
    suggested = replace(largest, network=Network(layers=hidden_layers(given, width, depth)))
    return as_stated(suggested.with_options(batch=batch, epochs=epochs), given, "float32")


def lines(validation: Validation) -> list[Candidate]:
    """The linear model, with each penalty that is worth trying."""
    given, penalties = validation.given, [0.1, 1.0, 10.0, 100.0]
    if validation.targets.is_regression:  # on classes that a line can part, the weights would never settle
        penalties.insert(0, 0.0)
    coarse = given.coarse(0)
    if given.rows > 100 * coarse.units or _states_penalty(given):
        penalties = penalties[:1]
    work = min(given.rows, _PLAIN_ROWS) * len(coarse.columns) * (given.network.sizes[-1] + 8)
    recipe = Recipe(Training("lbfgs", epochs=min(max(round(_LINE_WORK / work), 10), 60)))
    suggested = [
        Candidate(Network(penalty=each), recipe, "linear", most_rows=_PLAIN_ROWS) for each in penalties
    ]
    return [as_stated(each, given, given.best_precision) for each in suggested]


def curves(validation: Validation, has_noise: bool = True) -> Iterator[Candidate]:
    """Levenberg-Marquardt fits a smooth function to many digits. The second is the larger."""
    given = validation.given
    assert given.network.loss
    if given.dataset.spec.recipe.dropout or not given.network.loss.rules.is_smooth:
        return
    targets = given.rows * given.network.sizes[-1]
    for width, epochs, weights_per_target in ((8, 60, 2), (12, 120, 0.5)):
        network = Network(layers=hidden_layers(given, width, 2, TANH), penalty="auto")
        suggested = Candidate(network, Recipe(Training("lm", epochs=epochs)), "curve", most_rows=_PLAIN_ROWS)
        curve = as_stated(suggested, given, given.best_precision)
        count = curve.network.weight_count
        work = targets * count**2 * epochs * len(validation.folds)
        if count > LM_WEIGHTS or (has_noise and count > weights_per_target * targets) or work >= _CURVE_WORK:
            return
        yield curve


def as_stated(suggested: Candidate, given: Split, precision: Precision) -> Candidate:
    """With the spec's last layer and loss, and each setting that it states."""
    network, recipe = suggested.network, suggested.recipe
    own = candidate_of(given, suggested.training, network.layers, network.penalty, recipe.dropout)
    # `regularize auto` asks for what a blend does anyway.
    penalty = own.network.penalty if _states_penalty(given) else network.penalty
    network = replace(own.network, inputs=given.inputs(suggested.bins), penalty=penalty, precision=precision)
    # The blend as a whole answers for `budget` and `average`.
    recipe = replace(own.recipe, train=replace(own.training, average=None), budget=None)
    return replace(suggested, network=network, recipe=recipe)


def _states_penalty(given: Split) -> bool:
    return given.network.penalty not in (None, "auto")
