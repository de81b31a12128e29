"""A bare `train` with no `layers`: tries several kinds of network, and keeps the simplest good blend."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nnspec.curves import Curve
from nnspec.dataset import settings_of
from nnspec.diagnostics import TrainingError, plural
from nnspec.ir.model import Member, Model
from nnspec.ir.network import Network, Random
from nnspec.ir.recipe import Recipe, Training
from nnspec.ir.spelling import write_name
from nnspec.maths.activations import TANH
from nnspec.run import Run
from nnspec.train.blending import LAST_LAYERS, blend
from nnspec.train.jobs import Fit, Style
from nnspec.train.plans import Hidden, Plan
from nnspec.train.search import styles
from nnspec.train.search.budget import within_budget
from nnspec.train.search.contest import Candidate, Contest, widened
from nnspec.train.search.outputs import LOG, with_log
from nnspec.train.search.rows import Folding, Rows, bins_for
from nnspec.train.size import numbers_in
from nnspec.train.splits import Split
from nnspec.train.trials import Session

# As shares of a constant guess's loss.
_EXACT, _NO_NOISE, _SOLVED, _LITTLE_NOISE, _SOME_NOISE, _POOR = 1e-9, 1e-5, 0.01, 0.04, 0.1, 0.3
_CLEAR = 1.0  # the lead, in standard errors, for which a larger model is preferred
_LM_WEIGHTS, _LM_WORK = 600, 4e10
_FEW_CELLS, _SPARSE_ROWS = 8, 500
_MOST_MEMBERS, _MODEL_WEIGHTS, _ROWS_PER_MEMBER = 8, 600_000, 50
_LEAST_ROWS = 6


def is_open(given: Split) -> bool:
    """Whether the spec leaves the whole method to nnspec, so that the model may be any blend."""
    dataset, network = given.dataset, given.network
    recipe, last = dataset.spec.recipe, network.layers[-1]
    return bool(
        dataset.open_layers
        and replace(recipe, seed=0, budget=None) in (Recipe(), Recipe(Training()))
        and (network.penalty, network.start, network.biases) == (None, Random(), True)
        and last.activation
        and network.loss
        and (last.activation.name, network.loss.name) in LAST_LAYERS
        and settings_of(dataset).scale == "auto"
        and given.rows >= _LEAST_ROWS
        and not given.is_truth_table
    )


def train_blend(session: Session, given: Split) -> Run:
    contest = Contest(session, Rows(given.dataset, bins_for(given), Folding.of(given)))
    contest, candidates, reasons = compete(contest)
    chosen, weights, z, reason = select(contest.rows, candidates)
    return finished(contest, chosen, weights, z, [*reasons, reason])


def compete(contest: Contest) -> tuple[Contest, list[Candidate], list[str]]:
    """The candidates, the line first; and why the output was given a `log`, if it was."""
    candidates = [_line(contest)]
    reasons: list[str] = []
    if contest.rows.targets.unexplained(candidates[0].z) < _EXACT:
        return contest, candidates, reasons
    first = [styles.SHARP, styles.STEADY]
    if logged := with_log(contest.rows.plain):
        quick, stage = first.pop(), "Trying a logarithm"
        other = Contest(contest.session, Rows(logged, contest.rows.bins, contest.rows.folding))
        candidates += contest.styles([quick], stage)
        best, contest.session.best = contest.session.best, None  # costs on the two scales do not compare
        rivals = [_line(other), *other.styles([quick], stage)]
        if _prefers_log(*(min(own, key=lambda each: each.loss) for own in (candidates, rivals))):
            contest, candidates = other, rivals
            name = write_name(logged.schema.outputs[0].name)
            reasons.append(f"the logarithm of {name} is predicted, since its errors grow with its size")
        else:
            contest.session.best = best
    candidates += contest.styles(first, "Trying networks")
    rows = contest.rows
    left = min(rows.targets.unexplained(each.z) for each in candidates)
    if left < _LITTLE_NOISE and rows.targets.activation == "linear":
        candidates += _curves(contest, min(each.loss for each in candidates))
    more = _further_styles(rows, left, min(candidates, key=lambda each: each.loss))
    return contest, candidates + contest.styles(more, "Trying other networks"), reasons


def _further_styles(rows: Rows, left: float, best: Candidate) -> list[Style]:
    """`left` is the share of a constant's loss that the best candidate so far leaves."""
    is_quantity, more = rows.targets.activation == "linear", []
    if not is_quantity and left < _SOLVED:
        return []
    if not is_quantity:
        # Where the classes are clear, its best often comes long after its loss has stopped falling.
        more.append(styles.FIRM if left < _POOR else replace(styles.FIRM, patience=25))
    elif left < _SOME_NOISE and best.job.style and not rows.is_logged:
        more.append(styles.LONG)
    if left > _POOR and len(rows.unbinned.owners) <= _FEW_CELLS:
        more.append(styles.LOCAL)
    if left > _LITTLE_NOISE or not is_quantity:
        more.append(styles.SMOOTH)
    if left > _SOME_NOISE and rows.split.rows >= _SPARSE_ROWS:
        more.append(styles.SPARSE)
    return more


def _line(contest: Contest) -> Candidate:
    rows = contest.rows
    least = 0.0 if rows.targets.activation == "linear" else 0.01
    penalties = (least,) if rows.split.rows > 100 * rows.network.sizes[0] else (least, 0.1, 1.0, 10.0, 100.0)
    work = min(rows.split.rows, 20_000) * len(rows.unbinned.owners) * (rows.targets.y.shape[1] + 8)
    training = Training("lbfgs", epochs=min(max(round(3e8 / work), 10), 60))
    line = contest.plans("linear", [Plan(training, penalty=each) for each in penalties], "Trying a line")
    if line is None:
        raise TrainingError("Diverged at epoch 1: the cost is not a number. Try `scale auto`.")
    return line


def _curves(contest: Contest, least: float) -> list[Candidate]:
    """Levenberg-Marquardt fits a smooth function to many digits. A larger network follows a promising one."""
    rows, stated = contest.rows, contest.rows.network
    found: list[Candidate] = []
    for width, epochs in ((8, 60), (12, 120)):
        plan = Plan(Training("lm", epochs=epochs), Hidden(width, 2, TANH), "auto")
        count, targets = plan.network(stated).weight_count, rows.split.rows * stated.sizes[-1]
        is_affordable = targets * count**2 * epochs * len(rows.folding.sides) < _LM_WORK * 2
        if count > min(_LM_WEIGHTS, targets * (1 if found else 2) / (2 if found else 1)) or not is_affordable:
            break
        if not (curve := contest.plans("curve", [plan], "Trying a smooth curve")):
            break
        if rows.targets.unexplained(curve.z) < _NO_NOISE:  # then the last fit can only gain from going on
            recipe = replace(curve.job.recipe, train=replace(curve.job.training, epochs=2 * epochs))
            curve = replace(curve, job=replace(curve.job, recipe=recipe))
        found.append(curve)
        if curve.loss > 2 * least:
            break
    return found


def _prefers_log(plain: Candidate, logged: Candidate) -> bool:
    """Where it is the likelier account of the errors, and no worse in the data's units."""
    rows = plain.rows
    [column], [log_column] = rows.split.pipeline.outputs, logged.rows.split.pipeline.outputs
    scale, log_scale = column.scale or 1.0, log_column.scale or 1.0
    logs = logged.rows.targets.y * log_scale + (log_column.center or 0.0)
    spread = logged.loss * (log_scale * math.exp(logs.mean()) / scale) ** 2  # comparable with plain.loss
    with np.errstate(all="ignore"):
        values = logged.rows.split.encoder.values(logged.z + _smearing(logged.rows, logged.z))
        behind = rows.targets.lead(plain.z, (values - (column.center or 0.0)) / scale)
    # Under a very long tail, a few rows decide the squared error.
    return bool(spread < plain.loss and behind < (_CLEAR if 3 * spread < plain.loss else 0))


def _smearing(rows: Rows, z: np.ndarray) -> float:
    """What to add to z, so that a logarithm that nnspec chose gives the mean, not the median."""
    column = rows.split.pipeline.outputs[0]
    stated = (each.encodings for each in rows.plain.spec.columns.described if each.name == column.name)
    if column.encodings != (LOG,) or any(stated):
        return 0.0
    scale = column.scale or 1.0
    return rows.targets.loss(z) * scale


def select(
    rows: Rows, candidates: Sequence[Candidate]
) -> tuple[list[Candidate], np.ndarray | None, np.ndarray, str]:
    """The candidates to keep, their weights if they are blended, their held-out z, and why."""
    targets, line = rows.targets, candidates[0]
    if len(candidates) == 1:
        return [line], None, line.z, "a line fits the held-out rows exactly"
    blended = candidates[1:] if rows.is_logged else candidates  # see `styles.bounded`
    weights, z = blend(np.array([each.z for each in blended]), targets, rows.parts)
    # Classes are scored by their order too, which gains more from a blend than the loss shows.
    clear = _CLEAR if targets.activation == "linear" else 0.0
    simple = [each for each in candidates if not each.job.style]
    for number, each in enumerate(simple):
        if all(
            targets.lead(rival, each.z) < clear for rival in (z, *(more.z for more in simple[number + 1 :]))
        ):
            return [each], None, each.z, "nothing larger did clearly better on the held-out rows"
    kept = [each for each, weight in zip(blended, weights, strict=True) if weight]
    reason = f"its held-out loss is {1 - targets.loss(z) / line.loss:.0%} below a linear model's"
    return kept, weights[weights > 0], z, reason


def finished(
    contest: Contest,
    chosen: Sequence[Candidate],
    weights: np.ndarray | None,
    z: np.ndarray,
    reasons: list[str],
) -> Run:
    rows, folding = contest.rows, contest.rows.folding
    shares = np.ones(1) if weights is None else weights / weights.sum()
    leader = chosen[int(shares.argmax())]
    scale = 1.0 if weights is None else float(weights.sum())
    shift = (1 - scale) * rows.targets.constant + _smearing(rows, z)
    tolerance = min(0.03, math.sqrt(rows.targets.unexplained(z)) / 15)
    z = z + _smearing(rows, z)

    def members_of(fits: Sequence[Sequence[Fit]], is_wide: bool) -> tuple[Member, ...]:
        precision = rows.split.network.precision or ("float64" if weights is None else "float32")
        members = []
        for each, own, share in zip(chosen, fits, shares, strict=True):
            for done in own:
                network = _calibrated(replace(done.network, precision=precision), scale, shift)
                network = replace(widened(network, each.view) if is_wide else network, penalty=0.0)
                members.append(
                    Member(_rounded(network, tolerance) if each.job.style else network, share / len(own))
                )
        return _with_short_shares(members)

    fits: Sequence[Sequence[Fit]] = [each.fits for each in chosen]
    contest.offer(
        leader.job, replace(leader.fits[0], members=members_of(fits, True), validation_cost=-math.inf)
    )
    if folding.refits:
        fits = contest.refit(chosen, _counts(rows, chosen, shares))
    has_bins = any(each.job.style and each.job.style.bins for each in chosen) and bool(rows.bins)
    split = rows.split if has_bins else Split(rows.plain)
    model, last = Model(split.pipeline, members_of(fits, has_bins)), fits[chosen.index(leader)][0]
    curves = leader.fits[0].loss_curves or (last.cost_curve, Curve())
    run = Run(
        model=model,
        dataset=split.dataset
        if folding.refits
        else replace(folding.datasets[0], schema=split.dataset.schema),
        recipe=leader.job.recipe,
        epochs=last.kept_epoch,
        stop=f"Ran for the {plural(last.kept_epoch, 'epoch')} that validation chose."
        if leader.job.style
        else last.stop,
        training_curve=curves[0],
        validation_curve=curves[1],
        held_out=rows.held_out(z),
        choices=(
            *(f"# {line}" for line in _described(rows, chosen, fits, shares, has_bins, reasons)),
            "train",
        ),
        notes=split.notes,
    )
    if numbers_in(model) <= (rows.plain.spec.recipe.budget or math.inf):
        return run
    teachers = [
        Model(split.pipeline, members_of([[each.fits[fold]] for each in chosen], has_bins))
        for fold in range(len(folding.sides))
    ]
    return within_budget(contest.session, rows, run, teachers, z)


def _counts(rows: Rows, chosen: Sequence[Candidate], shares: np.ndarray) -> list[int]:
    """More runs of a style even out its luck, for as long as the model stays quick to load."""
    units = rows.split.network.sizes[0]
    size = sum(
        share * replace(each.job.network, inputs=units).weight_count
        for each, share in zip(chosen, shares, strict=True)
    )
    total = min(_MOST_MEMBERS, _MODEL_WEIGHTS / size, rows.split.rows / _ROWS_PER_MEMBER)
    if (
        rows.targets.activation != "linear"
        and min(rows.targets.unexplained(each.z) for each in chosen) < _SOLVED
    ):
        total = 1
    counts = []
    for each, share in zip(chosen, shares, strict=True):
        is_curve = each.job.training.method == "lm" and rows.split.rows >= 10 * _ROWS_PER_MEMBER
        most = _MOST_MEMBERS if each.job.style else 3 if is_curve else 1
        counts.append(min(max(round(total * share), 1), most))
    return counts


def _calibrated(network: Network, scale: float, shift: np.ndarray) -> Network:
    last = network.thetas[-1] * np.float64(scale)
    last[:, 0] += shift
    return network.with_thetas([*network.thetas[:-1], last])


def _rounded(network: Network, tolerance: float) -> Network:
    """To digits that matter beside the model's own errors, which halves its file."""
    sizes = (tolerance * float(np.sqrt(np.mean(theta[:, 1:] ** 2))) + 1e-30 for theta in network.thetas)
    thetas = zip(network.thetas, sizes, strict=True)
    return network.with_thetas(
        [theta.astype(float).round(-math.floor(math.log10(size))) + 0.0 for theta, size in thetas]
    )


def _with_short_shares(members: list[Member]) -> tuple[Member, ...]:
    shares = [max(round(each.share, 6), 1e-6) for each in members]
    shares[int(np.argmax(shares))] += 1 - sum(shares)
    return tuple(
        Member(each.network, round(float(share), 6)) for each, share in zip(members, shares, strict=True)
    )


def _described(
    rows: Rows,
    chosen: Sequence[Candidate],
    fits: Sequence[Sequence[Fit]],
    shares: np.ndarray,
    has_bins: bool,
    reasons: list[str],
) -> list[str]:
    lines = []
    for each, own, share in zip(chosen, fits, shares, strict=True):
        hidden, style = each.job.network.layers[:-1], each.job.style
        what = "a linear model"
        if hidden and hidden[0].activation:
            layers = f"{plural(len(hidden), f'{hidden[0].activation.name} layer')} of {hidden[0].size}"
            what = f"{plural(len(own), f'{each.name} network' if style else 'network')} with {layers}"
            what += f", by {each.job.training.method} for {plural(own[0].kept_epoch, 'epoch')}"
        lines.append(f"{share:.0%} {what}" if len(chosen) > 1 else what)
    if has_bins:
        count = max(rows.bins.values())
        lines.append(
            f"up to {count} bins for each of {plural(len(rows.bins), 'numeric column')}, to follow bends"
        )
    return lines + reasons
