"""Rows + what the spec states -> a plan for the rest, chosen on validation rows and never on test rows."""

from dataclasses import dataclass, replace

import numpy as np

from nnspec.inference.scores import score
from nnspec.train.plans import Plan
from nnspec.train.search import candidates
from nnspec.train.search.candidates import Task
from nnspec.train.splits import Division, Split, own_validation
from nnspec.train.trials import Session, Trial

_PENALTIES = (0.001, 0.01, 0.1, 1.0, 10.0, 100.0)
_MOST_RESTARTS = 256
_RESTART_WORK = 10**7  # rows times weights, over all restarts


@dataclass(frozen=True)
class Choice:
    plan: Plan
    division: Division
    trial: Trial | None = None  # the plan's fits on the division, where choosing has already made them
    notes: tuple[str, ...] = ()


def choose(session: Session, given: Split) -> Choice:
    task, division = Task.of(given), Division(given)
    if not division.validated:
        if given.is_truth_table:
            return _fit_truth_table(session, task, division)
        division = Division(given, own_validation(task.rows))
    if not division.validated:
        note = "too few rows to hold any out, so the scores say nothing about new rows"
        return Choice(candidates.exact_plan(task), division, notes=(note,))
    best = _climb(session, candidates.first_ladder(task, division), division)
    if ladder := candidates.second_ladder(task, division, best.error):
        best = min(best, _climb(session, ladder, division), key=lambda trial: trial.error)
    best.succeeded()
    if task.spec.trained and division.added:
        # The model may have seen these rows. They can rank the plans, but their score is not held out.
        training = replace(best.plan.training, refit=False)
        return Choice(replace(best.plan, training=training), Division(given))
    return Choice(best.plan, division, best)


def first_choice(given: Split) -> Plan:
    task = Task.of(given)
    if given.is_truth_table:
        return candidates.exact_plan(task)
    return candidates.first_ladder(task, Division(given))[0]


def _climb(session: Session, ladder: list[Plan], division: Division) -> Trial:
    """Go up for as long as validation improves."""
    best = None
    for number, plan in enumerate(ladder, 1):
        [trial] = _try(
            session, f"Trying {plan.training.method} ({number} of {len(ladder)})", [plan], division
        )
        if best and not trial.error < best.error:
            break
        best = trial
    assert best is not None
    return best


def _try(session: Session, stage: str, plans: list[Plan], division: Division) -> list[Trial]:
    splits = division.validated or [division.given]
    return session.run(stage, plans, splits, division.steers(plans[0].training))


def choose_penalty(session: Session, plan: Plan, division: Division) -> Trial:
    """The best power of ten, or a value about halfway to either of its neighbours."""
    stage = "Choosing the penalty"
    if not division.validated:
        return _try(session, stage, [replace(plan, penalty=1.0)], division)[0]
    trials = _try(session, stage, [replace(plan, penalty=each) for each in _PENALTIES], division)
    coarse = _PENALTIES[int(np.argmin([trial.error for trial in trials]))]
    finer = [replace(plan, penalty=float(f"{coarse * factor:.1g}")) for factor in (0.3, 3)]
    return min(trials + _try(session, stage, finer, division), key=lambda trial: trial.error)


def _fit_truth_table(session: Session, task: Task, division: Division) -> Choice:
    """There are no other rows to hold out, so restart until every row is right."""
    plan = candidates.exact_plan(task)
    may_restart = not task.stated.restarts and task.has_random_start(plan)
    most = min(_MOST_RESTARTS, max(4, _RESTART_WORK // (task.rows * task.network(plan).weight_count)))
    while True:
        [trial] = session.run("Training", [plan], [division.given])
        if not trial.failure and _fits_every_row(trial):
            return Choice(plan, division, trial)
        restarts = 4 * (plan.training.restarts or 1)
        if not may_restart or restarts > most:
            note = (
                "the truth table was not fitted; try more hidden units, random weights or a smaller penalty"
            )
            return Choice(plan, division, trial, (note,))
        plan = replace(plan, training=replace(plan.training, restarts=restarts))


def _fits_every_row(trial: Trial) -> bool:
    [split] = trial.splits
    scores = score(split.encoder.lowered, split.table, split.encoder.values(trial.outputs[0]))
    for each in scores.outputs.values() or [scores]:
        # A unit stuck at one half can be right by luck, so being right is not enough.
        if each.accuracy is not None and (each.accuracy < 1 or (each.log_loss or 0) > 0.25):
            return False
        if each.r2 is not None and each.r2 < 0.9999:
            return False
    return True
