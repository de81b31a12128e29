"""The search of a bare `train`: a line, then networks of several kinds, and the simplest good blend of them.

Each round of candidates is picked by how much the earlier ones left unexplained.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nnspec.dataset import Dataset
from nnspec.ir.spelling import write_name
from nnspec.support.diagnostics import TrainingError
from nnspec.support.findings import Finding
from nnspec.train.bins import Bins, bins_for
from nnspec.train.candidate import Candidate
from nnspec.train.choice import Choice
from nnspec.train.engine import Engine, Trial
from nnspec.train.search import catalogue
from nnspec.train.search.blend_choice import SOLVED, BlendChoice
from nnspec.train.search.budget import within_budget
from nnspec.train.search.candidates import LITTLE_NOISE, stated_training
from nnspec.train.search.outputs import is_logged, smearing, with_log
from nnspec.train.search.stacking import best_of, stack
from nnspec.train.splits import Split
from nnspec.train.validation import Validation, plan_validation

_NO_NOISE, _SOME_NOISE, _POOR = 1e-5, 0.1, 0.3  # as shares of a constant guess's loss
_CLEAR = 1.0  # the lead, in standard errors, for which a larger model is preferred
_FEW_FEATURES, _SPARSE_ROWS, _DEEP_ROWS = 8, 500, 8000
_SIMPLEST = "nothing larger did clearly better on the held-out rows"


def search_blend(engine: Engine, given: Split) -> Choice:
    bins = bins_for(given.dataset, given.encoder)
    validation = plan_validation(Split(given.dataset, bins) if bins else given, "blend")
    validation, trials, findings = _try_candidates(engine, validation)
    choice = _select(validation, trials)
    choice = replace(_straight_line(engine, choice) or choice, findings=findings)
    if given.dataset.spec.recipe.budget:
        return within_budget(engine, choice, BlendChoice(validation, trials[:1], findings=findings))
    return choice


def _try_candidates(
    engine: Engine, validation: Validation
) -> tuple[Validation, list[Trial], tuple[Finding, ...]]:
    """The trials, the line first. The validation that comes back may have a `log` on its output."""
    trials, findings = [_line(engine, validation)], []
    if validation.targets.is_met_by(trials[0].z):
        return validation, trials, ()
    first = [catalogue.SHARP, catalogue.STEADY]
    if dataset := with_log(validation.given.dataset):
        quick, stage = [first.pop()], "Trying a logarithm"
        logged = _on_same_folds(validation, dataset, validation.given.bins)
        trials += _networks(engine, stage, quick, validation)
        best, engine.best = engine.best, None  # costs on the two scales do not compare
        rivals = [_line(engine, logged), *_networks(engine, stage, quick, logged)]
        if finding := _case_for_log(validation, trials, logged, rivals):
            validation, trials, findings = logged, rivals, [finding]
        else:
            engine.best = best
    trials += _networks(engine, "Trying networks", first, validation)
    left = validation.targets.unexplained(_best(validation, trials).z)
    if left < LITTLE_NOISE and validation.targets.is_regression:
        trials += _curves(engine, validation, _best(validation, trials))
    more = _further_networks(validation, left, _best(validation, trials))
    return validation, trials + _networks(engine, "Trying other networks", more, validation), tuple(findings)


def _further_networks(validation: Validation, left: float, best: Trial) -> list[Candidate]:
    """`left` is the share of a constant's loss that the first networks left."""
    given, is_regression = validation.given, validation.targets.is_regression
    has_log, has_few_features = is_logged(given.dataset), len(given.coarse(0).columns) <= _FEW_FEATURES
    more = []
    if not is_regression and left < SOLVED:
        return []
    if not is_regression and left < _POOR:
        more.append(catalogue.FIRM if given.rows < _DEEP_ROWS else catalogue.FIRM_AND_DEEP)
    elif not is_regression:
        more.append(catalogue.FIRM_ON_NOISE)
    elif left < _SOME_NOISE and best.candidate.averaging and not has_log:
        more.append(catalogue.LONG)
    if left > _POOR and has_few_features:
        more.append(catalogue.LOCAL)
    if left > LITTLE_NOISE or not is_regression:
        more.append(catalogue.SMOOTH)
    if left > _SOME_NOISE and given.rows >= _SPARSE_ROWS:
        more.append(catalogue.SPARSE)
    if is_regression and left > SOLVED and given.rows < _SPARSE_ROWS and not (has_few_features or has_log):
        more.append(catalogue.LEAN)
    return more


def _line(engine: Engine, validation: Validation) -> Trial:
    trials = engine.validate("Trying a line", catalogue.lines(validation), validation)
    trials = [each for each in trials if not each.failure]
    if not trials:
        raise TrainingError("Diverged at epoch 1: the cost is not a number. Try `scale auto`.")
    best, z = best_of([_kept_z(each) for each in trials], validation.targets, validation.parts)
    return replace(trials[best], honest_z=z)


def _curves(engine: Engine, validation: Validation, best: Trial) -> list[Trial]:
    """A larger curve follows a promising one."""
    targets, found = validation.targets, []
    for candidate in catalogue.curves(validation):
        [trial] = engine.validate("Trying a smooth curve", [candidate], validation)
        if trial.failure:
            break
        z = _kept_z(trial)
        if targets.unexplained(z) < _NO_NOISE and not stated_training(validation.given.dataset.spec).epochs:
            # With no noise, the last fit can only gain from going on.
            candidate = candidate.with_options(epochs=2 * (candidate.training.epochs or 0))
        found.append(replace(trial, candidate=candidate, honest_z=z))
        if targets.mean_loss(z) > 2 * targets.mean_loss(best.z):
            break
    return found


def _networks(engine: Engine, stage: str, kinds: Sequence[Candidate], validation: Validation) -> list[Trial]:
    """Each is stopped where its folds together did best. One that diverges is left out."""
    given = validation.given
    candidates = [catalogue.sized(each, given) for each in kinds]
    if is_logged(given.dataset):
        candidates = [catalogue.bounded(each) for each in candidates]
    trials = engine.validate(stage, candidates, validation)
    return [_stopped(each, validation) for each in trials if not each.failure]


def _stopped(trial: Trial, validation: Validation) -> Trial:
    folds = [each.checkpoints for each in trial.fits]
    if not all(folds):
        return replace(trial, honest_z=_kept_z(trial))
    steps = sorted({step for own in folds for step in own})
    # A fold that has stopped stays where it was.
    options = [np.concatenate([own[min(step, max(own))] for own in folds]) for step in steps]
    best, z = best_of(options, validation.targets, validation.parts, calibrated=True)
    fits = tuple(replace(each, checkpoints={}) for each in trial.fits)
    return replace(trial, candidate=replace(trial.candidate, stop_at=steps[best]), fits=fits, honest_z=z)


def _kept_z(trial: Trial) -> np.ndarray:
    return np.concatenate(trial.predict(activates=False), dtype=float)


def _best(validation: Validation, trials: Sequence[Trial]) -> Trial:
    return min(trials, key=lambda each: validation.targets.mean_loss(each.z))


def _on_same_folds(validation: Validation, dataset: Dataset, bins: Bins) -> Validation:
    """For the same rows under other encodings."""
    return replace(validation, given=Split(dataset, bins))


def _case_for_log(
    plain: Validation, trials: Sequence[Trial], logged: Validation, rivals: Sequence[Trial]
) -> Finding | None:
    """Where the logarithm is the likelier account of the errors, and no worse in the data's units."""
    z, log_z = _best(plain, trials).z, _best(logged, rivals).z
    [column], [log_column] = plain.given.pipeline.outputs, logged.given.pipeline.outputs
    scale, log_scale = column.scale or 1.0, log_column.scale or 1.0
    typical = math.exp((logged.targets.y * log_scale + (log_column.center or 0.0)).mean())
    loss = plain.targets.mean_loss(z)
    log_loss = logged.targets.mean_loss(log_z) * (log_scale * typical / scale) ** 2  # in the units of `loss`
    with np.errstate(all="ignore"):
        values = logged.given.encoder.values(log_z + smearing(logged, log_z))
        behind = plain.targets.lead(z, (values - (column.center or 0.0)) / scale)
    # Under a very long tail, a few rows decide the squared error.
    if not (log_loss < loss and behind < (_CLEAR if 3 * log_loss < loss else 0)):
        return None
    name = write_name(column.name)
    text = f"the logarithm of {name} is predicted, since its errors grow with its size"
    evidence = {"loss_ratio": log_loss / loss}
    return Finding("log", text, f"column {name} floor 0", (str(column.name),), evidence, quiet=True)


def _select(validation: Validation, trials: Sequence[Trial]) -> BlendChoice:
    """The line comes first among the trials."""
    targets, line = validation.targets, trials[0]
    if len(trials) == 1:
        is_exact = targets.is_met_by(line.z)
        reason = "it makes no mistake on the held-out rows" if is_exact else "every network diverged"
        return BlendChoice(validation, [line], reason=reason)
    blended = trials[1:] if is_logged(validation.given.dataset) else trials  # see `catalogue.bounded`
    most = stated_training(validation.given.dataset.spec).average or len(blended)
    weights, z = stack(np.array([each.z for each in blended]), targets, validation.parts, most)
    # Classes are scored by their order too, which gains more from a blend than the loss shows.
    clear = _CLEAR if targets.is_regression else 0.0
    is_chance = targets.lead(z, np.broadcast_to(targets.constant, z.shape)) < _CLEAR
    simple = [each for each in trials if not each.candidate.averaging]
    for number, each in enumerate(simple, 1):
        rivals = (z, *(larger.z for larger in simple[number:]))
        if is_chance or all(targets.lead(rival, each.z) < clear for rival in rivals):
            return BlendChoice(validation, [each], reason=_SIMPLEST)
    kept = [each for each, weight in zip(blended, weights, strict=True) if weight]
    gain = 1 - targets.mean_loss(z) / targets.mean_loss(line.z)
    reason = f"its held-out loss is {gain:.1%} below a linear model's"
    return BlendChoice(validation, kept, weights=weights[weights > 0], blended_z=z, reason=reason)


def _straight_line(engine: Engine, choice: BlendChoice) -> BlendChoice | None:
    """A long tail is clipped for the networks' sake, which bends the first line that was tried."""
    validation = choice.validation
    dataset, targets = validation.given.dataset, validation.targets
    inputs = tuple(
        replace(own, center=fitted.center, scale=fitted.scale) if fitted.clip and not own.clip else own
        for own, fitted in zip(dataset.schema.inputs, validation.given.pipeline.inputs, strict=True)
    )
    if inputs == dataset.schema.inputs or not targets.is_regression:
        return None
    unclipped = _on_same_folds(
        validation, replace(dataset, schema=replace(dataset.schema, inputs=inputs)), {}
    )
    line = _line(engine, unclipped)
    # A few far rows can make any gap look like chance, so the loss itself must be as low.
    if targets.mean_loss(line.z) > targets.mean_loss(choice.z) * (1 if choice.weights is None else 1.01):
        return None
    return BlendChoice(unclipped, [line], reason=_SIMPLEST)
