"""The search of a bare `train`: a line, then networks of several kinds, and the simplest good blend of them.

Each round of candidates is picked by how much the earlier ones left unexplained.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from nnspec.dataset import Dataset
from nnspec.maths.activations import LINEAR
from nnspec.support.diagnostics import TrainingError
from nnspec.support.findings import Finding
from nnspec.train.bins import bins_for
from nnspec.train.candidate import Candidate
from nnspec.train.choice import Choice
from nnspec.train.engine import Engine, Trial
from nnspec.train.search import catalogue
from nnspec.train.search.blend_choice import SOLVED, BlendChoice
from nnspec.train.search.budget import within_budget
from nnspec.train.search.candidates import CLEAR, LITTLE_NOISE, stated_training
from nnspec.train.search.exact import exact_curve
from nnspec.train.search.outputs import case_for_log, is_logged, long_tailed, with_logs
from nnspec.train.search.separate import SeparateChoice, one_for_each_output
from nnspec.train.search.stacking import best_of, stack
from nnspec.train.splits import Split
from nnspec.train.validation import Validation, plan_validation

_NO_NOISE, _SOME_NOISE, _POOR = 1e-5, 0.1, 0.3  # as shares of a constant guess's loss
_ROWS_PER_WEIGHT = 5
_LATER_SLACK = 0.3  # of the least held-out loss
_FEW_FEATURES, _SPARSE_ROWS, _DEEP_ROWS = 8, 500, 8000
_SIMPLEST = "nothing larger did clearly better on the held-out rows"


def search_blend(engine: Engine, given: Split) -> Choice:
    bins = bins_for(given.dataset, given.encoder)
    validation = plan_validation(Split(given.dataset, bins) if bins else given, "blend")
    line = BlendChoice(validation, [_line(engine, validation)], reason=_SIMPLEST)
    alone = one_for_each_output(validation.given)
    if alone and not validation.targets.is_met_by(line.z):
        return _search_each(engine, line, alone)
    choice, own_line = _search(engine, line)
    choice = _straight_line(engine, choice) or choice
    return within_budget(engine, choice, own_line) if given.dataset.spec.recipe.budget else choice


def _search_each(engine: Engine, line: BlendChoice, alone: Sequence[Dataset]) -> Choice:
    validation, [trial] = line.validation, line.trials
    engine.settle(replace(trial, splits=trial.splits[-1:], fits=trial.fits[-1:]))

    def searched(datasets: Iterable[Dataset]) -> list[BlendChoice]:
        each_own = map(validation.under, datasets)
        return [
            _search(engine, BlendChoice(own, [_line(engine, own)], reason=_SIMPLEST))[0] for own in each_own
        ]

    parts = searched(alone)
    # One pipeline serves them all, so a long tail is left unclipped only for an output that loses much by it.
    for part in parts:
        straight = _straight_line(engine, part.line or part)
        if straight and _squared_error(straight) < _squared_error(part) / 2:
            inputs = straight.validation.given.dataset.schema.inputs
            parts = searched(replace(each, schema=replace(each.schema, inputs=inputs)) for each in alone)
            break
    return SeparateChoice(validation, [trial], parts=parts)


def _squared_error(choice: BlendChoice) -> float:
    """On the held-out rows, in the data's units."""
    values, targets = choice.validation.given.encoder.values, choice.validation.targets
    return float(targets.weights @ np.square(values(choice.held_out_z) - values(targets.y))[:, 0])


def _search(engine: Engine, line: BlendChoice) -> tuple[BlendChoice, BlendChoice]:
    """The choice, and the line on the choice's own scale."""
    validation, trials, findings = _try_candidates(engine, line.validation, line.trials[0])
    choice = exact_curve(engine, line.validation, validation, trials)
    choice = choice or replace(_select(validation, trials), findings=findings)
    if choice.trials != line.trials and _is_a_fair_bar(line):
        choice = replace(choice, line=line)
    return choice, BlendChoice(validation, trials[:1], findings=findings)


def _is_a_fair_bar(line: BlendChoice) -> bool:
    """On its training rows. Not where it can fit their noise: with many weights, or by parting classes."""
    given = line.validation.given
    return (
        given.network.layers[-1].activation == LINEAR
        and given.rows >= _ROWS_PER_WEIGHT * given.coarse(0).units
    )


def _try_candidates(
    engine: Engine, validation: Validation, line: Trial
) -> tuple[Validation, list[Trial], tuple[Finding, ...]]:
    """The trials, the line first. The validation that comes back may have a `log` on its outputs."""
    trials, first = [line], [catalogue.SHARP, catalogue.STEADY]
    findings: tuple[Finding, ...] = ()
    if validation.targets.is_met_by(line.z):
        return validation, trials, findings
    if names := long_tailed(validation.given.dataset):
        validation, trials, findings = _try_logs(engine, validation, line, first.pop(), names)
    trials += _networks(engine, "Trying networks", first, validation)
    left = validation.targets.unexplained(_best(validation, trials).z)
    if (left < LITTLE_NOISE or _has_stated_steps(validation)) and validation.targets.is_regression:
        trials += _curves(engine, validation, _best(validation, trials))
    more = _further_networks(validation, left, _best(validation, trials))
    return validation, trials + _networks(engine, "Trying other networks", more, validation), findings


def _has_stated_steps(validation: Validation) -> bool:
    """Then what the networks leave may come from those steps, and says nothing of the noise."""
    stated = stated_training(validation.given.dataset.spec)
    return bool(stated.rate or stated.batch or stated.epochs)


def _try_logs(
    engine: Engine, plain: Validation, line: Trial, quick: Candidate, names: Sequence[str]
) -> tuple[Validation, list[Trial], tuple[Finding, ...]]:
    """The line and one quick network, with the logarithm of each of these outputs that gains by it."""
    stage = "Trying a logarithm"
    trials = [line, *_networks(engine, stage, [quick], plain)]
    best, z = engine.best, _best(plain, trials).z
    while names:
        logged = plain.under(with_logs(plain.given.dataset, names))
        engine.forget()  # costs on the two scales do not compare
        rivals = [_line(engine, logged), *_networks(engine, stage, [quick], logged)]
        log_z = _best(logged, rivals).z
        findings = tuple(filter(None, (case_for_log(name, plain, z, logged, log_z) for name in names)))
        if len(findings) == len(names):
            return logged, rivals, findings
        names = [each.columns[0] for each in findings]
    engine.best = best
    return plain, trials, ()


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
    best, z = best_of([each.kept_z() for each in trials], validation.targets, validation.parts)
    return replace(trials[best], honest_z=z)


def _curves(engine: Engine, validation: Validation, best: Trial) -> list[Trial]:
    """A larger curve follows a promising one."""
    targets, found = validation.targets, []
    for candidate in catalogue.curves(validation):
        [trial] = engine.validate("Trying a smooth curve", [candidate], validation)
        if trial.failure:
            break
        z = trial.kept_z()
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
        return replace(trial, honest_z=trial.kept_z())
    steps = sorted({step for own in folds for step in own})
    # A fold that has stopped stays where it was.
    options = [np.concatenate([own[min(step, max(own))] for own in folds]) for step in steps]
    # A run that has learned nothing can be the best on later rows by luck, so there it must be clearly so.
    slack = _LATER_SLACK if _extrapolates(validation) else 0.0
    best, z = best_of(options, validation.targets, validation.parts, calibrated=True, slack=slack)
    fits = tuple(replace(each, checkpoints={}) for each in trial.fits)
    return replace(trial, candidate=replace(trial.candidate, stop_at=steps[best]), fits=fits, honest_z=z)


def _extrapolates(validation: Validation) -> bool:
    return validation.given.dataset.is_ordered and validation.targets.is_regression


def _best(validation: Validation, trials: Sequence[Trial]) -> Trial:
    return min(trials, key=lambda each: validation.targets.mean_loss(each.z))


def _select(validation: Validation, trials: Sequence[Trial]) -> BlendChoice:
    """The line comes first among the trials."""
    targets, line = validation.targets, trials[0]
    if len(trials) == 1:
        is_exact = targets.is_met_by(line.z)
        reason = "it makes no mistake on the held-out rows" if is_exact else "every network diverged"
        return BlendChoice(validation, [line], reason=reason)
    blended = trials[1:] if is_logged(validation.given.dataset) else trials  # see `catalogue.bounded`
    most = stated_training(validation.given.dataset.spec).average or len(blended)
    # In order, the folds lag behind a trend. Stretching z would make up for a lag that the last fit lacks.
    calibrates = not _extrapolates(validation)
    weights, z = stack(np.array([each.z for each in blended]), targets, validation.parts, most, calibrates)
    # Classes are scored by their order too, which gains more from a blend than the loss shows.
    clear = CLEAR if targets.is_regression else 0.0
    is_chance = targets.lead(z, np.broadcast_to(targets.constant, z.shape)) < CLEAR
    simple = [each for each in trials if not each.candidate.averaging]
    for number, each in enumerate(simple, 1):
        rivals = (z, *(larger.z for larger in simple[number:]))
        if is_chance or all(targets.lead(rival, each.z) < clear for rival in rivals):
            return BlendChoice(validation, [each], reason=_SIMPLEST)
    kept = [each for each, weight in zip(blended, weights, strict=True) if weight]
    if len(kept) == 1 and kept[0] is line:
        return BlendChoice(validation, [line], reason=_SIMPLEST)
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
    if inputs == dataset.schema.inputs or not targets.is_regression or choice.is_exact:
        return None
    unclipped = validation.under(replace(dataset, schema=replace(dataset.schema, inputs=inputs)), {})
    line = _line(engine, unclipped)
    # A few far rows can make any gap look like chance, so the loss itself must be as low.
    if targets.mean_loss(line.z) > targets.mean_loss(choice.z) * (1 if choice.weights is None else 1.01):
        return None
    return BlendChoice(unclipped, [line], findings=choice.findings, reason=_SIMPLEST)
