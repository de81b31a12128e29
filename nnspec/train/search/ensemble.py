"""A bare `train` with no `layers`: tries several kinds of network, and keeps the simplest good blend."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nnspec.dataset import settings_of
from nnspec.ir.network import Random
from nnspec.ir.recipe import Recipe, Training
from nnspec.ir.spelling import write_name
from nnspec.maths.activations import TANH
from nnspec.support.diagnostics import TrainingError
from nnspec.train.blending import LAST_LAYERS, blend
from nnspec.train.jobs import Style
from nnspec.train.plans import Hidden, Plan
from nnspec.train.run import Run
from nnspec.train.search import styles
from nnspec.train.search.budget import cost_of_budget, within_budget
from nnspec.train.search.contest import Candidate, Contest
from nnspec.train.search.outputs import with_log
from nnspec.train.search.rows import Folding, Rows, bins_for
from nnspec.train.search.selection import SOLVED, Selection, smearing
from nnspec.train.size import numbers_in
from nnspec.train.splits import Split
from nnspec.train.trials import Session

# As shares of a constant guess's loss.
_NO_NOISE, _LITTLE_NOISE, _SOME_NOISE, _POOR = 1e-5, 0.04, 0.1, 0.3
_CLEAR = 1.0  # the lead, in standard errors, for which a larger model is preferred
_LM_WEIGHTS, _LM_WORK = 600, 4e10
_FEW_CELLS, _SPARSE_ROWS, _DEEP_ROWS = 8, 500, 8000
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
    selection, budget = select(contest.rows, candidates), given.dataset.spec.recipe.budget or math.inf
    if straight := _straight_line(contest, selection):
        contest, selection = Contest(session, straight.rows), straight
    run = selection.run(contest, reasons)
    if numbers_in(run.model) <= budget:
        return run
    small, loss = within_budget(session, selection, run)
    line = Selection(candidates[:1], None, candidates[0].z, "nothing else within the budget did better")
    if numbers_in(line.model_of_fold(0)) <= budget and contest.rows.targets.loss(line.held_out_z) <= loss:
        return line.run(Contest(session, line.rows), [*reasons, cost_of_budget(selection, line.held_out_z)])
    return small


def _straight_line(contest: Contest, selection: Selection) -> Selection | None:
    """A long tail is clipped for the networks' sake, which bends the first line that was tried."""
    rows, stated = contest.rows, contest.rows.plain.schema
    inputs = tuple(
        replace(own, center=fitted.center, scale=fitted.scale) if fitted.clip and not own.clip else own
        for own, fitted in zip(stated.inputs, rows.split.pipeline.inputs, strict=True)
    )
    if inputs == stated.inputs or rows.targets.activation != "linear":
        return None
    unclipped = Rows(replace(rows.plain, schema=replace(stated, inputs=inputs)), {}, rows.folding)
    line = _line(Contest(contest.session, unclipped))
    # A few far rows can make any gap look like chance, so the loss itself must be as low.
    if line.loss > rows.targets.loss(selection.z) * (1 if selection.weights is None else 1.01):
        return None
    return Selection([line], None, line.z, "nothing larger did clearly better on the held-out rows")


def compete(contest: Contest) -> tuple[Contest, list[Candidate], list[str]]:
    """The candidates, the line first; and why the output was given a `log`, if it was."""
    candidates = [_line(contest)]
    reasons: list[str] = []
    if contest.rows.targets.is_met_by(candidates[0].z):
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
    if not is_quantity and left < SOLVED:
        return []
    if not is_quantity:
        # Where the classes are clear, its best often comes long after its loss has stopped falling.
        firm = styles.FIRM if rows.split.rows < _DEEP_ROWS else styles.FIRM_AND_DEEP
        more.append(firm if left < _POOR else replace(styles.FIRM, patience=25))
    elif left < _SOME_NOISE and best.job.style and not rows.is_logged:
        more.append(replace(styles.LONG, patience=20))
    if left > _POOR and len(rows.unbinned.owners) <= _FEW_CELLS:
        more.append(styles.LOCAL)
    if left > _LITTLE_NOISE or not is_quantity:
        more.append(styles.SMOOTH)
    if left > _SOME_NOISE and rows.split.rows >= _SPARSE_ROWS:
        more.append(styles.SPARSE)
    has_spare_columns = rows.split.rows < _SPARSE_ROWS and len(rows.unbinned.owners) > _FEW_CELLS
    if has_spare_columns and is_quantity and left > SOLVED and not rows.is_logged:
        more.append(styles.LEAN)
    return more


def _line(contest: Contest) -> Candidate:
    rows = contest.rows
    # Classes that a line can part would otherwise drive its weights up without end.
    penalties = (0.0, 0.1, 1.0, 10.0, 100.0)[rows.targets.activation != "linear" :]
    if rows.split.rows > 100 * rows.network.sizes[0]:
        penalties = penalties[:1]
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
        is_affordable = targets * count**2 * epochs * len(rows.folding.sides) < _LM_WORK
        if count > min(_LM_WEIGHTS, targets / 2 if found else 2 * targets) or not is_affordable:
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
        values = logged.rows.split.encoder.values(logged.z + smearing(logged.rows, logged.z))
        behind = rows.targets.lead(plain.z, (values - (column.center or 0.0)) / scale)
    # Under a very long tail, a few rows decide the squared error.
    return bool(spread < plain.loss and behind < (_CLEAR if 3 * spread < plain.loss else 0))


def select(rows: Rows, candidates: Sequence[Candidate]) -> Selection:
    """The line comes first among the candidates."""
    targets, line = rows.targets, candidates[0]
    if len(candidates) == 1:
        return Selection([line], None, line.z, "it makes no mistake on the held-out rows")
    blended = candidates[1:] if rows.is_logged else candidates  # see `styles.bounded`
    weights, z = blend(np.array([each.z for each in blended]), targets, rows.parts)
    # Classes are scored by their order too, which gains more from a blend than the loss shows.
    clear = _CLEAR if targets.activation == "linear" else 0.0
    is_chance = targets.lead(z, np.broadcast_to(targets.constant, z.shape)) < _CLEAR
    simple = [each for each in candidates if not each.job.style]
    for number, each in enumerate(simple, 1):
        rivals = (z, *(larger.z for larger in simple[number:]))
        if is_chance or all(targets.lead(rival, each.z) < clear for rival in rivals):
            return Selection([each], None, each.z, "nothing larger did clearly better on the held-out rows")
    kept = [each for each, weight in zip(blended, weights, strict=True) if weight]
    reason = f"its held-out loss is {1 - targets.loss(z) / line.loss:.1%} below a linear model's"
    return Selection(kept, weights[weights > 0], z, reason)
